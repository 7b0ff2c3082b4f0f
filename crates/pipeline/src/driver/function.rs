//! The passes on one function. Every way to drive them comes here.

use crate::calls::constants::read_constant;
use crate::calls::facts::ModuleFacts;
use crate::calls::inline::apply::apply;
use crate::calls::inline::copy::Maps;
use crate::calls::inline::decision::{CallDecision, CallReport};
use crate::calls::inline::origins::{Inlining, Tracker};
use crate::calls::inline::policy::Caller;
use crate::calls::library::{Entry, Library, WithLibrary};
use crate::calls::names::callee_name;
use cranelift_codegen::FxHashMap;
use cranelift_codegen::entity::EntityRef;
use cranelift_codegen::ir::{Function, GlobalValue, Inst, StackSlot, UserFuncName};
use cranelift_codegen::isa::TargetIsa;
use cranelift_sroa::calls::Epochs;
use cranelift_sroa::calls::Frames;
use cranelift_sroa::calls::{CallSites, Constant, Inliner, Profile, Unfinished};
use cranelift_sroa::{Callees, Options, Report, Sroa};
use std::cmp::Reverse;
use std::ops::Range;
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
    /// Where its inlined code came from, if [`Pipeline::track_inlining`](crate::Pipeline::track_inlining) is set.
    pub inlining: Inlining,
    /// The imports that keep slots in memory, once for each slot, if `Options::remarks` is set and the
    /// inliner is on. See [`rank_imports`].
    pub blocking_imports: Vec<UserFuncName>,
    /// All time in our passes and in the analyses that they need.
    pub time: Duration,
    /// Why our output was given up, if the function was compiled from its input.
    pub fallback: Option<String>,
    /// Another function of the batch has its name, so calls of it were not followed. A new
    /// `Function` is `u0:0` until it is given a name.
    pub is_ambiguous: bool,
    /// It is not to be compiled: it is local and nothing reaches it any more, or it is for inlining only.
    pub is_dropped: bool,
}

/// The imports whose bodies may free the most slots, each with how many. The best comes first.
pub fn rank_imports<'a>(
    outcomes: impl IntoIterator<Item = &'a Outcome>,
) -> Vec<(&'a UserFuncName, usize)> {
    let mut counts = FxHashMap::<_, usize>::default();
    for name in outcomes.into_iter().flat_map(|it| &it.blocking_imports) {
        *counts.entry(name).or_default() += 1;
    }
    let mut ranked = Vec::from_iter(counts);
    ranked.sort_by_cached_key(|&(name, slots)| (Reverse(slots), name.to_string()));
    ranked
}

/// The working memory of one thread.
#[derive(Default)]
pub struct Worker {
    sroa: Sroa,
    maps: Maps,
}

/// A function that waits for the passes, and then what they made of it.
pub struct Job<'a> {
    pub func: &'a mut Function,
    pub outcome: &'a mut Outcome,
    pub options: Options,
    pub time_passes: bool,
    pub track_inlining: bool,
    pub is_inline_only: bool,
    /// The function that has its one call, if nothing else can reach it.
    pub only_caller: Option<UserFuncName>,
    /// How many calls of it there are, if all that we will ever see are known.
    pub calls: Option<usize>,
    /// It is not finished until it is known to stay. Till then it may move into its `entry`.
    pub may_be_dropped: bool,
    /// What its callers need to know, if the job had a library.
    pub entry: Option<Box<Entry>>,
    /// What a second run of the job is to finish, and how many slots the function came with.
    pub rest: Option<Box<(Unfinished, usize)>>,
}

impl Job<'_> {
    /// With a `library`, the passes across calls run too.
    pub fn run(
        &mut self,
        Worker { sroa, maps }: &mut Worker,
        isa: &dyn TargetIsa,
        embedder: &dyn Callees,
        facts: &ModuleFacts,
        library: Option<&Library>,
    ) {
        static EPOCH: LazyLock<Instant> = LazyLock::new(Instant::now);
        let start = Instant::now();
        sroa.clock = self.time_passes.then_some(|| EPOCH.elapsed());
        sroa.options.clone_from(&self.options);
        let callees = library.map(|library| WithLibrary::new(embedder, library, facts));
        match (callees, self.rest.take()) {
            (None, _) => self.outcome.report = sroa.run_with(self.func, isa, embedder),
            (Some(callees), None) => self.run_across_calls(sroa, maps, isa, &callees),
            (Some(callees), Some(rest)) => {
                sroa.finish(self.func, isa, &callees, rest.0, &mut self.outcome.report);
                self.trim_report(rest.1);
            }
        }
        self.outcome.time += start.elapsed();
    }

    /// The function is not to be compiled, so it is not finished.
    pub fn give_up(&mut self) {
        self.outcome.is_dropped = true;
        if let Some(rest) = self.rest.take() {
            self.trim_report(rest.1);
        }
        let stats = &mut self.outcome.report.stats;
        (stats.slots_after, stats.bytes_after) = (0, 0);
        if self.is_inline_only {
            (stats.slots_before, stats.bytes_before) = (0, 0);
        }
    }

    fn run_across_calls(
        &mut self,
        sroa: &mut Sroa,
        maps: &mut Maps,
        isa: &dyn TargetIsa,
        callees: &WithLibrary,
    ) {
        let own_slots = self.func.sized_stack_slots.len();
        let mut inliner = FromLibrary {
            isa,
            maps,
            options: &self.options,
            callees,
            only_caller: self.only_caller.take(),
            caller: Caller::new(
                self.func,
                Frames::new(isa),
                self.calls.is_none_or(|calls| calls > 1),
            ),
            tracker: self.track_inlining.then(|| Tracker::new(self.func)),
            is_inline_only: self.is_inline_only,
            has_callers: self.calls != Some(0),
            may_be_dropped: self.may_be_dropped,
            calls: Vec::new(),
            places: FxHashMap::default(),
            entry: None,
        };
        let rest;
        (self.outcome.report, rest) = sroa.run_across_calls(self.func, isa, callees, &mut inliner);
        if let Some(rest) = rest {
            self.rest = Some(Box::new((rest, own_slots)));
            if let Some(Ok(body)) = inliner.entry.as_mut().map(|entry| &mut entry.body) {
                body.func.name = self.func.name.clone();
                std::mem::swap(&mut body.func, self.func);
            }
        }
        (self.outcome.calls, self.entry) = (inliner.calls, inliner.entry);
        self.outcome.inlining = inliner.tracker.map(|it| it.inlining).unwrap_or_default();
        if self.rest.is_none() {
            self.trim_report(own_slots);
        }
    }

    /// Of the slots of inlined callees, only those that stay are told.
    fn trim_report(&mut self, own_slots: usize) {
        let (report, is_own) = (&mut self.outcome.report, |slot: StackSlot| {
            slot.index() < own_slots
        });
        report
            .slots
            .retain(|slot| is_own(slot.slot) || slot.remark.is_some());
        report.pieces.retain(|piece| is_own(piece.slot));
        let kept = report
            .slots
            .iter()
            .filter(|it| it.remark.is_some() && !self.outcome.is_dropped);
        let imports = kept.flat_map(|slot| &slot.imports);
        self.outcome.blocking_imports = imports
            .filter_map(|&it| callee_name(self.func, it))
            .collect();
    }
}

struct FromLibrary<'a, 'b> {
    isa: &'a dyn TargetIsa,
    maps: &'a mut Maps,
    options: &'a Options,
    callees: &'a WithLibrary<'b>,
    only_caller: Option<UserFuncName>,
    caller: Caller,
    tracker: Option<Tracker>,
    is_inline_only: bool,
    has_callers: bool,
    may_be_dropped: bool,
    calls: Vec<CallReport>,
    places: FxHashMap<Inst, usize>,
    entry: Option<Box<Entry>>,
}

impl Inliner for FromLibrary<'_, '_> {
    fn inline(
        &mut self,
        func: &mut Function,
        epochs: &mut Epochs,
        sites: &CallSites,
        may_change: &mut dyn FnMut() -> bool,
    ) -> bool {
        let (reports, chosen) =
            self.caller
                .decide(func, sites, self.callees, self.options, may_change);
        if self.options.remarks {
            for report in reports {
                // A call that stayed is looked at again.
                match *self.places.entry(report.inst).or_insert(self.calls.len()) {
                    place if place == self.calls.len() => self.calls.push(report),
                    // The second round is stricter, so the first has the better reason.
                    _ if report.decision == CallDecision::TooCostly => {}
                    place => self.calls[place] = report,
                }
            }
        }
        let has_chosen = !chosen.is_empty();
        if has_chosen {
            apply(
                func,
                epochs,
                self.isa,
                self.maps,
                self.tracker.as_mut(),
                chosen,
            );
        }
        has_chosen
    }

    fn read_constant(
        &self,
        func: &mut Function,
        symbol: GlobalValue,
        bytes: Range<i64>,
    ) -> Option<Constant> {
        read_constant(
            self.callees.facts,
            self.callees.library,
            func,
            symbol,
            bytes,
            self.isa.pointer_bytes().into(),
        )
    }

    fn has_callers(&self) -> bool {
        self.has_callers
    }

    fn may_be_dropped(&self) -> bool {
        self.may_be_dropped
    }

    fn remember(&mut self, func: &Function, epochs: &Epochs, mut profile: Profile) {
        if self.may_be_dropped {
            self.callees.count_accesses_of_callees(func, &mut profile);
        }
        if self.is_inline_only {
            profile.allow_for_other_code();
        }
        let (calls_out, only_caller) = (self.caller.calls_out, self.only_caller.take());
        let mut entry = Entry::new(
            func,
            self.isa,
            profile,
            calls_out,
            !self.may_be_dropped,
            only_caller,
            self.options,
        );
        if let Ok(body) = &mut entry.body {
            body.epochs = epochs.clone();
            if let Some(tracker) = &self.tracker {
                body.inlining = tracker.inlining.clone();
            }
            if !self.may_be_dropped {
                body.func = func.clone();
            }
        }
        self.entry = Some(Box::new(entry));
    }
}
