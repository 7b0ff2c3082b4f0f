//! Chosen addresses: a `select` or block parameter that is one of a few fixed slot addresses, or
//! some other pointer.
//!
//! `web` finds the choices whose every use can be unfolded. `unfold` gives each a tag that tells
//! the candidates apart, and repeats each access for each candidate. The next round then sees only
//! fixed addresses.

mod unfold;
mod web;

use crate::Stats;
use crate::graph::EdgeEditor;
use crate::uses::Scanned;
use alloc::vec::Vec;
use cranelift_codegen::entity::{EntitySet, PrimaryMap, SecondaryMap, entity_impl};
use cranelift_codegen::ir::{Function, Inst, StackSlot, Value};
use cranelift_codegen::packed_option::PackedOption;
use smallvec::SmallVec;

/// More fixed addresses than this make an array, which is better indexed.
const MAX_CANDIDATES: usize = 4;

#[derive(Clone, Copy, PartialEq, Eq)]
struct ChoiceId(u32);
entity_impl!(ChoiceId);

/// What a choice may be, other than one of its candidates.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Other {
    Nothing,
    Null,
    Anything,
}

/// A merge of addresses, or a constant offset from one.
struct Choice {
    value: Value,
    candidates: SmallVec<[(StackSlot, i64); MAX_CANDIDATES]>,
    other: Other,
    /// The choices that it flows into, and the offset that is added on the way.
    flows: SmallVec<[(ChoiceId, i64); 2]>,
    /// The bytes, from the address, that are accessed through it.
    reach: Option<(i64, i64)>,
    blocked: bool,
    tag: PackedOption<Value>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct UseId(u32);
entity_impl!(UseId);

#[derive(Clone, Copy)]
enum Position {
    Operand(usize),
    /// An argument for this block parameter.
    Argument(Value),
    Other,
}

struct Use {
    inst: Inst,
    position: Position,
    next: PackedOption<UseId>,
}

#[derive(Default)]
pub struct Choices {
    all: PrimaryMap<ChoiceId, Choice>,
    by_value: SecondaryMap<Value, PackedOption<ChoiceId>>,
    /// Uses of pointer-sized values, in program order.
    uses: PrimaryMap<UseId, Use>,
    latest_use: SecondaryMap<Value, PackedOption<UseId>>,
    /// The uses to repeat for each candidate.
    accesses: Vec<UseId>,
    /// Slots whose addresses are candidates.
    eligible: EntitySet<StackSlot>,
    worklist: Vec<ChoiceId>,
    /// Some choice is stored in a slot, so promoting that may let it be unfolded.
    pub is_held: bool,
}

impl Choices {
    /// Unfolds what frees a slot, and tells whether there was any.
    pub fn run(
        &mut self,
        func: &mut Function,
        input: Scanned,
        edges: &mut EdgeEditor,
        stats: &mut Stats,
    ) -> bool {
        self.is_held = false;
        if input.uses.choices.is_empty() || input.uses.names_blocks || !self.find(func, input) {
            return false;
        }
        edges.begin(func, input.graph);
        self.unfold(func, input, edges, stats);
        true
    }

    fn id(&self, func: &Function, value: Value) -> Option<ChoiceId> {
        self.by_value[func.dfg.resolve_aliases(value)].expand()
    }
}
