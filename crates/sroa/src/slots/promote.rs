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
//! number of walks over the accesses, besides searches that have a budget.

use super::context::Context;
use super::plan::Planner;
use super::plan::parts::{Home, Input, Plan};
use super::remarks::note_overrun;
use super::rewrite::rewriter::{Rewriter, Scratch};
use super::savings::Savings;
use crate::analysis::cache::Changed;
use crate::analysis::uses::table::{Scanned, Uses};
use crate::ir::constant::evaluate;
use crate::report::Transform;
use cranelift_codegen::cursor::FuncCursor;
use cranelift_codegen::ir::Function;

/// How many instructions are looked through for an offset that has become constant.
const CONSTANT_DEPTH: u32 = 5;

#[derive(Default)]
pub struct Promoter {
    planner: Planner,
    rewrite: Scratch,
}

impl Promoter {
    /// Also tells whether it brought to light an address or a constant that may free another slot.
    pub fn run(&mut self, cx: &mut Context) -> (Changed, bool) {
        if !cx.has_slots() {
            return (Changed::Nothing, false);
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
            savings: cx.savings,
        };
        self.planner.compute(input, &mut cx.limit);
        let Planner { plan, phis, .. } = &self.planner;
        if options.remarks {
            cx.remarks
                .note_plan(cx.func, uses, plan, &mut cx.report.slots);
        }
        for slot in plan.slots.values().filter(|slot| !slot.parts.is_empty()) {
            if !slot.in_use.is_empty() && !plan.all(slot.parts, |home| home != Home::Memory) {
                cx.report.stats.record(Transform::PartOfSlot);
            }
        }
        let has_released = release_unused(cx.func, uses, plan, &mut cx.savings);
        if uses.overrun.is_some() {
            cx.savings.is_in_bounds = false;
            note_overrun(uses, &mut cx.report.slots);
        }
        if !plan.has_work {
            return (Changed::Space.when(has_released), false);
        }
        let rewriter = Rewriter {
            pos: FuncCursor::new(cx.func),
            target,
            setting: cx.setting,
            graph,
            uses,
            plan,
            phis,
            edges: cx.edges,
            epochs: &mut cx.epochs,
            scratch: &mut self.rewrite,
            report: &mut cx.report,
        };
        rewriter.run(flow.dominators);
        (
            Changed::Instructions,
            plan.frees_slots || has_new_constants(cx.func, uses, plan),
        )
    }
}

/// Gives no space to the slots of which memory will hold nothing, and tells whether any had some.
fn release_unused(func: &mut Function, uses: &Uses, plan: &Plan, savings: &mut Savings) -> bool {
    // A stray access that hit a neighbour must not come to hit the return address.
    if uses.overrun.is_some() {
        return false;
    }
    let before = savings.freed;
    for (slot, data) in &mut func.sized_stack_slots {
        // The address of a slot of no bytes is still aligned.
        let is_unseen = plan.slots[slot].in_use.is_empty() && uses.slots[slot].escape.is_none();
        if plan.slots[slot].editable && is_unseen {
            savings.release(data);
        }
    }
    savings.freed > before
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
