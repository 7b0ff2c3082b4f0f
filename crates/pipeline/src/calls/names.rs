//! The names by which functions refer to each other.

use cranelift_codegen::ir::{FuncRef, Function, Inst, InstructionData, UserFuncName};
pub use cranelift_sroa::calls::{declared_names, full_name};

/// The name under which `callee` would be defined.
pub fn callee_name(func: &Function, callee: FuncRef) -> Option<UserFuncName> {
    full_name(func, &func.dfg.ext_funcs[callee].name)
}

/// What `call` names, unless it is indirect.
pub fn direct_callee(func: &Function, call: Inst) -> Option<FuncRef> {
    match func.dfg.insts[call] {
        InstructionData::Call { func_ref, .. } | InstructionData::TryCall { func_ref, .. } => {
            Some(func_ref)
        }
        _ => None,
    }
}

/// The function that `inst` calls directly, or takes the address of.
pub fn referred_function(func: &Function, inst: Inst) -> Option<UserFuncName> {
    match func.dfg.insts[inst] {
        InstructionData::FuncAddr { func_ref, .. } => callee_name(func, func_ref),
        _ => callee_name(func, direct_callee(func, inst)?),
    }
}
