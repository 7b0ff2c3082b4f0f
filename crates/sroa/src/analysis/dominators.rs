//! The dominator tree over nodes, and dominance frontiers.
//!
//! Cranelift's `DominatorTree` needs its `ControlFlowGraph`, and the two take several times as long
//! to compute as this does on the graph that we have anyway.

use super::budget::Budget;
use super::graph::{Graph, Node};
use alloc::vec::Vec;
use cranelift_codegen::entity::{EntityList, EntityRef, ListPool, SecondaryMap};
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
    /// The place of each node in `vertices`.
    numbers: SecondaryMap<Node, u32>,
    vertices: Vec<Vertex>,
    path: Vec<u32>,
}

/// A node of the depth-first search. Other nodes are named by their place in its preorder.
#[derive(Clone, Copy)]
struct Vertex {
    node: Node,
    /// The parent in the search, until the immediate dominator is known.
    dominator: u32,
    semidominator: u32,
    /// An ancestor, and the least semidominator on the way there.
    ancestor: u32,
    least: u32,
}

impl Dominators {
    /// The Semi-NCA algorithm of Georgiadis, Tarjan and Werneck.
    pub fn compute(&mut self, graph: &Graph) {
        self.numbers.resize(graph.len());
        self.vertices.clear();
        for (number, (node, parent)) in (0..).zip(graph.search_tree()) {
            self.numbers[node] = number;
            let parent = self.numbers[parent];
            self.vertices.push(Vertex {
                node,
                dominator: parent,
                semidominator: parent,
                ancestor: parent,
                least: number,
            });
        }
        for number in (1..self.vertices.len()).rev() {
            let mut least = self.vertices[number].semidominator;
            // The only way to a block is from its parent.
            let edges = graph.predecessors(self.vertices[number].node);
            for edge in edges.iter().filter(|_| edges.len() > 1) {
                least = least.min(self.least_above(self.numbers[edge.node], number as u32));
            }
            (
                self.vertices[number].semidominator,
                self.vertices[number].least,
            ) = (least, least);
        }
        self.places.clear();
        self.places.resize(graph.len());
        for number in 1..self.vertices.len() {
            let Vertex {
                node,
                mut dominator,
                semidominator,
                ..
            } = self.vertices[number];
            while dominator > semidominator {
                dominator = self.vertices[dominator as usize].dominator;
            }
            self.vertices[number].dominator = dominator;
            self.places[node].parent = self.vertices[dominator as usize].node;
        }
        self.number(graph);
    }

    /// The least semidominator of `start` and of its ancestors past `limit`. Compresses the path.
    fn least_above(&mut self, start: u32, limit: u32) -> u32 {
        let mut top = start;
        while self.vertices[top as usize].ancestor > limit {
            self.path.push(top);
            top = self.vertices[top as usize].ancestor;
        }
        let Vertex {
            ancestor,
            mut least,
            ..
        } = self.vertices[top as usize];
        while let Some(number) = self.path.pop() {
            let vertex = &mut self.vertices[number as usize];
            least = least.min(vertex.least);
            (vertex.ancestor, vertex.least) = (ancestor, least);
        }
        least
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
    #[inline]
    pub fn parent(&self, node: Node) -> Node {
        self.places[node].parent
    }

    pub fn preorder(&self) -> &[Node] {
        &self.preorder
    }

    #[inline]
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
            let edges = graph.predecessors(join);
            if edges.len() < 2 {
                continue;
            }
            let stop = tree.parent(join);
            for edge in edges {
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
