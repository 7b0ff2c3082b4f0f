//! The names by which a function refers to others, and to data.

use cranelift_codegen::ir::{ExternalName, Function, GlobalValueData, UserFuncName};

/// The function or data that `func` means by `name`, unless that is one of Cranelift's own symbols.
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

/// The names of the symbols and callees that `func` declares.
pub fn declared_names(func: &Function) -> impl Iterator<Item = &ExternalName> {
    let symbols = func.global_values.values().filter_map(|data| match data {
        GlobalValueData::Symbol { name, .. } => Some(name),
        _ => None,
    });
    symbols.chain(func.dfg.ext_funcs.values().map(|callee| &callee.name))
}
