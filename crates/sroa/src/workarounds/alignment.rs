//! A program may count on the alignment that the layout of the frame happens to give a slot.
//! Frontends that are older than `align =` do so on purpose, by rounding every size up to 16.
//!
//! ```text
//! ss0 = explicit_slot 16          ss0 = explicit_slot 16
//! ss1 = explicit_slot 16     =>   ss1 = explicit_slot 16, align = 16   ; its address gets out
//! ```
//!
//! Every pass keeps what a slot declares, so it is enough to declare what the slot has anyway, or
//! what its accesses claim. No slot can declare that a byte in its middle is aligned, so there the
//! claims go. This holds for all versions of Cranelift.

use crate::analysis::uses::table::Scanned;
use crate::ir::memory::without_promises;
use alloc::vec::Vec;
use cranelift_codegen::entity::EntitySet;
use cranelift_codegen::ir::{Function, Inst, InstructionData, MemFlags, StackSlot};

/// No frame is aligned further.
const FRAME_ALIGN_SHIFT: u32 = 4;

/// Declares the alignment of each slot for which it can show. Adds what it replaces to `old` and
/// `old_flags`.
pub fn declare_alignment(
    func: &mut Function,
    input: Scanned,
    old: &mut Vec<(StackSlot, u8)>,
    old_flags: &mut Vec<(Inst, MemFlags)>,
) {
    let word = u64::from(input.target.pointer.bytes());
    let (mut end, mut askew) = (0u64, EntitySet::new());
    for (slot, data) in &mut func.sized_stack_slots {
        let start = end.next_multiple_of(word.max(1 << data.align_shift.min(32)));
        end = start + u64::from(data.size);
        let uses = &input.uses.slots[slot];
        // A callee that only borrows cannot look at the address, but may load a vector from it.
        let can_show = uses.escape.is_some()
            || uses.is_borrowed && uses.widest_nocapture >= 1 << FRAME_ALIGN_SHIFT
            || uses.kept.is_some() && data.key.is_none();
        if uses.is_overaligned && start.trailing_zeros() < FRAME_ALIGN_SHIFT {
            askew.insert(slot);
        }
        let shift = match start.trailing_zeros() {
            _ if uses.is_overaligned => FRAME_ALIGN_SHIFT,
            shift if can_show => shift.min(FRAME_ALIGN_SHIFT),
            _ => 0,
        } as u8;
        if shift > data.align_shift && 1 << shift > word {
            old.push((slot, core::mem::replace(&mut data.align_shift, shift)));
        }
    }
    if !askew.is_empty() {
        drop_claims(func, input, &askew, old_flags);
    }
}

/// Takes `aligned` off the accesses to `slots`.
fn drop_claims(
    func: &mut Function,
    input: Scanned,
    slots: &EntitySet<StackSlot>,
    old: &mut Vec<(Inst, MemFlags)>,
) {
    for node in input.graph.nodes() {
        let mut next = func.layout.first_inst(input.graph.block(node));
        while let Some(inst) = next {
            next = func.layout.next_inst(inst);
            let (InstructionData::Load {
                arg: address,
                flags,
                ..
            }
            | InstructionData::Store {
                args: [_, address],
                flags,
                ..
            }) = func.dfg.insts[inst]
            else {
                continue;
            };
            let (claims, slot) = (
                func.dfg.mem_flags[flags],
                input.uses.fact(func, address).slot(),
            );
            if claims.aligned()
                && slot.is_some_and(|slot| slots.contains(slot))
                && let Ok(plain) = func.dfg.mem_flags.insert(without_promises(claims))
                && let Some(own) = func.dfg.insts[inst].memflags_mut()
            {
                old.push((inst, core::mem::replace(own, plain)));
            }
        }
    }
}
