//! The reachable blocks in reverse postorder, and every edge between them.
//!
//! Cranelift's `ControlFlowGraph` lists a branch once however many of its edges reach a block,
//! and each of those edges has its own arguments.

use crate::ir::edges::destinations;
use crate::ir::range::indices;
use alloc::vec::Vec;
use core::cell::Cell;
use core::ops::Range;
use cranelift_codegen::entity::{Keys, PrimaryMap, SecondaryMap, entity_impl};
use cranelift_codegen::ir::{Block, DataFlowGraph, Function, Inst, Value, ValueDef};
use cranelift_codegen::packed_option::PackedOption;

/// A reachable block, by its place in reverse postorder.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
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
    /// How many parameters it has, and where the arguments of its edges start.
    params: u32,
    first_argument: u32,
}

/// What the search knows of a block.
#[derive(Clone, Default)]
struct Visit {
    terminator: PackedOption<Inst>,
    successors: Range<u32>,
    predecessors: u32,
}

#[derive(Default)]
pub struct Graph {
    nodes: PrimaryMap<Node, NodeData>,
    node_of: SecondaryMap<Block, PackedOption<Node>>,
    successors: Vec<Edge>,
    predecessors: Vec<Edge>,
    /// Target by target, and edge by edge.
    arguments: Vec<PackedOption<Value>>,
    /// The blocks as the search met them, each with the one that it came from.
    preorder: Vec<(Block, Block)>,
    has_cycles: bool,
    is_unpruned: Cell<bool>,

    visits: SecondaryMap<Block, Visit>,
    targets: Vec<Block>,
    postorder: Vec<Block>,
    /// Each block on the way, with the successors that are left.
    stack: Vec<(Block, Range<u32>)>,
}

impl Graph {
    pub fn compute(&mut self, func: &Function) {
        self.search(func);
        self.number(func);
        self.link();
        self.is_unpruned.set(self.len() < func.dfg.num_blocks());
        self.read_arguments(func);
    }

    /// Brings the arguments of the edges up to date. The edges themselves must be as they were.
    pub fn read_arguments(&mut self, func: &Function) {
        self.arguments.clear();
        let pool = &func.dfg.value_lists;
        for node in self.nodes.keys() {
            let data = &mut self.nodes[node];
            debug_assert_eq!(func.layout.last_inst(data.block), Some(data.terminator));
            data.params = func.dfg.blocks[data.block].params(pool).len() as u32;
            if data.params == 0 {
                continue;
            }
            data.first_argument = self.arguments.len() as u32;
            for edge in &self.predecessors[indices(&data.predecessors)] {
                let branch = self.nodes[edge.node].terminator;
                let call = destinations(func, branch)[edge.position as usize];
                debug_assert!(call.block(pool) == self.nodes[node].block);
                debug_assert_eq!(call.len(pool), self.nodes[node].params as usize);
                for arg in call.args(pool) {
                    self.arguments.push(arg.as_value().into());
                }
            }
        }
    }

    fn search(&mut self, func: &Function) {
        self.visits.clear();
        self.visits.resize(func.dfg.num_blocks());
        self.targets.clear();
        self.preorder.clear();
        self.postorder.clear();
        let Some(mut block) = func.layout.entry_block() else {
            return;
        };
        let mut left = self.enter(func, block, block);
        // Successors are taken last first, so that the first one comes first in the order.
        loop {
            if let Some(next) = left.next_back() {
                let target = self.targets[next as usize];
                let visit = &mut self.visits[target];
                visit.predecessors += 1;
                if visit.terminator.is_none() {
                    self.stack.push((block, left));
                    (left, block) = (self.enter(func, target, block), target);
                }
                continue;
            }
            self.postorder.push(block);
            let Some(parent) = self.stack.pop() else {
                return;
            };
            (block, left) = parent;
        }
    }

    /// Gives the places of the block's successors.
    #[inline(always)]
    fn enter(&mut self, func: &Function, block: Block, parent: Block) -> Range<u32> {
        let terminator = func.layout.last_inst(block).expect("blocks are not empty");
        let start = self.targets.len() as u32;
        for call in destinations(func, terminator) {
            self.targets.push(call.block(&func.dfg.value_lists));
        }
        self.preorder.push((block, parent));
        let visit = &mut self.visits[block];
        visit.terminator = terminator.into();
        visit.successors = start..self.targets.len() as u32;
        visit.successors.clone()
    }

    /// Makes the nodes, each with room for its predecessors.
    fn number(&mut self, func: &Function) {
        self.nodes.clear();
        self.node_of.clear();
        self.node_of.resize(func.dfg.num_blocks());
        let mut start = 0;
        for &block in self.postorder.iter().rev() {
            let visit = &self.visits[block];
            let node = self.nodes.push(NodeData {
                block,
                terminator: visit.terminator.unwrap(),
                successors: visit.successors.clone(),
                predecessors: start..start,
                entries: 0,
                params: 0,
                first_argument: 0,
            });
            self.node_of[block] = node.into();
            start += visit.predecessors;
        }
    }

    /// Sorts the edges by target. The edges into a node end up in order of their source.
    fn link(&mut self) {
        self.successors.resize(self.targets.len(), Edge::default());
        self.predecessors
            .resize(self.targets.len(), Edge::default());
        let mut has_cycles = false;
        for node in self.nodes.keys() {
            for (position, index) in (0..).zip(indices(&self.nodes[node].successors)) {
                let target = self.node_of[self.targets[index]].unwrap();
                let data = &mut self.nodes[target];
                data.entries += u32::from(node < target);
                has_cycles |= target <= node;
                self.successors[index] = Edge {
                    node: target,
                    position: data.predecessors.end - data.predecessors.start,
                };
                self.predecessors[data.predecessors.end as usize] = Edge { node, position };
                data.predecessors.end += 1;
            }
        }
        self.has_cycles = has_cycles;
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

    /// Whether a back edge leads to it.
    #[inline]
    pub fn is_header(&self, node: Node) -> bool {
        let data = &self.nodes[node];
        data.predecessors.start + data.entries < data.predecessors.end
    }

    /// Tells, once for each graph, that its unreachable blocks are yet to be removed.
    pub fn take_unpruned(&self) -> bool {
        self.is_unpruned.take()
    }

    /// Whether the block had parameters when the graph was computed.
    #[inline]
    pub fn has_params(&self, node: Node) -> bool {
        self.nodes[node].params > 0
    }

    /// What an incoming edge passed when the graph was computed; `None` for a result of `try_call`.
    #[inline]
    pub fn arguments(&self, edge: Edge) -> &[PackedOption<Value>] {
        let index = self.nodes[edge.node].successors.start + edge.position;
        self.passed(self.successors[index as usize])
    }

    /// The same for an outgoing edge.
    #[inline]
    pub fn passed(&self, edge: Edge) -> &[PackedOption<Value>] {
        let data = &self.nodes[edge.node];
        if data.params == 0 {
            return &[];
        }
        let start = data.first_argument as usize + edge.position as usize * data.params as usize;
        &self.arguments[start..][..data.params as usize]
    }

    #[inline]
    pub fn argument(&self, edge: Edge, param: usize) -> Option<Value> {
        self.arguments(edge).get(param)?.expand()
    }

    /// The node in which `value` is defined.
    pub fn definition(&self, func: &Function, value: Value) -> Option<Node> {
        self.node(match func.dfg.value_def(value) {
            ValueDef::Result(inst, _) => func.layout.inst_block(inst)?,
            ValueDef::Param(block, _) => block,
            ValueDef::Union(..) => return None,
        })
    }

    /// Lists what `value` is computed from: the operands of its instruction, or its arguments.
    #[inline]
    pub fn push_sources(&self, dfg: &DataFlowGraph, value: Value, list: &mut Vec<Value>) {
        match dfg.value_def(value) {
            ValueDef::Result(inst, _) => list.extend(dfg.inst_args(inst).iter().copied()),
            ValueDef::Param(block, index) => {
                let edges = self.predecessors(self.node(block).unwrap_or_default());
                list.extend(edges.iter().filter_map(|&edge| self.argument(edge, index)));
            }
            ValueDef::Union(..) => {}
        }
    }
}
