//! The kinds of test that turn each function into text.

use super::check::Check;
use crate::codegen::compile_context;
use crate::{PassOptions, listings, prepare};
use anyhow::{Result, bail};
use cranelift_codegen::Context;
use cranelift_codegen::cfg_printer::CFGPrinter;
use cranelift_codegen::ir::Function;
use cranelift_codegen::isa::TargetIsa;
use cranelift_sroa::text;
use cranelift_sroa_pipeline::{Outcome, Pipeline};

pub(super) fn cat(check: &Check) {
    check.each_function(check.file.functions.clone(), |index, func| {
        check.filecheck(index, &func.to_string())
    });
}

pub(super) fn print_cfg(check: &Check) {
    check.each_function(check.file.functions.clone(), |index, func| {
        check.filecheck(index, &CFGPrinter::new(&func).to_string())
    });
}

pub(super) fn alias_analysis(check: &Check) -> Result<()> {
    check.file.verify()?;
    check.each_function(check.file.functions.clone(), |index, func| {
        let mut ctx = Context::for_function(func);
        ctx.flowgraph();
        ctx.replace_redundant_loads()?;
        check.filecheck(index, &ctx.func.to_string())
    });
    Ok(())
}

pub(super) fn sroa(
    check: &Check,
    isa: &dyn TargetIsa,
    passes: &PassOptions,
    precise: bool,
) -> Result<()> {
    check.file.verify_for(isa.into())?;
    if let Some((functions, outcomes)) = prepared(check, isa, passes) {
        check.each_function(functions, |index, func| {
            let outcome = &outcomes[index];
            let body = match outcome.is_dropped {
                true => format!("{} is dropped\n", func.name),
                false => func.to_string(),
            };
            let text = listings(outcome) + &body + &remarks(outcome);
            check.expect(index, &text, precise)
        });
    }
    Ok(())
}

/// One line for each slot and for each call. The outcome has none unless they were asked for.
fn remarks(outcome: &Outcome) -> String {
    let slots = text::remarks(&outcome.report).map(|line| line + "\n");
    let calls = outcome.calls.iter();
    let calls = calls.map(|call| format!("call {}: {}\n", call.callee, call.decision.name()));
    slots.chain(calls).collect()
}

pub(super) fn optimize(
    check: &Check,
    isa: &dyn TargetIsa,
    passes: Option<&PassOptions>,
    precise: bool,
) -> Result<()> {
    check.each_function(inputs(check, isa, passes)?, |index, func| {
        let mut ctx = Context::for_function(func);
        Pipeline::stock().optimize(&mut ctx, isa)?;
        check.expect(index, &format!("{:?}", ctx.func), precise)
    });
    Ok(())
}

pub(super) fn compile(
    check: &Check,
    isa: &dyn TargetIsa,
    passes: Option<&PassOptions>,
    precise: bool,
    expect_fail: bool,
) -> Result<()> {
    check.each_function(inputs(check, isa, passes)?, |index, func| {
        let mut ctx = Context::for_function(func);
        ctx.set_disasm(true);
        let compiled = match compile_context(&mut ctx, isa) {
            Ok(_) if expect_fail => bail!("the function compiles, and was expected to fail"),
            Err(_) if expect_fail => return Ok(()),
            result => result?,
        };
        let vcode = compiled.code.vcode.as_deref().unwrap_or_default();
        if precise {
            let (vcode, listing) = (vcode.trim_end_matches('\n'), compiled.disassemble(isa)?);
            let text = format!("VCode:\n{vcode}\n\nDisassembled:\n{listing}");
            check.expect(index, &text, true)
        } else {
            check.filecheck(index, vcode)
        }
    });
    Ok(())
}

/// The verified functions, after `passes` if there are any; none if those fail.
fn inputs(
    check: &Check,
    isa: &dyn TargetIsa,
    passes: Option<&PassOptions>,
) -> Result<Vec<Function>> {
    check.file.verify_for(isa.into())?;
    Ok(match passes {
        Some(passes) => prepared(check, isa, passes).unwrap_or_default().0,
        None => check.file.functions.clone(),
    })
}

/// The functions after our passes, or `None` if those fail.
pub(super) fn prepared(
    check: &Check,
    isa: &dyn TargetIsa,
    passes: &PassOptions,
) -> Option<(Vec<Function>, Vec<Outcome>)> {
    let mut functions = check.file.functions.clone();
    let outcomes =
        check.whole_file(|| prepare(&mut functions, isa, &passes.for_file(check.file)))?;
    Some((functions, outcomes))
}
