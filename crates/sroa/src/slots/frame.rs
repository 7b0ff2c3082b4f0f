//! The frame: slots that remain shrink to the bytes in use, and are packed by offset, so that those
//! whose lives do not overlap share space. Slots keep their numbers, since embedders hold them.
//!
//! ```text
//! ss0 = explicit_slot 64          ss0 = explicit_slot 64
//! ss1 = explicit_slot 32          ss1 = explicit_slot 0
//! ss2 = explicit_slot 32     =>   ss2 = explicit_slot 0
//! v1 = stack_addr.i64 ss1         v1 = stack_addr.i64 ss0
//! v2 = stack_addr.i64 ss2         v2 = stack_addr.i64 ss0+32
//! ```
//!
//! Two slots overlap only if neither is mentioned while the other may still be read, by name or
//! through an address that has escaped, and each keeps its alignment. The largest is placed first,
//! and each looks once at those before it.

use super::context::Context;
use super::relocate::{point_at, remove_marks};
use crate::analysis::budget::Budget;
use crate::analysis::cache::Changed;
use crate::analysis::conflicts::Conflicts;
use crate::analysis::uses::table::{Scanned, Uses};
use crate::ir::memory::weaken_flags;
use crate::report::{Stats, Transform};
use alloc::vec::Vec;
use core::cmp::Reverse;
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{Function, InstructionData, StackSlot, StackSlotData};
use cranelift_codegen::packed_option::PackedOption;

/// Where the bytes of a slot went.
#[derive(Clone, Copy, Default)]
struct Move {
    host: PackedOption<StackSlot>,
    /// What is added to each offset.
    delta: i64,
}

/// The space of one slot, among those that are packed.
#[derive(Clone, Copy)]
struct Place {
    start: u64,
    end: u64,
    /// Its position among the slots.
    member: usize,
}

#[derive(Default)]
pub struct Frame {
    moves: SecondaryMap<StackSlot, Move>,
    conflicts: Conflicts,
    /// The slots that may move, the largest first.
    slots: Vec<StackSlot>,
    /// By rising offset.
    places: Vec<Place>,
}

impl Frame {
    pub fn run(&mut self, cx: &mut Context) -> Changed {
        let (func, options) = (&mut *cx.func, cx.setting.options);
        if !options.pack_frame
            || options.promote_only
            || options.first_debug_label.is_some()
            || func.sized_stack_slots.values().all(|data| data.size == 0)
        {
            return Changed::Nothing;
        }
        let input = cx.cache.scan(func, cx.setting);
        if input.uses.overrun.is_some() || !input.uses.leads.folds.is_empty() {
            return Changed::Nothing;
        }
        self.moves.clear();
        let has_shrunk = self.shrink(func, input, &mut cx.report.stats);
        let has_packed = self.pack(func, input, &mut cx.report.stats).is_some();
        for slot in &mut cx.report.slots {
            slot.shares = self.moves[slot.slot].host.expand();
        }
        if !has_shrunk && !has_packed {
            return Changed::Nothing;
        }
        // An alias region no longer tells the bytes of one slot from those of another.
        if has_packed && func.dfg.alias_regions.len() > 0 {
            for access in input.uses.accesses.iter().filter(|it| it.slot.is_some()) {
                weaken_flags(&mut func.dfg, access.inst, |it| it.with_alias_region(None));
            }
        }
        // The end of one guest's life is not the end of its host's.
        remove_marks(func, cx.edges, input);
        self.retarget(func, input.uses);
        Changed::Instructions
    }

    /// Cuts off the bytes that nothing touches, and lists the slots that may move.
    fn shrink(&mut self, func: &mut Function, input: Scanned, stats: &mut Stats) -> bool {
        let word = input.target.pointer.bytes();
        let (has_regions, mut has_shrunk) = (func.dfg.alias_regions.len() > 0, false);
        self.slots.clear();
        for (slot, data) in &mut func.sized_stack_slots {
            let slot_use = &input.uses.slots[slot];
            if data.size == 0 || input.options.keeps(slot, slot_use).is_some() {
                continue;
            }
            let start = u64::from(slot_use.touched.start);
            let trimmed = (start - start % alignment(data, word)) as u32;
            let size = slot_use.touched.end - trimmed;
            if size.div_ceil(word) < data.size.div_ceil(word) {
                stats.record(Transform::ShrinkSlot);
                data.size = size;
                has_shrunk = true;
                self.moves[slot].delta = -i64::from(trimmed);
            }
            // Accesses through an address that is out would keep their alias regions.
            if data.size > 0
                && !slot_use.has_promises
                && !(has_regions && slot_use.escape.is_some())
            {
                self.slots.push(slot);
            }
        }
        has_shrunk
    }

    /// Gives `None`, and changes nothing, unless that saves space.
    fn pack(&mut self, func: &mut Function, input: Scanned, stats: &mut Stats) -> Option<()> {
        (self.slots.len() > 1).then_some(())?;
        let word = input.target.pointer.bytes();
        let budget = Budget::new(func);
        let data = &mut func.sized_stack_slots;
        let size = |data: &StackSlotData| u64::from(data.size).next_multiple_of(word.into());
        // Slots past the limit count as they are, on both sides.
        if self.slots.len() > Conflicts::MAX_SLOTS {
            self.slots.sort_by_key(|&slot| Reverse(data[slot].size));
            self.slots.truncate(Conflicts::MAX_SLOTS);
            self.slots.sort_unstable();
        }
        let unpacked = self.slots.iter().fold(0u64, |end, &slot| {
            end.next_multiple_of(alignment(&data[slot], word)) + size(&data[slot])
        });
        self.slots.sort_unstable_by_key(|&slot| {
            (Reverse((size(&data[slot]), data[slot].align_shift)), slot)
        });
        self.conflicts
            .compute(input.graph, input.uses, &self.slots, budget)?;

        self.places.clear();
        let (mut packed, mut widest) = (0, 1);
        for member in 0..self.slots.len() {
            let data = &data[self.slots[member]];
            packed = packed.max(self.place(member, size(data), alignment(data, word)));
            widest = widest.max(alignment(data, word));
        }
        (packed < unpacked && i32::try_from(packed).is_ok()).then_some(())?;

        // The space is cut into slots wherever that splits none, and moves none off its alignment.
        let mut rest = &self.places[..];
        while let [first, ..] = rest {
            let (mut end, mut count) = (first.end, 1);
            while let Some(next) = rest.get(count)
                && (next.start < end || !next.start.is_multiple_of(widest))
            {
                (end, count) = (end.max(next.end), count + 1);
            }
            let guests = rest.split_off(..count)?;
            let host = self.slots[guests.iter().map(|place| place.member).min()?];
            let (mut size, mut align_shift) = (0, 0);
            for place in guests {
                let (slot, offset) = (self.slots[place.member], place.start - first.start);
                size = size.max(offset as u32 + core::mem::take(&mut data[slot].size));
                align_shift = align_shift.max(core::mem::take(&mut data[slot].align_shift));
                self.moves[slot].delta += offset as i64;
                if slot != host {
                    stats.record(Transform::ShareSlot);
                    self.moves[slot].host = host.into();
                }
            }
            debug_assert!(first.start.is_multiple_of(widest));
            (data[host].size, data[host].align_shift) = (size, align_shift);
        }
        Some(())
    }

    /// Puts a slot at the lowest offset where it meets none that it conflicts with. Gives its end.
    fn place(&mut self, member: usize, size: u64, alignment: u64) -> u64 {
        let mut start = 0;
        for other in &self.places {
            if other.start >= start + size {
                break;
            }
            if other.end > start && self.conflicts.between(member, other.member) {
                start = other.end.next_multiple_of(alignment);
            }
        }
        let (index, end) = (
            self.places.partition_point(|other| other.start <= start),
            start + size,
        );
        self.places.insert(index, Place { start, end, member });
        end
    }

    fn retarget(&self, func: &mut Function, uses: &Uses) {
        for &(inst, _) in uses.pure() {
            if let InstructionData::StackAddr {
                stack_slot, offset, ..
            } = func.dfg.insts[inst]
                && let Move { host, delta } = self.moves[stack_slot]
                && (host.is_some() || delta != 0)
            {
                let host = host.expand().unwrap_or(stack_slot);
                point_at(func, inst, host, i64::from(offset) + delta);
            }
        }
    }
}

/// Cranelift starts every slot at a word.
fn alignment(data: &StackSlotData, word: u32) -> u64 {
    (1 << data.align_shift.min(32)).max(word.into())
}
