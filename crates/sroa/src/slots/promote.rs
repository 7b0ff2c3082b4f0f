//! Promotion: the bytes of a slot become SSA values.
//!
//! ```text
//! block0(v0: i32, v1: i8):                    block0(v0: i32, v1: i8):
//!     store v0, v2+4      ; v2 is ss0             brif v1, block1, block2(v0)
//!     brif v1, block1, block2                 block1:
//! block1:                                =>       v3 = iconst.i32 7
//!     v3 = iconst.i32 7                           jump block2(v3)
//!     store v3, v2+4                          block2(v4: i32):
//!     jump block2                                 return v4
//! block2:
//!     v4 = load.i32 v2+4
//!     return v4
//! ```
//!
//! The scan has listed every instruction that can touch a slot until its address escapes. So up to
//! there, a read gives what the latest write on the path to it wrote, and that is what SSA form
//! says. Wherever somebody else may look, the values are stored first and loaded again after.
//!
//! The plan decides and touches nothing; the rewrite follows it and cannot fail. Each is a fixed
//! number of sweeps over the accesses, besides searches that have a budget.

use super::context::Context;
use super::plan::Planner;
use super::plan::merges::Merges;
use super::plan::parts::{Home, Input, Plan};
use super::remarks::note_overrun;
use super::rewrite::rewriter::{Rewriter, Scratch};
use crate::analysis::cache::Changed;
use crate::analysis::uses::table::{Scanned, Uses};
use crate::ir::constant::evaluate;
use crate::report::Transform;
use cranelift_codegen::cursor::FuncCursor;
use cranelift_codegen::ir::{Function, StackSlotData};

/// How many instructions are looked through for an offset that has become constant.
const CONSTANT_DEPTH: u32 = 5;

#[derive(Default)]
pub struct Promoter {
    /// Leave the slots that calls take for later, since the inliner may make them private.
    pub awaits_inlining: bool,
    /// Remove dead code even if no slot is to change. Otherwise, such a function stays as it came.
    pub always_sweeps: bool,
    /// The last run brought to light an address or a constant that may free another slot.
    pub has_revealed: bool,
    /// The bytes of the slots that earlier runs on this function have removed.
    freed_bytes: u64,
    /// The last run left a slot for after inlining.
    pub has_waited: bool,
    planner: Planner,
    rewrite: Scratch,
}

impl Promoter {
    /// Forgets the last function.
    pub fn reset(&mut self) {
        (self.awaits_inlining, self.freed_bytes) = (false, 0);
    }

    pub fn run(&mut self, cx: &mut Context) -> Changed {
        self.has_revealed = false;
        let uses = cx.cache.scan(cx.func, cx.setting).uses;
        self.has_waited = self.awaits_inlining
            && uses
                .slots
                .values()
                .any(|slot| slot.escape.is_some() || slot.is_borrowed);
        let is_gone = |data: &StackSlotData| data.size == 0 && data.align_shift == 0;
        if uses.accesses.is_empty()
            && uses.leads.folds.is_empty()
            && cx.func.sized_stack_slots.values().all(is_gone)
        {
            return self.sweep(cx);
        }
        let (scanned, flow) = cx.cache.all(cx.func, cx.setting);
        let Scanned {
            graph,
            uses,
            options,
            target,
        } = scanned;
        let input = Input {
            func: cx.func,
            graph,
            dominators: flow.dominators,
            frequencies: flow.frequencies,
            uses,
            options,
            target,
            freed_bytes: self.freed_bytes,
            awaits_inlining: self.awaits_inlining,
        };
        self.planner.compute(input, &mut cx.limit);
        let Planner { plan, merges, .. } = &self.planner;
        if options.remarks {
            cx.remarks
                .note_plan(cx.func, uses, plan, &mut cx.report.slots);
        }
        for slot in plan.slots.values().filter(|slot| !slot.parts.is_empty()) {
            if !slot.in_use.is_empty() && !plan.all(slot.parts, |home| home != Home::Memory) {
                cx.report.stats.record(Transform::PartOfSlot);
            }
        }
        let released = release_unused(cx.func, uses, plan);
        let has_released = released > 0;
        self.freed_bytes += released;
        if uses.overrun.is_some() {
            note_overrun(uses, &mut cx.report.slots);
        }
        if !(plan.has_work || has_released || self.always_sweeps) {
            return Changed::Nothing;
        }
        let rewriter = Rewriter {
            pos: FuncCursor::new(cx.func),
            target,
            options,
            graph,
            uses,
            plan,
            merges,
            edges: cx.edges,
            scratch: &mut self.rewrite,
            report: &mut cx.report,
        };
        let has_removed = rewriter.run(Some(flow.dominators));
        self.has_revealed =
            plan.has_work && (plan.frees_slots || has_new_constants(cx.func, uses, plan));
        Changed::Instructions.when(plan.has_work || has_released || has_removed)
    }

    /// Removes dead code from a function that has no slot left, which takes no plan.
    fn sweep(&mut self, cx: &mut Context) -> Changed {
        if !self.always_sweeps {
            return Changed::Nothing;
        }
        let Scanned {
            graph,
            uses,
            options,
            target,
        } = cx.cache.scan(cx.func, cx.setting);
        let rewriter = Rewriter {
            pos: FuncCursor::new(cx.func),
            target,
            options,
            graph,
            uses,
            plan: &Plan::default(),
            merges: &Merges::default(),
            edges: cx.edges,
            scratch: &mut self.rewrite,
            report: &mut cx.report,
        };
        Changed::Instructions.when(rewriter.run(None))
    }
}

/// Gives no space to the slots of which memory will hold nothing, and tells how much they had.
fn release_unused(func: &mut Function, uses: &Uses, plan: &Plan) -> u64 {
    // A stray access that hit a neighbour must not come to hit the return address.
    if uses.overrun.is_some() {
        return 0;
    }
    let mut released = 0;
    for (slot, data) in &mut func.sized_stack_slots {
        // The address of a slot of no bytes is still aligned.
        let is_unseen = plan.slots[slot].in_use.is_empty() && uses.slots[slot].escape.is_none();
        if plan.slots[slot].editable && is_unseen {
            released += u64::from(data.size).next_multiple_of(8);
            (data.size, data.align_shift) = (0, 0);
        }
    }
    released
}

/// Whether an offset or a length that held a slot back is now a constant.
fn has_new_constants(func: &Function, uses: &Uses, plan: &Plan) -> bool {
    uses.leads.unknowns.iter().any(|&(slot, value)| {
        plan.slots[slot].editable
            && !plan.slots[slot].in_use.is_empty()
            && !uses.slots[slot].escapes_for_good
            && evaluate(&func.dfg, value, CONSTANT_DEPTH).is_some()
    })
}
