//! Strongly connected components in topological order, over which reachability takes one sweep.

use super::graph::{Graph, Node};
use alloc::vec::Vec;
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::packed_option::PackedOption;

#[derive(Default)]
pub struct Components {
    /// The first node of each node's component.
    leaders: SecondaryMap<Node, PackedOption<Node>>,
    /// All nodes, component by component.
    order: Vec<Node>,
}

impl Components {
    /// Kosaraju's algorithm, whose first search has already given the graph its order.
    pub fn compute(&mut self, graph: &Graph) {
        self.leaders.clear();
        self.leaders.resize(graph.len());
        self.order.clear();
        for leader in graph.nodes() {
            if self.leaders[leader].is_some() {
                continue;
            }
            let mut next = self.order.len();
            self.leaders[leader] = leader.into();
            self.order.push(leader);
            while let Some(&node) = self.order.get(next) {
                next += 1;
                for edge in graph.predecessors(node) {
                    if self.leaders[edge.node].is_none() {
                        self.leaders[edge.node] = leader.into();
                        self.order.push(edge.node);
                    }
                }
            }
        }
    }

    pub fn leader(&self, node: Node) -> Node {
        self.leaders[node].unwrap()
    }

    pub fn order(&self) -> &[Node] {
        &self.order
    }
}
