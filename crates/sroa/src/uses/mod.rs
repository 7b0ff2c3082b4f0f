//! Addresses and slices: which values point into slots, and what each instruction does with them.
//!
//! This is the one classification of instructions. Every later phase works from its list of
//! accesses, so the plan and the rewrite cannot disagree.

mod arithmetic;
mod calls;
pub mod fact;
pub mod libc;
mod memory;
mod scan;

use crate::graph::{Graph, Node, indices};
use crate::target::Target;
use crate::{Callees, Options, Reason, Remark};
use alloc::vec::Vec;
use core::ops::Range;
use cranelift_codegen::entity::{PrimaryMap, SecondaryMap};
use cranelift_codegen::ir::{Endianness, FuncRef, Function, Inst, StackSlot, Type, Value, types};
use cranelift_codegen::packed_option::PackedOption;
use fact::{Fact, Role};
use libc::Known;
pub use memory::{memory_type, without_promises};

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
    LendRead,
    /// The instruction may write these bytes, and only in memory.
    LendWrite,
    /// The point just after a `LendWrite`: on each edge, if the instruction is a `try_call`.
    ReadBack,
    /// From here on, anybody may reach the slot.
    Escape,
    /// An escape that turned out not to be one.
    Nothing,
}

/// One use of a range of a slot, or the other side of a copy.
#[derive(Clone, Copy, Debug)]
pub struct Access {
    pub inst: Inst,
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
    /// Why a lend or an escape needs memory.
    pub reason: Reason,
}

impl Access {
    pub fn bytes(&self) -> Range<u32> {
        self.start..self.start + self.len
    }

    pub fn remark(&self) -> Remark {
        Remark {
            reason: self.reason,
            inst: Some(self.inst),
        }
    }
}

/// All accesses to one slot, in sum.
#[derive(Clone, Default)]
pub struct SlotUse {
    pub size: u32,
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
    pub lend: Option<Remark>,
    /// From the first byte that may be read to the last.
    pub reads: Range<u32>,
    pub writes: u32,
    /// The first access that is not a load or store of the whole slot as `ty`.
    pub irregular: PackedOption<Inst>,
    pub ty: Type,
    /// A copy has both its ends in this slot.
    pub copied_to_itself: bool,
    /// Every write is a copy, or a plain store of a loaded value.
    pub is_only_copied_to: bool,
    /// A load says that the slot never changes, so no store to it may be added or moved.
    pub has_promises: bool,
}

/// An instruction on addresses that does not depend on where the slots are.
#[derive(Clone, Copy)]
pub enum Fold {
    Result(Inst, i64),
    /// The first operand is a condition, and an address is not null.
    Condition(Inst),
    /// A copy or fill of no bytes.
    Nothing(Inst),
}

/// A `band` that takes the low bits of a fixed address, which are not known. It is an escape too.
pub struct Mask {
    pub inst: Inst,
    pub slot: StackSlot,
    pub offset: i64,
    pub bits: i64,
}

#[derive(Default)]
pub struct Uses {
    pub slots: PrimaryMap<StackSlot, SlotUse>,
    pub accesses: Vec<Access>,
    /// The common instructions that have one result and no effect, and all the others.
    pub pure: Vec<(Inst, Value)>,
    pub others: Vec<Inst>,
    /// The source and destination of each store of what was loaded from a slot to a slot.
    pub moves: Vec<(StackSlot, StackSlot)>,
    pub folds: Vec<Fold>,
    pub masks: Vec<Mask>,
    /// Calls of `memcpy` and `memmove` of constant length, whatever they copy.
    pub copies: Vec<(Inst, u32)>,
    /// Selects and block parameters that merge a fixed address with something else.
    pub choices: Vec<Value>,
    /// Offsets and lengths that hold a slot back for not being constant.
    pub unknowns: Vec<(StackSlot, Value)>,
    /// Blocks whose `try_call` could borrow a slot, if its edges had targets of their own.
    pub crowded_calls: Vec<Node>,
    /// Direct calls of unknown functions.
    pub calls: Vec<(Node, Inst)>,
    pub atomics: Vec<Inst>,
    /// Those of `i128`.
    pub wide_selects: Vec<Inst>,
    /// Accesses that are `aligned` to more than their slot declares.
    pub overaligned: Vec<Inst>,
    /// A call that may return twice.
    pub returns_twice: Option<Inst>,
    pub has_stack_maps: bool,
    /// An access that may land in the space of another slot.
    pub overrun: Option<Inst>,
    /// An instruction refers to a block as the holder of its `try_call`.
    pub names_blocks: bool,

    facts: SecondaryMap<Value, Fact>,
    by_node: SecondaryMap<Node, Range<u32>>,
    /// What loop parameters were found to be, against the assumption of an earlier attempt.
    lowered: SecondaryMap<Value, Option<Fact>>,
    known: SecondaryMap<FuncRef, Option<Known>>,
    /// Addresses passed along edges: the provisional escape, and the parameter.
    passed: Vec<(u32, Value)>,
}

/// What a scan needs besides the function.
#[derive(Clone, Copy)]
pub struct Setting<'a> {
    pub target: Target,
    pub callees: &'a dyn Callees,
    /// Follow the pointer parameters too, as slots after the real ones.
    pub follow_params: bool,
}

/// What the changes that expose addresses work from.
#[derive(Clone, Copy)]
pub struct Scanned<'a> {
    pub graph: &'a Graph,
    pub uses: &'a Uses,
    pub options: &'a Options,
    pub target: Target,
}

/// Where a followed parameter points in its slot, which extends as far to either side.
pub const PARAM_OFFSET: u32 = 1 << 28;

impl Uses {
    pub fn compute(&mut self, func: &Function, graph: &Graph, setting: Setting) {
        self.known.clear();
        self.lowered.clear();
        scan::run(self, func, graph, setting);
        self.sum_up();
    }

    fn sum_up(&mut self) {
        for access in &self.accesses {
            let Some(slot) = access.slot.expand() else {
                continue;
            };
            let slot = &mut self.slots[slot];
            match access.kind {
                Kind::Nothing | Kind::ReadBack => continue,
                Kind::Load | Kind::CopyFrom | Kind::LendRead => {
                    widen(&mut slot.reads, access.bytes())
                }
                Kind::Store | Kind::CopyTo => slot.writes += 1,
                Kind::Fill | Kind::LendWrite => {
                    slot.writes += 1;
                    slot.is_only_copied_to = false;
                }
                Kind::Escape => {
                    let held = access.link != NO_ACCESS;
                    let for_good = !held && access.reason != Reason::AddressChosen;
                    if slot.escape.is_none() || for_good && !slot.escapes_for_good {
                        slot.escape = Some(access.remark());
                    }
                    slot.escapes += 1;
                    slot.escapes_for_good |= for_good;
                    slot.is_handed_out |= access.reason != Reason::AddressChosen;
                    slot.reads = 0..slot.size;
                }
            }
            if matches!(access.kind, Kind::LendRead | Kind::LendWrite) {
                slot.lend.get_or_insert(access.remark());
            }
            if slot.mentions == 0 {
                slot.ty = access.ty;
            }
            slot.mentions += 1;
            let whole = access.ty != types::INVALID && access.len == slot.size;
            if !(whole && access.ty == slot.ty) && slot.irregular.is_none() {
                slot.irregular = access.inst.into();
            }
        }
    }

    #[inline]
    pub fn fact(&self, func: &Function, value: Value) -> Fact {
        self.facts[self.resolve(func, value)]
    }

    /// As `resolve_aliases` at the time of the scan, but without a call for most values.
    #[inline]
    pub fn resolve(&self, func: &Function, value: Value) -> Value {
        match self.facts[value] {
            Fact::Unseen => func.dfg.resolve_aliases(value),
            _ => value,
        }
    }

    /// What the uses of `value` do with it, if it was the result of a load at the time of the scan.
    pub fn role(&self, value: Value) -> Option<Role> {
        match self.facts[value] {
            Fact::Loaded { role, .. } => Some(role),
            _ => None,
        }
    }

    /// The load at a fixed place in a slot that gives `value`.
    pub fn load_of(&self, value: Value) -> Option<&Access> {
        match self.facts[value] {
            Fact::Loaded { access, .. } => self.accesses.get(access as usize),
            _ => None,
        }
    }

    /// The places of the accesses in one block, which are in program order.
    pub fn in_node(&self, node: Node) -> Range<usize> {
        indices(&self.by_node[node])
    }

    /// What a reachable call calls.
    pub fn known(&self, callee: FuncRef) -> Known {
        self.known[callee].unwrap_or(Known::Other)
    }
}

/// Grows `hull` to cover `range`.
pub fn widen(hull: &mut Range<u32>, range: Range<u32>) {
    if Range::is_empty(hull) {
        *hull = range;
    } else if !range.is_empty() {
        *hull = hull.start.min(range.start)..hull.end.max(range.end);
    }
}

pub fn overlap(a: &Range<u32>, b: &Range<u32>) -> Range<u32> {
    let start = a.start.max(b.start);
    start..a.end.min(b.end).max(start)
}
