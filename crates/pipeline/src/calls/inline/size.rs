//! How large a function is, in instructions.

use cranelift_codegen::ir::{Block, Function, Inst, Opcode};

/// No larger function is kept for inlining.
pub const LARGEST_BODY: u32 = 300;

/// The same for all that a function holds, with the instructions that cost nothing.
pub const LARGEST_BULK: u32 = 8 * LARGEST_BODY;

/// So many operands, edges or parameters take the memory of one instruction.
pub const OPERANDS_PER_INST: usize = 8;

const COLD_DISCOUNT: u32 = 4;
/// A call, beside its arguments and results: the registers that it clobbers, and the jump.
pub const CALL: u32 = 4;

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
    let insts = func
        .layout
        .blocks()
        .flat_map(|block| func.layout.block_insts(block));
    insts.fold(0, |sum, inst| sum.saturating_add(weight(func, inst)))
}

/// As [`size`], with cold blocks at a discount: they are out of the way, and take no registers.
pub fn hot_size(func: &Function) -> u32 {
    let of_block = |block| {
        let size = func
            .layout
            .block_insts(block)
            .fold(0u32, |sum, inst| sum.saturating_add(weight(func, inst)));
        discounted(func, block, size)
    };
    func.layout
        .blocks()
        .map(of_block)
        .fold(0, u32::saturating_add)
}

pub fn discounted(func: &Function, block: Block, size: u32) -> u32 {
    if func.is_effectively_cold(block) {
        size / COLD_DISCOUNT
    } else {
        size
    }
}

/// What `func` takes of the compiler's memory and time, in instructions.
pub fn bulk(func: &Function) -> u32 {
    let dfg = &func.dfg;
    let mut bulk = 0;
    for block in func.layout.blocks() {
        bulk += dfg.num_block_params(block) / OPERANDS_PER_INST;
        for inst in func.layout.block_insts(block) {
            let edges = dfg.insts[inst].branch_destination(&dfg.jump_tables, &dfg.exception_tables);
            let passed: usize = edges
                .iter()
                .map(|edge| 1 + edge.len(&dfg.value_lists))
                .sum();
            bulk += 1 + (dfg.inst_args(inst).len() + passed) / OPERANDS_PER_INST;
        }
    }
    bulk.try_into().unwrap_or(u32::MAX)
}
