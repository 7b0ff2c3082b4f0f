//! The passes on one function. Every way to drive them comes here.

use crate::calls::inline::apply::apply;
use crate::calls::inline::decision::CallReport;
use crate::calls::inline::policy::decide;
use crate::calls::library::{Entry, Library, WithLibrary};
use cranelift_codegen::entity::EntityRef;
use cranelift_codegen::ir::{Function, StackSlot};
use cranelift_codegen::isa::TargetIsa;
use cranelift_sroa::calls::{CallSites, Inliner, Profile};
use cranelift_sroa::{Callees, Options, Report, Sroa};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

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
    /// Why our output was given up, if the function was compiled from its input.
    pub fallback: Option<String>,
    /// Another function of the batch has its name, so calls of it were not followed. A new
    /// `Function` is `u0:0` until it is given a name.
    pub is_ambiguous: bool,
}

/// A function that waits for the passes, and then what they made of it.
pub struct Job<'a> {
    pub func: &'a mut Function,
    pub options: Options,
    pub time_passes: bool,
    pub outcome: Outcome,
    /// What its callers need to know, if the job had a library.
    pub entry: Option<Entry>,
}

impl Job<'_> {
    /// With a `library`, the passes across calls run too.
    pub fn run(
        &mut self,
        sroa: &mut Sroa,
        isa: &dyn TargetIsa,
        embedder: &dyn Callees,
        library: Option<&Library>,
    ) {
        static EPOCH: LazyLock<Instant> = LazyLock::new(Instant::now);
        let start = Instant::now();
        sroa.clock = self.time_passes.then_some(|| EPOCH.elapsed());
        sroa.options.clone_from(&self.options);
        match library {
            Some(library) => self.run_across_calls(sroa, isa, WithLibrary { embedder, library }),
            None => self.outcome.report = sroa.run_with(self.func, isa, embedder),
        }
        self.outcome.time += start.elapsed();
    }

    fn run_across_calls(&mut self, sroa: &mut Sroa, isa: &dyn TargetIsa, callees: WithLibrary) {
        let own_slots = self.func.sized_stack_slots.len();
        let mut inliner = FromLibrary {
            isa,
            options: &self.options,
            library: callees.library,
            calls_out: true,
            calls: Vec::new(),
            entry: None,
        };
        let mut report = sroa.run_across_calls(self.func, isa, &callees, &mut inliner);
        let is_own = |slot: StackSlot| slot.index() < own_slots;
        report
            .slots
            .retain(|slot| is_own(slot.slot) || slot.remark.is_some());
        report.pieces.retain(|piece| is_own(piece.slot));
        (self.outcome.report, self.outcome.calls, self.entry) =
            (report, inliner.calls, inliner.entry);
    }
}

struct FromLibrary<'a> {
    isa: &'a dyn TargetIsa,
    options: &'a Options,
    library: &'a Library,
    calls_out: bool,
    calls: Vec<CallReport>,
    entry: Option<Entry>,
}

impl Inliner for FromLibrary<'_> {
    fn inline(
        &mut self,
        func: &mut Function,
        sites: &CallSites,
        may_change: &mut dyn FnMut() -> bool,
    ) -> bool {
        self.calls_out = self.library.calls_out(func, sites);
        let (reports, chosen) = decide(
            func,
            sites,
            self.library,
            self.options,
            self.calls_out,
            may_change,
        );
        if self.options.remarks {
            self.calls.extend(reports);
        }
        let has_chosen = !chosen.is_empty();
        if has_chosen {
            apply(func, chosen);
        }
        has_chosen
    }

    fn remember(&mut self, func: &Function, profile: Profile) {
        self.entry = Some(Entry::new(
            func,
            self.isa,
            profile,
            self.calls_out,
            self.options,
        ));
    }
}
