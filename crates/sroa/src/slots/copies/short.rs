//! Calls that copy a few words stand out once the loads and stores around them are gone.

use crate::analysis::uses::table::Uses;
use crate::ir::edit::replace_result;
use crate::ir::memory::{LONGEST_INLINE_COPY, plain_flags};
use crate::ir::target::{Target, int_type};
use crate::report::{Stats, Transform};
use crate::slots::plan::parts::Plan;
use core::iter::successors;
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::{Block, Function, Inst, InstBuilder, types};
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
    let is_free = |&arg| {
        let slot = uses.fact(func, arg).slot();
        slot.is_none_or(|slot| plan.slots[slot].editable)
    };
    let short = uses.copies.iter().filter_map(|&(inst, len)| {
        let block = func.layout.inst_block(inst)?;
        let is_short = len <= LONGEST_INLINE_COPY && !func.is_effectively_cold(block);
        (is_short && func.dfg.inst_args(inst).iter().all(is_free)).then_some((block, inst, len))
    });
    let short: SmallVec<[_; 8]> = short.collect();

    // Cranelift renumbers a block whenever its middle gets crowded, so each is built again from
    // its first copy on.
    for copies in short.chunk_by(|a, b| a.0 == b.0) {
        let (block, first, _) = copies[0];
        let rest = successors(Some(first), |&inst| func.layout.next_inst(inst));
        let rest: SmallVec<[_; 32]> = rest.collect();
        for &inst in &rest {
            func.layout.remove_inst(inst);
        }
        let mut copies = copies.iter().peekable();
        for inst in rest {
            if let Some(&(_, _, len)) = copies.next_if(|copy| copy.1 == inst) {
                stats.record(Transform::ShortCopy);
                append_moves(func, block, inst, len);
            } else {
                func.layout.append_inst(inst, block);
            }
        }
    }
}

/// All loads come before all stores, since the two sides may overlap.
fn append_moves(func: &mut Function, block: Block, call: Inst, len: u32) {
    let (to, from) = (func.dfg.inst_args(call)[0], func.dfg.inst_args(call)[1]);
    let flags = plain_flags();
    let mut pos = FuncCursor::new(func).at_bottom(block);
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
}
