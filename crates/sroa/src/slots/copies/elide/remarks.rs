//! The copies that remain, for the report.

use super::events::{Event, Events, NO_EVENT};
use super::groups::Group;
use super::overlay::Refusal;
use crate::analysis::touches::Action;
use crate::analysis::uses::access::{Access, Kind};
use crate::analysis::uses::table::Uses;
use crate::report::{CopyReason, CopyReport};
use cranelift_codegen::entity::EntitySet;
use cranelift_codegen::ir::{Function, SourceLoc};

/// Fewer bytes than this are no aggregate.
const SHORTEST_REPORTED: i64 = 16;

/// The calls that copy to or from a slot, of which one side is no fixed place that may move.
pub fn unlinked<'a>(
    func: &'a Function,
    uses: &'a Uses,
    events: &Events,
) -> impl Iterator<Item = CopyReport> + 'a {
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
            srcloc: func.srcloc(to.inst),
            bytes: to.len.into(),
            from: from_slot,
            to: to_slot,
            reason: if is_kept {
                CopyReason::Kept
            } else {
                CopyReason::RunTimeOffset
            },
            cause: SourceLoc::default(),
        }
    })
}

pub fn refused(
    func: &Function,
    events: &Events,
    group: Group,
    Refusal(reason, cause): Refusal,
) -> Option<CopyReport> {
    (group.bytes >= SHORTEST_REPORTED).then(|| CopyReport {
        srcloc: func.srcloc(events.all[group.write as usize].inst),
        bytes: group.bytes as u64,
        from: group.ends.0.slot(),
        to: group.ends.1.slot(),
        reason,
        cause: cause.map_or_else(SourceLoc::default, |inst| func.srcloc(inst)),
    })
}
