//! The frame: slots that remain shrink to the bytes in use, and share space where their lives do
//! not overlap. Slots keep their numbers, since embedders hold them.
//!
//! ```text
//! ss0 = explicit_slot 64          ss0 = explicit_slot 64
//! ss1 = explicit_slot 32     =>   ss1 = explicit_slot 0
//! v1 = stack_addr.i64 ss1         v1 = stack_addr.i64 ss0
//! ```
//!
//! Two slots share only if neither is mentioned while the other may still be read, by name or
//! through an address that has escaped. It takes one sweep for each group of 64 slots.

use super::context::Context;
use crate::analysis::cache::Changed;
use crate::analysis::lives::{GROUP, Lives, MAX_GROUPS, SlotSet, members};
use crate::analysis::uses::access::Kind;
use crate::analysis::uses::table::Scanned;
use crate::report::{Stats, Transform};
use alloc::vec::Vec;
use core::cmp::Reverse;
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{Function, InstBuilder, InstructionData, StackSlot};
use cranelift_codegen::packed_option::PackedOption;
use smallvec::SmallVec;

/// Cranelift starts every slot at a word.
const WORD: u32 = 8;

/// Where the bytes of a slot went.
#[derive(Clone, Copy, Default)]
struct Move {
    host: PackedOption<StackSlot>,
    /// How many bytes were cut off the front.
    trimmed: u32,
}

#[derive(Default)]
pub struct Frame {
    moves: SecondaryMap<StackSlot, Move>,
    lives: Lives,
    remaining: Vec<StackSlot>,
    /// For each access of a block, the slots that are needed at it or after it.
    needed: Vec<SlotSet>,
}

impl Frame {
    pub fn run(&mut self, cx: &mut Context) -> Changed {
        let options = cx.setting.options;
        if !options.pack_frame
            || options.promote_only
            || options.first_debug_label.is_some()
            || cx
                .func
                .sized_stack_slots
                .values()
                .all(|data| data.size == 0)
        {
            return Changed::Nothing;
        }
        let input = cx.cache.scan(cx.func, cx.setting);
        if input.uses.overrun.is_some() || !input.uses.leads.folds.is_empty() {
            return Changed::Nothing;
        }
        self.moves.clear();
        let changed = self.pack(cx.func, input, &mut cx.report.stats);
        for slot in &mut cx.report.slots {
            slot.shares = self.moves[slot.slot].host.expand();
        }
        Changed::Instructions.when(changed)
    }

    fn pack(&mut self, func: &mut Function, input: Scanned, stats: &mut Stats) -> bool {
        let mut remaining = core::mem::take(&mut self.remaining);
        remaining.clear();
        let (mut shrunk, mut moved) = (false, false);
        for (slot, data) in &mut func.sized_stack_slots {
            let slot_use = &input.uses.slots[slot];
            if input.options.keeps(slot, slot_use).is_some() || data.size == 0 {
                continue;
            }
            let align = 1u32
                .checked_shl(data.align_shift.into())
                .unwrap_or(u32::MAX)
                .max(WORD);
            let trimmed = slot_use.touched.start - slot_use.touched.start % align;
            let size = slot_use.touched.end - trimmed;
            if size.div_ceil(WORD) < data.size.div_ceil(WORD) {
                stats.record(Transform::ShrinkSlot);
                data.size = size;
                shrunk = true;
                self.moves[slot].trimmed = trimmed;
                moved |= trimmed > 0;
            }
            if !input.uses.slots[slot].has_promises {
                remaining.push(slot);
            }
        }

        // An alias region says that its memory is never anything else.
        if remaining.len() > 1 && func.dfg.alias_regions.len() == 0 {
            remaining
                .sort_unstable_by_key(|&slot| (Reverse(func.sized_stack_slots[slot].size), slot));
            self.lives.begin(input.graph);
            for group in remaining.chunks(GROUP).take(MAX_GROUPS) {
                self.lives.compute(input.graph, input.uses, group);
                let conflicts = self.conflicts(input);
                moved |= self.share(func, group, &conflicts, stats);
            }
        }
        self.remaining = remaining;
        if moved {
            self.retarget(func);
        }
        shrunk || moved
    }

    /// For each slot of the group, the slots that are live where it is mentioned.
    fn conflicts(&mut self, Scanned { graph, uses, .. }: Scanned) -> [SlotSet; GROUP] {
        let lives = &self.lives;
        let mut conflicts = [0; GROUP];
        for node in graph.nodes() {
            let (mut state, end) = lives.around(node);
            let by_inst = || uses.accesses[uses.in_node(node)].chunk_by(|a, b| a.inst == b.inst);
            let mut needed = end.needed;
            for accesses in by_inst().rev() {
                needed |= accesses
                    .iter()
                    .fold(0, |set, access| set | lives.bit(access));
                self.needed.push(needed);
            }
            for accesses in by_inst() {
                let mut mentioned = 0;
                for access in accesses {
                    mentioned |= lives.bit(access);
                    if access.kind == Kind::Escape {
                        state.escaped |= lives.bit(access);
                    }
                }
                state.used |= mentioned;
                let needed = self.needed.pop().unwrap_or(SlotSet::MAX);
                for index in members(mentioned) {
                    conflicts[index] |= state.used & (needed | state.escaped);
                }
            }
        }
        conflicts
    }

    /// Puts each slot in the first larger one with whose guests it has no conflict.
    fn share(
        &mut self,
        func: &mut Function,
        group: &[StackSlot],
        conflicts: &[SlotSet],
        stats: &mut Stats,
    ) -> bool {
        // Each host, the slots in it, and the slots that they conflict with.
        let mut hosts = SmallVec::<[(StackSlot, SlotSet, SlotSet); 16]>::new();
        for (index, &slot) in group.iter().enumerate() {
            let bit = 1 << index;
            let fits = |host: &&mut (_, SlotSet, SlotSet)| {
                host.1 & conflicts[index] == 0 && host.2 & bit == 0
            };
            let Some((host, guests, rivals)) = hosts.iter_mut().find(fits) else {
                hosts.push((slot, bit, conflicts[index]));
                continue;
            };
            stats.record(Transform::ShareSlot);
            *guests |= bit;
            *rivals |= conflicts[index];
            self.moves[slot].host = (*host).into();
            let guest = &mut func.sized_stack_slots[slot];
            guest.size = 0;
            let align_shift = core::mem::take(&mut guest.align_shift);
            let host = &mut func.sized_stack_slots[*host];
            host.align_shift = host.align_shift.max(align_shift);
        }
        hosts.len() < group.len()
    }

    fn retarget(&self, func: &mut Function) {
        let mut pos = FuncCursor::new(func);
        while pos.next_block().is_some() {
            while let Some(inst) = pos.next_inst() {
                let InstructionData::StackAddr {
                    stack_slot, offset, ..
                } = &mut pos.func.dfg.insts[inst]
                else {
                    continue;
                };
                let Move { host, trimmed } = self.moves[*stack_slot];
                *stack_slot = host.expand().unwrap_or(*stack_slot);
                let (slot, new_offset) = (*stack_slot, i64::from(*offset) - i64::from(trimmed));
                if new_offset >= 0 {
                    *offset = (new_offset as i32).into();
                } else if trimmed > 0 {
                    // The backends take no negative offset here.
                    let pointer = pos.func.dfg.ctrl_typevar(inst);
                    pos.use_srcloc(inst);
                    let start = pos.ins().stack_addr(pointer, slot, 0);
                    let delta = pos.ins().iconst(pointer, new_offset);
                    pos.func.replace(inst).iadd(start, delta);
                }
            }
        }
    }
}
