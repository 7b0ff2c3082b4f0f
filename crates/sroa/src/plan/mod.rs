//! The plan: how each slot is cut, and where each partition lives. It changes nothing.
//!
//! The rewrite is right for any cut, so shapes and costs only decide how good the code is.

mod admit;
mod cost;
mod cut;
mod escape;
mod merges;
mod shape;

pub use merges::{MergeId, Merges};

use crate::graph::{Dominators, Graph, Node};
use crate::lives::Lives;
use crate::uses::{Access, Kind, NO_ACCESS, Uses, overlap, widen};
use crate::{Options, Reason, Remark};
use alloc::vec::Vec;
use core::ops::Range;
use cranelift_codegen::entity::{PrimaryMap, SecondaryMap, entity_impl};
use cranelift_codegen::ir::{Function, StackSlot, Type};

/// Runs of more bytes than this that are only ever copied are left to `memcpy`.
pub const LONGEST_INLINE_COPY: u32 = 64;

/// A partition.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Part(u32);
entity_impl!(Part, "part");

/// Where the bytes of a partition are, for as long as the slot has not escaped.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Home {
    /// In SSA values, and in memory only when somebody else may look.
    #[default]
    Register,
    /// In SSA values, but every write also goes to memory.
    Mirrored,
    Memory,
    /// Nowhere: they are never written, or never read.
    Empty,
}

impl Home {
    pub fn has_values(self) -> bool {
        matches!(self, Self::Register | Self::Mirrored)
    }

    pub fn has_memory(self) -> bool {
        matches!(self, Self::Memory | Self::Mirrored)
    }
}

pub struct PartData {
    pub slot: StackSlot,
    pub bytes: Range<u32>,
    /// The type of its block parameters, which may be wider than its bytes.
    pub carrier: Type,
    pub home: Home,
}

/// Consecutive partitions of one slot.
#[derive(Clone, Copy, Default)]
pub struct Parts {
    start: u32,
    end: u32,
}

impl Parts {
    pub fn iter(self) -> impl Iterator<Item = Part> {
        (self.start..self.end).map(Part)
    }

    pub fn is_empty(self) -> bool {
        self.start == self.end
    }
}

#[derive(Clone, Default)]
pub struct SlotPlan {
    /// The slot is still to be cut.
    open: bool,
    /// It is cut by its shape, and is not simply one scalar.
    shaped: bool,
    /// The pass may change the slot in ways that need no cut.
    pub editable: bool,
    /// A later round may find that its address does not escape after all.
    pub deferred: bool,
    pub parts: Parts,
    /// The bytes that others may touch, and where the partitions among them live.
    shared: Range<u32>,
    shared_home: Home,
    /// Why the slot, or some of it, stays.
    pub remark: Option<Remark>,
    /// The bytes that memory must still hold.
    pub in_use: Range<u32>,
}

#[derive(Clone, Copy, Default)]
pub struct AccessPlan {
    /// The partitions that it touches. If there are none, it goes to memory as it did.
    pub parts: Parts,
    /// The slot may have escaped before it.
    exposed: bool,
    /// It belongs to a write that nobody reads.
    pub dead: bool,
}

/// What the plan is made from.
#[derive(Clone, Copy)]
pub struct Input<'a> {
    pub func: &'a Function,
    pub graph: &'a Graph,
    pub dominators: &'a Dominators,
    pub uses: &'a Uses,
    pub options: &'a Options,
}

#[derive(Default)]
pub struct Plan {
    pub slots: SecondaryMap<StackSlot, SlotPlan>,
    pub parts: PrimaryMap<Part, PartData>,
    /// One for each of `Uses::accesses`.
    pub accesses: Vec<AccessPlan>,
    /// Slots to store at the end of a block, since a successor finds them in memory. Sorted.
    pub handovers: Vec<(Node, StackSlot)>,
    pub merges: Merges,
    /// Some instruction will change.
    pub has_work: bool,
    /// The rewrite takes an address out of memory, or the last read off a slot.
    pub frees_slots: bool,

    candidates: Vec<StackSlot>,
    costs: cost::Costs,
    shapes: shape::Shapes,
}

impl Plan {
    /// With `defer`, slots whose address is only held by another slot wait for the next round.
    pub fn compute(&mut self, input: Input, lives: &mut Lives, defer: bool) {
        self.parts.clear();
        self.handovers.clear();
        self.admit(input, defer);
        self.find_private_accesses(input, lives);
        self.weigh_shared_slots(input);
        self.cut(input);
        self.assign_parts(input);
        self.place_merges(input);
        self.conclude(input);
    }

    fn refuse(&mut self, slot: StackSlot, remark: Remark) {
        let plan = &mut self.slots[slot];
        plan.open = false;
        plan.parts = Parts::default();
        plan.remark = Some(remark);
    }

    /// The slot of the access at `index`, if the access is to follow that slot's partitions.
    fn tracked_slot(&self, index: usize, access: &Access) -> Option<StackSlot> {
        let AccessPlan { exposed, dead, .. } = self.accesses[index];
        let slot = access.slot.expand()?;
        (self.slots[slot].open && !exposed && !dead && access.kind != Kind::Nothing).then_some(slot)
    }

    fn assign_parts(&mut self, input: Input) {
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
        self.refuse_costly_copies(input);
    }

    pub fn all(&self, parts: Parts, test: impl Fn(Home) -> bool) -> bool {
        parts.iter().all(|part| test(self.parts[part].home))
    }

    /// Whether memory takes no part in the access at `index`.
    pub fn is_promoted(&self, index: usize) -> bool {
        let AccessPlan { parts, dead, .. } = self.accesses[index];
        dead || !parts.is_empty() && self.all(parts, |home| !home.has_memory())
    }

    /// Drops what was planned for slots that were refused late, and sums up what is left.
    fn conclude(&mut self, input: Input) {
        let uses = input.uses;
        // The scan took these for done, so the frame will too.
        self.has_work = !uses.folds.is_empty();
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
                Kind::LendRead | Kind::LendWrite | Kind::ReadBack | Kind::Escape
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

fn because(reason: Reason) -> Remark {
    Remark { reason, inst: None }
}
