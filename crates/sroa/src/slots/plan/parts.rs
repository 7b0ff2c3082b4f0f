//! Partitions, and what the plan holds for each slot and each access.

use crate::analysis::dominators::Dominators;
use crate::analysis::frequency::Frequencies;
use crate::analysis::graph::{Graph, Node};
use crate::analysis::uses::access::{Access, Kind};
use crate::analysis::uses::table::Uses;
use crate::ir::target::Target;
use crate::options::Options;
use crate::report::{Reason, Remark};
use crate::slots::phis::{Blocks, Part};
use crate::slots::savings::Savings;
use alloc::vec::Vec;
use core::ops::Range;
use cranelift_codegen::entity::{PrimaryMap, SecondaryMap};
use cranelift_codegen::ir::{Function, StackSlot, Type};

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
    pub start: u32,
    pub end: u32,
}

impl Parts {
    pub fn iter(self) -> impl ExactSizeIterator<Item = Part> + Clone {
        (self.start..self.end).map(Part::from_u32)
    }

    pub fn is_empty(self) -> bool {
        self.start == self.end
    }
}

#[derive(Clone, Default)]
pub struct SlotPlan {
    /// The slot is still to be cut.
    pub(super) open: bool,
    /// It is cut by its shape, and is not simply one scalar.
    pub(super) shaped: bool,
    /// The pass may change the slot in ways that need no cut.
    pub editable: bool,
    pub parts: Parts,
    /// The bytes that others may touch, and where the partitions among them live.
    pub(super) shared: Range<u32>,
    pub(super) shared_home: Home,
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
    pub(super) exposed: bool,
    /// It belongs to a write that nobody reads.
    pub dead: bool,
}

/// What the plan is made from.
#[derive(Clone, Copy)]
pub struct Input<'a> {
    pub func: &'a Function,
    pub graph: &'a Graph,
    pub dominators: &'a Dominators,
    pub frequencies: &'a Frequencies,
    pub uses: &'a Uses,
    pub options: &'a Options,
    pub target: Target,
    pub savings: Savings,
}

impl<'a> Input<'a> {
    pub fn blocks(self) -> Blocks<'a> {
        Blocks {
            func: self.func,
            graph: self.graph,
            dominators: self.dominators,
        }
    }
}

#[derive(Default)]
pub struct Plan {
    pub slots: SecondaryMap<StackSlot, SlotPlan>,
    pub parts: PrimaryMap<Part, PartData>,
    /// One for each of `Uses::accesses`.
    pub accesses: Vec<AccessPlan>,
    /// Slots to store at the end of a block, since a successor finds them in memory. Sorted.
    pub handovers: Vec<(Node, StackSlot)>,
    /// Some instruction will change.
    pub has_work: bool,
    /// The rewrite takes an address out of memory, or the last read off a slot.
    pub frees_slots: bool,
    /// Some slot waits for the one that holds its address.
    pub(super) is_waiting: bool,
}

impl Plan {
    pub(super) fn refuse(&mut self, slot: StackSlot, remark: Remark) {
        let plan = &mut self.slots[slot];
        plan.open = false;
        plan.parts = Parts::default();
        plan.remark = Some(remark);
    }

    /// Leaves one partition in memory after all.
    pub(super) fn demote(&mut self, input: Input, part: Part) {
        let slot = self.parts[part].slot;
        let remark = self.slots[slot]
            .remark
            .unwrap_or(Reason::TooManyValues.into());
        self.parts[part].home = Home::Memory;
        self.slots[slot].remark = Some(remark);
        // Pieces of an overlapping copy in memory would overwrite each other's source.
        if !self.slots[slot].shaped || input.uses.slots[slot].copied_to_itself {
            self.refuse(slot, remark);
        }
    }

    /// Whether `part` is still to become SSA values.
    pub(super) fn has_values(&self, part: Part) -> bool {
        self.parts[part].home.has_values() && self.slots[self.parts[part].slot].open
    }

    /// The slot of the access at `index`, if the access is to follow that slot's partitions.
    #[inline]
    pub(super) fn tracked_slot(&self, index: usize, access: &Access) -> Option<StackSlot> {
        let slot = access.slot.expand().filter(|&slot| self.slots[slot].open)?;
        let AccessPlan { exposed, dead, .. } = self.accesses[index];
        (!exposed && !dead && access.kind != Kind::Nothing).then_some(slot)
    }

    pub fn all(&self, parts: Parts, test: impl Fn(Home) -> bool) -> bool {
        parts.iter().all(|part| test(self.parts[part].home))
    }

    /// Whether memory takes no part in the access at `index`.
    pub fn is_promoted(&self, index: usize) -> bool {
        let AccessPlan { parts, dead, .. } = self.accesses[index];
        dead || !parts.is_empty() && self.all(parts, |home| !home.has_memory())
    }
}
