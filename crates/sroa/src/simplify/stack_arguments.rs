//! On x86-64, a caller stores a narrow argument on the stack as it is, and the callee loads a whole
//! word. That load must wait until the store has reached the cache. So the caller extends it:
//!
//! ```text
//! sig0 = (i64, i64, i64, i64, i64, i64, i32)   =>   sig0 = (i64, i64, i64, i64, i64, i64, i32 uext)
//! ```
//!
//! The argument has a word to itself, whose other bytes were undefined. No callee can tell.

use crate::analysis::cache::Changed;
use crate::ir::target::Backend;
use crate::slots::context::Context;
use cranelift_codegen::ir::{ArgumentExtension, ArgumentPurpose};
use cranelift_codegen::isa::CallConv::{Fast, SystemV, Tail};

const INTEGER_REGISTERS: usize = 6;

pub fn widen_stack_arguments(cx: &mut Context) -> Changed {
    let mut changed = Changed::Nothing;
    if cx.setting.target.backend != Backend::X64 {
        return changed;
    }
    for signature in cx.func.dfg.signatures.values_mut() {
        if !matches!(signature.call_conv, Fast | SystemV | Tail) {
            continue;
        }
        // Others may take registers too, so all after these are surely on the stack.
        let integers = signature.params.iter_mut().filter(|param| {
            param.value_type.is_int()
                && param.value_type.bits() <= 64
                && !matches!(param.purpose, ArgumentPurpose::StructArgument(_))
        });
        for param in integers.skip(INTEGER_REGISTERS) {
            if param.value_type.bits() < 64
                && param.extension == ArgumentExtension::None
                && cx.limit.take()
            {
                param.extension = ArgumentExtension::Uext;
                changed = Changed::Instructions;
            }
        }
    }
    changed
}
