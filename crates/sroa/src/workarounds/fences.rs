//! Fences for the places where Cranelift's alias analysis goes wrong without them.
//!
//! To that analysis, every call and every store with no alias region is a fence. A function may be
//! compiled right only thanks to those that the pass removes. A sequence point is one too, and
//! takes no code.

use crate::analysis::graph::{Graph, Node};
use crate::ir::edit::before;
use crate::ir::memory::memory_type;
use core::iter::successors;
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{Function, Inst, InstBuilder, InstructionData, Opcode};
use cranelift_codegen::packed_option::PackedOption;

#[derive(Default)]
pub struct Fences {
    /// The store that is the last fence at the end of each block, if any is.
    last_stores: SecondaryMap<Node, PackedOption<Inst>>,
}

impl Fences {
    pub fn insert(&mut self, func: &mut Function, graph: &Graph) {
        if func.dfg.alias_regions.len() == 0 && graph.has_cycles() {
            self.fence_overwriting_stores(func, graph);
        }
    }

    /// A store is taken for dead if every path to an exit overwrites it. That overlooks the paths
    /// that come round to it again, and those that never end.
    fn fence_overwriting_stores(&mut self, func: &mut Function, graph: &Graph) {
        self.last_stores.clear();
        self.last_stores.resize(graph.len());
        for node in graph.nodes() {
            // A back edge could only make the last store unknown.
            let entries = graph.entries_and_back_edges(node).0.iter();
            let mut incoming = entries.map(|edge| self.last_stores[edge.node].expand());
            let earlier = incoming.next().flatten();
            let earlier = earlier.filter(|_| incoming.all(|other| other == earlier));
            if let Some(earlier) = earlier.and_then(|store| extent(func, store)) {
                // Other stores do not shield it, since they may be dropped as idempotent.
                let overwriter = (func.layout.block_insts(graph.block(node)))
                    .take_while(|&inst| !func.dfg.insts[inst].opcode().is_call())
                    .find(|&inst| extent(func, inst) == Some(earlier));
                if let Some(overwriter) = overwriter {
                    fence_before(func, overwriter);
                }
            }
            let mut backwards = successors(Some(graph.terminator(node)), |&inst| {
                func.layout.prev_inst(inst)
            });
            self.last_stores[node] = backwards
                .find_map(|inst| match func.dfg.insts[inst] {
                    InstructionData::Store { .. } => Some(Some(inst)),
                    InstructionData::Call { .. } | InstructionData::CallIndirect { .. } => {
                        Some(None)
                    }
                    _ => None,
                })
                .unwrap_or(earlier)
                .into();
        }
    }
}

/// The offset and length of a store. Any two addresses may turn out to be one value.
fn extent(func: &Function, inst: Inst) -> Option<(i32, u32)> {
    let InstructionData::Store {
        opcode,
        args,
        offset,
        ..
    } = func.dfg.insts[inst]
    else {
        return None;
    };
    let ty = memory_type(opcode, func.dfg.value_type(args[0]))?;
    Some((offset.into(), ty.bytes()))
}

pub fn fence_if_needed(func: &mut Function, inst: Inst) {
    let data = &func.dfg.insts[inst];
    // An atomic access is taken for redundant as any other is, and its ordering is lost.
    let is_atomic = matches!(data.opcode(), Opcode::AtomicLoad | Opcode::AtomicStore);
    // A store that restores a value is dropped, even if one with a region came in between.
    let lacks_region = func.dfg.alias_regions.len() > 0
        && data.opcode().can_store()
        && data.alias_region(&func.dfg).is_none();
    if is_atomic || lacks_region {
        fence_before(func, inst);
    }
}

fn fence_before(func: &mut Function, inst: Inst) {
    let is_fence = |inst: Inst| func.dfg.insts[inst].opcode() == Opcode::SequencePoint;
    let is_gone = func.layout.inst_block(inst).is_none();
    if !is_gone && !func.layout.prev_inst(inst).is_some_and(is_fence) {
        before(func, inst).ins().sequence_point();
    }
}
