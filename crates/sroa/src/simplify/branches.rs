//! Cheaper branches on the tags of enums, once those are in registers.

use super::carries::pass_carry;
use crate::ir::constant::{fold_inst, literal, taken_edge, upper_bound};
use crate::ir::edges::destinations;
use crate::ir::edit::before;
use cranelift_codegen::cursor::Cursor;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{BlockCall, DataFlowGraph, Function, Inst, InstBuilder};
use cranelift_codegen::ir::{InstructionData, Opcode, Value, types};
use smallvec::SmallVec;

/// How far back from a branch its condition is looked for.
const DEPTH: usize = 6;
/// Tables of up to so many entries are slower than comparisons.
const SMALL_TABLE: usize = 3;

pub fn make_jump(func: &mut Function, branch: Inst, edge: usize) {
    if func.dfg.insts[branch].opcode() != Opcode::Jump {
        let destination = fresh_edge(func, branch, edge);
        func.dfg.insts[branch] = InstructionData::Jump {
            opcode: Opcode::Jump,
            destination,
        };
    }
}

fn fresh_edge(func: &mut Function, branch: Inst, edge: usize) -> BlockCall {
    let call = destinations(func, branch)[edge];
    call.deep_clone(&mut func.dfg.value_lists)
}

pub fn simplify_branch(func: &mut Function, branch: Inst) {
    let (InstructionData::Brif { arg, .. } | InstructionData::BranchTable { arg, .. }) =
        func.dfg.insts[branch]
    else {
        return;
    };
    match two_ways(&func.dfg, branch, arg) {
        Some((_, [then, other])) if then == other => make_jump(func, branch, then),
        Some((arg, edges)) => {
            let blocks = edges.map(|edge| fresh_edge(func, branch, edge));
            func.dfg.insts[branch] = InstructionData::Brif {
                opcode: Opcode::Brif,
                arg,
                blocks,
            };
        }
        None if func.dfg.insts[branch].opcode() == Opcode::BrTable => {
            expand_small_table(func, branch, arg)
        }
        None => _ = pass_carry(func, branch),
    }
}

/// If what `branch` tests is computed from one earlier condition and constants alone: that
/// condition, and the edges that are taken when it holds and when it does not.
fn two_ways(dfg: &DataFlowGraph, branch: Inst, mut value: Value) -> Option<(Value, [usize; 2])> {
    let mut chain = SmallVec::<[Inst; DEPTH]>::new();
    let mut best = None;
    while let Some(inst) = dfg.value_def(value).inst().filter(|_| chain.len() < DEPTH) {
        let data = &dfg.insts[inst];
        let args = data.arguments(&dfg.value_lists);
        let outcomes = match (data.opcode(), args) {
            (Opcode::Select, &[condition, x, y]) => literal(dfg, x)
                .zip(literal(dfg, y))
                .map(|(x, y)| (condition, [x, y])),
            (Opcode::Icmp | Opcode::Fcmp, _)
                if dfg.value_type(value) == types::I8 && !chain.is_empty() =>
            {
                Some((value, [1, 0]))
            }
            (opcode, _) if opcode.can_load() || opcode.is_call() => break,
            _ => None,
        };
        if let Some((condition, outcomes)) = outcomes {
            let [Some(then), Some(other)] = outcomes.map(|bits| follow(dfg, branch, &chain, bits))
            else {
                break;
            };
            best = Some((condition, [then, other]));
        }
        let mut unknown = args.iter().filter(|&&arg| literal(dfg, arg).is_none());
        let (Some(&arg), None) = (unknown.next(), unknown.next()) else {
            break;
        };
        chain.push(inst);
        value = arg;
    }
    best
}

/// The edge that is taken if the one unknown operand of the last of `chain` is `bits`.
fn follow(dfg: &DataFlowGraph, branch: Inst, chain: &[Inst], bits: i64) -> Option<usize> {
    let step = |bits, &inst| fold_inst(dfg, inst, |arg| literal(dfg, arg).or(Some(bits)));
    let bits = chain.iter().rev().try_fold(bits, step)?;
    taken_edge(dfg, branch, |_| Some(bits))
}

fn expand_small_table(func: &mut Function, branch: Inst, index: Value) {
    let entries = destinations(func, branch).len() - 1;
    // The cases to test, and the edge that is left after them.
    let (cases, last) = match upper_bound(&func.dfg, index) {
        Some(bound) if (bound as usize) < entries => (bound as usize, bound as usize + 1),
        _ => (entries, 0),
    };
    if cases > SMALL_TABLE {
        return;
    }
    let mut pos = before(func, branch);
    for case in 0..cases {
        let block = pos.current_block().expect("the branch is in the layout");
        let rest = pos.func.dfg.make_block();
        let call = destinations(pos.func, branch)[case + 1];
        let pool = &pos.func.dfg.value_lists;
        let (target, args) = (
            call.block(pool),
            call.args(pool).collect::<SmallVec<[_; 8]>>(),
        );
        let is_case = pos.ins().icmp_imm_u(IntCC::Equal, index, case as i64);
        pos.ins().brif(is_case, target, &args, rest, &[]);
        pos.func.layout.split_block(rest, branch);
        if pos.func.layout.is_cold(block) {
            pos.func.layout.set_cold(rest);
        }
    }
    make_jump(func, branch, last);
}
