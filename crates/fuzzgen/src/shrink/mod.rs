//! Makes a failing case small.
//!
//! Each step simplifies the CLIF itself. The model then removes whatever has become undefined, so
//! a shrunk case never fails for a reason of the shrinker's making.

mod tidy;

pub(crate) use tidy::remove_dead_code;

use crate::case::Case;
use crate::edit::{Edit, instructions};
use crate::model;
use crate::target::Target;
use cranelift_codegen::ir::{Function, Inst, MemFlagsData, Opcode, Value};
use cranelift_sroa::Options;
use std::time::{Duration, Instant};
use tidy::successors;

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
            for tidy in tidy::STEPS {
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
        let mut operands = instructions(func).flat_map(|inst| func.dfg.inst_values(inst));
        cost += usize::from(operands.any(|value| func.dfg.value_is_alias(value)));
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
            cost += 2
                + operands.sum::<usize>()
                + 2 * successors(func, inst).len()
                + usize::from(has_flags);
        }
    }
    cost
}
