//! Tables on the tags of small enums are slower than the comparisons that they stand for.
//!
//! ```text
//!                                                 v1 = icmp eq v0, 0
//! br_table v0, block3, [block1, block2]    =>     brif v1, block1, block4
//!                                             block4:
//!                                                 v2 = icmp eq v0, 1
//!                                                 brif v2, block2, block3
//! ```
//!
//! Each index still leads where it did. It is one walk over the branches.

use super::branches::simplify_branch;
use crate::analysis::cache::Changed;
use crate::ir::edges::names_blocks;
use crate::report::Transform;
use crate::slots::context::Context;
use cranelift_codegen::ir::Opcode;

pub fn expand_small_tables(cx: &mut Context) -> Changed {
    let (func, stats) = (&mut *cx.func, &mut cx.report.stats);
    if func.dfg.jump_tables.is_empty() || cx.setting.options.promote_only || names_blocks(func) {
        return Changed::Nothing;
    }
    let graph = cx.cache.graph(func);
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
    Changed::Graph.when(changed)
}
