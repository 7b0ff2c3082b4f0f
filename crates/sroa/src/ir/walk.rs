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
