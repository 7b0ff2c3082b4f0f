//! The way in: one function from its guards, through the schedule, to its report.

use crate::analysis::cache::{Cache, Changed};
use crate::analysis::survey::CallSites;
use crate::analysis::uses::table::Setting;
use crate::callees::Callees;
use crate::inliner::Inliner;
use crate::ir::target::Target;
use crate::manager::{Manager, Passes};
use crate::options::Options;
use crate::pass::{Pass, PassSet};
use crate::report::{Reason, Remark, Report};
use crate::schedule::{across_calls, alone};
use crate::slots::context::{Context, Limit};
use crate::slots::edges::EdgeEditor;
use crate::slots::relocate::drop_life_ends;
use crate::slots::remarks::Remarks;
use crate::workarounds::Guards;
use core::time::Duration;
use cranelift_codegen::ir::{Function, MemFlags};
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
    remarks: Remarks,
    passes: Passes,
    guards: Guards,
}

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
        self.drive(func, isa, callees, None)
    }

    /// As [`Sroa::run_with`], with the passes across calls.
    pub fn run_across_calls(
        &mut self,
        func: &mut Function,
        isa: &dyn TargetIsa,
        callees: &dyn Callees,
        inliner: &mut dyn Inliner,
    ) -> Report {
        self.drive(func, isa, callees, Some(inliner))
    }

    fn drive<'a>(
        &'a mut self,
        func: &'a mut Function,
        isa: &'a dyn TargetIsa,
        callees: &'a dyn Callees,
        inliner: Option<&'a mut dyn Inliner>,
    ) -> Report {
        let mut report = Report::default();
        (report.stats.slots_before, report.stats.bytes_before) = frame_size(func);
        self.cache.invalidate(Changed::Graph);
        self.cache.scans = 0;
        self.remarks.begin(func);
        self.passes.promoter.reset();
        self.passes.unroller.reset(inliner.is_some());
        let options = &self.options;
        let mut m = Manager {
            cx: Context {
                func,
                setting: Setting {
                    target: Target::new(isa),
                    options,
                    callees,
                },
                cache: &mut self.cache,
                edges: &mut self.edges,
                limit: Limit::new(options.change_limit),
                report,
                remarks: &mut self.remarks,
            },
            passes: &mut self.passes,
            isa,
            clock: self.clock,
            inliner,
            profile: None,
            is_changed: false,
            printed: PassSet::default(),
            done: PassSet::default(),
        };

        self.guards.before_passes(&mut m.cx);
        let may_have_marks = m.inliner.is_some() || has_life_ends(&mut m.cx);
        if let Some(remark) = refusal(&mut m.cx) {
            refuse(&mut m, remark);
        } else if m.inliner.is_some() {
            across_calls(&mut m);
        } else {
            alone(&mut m);
        }
        let Manager {
            mut cx,
            mut is_changed,
            ..
        } = m;
        if cx.report.broken_by.is_none() {
            if may_have_marks && (is_changed || !cx.limit.is_reached()) {
                let changed = drop_life_ends(&mut cx);
                cx.cache.invalidate(changed);
                is_changed |= changed != Changed::Nothing;
            }
            if is_changed {
                self.guards.after_passes(&mut cx);
            } else {
                self.guards.undo(cx.func);
            }
        }

        let mut report = cx.report;
        (report.stats.slots_after, report.stats.bytes_after) = frame_size(cx.func);
        report.stats.rounds = cx.cache.scans;
        (report.is_changed, report.changes) = (is_changed, cx.limit.changes);
        log::debug!("SROA of {}: {:?}", cx.func.name, report.stats);
        report
    }
}

fn has_life_ends(cx: &mut Context) -> bool {
    !cx.cache.scan(cx.func, cx.setting).uses.life_ends.is_empty()
}

/// Why the whole function must be left alone, if it must.
fn refusal(cx: &mut Context) -> Option<Remark> {
    if let inst @ Some(_) = cx.cache.scan(cx.func, cx.setting).uses.calls.returns_twice {
        return Some(Remark {
            reason: Reason::ReturnsTwice,
            inst,
        });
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
    m.note_uses();
    let cx = &mut m.cx;
    let uses = cx.cache.scan(cx.func, cx.setting).uses;
    for slot in &mut cx.report.slots {
        slot.remark = Some(remark);
        slot.srcloc = (remark.inst).map_or(slot.srcloc, |inst| cx.func.srcloc(inst));
        slot.accesses_left = uses.slots[slot.slot].mentions;
    }
    if let Some(inliner) = &mut m.inliner {
        let sites = CallSites::of(cx.func, cx.cache, cx.setting);
        inliner.inline(cx.func, &sites, &mut || false);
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
