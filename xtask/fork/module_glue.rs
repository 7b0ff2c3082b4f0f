// `cargo xtask fork` copies this into `module.rs` of `cranelift-module`.

impl FunctionDeclaration {
    /// Tells scalar replacement of aggregates what `caller` means by `id`.
    fn tell_pass(&self, id: FuncId, caller: &mut Function) {
        let name = ir::UserExternalName::new(0, id.as_u32());
        caller.name_callee(&name, &self.linkage_name(id), self.linkage.is_definable());
    }
}

impl ModuleDeclarations {
    /// Tells scalar replacement of aggregates about every callee of `caller`.
    fn tell_pass(&self, caller: &mut Function) {
        for reference in caller.params.user_named_funcs().keys() {
            let name = &caller.params.user_named_funcs()[reference];
            let id = FuncId::from_u32(name.index);
            if let Some(declaration) = self.functions.get(id).filter(|_| name.namespace == 0) {
                declaration.tell_pass(id, caller);
            }
        }
    }
}
