//! Calls that copy a few words stand out once the loads and stores around them are gone.
//!
//! ```text
//!                                   v2 = load.i8x16 notrap v1
//! call memcpy(v0, v1, 24)    =>     v3 = load.i64 notrap v1+16
//!                                   store notrap v2, v0
//!                                   store notrap v3, v0+16
//! ```
//!
//! The moves touch the bytes that the call did, and claim no alignment. It is one walk.

use crate::analysis::cache::{Changed, Flow};
use crate::analysis::uses::table::Setting;

use crate::ir::constant::evaluate;
use crate::ir::edit::replace_result;
use crate::ir::libc::{Known, classify, is_watched};
use crate::ir::memory::{LONGEST_INLINE_COPY, moves, plain_flags};

use crate::report::Transform;
use crate::slots::context::Context;
use core::iter::successors;
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::entity::EntitySet;
use cranelift_codegen::ir::{Block, FuncRef, Function, Inst, InstBuilder, InstructionData, Opcode};
use smallvec::SmallVec;

/// How many instructions are looked through for a length.
const DEPTH: u32 = 4;

/// Turns short copies that stay in memory into moves, outside cold blocks.
pub fn expand_short_copies(cx: &mut Context) -> Changed {
    let has_pinned_slot = cx.keeps_loads();
    let (func, stats) = (&mut *cx.func, &mut cx.report.stats);
    let Setting {
        target,
        options,
        callees,
    } = cx.setting;
    // Elsewhere, unaligned accesses may be slower than the call.
    if !target.has_lanes || options.promote_only || has_pinned_slot {
        return Changed::Nothing;
    }
    let is_copy =
        |&callee: &FuncRef| classify(func, callee, target.pointer, callees) == Known::Copy;
    let copiers: EntitySet<FuncRef> = {
        let mut set = EntitySet::new();
        set.extend(func.dfg.ext_funcs.keys().filter(is_copy));
        set
    };
    if copiers.is_empty() {
        return Changed::Nothing;
    }
    let Flow {
        graph, frequencies, ..
    } = cx.cache.flow(func);
    let mut short = SmallVec::<[_; 8]>::new();
    for node in graph.nodes().filter(|&node| !frequencies.is_cold(node)) {
        for inst in func.layout.block_insts(graph.block(node)) {
            if let InstructionData::Call {
                opcode: Opcode::Call,
                func_ref,
                ..
            } = func.dfg.insts[inst]
                && copiers.contains(func_ref)
                && let &[_, _, len] = func.dfg.inst_args(inst)
                && let Some(len @ 1..) = evaluate(&func.dfg, len, DEPTH)
                && len <= LONGEST_INLINE_COPY.into()
                && !is_watched(func, inst)
                && cx.limit.take()
            {
                short.push((graph.block(node), inst, len as u32));
            }
        }
    }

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
    Changed::Instructions.when(!short.is_empty())
}

/// All loads come before all stores, since the two sides may overlap.
fn append_moves(func: &mut Function, block: Block, call: Inst, len: u32) {
    let (to, from) = (func.dfg.inst_args(call)[0], func.dfg.inst_args(call)[1]);
    let flags = plain_flags();
    let mut pos = FuncCursor::new(func).at_bottom(block);
    pos.use_srcloc(call);
    let load = |(offset, ty)| {
        (
            pos.ins().load(ty, flags, from, offset as i32),
            offset as i32,
        )
    };
    let words: SmallVec<[_; 8]> = moves(len).map(load).collect();
    for (word, offset) in words {
        pos.ins().store(flags, word, to, offset);
    }
    if func.dfg.has_results(call) {
        replace_result(func, call, to);
    }
}
