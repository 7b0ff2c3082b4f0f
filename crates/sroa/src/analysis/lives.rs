//! Where slots have been used, have escaped, and will be used again, for 64 slots at a time.
//!
//! CLIF has no lifetime markers, so whatever holds anywhere in a loop holds all through it.

use super::components::Components;
use super::graph::{Graph, Node};
use super::uses::access::{Access, Kind};
use super::uses::table::Uses;
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::StackSlot;

/// One bit for each slot of a group.
pub type SlotSet = u64;

/// How many slots make a group.
pub const GROUP: usize = SlotSet::BITS as usize;

/// How many groups of a function are looked at, since each takes a walk over it.
pub const MAX_GROUPS: usize = 16;

/// What holds at one end of a block.
#[derive(Clone, Copy, Default)]
pub struct State {
    /// Mentioned on some path to here.
    pub used: SlotSet,
    /// Escaped on some path to here.
    pub escaped: SlotSet,
    /// Mentioned on some path from here.
    pub needed: SlotSet,
}

#[derive(Clone, Copy, Default)]
struct Ends {
    start: State,
    end: State,
    cyclic: bool,
}

#[derive(Default)]
pub struct Lives {
    components: Components<Node>,
    bits: SecondaryMap<StackSlot, SlotSet>,
    /// By the leader of each component.
    ends: SecondaryMap<Node, Ends>,
}

impl Lives {
    pub fn begin(&mut self, graph: &Graph) {
        let predecessors = |node| graph.predecessors(node).iter().map(|edge| edge.node);
        self.components.compute(graph.nodes(), predecessors);
    }

    pub fn compute(&mut self, graph: &Graph, uses: &Uses, group: &[StackSlot]) {
        self.bits.clear();
        self.bits.resize(uses.slots.len());
        for (index, &slot) in group.iter().enumerate() {
            self.bits[slot] = 1 << index;
        }
        self.ends.clear();
        self.ends.resize(graph.len());
        for &node in self.components.order() {
            let leader = self.components.leader(node);
            let mut ends = self.ends[leader];
            for access in &uses.accesses[uses.in_node(node)] {
                let bit = self.bit(access);
                ends.start.needed |= bit;
                ends.end.used |= bit;
                if access.kind == Kind::Escape {
                    ends.end.escaped |= bit;
                }
            }
            for edge in graph.predecessors(node) {
                let before = self.components.leader(edge.node);
                ends.cyclic |= before == leader;
                ends.start.used |= self.ends[before].end.used;
                ends.start.escaped |= self.ends[before].end.escaped;
            }
            ends.end.used |= ends.start.used;
            ends.end.escaped |= ends.start.escaped;
            self.ends[leader] = ends;
        }
        for &node in self.components.order().iter().rev() {
            let leader = self.components.leader(node);
            for edge in graph.successors(node) {
                let needed = self.ends[self.components.leader(edge.node)].start.needed;
                self.ends[leader].end.needed |= needed;
                self.ends[leader].start.needed |= needed;
            }
        }
    }

    /// The bit of the slot that `access` mentions, or no bit if that is not in the group.
    pub fn bit(&self, access: &Access) -> SlotSet {
        match access.slot.expand() {
            Some(slot) if access.kind != Kind::Nothing => self.bits[slot],
            _ => 0,
        }
    }

    /// What holds at the start of a block and at its end.
    pub fn around(&self, node: Node) -> (State, State) {
        let Ends { start, end, cyclic } = self.ends[self.components.leader(node)];
        let all = State {
            needed: start.needed,
            ..end
        };
        if cyclic { (all, all) } else { (start, end) }
    }
}

/// The places in their group of the slots in `set`.
pub fn members(mut set: SlotSet) -> impl Iterator<Item = usize> {
    core::iter::from_fn(move || {
        let index = (set != 0).then(|| set.trailing_zeros() as usize);
        set &= set.wrapping_sub(1);
        index
    })
}
