//! Which end of a copy moves into the other, if either may.

use super::events::{Event, Object, is_parameter};
use super::groups::Group;
use super::overlay::{Input, Overlay, Pair, Refusal};
use crate::analysis::budget::Budget;
use crate::analysis::uses::table::Scanned;
use crate::report::CopyReason;
use core::cmp::Reverse;
use cranelift_codegen::ir::StackSlot;

/// Finds a way to make the two ends of `group` one. `None` if they are already.
pub fn choose(
    overlay: &mut Overlay,
    input: Input,
    scanned: Scanned,
    group: Group,
    budget: &mut Budget,
) -> Option<Result<Pair, Refusal>> {
    let events = input.events;
    let to = &events.all[group.write as usize];
    let from = events.all.get(to.source as usize)?;
    let pair = |guest: &Event, host: &Event| {
        Some(Pair {
            guest: guest.object.slot()?,
            host: host.object,
            delta: host.start - guest.start,
        })
    };
    if from.object == to.object {
        return to.object.slot().map(|_| Err(CopyReason::WithinSlot.into()));
    }
    // The smaller moves, or else the later: it is likely to come from an inlined callee.
    let mut pairs = [pair(from, to), pair(to, from)];
    pairs.sort_by_key(|pair| {
        pair.map(|Pair { guest, .. }| {
            let bytes = &events.slots[guest].bytes;
            (bytes.end - bytes.start, Reverse(guest))
        })
    });
    let mut verdict = None;
    for pair in pairs.into_iter().flatten() {
        if let Err(refusal) = admit(input, scanned, pair, group.bytes) {
            verdict = verdict.or(Some(Err(refusal)));
            continue;
        }
        let checked = overlay.check(input, pair, budget);
        verdict = Some(checked.map(|()| pair));
        // But for the marks, which only a host keeps, the check is the same both ways.
        if checked.is_ok()
            || !pair
                .host
                .slot()
                .is_some_and(|it| events.slots[it].has_life_ends)
        {
            break;
        }
    }
    verdict
}

/// What can be told of a pair without following the paths. `copied` bytes move between the two.
fn admit(input: Input, scanned: Scanned, pair: Pair, copied: i64) -> Result<(), Refusal> {
    let Input {
        func, uses, events, ..
    } = input;
    let require =
        |holds: bool, reason: CopyReason| holds.then_some(()).ok_or(Refusal::from(reason));
    let is_free = |slot: StackSlot| scanned.options.keeps(slot, &uses.slots[slot]).is_none();
    let can_host = |slot: StackSlot| is_free(slot) && !uses.slots[slot].has_promises;
    let guest = &events.slots[pair.guest];
    require(
        is_free(pair.guest) && pair.host.slot().is_none_or(can_host),
        CopyReason::Kept,
    )?;
    let escape = guest
        .escapes
        .first()
        .map(|&index| events.all[index as usize].inst);
    // Accesses through an address that is out would keep their alias regions.
    if escape.is_some() && (pair.host.slot().is_none() || func.dfg.alias_regions.len() > 0) {
        return Err(Refusal(CopyReason::Escapes, escape));
    }
    require(
        2 * copied >= guest.bytes.end - guest.bytes.start,
        CopyReason::PartOfSlot,
    )?;
    match pair.host {
        Object::Slot(host) => {
            let host = &events.slots[host];
            let has_marks = guest.has_life_ends || host.has_life_ends;
            if escape.is_some() && !host.escapes.is_empty() && !has_marks {
                return Err(Refusal(CopyReason::BothEscape, escape));
            }
            let fits = guest.bytes.start + pair.delta >= 0
                && i32::try_from(guest.bytes.end + pair.delta).is_ok();
            require(fits, CopyReason::PartOfSlot)?;
            let declared = 1 << func.sized_stack_slots[pair.guest].align_shift.min(32);
            let alignment = i64::max(declared, scanned.target.pointer.bytes().into());
            require(
                pair.delta % alignment == 0 || !guest.shows_alignment(),
                CopyReason::Alignment,
            )
        }
        Object::Pointer(base) => {
            // A collector may move what the pointer points to.
            require(
                !uses.calls.has_stack_maps && !guest.needs_frame,
                CopyReason::Kept,
            )?;
            require(!guest.trusts_alignment, CopyReason::Alignment)?;
            let is_replaced = is_parameter(func, base) && !guest.is_tested;
            require(
                is_replaced || !guest.has_opaque_address,
                CopyReason::AddressComesLate,
            )
        }
        Object::Shared => Err(CopyReason::Kept.into()),
    }
}
