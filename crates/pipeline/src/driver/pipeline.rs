//! The order of passes: the inliner, then SROA, then Cranelift's own.

use crate::calls::graph::callees_first;
use crate::calls::inline::apply::apply;
use crate::calls::inline::decision::CallReport;
use crate::calls::inline::policy::decide;
use crate::calls::library::{Entry, Library, WithLibrary};
use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::entity::EntityRef;
use cranelift_codegen::ir::{Function, StackSlot, UserFuncName};
use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::{CodegenResult, Context};
use cranelift_sroa::inlining::Stage;
use cranelift_sroa::{Callees, Options, Report, Sroa};
use std::time::{Duration, Instant};

/// Threading a jump may reveal another.
const THREADING_ROUNDS: usize = 3;

/// Our passes, in front of Cranelift's. Reuse one for many functions.
pub struct Pipeline {
    /// Whether SROA runs. Without it, the pipeline is stock Cranelift.
    pub sroa: bool,
    /// Whether calls are inlined and summarised where the callee's body is known: in
    /// [`Pipeline::prepare_batch`], and in a [`SroaModule`](crate::SroaModule).
    pub inline: bool,
    /// The settings of SROA. `slot_limit` counts down over the functions that pass through.
    pub options: Options,
    pass: Sroa,
}

/// What our passes did to one function.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Outcome {
    /// What SROA did. After the function's own slots, it lists those of inlined callees that stay.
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
            self.pass.options = self.options_for(func);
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
        if !self.crosses_calls() {
            return (funcs
                .iter_mut()
                .map(|func| self.prepare(func, isa, callees)))
            .collect();
        }
        let mut start = Instant::now();
        let mut options: Vec<_> = funcs.iter().map(|func| self.options_for(func)).collect();
        let mut outcomes = vec![Outcome::default(); funcs.len()];
        let order = callees_first(funcs);
        let mut library = Library::default();
        let named = order.iter().filter(|turn| turn.is_unique);
        library
            .unfinished
            .extend(named.map(|turn| funcs[turn.index].name.clone()));
        for turn in order {
            let index = turn.index;
            let func = &mut funcs[index];
            self.pass.options = std::mem::take(&mut options[index]);
            let (outcome, entry) =
                self.run_across_calls(func, isa, callees, &library, turn.is_in_cycle);
            if library.unfinished.remove(&func.name) {
                library.insert(func.name.clone(), entry);
            }
            let previous = std::mem::replace(&mut start, Instant::now());
            outcomes[index] = Outcome {
                time: start - previous,
                ..outcome
            };
        }
        outcomes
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
        if !self.crosses_calls() {
            return (self.prepare(func, isa, callees), None);
        }
        let start = Instant::now();
        self.pass.options = self.options_for(func);
        library.unfinished.insert(name.clone());
        let (outcome, entry) = self.run_across_calls(func, isa, callees, library, false);
        library.unfinished.remove(name);
        (
            Outcome {
                time: start.elapsed(),
                ..outcome
            },
            Some(entry),
        )
    }

    fn crosses_calls(&self) -> bool {
        self.sroa && self.inline
    }

    fn options_for(&mut self, func: &Function) -> Options {
        let options = self.options.clone();
        if let Some(limit) = &mut self.options.slot_limit {
            *limit = limit.saturating_sub(func.sized_stack_slots.len() as u32);
        }
        options
    }

    fn run_across_calls(
        &mut self,
        func: &mut Function,
        isa: &dyn TargetIsa,
        embedder: &dyn Callees,
        library: &Library,
        is_in_cycle: bool,
    ) -> (Outcome, Entry) {
        let pass = &mut self.pass;
        let callees = &WithLibrary {
            embedder,
            library,
            summaries: true,
        };
        let own_slots = func.sized_stack_slots.len();
        let mut report = pass.begin(func);

        // First only what is promoted whole: the slots that calls take may soon be as well.
        let partial_escape = std::mem::replace(&mut pass.options.partial_escape, false);
        let unsummarised = &WithLibrary {
            summaries: false,
            ..*callees
        };
        pass.run_stage(func, isa, unsummarised, Stage::Early, &mut report);
        pass.options.partial_escape = partial_escape;

        let sites = pass.call_sites(func, isa, callees);
        let (mut calls, chosen) = decide(func, &sites, library, is_in_cycle);
        if !chosen.is_empty() {
            apply(func, chosen);
            pass.simplify(func, isa, false);
            pass.run_stage(func, isa, callees, Stage::Early, &mut report);
        }
        if !sites.returns_twice {
            // Threading makes slots, which the pass must be free to promote.
            let may_thread =
                pass.options.slot_limit.is_none() && pass.options.first_debug_label.is_none();
            let mut rounds_left = if may_thread { THREADING_ROUNDS } else { 0 };
            while pass.simplify(func, isa, rounds_left > 0) {
                pass.run_stage(func, isa, callees, Stage::Early, &mut report);
                rounds_left -= 1;
            }
        }
        pass.run_stage(func, isa, callees, Stage::Last, &mut report);

        let is_own = |slot: StackSlot| slot.index() < own_slots;
        report
            .slots
            .retain(|slot| is_own(slot.slot) || slot.remark.is_some());
        report.pieces.retain(|piece| is_own(piece.slot));
        if !pass.options.remarks {
            calls = Vec::new();
        }
        let profile = pass.profile(func, isa, callees);
        let entry = Entry::new(func, isa, profile, &pass.options);
        (
            Outcome {
                report,
                calls,
                time: Duration::ZERO,
            },
            entry,
        )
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
