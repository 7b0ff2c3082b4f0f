//! The plan: how each slot is cut, and where each partition lives. It changes nothing.
//!
//! The rewrite is right for any cut, so shapes and costs only decide how good the code is.

mod admit;
mod conclude;
mod cost;
mod cut;
mod escape;
pub mod merges;
pub mod parts;
mod shape;

use crate::analysis::lives::Lives;
use cost::Costs;
use merges::Merges;
use parts::{Input, Plan};
use shape::Shapes;

/// Makes plans, and keeps the latest.
#[derive(Default)]
pub struct Planner {
    pub plan: Plan,
    pub merges: Merges,
    costs: Costs,
    shapes: Shapes,
}

impl Planner {
    /// With `defer`, slots whose address is only held by another slot wait for the next round.
    pub fn compute(&mut self, input: Input, lives: &mut Lives, defer: bool) {
        let plan = &mut self.plan;
        plan.parts.clear();
        plan.handovers.clear();
        plan.admit(input, defer);
        plan.find_private_accesses(input, lives);
        plan.weigh_shared_slots(input, &mut self.costs);
        plan.cut(input, &mut self.shapes);
        plan.assign_parts(input);
        plan.refuse_costly_copies(input, &mut self.costs);
        plan.place_merges(input, &mut self.merges);
        plan.conclude(input);
    }
}
