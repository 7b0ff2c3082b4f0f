//! The one walk that finds the instructions at which a workaround may be needed.

use crate::analysis::graph::{Graph, Node};
use crate::ir::memory::is_fence;
use crate::ir::walk::insts;
use alloc::vec::Vec;
use core::ops::Range;
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{Function, Inst, InstructionData, Opcode, types};

/// Offsets from here on may overflow when the place of a slot in its frame is added.
const FAR_OFFSET: u32 = 1 << 30;

#[derive(Default)]
pub struct Sites {
    /// The loads, stores and fences, block by block.
    pub memory: Vec<Inst>,
    by_node: SecondaryMap<Node, Range<usize>>,
    /// Shifts, and operations on other types than scalars of 32 and 64 bits.
    pub operations: Vec<Inst>,
    pub far_accesses: Vec<Inst>,
    pub calls: Vec<Inst>,
    pub compares_vectors: bool,
}

impl Sites {
    pub fn compute(&mut self, func: &Function, graph: &Graph) {
        self.memory.clear();
        self.operations.clear();
        self.far_accesses.clear();
        self.calls.clear();
        self.compares_vectors = false;
        for node in graph.nodes() {
            let start = self.memory.len();
            for inst in insts(func, graph.block(node)) {
                self.visit(func, inst);
            }
            self.by_node[node] = start..self.memory.len();
        }
    }

    pub fn memory_in(&self, node: Node) -> &[Inst] {
        &self.memory[self.by_node[node].clone()]
    }

    #[inline(always)]
    fn visit(&mut self, func: &Function, inst: Inst) {
        use InstructionData as Data;
        let dfg = &func.dfg;
        match dfg.insts[inst] {
            Data::UnaryImm { .. }
            | Data::StackAddr { .. }
            | Data::Jump { .. }
            | Data::Brif { .. } => {}
            Data::Load { offset, .. } | Data::Store { offset, .. } => {
                self.memory.push(inst);
                if i32::from(offset).unsigned_abs() >= FAR_OFFSET {
                    self.far_accesses.push(inst);
                }
            }

            Data::Binary {
                opcode: Opcode::Ishl,
                ..
            } => self.operations.push(inst),
            Data::Unary { arg, opcode }
            | Data::Binary {
                args: [arg, _],
                opcode,
            }
            | Data::IntCompare {
                args: [arg, _],
                opcode,
                ..
            }
            | Data::Ternary {
                args: [_, arg, _],
                opcode,
            } => {
                let is_common = matches!(
                    dfg.value_type(arg),
                    types::I32 | types::I64 | types::F32 | types::F64
                );
                if !is_common || opcode == Opcode::Sextend {
                    self.operations.push(inst);
                }
            }
            Data::FloatCompare { args, .. } => {
                self.compares_vectors |= dfg.value_type(args[0]).is_vector();
            }
            ref data if is_fence(dfg, inst) => {
                self.memory.push(inst);
                self.calls.extend(data.opcode().is_call().then_some(inst));
            }
            _ => {}
        }
    }
}
