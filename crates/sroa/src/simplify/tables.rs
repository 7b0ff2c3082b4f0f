//! Tables on the tags of small enums.

use super::branches::simplify_branch;
use crate::analysis::graph::Graph;
use crate::report::{Stats, Transform};
use cranelift_codegen::ir::{Function, Opcode};

/// Turns tables of a few entries into comparisons. Tells whether `graph` is now out of date.
pub fn expand_small_tables(func: &mut Function, graph: &Graph, stats: &mut Stats) -> bool {
    if func.dfg.jump_tables.is_empty() {
        return false;
    }
    let mut changed = false;
    for branch in graph.nodes().map(|node| graph.terminator(node)) {
        // The test of a tag's range comes just before its table, so other branches count too.
        let old = func.dfg.insts[branch];
        simplify_branch(func, branch);
        let new = func.dfg.insts[branch];
        changed |= old != new;
        if old.opcode() == Opcode::BrTable && new.opcode() != Opcode::BrTable {
            stats.record(Transform::SmallTable);
        }
    }
    changed
}
