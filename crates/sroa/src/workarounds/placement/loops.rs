//! Values that do not change in a loop.
//!
//! Up to 0.136, Cranelift forgets a loop once it has visited a block that leaves it, and then computes
//! such a value on every trip, even if it stood before the loop. Otherwise it hoists all of them, out
//! of rare blocks too, and however many must be spilled.
//!
//! ```text
//! v1 = sqrt v0                    v1 = sqrt v0
//!                                 v4, v5 = uadd_overflow ...v1...   ; never used
//! block1:                  =>     block1:
//! v2 = fadd v3, v1                v2 = fadd v3, v1
//! ```
//!
//! One walk over the loops lists the *roots*: invariant values that something which varies uses. One
//! that stood before its loop is pinned there. Of the others, the dearest are hoisted while
//! there are registers. The rest are left to Cranelift, unless hoisting them would hurt: then they
//! read an operand from a slot, as they did in the input.

use super::cost::{WORTH_A_SPILL, pure_result};
use crate::analysis::cache::Flow;
use crate::analysis::graph::Node;
use crate::ir::edit::before;
use crate::ir::memory::plain_flags;
use crate::ir::target::{Banks, Target};
use crate::ir::walk::{insts, resolved};
use crate::workarounds::barriers::pin;
use alloc::vec::Vec;
use core::cmp::Reverse;
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{
    Function, Inst, InstBuilder, StackSlot, StackSlotData, StackSlotKind, Value,
};
use cranelift_codegen::packed_option::PackedOption;
use cranelift_codegen::{FxHashMap, FxHashSet};
use smallvec::{SmallVec, smallvec};

/// No value is taken out of more loops than this.
const DEPTH: usize = 8;

/// How many instructions that cost nothing are looked through for a root.
const FREE_STEPS: usize = 8;

/// The registers that the body of a loop needs for itself.
const SCRATCH: u32 = 4;

/// The frame that the hoisted values of one loop may take as spills.
const SPILL_ROOM: u64 = 24;

/// The bytes of slots that all loops may get, beside those that the input had.
const SLOT_ROOM: u64 = 40;

/// A pure value of a loop.
#[derive(Clone, Copy, Default)]
struct Invariant {
    /// The last block that has one of its inputs.
    earliest: PackedOption<Node>,
    /// Of all its instructions that are in the loop.
    cost: u8,
}

#[derive(Clone, Copy)]
struct Root {
    value: Value,
    /// The block that uses it, and the innermost loop of that.
    user: Node,
    header: Node,
    cost: u8,
}

#[derive(Clone, Copy, Default)]
struct Pressure {
    /// The values that are live all through the loop.
    load: Banks<u32>,
    spilled: u64,
    has_call: bool,
    has_warm_call: bool,
}

#[derive(Default)]
pub struct Loops {
    invariants: SecondaryMap<Value, Invariant>,
    /// The last loop that each value was counted in.
    counted: SecondaryMap<Value, PackedOption<Node>>,
    pressures: SecondaryMap<Node, Pressure>,
    roots: Vec<Root>,
    /// The values that are pinned before a loop, or stored there, by its header.
    pinned: FxHashSet<(Value, Node)>,
    stored: FxHashSet<(Value, Node)>,
    slots: FxHashMap<Value, StackSlot>,
    slot_room: u64,
    /// The roots that are to stay in their loops, each with its header.
    held: Vec<(Value, Node)>,
}

impl Loops {
    /// Tells whether it changed anything. The passes have `freed` so many bytes of slots.
    pub fn place(&mut self, func: &mut Function, flow: Flow, target: Target, freed: u64) -> bool {
        self.invariants.clear();
        self.counted.clear();
        self.pressures.clear();
        (self.pinned, self.stored, self.slots) = Default::default();
        for node in flow.graph.nodes() {
            if let Some(header) = loops(flow, node).next() {
                self.find_roots(func, flow, target, node, header);
            }
        }
        // Inner loops first, and in each the dearest.
        let mut roots = core::mem::take(&mut self.roots);
        roots.sort_by_key(|root| Reverse((root.header, root.cost)));
        let insts = func.dfg.num_insts();
        for root in roots.drain(..) {
            self.settle(func, flow, target, root);
        }
        self.roots = roots;
        // Last, so that no load is hoisted above its store.
        self.slot_room = SLOT_ROOM + freed;
        for (root, header) in core::mem::take(&mut self.held) {
            if flow.graph.definition(func, root) >= Some(header) {
                self.hold(func, flow, target, root, header);
            }
        }
        func.dfg.num_insts() > insts
    }

    /// The last block that has one of the inputs of `value`, or that defines it.
    fn earliest(&self, func: &Function, flow: Flow, value: Value) -> Node {
        (self.invariants[value].earliest.expand())
            .or_else(|| flow.graph.definition(func, value))
            .unwrap_or_default()
    }

    fn find_roots(
        &mut self,
        func: &Function,
        flow: Flow,
        target: Target,
        node: Node,
        header: Node,
    ) {
        let (dfg, block) = (&func.dfg, flow.graph.block(node));
        if node == header {
            for &param in dfg.block_params(block) {
                self.count(func, target, param, header);
            }
        }
        for inst in insts(func, block) {
            if let Some((result, own)) = pure_result(dfg, inst) {
                let (mut earliest, mut cost) = (Node::default(), own);
                for arg in dfg.inst_args(inst).iter().map(|&arg| resolved(dfg, arg)) {
                    earliest = earliest.max(self.earliest(func, flow, arg));
                    cost = cost.saturating_add(self.invariants[arg].cost);
                }
                if earliest < header {
                    self.invariants[result] = Invariant {
                        earliest: earliest.into(),
                        cost,
                    };
                    continue;
                }
            } else if dfg.insts[inst].opcode().is_call() {
                for outer in loops(flow, node) {
                    self.pressures[outer].has_call = true;
                    self.pressures[outer].has_warm_call |= !flow.frequencies.is_cold(node);
                }
            }
            let mut operands = SmallVec::<[Value; 8]>::from_slice(dfg.inst_args(inst));
            if inst == flow.graph.terminator(node) {
                for &edge in flow.graph.successors(node) {
                    operands.extend(flow.graph.passed(edge).iter().filter_map(|it| it.expand()));
                }
            }
            for operand in operands {
                self.note_use(func, flow, target, resolved(dfg, operand), node, header);
            }
        }
    }

    /// Something that varies in the loop of `header` uses `value`.
    fn note_use(
        &mut self,
        func: &Function,
        flow: Flow,
        target: Target,
        value: Value,
        user: Node,
        header: Node,
    ) {
        if self.earliest(func, flow, value) >= header {
            return;
        }
        let dfg = &func.dfg;
        let mut open: SmallVec<[Value; FREE_STEPS]> = smallvec![value];
        for _ in 0..FREE_STEPS {
            let Some(value) = open.pop() else { return };
            let inst = dfg.value_def(value).inst();
            match inst.zip(inst.and_then(|inst| pure_result(dfg, inst))) {
                Some((inst, (_, 0))) => {
                    open.extend(dfg.inst_args(inst).iter().map(|&arg| resolved(dfg, arg)))
                }
                Some(_) => {
                    let cost = self.invariants[value].cost;
                    self.roots.push(Root {
                        value,
                        user,
                        header,
                        cost,
                    });
                    if flow.graph.definition(func, value) < Some(header) {
                        self.count(func, target, value, header);
                    }
                }
                None => self.count(func, target, value, header),
            }
        }
    }

    fn count(&mut self, func: &Function, target: Target, value: Value, header: Node) {
        if core::mem::replace(&mut self.counted[value], header.into()) != header.into() {
            let (bank, registers) = target.bank_of(func.dfg.value_type(value));
            self.pressures[header].load[bank] += registers;
        }
    }

    fn settle(&mut self, func: &mut Function, flow: Flow, target: Target, root: Root) {
        let Root {
            value,
            user,
            header,
            cost,
        } = root;
        let frequency = |node| flow.frequencies.of(node);
        // The outermost of the loops that `value` can leave, if it runs less often before that.
        let outermost = |start: Node| {
            let left = loops(flow, user).take_while(|&it| it > start);
            left.last()
                .filter(|&it| frequency(flow.dominators.parent(it)) < frequency(user))
        };
        let home = flow.graph.definition(func, value).unwrap_or_default();
        if home < header {
            if let Some(outer) = outermost(home) {
                self.pin_before(func, flow, value, outer);
            }
            return;
        }
        // It has been settled for another use.
        let Some(earliest) = self.invariants[value].earliest.take() else {
            return;
        };
        let Some(outer) = outermost(earliest) else {
            if cost >= WORTH_A_SPILL {
                self.held.push((value, header));
            }
            return;
        };
        let ty = func.dfg.value_type(value);
        let (bank, registers) = target.bank_of(ty);
        let has_call = self.pressures[outer].has_call;
        let pressure = &mut self.pressures[header];
        pressure.load[bank] += registers;
        let has_register = pressure.load[bank] + SCRATCH <= target.banks[bank].registers;
        let is_free = has_register && !has_call;
        pressure.spilled += if is_free { 0 } else { target.spill_bytes(ty) };
        if pressure.spilled > SPILL_ROOM && !is_free {
            self.held.push((value, header));
        } else if has_register && !pressure.has_warm_call || cost >= WORTH_A_SPILL {
            self.hoist(func, flow, value, outer);
        }
    }

    fn pin_before(&mut self, func: &mut Function, flow: Flow, value: Value, header: Node) {
        if self.pinned.insert((value, header)) {
            pin(&mut before(func, entrance(flow, header)), value);
        }
    }

    fn hoist(&mut self, func: &mut Function, flow: Flow, root: Value, header: Node) {
        // Each instruction moves once its operands have.
        let mut stack: SmallVec<[Value; 8]> = smallvec![root];
        while let Some(&value) = stack.last() {
            let is_inside = |&value: &Value| flow.graph.definition(func, value) >= Some(header);
            let inst = func.dfg.value_def(value).unwrap_inst();
            let mut args = func
                .dfg
                .inst_args(inst)
                .iter()
                .map(|&arg| resolved(&func.dfg, arg));
            if let Some(arg) = args.find(is_inside) {
                stack.push(arg);
                continue;
            }
            func.layout.remove_inst(inst);
            func.layout.insert_inst(inst, entrance(flow, header));
            stack.pop();
        }
        self.pin_before(func, flow, root, header);
    }

    /// Makes each instruction of `root` that has only operands from before the loop read one of them
    /// from a slot.
    fn hold(&mut self, func: &mut Function, flow: Flow, target: Target, root: Value, header: Node) {
        let mut open: SmallVec<[Value; 8]> = smallvec![root];
        while let Some(value) = open.pop() {
            let dfg = &func.dfg;
            let inst = dfg.value_def(value).unwrap_inst();
            let is_constant = |arg| {
                dfg.value_def(arg).inst().is_some_and(|it| {
                    dfg.inst_args(it).is_empty() && pure_result(dfg, it).is_some()
                })
            };
            let args = dfg.inst_args(inst).iter().map(|&arg| resolved(dfg, arg));
            let args = args.enumerate().filter(|&(_, arg)| !is_constant(arg));
            let (inside, outside): (SmallVec<[_; 4]>, SmallVec<[_; 4]>) =
                args.partition(|&(_, arg)| flow.graph.definition(func, arg) >= Some(header));
            for &(_, arg) in &inside {
                open.extend(self.invariants[arg].earliest.take().map(|_| arg));
            }
            let known = outside.iter().find(|(_, arg)| self.slots.contains_key(arg));
            if let (Some(&(index, arg)), true) = (known.or(outside.first()), inside.is_empty())
                && let Some(slot) = self.store_before(func, flow, target, arg, header)
            {
                let (ty, mut pos) = (func.dfg.value_type(arg), before(func, inst));
                let address = pos.ins().stack_addr(target.pointer, slot, 0);
                let reloaded = pos.ins().load(ty, plain_flags(), address, 0);
                func.dfg.inst_args_mut(inst)[index] = reloaded;
            }
        }
    }

    fn store_before(
        &mut self,
        func: &mut Function,
        flow: Flow,
        target: Target,
        value: Value,
        header: Node,
    ) -> Option<StackSlot> {
        let slot = match self.slots.get(&value) {
            Some(&slot) => slot,
            None => {
                let size = func.dfg.value_type(value).bytes();
                self.slot_room = self.slot_room.checked_sub(size.max(8).into())?;
                let data =
                    StackSlotData::new(StackSlotKind::ExplicitSlot, size, size.ilog2() as u8);
                *self
                    .slots
                    .entry(value)
                    .or_insert(func.create_sized_stack_slot(data))
            }
        };
        if self.stored.insert((value, header)) {
            let mut pos = before(func, entrance(flow, header));
            let address = pos.ins().stack_addr(target.pointer, slot, 0);
            pos.ins().store(plain_flags(), value, address, 0);
        }
        Some(slot)
    }
}

/// The headers of the loops around `node` that have no other way in, the innermost first.
fn loops(flow: Flow<'_>, node: Node) -> impl Iterator<Item = Node> {
    let around = flow.frequencies.loops_around(flow.graph, node).take(DEPTH);
    around.take_while(move |&header| flow.dominators.dominates(header, node))
}

/// The last instruction that every way into a loop passes.
fn entrance(flow: Flow, header: Node) -> Inst {
    flow.graph.terminator(flow.dominators.parent(header))
}
