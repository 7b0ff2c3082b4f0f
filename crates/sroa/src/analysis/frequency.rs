//! A static guess of how often each block runs, for each call of the function.

use super::dominators::Dominators;
use super::graph::{Graph, Node};
use alloc::vec::Vec;
use cranelift_codegen::entity::{EntitySet, SecondaryMap};
use cranelift_codegen::ir::Function;
use cranelift_codegen::packed_option::PackedOption;

/// A loop is taken to go round 8 times.
const TRIPS_SHIFT: u32 = 3;
const DEEPEST_LOOP: u32 = 4;
const COLD_CHANCE: f32 = 1.0 / 256.0;
/// Long runs of branches must not make a block look as rare as a cold one.
const LEAST_WARM_CHANCE: f32 = 1.0 / 8.0;

#[derive(Clone, Copy, Default)]
struct Estimate {
    /// The header of the innermost loop around the node, other than the node itself.
    header: PackedOption<Node>,
    /// A header further out, to skip loops that are already known.
    shortcut: PackedOption<Node>,
    depth: u32,
    cold: bool,
    /// The chance that a trip round the enclosing loops reaches the node.
    chance: f32,
    /// The same for each edge out of it that is not cold and stays in the loop.
    edge_chance: f32,
    /// The same two, with no floor under them.
    share: f32,
    edge_share: f32,
}

#[derive(Default)]
pub struct Frequencies {
    estimates: SecondaryMap<Node, Estimate>,
    stack: Vec<Node>,
}

impl Frequencies {
    pub fn compute(&mut self, func: &Function, graph: &Graph, dominators: &Dominators) {
        self.estimates.clear();
        self.estimates.resize(graph.len());
        for node in graph.nodes().rev() {
            let edges = graph.successors(node);
            self.estimates[node].cold = func.layout.is_cold(graph.block(node))
                || edges.is_empty() && func.is_effectively_cold(graph.block(node))
                || !edges.is_empty() && edges.iter().all(|edge| self.estimates[edge.node].cold);
            if graph.is_header(node) {
                self.find_loop(graph, node);
            }
        }
        for node in graph.nodes().filter(|_| graph.has_cycles()) {
            let outer = self.estimates[node].header.expand();
            self.estimates[node].depth = outer.map_or(0, |header| self.estimates[header].depth)
                + u32::from(graph.is_header(node));
        }
        for node in graph.nodes() {
            self.estimate_chance(graph, dominators, node);
        }
    }

    /// Claims for `header` the nodes that reach its back edges. Inner loops come first.
    fn find_loop(&mut self, graph: &Graph, header: Node) {
        let back_edges = graph.entries_and_back_edges(header).1;
        self.stack.extend(back_edges.iter().map(|edge| edge.node));
        while let Some(mut node) = self.stack.pop() {
            if node < header {
                continue;
            }
            while let Some(outer) = self.estimates[node].shortcut.expand() {
                self.estimates[node].shortcut = header.into();
                node = outer;
            }
            if node != header {
                self.estimates[node].header = header.into();
                self.estimates[node].shortcut = header.into();
                let edges = graph.entries_and_back_edges(node).0;
                self.stack.extend(edges.iter().map(|edge| edge.node));
            }
        }
    }

    fn estimate_chance(&mut self, graph: &Graph, dominators: &Dominators, node: Node) {
        let Estimate { cold, depth, .. } = self.estimates[node];
        let (mut chance, mut share) = (1.0, 1.0);
        if node != Node::default() {
            let limit = &self.estimates[dominators.parent(node)];
            let mut sum = 0.0f32;
            share = 0.0;
            for edge in graph.entries_and_back_edges(node).0 {
                let source = &self.estimates[edge.node];
                (sum, share) = (sum + source.edge_chance, share + source.edge_share);
            }
            chance = if cold && !limit.cold {
                limit.chance.min(COLD_CHANCE)
            } else {
                sum.clamp(limit.chance.min(LEAST_WARM_CHANCE), limit.chance)
            };
        }
        let edges = graph.successors(node);
        let ways = edges.iter().filter(|edge| {
            let next = &self.estimates[edge.node];
            next.cold == cold && next.depth >= depth
        });
        let ways = if edges.len() > 1 {
            ways.count().max(1) as u32
        } else {
            1
        };
        let (ways, share) = (ways as f32, share.min(chance));
        let estimate = &mut self.estimates[node];
        (estimate.chance, estimate.edge_chance) = (chance, chance / ways);
        (estimate.share, estimate.edge_share) = (share, share / ways);
    }

    /// Whether the block is marked cold, or can only go on to trap or to blocks that are.
    pub fn is_cold(&self, node: Node) -> bool {
        self.estimates[node].cold
    }

    /// The headers of the loops that `node` is in, the innermost first.
    pub fn loops_around(&self, graph: &Graph, node: Node) -> impl Iterator<Item = Node> {
        let outer = |&node: &Node| self.estimates[node].header.expand();
        let is_header = graph.is_header(node);
        core::iter::successors(Some(node), outer).skip(usize::from(!is_header))
    }

    /// The blocks of each loop that holds no other, in order, so that its header comes first.
    pub fn innermost_loops(&self, graph: &Graph) -> Vec<Vec<Node>> {
        let (mut members, mut outer) = (Vec::new(), EntitySet::new());
        for node in graph.nodes() {
            let mut loops = self.loops_around(graph, node);
            members.extend(loops.next().map(|header| (header, node)));
            outer.extend(loops.next());
        }
        members.retain(|&(header, _)| !outer.contains(header));
        members.sort_unstable();
        let loops = members.chunk_by(|a, b| a.0 == b.0);
        loops
            .map(|members| members.iter().map(|member| member.1).collect())
            .collect()
    }

    /// As [`Frequencies::of`], but one of many cases of a table counts as that rare.
    pub fn unrounded(&self, node: Node) -> f32 {
        let Estimate { share, depth, .. } = self.estimates[node];
        share * trips(depth)
    }

    #[inline]
    pub fn of(&self, node: Node) -> f32 {
        let Estimate { chance, depth, .. } = self.estimates[node];
        chance * trips(depth)
    }
}

#[inline]
fn trips(depth: u32) -> f32 {
    (1 << (TRIPS_SHIFT * depth.min(DEEPEST_LOOP))) as f32
}
