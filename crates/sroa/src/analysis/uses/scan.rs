//! The walk over the function, and what it makes of control flow.
//!
//! Any use of an address that is not known here is an escape, so a new opcode is safe.

use super::access::{Access, Cause, Kind, NO_ACCESS, SlotUse};
use super::fact::{Fact, Role};
use super::table::{PARAM_OFFSET, Setting, Uses};
use super::wipes::Wipes;
use crate::analysis::graph::{Edge, Graph, Node};
use crate::ir::constant::sign_extend;
use crate::ir::edges::contexts;
use crate::ir::life::ended_slot;
use crate::ir::memory::has_effects;
use crate::ir::walk::{insts, resolved};
use crate::report::{Reason, Remark};
use core::ops::Range;
use cranelift_codegen::ir::{
    DataFlowGraph, Function, Inst, InstructionData, Opcode, StackSlot, StackSlotKind, Value, types,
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
    follow_params: bool,
    wipes: Option<Wipes>,
}

impl Uses {
    /// With `follow_params`, each parameter counts as the address of a slot after the real ones.
    pub fn compute(
        &mut self,
        func: &Function,
        graph: &Graph,
        setting: Setting,
        follow_params: bool,
    ) {
        self.lowered.clear();
        run(self, func, graph, setting, follow_params, None);
        match Wipes::find(func, self, setting) {
            Some(wipes) if wipes.are_too_many => {
                for (slot, _) in wipes.lent {
                    self.slots[slot].kept.get_or_insert(Reason::Fence.into());
                }
            }
            wipes @ Some(_) => run(self, func, graph, setting, follow_params, wipes),
            None => {}
        }
        self.sum_up();
    }
}

fn run(
    uses: &mut Uses,
    func: &Function,
    graph: &Graph,
    setting: Setting,
    follow_params: bool,
    wipes: Option<Wipes>,
) {
    let node = Node::default();
    let mut scan = Scan {
        uses,
        func,
        graph,
        setting,
        node,
        hopeful: true,
        follow_params,
        wipes,
    };
    // Once it is no longer hopeful, no loop parameter is an address, so the back edges agree.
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
    scan.settle_life_ends();
}

impl Scan<'_> {
    fn reset(&mut self) {
        let (uses, func) = (&mut *self.uses, self.func);
        uses.facts.clear();
        uses.facts.resize(func.dfg.num_values());
        uses.by_node.clear();
        uses.by_node.resize(self.graph.len());
        uses.accesses.clear();
        uses.fences.clear();
        uses.pure.clear();
        uses.others.clear();
        uses.moves.clear();
        uses.life_ends.clear();
        uses.leads.folds.clear();
        uses.leads.distinct.clear();
        uses.leads.masks.clear();
        uses.leads.choices.clear();
        uses.leads.unknowns.clear();
        uses.leads.crowded_calls.clear();
        uses.calls.unknown.clear();
        uses.passed.clear();
        uses.calls.has_stack_maps = false;
        uses.overrun = None;
        uses.slots.clear();
        // Cranelift starts every slot at a word, so the rest of a slot's last word is its own.
        let word = self.setting.target.pointer.bytes();
        for data in func.sized_stack_slots.values() {
            let reason = match (data.key, data.kind) {
                (Some(_), _) => Some(Reason::Keyed),
                (None, StackSlotKind::ExplicitSlot) => None,
                (None, _) => Some(Reason::UnsupportedType),
            };
            uses.slots.push(SlotUse {
                size: data
                    .size
                    .checked_next_multiple_of(word)
                    .unwrap_or(data.size),
                declared_size: data.size,
                kept: reason.map(|reason| Remark { reason, inst: None }),
                ..SlotUse::default()
            });
        }
        let entry = func.layout.entry_block();
        for &param in entry.map_or(&[][..], |block| func.dfg.block_params(block)) {
            uses.facts[param] = Fact::Unknown;
            if self.follow_params {
                let size = 2 * PARAM_OFFSET;
                let slot = uses.slots.push(SlotUse {
                    size,
                    declared_size: size,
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
            if self.graph.has_params(node) {
                for (index, &param) in self.func.dfg.block_params(block).iter().enumerate() {
                    self.uses.facts[param] = self.param(index, param);
                }
            }
            if !self.func.dfg.exception_tables.is_empty() {
                self.read_back_after_try_call();
            }
        }
        let func = self.func;
        for inst in insts(func, block) {
            self.inst(&func.dfg, inst);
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
            if !self.graph.is_header(node) {
                continue;
            }
            let back_edges = self.graph.entries_and_back_edges(node).1;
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
                uses.leads.choices.push(param);
            }
        }
    }

    /// The uses of a mark's result are followed as those of a load's are.
    fn end_life(&mut self, mark: Inst, slot: StackSlot, result: Value) {
        let (access, role) = (NO_ACCESS, Role::Unused);
        self.uses.facts[result] = Fact::Loaded { access, role };
        self.uses.life_ends.push(mark);
        self.push(mark, Kind::Nothing, Some(slot), 0..0).cause = Cause::LifeEnd;
    }

    /// A mark whose result is used is no mark, but a wild address.
    fn settle_life_ends(&mut self) {
        let dfg = &self.func.dfg;
        let mut marks = core::mem::take(&mut self.uses.life_ends);
        marks.retain(|&mark| {
            let is_used = self.uses.role(dfg.first_result(mark)) != Some(Role::Unused);
            if let Some(slot) = ended_slot(&dfg.insts[mark]).filter(|_| is_used) {
                self.uses.overrun.get_or_insert(mark);
                self.keep(slot, mark, Reason::OutOfBounds);
            }
            !is_used
        });
        self.uses.life_ends = marks;
    }

    #[inline(always)]
    fn inst(&mut self, dfg: &DataFlowGraph, inst: Inst) {
        use InstructionData as Data;
        match dfg.insts[inst] {
            Data::StackAddr {
                stack_slot, offset, ..
            } => {
                let result = dfg.first_result(inst);
                if ended_slot(&dfg.insts[inst]).is_some() {
                    self.end_life(inst, stack_slot, result);
                } else if dfg.value_type(result) == self.setting.target.pointer {
                    return self.define(inst, result, Fact::Exact(stack_slot, offset.into()));
                } else {
                    self.keep(stack_slot, inst, Reason::AddressUsed);
                }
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
                self.show_wipes(inst);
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
                _ => self.escape(fact, inst, Cause::Number),
            }
        }
        match *data {
            InstructionData::BranchTable { .. } => self.edges(inst),
            _ if opcode == Opcode::Fence => {
                self.uses.fences.push(inst);
                self.show_wipes(inst);
            }
            _ if opcode == Opcode::SequencePoint => self.keep_tagged_slots(inst),
            // From 0.138 on, not every safepoint is a call.
            _ if opcode.is_safepoint() => drop(self.keep_mapped_slots(inst)),
            _ => {}
        }
    }

    #[inline]
    fn show_wipes(&mut self, inst: Inst) {
        let Some(wipes) = self.wipes.take_if(|it| it.fences.contains(inst)) else {
            return;
        };
        for (slot, bytes) in &wipes.lent {
            self.push(inst, Kind::NocaptureRead, Some(*slot), bytes.clone())
                .cause = Cause::Fence;
        }
        self.wipes = Some(wipes);
    }

    fn edges(&mut self, inst: Inst) {
        let graph = self.graph;
        for &successor in graph.successors(self.node) {
            for (index, arg) in graph.passed(successor).iter().enumerate() {
                let fact = arg.expand().map_or(Fact::Unknown, |arg| self.operand(arg));
                if fact.slot().is_some() {
                    let param = self.func.dfg.block_params(graph.block(successor.node))[index];
                    self.uses
                        .passed
                        .push((self.uses.accesses.len() as u32, param));
                    self.escape(fact, inst, Cause::Chosen);
                }
            }
        }
    }

    fn contexts(&mut self, inst: Inst) {
        let dfg = &self.func.dfg;
        if let Some(table) = dfg.insts[inst].exception_table() {
            for context in contexts(dfg, table) {
                let fact = self.operand(context);
                self.escape(fact, inst, Cause::Call);
            }
        }
    }

    /// The fact of a value that an instruction computes with.
    #[inline]
    pub fn operand(&mut self, value: Value) -> Fact {
        self.used(value, Role::Computed)
    }

    #[inline(always)]
    pub fn used(&mut self, value: Value, least: Role) -> Fact {
        let mut fact = &mut self.uses.facts[value];
        if matches!(fact, Fact::Unseen) {
            fact = &mut self.uses.facts[resolved(&self.func.dfg, value)];
        }
        if let Fact::Loaded { role, .. } = fact {
            *role = least.max(*role);
        }
        *fact
    }

    #[inline]
    pub fn escape(&mut self, fact: Fact, inst: Inst, cause: Cause) {
        if let Some(slot) = fact.slot() {
            let size = self.uses.slots[slot].size;
            self.push(inst, Kind::Escape, Some(slot), 0..size).cause = cause;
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
            node: self.node,
            kind,
            slot: slot.into(),
            start: bytes.start,
            len: bytes.end - bytes.start,
            ty: types::INVALID,
            order: self.setting.target.order,
            value: Value::reserved_value(),
            is_plain: false,
            link: NO_ACCESS,
            cause: Cause::Number,
        })
    }
}
