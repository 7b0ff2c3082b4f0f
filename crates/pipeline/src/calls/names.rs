//! The names by which functions refer to each other.

use cranelift_codegen::ir::{
    ExternalName, FuncRef, Function, GlobalValueData, Inst, InstructionData, UserFuncName,
};

/// The name under which `callee` would be defined.
pub fn callee_name(func: &Function, callee: FuncRef) -> Option<UserFuncName> {
    full_name(func, &func.dfg.ext_funcs[callee].name)
}

/// The function or data that `func` means by `name`.
pub fn full_name(func: &Function, name: &ExternalName) -> Option<UserFuncName> {
    match name {
        ExternalName::TestCase(name) => Some(UserFuncName::Testcase(name.clone())),
        ExternalName::User(name) => {
            let name = func.params.user_named_funcs().get(*name)?;
            Some(UserFuncName::User(name.clone()))
        }
        ExternalName::LibCall(_) | ExternalName::KnownSymbol(_) => None,
    }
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

/// The names of the symbols and callees that `func` declares.
pub fn declared_names(func: &Function) -> impl Iterator<Item = &ExternalName> {
    let symbols = func.global_values.values().filter_map(|data| match data {
        GlobalValueData::Symbol { name, .. } => Some(name),
        _ => None,
    });
    symbols.chain(func.dfg.ext_funcs.values().map(|callee| &callee.name))
}
