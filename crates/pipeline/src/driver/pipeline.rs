//! The pipeline: its settings, and one function at a time.

use super::function::{Job, Outcome};
use crate::calls::facts::ModuleFacts;
use crate::calls::library::{Entry, Library};
use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::ir::{Function, UserFuncName};
use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::{CodegenResult, Context, FxHashMap};
use cranelift_sroa::{Callees, InlineHint, Options, Sroa};

/// How many instructions of earlier definitions are remembered. The oldest are forgotten.
pub(super) const LIBRARY_CAPACITY: usize = 1 << 19;

/// Our passes, in front of Cranelift's. Reuse one for many functions.
pub struct Pipeline {
    /// Whether SROA runs. Without it, the pipeline is stock Cranelift.
    pub sroa: bool,
    /// Whether calls are inlined and summarised where the callee's body is known: in
    /// [`Pipeline::prepare_batch`], [`Pipeline::prepare_module`] and a [`SroaModule`](crate::SroaModule).
    pub inline: bool,
    /// The settings of SROA. The two limits count down over the functions that pass through.
    pub options: Options,
    /// Whether [`Report::times`](cranelift_sroa::Report::times) is filled.
    pub time_passes: bool,
    /// The functions that are always or never inlined, by `Function::name`.
    pub inline_hints: FxHashMap<UserFuncName, InlineHint>,
    /// What is known of the module that the functions are in.
    pub module: ModuleFacts,
    /// What earlier batches have finished, if later ones are to know it.
    pub(crate) earlier: Option<Library>,
    pass: Sroa,
}

impl Default for Pipeline {
    fn default() -> Self {
        Self {
            sroa: true,
            inline: false,
            options: Options::default(),
            time_passes: false,
            inline_hints: FxHashMap::default(),
            module: ModuleFacts::default(),
            earlier: None,
            pass: Sroa::new(),
        }
    }
}

impl Pipeline {
    /// SROA with default options, then Cranelift.
    pub fn new() -> Self {
        Self::default()
    }

    /// Cranelift alone, for comparison.
    pub fn stock() -> Self {
        Self {
            sroa: false,
            ..Self::default()
        }
    }

    /// Runs the passes that come before Cranelift's on `func`, which must verify.
    pub fn prepare(
        &mut self,
        func: &mut Function,
        isa: &dyn TargetIsa,
        callees: &dyn Callees,
    ) -> Outcome {
        let mut job = self.job(func);
        self.run(&mut job, isa, callees, None);
        job.outcome
    }

    /// As [`Pipeline::prepare`], for one of many functions that are defined one by one. Gives what
    /// the library is to hold of it once the definition has succeeded.
    pub(crate) fn prepare_definition(
        &mut self,
        name: &UserFuncName,
        func: &mut Function,
        isa: &dyn TargetIsa,
        callees: &dyn Callees,
        library: &mut Library,
    ) -> (Outcome, Option<Entry>) {
        let mut job = self.job(func);
        library.shrink_to(LIBRARY_CAPACITY);
        library.unfinished.insert(name.clone());
        self.run(&mut job, isa, callees, self.inline.then_some(library));
        library.unfinished.remove(name);
        (job.outcome, job.entry)
    }

    pub(super) fn job<'a>(&mut self, func: &'a mut Function) -> Job<'a> {
        let mut options = self.options.clone();
        if let Some(&hint) = self.inline_hints.get(&func.name) {
            options.inline_hint = hint;
        }
        if let Some(limit) = &mut self.options.slot_limit {
            *limit = limit.saturating_sub(func.sized_stack_slots.len() as u32);
        }
        Job {
            func,
            options,
            time_passes: self.time_passes,
            outcome: Outcome::default(),
            entry: None,
            only_caller: None,
            is_shared: true,
        }
    }

    /// Does a job on this thread, with the changes that are left.
    pub(super) fn run(
        &mut self,
        job: &mut Job,
        isa: &dyn TargetIsa,
        callees: &dyn Callees,
        library: Option<&Library>,
    ) {
        if !self.sroa {
            return;
        }
        job.options.change_limit = self.options.change_limit;
        job.run(&mut self.pass, isa, callees, &self.module, library);
        if let Some(limit) = &mut self.options.change_limit {
            *limit -= job.outcome.report.changes.len() as u64;
        }
    }

    /// Runs every pass short of lowering, as `Context::optimize` does.
    pub fn optimize(&mut self, ctx: &mut Context, isa: &dyn TargetIsa) -> CodegenResult<Outcome> {
        let outcome = self.prepare_verified(ctx, isa)?;
        ctx.optimize(isa, &mut ControlPlane::default())?;
        Ok(outcome)
    }

    /// Compiles `ctx.func`. The code is then in `ctx.compiled_code()`.
    pub fn compile(&mut self, ctx: &mut Context, isa: &dyn TargetIsa) -> CodegenResult<Outcome> {
        let outcome = self.prepare_verified(ctx, isa)?;
        ctx.compile(isa, &mut ControlPlane::default())
            .map_err(|error| error.inner)?;
        Ok(outcome)
    }

    fn prepare_verified(
        &mut self,
        ctx: &mut Context,
        isa: &dyn TargetIsa,
    ) -> CodegenResult<Outcome> {
        ctx.verify_if(isa)?;
        let outcome = self.prepare(&mut ctx.func, isa, &());
        // Cranelift verifies against these if the embedder has computed them.
        ctx.cfg.clear();
        ctx.domtree.clear();
        ctx.loop_analysis.clear();
        Ok(outcome)
    }
}
