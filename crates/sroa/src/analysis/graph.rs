//! The reachable blocks in reverse postorder, and every edge between them.
//!
//! Cranelift's `ControlFlowGraph` lists a branch once however many of its edges reach a block,
//! and each of those edges has its own arguments.

use crate::ir::edges::destinations;
use crate::ir::range::indices;
use alloc::vec::Vec;
use core::ops::Range;
use cranelift_codegen::entity::{Keys, PrimaryMap, SecondaryMap, entity_impl};
use cranelift_codegen::ir::{Block, Function, Inst, Value};
use cranelift_codegen::packed_option::PackedOption;

/// A reachable block, by its place in reverse postorder.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Node(u32);
entity_impl!(Node, "node");

/// An edge, seen from one end.
#[derive(Clone, Copy, Default)]
pub struct Edge {
    /// The other end.
    pub node: Node,
    /// The place of this edge in the other end's list.
    pub position: u32,
}

struct NodeData {
    block: Block,
    terminator: Inst,
    successors: Range<u32>,
    predecessors: Range<u32>,
    /// How many of those come from earlier nodes.
    entries: u32,
}

#[derive(Default)]
pub struct Graph {
    nodes: PrimaryMap<Node, NodeData>,
    node_of: SecondaryMap<Block, PackedOption<Node>>,
    successors: Vec<Edge>,
    predecessors: Vec<Edge>,
    /// The arguments of all edges, and where those of each successor are.
    arguments: Vec<PackedOption<Value>>,
    argument_lists: Vec<Range<u32>>,
    /// The blocks as the search met them, each with the one that it came from.
    preorder: Vec<(Block, Block)>,
    has_cycles: bool,

    targets: Vec<Block>,
    postorder: Vec<NodeData>,
    stack: Vec<(NodeData, u32)>,
}

impl Graph {
    pub fn compute(&mut self, func: &Function) {
        self.nodes.clear();
        self.node_of.clear();
        self.node_of.resize(func.dfg.num_blocks());
        self.targets.clear();
        self.preorder.clear();
        self.search(func);
        while let Some(data) = self.postorder.pop() {
            let block = data.block;
            self.node_of[block] = self.nodes.push(data).into();
        }
        self.link();
        self.read_arguments(func);
    }

    /// Brings the arguments of the edges up to date. The edges themselves must be as they were.
    pub fn read_arguments(&mut self, func: &Function) {
        self.arguments.clear();
        self.argument_lists.clear();
        self.argument_lists.resize(self.successors.len(), 0..0);
        let pool = &func.dfg.value_lists;
        for data in self.nodes.values() {
            let calls = destinations(func, data.terminator);
            debug_assert_eq!(func.layout.last_inst(data.block), Some(data.terminator));
            debug_assert_eq!(calls.len(), data.successors.len());
            for (index, call) in indices(&data.successors).zip(calls) {
                debug_assert!(call.block(pool) == self.targets[index]);
                if call.len(pool) == 0 {
                    continue;
                }
                let start = self.arguments.len() as u32;
                let args = call.args(pool);
                self.arguments
                    .extend(args.map(|arg| PackedOption::from(arg.as_value())));
                self.argument_lists[index] = start..self.arguments.len() as u32;
            }
        }
    }

    fn search(&mut self, func: &Function) {
        if let Some(entry) = func.layout.entry_block() {
            self.enter(func, entry);
        }
        // Successors are taken last first, so that the first one comes first in the order.
        while let Some((data, next)) = self.stack.last_mut() {
            if *next == data.successors.start {
                self.postorder
                    .extend(self.stack.pop().map(|(data, _)| data));
                continue;
            }
            *next -= 1;
            let target = self.targets[*next as usize];
            if self.node_of[target].is_none() {
                self.enter(func, target);
            }
        }
    }

    fn enter(&mut self, func: &Function, block: Block) {
        // Any node marks the block as seen; the real one follows once the order is known.
        self.node_of[block] = Node::default().into();
        let terminator = func.layout.last_inst(block).expect("blocks are not empty");
        let start = self.targets.len() as u32;
        let calls = destinations(func, terminator).iter();
        self.targets
            .extend(calls.map(|call| call.block(&func.dfg.value_lists)));
        let parent = self.stack.last().map_or(block, |(data, _)| data.block);
        self.preorder.push((block, parent));
        let end = self.targets.len() as u32;
        let data = NodeData {
            block,
            terminator,
            successors: start..end,
            predecessors: 0..0,
            entries: 0,
        };
        self.stack.push((data, end));
    }

    /// Sorts the edges by target. The edges into a node end up in order of their source.
    fn link(&mut self) {
        self.successors.clear();
        for &target in &self.targets {
            let node = self.node_of[target].unwrap();
            self.nodes[node].predecessors.end += 1;
            self.successors.push(Edge { node, position: 0 });
        }
        let mut start = 0;
        for data in self.nodes.values_mut() {
            let count = data.predecessors.end;
            data.predecessors = start..start;
            start += count;
        }
        self.predecessors.clear();
        self.predecessors.resize(start as usize, Edge::default());
        self.has_cycles = false;
        for node in self.nodes.keys() {
            let edges = &mut self.successors[indices(&self.nodes[node].successors)];
            for (position, edge) in (0..).zip(edges) {
                self.nodes[edge.node].entries += u32::from(node < edge.node);
                let list = &mut self.nodes[edge.node].predecessors;
                edge.position = list.end - list.start;
                self.predecessors[list.end as usize] = Edge { node, position };
                list.end += 1;
                self.has_cycles |= edge.node <= node;
            }
        }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.nodes.len()
    }

    #[inline]
    pub fn nodes(&self) -> Keys<Node> {
        self.nodes.keys()
    }

    /// The nodes in the preorder of a depth-first search, each with its parent there.
    pub fn search_tree(&self) -> impl Iterator<Item = (Node, Node)> {
        let node = |block: Block| self.node_of[block].unwrap();
        self.preorder
            .iter()
            .map(move |&(block, parent)| (node(block), node(parent)))
    }

    pub fn has_joins(&self) -> bool {
        self.predecessors.len() >= self.len()
    }

    pub fn has_cycles(&self) -> bool {
        self.has_cycles
    }

    #[inline]
    pub fn node(&self, block: Block) -> Option<Node> {
        self.node_of[block].expand()
    }

    #[inline]
    pub fn block(&self, node: Node) -> Block {
        self.nodes[node].block
    }

    #[inline]
    pub fn terminator(&self, node: Node) -> Inst {
        self.nodes[node].terminator
    }

    #[inline]
    pub fn successors(&self, node: Node) -> &[Edge] {
        &self.successors[indices(&self.nodes[node].successors)]
    }

    #[inline]
    pub fn predecessors(&self, node: Node) -> &[Edge] {
        &self.predecessors[indices(&self.nodes[node].predecessors)]
    }

    /// The edges into `node` from earlier nodes, and the rest, which close a cycle.
    #[inline]
    pub fn entries_and_back_edges(&self, node: Node) -> (&[Edge], &[Edge]) {
        let edges = self.predecessors(node);
        edges.split_at(self.nodes[node].entries as usize)
    }

    /// What an incoming edge passed when the graph was computed; `None` for a result of `try_call`.
    #[inline]
    pub fn arguments(&self, edge: Edge) -> &[PackedOption<Value>] {
        let index = (self.nodes[edge.node].successors.start + edge.position) as usize;
        &self.arguments[indices(&self.argument_lists[index])]
    }

    #[inline]
    pub fn argument(&self, edge: Edge, param: usize) -> Option<Value> {
        self.arguments(edge).get(param)?.expand()
    }
}
