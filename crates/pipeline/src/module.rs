//! A `Module` that runs the pipeline on each definition.

#![expect(clippy::result_large_err, reason = "`Module` fixes the error type")]

use crate::calls::declared::Declared;
use crate::calls::library::Library;
use crate::driver::function::Outcome;
use crate::driver::pipeline::Pipeline;
use cranelift_codegen::Context;
use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{FuncRef, Function, GlobalValue, Signature, UserFuncName};
use cranelift_codegen::isa::{TargetFrontendConfig, TargetIsa};
use cranelift_module::{
    DataDescription, DataId, FuncId, FuncOrDataId, Linkage, Module, ModuleDeclarations,
    ModuleReloc, ModuleResult,
};
use cranelift_sroa::{Stats, Summary};
use std::ops::{Deref, DerefMut};

/// Wraps any [`Module`], and runs a [`Pipeline`] on each function that is defined through it.
///
/// Everything else is the wrapped module's. Its own methods, such as
/// `JITModule::finalize_definitions`, are reached by dereferencing, and those that consume it,
/// such as `ObjectModule::finish`, through [`SroaModule::into_inner`].
///
/// The wrapper tells the pass the names of callees. An imported `memcpy`, `memmove` or `memset`
/// with the C signature counts as the libcall, and a function that calls `setjmp` or one of its
/// kin is left alone. With [`Pipeline::inline`], a definition may inline those that came before
/// it, so define callees first.
///
/// ```
/// use cranelift_codegen::settings::{self, Flags};
/// use cranelift_module::default_libcall_names;
/// use cranelift_object::{ObjectBuilder, ObjectModule};
/// use cranelift_sroa_pipeline::SroaModule;
///
/// let isa = cranelift_native::builder()?.finish(Flags::new(settings::builder()))?;
/// let builder = ObjectBuilder::new(isa, "example", default_libcall_names())?;
/// let module = SroaModule::new(ObjectModule::new(builder));
/// // Declare and define as with any module, then:
/// let object: Vec<u8> = module.into_inner().finish().emit()?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct SroaModule<M> {
    inner: M,
    pipeline: Pipeline,
    summaries: SecondaryMap<FuncId, Option<Summary>>,
    library: Library,
    stats: Stats,
    last_outcome: Option<Outcome>,
}

impl<M: Module> SroaModule<M> {
    /// Wraps `inner` with the default pipeline, which runs at every `opt_level`.
    pub fn new(inner: M) -> Self {
        Self::with_pipeline(inner, Pipeline::new())
    }

    /// Wraps `inner` with a pipeline of your own settings.
    pub fn with_pipeline(inner: M, pipeline: Pipeline) -> Self {
        Self {
            inner,
            pipeline,
            summaries: SecondaryMap::new(),
            library: Library::default(),
            stats: Stats::default(),
            last_outcome: None,
        }
    }

    /// The wrapped module.
    pub fn into_inner(self) -> M {
        self.inner
    }

    /// The pipeline, to change its settings for the definitions that follow.
    pub fn pipeline_mut(&mut self) -> &mut Pipeline {
        &mut self.pipeline
    }

    /// Promises what `func` does with its pointer parameters, so that slots which are lent to it
    /// can stay in registers in the definitions that follow.
    ///
    /// Nothing checks the promise, and a false one gives wrong code.
    pub fn declare_summary(&mut self, func: FuncId, summary: Summary) {
        self.summaries[func] = Some(summary);
    }

    /// The counts of all functions that have been defined.
    pub fn stats(&self) -> &Stats {
        &self.stats
    }

    /// What the pipeline did in the latest call that defined a function from its IR, unless that
    /// call failed. It has remarks if [`Options::remarks`](crate::sroa::Options::remarks) is set.
    pub fn last_outcome(&self) -> Option<&Outcome> {
        self.last_outcome.as_ref()
    }

    /// Runs the pipeline on `ctx.func`, then has the wrapped module `compile` it.
    fn define(
        &mut self,
        func: FuncId,
        ctx: &mut Context,
        compile: impl FnOnce(&mut M, &mut Context) -> ModuleResult<()>,
    ) -> ModuleResult<()> {
        self.last_outcome = None;
        // The pass takes only valid functions. Others go on untouched, so that the error is the
        // one that the wrapped module would have given.
        if ctx.verify_if(self.inner.isa()).is_err() {
            return compile(&mut self.inner, ctx);
        }

        let callees = Declared {
            declarations: self.inner.declarations(),
            summaries: &self.summaries,
        };
        let (name, isa) = (UserFuncName::user(0, func.as_u32()), self.inner.isa());
        let (outcome, entry) = (self.pipeline).prepare_definition(
            &name,
            &mut ctx.func,
            isa,
            &callees,
            &mut self.library,
        );
        // Cranelift verifies against these if the embedder has computed them.
        ctx.cfg.clear();
        ctx.domtree.clear();
        ctx.loop_analysis.clear();

        compile(&mut self.inner, ctx)?;
        let linkage = self.inner.declarations().get_function_decl(func).linkage;
        if let Some(entry) = entry.filter(|_| linkage.is_final()) {
            self.library.insert(name, entry);
        }
        self.stats += &outcome.report.stats;
        self.last_outcome = Some(outcome);
        Ok(())
    }
}

impl<M> Deref for SroaModule<M> {
    type Target = M;

    fn deref(&self) -> &M {
        &self.inner
    }
}

/// A function that is defined through this reference does not pass through the pipeline.
impl<M> DerefMut for SroaModule<M> {
    fn deref_mut(&mut self) -> &mut M {
        &mut self.inner
    }
}

// The wrapped module may override provided methods, so those are forwarded too.
#[deny(clippy::missing_trait_methods)]
impl<M: Module> Module for SroaModule<M> {
    fn define_function(&mut self, func: FuncId, ctx: &mut Context) -> ModuleResult<()> {
        self.define(func, ctx, |inner, ctx| inner.define_function(func, ctx))
    }

    fn define_function_with_control_plane(
        &mut self,
        func: FuncId,
        ctx: &mut Context,
        ctrl_plane: &mut ControlPlane,
    ) -> ModuleResult<()> {
        self.define(func, ctx, |inner, ctx| {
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
        self.inner
            .define_function_bytes(func, alignment, bytes, relocs)
    }

    fn define_data(&mut self, data: DataId, description: &DataDescription) -> ModuleResult<()> {
        self.inner.define_data(data, description)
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
        self.inner.declare_function(name, linkage, signature)
    }

    fn declare_anonymous_function(&mut self, signature: &Signature) -> ModuleResult<FuncId> {
        self.inner.declare_anonymous_function(signature)
    }

    fn declare_data(
        &mut self,
        name: &str,
        linkage: Linkage,
        writable: bool,
        tls: bool,
    ) -> ModuleResult<DataId> {
        self.inner.declare_data(name, linkage, writable, tls)
    }

    fn declare_anonymous_data(&mut self, writable: bool, tls: bool) -> ModuleResult<DataId> {
        self.inner.declare_anonymous_data(writable, tls)
    }

    fn declare_func_in_func(&mut self, callee: FuncId, func: &mut Function) -> FuncRef {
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
