//! The choices of a function, and their uses.

use alloc::vec::Vec;
use cranelift_codegen::entity::{EntitySet, PrimaryMap, SecondaryMap, entity_impl};
use cranelift_codegen::ir::{Function, Inst, StackSlot, Value};
use cranelift_codegen::packed_option::PackedOption;
use smallvec::SmallVec;

/// More fixed addresses than this make an array, which is better indexed.
pub const MAX_CANDIDATES: usize = 4;

/// Twice the largest slot, so that no offset leads from one place into another.
pub const TAG_STRIDE: i64 = 1 << 17;
/// Keeps tags below 2 GiB.
pub const MAX_TAGGED_SLOTS: usize = (i32::MAX as i64 / TAG_STRIDE) as usize - 1;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct ChoiceId(u32);
entity_impl!(ChoiceId);

/// What a choice may be, other than one of its candidates.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Other {
    Nothing,
    Null,
    Anything,
}

/// A phi or `select` of addresses, or a constant offset from one.
pub struct Choice {
    pub value: Value,
    pub candidates: SmallVec<[(StackSlot, i64); MAX_CANDIDATES]>,
    pub other: Other,
    /// The choices that it flows into, and the offset that is added on the way.
    pub flows: SmallVec<[(ChoiceId, i64); 2]>,
    /// The bytes, from the address, that are accessed through it.
    pub reach: Option<(i64, i64)>,
    pub blocked: bool,
    pub tag: PackedOption<Value>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct UseId(u32);
entity_impl!(UseId);

#[derive(Clone, Copy)]
pub enum Position {
    Operand(usize),
    /// An argument for this block parameter.
    Argument(Value),
    Other,
}

pub struct Use {
    pub inst: Inst,
    pub position: Position,
    pub next: PackedOption<UseId>,
}

#[derive(Default)]
pub struct Choices {
    pub all: PrimaryMap<ChoiceId, Choice>,
    pub by_value: SecondaryMap<Value, PackedOption<ChoiceId>>,
    /// Uses of pointer-sized values, in program order.
    pub uses: PrimaryMap<UseId, Use>,
    pub latest_use: SecondaryMap<Value, PackedOption<UseId>>,
    /// The uses to repeat for each candidate.
    pub accesses: Vec<UseId>,
    /// Slots whose addresses are candidates.
    pub eligible: EntitySet<StackSlot>,
    pub worklist: Vec<ChoiceId>,
    /// Some choice is stored in a slot, so promoting that may let it be unfolded.
    pub is_held: bool,
}

impl Choices {
    pub fn id(&self, func: &Function, value: Value) -> Option<ChoiceId> {
        self.by_value[func.dfg.resolve_aliases(value)].expand()
    }
}
