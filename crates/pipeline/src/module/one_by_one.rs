//! The mode that compiles each definition at once.

use super::symbols::{function_name, symbol};
use super::wrapper::{Mode, OneByOne, SroaModule};
use crate::calls::declared::DeclaredCallees;
use crate::calls::library::Library;
use crate::driver::compile::log_fallback;
use crate::driver::function::Outcome;
use crate::driver::pipeline::Pipeline;
use cranelift_codegen::Context;
use cranelift_module::{FuncId, Module, ModuleResult};
use std::mem;
use std::ops::DerefMut;

impl<M: Module> SroaModule<M> {
    /// Wraps `inner` with the default pipeline, which runs at every `opt_level`.
    pub fn new(inner: M) -> Self {
        Self::with_pipeline(inner, Pipeline::new())
    }

    /// Wraps `inner` with a pipeline of your own settings.
    pub fn with_pipeline(inner: M, pipeline: Pipeline) -> Self {
        let mut library = Library::default();
        library.expects_rebinding = true;
        let mode = OneByOne {
            library,
            last_outcome: None,
            was_lent: false,
        };
        Self::wrap(inner, pipeline, mode)
    }

    /// The wrapped module. It logs a warning for each function that has [bypassed](Self::bypassed)
    /// the pipeline.
    pub fn into_inner(self) -> M {
        // Whoever has borrowed the wrapped module may have asked it for any function.
        self.dump_facts(|id| !self.mode.was_lent && self.is_local(id));
        for id in self.bypassed() {
            let name = symbol(self.inner.declarations(), id);
            log::warn!("{name} was not defined through the `SroaModule`, and so had no SROA");
        }
        self.inner
    }

    /// What the pipeline did in the latest call that defined a function from its IR, unless that
    /// call failed. It has remarks if [`Options::remarks`](crate::sroa::Options::remarks) is set.
    pub fn last_outcome(&self) -> Option<&Outcome> {
        self.mode.last_outcome.as_ref()
    }

    /// The functions that need a definition and have got none through the wrapper. Once all are
    /// defined, these are the ones that went straight to the wrapped module.
    pub fn bypassed(&self) -> impl Iterator<Item = FuncId> {
        let declared = self.inner.declarations().get_functions();
        let needed = declared.filter(|(_, declaration)| declaration.linkage.requires_definition());
        needed
            .map(|(id, _)| id)
            .filter(|id| !self.known.defined.contains(id))
    }
}

impl Mode for OneByOne {
    fn library<M>(module: &mut SroaModule<M>) -> &mut Library {
        &mut module.mode.library
    }

    fn define<M: Module>(
        module: &mut SroaModule<M>,
        id: FuncId,
        ctx: &mut Context,
        mut compile: impl FnMut(&mut M, &mut Context) -> ModuleResult<()>,
    ) -> ModuleResult<()> {
        module.mode.last_outcome = None;
        // The pass takes only valid functions. Others go on untouched, so that the error is the
        // one that the wrapped module would have given.
        if module.refusal(id).is_err() || ctx.verify_if(module.inner.isa()).is_err() {
            return compile(&mut module.inner, ctx);
        }
        module.dump_function(id, &ctx.func);
        let name = function_name(id);
        module.introduce(id, &name);

        let is_trusted = module.pipeline.options.indirect_calls_return_once;
        let declared = DeclaredCallees {
            declarations: module.inner.declarations(),
            is_open: true,
        };
        let callees = module.known.callees(declared, |_| !is_trusted);
        let (isa, library, mut entry) = (module.inner.isa(), &mut module.mode.library, None);
        let prepared = (module.pipeline).prepare_with_fallback(&mut ctx.func, |pipeline, func| {
            let own_name = mem::replace(&mut func.name, name.clone());
            let outcome;
            (outcome, entry) = pipeline.prepare_definition(&name, func, isa, &callees, library);
            func.name = own_name;
            outcome
        });
        let (outcome, result) = prepared.compile(ctx, |ctx| compile(&mut module.inner, ctx));
        result?;

        let declaration = module.inner.declarations().get_function_decl(id);
        log_fallback(&declaration.linkage_name(id), &outcome);
        let is_reliable = declaration.linkage.is_final() && outcome.fallback.is_none();
        if let Some(entry) = entry.filter(|_| is_reliable) {
            module.known.unlinked.push(name.clone());
            module.mode.library.insert(name, entry);
        }
        module.known.defined.insert(id);
        module.conclude(id, &outcome);
        module.mode.last_outcome = Some(outcome);
        Ok(())
    }
}

/// A function that is defined through this reference does not pass through the pipeline;
/// [`SroaModule::bypassed`] lists those.
impl<M: Module> DerefMut for SroaModule<M> {
    fn deref_mut(&mut self) -> &mut M {
        // This is the way to `finalize_definitions`, after which the process may just exit.
        self.dump_facts(|_| false);
        self.mode.was_lent = true;
        self.note_linking();
        &mut self.inner
    }
}
