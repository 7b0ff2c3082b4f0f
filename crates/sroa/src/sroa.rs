//! The way in: one function from its workarounds, through the schedule, to its report.

use crate::analysis::answers::Answers;
use crate::analysis::cache::{Cache, Changed};
use crate::analysis::epochs::Epochs;
use crate::analysis::frame::Frames;
use crate::analysis::special_calls::special_call;
use crate::analysis::survey::CallSites;
use crate::analysis::uses::table::Setting;
use crate::callees::Callees;
use crate::inliner::Inliner;
use crate::ir::target::Target;
use crate::manager::{Manager, Passes, Progress};
use crate::options::Options;
use crate::pass::{Pass, PassSet};
use crate::report::{Reason, Remark, Report};
use crate::schedule::{across_calls, alone, finish};
use crate::slots::context::{Context, Limit};
use crate::slots::edges::EdgeEditor;
use crate::slots::relocate::drop_life_ends;
use crate::slots::remarks::Remarks;
use crate::slots::savings::Savings;
use crate::workarounds::Workarounds;
use core::time::Duration;
use cranelift_codegen::ir::{Function, Inst, MemFlags};
use cranelift_codegen::isa::TargetIsa;

/// The passes, with their options and working memory. Reuse one for many functions.
#[derive(Default)]
pub struct Sroa {
    /// The settings of the next run.
    pub options: Options,
    /// The time since any fixed moment. If it is set, [`Report::times`] is filled.
    pub clock: Option<fn() -> Duration>,
    cache: Cache,
    edges: EdgeEditor,
    epochs: Epochs,
    remarks: Remarks,
    passes: Passes,
    workarounds: Workarounds,
}

/// A function's state between `Sroa::run_across_calls` and `Sroa::finish`.
pub struct Unfinished(Progress, Epochs, Savings);

impl Sroa {
    /// The passes with default options.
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
        let callees = Answers::new(callees, func);
        let report;
        (report, self.epochs) = conclude(self.begin(func, isa, &callees, None, alone));
        report
    }

    /// As [`Sroa::run_with`], with the passes across calls. If the function [may be
    /// dropped](Inliner::may_be_dropped), it stops once the inliner has been shown it.
    #[doc(hidden)]
    pub fn run_across_calls(
        &mut self,
        func: &mut Function,
        isa: &dyn TargetIsa,
        callees: &dyn Callees,
        inliner: &mut dyn Inliner,
    ) -> (Report, Option<Unfinished>) {
        let (callees, waits) = (Answers::new(callees, func), inliner.may_be_dropped());
        let m = self.begin(func, isa, &callees, Some(inliner), across_calls);
        if waits {
            return (
                m.cx.report,
                Some(Unfinished(m.progress, m.cx.epochs, m.cx.savings)),
            );
        }
        let report;
        (report, self.epochs) = conclude(m);
        (report, None)
    }

    /// Does what [`Sroa::run_across_calls`] has left, with the same options, and adds to its report.
    #[doc(hidden)]
    pub fn finish(
        &mut self,
        func: &mut Function,
        isa: &dyn TargetIsa,
        callees: &dyn Callees,
        rest: Unfinished,
        report: &mut Report,
    ) {
        let callees = Answers::new(callees, func);
        let mut m = self.manager(func, isa, &callees, None);
        m.cx.report = core::mem::take(report);
        Unfinished(m.progress, m.cx.epochs, m.cx.savings) = rest;
        (*report, self.epochs) = conclude(m);
    }

    fn begin<'a>(
        &'a mut self,
        func: &'a mut Function,
        isa: &'a dyn TargetIsa,
        callees: &'a dyn Callees,
        inliner: Option<&'a mut dyn Inliner>,
        schedule: fn(&mut Manager),
    ) -> Manager<'a> {
        self.remarks.begin(func);

        let mut m = self.manager(func, isa, callees, inliner);
        let stats = &mut m.cx.report.stats;
        (stats.slots_before, stats.bytes_before) = frame_size(m.cx.func);
        m.progress.is_across_calls = m.inliner.is_some();
        m.progress.may_have_marks = m.inliner.is_some();
        let graph = m.cx.cache.graph(m.cx.func);
        m.progress.most_slot_bytes = Frames(m.cx.setting.target).room_below_probe(m.cx.func, graph);
        m.workarounds
            .before_passes(&mut m.cx, &mut m.progress.notes);
        m.progress.refusal = refusal(&mut m.cx, &m.workarounds.calls, m.progress.most_slot_bytes);
        match m.progress.refusal {
            Some(remark) => refuse(&mut m, remark),
            None => schedule(&mut m),
        }
        sum_up(&mut m);
        m
    }

    fn manager<'a>(
        &'a mut self,
        func: &'a mut Function,
        isa: &'a dyn TargetIsa,
        callees: &'a dyn Callees,
        inliner: Option<&'a mut dyn Inliner>,
    ) -> Manager<'a> {
        self.cache.reset();
        Manager {
            cx: Context {
                func,
                setting: Setting {
                    target: Target::new(isa),
                    options: &self.options,
                    callees,
                },
                cache: &mut self.cache,
                edges: &mut self.edges,
                epochs: core::mem::take(&mut self.epochs),
                limit: Limit::new(self.options.change_limit),
                savings: Savings::default(),
                report: Report::default(),
                remarks: &mut self.remarks,
            },
            passes: &mut self.passes,
            workarounds: &mut self.workarounds,
            isa,
            clock: self.clock,
            inliner,
            profile: None,
            progress: Progress::default(),
            done: PassSet::default(),
        }
    }
}

/// The last passes, and the workarounds. Gives back the memory of the epochs too.
fn conclude(mut m: Manager) -> (Report, Epochs) {
    if m.progress.refusal.is_none() {
        finish(&mut m);
    }
    let (cx, progress) = (&mut m.cx, &mut m.progress);
    if cx.report.broken_by.is_none() {
        if progress.may_have_marks && (progress.is_changed || !cx.limit.is_reached()) {
            let changed = drop_life_ends(cx);
            cx.cache.invalidate(cx.func, changed);
            progress.is_changed |= changed != Changed::Nothing;
        }
        if progress.is_changed {
            m.workarounds.after_passes(cx, &mut progress.notes);
        } else {
            progress.notes.undo(cx.func);
        }
    }
    sum_up(&mut m);
    log::debug!("SROA of {}: {:?}", m.cx.func.name, m.cx.report.stats);
    (m.cx.report, m.cx.epochs)
}

/// Brings the report up to date.
fn sum_up(Manager { cx, progress, .. }: &mut Manager) {
    let report = &mut cx.report;
    (report.stats.slots_after, report.stats.bytes_after) = frame_size(cx.func);
    report.stats.rounds += core::mem::take(&mut cx.cache.scans);
    report.changes.append(&mut cx.limit.changes);
    report.is_changed = progress.is_changed;
}

/// Why the whole function must be left alone, if it must.
fn refusal(cx: &mut Context, calls: &[Inst], most_slot_bytes: Option<u64>) -> Option<Remark> {
    if let Some(remark) = special_call(cx.func, cx.cache.graph(cx.func), calls, cx.setting) {
        return Some(remark);
    }
    // Spills may grow the frame, and the embedder may have no probe for it to call.
    if most_slot_bytes.is_some_and(|room| frame_size(cx.func).1 >= room) {
        return Some(Reason::StackProbe.into());
    }
    if cx.limit.is_reached() {
        return Some(Reason::SlotLimit.into());
    }
    // A function holds at most 65,535 different memory flags, and the rewrite adds some.
    let many_flags = MemFlags::with_number(u32::from(u16::MAX) / 4)?;
    cx.func
        .dfg
        .mem_flags
        .is_valid(many_flags)
        .then_some(Reason::OverBudget.into())
}

/// Tells why each slot and each call stays.
fn refuse(m: &mut Manager, remark: Remark) {
    m.note_layout(false);
    m.note_uses();
    let cx = &mut m.cx;
    let uses = cx.cache.scan(cx.func, cx.setting).uses;
    for slot in &mut cx.report.slots {
        slot.remark = Some(remark);
        slot.srcloc = (remark.inst).map_or(slot.srcloc, |inst| cx.func.srcloc(inst));
        slot.accesses_left = uses.slots[slot.slot].mentions;
    }
    if let Some(inliner) = &mut m.inliner {
        let mut sites = CallSites::of(cx.func, cx.cache, cx.setting);
        sites.returns_twice = m.progress.returns_twice();
        sites.is_rigid |= remark.reason != Reason::SlotLimit;
        inliner.inline(cx.func, &mut cx.epochs, &sites, &mut || false);
    }
    m.done.insert(Pass::Summarise);
    m.remember();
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
