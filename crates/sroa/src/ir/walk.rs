//! Cranelift's ways to do these are not inlined into other crates.

use cranelift_codegen::ir::{Block, DataFlowGraph, Function, Inst, Value};

/// The instructions of `block`, in order.
#[inline]
pub fn insts(func: &Function, block: Block) -> impl Iterator<Item = Inst> + Clone {
    core::iter::successors(func.layout.first_inst(block), |&inst| {
        func.layout.next_inst(inst)
    })
}

/// As `resolve_aliases`, with no call for a value that is no alias.
#[inline]
pub fn resolved(dfg: &DataFlowGraph, value: Value) -> Value {
    match dfg.value_is_alias(value) {
        true => dfg.resolve_aliases(value),
        false => value,
    }
}

/// An instruction whose result or effect may depend on the floating-point environment.
pub fn float_operation(func: &Function) -> Option<Inst> {
    use cranelift_codegen::ir::Opcode::*;
    let dfg = &func.dfg;
    let is_float = |&value: &Value| dfg.value_type(value).lane_type().is_float();
    let mut all = func.layout.blocks().flat_map(|block| insts(func, block));
    all.find(|&inst| {
        let (opcode, args) = (dfg.insts[inst].opcode(), dfg.inst_args(inst));
        let only_moves = matches!(opcode, Load | Store | Bitcast | Select)
            || opcode.is_call()
            || opcode.is_terminator();
        !only_moves && !args.is_empty() && args.iter().chain(dfg.inst_results(inst)).any(is_float)
    })
}
