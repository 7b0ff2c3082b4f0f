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
use crate::ir::edit::before;
use crate::ir::walk::resolved;
use cranelift_codegen::ir::condcodes::{CondCode, IntCC};
use cranelift_codegen::ir::{Function, Inst, InstBuilder, InstructionData, Opcode, Value, types};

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
    match dfg
        .value_def(resolved(dfg, test))
        .inst()
        .map(|it| dfg.insts[it])
    {
        Some(InstructionData::IntCompare {
            cond, args: [x, y], ..
        }) => Some(before(func, branch).ins().icmp(cond.complement(), x, y)),
        Some(InstructionData::FloatCompare { .. }) => None,
        _ if dfg.value_type(test) == types::I128 => None,
        _ => Some(before(func, branch).ins().icmp_imm_u(IntCC::Equal, test, 0)),
    }
}
