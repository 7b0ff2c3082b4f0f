//! A guess of a function's frame: its slots, the arguments of its calls, and its spills. A function
//! that recurs pays for all three at every level.

use super::graph::Graph;
use crate::ir::edges::destinations;
use crate::ir::target::{Banks, Target};
use crate::ir::walk::{insts, resolved};
use alloc::vec::Vec;
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{
    AbiParam, ArgumentPurpose, Block, Function, Inst, StackSlotData, Value,
};
use cranelift_codegen::isa::TargetIsa;

/// How many integers, and how many floats, the common conventions pass and return in registers.
const PASSED: Banks<u32> = [6, 8];
const RETURNED: Banks<u32> = [2, 2];

/// Estimates the parts of a frame on one target.
#[derive(Clone, Copy)]
pub struct Frames(pub(crate) Target);

impl Frames {
    /// Those of `isa`.
    pub fn new(isa: &dyn TargetIsa) -> Self {
        Self(Target::new(isa))
    }

    /// The bytes of slots. One that asks for more than the usual alignment may follow as much padding.
    pub fn slots(self, func: &Function) -> u64 {
        let padded = |slot: &StackSlotData| {
            let align = 1u64 << slot.align_shift.min(32);
            u64::from(slot.size) + align.saturating_sub(16)
        };
        func.sized_stack_slots.values().map(padded).sum()
    }

    /// The space for the arguments and results that `calls` pass on the stack, which they share.
    pub fn outgoing(self, func: &Function, calls: impl Iterator<Item = Inst>) -> u64 {
        let on_stack = |params: &[AbiParam], mut free: Banks<u32>| -> u64 {
            let bytes = |param: &AbiParam| {
                if let ArgumentPurpose::StructArgument(size) = param.purpose {
                    return u64::from(size);
                }
                let (bank, registers) = self.0.bank_of(param.value_type);
                let left = free[bank].checked_sub(registers);
                free[bank] = left.unwrap_or(0);
                left.map_or(u64::from(param.value_type.bytes()).max(8), |_| 0)
            };
            params.iter().map(bytes).sum()
        };
        let signatures = calls.filter_map(|call| func.dfg.call_signature(call));
        let areas = signatures.map(|it| &func.dfg.signatures[it]);
        let areas = areas.map(|it| on_stack(&it.params, PASSED) + on_stack(&it.returns, RETURNED));
        areas.max().unwrap_or(0)
    }

    /// If `func` may call no stack probe, and a larger frame would: the most bytes of slots that it may
    /// have. That leaves half of the frame for what the estimate misses.
    pub(crate) fn room_below_probe(self, func: &Function, graph: &Graph) -> Option<u64> {
        let probed = (self.0.probed_frame).filter(|&size| self.slots(func) < size)?;
        let blocks = Vec::from_iter(graph.nodes().map(|node| graph.block(node)));
        let all = blocks.iter().flat_map(|&block| insts(func, block));
        Some((probed / 2).saturating_sub(self.outgoing(func, all) + self.spills(func, &blocks)))
    }

    /// The frame that values take which fill so many registers at one point. Those that a call does
    /// not spill are in registers that the prologue saves.
    #[inline]
    pub(crate) fn spilled(self, load: Banks<u32>, is_call: bool) -> u64 {
        let bytes = load.into_iter().zip(self.0.banks).map(|(used, bank)| {
            // Once the registers run out, values on their way to another place spill too.
            let spilled = used.saturating_sub(bank.unsaved) + used.saturating_sub(bank.registers);
            u64::from(if is_call { used } else { spilled } * bank.spill_bytes)
        });
        bytes.sum()
    }

    /// What saving all the integer registers takes, as a function with a `try_call` must.
    pub fn saved_registers(self) -> u64 {
        let bank = self.0.banks[0];
        u64::from((bank.registers - bank.unsaved) * bank.spill_bytes)
    }

    /// The most bytes that values take at once.
    ///
    /// A value lives from its definition to its last use in `blocks`. Cold blocks are left out, since
    /// they lie far from the branches that lead to them.
    pub fn spills(self, func: &Function, blocks: &[Block]) -> u64 {
        let dfg = &func.dfg;
        // Constants and addresses are made again where they are needed.
        let is_free = |value: Value| {
            let inst = dfg.value_def(value).inst();
            inst.is_some_and(|inst| {
                dfg.inst_args(inst).is_empty() && !dfg.insts[inst].opcode().is_call()
            })
        };
        let mut is_live = SecondaryMap::<Value, bool>::with_capacity(dfg.num_values());
        let mut set = |load: &mut Banks<u32>, value, to: bool| {
            if is_live[value] != to && !(to && is_free(value)) {
                is_live[value] = to;
                let (bank, registers) = self.0.bank_of(dfg.value_type(value));
                load[bank] = if to {
                    load[bank] + registers
                } else {
                    load[bank] - registers
                };
            }
        };
        let (mut load, mut most) = (Banks::default(), 0);
        for &block in blocks.iter().rev().filter(|&&it| !func.layout.is_cold(it)) {
            for inst in func.layout.block_insts(block).rev() {
                for &result in dfg.inst_results(inst) {
                    set(&mut load, result, false);
                }
                let opcode = dfg.insts[inst].opcode();
                most = most.max(self.spilled(load, opcode.is_call()));
                let edges = if opcode.is_branch() {
                    destinations(func, inst)
                } else {
                    &[]
                };
                let passed = edges.iter().flat_map(|edge| edge.args(&dfg.value_lists));
                let operands = dfg
                    .inst_args(inst)
                    .iter()
                    .copied()
                    .chain(passed.filter_map(|it| it.as_value()));
                operands.for_each(|value| set(&mut load, resolved(dfg, value), true));
            }
            for &param in dfg.block_params(block) {
                set(&mut load, param, false);
            }
        }
        most
    }
}
