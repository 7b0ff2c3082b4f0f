//! A program may count on the alignment that the layout of the frame happens to give a slot.
//! Frontends that are older than `align =` do so on purpose, by rounding every size up to 16.
//!
//! ```text
//! ss0 = explicit_slot 16          ss0 = explicit_slot 16
//! ss1 = explicit_slot 16     =>   ss1 = explicit_slot 16, align = 16   ; its address gets out
//! ```
//!
//! Every pass keeps what a slot declares, so it is enough to declare what the slot has anyway, or
//! what its accesses claim. This holds for all versions of Cranelift.

use crate::analysis::uses::table::Scanned;
use alloc::vec::Vec;
use cranelift_codegen::ir::{Function, StackSlot};

/// No frame is aligned further.
const FRAME_ALIGN_SHIFT: u32 = 4;

/// Declares the alignment of each slot for which it can show. Adds what it replaces to `old`.
pub fn declare_alignment(func: &mut Function, input: Scanned, old: &mut Vec<(StackSlot, u8)>) {
    let word = u64::from(input.target.pointer.bytes());
    let mut end = 0u64;
    for (slot, data) in &mut func.sized_stack_slots {
        let start = end.next_multiple_of(word.max(1 << data.align_shift.min(32)));
        end = start + u64::from(data.size);
        let uses = &input.uses.slots[slot];
        // A callee that only borrows cannot look at the address, but may load a vector from it.
        let can_show = uses.escape.is_some()
            || uses.is_borrowed && uses.widest_lend >= 1 << FRAME_ALIGN_SHIFT
            || uses.kept.is_some() && data.key.is_none();
        let shift = match start.trailing_zeros() {
            _ if uses.is_overaligned => FRAME_ALIGN_SHIFT,
            shift if can_show => shift.min(FRAME_ALIGN_SHIFT),
            _ => 0,
        } as u8;
        if shift > data.align_shift && 1 << shift > word {
            old.push((slot, core::mem::replace(&mut data.align_shift, shift)));
        }
    }
}
