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
use cranelift_codegen::ir::{AbiParam, ArgumentExtension, ArgumentPurpose, Signature};
use cranelift_codegen::isa::CallConv::{Fast, SystemV, Tail};

const INTEGER_REGISTERS: usize = 6;

pub fn widen_stack_arguments(cx: &mut Context) -> Changed {
    let mut changed = Changed::Nothing;
    if cx.setting.target.backend != Backend::X64 {
        return changed;
    }
    for param in cx
        .func
        .dfg
        .signatures
        .values_mut()
        .flat_map(narrow_stack_arguments)
    {
        if cx.limit.take() {
            param.extension = ArgumentExtension::Uext;
            changed = Changed::Instructions;
        }
    }
    changed
}

/// The narrow integers with no extension that x86-64 surely passes on the stack.
pub fn narrow_stack_arguments(signature: &mut Signature) -> impl Iterator<Item = &mut AbiParam> {
    let has_words = matches!(signature.call_conv, Fast | SystemV | Tail);
    // Others may take registers too, which leaves these fewer.
    let integers = signature.params.iter_mut().filter(move |param| {
        has_words
            && param.value_type.is_int()
            && param.value_type.bits() <= 64
            && !matches!(param.purpose, ArgumentPurpose::StructArgument(_))
    });
    (integers.skip(INTEGER_REGISTERS))
        .filter(|param| param.value_type.bits() < 64 && param.extension == ArgumentExtension::None)
}
