//! What a module's declarations say about the callees of a function.

use super::names::callee_name;
use cranelift_codegen::ir::{FuncRef, Function, UserFuncName};
use cranelift_module::{FuncId, ModuleDeclarations};
use cranelift_sroa::{Callee, Callees};

/// The functions of a module.
pub struct Declared<'a>(pub &'a ModuleDeclarations);

/// The same, as [`Callees`].
pub struct DeclaredCallees<'a> {
    pub declarations: &'a ModuleDeclarations,
    /// An import may yet be declared again, and defined.
    pub is_open: bool,
}

impl Declared<'_> {
    /// The module's function that has this name, if there is one.
    pub fn func_id(&self, name: &UserFuncName) -> Option<FuncId> {
        let name = name.get_user()?;
        // A module resolves names late, so a function may mention one that is not declared yet.
        let (declared, _) = self.0.get_functions().size_hint();
        (name.namespace == 0 && (name.index as usize) < declared)
            .then(|| FuncId::from_u32(name.index))
    }
}

impl Callees for DeclaredCallees<'_> {
    fn describe(&self, func: &Function, callee: FuncRef) -> Callee<'_> {
        let Some(id) =
            callee_name(func, callee).and_then(|name| Declared(self.declarations).func_id(&name))
        else {
            return Callee::default();
        };
        let declaration = self.declarations.get_function_decl(id);
        Callee {
            name: declaration.name.as_deref(),
            defined: declaration.linkage.is_definable(),
            may_be_defined: self.is_open,
            ..Callee::default()
        }
    }
}
