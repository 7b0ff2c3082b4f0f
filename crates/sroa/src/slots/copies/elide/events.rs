//! All that the function does to memory, as one list that follows the slots as they move.

use crate::analysis::graph::{Graph, Node};
use crate::analysis::indices::Indexed;
use crate::analysis::touches::{Action, Touch, Touches};
use crate::analysis::uses::access::Kind;
use crate::analysis::uses::callee::CallTarget;
use crate::analysis::uses::fact::Fact;
use crate::callees::PointerUse;
use crate::ir::address::{split_offset, symbol};
use crate::ir::libc::Known;
use crate::ir::range::indices;
use alloc::vec::Vec;
use core::ops::Range;
use cranelift_codegen::entity::{EntitySet, SecondaryMap};
use cranelift_codegen::ir::{
    ArgumentPurpose, Function, Inst, InstructionData, Opcode, StackSlot, Value, ValueDef,
};
use smallvec::SmallVec;

pub const NO_EVENT: u32 = u32::MAX;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Object {
    Slot(StackSlot),
    /// What is around the address in this value.
    Pointer(Value),
    /// Any memory that others can reach.
    Shared,
}

impl Object {
    pub fn slot(self) -> Option<StackSlot> {
        match self {
            Self::Slot(slot) => Some(slot),
            _ => None,
        }
    }
}

#[derive(Clone, Copy)]
pub struct Event {
    pub inst: Inst,
    pub node: Node,
    pub object: Object,
    pub action: Action,
    pub start: i64,
    pub end: i64,
    /// For a write: the read whose bytes it moves.
    pub source: u32,
    /// The events of a step, which ends with this one, may happen in any order.
    pub ends_step: bool,
}

/// A slot, with all that have moved into it.
#[derive(Clone, Default)]
pub struct Tenants {
    /// Its events, and the writes that move its bytes, in no order.
    pub events: SmallVec<[u32; 8]>,
    pub escapes: SmallVec<[u32; 2]>,
    /// From the first of `events` to the last.
    pub span: Range<u32>,
    /// From the first byte that may be touched to the last.
    pub bytes: Range<i64>,
    pub has_life_ends: bool,
    /// A callee may count on its alignment.
    pub trusts_alignment: bool,
    /// It cannot be anywhere but in the frame.
    pub needs_frame: bool,
    /// Some address in it cannot be built again where it is used.
    pub has_opaque_address: bool,
    pub is_tested: bool,
}

impl Tenants {
    /// Whether its alignment matters to more than the flags of the function's own accesses.
    pub fn shows_alignment(&self) -> bool {
        self.trusts_alignment || !self.escapes.is_empty()
    }

    fn note(&mut self, event: u32) {
        let first = if self.events.is_empty() {
            event
        } else {
            self.span.start
        };
        self.span = first..event + 1;
        self.events.push(event);
    }

    fn cover(&mut self, bytes: Range<i64>) {
        if self.bytes.is_empty() {
            self.bytes = bytes;
        } else if !bytes.is_empty() {
            self.bytes = self.bytes.start.min(bytes.start)..self.bytes.end.max(bytes.end);
        }
    }
}

/// A parameter that the embedder has said to alias nothing, and whose every use is in the list.
pub struct Private {
    pub param: Value,
    /// It is where the result goes, so nobody looks at it until the function returns.
    pub is_result: bool,
    pub first_event: u32,
}

#[derive(Default)]
pub struct Events {
    /// Block by block in reverse postorder, and in program order within each.
    pub all: Vec<Event>,
    pub slots: SecondaryMap<StackSlot, Tenants>,
    pub privates: Vec<Private>,
    /// The addresses of data that never changes.
    pub constants: EntitySet<Value>,
    by_node: SecondaryMap<Node, Range<u32>>,
}

impl Events {
    pub fn in_node(&self, node: Node) -> Range<usize> {
        indices(&self.by_node[node])
    }

    pub fn private(&self, base: Value) -> Option<&Private> {
        self.privates.iter().find(|private| private.param == base)
    }

    pub fn compute(&mut self, input: Touches, graph: &Graph) {
        let Touches { func, uses, .. } = input;
        self.all.clear();
        self.slots.clear();

        self.constants.clear();
        self.by_node.clear();
        self.find_privates(input);
        let mut others = uses.others().iter().copied();
        for node in graph.nodes() {
            let (start, terminator) = (self.all.len() as u32, graph.terminator(node));
            let mut marks = uses.accesses[uses.in_node(node)]
                .iter()
                .filter(|access| access.kind == Kind::Escape || access.ends_life())
                .peekable();
            for inst in others.by_ref() {
                // An address may escape by arithmetic, which is not among the others.
                while let Some(mark) =
                    marks.next_if(|mark| func.layout.pp_cmp(mark.inst, inst).is_le())
                {
                    let action = match mark.kind {
                        Kind::Escape => Action::Escape,
                        _ => Action::End,
                    };
                    let object = Object::Slot(mark.slot.unwrap());
                    let bytes = mark.start.into()..(mark.start + mark.len).into();
                    self.push(mark.inst, node, object, action, bytes).ends_step = true;
                }
                self.instruction(input, node, inst);
                if inst == terminator {
                    break;
                }
            }
            self.by_node[node] = start..self.all.len() as u32;
        }
        for (slot, _) in uses.slots.iter().filter(|it| it.1.is_tested) {
            self.slots[slot].is_tested = true;
        }
    }

    fn instruction(&mut self, input: Touches, node: Node, inst: Inst) {
        let first = self.all.len();
        input.of(inst, &mut |touch| self.touch(input, node, inst, touch));
        let Some(last) = self.all.len().checked_sub(1).filter(|&last| last >= first) else {
            return;
        };
        self.all[last].ends_step = true;
        let Some((Known::Copy, [_, address, ..])) = input.memory_call(inst) else {
            return;
        };
        // Anything but a fixed place has more bytes than are moved, or is a `MayWrite`.
        let (from, to) = (self.all[first], self.all[last]);

        if to.action == Action::Write
            && from.object != Object::Shared
            && !matches!(input.uses.fact(input.func, address), Fact::Within(..))
            && from.end - from.start == to.end - to.start
        {
            self.all[last].source = first as u32;
            if let (Object::Slot(slot), true) = (from.object, from.object != to.object) {
                self.slots[slot].note(last as u32);
            }
        }
    }

    fn touch(&mut self, input: Touches, node: Node, inst: Inst, touch: Touch) {
        let Touches { func, uses, .. } = input;
        let (mut action, mut bytes) = (touch.action, touch.bytes.clone());
        let shift = |bytes: &Range<i64>, (low, high): (i64, i64)| {
            let start = if low == i64::MIN {
                low
            } else {
                low.saturating_add(bytes.start)
            };
            start..if high == i64::MAX {
                high
            } else {
                high.saturating_add(bytes.end)
            }
        };
        let fact = touch.address.map(|address| uses.fact(func, address));
        let object = match (touch.address, fact, fact.and_then(Fact::slot)) {
            // A callee may take this for an index, and add it to any pointer.
            (Some(address), _, None)
                if !touch.is_by_callee
                    || self.private(split_offset(&func.dfg, address).0).is_some() =>
            {
                let (base, offset) = split_offset(&func.dfg, address);
                bytes = shift(&bytes, (offset, offset));
                if input.setting.is_constant(func, base) {
                    self.constants.insert(base);
                }
                Object::Pointer(base)
            }
            (Some(address), Some(fact), Some(slot)) if uses.slots[slot].kept.is_none() => {
                bytes = shift(&bytes, fact.bounds());
                let (declared, size) = (func.sized_stack_slots[slot].size, uses.slots[slot].size);
                let is_fixed = matches!(fact, Fact::Exact(..));
                let opcode = func.dfg.insts[inst].opcode();
                let tenants = &mut self.slots[slot];
                if bytes.end > size.into() {
                    // What goes by elements that fill the slot stays out of its padding.
                    let end = if declared.is_multiple_of(touch.width) {
                        declared
                    } else {
                        size
                    };
                    tenants.needs_frame |=
                        action == Action::ReadFirst && is_fixed && bytes.end < i64::MAX;
                    bytes.end = bytes.end.min(end.into());
                }
                bytes.start = bytes.start.max(0);
                if !is_fixed {
                    tenants.has_opaque_address |= Indexed::of(func, uses, address).is_none();
                    if action == Action::Write {
                        action = Action::MayWrite;
                    }
                }
                if opcode.is_call() {
                    tenants.trusts_alignment |= touch.trusts_alignment;
                    // A tail call writes its arguments over the function's own.
                    tenants.needs_frame |= opcode.is_return();
                }
                Object::Slot(slot)
            }
            _ => {
                bytes = PointerUse::ANY;
                if action == Action::Write {
                    action = Action::MayWrite;
                }
                Object::Shared
            }
        };
        self.push(inst, node, object, action, bytes).ends_step = action == Action::ReadFirst;
    }

    fn push(
        &mut self,
        inst: Inst,
        node: Node,
        object: Object,
        action: Action,
        bytes: Range<i64>,
    ) -> &mut Event {
        let index = self.all.len() as u32;
        match object {
            Object::Slot(slot) => {
                let tenants = &mut self.slots[slot];
                tenants.note(index);
                tenants.cover(bytes.clone());
                tenants.has_life_ends |= action == Action::End;
                if action == Action::Escape {
                    tenants.escapes.push(index);
                }
            }
            Object::Pointer(base) => {
                if let Some(private) = self.privates.iter_mut().find(|it| it.param == base) {
                    private.first_event = private.first_event.min(index);
                }
            }
            Object::Shared => {}
        }
        self.all.push_mut(Event {
            inst,
            node,
            object,
            action,
            start: bytes.start,
            end: bytes.end,
            source: NO_EVENT,

            ends_step: false,
        })
    }

    /// From now on, byte `n` of `guest` is byte `n + delta` of `host`.
    pub fn relocate(&mut self, guest: StackSlot, host: Object, delta: i64) {
        let guest_tenants = core::mem::take(&mut self.slots[guest]);
        for &index in &guest_tenants.events {
            let event = &mut self.all[index as usize];
            if event.object == Object::Slot(guest) {
                (event.object, event.start, event.end) =
                    (host, event.start + delta, event.end + delta);
                if event.action == Action::End {
                    event.action = Action::Nothing;
                }
            }
        }
        match host {
            Object::Slot(host) => {
                let (host, guest) = (&mut self.slots[host], guest_tenants);
                host.events.extend(guest.events);
                host.escapes.extend(guest.escapes);
                host.span =
                    host.span.start.min(guest.span.start)..host.span.end.max(guest.span.end);
                host.cover(guest.bytes.start + delta..guest.bytes.end + delta);
                host.trusts_alignment |= guest.trusts_alignment;
                host.needs_frame |= guest.needs_frame;
                host.has_opaque_address |= guest.has_opaque_address;
                host.is_tested |= guest.is_tested;
            }
            Object::Pointer(base) => {
                if let Some(private) = self.privates.iter_mut().find(|it| it.param == base) {
                    private.first_event = private.first_event.min(guest_tenants.span.start);
                }
            }
            Object::Shared => {}
        }
    }

    fn find_privates(&mut self, input: Touches) {
        let (func, options) = (input.func, input.setting.options);
        self.privates.clear();
        let params = func
            .layout
            .entry_block()
            .map(|it| func.dfg.block_params(it));
        for (index, (&param, abi)) in (params
            .unwrap_or_default()
            .iter()
            .zip(&func.signature.params))
        .enumerate()
        {
            let is_result = options.unaliased_sret && abi.purpose == ArgumentPurpose::StructReturn;
            if is_result || options.unaliased_params.contains(&index) {
                self.privates.push(Private {
                    param,
                    is_result,
                    first_event: NO_EVENT,
                });
            }
        }
        if self.privates.is_empty() {
            return;
        }
        let pure = input.uses.pure().iter().map(|&(inst, _)| inst);
        for inst in pure.chain(input.uses.others().iter().copied()) {
            for (operand, value) in func.dfg.inst_values(inst).enumerate() {
                let base = origin(input, value);
                // The result of a `memcpy` is the same address under another name.
                let is_direct = base == split_offset(&func.dfg, value).0;
                if self.private(base).is_some()
                    && !(is_direct && is_followed(input, inst, operand, base))
                {
                    self.privates.retain(|private| private.param != base);
                }
            }
        }
    }
}

/// The base of `address`, through the result of one call that returns its first argument.
fn origin(input: Touches, address: Value) -> Value {
    let dfg = &input.func.dfg;
    let base = split_offset(dfg, address).0;
    match dfg
        .value_def(base)
        .inst()
        .and_then(|it| input.memory_call(it))
    {
        Some((Known::Copy | Known::Fill, [to, ..])) => split_offset(dfg, to).0,
        _ => base,
    }
}

/// Whether all that comes of this operand, which is `base` plus a constant, is in the list.
fn is_followed(input: Touches, inst: Inst, operand: usize, base: Value) -> bool {
    let (func, dfg) = (input.func, &input.func.dfg);
    match dfg.insts[inst] {
        InstructionData::Load { .. } => true,
        InstructionData::Store { .. } => operand == 1,
        InstructionData::Binary { .. } => {
            matches!(*dfg.inst_results(inst), [result] if split_offset(dfg, result).0 == base)
        }
        _ if input.memory_call(inst).is_some() => operand < 2,
        InstructionData::Call { opcode, .. } if !opcode.is_return() => {
            let summary = CallTarget::of(func, inst, |_| None)
                .and_then(|target| target.summary(func, input.setting));
            summary.is_some_and(|it| {
                matches!(it.params.get(operand), Some(PointerUse::Borrowed { .. }))
            })
        }
        data => data.opcode() == Opcode::Return,
    }
}

pub fn is_parameter(func: &Function, value: Value) -> bool {
    matches!(func.dfg.value_def(value), ValueDef::Param(block, _) if Some(block) == func.layout.entry_block())
}

/// Whether `base` is older than the frame, and so points into no slot.
pub fn predates_frame(func: &Function, base: Value) -> bool {
    is_parameter(func, base) || symbol(&func.dfg, base).is_some()
}
