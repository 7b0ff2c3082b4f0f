//! A slot that is too large to cut, but of which few bytes are used, loses the gaps between them.
//!
//! ```text
//! ss0 = explicit_slot 8200             ss0 = explicit_slot 17
//! store v1, v0            ; ss0   =>   store v1, v0
//! istore8 v2, v0+8192                  istore8 v2, v0+16
//! ```
//!
//! Every access is at a fixed place, and gets a new address. Offsets keep their alignment up to 16,
//! which is all that an access can claim. The slot ends up small, so this happens once.

use crate::analysis::cache::Changed;
use crate::analysis::uses::access::{Access, Kind};
use crate::ir::edit::{before, redirect_operand};
use crate::ir::ranges::Ranges;
use crate::options::DEFAULT_MAX_SLOT_SIZE;
use crate::report::Transform;
use crate::slots::context::Context;
use crate::slots::copies::scope::may_move_more_than;
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{Function, InstBuilder, InstructionData, StackSlot, Type};

const ALIGNMENT: u32 = 16;

pub fn close_gaps(cx: &mut Context) -> Changed {
    let (func, options) = (&mut *cx.func, cx.setting.options);
    let limit = options.max_slot_size.max(DEFAULT_MAX_SLOT_SIZE);
    if !may_move_more_than(limit, func, options) {
        return Changed::Nothing;
    }
    let uses = cx.cache.scan(func, cx.setting).uses;
    if uses.overrun.is_some() || !uses.leads.folds.is_empty() {
        return Changed::Nothing;
    }
    let accesses = uses
        .accesses
        .iter()
        .filter(|access| access.kind != Kind::Nothing);
    let accesses = accesses.filter_map(|access| Some((access.slot.expand()?, access)));
    let mut used = SecondaryMap::<StackSlot, Ranges>::new();
    for (slot, access) in accesses
        .clone()
        .filter(|&(slot, _)| uses.slots[slot].size > limit)
    {
        used[slot].insert(access.start - access.start % ALIGNMENT..access.bytes().end);
    }
    let mut changed = Changed::Nothing;
    for (slot, ranges) in used.iter_mut() {
        let slot_use = &uses.slots[slot];
        let size = ranges.all().last().map(|last| new_offset(ranges, last.end));
        match size {
            Some(size)
                if size <= options.max_slot_size
                    && slot_use.escape.or(slot_use.nocapture).is_none()
                    && options.keeps(slot, slot_use).is_none()
                    && cx.limit.take() =>
            {
                cx.report.stats.record(Transform::ShrinkSlot);
                func.sized_stack_slots[slot].size = size;
                changed = Changed::Instructions;
            }
            _ => *ranges = Ranges::default(),
        }
    }
    for (slot, access) in accesses.filter(|&(slot, _)| !used[slot].all().is_empty()) {
        let offset = new_offset(&used[slot], access.start);
        redirect(func, cx.setting.target.pointer, access, slot, offset);
    }
    changed
}

/// `offset` lies in one of the ranges, or at its end.
fn new_offset(used: &Ranges, offset: u32) -> u32 {
    let below = used.all().iter().take_while(|range| range.start <= offset);
    below.fold(0, |end: u32, range| {
        end.next_multiple_of(ALIGNMENT) + (range.end.min(offset) - range.start)
    })
}

fn redirect(func: &mut Function, pointer: Type, access: &Access, slot: StackSlot, offset: u32) {
    let address = before(func, access.inst)
        .ins()
        .stack_addr(pointer, slot, offset as i32);
    let operand = usize::from(matches!(access.kind, Kind::Store | Kind::CopyFrom));
    let is_returned = matches!(access.kind, Kind::CopyTo | Kind::Fill);
    redirect_operand(func, access.inst, operand, address, is_returned);
    if let InstructionData::Load { offset, .. } | InstructionData::Store { offset, .. } =
        &mut func.dfg.insts[access.inst]
    {
        *offset = 0.into();
    }
}
