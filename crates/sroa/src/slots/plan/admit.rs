//! Which slots the pass may touch at all, and which writes nobody reads.

use super::parts::{AccessPlan, Input, Plan, SlotPlan};
use crate::analysis::uses::access::{Kind, NO_ACCESS};
use crate::ir::libc::{Known, is_watched};
use crate::ir::range::overlap;
use crate::report::{Reason, Remark};
use cranelift_codegen::entity::EntityRef;
use cranelift_codegen::ir::{InstructionData, Opcode};

impl Plan {
    /// Only the first `allowed` slots may change.
    pub(super) fn admit(&mut self, input: Input, allowed: usize, wait_for_holders: bool) {
        let Input { uses, options, .. } = input;
        // A debugger must find each byte in one place, read or not.
        let debugging = options.first_debug_label.is_some();
        self.is_waiting = false;
        self.slots.clear();
        self.slots.resize(uses.slots.len());
        for (slot, slot_use) in &uses.slots {
            let past_limit = (slot.index() >= allowed).then_some(Reason::SlotLimit.into());
            let kept = options.keeps(slot, slot_use).or(past_limit);
            let shared = slot_use.escape.or(slot_use.nocapture);
            let too_large = slot_use.size > options.max_slot_size;
            let open = kept.is_none()
                && !too_large
                && (slot_use.mentions > 0 && (debugging || !slot_use.reads.is_empty()))
                && (shared.is_none()
                    || !debugging && slot_use.writes > 0 && !slot_use.has_promises)
                && (slot_use.escape.is_none() || options.partial_escape);
            self.slots[slot] = SlotPlan {
                open,
                editable: kept.is_none(),
                remark: kept
                    .or(shared)
                    .or(too_large.then(|| Remark::from(Reason::TooLarge))),
                ..SlotPlan::default()
            };
        }

        self.accesses.clear();
        self.accesses
            .resize(uses.accesses.len(), AccessPlan::default());
        for (index, access) in uses.accesses.iter().enumerate() {
            let Some(slot) = access
                .slot
                .expand()
                .filter(|&slot| self.slots[slot].editable)
            else {
                continue;
            };
            match access.kind {
                Kind::Escape if wait_for_holders && access.link != NO_ACCESS => {
                    let holder = uses.accesses[access.link as usize].slot.unwrap();
                    if self.slots[holder].editable && !uses.slots[holder].escapes_for_good {
                        self.is_waiting = true;
                        self.slots[slot].open = false;
                    }
                }
                Kind::Store | Kind::CopyTo | Kind::Fill | Kind::NocaptureWrite
                    if !debugging
                        && overlap(&uses.slots[slot].reads, &access.bytes()).is_empty() =>
                {
                    self.drop_write(input, index);
                }
                _ => {}
            }
        }
    }

    /// Marks all accesses of the instruction as dead, unless it does more than this write.
    fn drop_write(&mut self, input: Input, index: usize) {
        let accesses = &input.uses.accesses;
        let inst = accesses[index].inst;
        let only_writes = match input.func.dfg.insts[inst] {
            InstructionData::Store { .. } => true,
            InstructionData::Call {
                opcode: Opcode::Call,
                func_ref,
                ..
            } => {
                matches!(input.uses.known(func_ref), Known::Copy | Known::Fill)
                    && !is_watched(input.func, inst)
            }
            _ => false,
        };
        if !only_writes {
            return;
        }
        let first = index
            - accesses[..index]
                .iter()
                .rev()
                .take_while(|a| a.inst == inst)
                .count();
        let count = accesses[first..]
            .iter()
            .take_while(|a| a.inst == inst)
            .count();
        let all = first..first + count;
        // A slot that is kept keeps its reads too.
        let reads_kept_slot = accesses[all.clone()].iter().any(|access| {
            let slot = access.slot.expand().filter(|_| access.kind != Kind::Escape);
            slot.is_some_and(|slot| !self.slots[slot].editable)
        });
        for other in all.filter(|&other| !reads_kept_slot && accesses[other].kind != Kind::Escape) {
            self.accesses[other].dead = true;
        }
    }
}
