//! The one walk that finds the instructions at which a guard may be needed.

use crate::analysis::graph::{Graph, Node};
use crate::ir::memory::is_exact;
use crate::version::is_volatile;
use alloc::vec::Vec;
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{Function, Inst, InstructionData, Opcode, types};
use cranelift_codegen::packed_option::PackedOption;

/// Offsets from here on may overflow when the place of a slot in its frame is added.
const FAR_OFFSET: u32 = 1 << 30;

/// What one block does to memory.
#[derive(Clone, Copy, Default)]
pub struct Effects {
    pub loads: bool,
    /// It has a call, an atomic or volatile access or a sequence point.
    pub has_fence: bool,
    /// Its last store with no alias region, unless a fence follows that.
    pub last_store: PackedOption<Inst>,
    pub stores_to_a_region: bool,
}

#[derive(Default)]
pub struct Sites {
    pub effects: SecondaryMap<Node, Effects>,
    /// Shifts, and operations on other types than scalars of 32 and 64 bits.
    pub operations: Vec<Inst>,
    pub atomics: Vec<Inst>,
    /// Accesses with a user trap code.
    pub exact_accesses: Vec<Inst>,
    /// The other stores that may trap.
    pub trapping_stores: Vec<Inst>,
    pub far_accesses: Vec<Inst>,
    pub compares_vectors: bool,
}

impl Sites {
    pub fn compute(&mut self, func: &Function, graph: &Graph) {
        self.effects.clear();
        self.effects.resize(graph.len());
        self.operations.clear();
        self.atomics.clear();
        self.exact_accesses.clear();
        self.trapping_stores.clear();
        self.far_accesses.clear();
        self.compares_vectors = false;
        for node in graph.nodes() {
            let mut effects = Effects::default();
            // Unlike `block_insts`, this is inlined.
            let mut next = func.layout.first_inst(graph.block(node));
            while let Some(inst) = next {
                next = func.layout.next_inst(inst);
                self.visit(func, inst, &mut effects);
            }
            self.effects[node] = effects;
        }
    }

    #[inline(always)]
    fn visit(&mut self, func: &Function, inst: Inst, effects: &mut Effects) {
        use InstructionData as Data;
        let dfg = &func.dfg;
        match dfg.insts[inst] {
            Data::UnaryImm { .. }
            | Data::StackAddr { .. }
            | Data::Jump { .. }
            | Data::Brif { .. } => {}
            Data::Load { flags, offset, .. } | Data::Store { flags, offset, .. } => {
                let flags = dfg.mem_flags[flags];
                let is_store = matches!(dfg.insts[inst], Data::Store { .. });
                match (is_store, flags.alias_region()) {
                    (false, _) => effects.loads = true,
                    (true, None) => effects.last_store = inst.into(),
                    (true, Some(_)) => effects.stores_to_a_region = true,
                }
                if is_volatile(flags) {
                    (effects.has_fence, effects.last_store) = (true, None.into());
                } else if is_exact(flags) {
                    self.exact_accesses.push(inst);
                } else if is_store && !flags.notrap() {
                    self.trapping_stores.push(inst);
                }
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
            data if is_fence(data.opcode()) => {
                (effects.has_fence, effects.last_store) = (true, None.into());
                if matches!(data.opcode(), Opcode::AtomicLoad | Opcode::AtomicStore) {
                    self.atomics.push(inst);
                }
            }
            _ => {}
        }
    }
}

/// Whether Cranelift forgets all that it knows of memory at such an instruction.
#[inline]
pub fn is_fence(opcode: Opcode) -> bool {
    use Opcode::*;
    opcode.is_call()
        || matches!(
            opcode,
            SequencePoint | Fence | Debugtrap | AtomicLoad | AtomicStore | AtomicRmw | AtomicCas
        )
}
