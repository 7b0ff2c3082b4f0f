//! `test inline`: Cranelift's mechanism of inlining, applied to every call that it can be.

use super::check::Check;
use anyhow::{Result, ensure};
use cranelift_codegen::Context;
use cranelift_codegen::inline::{Inline, InlineCommand};
use cranelift_codegen::ir::{FuncRef, Function, Inst, Opcode, Value};
use cranelift_codegen::isa::TargetIsa;
use cranelift_sroa::calls::full_name;
use cranelift_sroa_pipeline::Pipeline;
use std::borrow::Cow;

/// A recursive function would be inlined without end.
const MAX_INLINED_CALLS: usize = 10_000;

pub(super) fn test(
    check: &Check,
    isa: &dyn TargetIsa,
    precise: bool,
    optimize: bool,
) -> Result<()> {
    let file = check.file;
    file.verify_for(isa.into())?;
    check.each_function(file.functions.clone(), |index, func| {
        let mut policy = EveryCall {
            defined: &file.functions[..=index],
            inlined: 0,
        };
        let mut ctx = Context::for_function(func);
        if !ctx.inline(&mut policy)? {
            let text = format!("(no functions inlined into {})", ctx.func.name);
            return check.expect(index, &text, precise);
        }
        ensure!(
            policy.inlined < MAX_INLINED_CALLS,
            "inlining has not ended after {MAX_INLINED_CALLS} calls"
        );
        ctx.verify(isa)?;
        if optimize {
            Pipeline::stock().optimize(&mut ctx, isa)?;
        }
        check.expect(index, &format!("{:?}", ctx.func), precise)
    });
    Ok(())
}

struct EveryCall<'a> {
    defined: &'a [Function],
    inlined: usize,
}

impl Inline for EveryCall<'_> {
    fn inline(
        &mut self,
        caller: &Function,
        _: Inst,
        _: Opcode,
        callee: FuncRef,
        _: &[Value],
    ) -> InlineCommand<'_> {
        let name = full_name(caller, &caller.dfg.ext_funcs[callee].name);
        let is_callee = |func: &&Function| Some(&func.name) == name.as_ref();
        match self.defined.iter().rfind(is_callee) {
            Some(callee) if self.inlined < MAX_INLINED_CALLS => {
                self.inlined += 1;
                InlineCommand::Inline {
                    callee: Cow::Borrowed(callee),
                    visit_callee: true,
                }
            }
            _ => InlineCommand::KeepCall,
        }
    }
}
