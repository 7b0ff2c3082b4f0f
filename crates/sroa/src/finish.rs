//! Two idioms of aggregates that Cranelift lowers poorly, and that stand out once the loads and
//! stores around them are gone: calls that copy a few words, and tables on the tags of small enums.

use crate::graph::Graph;
use crate::plan::{LONGEST_INLINE_COPY, Plan};
use crate::rewrite::replace_result;
use crate::simplify::branches;
use crate::target::{Target, int_type};
use crate::uses::Uses;
use crate::{Stats, Transform};
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::{Function, Inst, InstBuilder, MemFlagsData, Opcode, types};
use smallvec::SmallVec;

/// Turns short copies that stay in memory into moves, outside cold blocks.
pub fn expand_short_copies(
    func: &mut Function,
    target: Target,
    uses: &Uses,
    plan: &Plan,
    stats: &mut Stats,
) {
    // Elsewhere, unaligned accesses may be slower than the call. The call also orders regions.
    if !target.has_lanes || func.dfg.alias_regions.len() > 0 {
        return;
    }
    for &(inst, len) in &uses.copies {
        let is_warm = func
            .layout
            .inst_block(inst)
            .is_some_and(|b| !func.is_effectively_cold(b));
        let is_free = |&arg| {
            uses.fact(func, arg)
                .slot()
                .is_none_or(|s| plan.slots[s].editable)
        };
        if len <= LONGEST_INLINE_COPY && is_warm && func.dfg.inst_args(inst).iter().all(is_free) {
            stats.record(Transform::ShortCopy);
            expand(func, inst, len);
        }
    }
}

/// All loads come before all stores, since the two sides may overlap.
fn expand(func: &mut Function, call: Inst, len: u32) {
    let (to, from) = (func.dfg.inst_args(call)[0], func.dfg.inst_args(call)[1]);
    let flags = MemFlagsData::new().with_notrap();
    let mut pos = FuncCursor::new(func).at_inst(call);
    pos.use_srcloc(call);
    let mut words = SmallVec::<[_; 8]>::new();
    let mut offset = 0;
    while offset < len {
        let ty = match len - offset {
            16.. => types::I8X16,
            rest => int_type(1 << rest.ilog2()),
        };
        words.push((
            pos.ins().load(ty, flags, from, offset as i32),
            offset as i32,
        ));
        offset += ty.bytes();
    }
    for (word, offset) in words {
        pos.ins().store(flags, word, to, offset);
    }
    if func.dfg.has_results(call) {
        replace_result(func, call, to);
    }
    func.layout.remove_inst(call);
}

/// Turns tables of a few entries into comparisons. After this, `graph` is out of date.
pub fn expand_small_tables(func: &mut Function, graph: &Graph, stats: &mut Stats) {
    let is_table = |func: &Function, inst| func.dfg.insts[inst].opcode() == Opcode::BrTable;
    if func.dfg.jump_tables.is_empty() {
        return;
    }
    for branch in graph.nodes().map(|node| graph.terminator(node)) {
        // The test of a tag's range comes just before its table, so other branches count too.
        let was_table = is_table(func, branch);
        branches::simplify(func, branch);
        if was_table && !is_table(func, branch) {
            stats.record(Transform::SmallTable);
        }
    }
}
