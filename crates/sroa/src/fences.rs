//! Fences for the places where Cranelift's alias analysis goes wrong without them.
//!
//! To that analysis, every call and every store with no alias region is a fence. A function may be
//! compiled right only thanks to those that the pass removes. A sequence point is one too, and
//! takes no code.

use crate::graph::{Graph, Node};
use crate::uses::Uses;
use alloc::vec::Vec;
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::entity::EntitySet;
use cranelift_codegen::ir::{Function, Inst, InstBuilder, Opcode};

#[derive(Default)]
pub struct Fences {
    reach_an_exit: EntitySet<Node>,
    worklist: Vec<Node>,
}

impl Fences {
    /// `uses` is of the last round, and `graph` is up to date if the function has a cycle.
    pub fn insert(&mut self, func: &mut Function, graph: &Graph, uses: &Uses) {
        // An atomic access is taken for redundant as any other is, and its ordering is lost.
        for &inst in &uses.atomics {
            fence_before(func, inst);
        }
        if func.dfg.alias_regions.len() > 0 {
            fence_stores_without_a_region(func, uses);
        }
        if graph.has_cycles() {
            self.fence_branches_into_endless_loops(func, graph);
        }
    }

    /// A store is taken for dead if one way out of a branch overwrites it and another never ends.
    fn fence_branches_into_endless_loops(&mut self, func: &mut Function, graph: &Graph) {
        let exits = graph.nodes().filter(|&n| graph.successors(n).is_empty());
        self.worklist.extend(exits);
        self.reach_an_exit.clear();
        let mut count = 0;
        while let Some(node) = self.worklist.pop() {
            if self.reach_an_exit.insert(node) {
                count += 1;
                let edges = graph.predecessors(node).iter();
                self.worklist.extend(edges.map(|edge| edge.node));
            }
        }
        if count == graph.len() {
            return;
        }
        for node in graph.nodes() {
            let edges = graph.successors(node);
            let ends = |node| self.reach_an_exit.contains(node);
            if edges.len() > 1 && !edges.iter().all(|edge| ends(edge.node)) {
                fence_before(func, graph.terminator(node));
            }
        }
    }
}

/// One that restores a value is dropped, even if a store with a region came in between.
fn fence_stores_without_a_region(func: &mut Function, uses: &Uses) {
    for &inst in &uses.others {
        let data = &func.dfg.insts[inst];
        if data.opcode().can_store() && data.alias_region(&func.dfg).is_none() {
            fence_before(func, inst);
        }
    }
}

fn fence_before(func: &mut Function, inst: Inst) {
    let is_fence = |inst: Inst| func.dfg.insts[inst].opcode() == Opcode::SequencePoint;
    let is_gone = func.layout.inst_block(inst).is_none();
    if !is_gone && !func.layout.prev_inst(inst).is_some_and(is_fence) {
        let mut pos = FuncCursor::new(func).at_inst(inst);
        pos.use_srcloc(inst);
        pos.ins().sequence_point();
    }
}
