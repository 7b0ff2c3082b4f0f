//! From partitions back to accesses: which each touches, and what memory must still hold.

use super::parts::{AccessPlan, Home, Input, PartData, Parts, Plan};
use crate::analysis::uses::access::{Kind, NO_ACCESS};
use crate::ir::range::{overlap, widen};

impl Plan {
    pub(super) fn assign_parts(&mut self, input: Input) {
        for (index, access) in input.uses.accesses.iter().enumerate() {
            let Some(slot) = self.tracked_slot(index, access) else {
                continue;
            };
            let mut parts = self.slots[slot].parts;
            if parts.end - parts.start > 1 && access.len < input.uses.slots[slot].size {
                let all = &self.parts.values().as_slice()[parts.start as usize..parts.end as usize];
                let bytes = access.bytes();
                let before = all.partition_point(|p| p.bytes.end <= bytes.start);
                let touched = all[before..]
                    .iter()
                    .take_while(|p| p.bytes.start < bytes.end);
                parts.start += before as u32;
                parts.end = parts.start + touched.count() as u32;
            }
            self.accesses[index].parts = parts;
        }
    }

    /// Drops what was planned for slots that were refused late, and sums up what is left.
    pub(super) fn conclude(&mut self, input: Input) {
        let uses = input.uses;
        // The scan took these for done, so the frame will too.
        self.has_work = !uses.leads.folds.is_empty();
        self.frees_slots = false;
        for (index, access) in uses.accesses.iter().enumerate() {
            let Some(slot) = access
                .slot
                .expand()
                .filter(|_| access.kind != Kind::Nothing)
            else {
                continue;
            };
            let AccessPlan {
                mut parts, dead, ..
            } = self.accesses[index];
            if dead {
                self.has_work = true;
                self.frees_slots |= access.kind == Kind::CopyFrom && !self.slots[slot].open;
                continue;
            }
            if !self.slots[slot].open || self.all(parts, |home| home == Home::Memory) {
                parts = Parts::default();
                self.accesses[index].parts = parts;
            }
            self.has_work |= !parts.is_empty();
            let needs_memory = matches!(
                access.kind,
                Kind::NocaptureRead | Kind::NocaptureWrite | Kind::ReadBack | Kind::Escape
            );
            let in_use = &mut self.slots[slot].in_use;
            if needs_memory || parts.is_empty() {
                widen(in_use, access.bytes());
            }
            for PartData { bytes, home, .. } in parts.iter().map(|part| &self.parts[part]) {
                if needs_memory && home.has_values() {
                    widen(in_use, bytes.clone());
                } else if home.has_memory() {
                    widen(in_use, overlap(bytes, &access.bytes()));
                }
            }
        }
        for access in &uses.accesses {
            if access.kind == Kind::Escape && access.link != NO_ACCESS {
                self.frees_slots |= self.is_promoted(access.link as usize);
            }
        }
        self.handovers.retain(|&(_, slot)| self.slots[slot].open);
    }
}
