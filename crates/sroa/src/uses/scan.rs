//! The walk over the function, and what it makes of arithmetic and control flow.
//!
//! Any use of an address that is not known here is an escape, so a new opcode is safe.

use super::fact::{Fact, Role};
use super::{Access, Fold, Kind, Mask, NO_ACCESS, PARAM_OFFSET, Setting, SlotUse, Uses};
use crate::constant::{self, fold_binary, fold_unary, sign_extend};
use crate::graph::{Edge, Graph, Node};
use crate::realign::LARGEST_MASK;
use crate::rewrite::has_effects;
use crate::{Reason, Remark};
use core::ops::Range;
use cranelift_codegen::ir::condcodes::{CondCode, IntCC};
use cranelift_codegen::ir::{
    ExceptionTableItem, Function, Inst, InstructionData, Opcode, StackSlot, StackSlotKind, Value,
    types,
};
use cranelift_codegen::packed_option::ReservedValue;

/// How often the scan assumes the best of loop parameters before it assumes the worst.
const HOPEFUL_ATTEMPTS: u32 = 4;

pub struct Scan<'a> {
    pub uses: &'a mut Uses,
    pub func: &'a Function,
    pub graph: &'a Graph,
    pub setting: Setting<'a>,
    pub node: Node,
    hopeful: bool,
}

pub fn run(uses: &mut Uses, func: &Function, graph: &Graph, setting: Setting) {
    let node = Node::default();
    let mut scan = Scan {
        uses,
        func,
        graph,
        setting,
        node,
        hopeful: true,
    };
    for attempt in 0.. {
        scan.hopeful = attempt < HOPEFUL_ATTEMPTS;
        scan.reset();
        for node in graph.nodes() {
            scan.block(node);
        }
        if !graph.has_cycles() || scan.back_edges_agree() {
            break;
        }
    }
    scan.settle_passed_addresses();
}

impl Scan<'_> {
    fn reset(&mut self) {
        let (uses, func) = (&mut *self.uses, self.func);
        uses.facts.clear();
        uses.facts.resize(func.dfg.num_values());
        uses.by_node.clear();
        uses.by_node.resize(self.graph.len());
        uses.accesses.clear();
        uses.pure.clear();
        uses.others.clear();
        uses.moves.clear();
        uses.folds.clear();
        uses.copies.clear();
        uses.masks.clear();
        uses.choices.clear();
        uses.unknowns.clear();
        uses.crowded_calls.clear();
        uses.calls.clear();
        uses.passed.clear();
        uses.returns_twice = None;
        uses.has_stack_maps = false;
        uses.overrun = None;
        uses.names_blocks = false;
        uses.slots.clear();
        for data in func.sized_stack_slots.values() {
            let reason = match (data.key, data.kind) {
                (Some(_), _) => Some(Reason::Keyed),
                (None, StackSlotKind::ExplicitSlot) => None,
                (None, _) => Some(Reason::UnsupportedType),
            };
            uses.slots.push(SlotUse {
                size: data.size,
                is_only_copied_to: true,
                kept: reason.map(|reason| Remark { reason, inst: None }),
                ..SlotUse::default()
            });
        }
        if self.setting.follow_params {
            for &param in func.dfg.block_params(self.graph.block(Node::default())) {
                let size = 2 * PARAM_OFFSET;
                let slot = uses.slots.push(SlotUse {
                    size,
                    ..SlotUse::default()
                });
                if func.dfg.value_type(param) == self.setting.target.pointer {
                    uses.facts[param] = Fact::Exact(slot, PARAM_OFFSET.into());
                }
            }
        }
    }

    fn block(&mut self, node: Node) {
        self.node = node;
        let block = self.graph.block(node);
        let start = self.uses.accesses.len() as u32;
        if node != Node::default() {
            for (index, &param) in self.func.dfg.block_params(block).iter().enumerate() {
                self.uses.facts[param] = self.param(index, param);
            }
            self.read_back_after_try_call();
        }
        // Unlike `block_insts`, this is inlined.
        let mut next = self.func.layout.first_inst(block);
        while let Some(inst) = next {
            next = self.func.layout.next_inst(inst);
            self.inst(inst);
        }
        self.uses.by_node[node] = start..self.uses.accesses.len() as u32;
    }

    /// Assumes that back edges bring what the entries do, unless that was seen to be wrong.
    fn param(&self, index: usize, param: Value) -> Fact {
        let (entries, back_edges) = self.graph.entries_and_back_edges(self.node);
        let mut fact = self.incoming(entries[0], index);
        fact = self.meet_incoming(fact.meet(fact), &entries[1..], index);
        if back_edges.is_empty() {
            fact
        } else if self.hopeful && fact.slot().is_some() {
            self.uses.lowered[param].map_or(fact, |lowered| lowered.meet(fact))
        } else {
            Fact::Unknown
        }
    }

    fn incoming(&self, edge: Edge, index: usize) -> Fact {
        let arg = self.graph.argument(edge, index);
        arg.map_or(Fact::Unknown, |arg| self.uses.fact(self.func, arg))
    }

    fn meet_incoming(&self, mut fact: Fact, edges: &[Edge], index: usize) -> Fact {
        for &edge in edges {
            if fact == Fact::Unknown {
                break;
            }
            fact = fact.meet(self.incoming(edge, index));
        }
        fact
    }

    fn back_edges_agree(&mut self) -> bool {
        let mut agree = true;
        for node in self.graph.nodes() {
            let back_edges = self.graph.entries_and_back_edges(node).1;
            if back_edges.is_empty() {
                continue;
            }
            let params = self.func.dfg.block_params(self.graph.block(node));
            for (index, &param) in params.iter().enumerate() {
                let assumed = self.uses.facts[param];
                let found = self.meet_incoming(assumed, back_edges, index);
                if found != assumed {
                    let lowered = found.slot().map_or(Fact::Unknown, Fact::anywhere_in);
                    self.uses.lowered[param] = Some(lowered);
                    agree = false;
                }
            }
        }
        agree
    }

    /// An address that is passed to a parameter escapes only if the parameter loses track of it.
    fn settle_passed_addresses(&mut self) {
        let uses = &mut *self.uses;
        for &(access, param) in &uses.passed {
            let fact = uses.facts[param];
            if fact.slot().is_some() {
                uses.accesses[access as usize].kind = Kind::Nothing;
            }
            if !matches!(fact, Fact::Exact(..)) {
                uses.choices.push(param);
            }
        }
    }

    #[inline(always)]
    fn inst(&mut self, inst: Inst) {
        use InstructionData as Data;
        let dfg = &self.func.dfg;
        match dfg.insts[inst] {
            Data::StackAddr {
                stack_slot, offset, ..
            } => {
                let result = dfg.first_result(inst);
                if dfg.value_type(result) == self.setting.target.pointer {
                    return self.define(inst, result, Fact::Exact(stack_slot, offset.into()));
                }
                self.keep(stack_slot, inst, Reason::AddressUsed);
            }
            Data::UnaryImm {
                opcode: Opcode::Iconst,
                imm,
            } => {
                let result = dfg.first_result(inst);
                let bits = sign_extend(imm.bits(), dfg.value_type(result));
                return self.define(inst, result, Fact::Const(bits));
            }
            Data::Load {
                opcode,
                arg,
                flags,
                offset,
            } => self.load(inst, opcode, arg, flags, offset.into()),
            Data::Store {
                opcode,
                args,
                flags,
                offset,
            } => self.store(inst, opcode, args, flags, offset.into()),
            Data::Binary { opcode, args } => {
                let fact = self.binary(inst, opcode, args);
                return self.compute(inst, opcode, fact);
            }
            Data::Unary { opcode, arg } => {
                let fact = self.unary(inst, opcode, arg);
                return self.compute(inst, opcode, fact);
            }
            Data::IntCompare { opcode, cond, args } => {
                let fact = self.compare(inst, cond, args);
                return self.compute(inst, opcode, fact);
            }
            Data::Ternary {
                opcode: opcode @ Opcode::Select,
                args,
            } => {
                let fact = self.select(inst, args);
                return self.compute(inst, opcode, fact);
            }
            Data::NullAry {
                opcode: Opcode::Nop,
            } => {}
            Data::Jump { .. } => self.edges(inst),
            Data::Brif { arg, .. } => {
                self.condition(inst, arg);
                self.edges(inst);
            }
            Data::CondTrap { arg, .. } => drop(self.condition(inst, arg)),
            Data::Call { opcode, .. }
            | Data::CallIndirect { opcode, .. }
            | Data::TryCall { opcode, .. }
            | Data::TryCallIndirect { opcode, .. } => {
                self.call(inst);
                if opcode.is_branch() {
                    self.contexts(inst);
                    self.edges(inst);
                }
            }
            _ => self.other(inst),
        }
        self.uses.others.push(inst);
    }

    #[inline]
    fn define(&mut self, inst: Inst, result: Value, fact: Fact) {
        self.uses.facts[result] = fact;
        self.uses.pure.push((inst, result));
    }

    /// As `define`, for an instruction that may have effects, or more results or none.
    #[inline(always)]
    fn compute(&mut self, inst: Inst, opcode: Opcode, fact: Fact) {
        match *self.func.dfg.inst_results(inst) {
            [result] if !has_effects(opcode) => return self.define(inst, result, fact),
            [result] => self.uses.facts[result] = fact,
            _ => {}
        }
        self.uses.others.push(inst);
    }

    fn other(&mut self, inst: Inst) {
        let data = &self.func.dfg.insts[inst];
        let opcode = data.opcode();
        for &arg in self.func.dfg.inst_args(inst) {
            let fact = self.operand(arg);
            match fact.slot() {
                Some(slot) if opcode.can_load() || opcode.can_store() => {
                    self.keep(slot, inst, Reason::Atomic);
                }
                _ => self.escape(fact, inst, Reason::AddressUsed),
            }
        }
        match *data {
            InstructionData::BranchTable { .. } => self.edges(inst),
            InstructionData::FuncAddr { func_ref, .. } => {
                self.classify(inst, func_ref);
            }
            InstructionData::ExceptionHandlerAddress { .. } => self.uses.names_blocks = true,
            _ if opcode == Opcode::SequencePoint => self.keep_tagged_slots(inst),
            _ => {}
        }
    }

    fn edges(&mut self, inst: Inst) {
        let graph = self.graph;
        for (position, successor) in (0..).zip(graph.successors(self.node)) {
            let edge = Edge {
                node: self.node,
                position,
            };
            for (index, arg) in graph.arguments(edge).iter().enumerate() {
                let fact = arg.expand().map_or(Fact::Unknown, |arg| self.operand(arg));
                if fact.slot().is_some() {
                    let param = self.func.dfg.block_params(graph.block(successor.node))[index];
                    self.uses
                        .passed
                        .push((self.uses.accesses.len() as u32, param));
                    self.escape(fact, inst, Reason::AddressChosen);
                }
            }
        }
    }

    fn contexts(&mut self, inst: Inst) {
        let dfg = &self.func.dfg;
        if let Some(table) = dfg.insts[inst].exception_table() {
            for item in dfg.exception_tables[table].items() {
                if let ExceptionTableItem::Context(context) = item {
                    let fact = self.operand(context);
                    self.escape(fact, inst, Reason::PassedToCall);
                }
            }
        }
    }

    fn unary(&mut self, inst: Inst, opcode: Opcode, arg: Value) -> Fact {
        let dfg = &self.func.dfg;
        match (self.operand(arg), dfg.inst_results(inst)) {
            (Fact::Const(x), &[result]) => {
                fold_unary(opcode, x, dfg.value_type(arg), dfg.value_type(result))
                    .map_or(Fact::Unknown, Fact::Const)
            }
            (fact, _) => {
                self.escape(fact, inst, Reason::AddressUsed);
                Fact::Unknown
            }
        }
    }

    fn binary(&mut self, inst: Inst, opcode: Opcode, args: [Value; 2]) -> Fact {
        let (x, y) = (self.operand(args[0]), self.operand(args[1]));
        let pointer = self.setting.target.pointer;
        if let (Fact::Const(x), Fact::Const(y)) = (x, y) {
            let ty = self.func.dfg.value_type(args[0]);
            return fold_binary(opcode, x, y, ty).map_or(Fact::Unknown, Fact::Const);
        }
        match (opcode, x.slot(), y.slot()) {
            (_, None, None) => return Fact::Unknown,
            (Opcode::Iadd, Some(slot), None) => return self.index(slot, x, y, args[1]),
            (Opcode::Iadd, None, Some(slot)) => return self.index(slot, y, x, args[0]),
            (Opcode::Isub, Some(slot), None) => {
                if let Fact::Const(delta) = y {
                    return x.plus(delta.wrapping_neg(), pointer);
                }
                self.uses.unknowns.push((slot, args[1]));
                return Fact::anywhere_in(slot);
            }
            (Opcode::Isub, a, b) if a == b => {
                let (Fact::Exact(_, x), Fact::Exact(_, y)) = (x, y) else {
                    return Fact::Unknown;
                };
                return self.fold(inst, sign_extend(x.wrapping_sub(y), pointer));
            }
            (Opcode::Band, ..) => {
                if let (Fact::Exact(slot, offset), Fact::Const(bits)) = (x, y)
                    && let Some(data) = self.func.sized_stack_slots.get(slot)
                {
                    // Cranelift aligns no slot further than it aligns the frame.
                    if (0..1 << data.align_shift.min(3)).contains(&bits) {
                        return self.fold(inst, offset & bits);
                    }
                    if (1..=LARGEST_MASK).contains(&bits) && bits & (bits + 1) == 0 {
                        self.uses.masks.push(Mask {
                            inst,
                            slot,
                            offset,
                            bits,
                        });
                    }
                }
            }
            _ => {}
        }
        self.escape(x, inst, Reason::AddressUsed);
        self.escape(y, inst, Reason::AddressUsed);
        Fact::Unknown
    }

    fn index(&mut self, slot: StackSlot, address: Fact, index: Fact, value: Value) -> Fact {
        if let Fact::Const(delta) = index {
            return address.plus(delta, self.setting.target.pointer);
        }
        self.uses.unknowns.push((slot, value));
        match constant::upper_bound(&self.func.dfg, value) {
            Some(bound) => address.plus_range(0, bound),
            None => Fact::anywhere_in(slot),
        }
    }

    fn compare(&mut self, inst: Inst, mut cond: IntCC, args: [Value; 2]) -> Fact {
        let (mut x, mut y) = (self.operand(args[0]), self.operand(args[1]));
        if x.slot().is_none() {
            if y.slot().is_none() {
                return Fact::Unknown;
            }
            (x, y, cond) = (y, x, cond.swap_args());
        }
        let equality = matches!(cond, IntCC::Equal | IntCC::NotEqual);
        // Two numbers that compare as the addresses do.
        let stand_ins = match (x, y) {
            _ if cond.unsigned() != cond => None,
            (Fact::Exact(a, i), Fact::Exact(b, j)) if a == b => {
                (equality || self.points_into(x, 1) && self.points_into(y, 1)).then_some((i, j))
            }
            (_, Fact::Exact(..)) if x.slot() != y.slot() => {
                (equality && self.points_into(x, 0) && self.points_into(y, 0)).then_some((1, 0))
            }
            (_, Fact::Const(0)) => self.points_into(x, 1).then_some((1, 0)),
            _ => None,
        };
        if let Some((i, j)) = stand_ins {
            return self.fold(inst, constant::compare(cond, i, j).into());
        }
        if x.slot() != y.slot() && !(equality && y == Fact::Const(0)) {
            self.escape(x, inst, Reason::AddressUsed);
            self.escape(y, inst, Reason::AddressUsed);
        }
        Fact::Unknown
    }

    /// Whether `fact` is a fixed address in a real slot, or less than `slack` past its end.
    fn points_into(&self, fact: Fact, slack: i64) -> bool {
        let Fact::Exact(slot, offset) = fact else {
            return false;
        };
        let data = self.func.sized_stack_slots.get(slot);
        data.is_some_and(|data| (0..i64::from(data.size) + slack).contains(&offset))
    }

    fn fold(&mut self, inst: Inst, result: i64) -> Fact {
        self.uses.folds.push(Fold::Result(inst, result));
        Fact::Const(result)
    }

    /// Whether the condition holds, if that is known. Testing an address tells nobody where it is.
    fn condition(&mut self, inst: Inst, value: Value) -> Option<bool> {
        match self.operand(value) {
            Fact::Const(bits) => Some(bits != 0),
            fact if self.points_into(fact, 1) => {
                self.uses.folds.push(Fold::Condition(inst));
                Some(true)
            }
            _ => None,
        }
    }

    fn select(&mut self, inst: Inst, args: [Value; 3]) -> Fact {
        let condition = self.condition(inst, args[0]);
        let (x, y) = (self.operand(args[1]), self.operand(args[2]));
        let fact = match condition {
            Some(true) => x.meet(x),
            Some(false) => y.meet(y),
            None => x.meet(y),
        };
        if condition.is_none() && !matches!(fact, Fact::Exact(..)) {
            if matches!(x, Fact::Exact(..)) || matches!(y, Fact::Exact(..)) {
                self.uses.choices.push(self.func.dfg.first_result(inst));
            }
            if fact.slot().is_none() {
                self.escape(x, inst, Reason::AddressChosen);
                self.escape(y, inst, Reason::AddressChosen);
            }
        }
        fact
    }

    /// The fact of a value that an instruction computes with.
    #[inline]
    pub fn operand(&mut self, value: Value) -> Fact {
        self.used(value, Role::Computed)
    }

    #[inline]
    pub fn used(&mut self, value: Value, least: Role) -> Fact {
        let value = self.uses.resolve(self.func, value);
        let fact = &mut self.uses.facts[value];
        if let Fact::Loaded { role, .. } = fact {
            *role = least.max(*role);
        }
        *fact
    }

    #[inline]
    pub fn escape(&mut self, fact: Fact, inst: Inst, reason: Reason) {
        if let Some(slot) = fact.slot() {
            let size = self.uses.slots[slot].size;
            self.push(inst, Kind::Escape, Some(slot), 0..size).reason = reason;
        }
    }

    pub fn keep(&mut self, slot: StackSlot, inst: Inst, reason: Reason) {
        let inst = Some(inst);
        self.uses.slots[slot]
            .kept
            .get_or_insert(Remark { reason, inst });
    }

    #[inline]
    pub fn push(
        &mut self,
        inst: Inst,
        kind: Kind,
        slot: Option<StackSlot>,
        bytes: Range<u32>,
    ) -> &mut Access {
        self.uses.accesses.push_mut(Access {
            inst,
            kind,
            slot: slot.into(),
            start: bytes.start,
            len: bytes.end - bytes.start,
            ty: types::INVALID,
            order: self.setting.target.order,
            value: Value::reserved_value(),
            is_plain: false,
            link: NO_ACCESS,
            reason: Reason::AddressUsed,
        })
    }
}
