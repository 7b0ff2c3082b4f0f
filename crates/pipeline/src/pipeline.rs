//! The order of passes: the inliner, then SROA, then Cranelift's own.

use crate::CallReport;
use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::ir::Function;
use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::{CodegenResult, Context};
use cranelift_sroa::{Callees, Options, Report, Sroa};
use std::time::{Duration, Instant};

/// Our passes, in front of Cranelift's. Reuse one for many functions.
pub struct Pipeline {
    /// Whether SROA runs. Without it, the pipeline is stock Cranelift.
    pub sroa: bool,
    /// Whether calls are inlined and summarised where the callee's body is known.
    pub inline: bool,
    /// The settings of SROA. `slot_limit` counts down over the functions that pass through.
    pub options: Options,
    pass: Sroa,
}

/// What our passes did to one function.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Outcome {
    /// What SROA did.
    pub report: Report,
    /// What the inliner decided, if `Options::remarks` is set.
    pub calls: Vec<CallReport>,
    /// All time in our passes and in the analyses that they need.
    pub time: Duration,
}

impl Default for Pipeline {
    fn default() -> Self {
        Self {
            sroa: true,
            inline: false,
            options: Options::default(),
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
        let mut outcome = Outcome::default();
        if self.sroa {
            let start = Instant::now();
            self.pass.options.clone_from(&self.options);
            if let Some(limit) = &mut self.options.slot_limit {
                *limit = limit.saturating_sub(func.sized_stack_slots.len() as u32);
            }
            outcome.report = self.pass.run_with(func, isa, callees);
            outcome.time = start.elapsed();
        }
        outcome
    }

    /// As [`Pipeline::prepare`], for functions that may call each other by their names.
    pub fn prepare_batch(
        &mut self,
        funcs: &mut [Function],
        isa: &dyn TargetIsa,
        callees: &dyn Callees,
    ) -> Vec<Outcome> {
        funcs
            .iter_mut()
            .map(|func| self.prepare(func, isa, callees))
            .collect()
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
