//! Cranelift lays out the second target of a `brif` first. Where that leaves a loop, the rest of the
//! loop comes after all that follows it, and each trip takes one more jump. So the test is turned round:
//!
//! ```text
//! v2 = icmp slt v0, v1                 v3 = icmp sge v0, v1
//! brif v2, body, exit          =>      brif v3, exit, body
//! ```
//!
//! All versions need this. It is one look at each block.

use crate::analysis::cache::Flow;
use crate::ir::constant::literal;
use crate::ir::edit::before;
use crate::ir::walk::resolved;
use core::iter::successors;
use cranelift_codegen::ir::condcodes::{CondCode, IntCC};
use cranelift_codegen::ir::{
    DataFlowGraph, Function, Inst, InstBuilder, InstructionData, Opcode, Value, types,
};

/// How far a test is followed through extensions and comparisons with zero.
const MOST_WRAPPERS: usize = 6;

pub fn turn_exits(
    func: &mut Function,
    Flow {
        graph, frequencies, ..
    }: Flow,
) {
    let loops = |node| frequencies.loops_around(graph, node);
    for node in graph.nodes() {
        let branch = graph.terminator(node);
        let stays = |to| loops(to).take(2).any(|it| Some(it) == loops(node).next());
        if let [on, off] = graph.successors(node)
            && node < on.node.min(off.node)
            && stays(on.node)
            && !stays(off.node)
            // Cold blocks go last anyway.
            && !frequencies.is_cold(off.node)
            && let InstructionData::Brif { arg, blocks: [first, second], .. } = func.dfg.insts[branch]
            && let Some(arg) = opposite(func, branch, arg)
        {
            func.dfg.insts[branch] = InstructionData::Brif {
                opcode: Opcode::Brif,
                arg,
                blocks: [second, first],
            };
        }
    }
}

/// A value that is zero just when `test` is not, if every backend has one that costs no more.
fn opposite(func: &mut Function, branch: Inst, test: Value) -> Option<Value> {
    let dfg = &func.dfg;
    let tests = successors(Some(resolved(dfg, test)), |&it| same_test(dfg, it));
    let test = tests.take(MOST_WRAPPERS).last()?;
    match dfg.value_def(test).inst().map(|it| dfg.insts[it]) {
        Some(InstructionData::IntCompare {
            cond, args: [x, y], ..
        }) if same_test(dfg, test).is_none() => {
            Some(before(func, branch).ins().icmp(cond.complement(), x, y))
        }
        Some(data) if !is_computed_anyway(data.opcode()) => None,
        _ if dfg.value_type(test) == types::I128 => None,
        _ => Some(before(func, branch).ins().icmp_imm_u(IntCC::Equal, test, 0)),
    }
}

/// The operand that is zero just when `test` is.
fn same_test(dfg: &DataFlowGraph, test: Value) -> Option<Value> {
    match dfg.insts[dfg.value_def(test).inst()?] {
        InstructionData::Unary {
            opcode: Opcode::Uextend | Opcode::Sextend,
            arg,
        } => Some(resolved(dfg, arg)),
        InstructionData::IntCompare {
            cond: IntCC::NotEqual,
            args: [x, y],
            ..
        } if literal(dfg, resolved(dfg, y)) == Some(0) => Some(resolved(dfg, x)),
        _ => None,
    }
}

/// A branch takes in or sees through most other instructions, and a comparison with zero does not.
fn is_computed_anyway(opcode: Opcode) -> bool {
    use Opcode::{Band, Bor, Bxor, Iadd, Isub, Ushr};
    opcode.can_load()
        || opcode.is_call()
        || matches!(opcode, Band | Bor | Bxor | Iadd | Isub | Ushr)
}
