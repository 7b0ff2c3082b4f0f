//! A frontend that wants more alignment than the frame has takes a larger slot, and rounds its
//! address up at run time. If nothing else ever sees the address, it may as well be round already.

use crate::analysis::uses::access::Kind;
use crate::analysis::uses::table::Uses;
use crate::ir::target::CERTAIN_ALIGN_SHIFT;
use crate::options::Options;
use crate::report::{Reason, Stats, Transform};
use cranelift_codegen::entity::{EntitySet, SecondaryMap};
use cranelift_codegen::ir::{Function, InstBuilder, StackSlot};

/// No access in CLIF needs more than 16 bytes of alignment.
const USEFUL_ALIGN_SHIFT: u32 = 4;

/// Tells whether any mask became a constant.
pub fn run(func: &mut Function, uses: &Uses, options: &Options, stats: &mut Stats) -> bool {
    if uses.masks.is_empty() {
        return false;
    }
    let mut lent = EntitySet::new();
    for access in &uses.accesses {
        if matches!(access.kind, Kind::LendRead | Kind::LendWrite)
            && access.reason == Reason::LentToCall
        {
            lent.extend(access.slot.expand());
        }
    }
    let mut masks = SecondaryMap::<StackSlot, u32>::new();
    for mask in &uses.masks {
        // A callee from another compiler may need more alignment than the frame has.
        let is_needed = mask.bits >> CERTAIN_ALIGN_SHIFT != 0 && lent.contains(mask.slot);
        masks[mask.slot] += u32::from(!is_needed);
    }
    let mut changed = false;
    for mask in &uses.masks {
        let slot = &uses.slots[mask.slot];
        // With no run-time offset, the mask is a look at the address for its own sake.
        if masks[mask.slot] != slot.escapes
            || slot
                .lend
                .is_none_or(|lend| lend.reason != Reason::RunTimeOffset)
            || options.keeps(mask.slot, slot).is_some()
        {
            continue;
        }
        stats.record(Transform::Realign);
        let align_shift = &mut func.sized_stack_slots[mask.slot].align_shift;
        *align_shift = (*align_shift).max(mask.bits.count_ones().min(USEFUL_ALIGN_SHIFT) as u8);
        let pointer = func.dfg.ctrl_typevar(mask.inst);
        func.replace(mask.inst)
            .iconst(pointer, mask.offset & mask.bits);
        changed = true;
    }
    changed
}
