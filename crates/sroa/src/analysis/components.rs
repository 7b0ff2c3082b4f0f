//! Strongly connected components in topological order, over which reachability takes one walk.

use alloc::vec::Vec;
use cranelift_codegen::entity::{EntityRef, SecondaryMap};
use cranelift_codegen::packed_option::{PackedOption, ReservedValue};

/// The strongly connected components of a graph, be it of blocks or of calls.
pub struct Components<N: EntityRef + ReservedValue> {
    /// The first node of each node's component.
    leaders: SecondaryMap<N, PackedOption<N>>,
    order: Vec<N>,
}

impl<N: EntityRef + ReservedValue> Default for Components<N> {
    fn default() -> Self {
        Self {
            leaders: SecondaryMap::new(),
            order: Vec::new(),
        }
    }
}

impl<N: EntityRef + ReservedValue> Components<N> {
    /// The second search of Kosaraju's algorithm. The first has given the reverse postorder.
    pub fn compute<P: IntoIterator<Item = N>>(
        &mut self,
        reverse_postorder: impl IntoIterator<Item = N>,
        predecessors: impl Fn(N) -> P,
    ) {
        self.leaders.clear();
        self.order.clear();
        for leader in reverse_postorder {
            if self.leaders[leader].is_some() {
                continue;
            }
            let mut next = self.order.len();
            self.leaders[leader] = leader.into();
            self.order.push(leader);
            // A node joins the order once.
            while let Some(&node) = self.order.get(next) {
                next += 1;
                for predecessor in predecessors(node) {
                    if self.leaders[predecessor].is_none() {
                        self.leaders[predecessor] = leader.into();
                        self.order.push(predecessor);
                    }
                }
            }
        }
    }

    /// The node of `node`'s component that comes first in reverse postorder.
    pub fn leader(&self, node: N) -> N {
        self.leaders[node].unwrap()
    }

    /// All nodes, component by component, so that edges between components lead forwards.
    pub fn order(&self) -> &[N] {
        &self.order
    }
}
