//! The driver: rounds of scan, plan and rewrite, and then the frame.

use crate::analysis::dominators::Dominators;
use crate::analysis::graph::Graph;
use crate::analysis::lives::Lives;
use crate::analysis::uses::table::{Scanned, Setting, Uses};
use crate::callees::Callees;
use crate::ir::constant::evaluate;
use crate::ir::target::Target;
use crate::options::Options;
use crate::report::{Fate, Reason, Remark, Report, Stats, Transform};
use crate::simplify::blocks::Simplifier;
use crate::simplify::tables::expand_small_tables;
use crate::slots::copies::forward::Forwarder;
use crate::slots::copies::short::expand_short_copies;
use crate::slots::edges::EdgeEditor;
use crate::slots::expose::choices::choice::Choices;
use crate::slots::frame::{Frame, release_unused};
use crate::slots::plan::Planner;
use crate::slots::plan::parts::{Home, SlotPlan};
use crate::slots::remarks::{Remarks, note_overrun};
use crate::slots::rewrite::rewriter::{Rewriter, Scratch};
use crate::workarounds::fences::Fences;
use crate::workarounds::promises::{drop_dependent_can_move, drop_undeclared_alignment};
use crate::workarounds::wide_selects::split_wide_selects;
use cranelift_codegen::cursor::FuncCursor;
use cranelift_codegen::entity::EntityRef;
use cranelift_codegen::ir::{Function, MemFlags};
use cranelift_codegen::isa::TargetIsa;

/// Each round follows one more level of addresses held in slots.
const MAX_ROUNDS: u32 = 12;

/// The place of a run among others on the same function.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    /// There is no other.
    Only,
    /// More follow, which slots that share space would hinder. Dead code is removed.
    Early,
    /// None follows. Dead code is removed.
    Last,
}

/// The pass, with its options and working memory. Reuse one for many functions.
#[derive(Default)]
pub struct Sroa {
    /// The settings of the next run.
    pub options: Options,
    pub(crate) graph: Graph,
    pub(crate) dominators: Dominators,
    pub(crate) uses: Uses,
    edges: EdgeEditor,
    choices: Choices,
    forwarder: Forwarder,
    lives: Lives,
    planner: Planner,
    rewrite: Scratch,
    frame: Frame,
    fences: Fences,
    remarks: Remarks,
    simplifier: Simplifier,
    /// Nothing has left dead code behind since the last rewrite.
    is_swept: bool,
}

impl Sroa {
    /// The pass with default options.
    pub fn new() -> Self {
        Self::default()
    }

    /// Rewrites `func`, which must verify, for `isa`.
    ///
    /// A control-flow graph or dominator tree that was computed before is no longer valid.
    pub fn run(&mut self, func: &mut Function, isa: &dyn TargetIsa) -> Report {
        self.run_with(func, isa, &())
    }

    /// As [`Sroa::run`], with facts about the functions that `func` calls.
    pub fn run_with(
        &mut self,
        func: &mut Function,
        isa: &dyn TargetIsa,
        callees: &dyn Callees,
    ) -> Report {
        if func.sized_stack_slots.is_empty() {
            return Report::default();
        }
        let mut report = self.begin(func);
        self.run_stage(func, isa, callees, Stage::Only, &mut report);
        report
    }

    /// Readies `func` for its stages, and starts a report that they add to.
    #[doc(hidden)]
    pub fn begin(&mut self, func: &mut Function) -> Report {
        drop_dependent_can_move(func);
        let mut report = Report::default();
        (report.stats.slots_before, report.stats.bytes_before) = frame_size(func);
        self.remarks.begin(func);
        report
    }

    /// One of several runs on a function.
    #[doc(hidden)]
    pub fn run_stage(
        &mut self,
        func: &mut Function,
        isa: &dyn TargetIsa,
        callees: &dyn Callees,
        stage: Stage,
        report: &mut Report,
    ) {
        if self.options.remarks {
            self.remarks.note_slots(func, &mut report.slots);
        }
        let setting = Setting {
            target: Target::new(isa),
            callees,
            follow_params: false,
        };
        let outcome = self.run_rounds(func, setting, stage, report);
        match outcome {
            // A stray access that hit a neighbour must not come to hit the return address.
            Ok(()) if self.uses.overrun.is_some() => note_overrun(&self.uses, &mut report.slots),
            Ok(()) if stage == Stage::Early => release_unused(func, &self.uses, &self.planner.plan),
            Ok(()) => {
                self.pack_frame(func, report);
                self.finish(func, setting.target, stage, &mut report.stats);
            }
            Err(remark) => {
                for slot in &mut report.slots {
                    slot.remark = Some(remark);
                    slot.accesses_left = self.uses.slots[slot.slot].mentions;
                }
            }
        }
        (report.stats.slots_after, report.stats.bytes_after) = frame_size(func);
        let stats = &report.stats;
        let is_rewritten = || Transform::ALL.iter().any(|&t| stats.count(t) > 0);
        let needs_guards = match stage {
            Stage::Only => stats.bytes_after != stats.bytes_before || is_rewritten(),
            Stage::Early => false,
            Stage::Last => true,
        };
        if needs_guards && outcome.is_ok() {
            drop_undeclared_alignment(func, &self.uses);
            split_wide_selects(func, &self.uses);
            self.fences.insert(func, &self.graph, &self.uses);
        }
        log::debug!("SROA of {}: {:?}", func.name, report.stats);
    }

    /// Folds constants and branches, merges blocks, and threads jumps if asked to. Tells whether
    /// it threaded any. A stage must follow, and `func` must make no call that returns twice.
    #[doc(hidden)]
    pub fn simplify(&mut self, func: &mut Function, isa: &dyn TargetIsa, thread: bool) -> bool {
        let Self { graph, edges, .. } = self;
        self.simplifier
            .run(func, Target::new(isa), graph, edges, thread)
    }

    /// Gives the reason if the whole function must be left alone.
    fn run_rounds(
        &mut self,
        func: &mut Function,
        setting: Setting,
        stage: Stage,
        report: &mut Report,
    ) -> Result<(), Remark> {
        let mut defer = true;
        self.is_swept = false;
        for round in 1.. {
            report.stats.rounds += 1;
            let is_last = round == MAX_ROUNDS;
            self.scan(func, setting, report)?;
            if !is_last && self.expose_addresses(func, setting.target, report) {
                self.is_swept = false;
                continue;
            }
            self.promote(func, setting.target, stage, defer && !is_last, report);
            // If the holders of addresses stayed, the slots that waited for them go on without.
            let waiting = self.planner.plan.slots.values().any(|slot| slot.deferred);
            defer = self.planner.plan.frees_slots;
            if is_last || !(waiting || self.has_freed_slots(func)) {
                break;
            }
        }
        Ok(())
    }

    fn scan(
        &mut self,
        func: &Function,
        setting: Setting,
        report: &mut Report,
    ) -> Result<(), Remark> {
        self.graph.compute(func);
        self.uses.compute(func, &self.graph, setting);
        if self.options.remarks {
            self.remarks.note_uses(&self.uses, &mut report.slots);
        }
        // A function holds at most 65,535 different memory flags, and the rewrite adds some.
        let many_flags = MemFlags::with_number(u32::from(u16::MAX) / 4);
        match self.uses.returns_twice {
            inst @ Some(_) => Err(Remark {
                reason: Reason::ReturnsTwice,
                inst,
            }),
            None if many_flags.is_some_and(|flags| func.dfg.mem_flags.is_valid(flags)) => {
                Err(Remark {
                    reason: Reason::OverBudget,
                    inst: None,
                })
            }
            None => Ok(()),
        }
    }

    /// Applies one of the changes after which a new scan sees more, and tells whether it did.
    fn expose_addresses(
        &mut self,
        func: &mut Function,
        target: Target,
        report: &mut Report,
    ) -> bool {
        let Self {
            options,
            graph,
            uses,
            edges,
            ..
        } = self;
        if options.promote_only {
            return false;
        }
        if !uses.crowded_calls.is_empty() {
            edges.begin(func, graph);
            for &node in &uses.crowded_calls {
                edges.isolate_successors(func, graph, node);
            }
            return true;
        }
        if crate::slots::expose::realign::run(func, uses, options, &mut report.stats) {
            return true;
        }
        let input = Scanned {
            graph,
            uses,
            options,
            target,
        };
        if self.choices.run(func, input, edges, &mut report.stats) {
            return true;
        }
        if options.first_debug_label.is_some() {
            return false;
        }
        self.forwarder.run(func, input);
        for slot in &self.forwarder.forwarded {
            report.stats.record(Transform::ForwardSource);
            if let Some(slot) = report.slots.get_mut(slot.index()) {
                (slot.fate, slot.remark) = (Fate::Forwarded, None);
            }
        }
        !self.forwarder.forwarded.is_empty()
    }

    fn promote(
        &mut self,
        func: &mut Function,
        target: Target,
        stage: Stage,
        defer: bool,
        report: &mut Report,
    ) {
        let Self {
            options,
            graph,
            dominators,
            uses,
            planner,
            edges,
            ..
        } = self;
        dominators.compute(func, graph);
        planner.compute(
            crate::slots::plan::parts::Input {
                func,
                graph,
                dominators,
                uses,
                options,
            },
            &mut self.lives,
            defer,
        );
        let Planner { plan, merges, .. } = planner;
        if options.remarks {
            self.remarks.note_plan(func, uses, plan, &mut report.slots);
        }
        for slot in plan.slots.values().filter(|slot| !slot.parts.is_empty()) {
            if !slot.in_use.is_empty() && !plan.all(slot.parts, |home| home != Home::Memory) {
                report.stats.record(Transform::PartOfSlot);
            }
        }
        // The addresses of a slot that goes must go too, even if nothing was stored through them.
        let goes = |slot: &SlotPlan| slot.editable && slot.in_use.is_empty();
        let has_litter = !self.is_swept && (stage != Stage::Only || plan.slots.values().any(goes));
        self.is_swept |= plan.has_work || has_litter;
        if plan.has_work || has_litter {
            let (pos, scratch) = (FuncCursor::new(func), &mut self.rewrite);
            Rewriter {
                pos,
                target,
                options,
                graph,
                dominators,
                uses,
                plan,
                merges,
                edges,
                scratch,
                report,
            }
            .run();
        }
    }

    /// Whether the last rewrite brought to light an address or a constant that frees a slot.
    fn has_freed_slots(&self, func: &Function) -> bool {
        const DEPTH: u32 = 5;
        let (plan, uses) = (&self.planner.plan, &self.uses);
        let now_constant = |&(slot, value)| {
            plan.slots[slot].editable
                && !plan.slots[slot].in_use.is_empty()
                && !uses.slots[slot].escapes_for_good
                && evaluate(&func.dfg, value, DEPTH).is_some()
        };
        plan.has_work
            && (plan.frees_slots || self.choices.is_held || uses.unknowns.iter().any(now_constant))
    }

    /// A function in which nothing was promoted is left as it came.
    fn finish(&mut self, func: &mut Function, target: Target, stage: Stage, stats: &mut Stats) {
        let has_promoted = [
            Transform::Load,
            Transform::Store,
            Transform::Copy,
            Transform::DeadStore,
        ]
        .iter()
        .any(|&t| stats.count(t) > 0);
        if (has_promoted || stage == Stage::Last) && !self.options.promote_only {
            expand_short_copies(func, target, &self.uses, &self.planner.plan, stats);
            if !self.uses.names_blocks
                && expand_small_tables(func, &self.graph, stats)
                && self.graph.has_cycles()
            {
                self.graph.compute(func);
            }
        }
    }

    fn pack_frame(&mut self, func: &mut Function, report: &mut Report) {
        let Self {
            options,
            graph,
            uses,
            planner: Planner { plan, .. },
            ..
        } = self;
        release_unused(func, uses, plan);
        if options.pack_frame && !options.promote_only && options.first_debug_label.is_none() {
            self.frame.clear();
            let input = crate::slots::frame::Input { graph, uses, plan };
            self.frame
                .pack(func, input, &mut self.lives, &mut report.stats);
            for slot in &mut report.slots {
                slot.shares = self.frame.host(slot.slot);
            }
        }
    }
}

/// How many slots take space, and how many bytes they have.
fn frame_size(func: &Function) -> (u64, u64) {
    let sizes = func
        .sized_stack_slots
        .values()
        .map(|data| u64::from(data.size));
    sizes.fold((0, 0), |(slots, bytes), size| {
        (slots + u64::from(size > 0), bytes + size)
    })
}
