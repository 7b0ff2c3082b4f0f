//! Addresses as sums.

use super::constant::literal;
use cranelift_codegen::ir::GlobalValue;
use cranelift_codegen::ir::{DataFlowGraph, InstructionData, Opcode, Value};

/// How many additions are looked through.
const DEPTH: usize = 8;

/// Offsets stay far from where 32-bit pointers wrap.
const LARGEST_STEP: u64 = 1 << 26;

/// `address` as a value plus a constant.
pub fn split_offset(dfg: &DataFlowGraph, address: Value) -> (Value, i64) {
    let (mut base, mut offset) = (dfg.resolve_aliases(address), 0);
    for _ in 0..DEPTH {
        let Some(InstructionData::Binary { opcode, args }) =
            dfg.value_def(base).inst().map(|inst| dfg.insts[inst])
        else {
            break;
        };
        let small = |arg| literal(dfg, arg).filter(|step| step.unsigned_abs() < LARGEST_STEP);
        let (next, step) = match (opcode, small(args[1])) {
            (Opcode::Iadd, Some(step)) => (args[0], step),
            (Opcode::Isub, Some(step)) => (args[0], -step),
            (Opcode::Iadd, None) if let Some(step) = small(args[0]) => (args[1], step),
            _ => break,
        };
        (base, offset) = (dfg.resolve_aliases(next), offset + step);
    }
    (base, offset)
}

/// The symbol whose address `value` is.
pub fn symbol(dfg: &DataFlowGraph, value: Value) -> Option<GlobalValue> {
    match dfg.insts[dfg.value_def(value).inst()?] {
        InstructionData::UnaryGlobalValue {
            opcode: Opcode::SymbolValue,
            global_value,
        } => Some(global_value),
        _ => None,
    }
}
