//! The dominator tree over nodes, and dominance frontiers.

use super::budget::Budget;
use super::graph::{Graph, Node};
use alloc::vec::Vec;
use cranelift_codegen::dominator_tree::DominatorTree;
use cranelift_codegen::entity::{EntityList, EntityRef, ListPool, SecondaryMap};
use cranelift_codegen::flowgraph::ControlFlowGraph;
use cranelift_codegen::ir::Function;

#[derive(Clone, Copy, Default)]
struct Place {
    parent: Node,
    /// The node's subtree is `start..end` of the preorder.
    start: u32,
    end: u32,
}

#[derive(Default)]
pub struct Dominators {
    places: SecondaryMap<Node, Place>,
    preorder: Vec<Node>,
}

impl Dominators {
    /// Back edges do not matter in a reducible graph, so one sweep finds its tree, at a fraction
    /// of the cost of the general algorithm.
    pub fn compute(&mut self, func: &Function, graph: &Graph) {
        self.places.clear();
        self.places.resize(graph.len());
        if self.sweep(graph, &mut Budget::new(func)).is_some() {
            self.number(graph);
            if !graph.has_cycles() || self.is_reducible(graph) {
                return;
            }
        }
        let tree = DominatorTree::with_function(func, &ControlFlowGraph::with_function(func));
        for node in graph.nodes() {
            let parent = tree.idom(graph.block(node));
            self.places[node].parent = parent.and_then(|b| graph.node(b)).unwrap_or_default();
        }
        self.number(graph);
    }

    fn sweep(&mut self, graph: &Graph, budget: &mut Budget) -> Option<()> {
        for node in graph.nodes().skip(1) {
            let (last, others) = graph.entries_and_back_edges(node).0.split_last()?;
            let mut common = last.node;
            for edge in others.iter().rev() {
                let mut other = edge.node;
                while common != other {
                    budget.spend(1)?;
                    let later = if common > other {
                        &mut common
                    } else {
                        &mut other
                    };
                    *later = self.places[*later].parent;
                }
            }
            self.places[node].parent = common;
        }
        Some(())
    }

    fn is_reducible(&self, graph: &Graph) -> bool {
        graph.nodes().all(|node| {
            let mut back_edges = graph.entries_and_back_edges(node).1.iter();
            back_edges.all(|edge| self.dominates(node, edge.node))
        })
    }

    fn number(&mut self, graph: &Graph) {
        // `start` holds the size of the subtree until the node is placed.
        for place in self.places.values_mut() {
            place.start = 1;
        }
        for node in graph.nodes().skip(1).rev() {
            let Place { parent, start, .. } = self.places[node];
            self.places[parent].start += start;
        }
        self.preorder.clear();
        self.preorder.resize(graph.len(), Node::default());
        for node in graph.nodes() {
            let (parent, size) = (self.places[node].parent, self.places[node].start);
            let mut start = 0;
            if node.index() > 0 {
                start = self.places[parent].end;
                self.places[parent].end += size;
            }
            self.places[node] = Place {
                parent,
                start,
                end: start + 1,
            };
            self.preorder[start as usize] = node;
        }
    }

    /// The immediate dominator; the entry is its own.
    pub fn parent(&self, node: Node) -> Node {
        self.places[node].parent
    }

    pub fn preorder(&self) -> &[Node] {
        &self.preorder
    }

    pub fn dominates(&self, a: Node, b: Node) -> bool {
        let a = self.places[a];
        (a.start..a.end).contains(&self.places[b].start)
    }
}

/// Dominance frontiers, computed when first asked for. They can be quadratic in the graph's size.
#[derive(Default)]
pub struct Frontiers {
    lists: SecondaryMap<Node, EntityList<Node>>,
    pool: ListPool<Node>,
    within_budget: Option<bool>,
}

impl Frontiers {
    pub fn clear(&mut self) {
        self.within_budget = None;
    }

    /// Gives `None` if the frontiers are too large.
    pub fn ensure(&mut self, func: &Function, graph: &Graph, tree: &Dominators) -> Option<()> {
        if self.within_budget.is_none() {
            self.within_budget = Some(self.compute(graph, tree, Budget::new(func)).is_some());
        }
        self.within_budget?.then_some(())
    }

    fn compute(&mut self, graph: &Graph, tree: &Dominators, mut budget: Budget) -> Option<()> {
        self.lists.clear();
        self.lists.resize(graph.len());
        self.pool.clear();
        for join in graph.nodes() {
            let stop = tree.parent(join);
            for edge in graph.predecessors(join) {
                let mut node = edge.node;
                while node != stop && self.of(node).last() != Some(&join) {
                    budget.spend(1)?;
                    self.lists[node].push(join, &mut self.pool);
                    node = tree.parent(node);
                }
            }
        }
        Some(())
    }

    pub fn of(&self, node: Node) -> &[Node] {
        self.lists[node].as_slice(&self.pool)
    }
}
