//! Which choices can be unfolded, and what each may be.

use super::choice::{
    Choice, ChoiceId, Choices, MAX_CANDIDATES, MAX_TAGGED_SLOTS, Other, Position, Use,
};
use crate::analysis::uses::access::{Cause, Kind};
use crate::analysis::uses::fact::Fact;
use crate::analysis::uses::table::Scanned;
use crate::ir::edges::destinations;
use crate::ir::libc::{Known, is_watched};
use crate::ir::memory::{LONGEST_INLINE_COPY, is_volatile, memory_type};
use alloc::vec::Vec;
use cranelift_codegen::entity::EntityRef;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{ExceptionTableItem, Function, Inst, InstructionData, Opcode};
use cranelift_codegen::ir::{StackSlot, Value, ValueDef};
use smallvec::SmallVec;

/// Each tag is added to every edge by itself, which is quadratic in the parameters of a block.
const MAX_BLOCK_PARAMS: usize = 256;

/// What a use does with a choice.
enum Effect {
    Flows(Value, i64),
    /// It accesses these bytes from the address.
    Accesses(i64, i64),
    /// It compares the choice with another address, or subtracts.
    Relates,
    /// It only tells null from the rest.
    Tests,
    Blocks,
}

impl Choices {
    /// Tells whether any choice is left with a candidate.
    pub(super) fn find(&mut self, func: &Function, input: Scanned) -> bool {
        self.eligible.clear();
        for (slot, uses) in &input.uses.slots {
            if input.options.keeps(slot, uses).is_none()
                && !uses.escapes_for_good
                && uses.size <= input.options.max_slot_size.min(u16::MAX.into())
                && slot.index() < MAX_TAGGED_SLOTS
            {
                self.eligible.insert(slot);
            }
        }
        self.all.clear();
        self.by_value.clear();
        for &value in &input.uses.leads.choices {
            if self.by_value[value].is_none()
                && inputs(func, input, value).any(|v| self.candidate(func, input, v).is_some())
            {
                self.add(value);
            }
        }
        if self.all.is_empty() {
            return false;
        }
        self.list_uses(func, input);
        self.follow_uses(func, input);
        self.solve(func, input);
        self.exclude_hopeless_slots(func, input);
        self.solve(func, input);
        self.all
            .values()
            .any(|choice| !choice.candidates.is_empty())
    }

    fn add(&mut self, value: Value) -> ChoiceId {
        self.by_value[value].expand().unwrap_or_else(|| {
            let id = self.all.push(Choice {
                value,
                candidates: SmallVec::new(),
                other: Other::Nothing,
                flows: SmallVec::new(),
                reach: None,
                blocked: false,
                tag: None.into(),
            });
            self.by_value[value] = id.into();
            id
        })
    }

    /// The fixed address that `value` is, if it is one that can become a candidate.
    pub(super) fn candidate(
        &self,
        func: &Function,
        input: Scanned,
        value: Option<Value>,
    ) -> Option<(StackSlot, i64)> {
        let value = value.filter(|&value| self.id(func, value).is_none())?;
        match input.uses.fact(func, value) {
            Fact::Exact(slot, offset) if self.eligible.contains(slot) => Some((slot, offset)),
            _ => None,
        }
    }

    fn list_uses(&mut self, func: &Function, input: Scanned) {
        let dfg = &func.dfg;
        self.uses.clear();
        self.latest_use.clear();
        self.latest_use.resize(dfg.num_values());
        let mut note = |inst, value, position| {
            let value = dfg.resolve_aliases(value);
            if !matches!(input.uses.fact(func, value), Fact::Const(_)) {
                let next = self.latest_use[value];
                self.latest_use[value] = self
                    .uses
                    .push(Use {
                        inst,
                        position,
                        next,
                    })
                    .into();
            }
        };
        for node in input.graph.nodes() {
            for inst in func.layout.block_insts(input.graph.block(node)) {
                for (index, &arg) in dfg.inst_args(inst).iter().enumerate() {
                    note(inst, arg, Position::Operand(index));
                }
            }
            let inst = input.graph.terminator(node);
            for call in destinations(func, inst) {
                let params = dfg.block_params(call.block(&dfg.value_lists));
                for (arg, &param) in call.args(&dfg.value_lists).zip(params) {
                    if let Some(arg) = arg.as_value() {
                        note(inst, arg, Position::Argument(param));
                    }
                }
            }
            let table = dfg.insts[inst].exception_table();
            for item in table
                .into_iter()
                .flat_map(|table| dfg.exception_tables[table].items())
            {
                if let ExceptionTableItem::Context(context) = item {
                    note(inst, context, Position::Other);
                }
            }
        }
    }

    /// Adds every value that a choice flows into, and notes what else is done with each.
    fn follow_uses(&mut self, func: &Function, input: Scanned) {
        self.accesses.clear();
        let mut id = ChoiceId::new(0);
        while self.all.is_valid(id) {
            if let ValueDef::Param(block, _) = func.dfg.value_def(self.all[id].value) {
                self.all[id].blocked |= func.dfg.num_block_params(block) > MAX_BLOCK_PARAMS;
            }
            let mut next = self.latest_use[self.all[id].value];
            while let Some(use_id) = next.expand() {
                let Use { inst, position, .. } = self.uses[use_id];
                next = self.uses[use_id].next;
                let effect = match position {
                    Position::Operand(index) => self.effect(func, input, inst, index),
                    Position::Argument(param) => Effect::Flows(param, 0),
                    Position::Other => Effect::Blocks,
                };
                match effect {
                    Effect::Flows(value, delta) => {
                        let to = self.add(value);
                        self.all[id].flows.push((to, delta));
                    }
                    Effect::Accesses(start, end) => {
                        let (low, high) = self.all[id].reach.unwrap_or((start, end));
                        self.all[id].reach = Some((low.min(start), high.max(end)));
                        self.accesses.push(use_id);
                    }
                    Effect::Relates => self.accesses.push(use_id),
                    Effect::Tests => {}
                    Effect::Blocks => self.all[id].blocked = true,
                }
            }
            id = ChoiceId::new(id.index() + 1);
        }
    }

    fn effect(&mut self, func: &Function, input: Scanned, inst: Inst, index: usize) -> Effect {
        use InstructionData as Data;
        let dfg = &func.dfg;
        let fact = |value| input.uses.fact(func, value);
        let access = |opcode, value, offset: i64| match memory_type(opcode, dfg.value_type(value)) {
            Some(ty) => Effect::Accesses(offset, offset + i64::from(ty.bytes())),
            None => Effect::Blocks,
        };
        let flows = |delta: i64| match i16::try_from(delta) {
            Ok(_) => Effect::Flows(dfg.first_result(inst), delta),
            Err(_) => Effect::Blocks,
        };
        let is_address = |value| fact(value).slot().is_some() || self.id(func, value).is_some();
        match (dfg.insts[inst], index) {
            (data, _) if data.memflags_data(dfg).is_some_and(is_volatile) => Effect::Blocks,
            (Data::Load { opcode, offset, .. }, _) => {
                access(opcode, dfg.first_result(inst), offset.into())
            }
            (
                Data::Store {
                    opcode,
                    args,
                    offset,
                    ..
                },
                1,
            ) => access(opcode, args[0], offset.into()),
            (Data::Store { args, .. }, _) => {
                self.is_held |= matches!(fact(args[1]), Fact::Exact(..));
                Effect::Blocks
            }
            (
                Data::Ternary {
                    opcode: Opcode::Select,
                    ..
                },
                1 | 2,
            ) if !matches!(fact(dfg.first_result(inst)), Fact::Const(_)) => flows(0),
            (
                Data::Ternary {
                    opcode: Opcode::Select,
                    ..
                }
                | Data::Brif { .. },
                _,
            )
            | (Data::CondTrap { .. }, _) => Effect::Tests,
            (Data::Binary { opcode, args }, _) => match (opcode, fact(args[1 - index]), index) {
                (Opcode::Iadd, Fact::Const(delta), _) => flows(delta),
                (Opcode::Isub, Fact::Const(delta), 0) => flows(delta.wrapping_neg()),
                (Opcode::Isub, ..) if is_address(args[1 - index]) => Effect::Relates,
                _ => Effect::Blocks,
            },
            (Data::IntCompare { cond, args, .. }, _) => match (cond, fact(args[1 - index])) {
                (IntCC::Equal | IntCC::NotEqual, Fact::Const(0)) => Effect::Tests,
                _ if is_address(args[1 - index]) => Effect::Relates,
                _ => Effect::Blocks,
            },
            (
                Data::Call {
                    opcode: Opcode::Call,
                    func_ref,
                    ..
                },
                _,
            ) => {
                let takes_pointer = match input.uses.known(func_ref) {
                    Known::Copy => index < 2,
                    Known::Fill => index == 0,
                    _ => false,
                };
                let is_plain = !is_watched(func, inst)
                    && dfg
                        .inst_results(inst)
                        .iter()
                        .all(|&v| self.latest_use[v].is_none());
                match dfg.inst_args(inst).get(2).map(|&len| fact(len)) {
                    Some(Fact::Const(len @ 1..)) if takes_pointer && is_plain => {
                        if len > LONGEST_INLINE_COPY.into() {
                            Effect::Blocks
                        } else {
                            Effect::Accesses(0, len)
                        }
                    }
                    _ => Effect::Blocks,
                }
            }
            _ => Effect::Blocks,
        }
    }

    /// Finds the candidates of each choice, and blocks those with too many or with bad ones.
    fn solve(&mut self, func: &Function, input: Scanned) {
        for choice in self.all.values_mut() {
            choice.candidates.clear();
            choice.other = Other::Nothing;
        }
        for id in self.all.keys() {
            for value in inputs(func, input, self.all[id].value) {
                if let Some(candidate) = self.candidate(func, input, value) {
                    self.admit(input, id, candidate);
                } else if value.is_none_or(|value| self.id(func, value).is_none()) {
                    let is_null = value.is_some_and(|v| input.uses.fact(func, v) == Fact::Const(0));
                    let other = if is_null {
                        Other::Null
                    } else {
                        Other::Anything
                    };
                    self.all[id].other = self.all[id].other.max(other);
                }
            }
        }
        self.worklist.extend(self.all.keys());
        while let Some(id) = self.worklist.pop() {
            for flow in 0..self.all[id].flows.len() {
                let (to, delta) = self.all[id].flows[flow];
                let mut changed = self.all[id].other > self.all[to].other;
                self.all[to].other = self.all[to].other.max(self.all[id].other);
                for (slot, offset) in self.all[id].candidates.clone() {
                    changed |= self.admit(input, to, (slot, offset + delta));
                }
                if changed {
                    self.worklist.push(to);
                }
            }
        }
    }

    fn admit(&mut self, input: Scanned, id: ChoiceId, candidate: (StackSlot, i64)) -> bool {
        let choice = &mut self.all[id];
        if choice.candidates.contains(&candidate) {
            return false;
        }
        let (slot, offset) = candidate;
        let bounds = 0..=i64::from(input.uses.slots[slot].size);
        let (low, high) = choice.reach.unwrap_or_default();
        let fits = choice.candidates.len() < MAX_CANDIDATES
            && bounds.contains(&offset)
            && bounds.contains(&(offset + low))
            && bounds.contains(&(offset + high));
        if fits {
            choice.candidates.push(candidate);
        }
        choice.blocked |= !fits;
        fits
    }

    /// A slot that reaches a blocked choice, or is indexed in some other way, stays in memory
    /// whatever is unfolded.
    fn exclude_hopeless_slots(&mut self, func: &Function, input: Scanned) {
        let mut backwards: Vec<_> = (self.all.iter())
            .flat_map(|(from, choice)| choice.flows.iter().map(move |&(to, _)| (to.index(), from)))
            .collect();
        backwards.sort_unstable_by_key(|&(to, _)| to);
        self.worklist
            .extend(self.all.keys().filter(|&id| self.all[id].blocked));
        while let Some(id) = self.worklist.pop() {
            let first = backwards.partition_point(|&(to, _)| to < id.index());
            for &(_, from) in backwards[first..]
                .iter()
                .take_while(|&&(to, _)| to == id.index())
            {
                if !core::mem::replace(&mut self.all[from].blocked, true) {
                    self.worklist.push(from);
                }
            }
            for value in inputs(func, input, self.all[id].value) {
                if let Some((slot, _)) = self.candidate(func, input, value) {
                    self.eligible.remove(slot);
                }
            }
        }
        for access in &input.uses.accesses {
            let is_indexed = matches!(access.kind, Kind::NocaptureRead | Kind::NocaptureWrite)
                && matches!(access.cause, Cause::Offset | Cause::Length);
            let mut args = func.dfg.inst_args(access.inst).iter();
            if is_indexed && !args.any(|&arg| self.id(func, arg).is_some()) {
                self.eligible.remove(access.slot.unwrap());
            }
        }
    }
}

/// What a `select` or block parameter chooses from; `None` is a result of `try_call`.
fn inputs<'a>(
    func: &'a Function,
    input: Scanned<'a>,
    value: Value,
) -> impl Iterator<Item = Option<Value>> + 'a {
    let (mut arms, mut edges, mut param) = (&[][..], &[][..], 0);
    match func.dfg.value_def(value) {
        ValueDef::Result(inst, _) if func.dfg.insts[inst].opcode() == Opcode::Select => {
            arms = &func.dfg.inst_args(inst)[1..];
        }
        ValueDef::Param(block, index) => {
            edges = input
                .graph
                .predecessors(input.graph.node(block).unwrap_or_default());
            param = index;
        }
        _ => {}
    }
    let args = edges
        .iter()
        .map(move |&edge| input.graph.argument(edge, param));
    arms.iter().copied().map(Some).chain(args)
}
