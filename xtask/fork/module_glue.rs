// `cargo xtask fork` copies this into `module.rs` of `cranelift-module`.

impl ModuleDeclarations {
    /// Tells scalar replacement of aggregates what `user` means by `name`.
    fn name_symbol(&self, name: &ir::UserExternalName, user: &mut Function) {
        let function = self.functions.get(FuncId::from_u32(name.index));
        let data = self.data_objects.get(DataId::from_u32(name.index));
        let (symbol, linkage) = match (name.namespace, function, data) {
            (0, Some(function), _) => (&function.name, function.linkage),
            (1, _, Some(data)) => (&data.name, data.linkage),
            _ => return,
        };
        if let Some(symbol) = symbol {
            user.name_symbol(name, symbol, linkage.is_definable());
        }
    }

    /// Tells it the name of `func`, which is to be defined as `id`, and of all that it refers to.
    fn name_symbols(&self, id: FuncId, func: &mut Function) {
        for reference in func.params.user_named_funcs().keys() {
            self.name_symbol(&func.params.user_named_funcs()[reference].clone(), func);
        }
        let own = ir::UserExternalName::new(0, id.as_u32());
        self.name_symbol(&own, func);
        func.name_self(own);
    }
}
