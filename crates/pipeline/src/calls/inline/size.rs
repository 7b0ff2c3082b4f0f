//! How large a function is, in instructions.

use cranelift_codegen::ir::{Block, Function, Inst, InstructionData, Opcode};
use cranelift_sroa::calls::insts;

/// No larger function is kept for inlining.
pub const LARGEST_BODY: u32 = 300;

/// The same for all that a function holds, with the instructions that cost nothing.
pub const LARGEST_BULK: u32 = 8 * LARGEST_BODY;

/// So many operands, edges or parameters take the memory of one instruction.
pub const OPERANDS_PER_INST: usize = 8;

const COLD_DISCOUNT: u32 = 4;
/// A call, beside its arguments and results: the registers that it clobbers, and the jump.
pub const CALL: u32 = 4;

#[inline]
pub fn weight(func: &Function, inst: Inst) -> u32 {
    use Opcode::*;
    let dfg = &func.dfg;
    match dfg.insts[inst].opcode() {
        Iconst | StackAddr | Ireduce | Bitcast | Jump | Return | Trap | Nop | Iconcat | Isplit => 0,
        BrTable => {
            let edges = dfg.insts[inst].branch_destination(&dfg.jump_tables, &dfg.exception_tables);
            CALL + edges.len() as u32
        }
        opcode if opcode.is_call() => call_weight(func, inst),
        _ => 1,
    }
}

pub fn call_weight(func: &Function, call: Inst) -> u32 {
    CALL + (func.dfg.inst_args(call).len() + func.dfg.inst_results(call).len()) as u32
}

pub fn size(func: &Function) -> u32 {
    let mut size = 0u32;
    for block in &func.layout {
        for inst in insts(func, block) {
            size = size.saturating_add(weight(func, inst));
        }
    }
    size
}

pub fn discounted(func: &Function, block: Block, size: u32) -> u32 {
    if func.is_effectively_cold(block) {
        size / COLD_DISCOUNT
    } else {
        size
    }
}

/// What one walk tells of a function that others may inline.
#[derive(Default)]
pub struct Size {
    /// As [`size`], with cold blocks at a discount: they are out of the way, and take no registers.
    pub hot: u32,
    /// What it takes of the compiler's time, in instructions.
    pub bulk: u32,
    /// Its calls and returns, and what else may depend on the function that it is in.
    pub unusual: Vec<Inst>,
}

impl Size {
    pub fn of(func: &Function, blocks: &[Block]) -> Self {
        use InstructionData as Data;
        let (dfg, mut size) = (&func.dfg, Self::default());
        let mut bulk = 0;
        for &block in blocks {
            bulk += dfg.num_block_params(block) / OPERANDS_PER_INST;
            let mut own = 0u32;
            for inst in insts(func, block) {
                own = own.saturating_add(weight(func, inst));
                bulk += 1;
                match dfg.insts[inst] {
                    Data::UnaryImm { .. }
                    | Data::StackAddr { .. }
                    | Data::Store { .. }
                    | Data::Load { .. }
                    | Data::IntCompare { .. }
                    | Data::Unary { .. }
                    | Data::Binary { .. } => {}
                    ref data => {
                        let edges =
                            data.branch_destination(&dfg.jump_tables, &dfg.exception_tables);
                        let passed = edges.iter().map(|edge| 1 + edge.len(&dfg.value_lists));
                        bulk +=
                            (dfg.inst_args(inst).len() + passed.sum::<usize>()) / OPERANDS_PER_INST;

                        if !matches!(data, Data::Jump { .. } | Data::Brif { .. }) {
                            size.unusual.push(inst);
                        }
                    }
                }
            }
            size.hot = size.hot.saturating_add(discounted(func, block, own));
        }
        size.bulk = bulk.try_into().unwrap_or(u32::MAX);
        size
    }
}
