//! The search for smaller functions.

use super::cost::{cost, is_constant};
use super::edit::{Edit, instructions};
use super::tidy::{self, remove_dead_code, successors};
use cranelift_codegen::ir::{Function, Inst};
use std::time::{Duration, Instant};

/// Gives the edit of one kind for an instruction, if there is one.
type Kind = fn(&Function, Inst) -> Option<Edit>;

/// Those that remove most come first.
const KINDS: [Kind; 6] = [
    |func, inst| (!successors(func, inst).is_empty()).then_some(Edit::Return(inst)),
    |func, inst| (successors(func, inst).len() > 1).then_some(Edit::TakeEdge(inst, 0)),
    |func, inst| (successors(func, inst).len() > 1).then_some(Edit::Remove(inst)),
    |func, inst| {
        let opcode = func.dfg.insts[inst].opcode();
        let has_effect = opcode.can_store() || opcode.can_load() || opcode.is_call();
        has_effect.then_some(Edit::Remove(inst))
    },
    |func, inst| {
        let opcode = func.dfg.insts[inst].opcode();
        (!opcode.is_terminator() && !defines_constant(func, inst)).then_some(Edit::Remove(inst))
    },
    |func, inst| (func.dfg.insts[inst].load_store_offset()).map(|_| Edit::PlainFlags(inst)),
];

/// The smallest functions found within `time` for which `still_fails` holds. The first function
/// stays, and stays first.
///
/// `still_fails` may get functions that do not verify. It may mend them, in ways that keep them
/// smaller.
pub fn reduce(
    functions: Vec<Function>,
    time: Duration,
    still_fails: impl FnMut(&mut Vec<Function>) -> bool,
) -> Vec<Function> {
    let mut reducer = Reducer {
        cost: cost(&functions),
        best: functions,
        still_fails,
        deadline: Instant::now() + time,
    };
    loop {
        let before = reducer.cost;
        reducer.remove_functions();
        for index in 0..reducer.best.len() {
            for kind in KINDS {
                reducer.edit_runs(index, kind);
            }
            reducer.edit_each(index);
            for tidy in tidy::STEPS {
                reducer.attempt(|functions| tidy(&mut functions[index]));
            }
        }
        if reducer.cost == before {
            return reducer.best;
        }
    }
}

struct Reducer<F> {
    best: Vec<Function>,
    cost: usize,
    still_fails: F,
    deadline: Instant,
}

/// Lengths from `count` down to 1.
fn halving(count: usize) -> impl Iterator<Item = usize> {
    std::iter::successors(Some(count), |len| Some(len / 2)).take_while(|&len| len > 0)
}

impl<F: FnMut(&mut Vec<Function>) -> bool> Reducer<F> {
    fn attempt(&mut self, change: impl FnOnce(&mut Vec<Function>)) {
        if Instant::now() > self.deadline {
            return;
        }
        let mut functions = self.best.clone();
        change(&mut functions);
        if cost(&functions) < self.cost
            && (self.still_fails)(&mut functions)
            && cost(&functions) < self.cost
        {
            (self.cost, self.best) = (cost(&functions), functions);
        }
    }

    fn attempt_edits(&mut self, index: usize, edits: &[Edit]) {
        let layout = &self.best[index].layout;
        if edits.iter().any(|e| layout.inst_block(e.inst()).is_some()) {
            self.attempt(|functions| {
                let func = &mut functions[index];
                edits.iter().rev().for_each(|edit| edit.apply(func));
                remove_dead_code(func);
            });
        }
    }

    fn remove_functions(&mut self) {
        for len in halving(self.best.len() - 1) {
            for start in (1..self.best.len()).step_by(len).rev() {
                let end = self.best.len().min(start + len);
                self.attempt(|functions| drop(functions.drain(start..end)));
            }
        }
    }

    fn edit_runs(&mut self, index: usize, kind: Kind) {
        let edits = |func: &Function| -> Vec<Edit> {
            instructions(func).filter_map(|i| kind(func, i)).collect()
        };
        for len in halving(edits(&self.best[index]).len()) {
            // From the end, so that uses go before their definitions.
            for run in edits(&self.best[index]).rchunks(len) {
                self.attempt_edits(index, run);
            }
        }
    }

    fn edit_each(&mut self, index: usize) {
        let insts: Vec<Inst> = instructions(&self.best[index]).collect();
        for &inst in insts.iter().rev() {
            for edit in small_edits(&self.best[index], inst) {
                self.attempt_edits(index, &[edit]);
            }
        }
    }
}

fn defines_constant(func: &Function, inst: Inst) -> bool {
    matches!(func.dfg.inst_results(inst), &[result] if is_constant(func, result))
}

fn small_edits(func: &Function, inst: Inst) -> Vec<Edit> {
    if func.layout.inst_block(inst).is_none() {
        return Vec::new();
    }
    let dfg = &func.dfg;
    let result = dfg.inst_results(inst).first().copied();
    let edges = 1..successors(func, inst).len();
    let mut edits: Vec<Edit> = edges.map(|edge| Edit::TakeEdge(inst, edge)).collect();
    for (index, &arg) in dfg.inst_args(inst).iter().enumerate() {
        // Where a constant would be folded, and the failure with it, an operand is not.
        if result.is_some_and(|result| dfg.value_type(result) == dfg.value_type(arg)) {
            edits.push(Edit::Bypass(inst, index));
        }
        edits.extend((!is_constant(func, arg)).then_some(Edit::ZeroArgument(inst, index)));
    }
    edits
}
