//! A frontend that wants more alignment than the frame has takes a larger slot, and rounds its
//! address up at run time. If nothing else ever sees the address, it may as well be round already.
//!
//! ```text
//! v1 = stack_addr.i64 ss0
//! v2 = band v1, 31          =>   v2 = iconst.i64 0
//! v3 = isub v1, v2
//! ```
//!
//! That is sound if the masks are the slot's only escapes: the program can then learn its address
//! in no other way, and we pick one. Each change removes a mask, so it ends.

use crate::analysis::cache::Changed;
use crate::analysis::uses::table::Scanned;
use crate::ir::target::CERTAIN_ALIGN_SHIFT;
use crate::report::Transform;
use crate::slots::context::Context;
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{InstBuilder, StackSlot};

/// No access in CLIF needs more than 16 bytes of alignment.
const USEFUL_ALIGN_SHIFT: u32 = 4;

pub fn realign(cx: &mut Context) -> Changed {
    let Scanned { uses, options, .. } = cx.cache.scan(cx.func, cx.setting);
    if uses.leads.masks.is_empty() || options.promote_only {
        return Changed::Nothing;
    }
    let (func, stats) = (&mut *cx.func, &mut cx.report.stats);
    let mut masks = SecondaryMap::<StackSlot, u32>::new();
    for mask in &uses.leads.masks {
        // A callee from another compiler may need more alignment than the frame has.
        let is_needed = mask.bits >> CERTAIN_ALIGN_SHIFT != 0 && uses.slots[mask.slot].is_borrowed;
        masks[mask.slot] += u32::from(!is_needed);
    }
    let mut changed = false;
    for mask in &uses.leads.masks {
        let slot = &uses.slots[mask.slot];
        // With no run-time offset, the mask is a look at the address for its own sake.
        if masks[mask.slot] != slot.escapes
            || !slot.is_indexed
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
    Changed::Instructions.when(changed)
}
