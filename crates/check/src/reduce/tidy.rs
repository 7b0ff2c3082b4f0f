//! Changes that make a function shorter and keep its meaning.

use super::edit::instructions;
use cranelift_codegen::dominator_tree::DominatorTree;
use cranelift_codegen::flowgraph::ControlFlowGraph;
use cranelift_codegen::ir::{Block, Function, Inst, InstructionData, StackSlotData, Value};
use std::collections::HashSet;

/// A failure may depend on what any of these removes, so each is tried on its own.
pub(super) const STEPS: [fn(&mut Function); 6] = [
    remove_dead_code,
    merge_blocks,
    remove_dead_params,
    empty_unused_slots,
    |func| func.srclocs.clear(),
    |func| func.dfg.resolve_all_aliases(),
];

pub(super) fn successors(func: &Function, inst: Inst) -> Vec<Block> {
    let dfg = &func.dfg;
    let edges = dfg.insts[inst].branch_destination(&dfg.jump_tables, &dfg.exception_tables);
    edges
        .iter()
        .map(|edge| edge.block(&dfg.value_lists))
        .collect()
}

fn used_values(func: &Function) -> HashSet<Value> {
    instructions(func)
        .flat_map(|inst| func.dfg.inst_values(inst))
        .map(|value| func.dfg.resolve_aliases(value))
        .collect()
}

/// Removes unreachable blocks, and arithmetic whose results are unused.
pub fn remove_dead_code(func: &mut Function) {
    let domtree = DominatorTree::with_function(func, &ControlFlowGraph::with_function(func));
    let unreachable: Vec<Block> = func
        .layout
        .blocks()
        .filter(|&block| !domtree.is_reachable(block))
        .collect();
    for block in unreachable {
        func.layout.remove_block_and_insts(block);
    }
    clear_unused_tables(func);
    loop {
        let used = used_values(func);
        let is_dead = |&inst: &Inst| {
            let (opcode, results) = (func.dfg.insts[inst].opcode(), func.dfg.inst_results(inst));
            let is_pure = !(results.is_empty() || opcode.can_load() || opcode.is_call());
            is_pure && !results.iter().any(|result| used.contains(result))
        };
        let dead: Vec<Inst> = instructions(func).filter(is_dead).collect();
        if dead.is_empty() {
            return;
        }
        dead.into_iter()
            .for_each(|inst| func.layout.remove_inst(inst));
    }
}

/// The verifier checks the blocks of tables that no instruction uses.
fn clear_unused_tables(func: &mut Function) {
    let (mut jump_tables, mut exception_tables) = (HashSet::new(), HashSet::new());
    for inst in instructions(func) {
        if let InstructionData::BranchTable { table, .. } = func.dfg.insts[inst] {
            jump_tables.insert(table);
        }
        exception_tables.extend(func.dfg.insts[inst].exception_table());
    }
    let dfg = &mut func.dfg;
    (dfg.jump_tables.iter_mut())
        .filter(|(table, _)| !jump_tables.contains(table))
        .for_each(|(_, data)| data.clear());
    (dfg.exception_tables.iter_mut())
        .filter(|(table, _)| !exception_tables.contains(table))
        .for_each(|(_, data)| data.clear());
}

/// Appends each block that is entered by one `jump` to the block of that jump.
fn merge_blocks(func: &mut Function) {
    let branches: Vec<Inst> = func
        .layout
        .blocks()
        .filter_map(|block| func.layout.last_inst(block))
        .collect();
    let entered: Vec<Block> = branches
        .iter()
        .flat_map(|&inst| successors(func, inst))
        .collect();
    for jump in branches {
        let InstructionData::Jump { destination, .. } = func.dfg.insts[jump] else {
            continue;
        };
        let block = destination.block(&func.dfg.value_lists);
        if entered.iter().filter(|&&other| other == block).count() > 1
            || func.layout.inst_block(jump) == Some(block)
        {
            continue;
        }
        let args: Vec<Value> = func.dfg.inst_values(jump).collect();
        let params = func.dfg.block_params(block).to_vec();
        func.dfg.detach_block_params(block);
        params
            .into_iter()
            .zip(args)
            .for_each(|(param, arg)| func.dfg.change_to_alias(param, arg));
        while let Some(inst) = func.layout.first_inst(block) {
            func.layout.remove_inst(inst);
            func.layout.insert_inst(inst, jump);
        }
        func.layout.remove_inst(jump);
        func.layout.remove_block(block);
    }
}

fn remove_dead_params(func: &mut Function) {
    let used = used_values(func);
    let branches: Vec<Inst> = func
        .layout
        .blocks()
        .filter_map(|block| func.layout.last_inst(block))
        .collect();
    for block in func.layout.blocks().skip(1).collect::<Vec<_>>() {
        let dfg = &mut func.dfg;
        while let Some(index) = dfg
            .block_params(block)
            .iter()
            .position(|param| !used.contains(param))
        {
            let count = dfg.num_block_params(block);
            dfg.remove_block_param(dfg.block_params(block)[index]);
            for &branch in &branches {
                for edge in dfg.insts[branch]
                    .branch_destination_mut(&mut dfg.jump_tables, &mut dfg.exception_tables)
                {
                    // A table that two branches share must lose the argument only once.
                    if edge.block(&dfg.value_lists) == block && edge.len(&dfg.value_lists) == count
                    {
                        edge.remove(index, &mut dfg.value_lists);
                    }
                }
            }
        }
    }
}

fn empty_unused_slots(func: &mut Function) {
    let used: HashSet<_> = instructions(func)
        .filter_map(|inst| func.dfg.insts[inst].stack_slot())
        .collect();
    for (slot, data) in &mut func.sized_stack_slots {
        if !used.contains(&slot) {
            *data = StackSlotData::new(data.kind, 0, 0);
        }
    }
}
