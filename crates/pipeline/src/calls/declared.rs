//! What a module's declarations say about the callees of a function.

use cranelift_codegen::entity::{EntityRef, SecondaryMap};
use cranelift_codegen::ir::{ExternalName, FuncRef, Function};
use cranelift_module::{FuncId, ModuleDeclarations};
use cranelift_sroa::{Callee, Callees, Summary};

/// The functions of a module, with the summaries that the embedder gave for them.
pub(crate) struct Declared<'a> {
    pub declarations: &'a ModuleDeclarations,
    pub summaries: &'a SecondaryMap<FuncId, Option<Summary>>,
}

impl Declared<'_> {
    /// The module's function that `callee` refers to, if it is one.
    pub fn func_id(&self, func: &Function, callee: FuncRef) -> Option<FuncId> {
        let ExternalName::User(name) = func.dfg.ext_funcs[callee].name else {
            return None;
        };
        let name = func.params.user_named_funcs().get(name)?;
        let id = FuncId::new(name.index as usize);
        // A module resolves names late, so a function may mention one that is not declared yet.
        let (declared, _) = self.declarations.get_functions().size_hint();
        (name.namespace == 0 && id.index() < declared).then_some(id)
    }
}

impl Callees for Declared<'_> {
    fn describe(&self, func: &Function, callee: FuncRef) -> Callee<'_> {
        let Some(id) = self.func_id(func, callee) else {
            return Callee::default();
        };
        let declaration = self.declarations.get_function_decl(id);
        Callee {
            name: declaration.name.as_deref(),
            defined: declaration.linkage.is_definable(),
            summary: self.summaries[id].as_ref(),
            ..Callee::default()
        }
    }
}
