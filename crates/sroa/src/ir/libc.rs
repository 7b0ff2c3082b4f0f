//! The functions of the C library that the pass knows.

use crate::callees::{Callee, Callees};
use crate::ir::constant::is_small_int;
use alloc::string::{String, ToString};
use cranelift_codegen::entity::EntityRef;
use cranelift_codegen::ir::{
    ArgumentPurpose, ExternalName, FuncRef, Function, GlobalValueData, Inst, InstructionData,
    LibCall, Signature, Type, types,
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Known {
    /// `memcpy` or `memmove`.
    Copy,
    /// `memset`.
    Fill,
    /// `memcmp`.
    Compare,
    /// `setjmp` or its kin, or something that might be.
    ReturnsTwice,

    Other,
}

pub fn classify(func: &Function, callee: FuncRef, pointer: Type, callees: &dyn Callees) -> Known {
    let data = &func.dfg.ext_funcs[callee];
    // Cranelift's reader fills a gap in the numbers of callees with one that has no signature.
    let Some(signature) = func.dfg.signatures.get(data.signature) else {
        return Known::Other;
    };
    let (name, imported): (&[u8], bool) = match &data.name {
        ExternalName::LibCall(LibCall::Memcpy) => (b"memcpy", true),
        ExternalName::LibCall(LibCall::Memmove) => (b"memmove", true),
        ExternalName::LibCall(LibCall::Memset) => (b"memset", true),
        ExternalName::LibCall(LibCall::Memcmp) => (b"memcmp", true),
        ExternalName::LibCall(_) | ExternalName::KnownSymbol(_) => return Known::Other,
        ExternalName::TestCase(_) | ExternalName::User(_) => {
            let known = callees.describe(func, callee);
            if known.returns_twice {
                return Known::ReturnsTwice;
            }

            let imported = !known.defined && !data.colocated;
            match (known.name, &data.name) {
                (Some(name), _) => (name.as_bytes(), imported),
                (None, ExternalName::TestCase(name)) => (name.raw(), imported),
                _ if imported && known.summary.is_none() && fits_setjmp(signature, pointer) => {
                    return Known::ReturnsTwice;
                }
                _ => return Known::Other,
            }
        }
    };
    let known = match name {
        b"memcpy" | b"memmove" => Known::Copy,
        b"memset" => Known::Fill,
        b"memcmp" | b"bcmp" => Known::Compare,
        _ if returns_twice(name) => return Known::ReturnsTwice,

        _ => return Known::Other,
    };
    // A libcall is what Cranelift says, whether or not its result is declared.
    let is_whole = !signature.returns.is_empty() || matches!(data.name, ExternalName::LibCall(_));
    if imported && !data.patchable && is_whole && fits(known, signature, pointer) {
        known
    } else {
        Known::Other
    }
}

/// Whether `callee` is one of `names`, as [`Options::returns_twice`](crate::Options) has them.
pub fn is_listed(
    func: &Function,
    callee: FuncRef,
    callees: &dyn Callees,
    names: &[String],
) -> bool {
    if names.is_empty() {
        return false;
    }
    let name = &func.dfg.ext_funcs[callee].name;
    let spelt = match *name {
        ExternalName::User(user) => func
            .params
            .user_named_funcs()
            .get(user)
            .map(|u| u.to_string()),
        _ => Some(name.display(None).to_string()),
    };
    let own = [spelt.as_deref(), callees.describe(func, callee).name];
    let is_listed = |own: &str| names.iter().any(|name| name == own.trim_start_matches('%'));
    own.into_iter().flatten().any(is_listed)
}

/// The symbol of `callee`, if that may be a function of the C library.
pub fn imported_name<'a>(
    func: &'a Function,
    callee: FuncRef,
    known: Callee<'a>,
) -> Option<&'a [u8]> {
    let data = &func.dfg.ext_funcs[callee];
    let name = match (known.name, &data.name) {
        (Some(name), _) => name.as_bytes(),
        (None, ExternalName::TestCase(name)) => name.raw(),
        _ => return None,
    };
    (!known.defined && !data.colocated && !data.patchable).then_some(name)
}

/// Whether `callee` is `_Unwind_Resume` or its kin.
pub fn is_of_unwinder(func: &Function, callee: FuncRef, callees: &dyn Callees) -> bool {
    let name = match (
        callees.describe(func, callee).name,
        &func.dfg.ext_funcs[callee].name,
    ) {
        (Some(name), _) => name.as_bytes(),
        (None, ExternalName::TestCase(name)) => name.raw(),
        _ => return false,
    };
    name.starts_with(b"_Unwind_") || name == b"__cxa_end_cleanup"
}

/// Whether `name` is the symbol of `setjmp` or one of its kin.
pub fn returns_twice(mut name: &[u8]) -> bool {
    while let [b'_', rest @ ..] = name {
        name = rest;
    }
    matches!(
        name,
        b"setjmp"
            | b"sigsetjmp"
            | b"setjmpex"
            | b"setjmp3"
            | b"qsetjmp"
            | b"builtin_setjmp"
            | b"intrinsic_setjmp"
            | b"intrinsic_setjmpex"
            | b"savectx"
            | b"getcontext"
            | b"swapcontext"
            | b"vfork"
    )
}

/// Whether `name` is the symbol of a function that changes the rounding mode or the traps of
/// floating-point operations, or that tests the flags which they raise.
pub fn uses_float_environment(name: &[u8]) -> bool {
    matches!(
        name,
        b"fesetround"
            | b"fesetenv"
            | b"fegetenv"
            | b"feupdateenv"
            | b"feholdexcept"
            | b"fesetmode"
            | b"feclearexcept"
            | b"fetestexcept"
            | b"feraiseexcept"
            | b"fesetexcept"
            | b"fegetexceptflag"
            | b"fesetexceptflag"
            | b"feenableexcept"
            | b"fedisableexcept"
            | b"fpsetround"
            | b"fpsetmask"
            | b"_control87"
            | b"_controlfp"
            | b"_controlfp_s"
            | b"_clearfp"
            | b"_statusfp"
            | b"_fpreset"
            | b"_mm_getcsr"
            | b"_mm_setcsr"
    )
}

/// Whether `func` has a name for such a function, to call it or to take its address.
pub fn names_float_environment(func: &Function, callees: &dyn Callees) -> bool {
    let is_spelt = |name: &ExternalName| matches!(name, ExternalName::TestCase(name) if uses_float_environment(name.raw()));
    let is_symbol = |data: &GlobalValueData| matches!(data, GlobalValueData::Symbol { name, .. } if is_spelt(name));
    func.global_values.values().any(is_symbol)
        || func.dfg.ext_funcs.iter().any(|(callee, data)| {
            let described = || callees.describe(func, callee).name;
            is_spelt(&data.name)
                || matches!(data.name, ExternalName::User(_))
                    && described().is_some_and(|it| uses_float_environment(it.as_bytes()))
        })
}

/// Whether a callee with no name could be `vfork`, `setjmp`, `getcontext` or `sigsetjmp`.
pub fn fits_setjmp(signature: &Signature, pointer: Type) -> bool {
    let params = match signature.params[..] {
        [] => true,
        [env] => env.value_type == pointer,
        [env, extra] => {
            env.value_type == pointer && [pointer, types::I32].contains(&extra.value_type)
        }
        _ => false,
    };
    params && matches!(signature.returns[..], [result] if result.value_type == types::I32)
}

fn fits(known: Known, signature: &Signature, pointer: Type) -> bool {
    let [first, second, length] = signature.params[..] else {
        return false;
    };
    let second_fits = match known {
        Known::Fill => is_small_int(second.value_type),
        _ => second.value_type == pointer,
    };
    let result_fits = match signature.returns[..] {
        [] => true,
        [result] if known == Known::Compare => result.value_type == types::I32,
        [result] => result.value_type == pointer,
        _ => false,
    };
    (signature.params.iter()).all(|param| param.purpose == ArgumentPurpose::Normal)
        && first.value_type == pointer
        && length.value_type == pointer
        && second_fits
        && result_fits
}

/// Whether `call`, which is of `memcpy` or `memmove`, lets its two sides overlap.
pub fn is_memmove(func: &Function, call: Inst, callees: &dyn Callees) -> bool {
    let InstructionData::Call { func_ref, .. } = func.dfg.insts[call] else {
        return false;
    };
    match func.dfg.ext_funcs[func_ref].name {
        ExternalName::LibCall(libcall) => libcall == LibCall::Memmove,
        _ => imported_name(func, func_ref, callees.describe(func, func_ref)) == Some(b"memmove"),
    }
}

/// Whether a collector or a debugger looks at the frame during `call`, which must then stay.
pub fn is_watched(func: &Function, call: Inst) -> bool {
    func.dfg.user_stack_map_entries(call).is_some() || func.debug_tags.has(call)
}

/// Whether `func` takes the address of a function that returns twice, which an indirect call
/// anywhere may then reach.
pub fn exposes_returns_twice(func: &Function, callees: &dyn Callees) -> bool {
    let is_named = |name: &ExternalName| matches!(name, ExternalName::TestCase(name) if returns_twice(name.raw()));
    let is_symbol = |data: &GlobalValueData| matches!(data, GlobalValueData::Symbol { name, .. } if is_named(name));
    let is_suspect = |callee| {
        [types::I32, types::I64]
            .iter()
            .any(|&pointer| classify(func, callee, pointer, callees) == Known::ReturnsTwice)
    };
    let takes_address = |inst: Inst| {
        matches!(func.dfg.insts[inst], InstructionData::FuncAddr { func_ref, .. }
            if func.layout.inst_block(inst).is_some() && is_suspect(func_ref))
    };
    let mut insts = (0..func.dfg.num_insts()).map(Inst::new);
    callees.may_expose_returns_twice()
        || func.global_values.values().any(is_symbol)
        || !func.dfg.ext_funcs.is_empty() && insts.any(takes_address)
}
