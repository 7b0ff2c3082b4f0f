//! Makes a failing case small.
//!
//! Each step simplifies the CLIF itself. The model then removes whatever has become undefined, so
//! a shrunk case never fails for a reason of the shrinker's making.

use crate::case::Case;
use crate::edit::Edit;
use crate::model;
use crate::target::Target;
use cranelift_codegen::dominator_tree::DominatorTree;
use cranelift_codegen::flowgraph::ControlFlowGraph;
use cranelift_codegen::ir::{
    Block, Function, Inst, InstructionData, MemFlagsData, Opcode, StackSlotData, Value,
};
use cranelift_sroa::Options;
use std::collections::HashSet;
use std::time::{Duration, Instant};

const TIME_LIMIT: Duration = Duration::from_secs(40);

/// The smallest case found for which `still_fails` holds.
pub(crate) fn shrink(case: Case, target: &Target, still_fails: impl FnMut(&Case) -> bool) -> Case {
    let mut shrinker = Shrinker {
        best: case,
        target,
        still_fails,
        deadline: Instant::now() + TIME_LIMIT,
    };
    loop {
        let before = cost(&shrinker.best);
        shrinker.simplify_settings();
        for index in 0..shrinker.best.functions.len() {
            shrinker.remove_runs(index);
            shrinker.edit_each(index);
            for tidy in [
                remove_dead_code,
                merge_blocks,
                remove_dead_params,
                empty_unused_slots,
                clear_source_locations,
            ] {
                shrinker.attempt(|case| tidy(&mut case.functions[index]));
            }
        }
        if cost(&shrinker.best) == before {
            return shrinker.best;
        }
    }
}

struct Shrinker<'a, F> {
    best: Case,
    target: &'a Target,
    still_fails: F,
    deadline: Instant,
}

impl<F: FnMut(&Case) -> bool> Shrinker<'_, F> {
    fn attempt(&mut self, change: impl FnOnce(&mut Case)) {
        if Instant::now() > self.deadline {
            return;
        }
        let mut case = self.best.clone();
        change(&mut case);
        if let Some(case) = model::settle(case, self.target)
            && cost(&case) < cost(&self.best)
            && (self.still_fails)(&case)
        {
            self.best = case;
        }
    }

    fn attempt_edits(&mut self, index: usize, edits: impl IntoIterator<Item = Edit>) {
        self.attempt(|case| {
            let func = &mut case.functions[index];
            edits.into_iter().for_each(|edit| edit.apply(func));
            remove_dead_code(func);
        });
    }

    fn simplify_settings(&mut self) {
        self.attempt(|case| case.optimize = false);
        self.attempt(|case| case.summaries = false);
        self.attempt(|case| case.inline = false);
        self.attempt(|case| case.options = Options::default());
        for input in self.best.inputs.clone() {
            self.attempt(|case| case.inputs = vec![input]);
        }
    }

    /// Removes ever shorter runs of the instructions that have effects.
    fn remove_runs(&mut self, index: usize) {
        let mut len = instructions(&self.best.functions[index]).count();
        while len > 1 {
            let func = &self.best.functions[index];
            let has_effect = |&inst: &Inst| {
                let opcode = func.dfg.insts[inst].opcode();
                opcode.can_store() || opcode.can_load() || opcode.is_call()
            };
            let insts: Vec<Inst> = instructions(func).filter(has_effect).collect();
            len = len.min(insts.len()).div_ceil(2).max(1);
            for run in insts.rchunks(len) {
                self.attempt_edits(index, run.iter().map(|&inst| Edit::Remove(inst)));
            }
        }
    }

    fn edit_each(&mut self, index: usize) {
        let insts: Vec<Inst> = instructions(&self.best.functions[index]).collect();
        for &inst in insts.iter().rev() {
            for edit in edits(&self.best.functions[index], inst) {
                let func = &self.best.functions[index];
                if func.layout.inst_block(inst).is_some() {
                    self.attempt_edits(index, [edit]);
                }
            }
        }
    }
}

fn instructions(func: &Function) -> impl Iterator<Item = Inst> {
    func.layout
        .blocks()
        .flat_map(|block| func.layout.block_insts(block))
}

fn successors(func: &Function, inst: Inst) -> Vec<Block> {
    let dfg = &func.dfg;
    let edges = dfg.insts[inst].branch_destination(&dfg.jump_tables, &dfg.exception_tables);
    edges
        .iter()
        .map(|edge| edge.block(&dfg.value_lists))
        .collect()
}

fn is_constant(func: &Function, value: Value) -> bool {
    use Opcode::*;
    let opcode = func
        .dfg
        .value_def(value)
        .inst()
        .map(|inst| func.dfg.insts[inst].opcode());
    matches!(
        opcode,
        Some(Iconst | F16const | F32const | F64const | F128const | Vconst)
    )
}

fn edits(func: &Function, inst: Inst) -> Vec<Edit> {
    let dfg = &func.dfg;
    let result = dfg.inst_results(inst).first().copied();
    if func.layout.inst_block(inst).is_none()
        || result.is_some_and(|result| is_constant(func, result))
    {
        return Vec::new();
    }
    let mut edits: Vec<Edit> = (0..successors(func, inst).len())
        .map(|edge| Edit::TakeEdge(inst, edge))
        .collect();
    edits.push(Edit::Remove(inst));
    for (index, &arg) in dfg.inst_args(inst).iter().enumerate() {
        if result.is_some_and(|result| dfg.value_type(result) == dfg.value_type(arg)) {
            edits.push(Edit::Bypass(inst, index));
        }
        edits.extend((!is_constant(func, arg)).then_some(Edit::ZeroArgument(inst, index)));
    }
    edits.extend(
        dfg.insts[inst]
            .load_store_offset()
            .map(|_| Edit::PlainFlags(inst)),
    );
    edits
}

/// Every step that is kept lowers this, so shrinking ends.
fn cost(case: &Case) -> usize {
    let settings = [
        case.optimize,
        case.summaries,
        case.inline,
        case.options != Options::default(),
    ];
    let mut cost = case.inputs.len() + settings.into_iter().filter(|&is_set| is_set).count();
    for func in &case.functions {
        cost += func
            .sized_stack_slots
            .values()
            .filter(|slot| slot.size > 0)
            .count();
        cost += usize::from(!func.srclocs.is_empty());
        cost += func
            .layout
            .blocks()
            .map(|block| func.dfg.num_block_params(block))
            .sum::<usize>();
        for inst in instructions(func) {
            let operands = func
                .dfg
                .inst_values(inst)
                .map(|value| if is_constant(func, value) { 2 } else { 4 });
            let flags = func.dfg.insts[inst].memflags_data(&func.dfg);
            let has_flags = flags.is_some_and(|flags| flags != MemFlagsData::new().with_notrap());
            cost += 1
                + operands.sum::<usize>()
                + 2 * successors(func, inst).len()
                + usize::from(has_flags);
        }
    }
    cost
}

fn used_values(func: &Function) -> HashSet<Value> {
    instructions(func)
        .flat_map(|inst| func.dfg.inst_values(inst))
        .collect()
}

/// Removes unreachable blocks, and arithmetic whose results are unused.
fn remove_dead_code(func: &mut Function) {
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
    func.dfg.resolve_all_aliases();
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
    func.dfg.resolve_all_aliases();
}

fn remove_dead_params(func: &mut Function) {
    func.dfg.resolve_all_aliases();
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

fn clear_source_locations(func: &mut Function) {
    func.srclocs.clear();
}
