//! The edges of a branch.

use cranelift_codegen::ir::{
    BlockCall, DataFlowGraph, ExceptionTable, ExceptionTableItem, Function, Inst, InstructionData,
    Value,
};

/// The edges that leave `inst`, handlers included.
#[inline]
pub fn destinations(func: &Function, inst: Inst) -> &[BlockCall] {
    let dfg = &func.dfg;
    match &dfg.insts[inst] {
        // The common ones take no call.
        InstructionData::Jump { destination, .. } => core::slice::from_ref(destination),
        InstructionData::Brif { blocks, .. } => blocks,
        data => data.branch_destination(&dfg.jump_tables, &dfg.exception_tables),
    }
}

/// The values under which a `try_call` looks up its handlers.
pub fn contexts(dfg: &DataFlowGraph, table: ExceptionTable) -> impl Iterator<Item = Value> {
    dfg.exception_tables[table]
        .items()
        .filter_map(|item| match item {
            ExceptionTableItem::Context(value) => Some(value),
            _ => None,
        })
}

/// Gives `branch` tables and lists of arguments that no other branch uses.
pub fn unshare(func: &mut Function, branch: Inst) {
    let dfg = &mut func.stencil.dfg;
    match &mut dfg.insts[branch] {
        InstructionData::BranchTable { table, .. } => {
            *table = dfg.jump_tables.push(dfg.jump_tables[*table].clone());
        }
        InstructionData::TryCall { exception, .. }
        | InstructionData::TryCallIndirect { exception, .. } => {
            *exception = (dfg.exception_tables).push(dfg.exception_tables[*exception].clone());
        }
        _ => {}
    }
    let data = &mut dfg.insts[branch];
    for call in data.branch_destination_mut(&mut dfg.jump_tables, &mut dfg.exception_tables) {
        *call = call.deep_clone(&mut dfg.value_lists);
    }
}

/// Whether an instruction refers to a block as the holder of its `try_call`, so that the function's
/// blocks must stay as they are.
pub fn names_blocks(func: &Function) -> bool {
    let mut insts = func
        .layout
        .blocks()
        .flat_map(|block| func.layout.block_insts(block));
    !func.dfg.exception_tables.is_empty()
        && insts.any(|inst| {
            matches!(
                func.dfg.insts[inst],
                InstructionData::ExceptionHandlerAddress { .. }
            )
        })
}
