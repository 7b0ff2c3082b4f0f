//! Small edits that keep source locations and value labels.

use super::labels::transfer_labels;
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::{DataFlowGraph, Function, Inst, InstBuilder, InstructionData, Value};

/// Makes the one result of `inst` stand for `value`.
pub fn replace_result(func: &mut Function, inst: Inst, value: Value) {
    let result = func.dfg.first_result(inst);
    func.dfg.detach_inst_results(inst);
    alias(func, result, value);
}

/// Points an operand at a new place. A `memcpy` or `memset` returns its first, and that result stays
/// the old address, so that it compares with the others as it did.
pub fn redirect_operand(
    func: &mut Function,
    inst: Inst,
    operand: usize,
    address: Value,
    is_returned: bool,
) {
    let old = core::mem::replace(&mut func.dfg.inst_args_mut(inst)[operand], address);
    if let (true, 0, &[result]) = (is_returned, operand, func.dfg.inst_results(inst)) {
        let pointer = func.dfg.value_type(result);
        func.dfg.replace_result(result, pointer);
        alias(func, result, old);
    }
}

/// Makes `detached` stand for `value`, which takes over its labels.
pub fn alias(func: &mut Function, detached: Value, value: Value) {
    func.dfg.change_to_alias(detached, value);
    if func.dfg.values_labels.is_some() {
        transfer_labels(func, detached);
    }
}

/// Makes the operands of `inst` name no alias, and shows each to `visit`. That leaves out the
/// arguments of its edges.
#[inline(always)]
pub fn resolve_operands(dfg: &mut DataFlowGraph, inst: Inst, mut visit: impl FnMut(Value)) {
    use InstructionData as Data;
    let mut resolve = |dfg: &mut DataFlowGraph, index: usize, mut arg: Value| {
        if dfg.value_is_alias(arg) {
            arg = dfg.resolve_aliases(arg);
            dfg.inst_args_mut(inst)[index] = arg;
        }
        visit(arg);
    };
    match dfg.insts[inst] {
        Data::Unary { arg, .. } | Data::Load { arg, .. } | Data::Brif { arg, .. } => {
            resolve(dfg, 0, arg)
        }
        Data::Binary { args, .. } | Data::IntCompare { args, .. } | Data::Store { args, .. } => {
            resolve(dfg, 0, args[0]);
            resolve(dfg, 1, args[1]);
        }
        Data::UnaryImm { .. } | Data::StackAddr { .. } | Data::Jump { .. } => {}
        _ => {
            for index in 0..dfg.inst_args(inst).len() {
                resolve(dfg, index, dfg.inst_args(inst)[index]);
            }
        }
    }
}

/// A cursor that inserts before `inst`, with its source location.
pub fn before(func: &mut Function, inst: Inst) -> FuncCursor<'_> {
    let mut pos = FuncCursor::new(func).at_inst(inst);
    pos.use_srcloc(inst);
    pos
}

/// `base + offset`, which takes no instruction for an offset of zero.
pub fn plus(pos: &mut FuncCursor, base: Value, offset: i64) -> Value {
    match offset {
        0 => base,
        _ => pos.ins().iadd_imm_s(base, offset),
    }
}

pub fn copy_srcloc(func: &mut Function, from: Inst, to: Inst) {
    // Setting even the default would make the function print with a column for locations.
    if !func.srclocs[from].is_default() {
        func.srclocs[to] = func.srclocs[from];
    }
}
