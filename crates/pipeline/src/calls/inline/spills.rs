//! A guess of the frame that a function needs beside its slots. An inlined body brings that along,
//! and a caller that recurs pays for it at every level.

use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{Block, Function, Value};

/// The bytes of so many values are taken to fit in registers.
const IN_REGISTERS: u64 = 24 * WORD;
const WORD: u64 = 8;
/// No backend has registers for more.
const LARGEST_VALUE: u64 = 2 * WORD;

/// A bound on [`spill_bytes`], for a function that defines so many values.
pub fn most_spill_bytes(values: u32) -> u64 {
    (u64::from(values) * LARGEST_VALUE).saturating_sub(IN_REGISTERS)
}

/// The most bytes that are live at once and find no register.
///
/// A value lives from its definition to its last use in `blocks`. Cold blocks are left out, since
/// they lie far from the branches that lead to them.
pub fn spill_bytes(func: &Function, blocks: &[Block]) -> u64 {
    let dfg = &func.dfg;
    let bytes = |value| u64::from(dfg.value_type(value).bytes()).max(WORD);
    // Constants and addresses are made again where they are needed.
    let is_free = |value: Value| {
        let inst = dfg.value_def(value).inst();
        inst.is_some_and(|inst| {
            dfg.inst_args(inst).is_empty() && !dfg.insts[inst].opcode().is_call()
        })
    };
    let mut is_live = SecondaryMap::<Value, bool>::with_capacity(dfg.num_values());
    let (mut live, mut most) = (0, 0);
    for &block in blocks.iter().rev().filter(|&&it| !func.layout.is_cold(it)) {
        let mut set = |value, to: bool| {
            match (std::mem::replace(&mut is_live[value], to), to) {
                (false, true) => live += bytes(value),
                (true, false) => live -= bytes(value),
                _ => {}
            }
            most = most.max(live);
        };
        for inst in func.layout.block_insts(block).rev() {
            dfg.inst_results(inst)
                .iter()
                .for_each(|&result| set(result, false));
            let operands = dfg
                .inst_values(inst)
                .map(|value| dfg.resolve_aliases(value));
            operands
                .filter(|&value| !is_free(value))
                .for_each(|value| set(value, true));
        }
        dfg.block_params(block)
            .iter()
            .for_each(|&param| set(param, false));
    }
    most.saturating_sub(IN_REGISTERS)
}
