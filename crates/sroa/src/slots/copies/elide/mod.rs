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
//! nobody can compare them.
//!
//! Each group of copies is tried once, in at most two directions, and the tries share a budget.

mod choice;
mod edit;
mod events;
mod groups;
mod overlay;
mod remarks;
mod state;

use super::scope::may_move_bytes;
use crate::analysis::budget::Budget;
use crate::analysis::cache::Changed;
use crate::analysis::touches::{Action, Touches};

use crate::analysis::uses::table::Scanned;

use crate::report::{Fate, Transform};
use crate::slots::context::Context;
use alloc::vec::Vec;
use choice::choose;
use cranelift_codegen::entity::EntityRef;
use cranelift_codegen::ir::Function;
use edit::Moves;
use events::{Events, NO_EVENT, Object};
use groups::{Group, find_groups, has_candidates};
use overlay::{Input, Overlay, Pair};
use remarks::{refused, unlinked};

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
        find_groups(&self.events, &mut self.groups);
        self.overlay.begin(func, graph, flow.dominators);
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
                    self.commit(func, pair);
                }
                Some(Err(refusal)) if setting.options.remarks => {
                    cx.report
                        .copies
                        .extend(refused(func, &self.events, group, refusal));
                }
                _ => {}
            }
        }
        if setting.options.remarks {
            cx.report.copies.extend(unlinked(func, uses, &self.events));
        }
        if self.moves.guests.is_empty() {
            return Changed::Nothing;
        }
        // Code that is never reached may use a result or a mark that goes.
        cx.edges.begin(func, graph);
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

    fn commit(&mut self, func: &mut Function, pair: Pair) {
        for &link in &self.overlay.links {
            let write = &mut self.events.all[link as usize];
            let source = core::mem::replace(&mut write.source, NO_EVENT);
            write.action = Action::Nothing;
            self.moves.idle.push(write.inst);
            self.events.all[source as usize].action = Action::Nothing;
        }
        let shows_alignment = self.events.slots[pair.guest].shows_alignment();
        let guest = &mut func.sized_stack_slots[pair.guest];
        let align_shift = core::mem::take(&mut guest.align_shift);
        guest.size = 0;
        self.events.relocate(pair.guest, pair.host, pair.delta);
        if let Some(host) = pair.host.slot() {
            let data = &mut func.sized_stack_slots[host];
            data.size = data.size.max(self.events.slots[host].bytes.end as u32);
            if shows_alignment {
                data.align_shift = data.align_shift.max(align_shift);
            }
        }
        self.moves.add(pair.guest, pair.host, pair.delta);
    }
}
