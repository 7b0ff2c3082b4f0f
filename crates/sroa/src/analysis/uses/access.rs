//! One use of a slot, and the sum of all its uses.

use crate::analysis::graph::Node;
use crate::options::Options;
use crate::report::{Reason, Remark};
use core::ops::Range;
use cranelift_codegen::ir::{Endianness, Inst, StackSlot, Type, Value};
use cranelift_codegen::packed_option::PackedOption;

/// Stands for the place of an access where there is none.
pub const NO_ACCESS: u32 = u32::MAX;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Load,
    Store,
    /// The source of a copy, which its `CopyTo` always follows directly.
    CopyFrom,
    CopyTo,
    Fill,
    /// The instruction may read these bytes, and only from memory.
    NocaptureRead,
    /// The instruction may write these bytes, and only in memory.
    NocaptureWrite,
    /// The point just after a `NocaptureWrite`: on each edge, if the instruction is a `try_call`.
    ReadBack,
    /// From here on, anybody may reach the slot.
    Escape,
    /// An escape that turned out not to be one, or the end of a life.
    Nothing,
}

/// Why a nocapture use or an escape needs memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// A callee gets the address.
    Call,
    /// The offset is known only at run time.
    Offset,
    /// The length is known only at run time.
    Length,
    /// The address is stored.
    Stored,
    /// The address is merged with other values.
    Chosen,
    /// The address is used as a number.
    Number,
    /// A fence shows what was stored where others have looked.
    Fence,
    /// None is needed: the life of the slot ends.
    LifeEnd,
}

/// One use of a range of a slot, or the other side of a copy.
#[derive(Clone, Copy, Debug)]
pub struct Access {
    pub inst: Inst,
    /// The block in whose list it is.
    pub node: Node,
    pub kind: Kind,
    /// `None` for memory at an address that the pass does not follow.
    pub slot: PackedOption<StackSlot>,
    pub start: u32,
    pub len: u32,
    /// The type in memory of a load or store.
    pub ty: Type,
    pub order: Endianness,
    /// What a load gives or a store takes, with aliases resolved.
    pub value: Value,
    /// The load or store neither extends nor truncates.
    pub is_plain: bool,
    /// For a write: the access whose bytes it moves. For a stored address: the store.
    pub link: u32,
    /// Of a nocapture use or an escape.
    pub cause: Cause,
}

impl Access {
    pub fn bytes(&self) -> Range<u32> {
        self.start..self.start + self.len
    }

    pub fn ends_life(&self) -> bool {
        self.cause == Cause::LifeEnd
    }

    pub fn remark(&self) -> Remark {
        let reason = match self.cause {
            Cause::Call if self.kind == Kind::Escape => Reason::PassedToCall,
            Cause::Call => Reason::LentToCall,
            Cause::Offset => Reason::RunTimeOffset,
            Cause::Length => Reason::RunTimeLength,
            Cause::Fence => Reason::Fence,
            Cause::Stored => Reason::AddressStored,
            Cause::Chosen => Reason::AddressChosen,
            Cause::Number | Cause::LifeEnd => Reason::AddressUsed,
        };
        Remark {
            reason,
            inst: Some(self.inst),
        }
    }
}

/// All accesses to one slot, in sum.
#[derive(Clone, Default)]
pub struct SlotUse {
    /// The declared size, with as much of the padding up to a word as anything may touch.
    pub size: u32,
    pub declared_size: u32,
    /// Why the slot stays exactly as it is.
    pub kept: Option<Remark>,
    pub mentions: u32,
    pub escapes: u32,
    /// The escape that best explains why the slot is in memory.
    pub escape: Option<Remark>,
    /// Some escape is neither a choice nor a store to another slot, so no round will undo it.
    pub escapes_for_good: bool,
    /// Some escape is not a choice.
    pub is_handed_out: bool,
    pub nocapture: Option<Remark>,
    /// It is accessed at an offset that is known only at run time.
    pub is_indexed: bool,
    /// A callee borrows it.
    pub is_borrowed: bool,
    /// The most bytes that one nocapture use reaches.
    pub widest_nocapture: u32,
    /// From the first byte that anything may touch to the last.
    pub touched: Range<u32>,
    /// From the first byte that may be read to the last.
    pub reads: Range<u32>,
    pub writes: u32,
    /// The first access that is not a load or store of the whole slot as `ty`.
    pub irregular: PackedOption<Inst>,
    pub ty: Type,
    /// A copy has both its ends in this slot.
    pub copied_to_itself: bool,
    /// An address in it is tested for null, in a way that the scan cannot fold.
    pub is_tested: bool,
    /// A load says that the slot never changes, so no store to it may be added or moved.
    pub has_promises: bool,
    /// An access is `aligned` to more than the slot declares.
    pub is_overaligned: bool,
}

impl Options {
    /// The option that keeps `slot` as it is, if one does.
    pub(crate) fn pins(&self, slot: StackSlot) -> Option<Reason> {
        if self.pinned.contains(&slot) {
            return Some(Reason::Pinned);
        }
        let is_past = self.slot_limit.is_some_and(|limit| slot.as_u32() >= limit);
        is_past.then_some(Reason::SlotLimit)
    }

    /// Why `slot` must stay exactly as it is, if it must.
    pub(crate) fn keeps(&self, slot: StackSlot, uses: &SlotUse) -> Option<Remark> {
        if let Some(reason) = self.pins(slot) {
            return Some(reason.into());
        }
        if self.promote_only && uses.kept.is_none() {
            let inst = uses.irregular.expand();
            let irregular = inst.map(|_| Remark {
                reason: Reason::NotScalar,
                inst,
            });
            return uses.escape.or(uses.nocapture).or(irregular);
        }
        uses.kept
    }
}
