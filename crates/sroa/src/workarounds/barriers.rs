//! How to keep Cranelift from seeing through a value, and from moving one. Neither takes any machine code.

use crate::ir::edit::before;
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::{
    Endianness, Function, Inst, InstBuilder, InstructionData, MemFlagsData, Opcode, Value, types,
};

/// Sends the operand at `index` through a `bitcast` to its own type, which no rule of the
/// optimiser looks through.
///
/// Each of up to three operands gets flags of its own, so that no two of them are one value.
pub fn hide_operand(func: &mut Function, inst: Inst, index: usize) {
    let flags = disguise(index);
    let operand = func.dfg.inst_args(inst)[index];
    if !is_hidden(func, operand, flags) {
        log::trace!("{operand} is hidden from {}", func.dfg.display_inst(inst));
        let ty = func.dfg.value_type(operand);
        let mut pos = before(func, inst);
        let hidden = if ty == types::I128 {
            // Pulley has no such `bitcast`, and the optimiser leaves `isplit` alone too.
            let (low, high) = pos.ins().isplit(operand);
            pos.ins().iconcat(low, high)
        } else {
            pos.ins().bitcast(ty, flags, operand)
        };
        func.dfg.inst_args_mut(inst)[index] = hidden;
    }
}

/// Hides the operand at `index` in one of many ways, no two of which are one value. Way 0 does nothing.
pub fn hide_operand_as(func: &mut Function, inst: Inst, index: usize, mut way: u32) {
    while let Some(rest) = way.checked_sub(1) {
        let operand = func.dfg.inst_args(inst)[index];
        let ty = func.dfg.value_type(operand);
        let hidden = before(func, inst)
            .ins()
            .bitcast(ty, disguise(rest as usize % 3), operand);
        (func.dfg.inst_args_mut(inst)[index], way) = (hidden, rest / 3);
    }
}

/// The flags that a `bitcast` can have.
fn disguise(index: usize) -> MemFlagsData {
    match index {
        0 => MemFlagsData::new(),
        1 => MemFlagsData::new().with_endianness(Endianness::Little),
        _ => MemFlagsData::new().with_endianness(Endianness::Big),
    }
}

/// Hides each operand of `inst` that has the type of its last.
pub fn hide_operands(func: &mut Function, inst: Inst) {
    let count = func.dfg.inst_args(inst).len();
    let type_at =
        |func: &Function, index: usize| func.dfg.value_type(func.dfg.inst_args(inst)[index]);
    for index in 0..count {
        if type_at(func, index) == type_at(func, count - 1) {
            hide_operand(func, inst, index);
        }
    }
}

/// The instruction that gives `value`.
pub fn definition(func: &Function, value: Value) -> Option<&InstructionData> {
    Some(&func.dfg.insts[func.dfg.value_def(value).inst()?])
}

fn is_hidden(func: &Function, value: Value, wanted: MemFlagsData) -> bool {
    matches!(
        definition(func, value),
        Some(&InstructionData::LoadNoOffset { opcode: Opcode::Bitcast, flags, .. })
            if func.dfg.mem_flags[flags] == wanted
    )
}

/// Makes Cranelift compute `value` right after `inst`, which defines it.
pub fn pin_after(func: &mut Function, inst: Inst, value: Value) {
    let mut pos = FuncCursor::new(func).after_inst(inst);
    pos.use_srcloc(inst);
    pin(&mut pos, value);
}

/// Makes Cranelift compute `value` no later than here. An instruction with two results keeps its place,
/// and takes no code if nothing uses them.
pub fn pin(pos: &mut FuncCursor, mut value: Value) {
    let ty = pos.func.dfg.value_type(value);
    if ty.is_dynamic_vector() {
        return;
    } else if ty.is_vector() {
        value = pos.ins().vany_true(value);
    } else if ty.is_float() {
        value = pos.ins().bitcast(ty.as_int(), MemFlagsData::new(), value);
    }
    pos.ins().uadd_overflow(value, value);
}
