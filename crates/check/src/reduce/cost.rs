//! The measure that each step of the reducer lowers, so that it ends.

use super::edit::instructions;
use super::tidy::successors;
use cranelift_codegen::ir::{Function, Inst, MemFlagsData, Opcode, Value};

pub fn cost(functions: &[Function]) -> usize {
    functions.iter().map(function_cost).sum()
}

fn function_cost(func: &Function) -> usize {
    let slots = func.sized_stack_slots.values().filter(|slot| slot.size > 0);
    let mut operands = instructions(func).flat_map(|inst| func.dfg.inst_values(inst));
    let has_aliases = operands.any(|value| func.dfg.value_is_alias(value));
    let params = func.layout.blocks().map(|b| func.dfg.num_block_params(b));
    1 + slots.count()
        + usize::from(!func.srclocs.is_empty())
        + usize::from(has_aliases)
        + 3 * params.sum::<usize>()
        + instructions(func)
            .map(|i| inst_cost(func, i))
            .sum::<usize>()
}

fn inst_cost(func: &Function, inst: Inst) -> usize {
    let dfg = &func.dfg;
    let is_terminator = dfg.insts[inst].opcode().is_terminator();
    let own = match dfg.inst_results(inst) {
        &[result] if is_constant(func, result) => 1,
        results => 2 + 2 * results.len() - usize::from(is_terminator),
    };
    let operand = |value| if is_constant(func, value) { 2 } else { 4 };
    let flags = dfg.insts[inst].memflags_data(dfg);
    let has_flags = flags.is_some_and(|flags| flags != MemFlagsData::new().with_notrap());
    own + dfg.inst_values(inst).map(operand).sum::<usize>()
        + 2 * successors(func, inst).len()
        + usize::from(has_flags)
}

pub fn is_constant(func: &Function, value: Value) -> bool {
    use Opcode::*;
    let inst = func.dfg.value_def(value).inst();
    matches!(
        inst.map(|inst| func.dfg.insts[inst].opcode()),
        Some(Iconst | F16const | F32const | F64const | F128const | Vconst)
    )
}
