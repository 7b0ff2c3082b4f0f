//! The names by which functions refer to each other.

use cranelift_codegen::ir::{ExternalName, FuncRef, Function, UserFuncName};

/// The name under which `callee` would be defined.
pub fn callee_name(func: &Function, callee: FuncRef) -> Option<UserFuncName> {
    match &func.dfg.ext_funcs[callee].name {
        ExternalName::TestCase(name) => Some(UserFuncName::Testcase(name.clone())),
        ExternalName::User(name) => {
            let name = func.params.user_named_funcs().get(*name)?;
            Some(UserFuncName::User(name.clone()))
        }
        ExternalName::LibCall(_) | ExternalName::KnownSymbol(_) => None,
    }
}
