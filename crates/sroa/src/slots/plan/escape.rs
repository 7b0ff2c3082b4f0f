//! Partial escape: a slot is private at a point if no path to that point lets its address out.

use super::parts::{Input, Plan};
use crate::analysis::budget::Budget;
use crate::analysis::graph::Node;
use crate::analysis::lives::{GROUP, Lives, MAX_GROUPS, members};
use crate::analysis::uses::access::Kind;
use crate::report::{Reason, Remark};
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::StackSlot;
use cranelift_codegen::packed_option::PackedOption;
use smallvec::SmallVec;

/// What a walk over the accesses has seen of a slot that escapes.
#[derive(Clone, Copy, Default)]
pub struct Seen {
    escape: PackedOption<Node>,
    /// The block of a write that no escape has followed yet.
    write: PackedOption<Node>,
    may_gain: bool,
}

pub type Escapes = SecondaryMap<StackSlot, Seen>;

impl Plan {
    /// Most slots that escape are filled just before, and read only after. Those gain nothing.
    pub(super) fn refuse_idle_escapes(&mut self, input: Input, all: &mut Escapes) {
        let uses = input.uses;
        all.clear();
        all.resize(uses.slots.len());
        for access in &uses.accesses {
            let Some(slot) = access.slot.expand().filter(|&slot| self.slots[slot].open) else {
                continue;
            };
            let (seen, node) = (&mut all[slot], access.node);
            let is_out = |escape| input.dominators.dominates(escape, node);
            if seen.may_gain || seen.escape.expand().is_some_and(is_out) {
                continue;
            }
            seen.may_gain = seen.write.expand().is_some_and(|write| write != node);
            match access.kind {
                Kind::Escape => (seen.escape, seen.write) = (node.into(), None.into()),
                Kind::Store | Kind::CopyTo | Kind::Fill => seen.write = node.into(),
                Kind::Nothing => {}
                _ => seen.may_gain = true,
            }
        }
        for (slot, seen) in all.iter().filter(|(_, seen)| seen.escape.is_some()) {
            self.slots[slot].open &= seen.may_gain || seen.write.is_some();
        }
    }

    pub(super) fn find_private_accesses(&mut self, input: Input, lives: &mut Lives) {
        let slots = input.uses.slots.iter();
        let slots = slots.filter(|&(slot, uses)| self.slots[slot].open && uses.escape.is_some());
        let escaping: SmallVec<[_; GROUP]> = slots.map(|(slot, _)| slot).collect();
        if !escaping.is_empty() {
            lives.begin(input.graph);
        }
        let mut budget = Budget::new(input.func);
        for (index, group) in escaping.chunks(GROUP).enumerate() {
            if index >= MAX_GROUPS || self.follow(input, lives, group, &mut budget).is_none() {
                for &slot in group {
                    let remark = self.slots[slot].remark;
                    self.refuse(slot, remark.unwrap_or(Remark::from(Reason::OverBudget)));
                }
            }
        }
        self.handovers.sort_unstable();
    }

    fn follow(
        &mut self,
        Input { graph, uses, .. }: Input,
        lives: &mut Lives,
        group: &[StackSlot],
        budget: &mut Budget,
    ) -> Option<()> {
        lives.compute(graph, uses, group);
        for node in graph.nodes() {
            let (start, end) = lives.around(node);
            let mut escaped = start.escaped;
            for index in uses.in_node(node) {
                let access = &uses.accesses[index];
                let bit = lives.bit(access);
                self.accesses[index].exposed |= escaped & bit != 0;
                if access.kind == Kind::Escape {
                    escaped |= bit;
                }
            }
            // On a path that never mentions the slot again, nobody can come to look at it.
            let mut expected = 0;
            for edge in graph.successors(node) {
                let next = lives.around(edge.node).0;
                expected |= next.escaped & next.needed;
            }
            for index in members(expected & end.used & !end.escaped) {
                budget.spend(1)?;
                self.handovers.push((node, group[index]));
            }
        }
        Some(())
    }
}
