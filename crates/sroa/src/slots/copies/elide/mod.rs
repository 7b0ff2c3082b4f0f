//! A slot that is copied to or from another object lives in that object instead, so that the copy
//! has nothing to do. That merges two slots, builds a value where it is going, gives a reader the
//! source, and changes in place what goes out and back.
//!
//! ```text
//! call memcpy(v1, v0, 256)   ; v1 is ss0
//! v3 = iadd v1, v2                           =>   v3 = iadd v0, v2
//! store v4, v3                                    store v4, v3
//! call memcpy(v0, v1, 256)
//! ```
//!
//! The slot is the *guest* and the other object its *host*. Once they are one, a write to either
//! makes the other *stale* wherever it has a value, until a copy or another write mends that. The
//! move is sound if nothing stale can be read on any path, where a return, a trap or a call reads
//! all that others can reach, and if the two addresses are never out at the same time, so that
//! nobody can compare them. A run of loads and stores is a copy as a call is.
//!
//! Each group of copies is tried once, in at most two directions, and the tries share a budget.

mod edit;
mod events;
mod overlay;
mod state;

use super::scope::may_move_bytes;
use crate::analysis::budget::Budget;
use crate::analysis::cache::Changed;
use crate::analysis::touches::{Action, Touches};
use crate::analysis::uses::access::{Access, Kind, NO_ACCESS};
use crate::analysis::uses::fact::Role;
use crate::analysis::uses::table::{Scanned, Uses};
use crate::report::{CopyReason, CopyReport, Fate, Transform};
use crate::slots::context::Context;
use alloc::vec::Vec;
use core::cmp::Reverse;
use cranelift_codegen::entity::{EntityRef, EntitySet};
use cranelift_codegen::ir::{Function, StackSlot};
use edit::Moves;
use events::{Event, Events, NO_EVENT, Object, is_parameter};
use overlay::{Input, Overlay, Pair, Refusal};

/// A run of loads and stores is reported as a copy from this many bytes on.
const SHORTEST_REPORTED: i64 = 16;

/// The writes that move bytes between the same two places.
#[derive(Clone, Copy)]
struct Group {
    ends: (Object, Object, i64),
    /// The first of them.
    write: u32,
    bytes: i64,
}

#[derive(Default)]
pub struct Elider {
    events: Events,
    overlay: Overlay,
    groups: Vec<Group>,
    moves: Moves,
}

impl Elider {
    pub fn run(&mut self, cx: &mut Context) -> Changed {
        let (func, setting) = (&mut *cx.func, cx.setting);
        cx.report.copies.clear();
        if !may_move_bytes(func, setting.options) {
            return Changed::Nothing;
        }
        let uses = cx.cache.scan(func, setting).uses;
        if uses.overrun.is_some()
            || !uses.leads.folds.is_empty()
            || !(setting.options.remarks || has_candidates(uses))
        {
            return Changed::Nothing;
        }
        let (scanned, flow) = cx.cache.all(func, setting);
        let Scanned { graph, uses, .. } = scanned;
        self.events.compute(
            Touches {
                func,
                uses,
                setting,
            },
            graph,
        );
        self.find_groups();
        self.overlay.begin(graph);
        self.moves.clear();
        let mut budget = Budget::new(func);
        for index in 0..self.groups.len() {
            let group = self.groups[index];
            let input = Input {
                func,
                graph,
                dominators: flow.dominators,
                uses,
                events: &self.events,
            };
            match choose(&mut self.overlay, input, scanned, group, &mut budget) {
                Some(Ok(pair)) if cx.limit.take() => {
                    cx.report.stats.record(match pair.host {
                        Object::Slot(_) => Transform::MergeSlots,
                        _ => Transform::ForwardSource,
                    });
                    self.commit(func, uses, pair);
                }
                Some(Err(refusal)) if setting.options.remarks => {
                    cx.report
                        .copies
                        .extend(report(group, &self.events, refusal));
                }
                _ => {}
            }
        }
        if setting.options.remarks {
            cx.report.copies.extend(unlinked(uses, &self.events));
        }
        for copy in &mut cx.report.copies {
            copy.inst = cx.remarks.of_input(func, copy.inst).unwrap_or(copy.inst);
            copy.cause = copy.cause.and_then(|inst| cx.remarks.of_input(func, inst));
        }
        if self.moves.guests.is_empty() {
            return Changed::Nothing;
        }
        self.moves.apply(func, scanned);
        for &guest in &self.moves.guests {
            if let Some(slot) = cx.report.slots.get_mut(guest.index()) {
                (slot.fate, slot.remark, slot.accesses_left) = (Fate::Forwarded, None, 0);
                if let Some(Object::Slot(host)) = self.moves.home(guest) {
                    slot.shares = Some(host);
                }
            }
        }
        Changed::Instructions
    }

    /// Merging two slots may let both leave the frame later, so those copies come first.
    fn find_groups(&mut self) {
        self.groups.clear();
        for (write, to) in (0..).zip(&self.events.all) {
            if let Some(from) = self.events.all.get(to.source as usize)
                && (slot(from.object).is_some() || slot(to.object).is_some())
            {
                self.groups.push(Group {
                    ends: (from.object, to.object, to.start - from.start),
                    write,
                    bytes: to.end - to.start,
                });
            }
        }
        self.groups
            .sort_unstable_by_key(|group| (group.ends, group.write));
        self.groups.dedup_by(|next, first| {
            let is_same = next.ends == first.ends;
            first.bytes += if is_same { next.bytes } else { 0 };
            is_same
        });
        self.groups.sort_unstable_by_key(|group| {
            let is_outside = slot(group.ends.0).and(slot(group.ends.1)).is_none();
            (is_outside, Reverse(group.bytes), group.write)
        });
    }

    fn commit(&mut self, func: &mut Function, uses: &Uses, pair: Pair) {
        for write in self.overlay.idle_writes() {
            let write = &mut self.events.all[write as usize];
            let (inst, source) = (write.inst, core::mem::replace(&mut write.source, NO_EVENT));
            write.action = Action::Nothing;
            self.moves.idle.push(inst);
            let read = &mut self.events.all[source as usize];
            if read.inst == inst {
                read.action = Action::Nothing;
                continue;
            }
            read.stores -= 1;
            let flags = func.dfg.insts[read.inst].memflags_data(&func.dfg);
            if read.stores == 0
                && uses.role(func.dfg.first_result(read.inst)) == Some(Role::Moved)
                && (slot(read.object).is_some() || flags.is_some_and(|flags| flags.notrap()))
            {
                read.action = Action::Nothing;
                self.moves.idle.push(read.inst);
            }
        }
        let guest = &mut func.sized_stack_slots[pair.guest];
        let align_shift = core::mem::take(&mut guest.align_shift);
        guest.size = 0;
        self.events.relocate(pair.guest, pair.host, pair.delta);
        if let Some(host) = slot(pair.host) {
            let data = &mut func.sized_stack_slots[host];
            data.size = data.size.max(self.events.slots[host].bytes.end as u32);
            data.align_shift = data.align_shift.max(align_shift);
        }
        self.moves.add(pair.guest, pair.host, pair.delta);
    }
}

fn slot(object: Object) -> Option<StackSlot> {
    match object {
        Object::Slot(slot) => Some(slot),
        _ => None,
    }
}

/// Whether some slot is copied to or from an object in which it could live. Most functions fail.
fn has_candidates(uses: &Uses) -> bool {
    let is_private = |slot: StackSlot| uses.slots[slot].escape.is_none();
    uses.accesses.iter().any(|write| {
        let from = match write.kind {
            Kind::Store | Kind::CopyTo if write.link != NO_ACCESS => {
                uses.accesses[write.link as usize].slot.expand()
            }
            Kind::Store if write.is_plain && uses.role(write.value).is_some() => None,
            _ => return false,
        };
        match (from, write.slot.expand()) {
            (Some(a), Some(b)) => {
                a != b && (is_private(a) || is_private(b) || !uses.life_ends.is_empty())
            }
            (a, b) => a.or(b).is_some_and(is_private),
        }
    })
}

/// Finds a way to make the two ends of `group` one. `None` if they are already.
fn choose(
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
            guest: slot(guest.object)?,
            host: host.object,
            delta: host.start - guest.start,
        })
    };
    if from.object == to.object {
        return slot(to.object).map(|_| Err(CopyReason::WithinSlot.into()));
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
        if checked.is_ok() || !slot(pair.host).is_some_and(|it| events.slots[it].has_life_ends) {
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
        is_free(pair.guest) && slot(pair.host).is_none_or(can_host),
        CopyReason::Kept,
    )?;
    let escape = guest
        .escapes
        .first()
        .map(|&index| events.all[index as usize].inst);
    // Where an address is out, no fence can be put before each write.
    if escape.is_some() && (slot(pair.host).is_none() || func.dfg.alias_regions.len() > 0) {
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
            let mut alignment = 1 << func.sized_stack_slots[pair.guest].align_shift.min(32);
            if guest.is_lent || escape.is_some() {
                alignment = i64::max(alignment, scanned.target.pointer.bytes().into());
            }
            require(pair.delta % alignment == 0, CopyReason::Alignment)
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

/// The calls that copy to or from a slot, of which one side is no fixed place that may move.
fn unlinked<'a>(uses: &'a Uses, events: &Events) -> impl Iterator<Item = CopyReport> + 'a {
    let mut linked = EntitySet::new();
    let is_linked = |event: &&Event| event.source != NO_EVENT || event.action == Action::Nothing;
    linked.extend(events.all.iter().filter(is_linked).map(|event| event.inst));
    let copies = uses
        .accesses
        .array_windows()
        .filter(move |[_, to]: &&[Access; 2]| {
            to.kind == Kind::CopyTo
                && i64::from(to.len) >= SHORTEST_REPORTED
                && !linked.contains(to.inst)
        });
    copies.map(|[from, to]| {
        let (from_slot, to_slot) = (from.slot.expand(), to.slot.expand());
        let is_kept = from_slot
            .into_iter()
            .chain(to_slot)
            .any(|it| uses.slots[it].kept.is_some());
        CopyReport {
            inst: to.inst,
            bytes: to.len.into(),
            from: from_slot,
            to: to_slot,
            reason: if is_kept {
                CopyReason::Kept
            } else {
                CopyReason::RunTimeOffset
            },
            cause: None,
        }
    })
}

fn report(group: Group, events: &Events, Refusal(reason, cause): Refusal) -> Option<CopyReport> {
    (group.bytes >= SHORTEST_REPORTED).then(|| CopyReport {
        inst: events.all[group.write as usize].inst,
        bytes: group.bytes as u64,
        from: slot(group.ends.0),
        to: slot(group.ends.1),
        reason,
        cause,
    })
}
