//! Two ranges that are swapped through a slot are swapped a piece at a time, through registers.
//!
//! ```text
//! call memcpy(v2, v0, 96)   ; v2 is ss0         v3 = load.i8x16 v0
//! call memcpy(v0, v1, 96)                 =>    v4 = load.i8x16 v1
//! call memcpy(v1, v2, 96)                       store v4, v0
//!                                               store v3, v1      ; and so on, or in a loop
//! ```
//!
//! That gives the same bytes unless the two overlap in part. C forbids that of a `memcpy`, but
//! common libraries treat it as `memmove` does, so a test sends such ranges to a cold loop that
//! does too. Nothing else may happen between the calls, nor look at the slot. It is one walk.

use super::scope::may_move_long_runs;
use crate::analysis::cache::Changed;
use crate::analysis::touches::Touches;
use crate::analysis::uses::access::{Access, Kind};
use crate::analysis::uses::fact::Fact;
use crate::ir::address::split_offset;
use crate::ir::edges::names_blocks;
use crate::ir::edit::{before, replace_result};
use crate::ir::libc::{Known, is_memmove};
use crate::ir::life::has_place;
use crate::ir::memory::{LONGEST_INLINE_COPY, moves, plain_flags};
use crate::report::Transform;
use crate::slots::context::Context;
use alloc::vec::Vec;
use core::iter::successors;
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{Function, Inst, InstBuilder, StackSlot, Value, types};

/// The bytes of one trip round the loop, and the most that are swapped without one.
const STRIDE: u32 = 32;
const LONGEST_UNROLLED: u32 = 4 * STRIDE;

/// How many instructions without effects may stand between two of the calls.
const GAP: usize = 16;

struct Swap {
    slot: StackSlot,
    calls: [Inst; 3],
    len: u32,
    may_overlap: bool,
}

pub fn swap_in_place(cx: &mut Context) -> Changed {
    let (func, setting) = (&mut *cx.func, cx.setting);
    // Elsewhere, unaligned accesses may be slower than the calls.
    if !setting.target.has_lanes || !may_move_long_runs(func, setting.options) {
        return Changed::Nothing;
    }
    let uses = cx.cache.scan(func, setting).uses;
    let input = Touches {
        func,
        uses,
        setting,
    };
    let mut swaps: Vec<Swap> = uses
        .accesses
        .iter()
        .filter_map(|save| find(input, save))
        .collect();
    if swaps.is_empty() || uses.overrun.is_some() || names_blocks(func) {
        return Changed::Nothing;
    }
    let mut mentions = SecondaryMap::<StackSlot, u32>::new();
    for swap in &swaps {
        mentions[swap.slot] += 2;
    }
    swaps.retain(|swap| mentions[swap.slot] == uses.slots[swap.slot].mentions);
    let mut changed = Changed::Nothing;
    // From the end, so that splitting a block moves each instruction once.
    for swap in swaps.iter().rev() {
        // Two swaps may have a call in common.
        if swap
            .calls
            .iter()
            .all(|&call| func.layout.inst_block(call).is_some())
            && cx.limit.take()
        {
            cx.report.stats.record(Transform::Swap);
            changed = changed.max(replace(func, swap));
        }
    }
    changed
}

/// The swap that starts by saving one side with `save`.
fn find(input: Touches, save: &Access) -> Option<Swap> {
    let Touches {
        func,
        uses,
        setting,
    } = input;
    (save.kind == Kind::CopyTo && save.len > LONGEST_INLINE_COPY).then_some(())?;
    let slot = save.slot.expand()?;
    let next = |inst: Inst| {
        let rest = successors(func.layout.next_inst(inst), |&inst| {
            func.layout.next_inst(inst)
        });
        rest.take(GAP)
            .find(|&inst| has_place(&func.dfg.insts[inst]))
    };
    let middle = next(save.inst)?;
    let calls = [save.inst, middle, next(middle)?];
    // A slot's addresses are compared by their facts, and others as sums.
    let place = |address: Value| match uses.fact(func, address) {
        Fact::Exact(slot, offset) => (Ok(slot), offset),
        _ => {
            let (base, offset) = split_offset(&func.dfg, address);
            (Err(base), offset)
        }
    };
    let is_kept = |address: Value| {
        let slot = uses.fact(func, address).slot();
        slot.is_some_and(|slot| setting.options.keeps(slot, &uses.slots[slot]).is_some())
    };
    let [first, second, third] = calls.map(|call| match input.memory_call(call)? {
        (Known::Copy, [to, from, len]) if !is_kept(to) && !is_kept(from) => {
            (uses.fact(func, len) == Fact::Const(save.len.into())).then(|| (place(to), place(from)))
        }
        _ => None,
    });
    let ((spare, a), (to_a, b), (to_b, from_spare)) = (first?, second?, third?);
    let slots = [0, 1].map(|side| uses.fact(func, func.dfg.inst_args(middle)[side]).slot());
    let may_overlap = match slots {
        _ if a.0 == b.0 => a.1.abs_diff(b.1) < save.len.into(),
        [Some(a), Some(b)] => a == b,
        [Some(slot), None] | [None, Some(slot)] => uses.slots[slot].escape.is_some(),
        [None, None] => true,
    };
    // Where an overlap is certain or is provided for, the calls are faster than the cold loop.
    let expects_overlap = may_overlap && (a.0 == b.0 || is_memmove(func, middle, setting.callees));
    let is_swap = (a, b, spare) == (to_a, to_b, from_spare) && !uses.slots[slot].copied_to_itself;
    (is_swap && !expects_overlap && i32::try_from(save.len).is_ok()).then_some(Swap {
        slot,
        calls,
        len: save.len,
        may_overlap,
    })
}

fn replace(func: &mut Function, swap: &Swap) -> Changed {
    let (args, mut last) = (func.dfg.inst_args(swap.calls[1]), swap.calls[2]);
    let (a, b) = (args[0], args[1]);
    let looped = if swap.len > LONGEST_UNROLLED {
        swap.len - swap.len % STRIDE
    } else {
        0
    };
    let mut pos = before(func, last);
    if swap.may_overlap {
        last = divert_overlap(&mut pos, [a, b], swap.len);
        pos.goto_inst(last);
    }
    if looped > 0 {
        let (pointer, head) = (
            pos.func.dfg.value_type(a),
            pos.func.layout.pp_block(last.into()),
        );
        let [body, rest] = [(); 2].map(|()| pos.func.dfg.make_block());
        pos.func.layout.split_block(rest, last);
        pos.func.layout.insert_block(body, rest);
        if pos.func.layout.is_cold(head) {
            pos.func.layout.set_cold(body);
            pos.func.layout.set_cold(rest);
        }
        pos.goto_bottom(head);
        let zero = pos.ins().iconst(pointer, 0);
        pos.ins().jump(body, &[zero.into()]);
        pos.goto_bottom(body);
        let done = pos.func.dfg.append_block_param(body, pointer);
        let sides = [a, b].map(|side| pos.ins().iadd(side, done));
        exchange(&mut pos, sides, 0, STRIDE);
        let done = pos.ins().iadd_imm_u(done, i64::from(STRIDE));
        let is_short = pos
            .ins()
            .icmp_imm_u(IntCC::UnsignedLessThan, done, i64::from(looped));
        pos.ins().brif(is_short, body, &[done.into()], rest, &[]);
        pos.goto_inst(last);
    }
    exchange(&mut pos, [a, b], looped, swap.len - looped);
    for call in swap.calls {
        if func.dfg.has_results(call) {
            replace_result(func, call, func.dfg.inst_args(call)[0]);
        }
        func.layout.remove_inst(call);
    }
    if looped > 0 || swap.may_overlap {
        Changed::Graph
    } else {
        Changed::Instructions
    }
}

/// Swaps the ranges byte by byte if they overlap in part. Gives the end of the other way.
fn divert_overlap(pos: &mut FuncCursor, [a, b]: [Value; 2], len: u32) -> Inst {
    let (pointer, len) = (pos.func.dfg.value_type(a), i64::from(len));
    let (head, next) = (pos.current_block().unwrap(), pos.current_inst().unwrap());
    let [apart, near, bytes, rest] = [(); 4].map(|()| pos.func.dfg.make_block());
    pos.func.layout.split_block(rest, next);
    for block in [apart, near, bytes] {
        pos.func.layout.insert_block(block, rest);
    }
    let is_cold = pos.func.layout.is_cold(head);
    for block in &[near, bytes, apart, rest][..if is_cold { 4 } else { 2 }] {
        pos.func.layout.set_cold(*block);
    }

    pos.goto_bottom(head);
    let distance = pos.ins().isub(a, b);
    let biased = pos.ins().iadd_imm_u(distance, len - 1);
    let is_near = pos
        .ins()
        .icmp_imm_u(IntCC::UnsignedLessThan, biased, 2 * len - 1);
    pos.ins().brif(is_near, near, &[], apart, &[]);

    // In this direction, each byte is read before it is written. A range is its own swap.
    pos.goto_bottom(near);
    let step = pos
        .ins()
        .sshr_imm_u(distance, i64::from(pointer.bits() - 1));
    let start = pos.ins().band_imm_u(step, len - 1);
    let step = pos.ins().bor_imm_u(step, 1);
    pos.ins().brif(distance, bytes, &[start.into()], rest, &[]);

    // The last copy goes to `b`, so `a` gets only the bytes that they do not share.
    pos.goto_bottom(bytes);
    let index = pos.func.dfg.append_block_param(bytes, pointer);
    let [in_a, in_b] = [a, b].map(|side| pos.ins().iadd(side, index));
    let [x, y] = [in_a, in_b].map(|side| pos.ins().load(types::I8, plain_flags(), side, 0));
    let from_b = pos.ins().iadd(distance, index);
    let is_shared = pos.ins().icmp_imm_u(IntCC::UnsignedLessThan, from_b, len);
    let y = pos.ins().select(is_shared, x, y);
    pos.ins().store(plain_flags(), y, in_a, 0);
    pos.ins().store(plain_flags(), x, in_b, 0);
    let index = pos.ins().iadd(index, step);
    let is_inside = pos.ins().icmp_imm_u(IntCC::UnsignedLessThan, index, len);
    pos.ins().brif(is_inside, bytes, &[index.into()], rest, &[]);

    pos.goto_bottom(apart);
    pos.ins().jump(rest, &[])
}

fn exchange(pos: &mut FuncCursor, [a, b]: [Value; 2], start: u32, len: u32) {
    for (offset, ty) in moves(len, 16) {
        let offset = (start + offset) as i32;
        let [x, y] = [a, b].map(|side| pos.ins().load(ty, plain_flags(), side, offset));
        pos.ins().store(plain_flags(), y, a, offset);
        pos.ins().store(plain_flags(), x, b, offset);
    }
}
