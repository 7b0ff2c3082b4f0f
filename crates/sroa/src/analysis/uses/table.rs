//! What the scan has found.

use super::access::{Access, Cause, Kind, NO_ACCESS, SlotUse};
use super::fact::{Fact, Role};
use crate::analysis::graph::{Graph, Node};
use crate::callees::Callees;
use crate::ir::address::{split_offset, symbol};
use crate::ir::libc::{Known, classify, is_listed};
use crate::ir::range::{indices, widen};
use crate::ir::target::Target;
use crate::ir::walk::resolved;
use crate::options::Options;
use alloc::vec::Vec;
use core::ops::Range;
use cranelift_codegen::entity::EntitySet;
use cranelift_codegen::entity::{PrimaryMap, SecondaryMap};
use cranelift_codegen::ir::{FuncRef, Function, Inst, StackSlot, Value, types};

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

/// What stands between the scan and fixed addresses, for the passes that can remove it.
#[derive(Default)]
pub struct Leads {
    /// The scan takes these for done, and `promote` does them. Until then, no slot may move.
    pub folds: Vec<Fold>,
    /// The slots whose addresses those take to differ.
    pub distinct: EntitySet<StackSlot>,
    pub masks: Vec<Mask>,
    /// Selects and block parameters that merge a fixed address with something else.
    pub choices: Vec<Value>,
    /// Offsets and lengths that hold a slot back for not being constant.
    pub unknowns: Vec<(StackSlot, Value)>,
    /// Blocks whose `try_call` could borrow a slot, if its edges had targets of their own.
    pub crowded_calls: Vec<Node>,
}

/// The reachable calls.
#[derive(Default)]
pub struct Calls {
    /// All but those of the C library's memory functions.
    pub unknown: Vec<(Node, Inst)>,
    pub has_stack_maps: bool,
}

#[derive(Default)]
pub struct Uses {
    pub slots: PrimaryMap<StackSlot, SlotUse>,
    /// Block by block in reverse postorder, and in program order within each.
    pub accesses: Vec<Access>,
    /// The source and destination of each store of what was loaded from a slot to a slot.
    pub moves: Vec<(StackSlot, StackSlot)>,
    /// The marks that end the life of a slot.
    pub life_ends: Vec<Inst>,
    pub leads: Leads,
    pub calls: Calls,
    /// An access that may land in the space of another slot.
    pub overrun: Option<Inst>,

    pub(super) fences: Vec<Inst>,
    pub(super) pure: Vec<(Inst, Value)>,
    pub(super) others: Vec<Inst>,
    pub(super) facts: SecondaryMap<Value, Fact>,
    pub(super) by_node: SecondaryMap<Node, Range<u32>>,
    /// What loop parameters were found to be, against the assumption of an earlier attempt.
    pub(super) lowered: SecondaryMap<Value, Option<Fact>>,
    /// It outlasts a scan, since no pass changes a callee.
    pub(super) known: SecondaryMap<FuncRef, Option<Known>>,
    /// Addresses passed along edges: the provisional escape, and the parameter.
    pub(super) passed: Vec<(u32, Value)>,
}

/// All that the passes know besides the function.
#[derive(Clone, Copy)]
pub struct Setting<'a> {
    pub target: Target,
    pub options: &'a Options,
    pub callees: &'a dyn Callees,
}

impl Setting<'_> {
    /// Whether `base` is the address of data that never changes.
    pub fn is_constant(self, func: &Function, base: Value) -> bool {
        symbol(&func.dfg, base).is_some_and(|symbol| self.callees.is_constant(func, symbol))
    }

    pub fn classify(self, func: &Function, callee: FuncRef) -> Known {
        match is_listed(func, callee, self.callees, &self.options.returns_twice) {
            true => Known::ReturnsTwice,
            false => classify(func, callee, self.target.pointer, self.callees),
        }
    }
}

/// A scan, with what it was made from.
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
    /// Forgets the last function.
    pub fn reset(&mut self) {
        self.known.clear();
    }

    /// Catches up with slots that nothing touches, and that have given up their space.
    pub fn note_released(&mut self, func: &Function) {
        for (slot, data) in &func.sized_stack_slots {
            if data.size == 0 {
                (self.slots[slot].size, self.slots[slot].declared_size) = (0, 0);
            }
        }
    }

    pub(super) fn sum_up(&mut self) {
        for access in &self.accesses {
            let Some(slot) = access.slot.expand() else {
                continue;
            };
            let slot = &mut self.slots[slot];
            match access.kind {
                Kind::Nothing | Kind::ReadBack => continue,
                Kind::Load | Kind::CopyFrom | Kind::NocaptureRead => {
                    widen(&mut slot.reads, access.bytes())
                }
                Kind::Store | Kind::CopyTo | Kind::Fill | Kind::NocaptureWrite => slot.writes += 1,
                Kind::Escape => {
                    let held = access.link != NO_ACCESS;
                    let for_good = !held && access.cause != Cause::Chosen;
                    if slot.escape.is_none() || for_good && !slot.escapes_for_good {
                        slot.escape = Some(access.remark());
                    }
                    slot.escapes += 1;
                    slot.escapes_for_good |= for_good;
                    slot.is_handed_out |= access.cause != Cause::Chosen;
                    slot.reads = 0..slot.size;
                }
            }
            if matches!(access.kind, Kind::NocaptureRead | Kind::NocaptureWrite)
                && access.cause != Cause::Fence
            {
                slot.nocapture.get_or_insert(access.remark());
                slot.is_indexed |= access.cause == Cause::Offset;
                slot.widest_nocapture = slot.widest_nocapture.max(access.len);
                slot.is_borrowed |= access.cause == Cause::Call;
            }
            widen(&mut slot.touched, access.bytes());
            if slot.mentions == 0 {
                slot.ty = access.ty;
            }
            slot.mentions += 1;
            let whole = access.ty != types::INVALID && access.bytes() == (0..slot.declared_size);
            if !(whole && access.ty == slot.ty) && slot.irregular.is_none() {
                slot.irregular = access.inst.into();
            }
        }
        for slot in self.slots.values_mut() {
            slot.size = slot.declared_size.max(slot.touched.end);
        }
    }

    #[inline]
    pub fn fact(&self, func: &Function, value: Value) -> Fact {
        match self.facts[value] {
            Fact::Unseen => self.facts[resolved(&func.dfg, value)],
            fact => fact,
        }
    }

    /// Whether nobody can tell how `address` is read: it is in constant data, or in a slot that never
    /// escapes and need not stay as it is.
    pub fn is_unwatched(&self, func: &Function, setting: Setting, address: Value) -> bool {
        match self.fact(func, address).slot() {
            Some(slot) => {
                self.slots[slot].escape.is_none()
                    && setting.options.keeps(slot, &self.slots[slot]).is_none()
            }
            None => setting.is_constant(func, split_offset(&func.dfg, address).0),
        }
    }

    /// As `resolve_aliases` at the time of the scan, but without a call for most values.
    #[inline]
    pub fn resolve(&self, func: &Function, value: Value) -> Value {
        match self.facts[value] {
            Fact::Unseen => resolved(&func.dfg, value),
            _ => value,
        }
    }

    /// What the uses of `value` do with it, if it was the result of a load at the time of the scan.
    #[inline]
    pub fn role(&self, value: Value) -> Option<Role> {
        match self.facts[value] {
            Fact::Loaded { role, .. } => Some(role),
            _ => None,
        }
    }

    /// The load at a fixed place in a slot that gives `value`.
    #[inline]
    pub fn load_of(&self, value: Value) -> Option<&Access> {
        match self.facts[value] {
            Fact::Loaded { access, .. } => self.accesses.get(access as usize),
            _ => None,
        }
    }

    /// The common instructions that have one result and no effect, each with that result.
    pub fn pure(&self) -> &[(Inst, Value)] {
        &self.pure
    }

    /// All other reachable instructions.
    pub fn others(&self) -> &[Inst] {
        &self.others
    }

    /// The places of the accesses in one block, which are in program order.
    #[inline]
    pub fn in_node(&self, node: Node) -> Range<usize> {
        indices(&self.by_node[node])
    }

    /// What a reachable call calls.
    pub fn known(&self, callee: FuncRef) -> Known {
        self.known[callee].unwrap_or(Known::Other)
    }
}
