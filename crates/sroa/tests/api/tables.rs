//! A frontend may give two branches one table. CLIF text cannot say so.

use crate::support::*;
use cranelift_codegen::ir::{BlockArg, Function, Inst, Opcode, Value};
use cranelift_sroa::Options;

/// block1 and block2 store v1 and v2, and each then ends in `branch`, which goes to block3.
fn twice(branch: &str) -> Function {
    parse(&format!(
        "function %twice(i32, i64, i64) -> i64 system_v {{
            ss0 = explicit_slot 8
            sig0 = () system_v
            fn0 = %unknown sig0

        block0(v0: i32, v1: i64, v2: i64):
            v3 = stack_addr.i64 ss0
            brif v0, block1, block2

        block1:
            store notrap v1, v3
            {branch}

        block2:
            store notrap v2, v3
            {branch}

        block3:
            v4 = load.i64 notrap v3
            return v4

        block4:
            return v1
        }}"
    ))
}

/// The arguments on each edge from `branch` to block3.
fn arguments(func: &Function, branch: Inst) -> Vec<Vec<BlockArg>> {
    let dfg = &func.dfg;
    let edges = dfg.insts[branch].branch_destination(&dfg.jump_tables, &dfg.exception_tables);
    (edges.iter())
        .filter(|edge| edge.block(&dfg.value_lists) == block(3))
        .map(|edge| edge.args(&dfg.value_lists).collect())
        .collect()
}

/// Makes the second branch a bitwise copy of the first, and checks what each passes after the pass.
fn check_shared(branch: &str, opcode: Opcode, edges: usize) {
    let mut func = twice(branch);
    let branches = find(&func, opcode);
    func.dfg.insts[branches[1]] = func.dfg.insts[branches[0]];
    run(&mut func, Options::default());
    assert_eq!(sizes(&func), [0]);
    let passes = |value: Value| vec![vec![BlockArg::Value(value)]; edges];
    assert_eq!(arguments(&func, branches[0]), passes(value(1)));
    assert_eq!(arguments(&func, branches[1]), passes(value(2)));
}

#[test]
fn branches_that_share_a_jump_table_pass_their_own_values() {
    let branch = "br_table v0, block3, [block4, block3, block4, block3, block4]";
    check_shared(branch, Opcode::BrTable, 3);
}

#[test]
fn calls_that_share_an_exception_table_pass_their_own_values() {
    let branch = "try_call fn0(), sig0, block3, [ default: block3 ]";
    check_shared(branch, Opcode::TryCall, 2);
}

#[test]
fn jumps_that_share_their_arguments_pass_their_own_values() {
    check_shared("jump block3", Opcode::Jump, 1);
}
