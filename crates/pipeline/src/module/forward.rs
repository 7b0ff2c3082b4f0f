//! The wrapper as a `Module`: definitions go to its mode, and the rest is noted and passed on.

use super::symbols::{constant, data_name, functions_in, pointers_in};
use super::symbols::{function_name, is_fixed};
use super::wrapper::{Mode, SroaModule};
use cranelift_codegen::Context;
use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::ir::{FuncRef, Function, GlobalValue, Signature};
use cranelift_codegen::isa::{TargetFrontendConfig, TargetIsa};
use cranelift_module::{
    DataDescription, DataId, FuncId, FuncOrDataId, Linkage, Module, ModuleDeclarations,
    ModuleReloc, ModuleResult,
};

// The wrapped module may override provided methods, so those are forwarded too.
#[deny(clippy::missing_trait_methods)]
impl<M: Module, When: Mode> Module for SroaModule<M, When> {
    fn define_function(&mut self, func: FuncId, ctx: &mut Context) -> ModuleResult<()> {
        When::library(self).rebind(function_name(func));
        When::define(self, func, ctx, |inner, ctx| {
            inner.define_function(func, ctx)
        })
    }

    fn define_function_with_control_plane(
        &mut self,
        func: FuncId,
        ctx: &mut Context,
        ctrl_plane: &mut ControlPlane,
    ) -> ModuleResult<()> {
        When::library(self).rebind(function_name(func));
        When::define(self, func, ctx, |inner, ctx| {
            inner.define_function_with_control_plane(func, ctx, ctrl_plane)
        })
    }

    fn define_function_bytes(
        &mut self,
        func: FuncId,
        alignment: u64,
        bytes: &[u8],
        relocs: &[ModuleReloc],
    ) -> ModuleResult<()> {
        self.refusal(func)?;
        When::may_refer_to(self, functions_in(relocs))?;
        (self.inner).define_function_bytes(func, alignment, bytes, relocs)?;
        When::library(self).rebind(function_name(func));
        self.known.defined.insert(func);
        self.known.referred_to.extend(functions_in(relocs));
        Ok(())
    }

    fn define_data(&mut self, data: DataId, description: &DataDescription) -> ModuleResult<()> {
        let pointers = pointers_in(description);
        When::may_refer_to(self, functions_in(&pointers))?;
        self.inner.define_data(data, description)?;
        When::library(self).rebind(data_name(data));
        self.known.referred_to.extend(functions_in(&pointers));
        let contents = constant(self.inner.declarations().get_data_decl(data), description);
        if let Some(contents) = contents {
            (self.pipeline.module.constants).insert(data_name(data), contents);
            self.known.unlinked.push(data_name(data));
        }
        Ok(())
    }

    fn isa(&self) -> &dyn TargetIsa {
        self.inner.isa()
    }

    fn declarations(&self) -> &ModuleDeclarations {
        self.inner.declarations()
    }

    fn get_name(&self, name: &str) -> Option<FuncOrDataId> {
        self.inner.get_name(name)
    }

    fn target_config(&self) -> TargetFrontendConfig {
        self.inner.target_config()
    }

    fn make_context(&self) -> Context {
        self.inner.make_context()
    }

    fn clear_context(&self, ctx: &mut Context) {
        self.inner.clear_context(ctx)
    }

    fn make_signature(&self) -> Signature {
        self.inner.make_signature()
    }

    fn clear_signature(&self, signature: &mut Signature) {
        self.inner.clear_signature(signature)
    }

    fn declare_function(
        &mut self,
        name: &str,
        linkage: Linkage,
        signature: &Signature,
    ) -> ModuleResult<FuncId> {
        let id = self.inner.declare_function(name, linkage, signature)?;

        self.note_declaration(id);
        Ok(id)
    }

    fn declare_anonymous_function(&mut self, signature: &Signature) -> ModuleResult<FuncId> {
        let id = self.inner.declare_anonymous_function(signature)?;
        self.note_declaration(id);
        Ok(id)
    }

    fn declare_data(
        &mut self,
        name: &str,
        linkage: Linkage,
        writable: bool,
        tls: bool,
    ) -> ModuleResult<DataId> {
        let id = self.inner.declare_data(name, linkage, writable, tls)?;

        // Declarations merge, so this one may take back what an earlier one said.
        if !is_fixed(self.declarations().get_data_decl(id)) {
            self.pipeline.module.constants.remove(&data_name(id));
        }
        Ok(id)
    }

    fn declare_anonymous_data(&mut self, writable: bool, tls: bool) -> ModuleResult<DataId> {
        self.inner.declare_anonymous_data(writable, tls)
    }

    fn declare_func_in_func(&mut self, callee: FuncId, func: &mut Function) -> FuncRef {
        if self.declarations().get_function_decl(callee).linkage == Linkage::Import {
            self.known.were_imports.insert(callee);
        }
        self.inner.declare_func_in_func(callee, func)
    }

    fn declare_data_in_func(&self, data: DataId, func: &mut Function) -> GlobalValue {
        self.inner.declare_data_in_func(data, func)
    }

    fn declare_func_in_data(&self, func: FuncId, description: &mut DataDescription) -> FuncRef {
        self.inner.declare_func_in_data(func, description)
    }

    fn declare_data_in_data(&self, data: DataId, description: &mut DataDescription) -> GlobalValue {
        self.inner.declare_data_in_data(data, description)
    }
}
