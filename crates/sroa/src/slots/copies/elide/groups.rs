//! The copies that are worth a try.

use super::events::{Events, Object};
use crate::analysis::uses::access::{Kind, NO_ACCESS};
use crate::analysis::uses::table::Uses;
use alloc::vec::Vec;
use core::cmp::Reverse;
use cranelift_codegen::ir::StackSlot;

/// The writes that move bytes between the same two places.
#[derive(Clone, Copy)]
pub struct Group {
    /// The source, the destination, and what is added to an offset on the way.
    pub ends: (Object, Object, i64),
    /// The first of them.
    pub write: u32,
    pub bytes: i64,
}

/// Whether some slot is copied to or from an object in which it could live. Most functions fail.
pub fn has_candidates(uses: &Uses) -> bool {
    let is_private = |slot: StackSlot| uses.slots[slot].escape.is_none();
    uses.accesses.iter().any(|write| {
        if write.kind != Kind::CopyTo || write.link == NO_ACCESS {
            return false;
        }
        let from = uses.accesses[write.link as usize].slot.expand();
        match (from, write.slot.expand()) {
            (Some(a), Some(b)) => {
                a != b && (is_private(a) || is_private(b) || !uses.life_ends.is_empty())
            }
            (a, b) => a.or(b).is_some_and(is_private),
        }
    })
}

/// Merging two slots may let both leave the frame later, so those copies come first.
pub fn find_groups(events: &Events, groups: &mut Vec<Group>) {
    groups.clear();
    for (write, to) in (0..).zip(&events.all) {
        if let Some(from) = events.all.get(to.source as usize)
            && (from.object.slot().is_some() || to.object.slot().is_some())
        {
            groups.push(Group {
                ends: (from.object, to.object, to.start - from.start),
                write,
                bytes: to.end - to.start,
            });
        }
    }
    groups.sort_unstable_by_key(|group| (group.ends, group.write));
    groups.dedup_by(|next, first| {
        let is_same = next.ends == first.ends;
        first.bytes += if is_same { next.bytes } else { 0 };
        is_same
    });
    groups.sort_unstable_by_key(|group| {
        let is_outside = group.ends.0.slot().and(group.ends.1.slot()).is_none();
        (is_outside, Reverse(group.bytes), group.write)
    });
}
