//! Whether promotion pays, in loads and stores weighted by how often they run.

use super::parts::{Home, Input, Plan};
use crate::analysis::graph::Node;
use crate::analysis::uses::access::Cause;
use crate::analysis::uses::access::{Access, Kind};
use crate::ir::memory::LONGEST_INLINE_COPY;
use crate::ir::range::{overlap, widen};
use crate::report::{Reason, Remark};
use crate::slots::phis::Part;
use core::ops::Range;
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{Inst, StackSlot};
use cranelift_codegen::packed_option::PackedOption;

/// What an instruction costs by being there at all, beside one run of it.
pub const CODE_SIZE_WEIGHT: f32 = 0.25;
/// A change must gain this factor, or rounds would move the same stores about.
const MARGIN: f32 = 1.1;
/// A read-back and a write-back outside loops are no loss worth avoiding.
const SMALL_LOSS: f32 = 3.0;
/// The loads and stores that a call of `memcpy` is worth.
const WORDS_PER_CALL: u32 = LONGEST_INLINE_COPY / 8;

#[derive(Clone, Default)]
struct Tally {
    reads: f32,
    writes: f32,
    write_backs: f32,
    read_backs: f32,
    /// Unweighted, as bounds on what one write-back or read-back moves.
    words_read: u32,
    words_written: u32,
    written: Range<u32>,
    /// The stores of less than a word, other than of constants.
    narrow_stores: u32,
    /// Loads and stores that vanish, less those that taking copies apart adds.
    credit: i64,
}

/// What one partition of a slot that is lent gains and loses by having values.
#[derive(Clone, Default)]
struct Balance {
    /// For reads and for writes: the weight of the blocks that have any, and the last of those.
    saved: [(f32, PackedOption<Node>); 2],
    /// The weight of the read-backs and of the write-backs.
    added: [f32; 2],
    last_lend: PackedOption<Inst>,
}

#[derive(Default)]
pub struct Costs {
    tallies: SecondaryMap<StackSlot, Tally>,
    balances: SecondaryMap<Part, Balance>,
}

fn words(bytes: &Range<u32>) -> u32 {
    (bytes.end - bytes.start).div_ceil(8)
}

fn words_moved(access: &Access) -> u32 {
    match access.kind {
        Kind::Load | Kind::Store => 1,
        _ => words(&access.bytes()),
    }
}

impl Tally {
    fn words_to_write_back(&self, bytes: &Range<u32>) -> f32 {
        words(&overlap(&self.written, bytes)).min(self.words_written) as f32
    }

    fn weigh(&mut self, access: &Access, weight: f32) {
        let moved = words_moved(access);
        match access.kind {
            // Long copies stay calls wherever their bytes live.
            Kind::CopyFrom if access.len > LONGEST_INLINE_COPY => {}
            Kind::Load | Kind::CopyFrom => self.reads += weight * moved as f32,
            Kind::Store | Kind::CopyTo | Kind::Fill => self.writes += weight * moved as f32,
            Kind::ReadBack => self.read_backs += weight * moved.min(self.words_read) as f32,
            // An element is read as fast from a narrow store, so packing the word is all loss.
            _ if access.cause == Cause::Offset => {
                let fields = self.narrow_stores.min(access.len) as f32;
                self.write_backs += weight * fields.max(self.words_to_write_back(&access.bytes()));
            }
            _ => self.write_backs += weight * self.words_to_write_back(&access.bytes()),
        }
    }

    fn best_home(&self) -> Home {
        let memory = self.writes + self.reads;
        let mirrored = self.writes + self.read_backs;
        let register = self.write_backs + self.read_backs;
        if register * MARGIN < memory.min(mirrored) {
            Home::Register
        } else if self.read_backs * MARGIN < self.reads {
            Home::Mirrored
        } else {
            Home::Memory
        }
    }
}

impl Plan {
    /// Chooses a home for the bytes that callees, indexing or escapes reach through memory.
    pub(super) fn weigh_shared_slots(&mut self, input: Input, costs: &mut Costs) {
        let uses = input.uses;
        let is_shared = |slot| {
            uses.slots[slot]
                .escape
                .or(uses.slots[slot].nocapture)
                .is_some()
        };
        if !(uses.slots.keys()).any(|slot| self.slots[slot].open && is_shared(slot)) {
            return;
        }
        costs.tallies.clear();
        for (index, access) in uses.accesses.iter().enumerate() {
            let Some(slot) = self.tracked_slot(index, access).filter(|&s| is_shared(s)) else {
                continue;
            };
            let tally = &mut costs.tallies[slot];
            match access.kind {
                Kind::Load | Kind::CopyFrom => tally.words_read += words_moved(access),
                Kind::Store | Kind::CopyTo | Kind::Fill => {
                    tally.words_written += words_moved(access);
                    tally.narrow_stores += u32::from(
                        access.kind == Kind::Store
                            && access.len < 8
                            && uses.fact(input.func, access.value).constant().is_none(),
                    );
                    widen(&mut tally.written, access.bytes());
                }
                Kind::ReadBack => widen(&mut tally.written, access.bytes()),
                _ => widen(&mut self.slots[slot].shared, access.bytes()),
            }
        }
        for (slot, slot_use) in &uses.slots {
            if slot_use.escape.is_some() {
                self.slots[slot].shared = 0..slot_use.size;
            }
        }

        for (index, access) in uses.accesses.iter().enumerate() {
            if let Some(slot) = self.tracked_slot(index, access)
                && !overlap(&self.slots[slot].shared, &access.bytes()).is_empty()
            {
                let weight = input.frequencies.of(access.node) + CODE_SIZE_WEIGHT;
                costs.tallies[slot].weigh(access, weight);
            }
        }
        for &(node, slot) in &self.handovers {
            let tally = &mut costs.tallies[slot];
            let weight = input.frequencies.of(node) + CODE_SIZE_WEIGHT;
            tally.write_backs += weight * tally.words_to_write_back(&tally.written);
        }

        for (slot, slot_use) in &uses.slots {
            let plan = &mut self.slots[slot];
            if plan.open && is_shared(slot) {
                plan.shared_home = costs.tallies[slot].best_home();
                plan.open = plan.shared_home != Home::Memory || plan.shared != (0..slot_use.size);
            }
        }
    }

    /// Leaves in memory the partitions that would be stored and loaded around nocapture uses in a loop.
    ///
    /// That cost is certain, while a branch may make their own accesses far rarer than we guess. So
    /// those count once for each block.
    pub(super) fn demote_lent_parts(&mut self, input: Input, costs: &mut Costs) {
        let Input { graph, uses, .. } = input;
        let is_lent = |slot: StackSlot| uses.slots[slot].nocapture.is_some();
        if !graph.has_cycles()
            || !uses
                .slots
                .keys()
                .any(|slot| self.slots[slot].open && is_lent(slot))
        {
            return;
        }
        costs.balances.clear();
        for node in graph.nodes() {
            let weight = input.frequencies.of(node);
            for index in uses.in_node(node) {
                let access = &uses.accesses[index];
                if !self.tracked_slot(index, access).is_some_and(is_lent) {
                    continue;
                }
                for part in self.accesses[index].parts.iter() {
                    let balance = &mut costs.balances[part];
                    let way = match access.kind {
                        Kind::Load | Kind::CopyFrom => 0,
                        Kind::Store | Kind::CopyTo | Kind::Fill => 1,
                        Kind::ReadBack => {
                            balance.added[0] += weight;
                            continue;
                        }
                        _ => {
                            let is_new =
                                core::mem::replace(&mut balance.last_lend, access.inst.into())
                                    != access.inst.into();
                            balance.added[1] += if is_new { weight } else { 0.0 };
                            continue;
                        }
                    };
                    let (sum, last) = &mut balance.saved[way];
                    if core::mem::replace(last, node.into()) != node.into() {
                        *sum += weight;
                    }
                }
            }
        }
        for part in self.parts.keys() {
            let Balance { saved, added, .. } = costs.balances[part];
            let ways = if self.parts[part].home == Home::Register {
                2
            } else {
                1
            };
            // What is never read is not read back, and likewise for writes.
            let loss = |way: usize| {
                if saved[way].1.is_some() {
                    added[way] - saved[way].0
                } else {
                    0.0
                }
            };
            if self.has_values(part) && (0..ways).map(loss).sum::<f32>() > SMALL_LOSS {
                self.demote(input, part);
            }
        }
    }

    /// Refuses slots whose copies to and from memory would swell into long runs of instructions.
    pub(super) fn refuse_costly_copies(&mut self, Input { uses, .. }: Input, costs: &mut Costs) {
        let is_long = |access: &Access| access.len > LONGEST_INLINE_COPY;
        if !uses.accesses.iter().any(is_long) {
            return;
        }
        costs.tallies.clear();
        for (index, access) in uses.accesses.iter().enumerate() {
            let Some(slot) = self.tracked_slot(index, access) else {
                continue;
            };
            let other = match access.kind {
                Kind::CopyFrom => index + 1,
                Kind::CopyTo => index - 1,
                Kind::Load | Kind::Store => {
                    costs.tallies[slot].credit += 2;
                    continue;
                }
                _ => continue,
            };
            if !self.is_promoted(other) {
                let parts = self.accesses[index]
                    .parts
                    .iter()
                    .map(|part| &self.parts[part]);
                let promoted = parts.filter(|part| part.home == Home::Register);
                let bytes: u32 = promoted.map(|part| part.bytes.len() as u32).sum();
                let added = bytes.div_ceil(8).saturating_sub(WORDS_PER_CALL);
                costs.tallies[slot].credit -= i64::from(added);
            }
        }
        for access in uses.accesses.iter().filter(|access| is_long(access)) {
            if let Some(slot) = access.slot.expand().filter(|&slot| self.slots[slot].open)
                && costs.tallies[slot].credit < -2 * i64::from(WORDS_PER_CALL)
            {
                let inst = Some(access.inst);
                let remark = Remark {
                    inst,
                    ..Remark::from(Reason::CheaperInMemory)
                };
                self.refuse(slot, self.slots[slot].remark.unwrap_or(remark));
            }
        }
    }
}
