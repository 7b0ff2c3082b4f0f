//! The plan: how each slot is cut, and where each partition lives. It changes nothing.
//!
//! The rewrite is right for any cut, so shapes and costs only decide how good the code is.

mod admit;
mod conclude;
mod cost;
mod cut;
mod escape;
mod events;
mod packing;
pub mod parts;
pub mod pressure;
mod shape;

use super::context::Limit;
use super::phis::Phis;
use crate::analysis::lives::Lives;
use crate::analysis::uses::access::SlotUse;
use cost::Costs;
use escape::Escapes;
use packing::Packing;
use parts::{Input, Plan};
use pressure::Pressure;
use shape::Shapes;

/// Makes plans, and keeps the latest.
#[derive(Default)]
pub struct Planner {
    pub plan: Plan,
    pub phis: Phis,
    escapes: Escapes,
    lives: Lives,
    costs: Costs,
    packing: Packing,
    pressure: Pressure,
    shapes: Shapes,
}

impl Planner {
    pub fn compute(&mut self, input: Input, limit: &mut Limit) {
        // Each slot that may change counts as one change.
        let mut slots = input.uses.slots.values();
        let may_change = |slot: &SlotUse| slot.size > 0 && slot.kept.is_none();
        let allowed = slots.position(|slot| may_change(slot) && !limit.take());
        let allowed = allowed.unwrap_or(usize::MAX);

        // A slot whose address another holds may not escape at all, once that one is promoted.
        self.attempt(input, allowed, true);
        if self.plan.is_waiting && !self.plan.frees_slots {
            self.attempt(input, allowed, false);
        }
    }

    fn attempt(&mut self, input: Input, allowed: usize, wait_for_holders: bool) {
        let plan = &mut self.plan;
        plan.parts.clear();
        plan.handovers.clear();
        plan.admit(input, allowed, wait_for_holders);
        plan.refuse_idle_escapes(input, &mut self.escapes);
        if !plan.slots.values().any(|slot| slot.open) {
            self.phis.begin(input.graph, 0);
            return plan.conclude(input);
        }
        plan.find_private_accesses(input, &mut self.lives);
        plan.weigh_shared_slots(input, &mut self.costs);
        plan.cut(input, &mut self.shapes);
        plan.assign_parts(input);
        plan.refuse_costly_copies(input, &mut self.costs);
        plan.demote_lent_parts(input, &mut self.costs);
        self.packing.refuse_losses(plan, input);
        self.pressure.begin();
        self.pressure.limit_lives(plan, input);
        plan.place_phis(input, &mut self.phis);
        if self.pressure.limit_phis(plan, input, &mut self.phis) {
            plan.place_phis(input, &mut self.phis);
        }
        plan.conclude(input);
    }
}
