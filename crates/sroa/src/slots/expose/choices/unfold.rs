//! Tags, and the accesses that are repeated for each candidate.
//!
//! A tag is an address in a made-up address space in which each slot has a known place, and in
//! which every other pointer is near zero. Adding a constant to a choice adds it to the tag.

use super::choice::{ChoiceId, Choices, Other, Position, TAG_STRIDE};
use crate::analysis::uses::table::Scanned;
use crate::ir::constant::is_small_int;
use crate::ir::edit::{before, copy_srcloc, replace_result};
use crate::ir::memory::{memory_type, without_promises};
use crate::ir::memory::{relocated, weaken_flags};
use crate::report::{Stats, Transform};
use crate::slots::edges::EdgeEditor;
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{BlockArg, Function, Inst, InstBuilder, InstructionData, Opcode};
use cranelift_codegen::ir::{MemFlagsData, StackSlot, Value, ValueDef};
use smallvec::{SmallVec, smallvec};

/// One thing that a choice may be: a fixed address, or whatever pointer it holds.
type Case = Option<(StackSlot, i64)>;

fn tag_of(case: Case) -> i64 {
    case.map_or(0, |(slot, offset)| {
        (i64::from(slot.as_u32()) + 1) * TAG_STRIDE + offset
    })
}

impl Choices {
    pub(super) fn unfold(
        &mut self,
        func: &mut Function,
        input: Scanned,
        edges: &mut EdgeEditor,
        stats: &mut Stats,
    ) {
        self.worklist.extend(
            self.all
                .keys()
                .filter(|&id| !self.all[id].candidates.is_empty()),
        );
        let active = core::mem::take(&mut self.worklist);
        for &id in &active {
            self.declare_tag(func, input, id);
        }
        for &id in &active {
            self.define_tag(func, input, edges, id);
        }

        // Going backwards, each split of a block moves only what follows up to the last split.
        let mut accesses = core::mem::take(&mut self.accesses);
        accesses.sort_unstable();
        accesses.dedup_by_key(|&mut id| self.uses[id].inst);
        for &id in accesses.iter().rev() {
            let Position::Operand(first) = self.uses[id].position else {
                continue;
            };
            let mut todo: SmallVec<[_; 8]> = smallvec![(self.uses[id].inst, first)];
            while let Some((inst, index)) = todo.pop() {
                // Only the first two operands are ever addresses.
                let copies = self.unfold_operand(func, input, stats, inst, index);
                todo.extend(
                    copies
                        .into_iter()
                        .filter(|_| index == 0)
                        .map(|copy| (copy, 1)),
                );
            }
        }
    }

    /// Makes the value of a tag. Until it is defined, it repeats the choice.
    fn declare_tag(&mut self, func: &mut Function, input: Scanned, id: ChoiceId) {
        let pointer = input.target.pointer;
        let tag = match func.dfg.value_def(self.all[id].value) {
            ValueDef::Result(inst, _) => {
                let copy = func.dfg.clone_inst(inst);
                func.layout.insert_inst(copy, inst);
                copy_srcloc(func, inst, copy);
                func.dfg.first_result(copy)
            }
            def => func.dfg.append_block_param(def.unwrap_block(), pointer),
        };
        self.all[id].tag = tag.into();
    }

    /// Also puts tags in the place of candidates, which keeps them apart from null.
    fn define_tag(
        &self,
        func: &mut Function,
        input: Scanned,
        edges: &mut EdgeEditor,
        id: ChoiceId,
    ) {
        let tag_and_pointer = |func: &mut Function, inst, value: Option<Value>| {
            if let Some(tag) = value.and_then(|value| self.all[self.id(func, value)?].tag.expand())
            {
                return (tag, None);
            }
            let case = self.candidate(func, input, value);
            let tag = before(func, inst)
                .ins()
                .iconst(input.target.pointer, tag_of(case));
            (tag, case.map(|_| tag))
        };
        match func.dfg.value_def(self.all[id].value) {
            ValueDef::Result(inst, _) => {
                let copy = func.dfg.value_def(self.all[id].tag.unwrap()).unwrap_inst();
                let is_select = func.dfg.insts[inst].opcode() == Opcode::Select;
                for index in usize::from(is_select)..func.dfg.inst_args(inst).len() {
                    let arg = func.dfg.inst_args(inst)[index];
                    if is_select || self.id(func, arg).is_some() {
                        let (tag, pointer) = tag_and_pointer(func, copy, Some(arg));
                        func.dfg.inst_args_mut(copy)[index] = tag;
                        func.dfg.inst_args_mut(inst)[index] = pointer.unwrap_or(arg);
                    }
                }
            }
            def => {
                let node = input.graph.node(def.unwrap_block()).unwrap_or_default();
                for &edge in input.graph.predecessors(node) {
                    let arg = input.graph.argument(edge, def.num());
                    let (tag, pointer) =
                        tag_and_pointer(func, input.graph.terminator(edge.node), arg);
                    edges.edit(func, input.graph, edge, |call, pool| {
                        let mut index = 0;
                        call.update_args(pool, |arg| {
                            index += 1;
                            pointer
                                .filter(|_| index == def.num() + 1)
                                .map_or(arg, BlockArg::Value)
                        });
                        call.append_argument(tag, pool);
                    });
                }
            }
        }
    }

    /// Gives the instructions that take the place of `inst`.
    fn unfold_operand(
        &self,
        func: &mut Function,
        input: Scanned,
        stats: &mut Stats,
        inst: Inst,
        index: usize,
    ) -> SmallVec<[Inst; 5]> {
        let choice = func
            .dfg
            .inst_args(inst)
            .get(index)
            .and_then(|&arg| self.id(func, arg));
        let Some(choice) = choice.map(|id| &self.all[id]).filter(|c| c.tag.is_some()) else {
            return smallvec![inst];
        };
        let data = func.dfg.insts[inst];
        let flags = data.memflags_data(&func.dfg);
        let touches_memory = flags.is_some() || data.opcode().is_call();
        let may_be_other = match choice.other {
            Other::Nothing => false,
            Other::Null => !flags.is_some_and(MemFlagsData::notrap),
            Other::Anything => true,
        };
        let mut cases: SmallVec<[Case; 5]> = choice.candidates.iter().copied().map(Some).collect();
        cases.extend(may_be_other.then_some(None));
        let site = Site {
            inst,
            index,
            tag: choice.tag.unwrap(),
            input,
        };
        if !touches_memory || cases.len() == 1 || site.can_speculate(func, &cases) {
            stats.record(Transform::SelectAccess);
            site.select(func, &cases)
        } else {
            stats.record(Transform::BranchAccess);
            site.branch(func, &cases)
        }
    }
}

/// An operand that is a choice.
struct Site<'a> {
    inst: Inst,
    index: usize,
    tag: Value,
    input: Scanned<'a>,
}

impl Site<'_> {
    fn can_speculate(&self, func: &Function, cases: &[Case]) -> bool {
        let dfg = &func.dfg;
        let (value, writes) = match dfg.insts[self.inst] {
            InstructionData::Load { .. } => (dfg.first_result(self.inst), false),
            InstructionData::Store { args, .. } => (args[0], true),
            _ => return false,
        };
        let ty = dfg.value_type(value);
        // Storing a slot's own bytes back is safe only if nobody else can be writing them.
        let is_private = |slot| !self.input.uses.slots[slot].is_handed_out;
        (is_small_int(ty) || matches!(ty.bits(), 32 | 64) && ty.is_float())
            && cases
                .iter()
                .all(|case| case.is_some_and(|(slot, _)| !writes || is_private(slot)))
    }

    /// A copy of the instruction for one case.
    fn copy(&self, pos: &mut FuncCursor, case: Case) -> Inst {
        let copy = pos.func.dfg.clone_inst(self.inst);
        if let Some((slot, offset)) = case {
            let address = pos
                .ins()
                .stack_addr(self.input.target.pointer, slot, offset as i32);
            pos.func.dfg.inst_args_mut(copy)[self.index] = address;
        }
        // What the flags promise holds only of the address that is chosen, and only then.
        weaken_flags(
            &mut pos.func.dfg,
            copy,
            if case.is_some() {
                relocated
            } else {
                without_promises
            },
        );
        pos.insert_inst(copy);
        copy_srcloc(pos.func, self.inst, copy);
        copy
    }

    fn is(&self, pos: &mut FuncCursor, case: Case) -> Value {
        pos.ins().icmp_imm_u(IntCC::Equal, self.tag, tag_of(case))
    }

    /// Runs every case, and selects the result or what is stored.
    fn select(&self, func: &mut Function, cases: &[Case]) -> SmallVec<[Inst; 5]> {
        let mut pos = before(func, self.inst);
        let mut result = None;
        let mut copies = SmallVec::new();
        for &case in cases.iter().rev() {
            let copy = self.copy(&mut pos, case);
            copies.push(copy);
            if let &[value] = pos.func.dfg.inst_results(copy) {
                result = Some(result.map_or(value, |others| {
                    let is_case = self.is(&mut pos, case);
                    pos.ins().select(is_case, value, others)
                }));
            } else if cases.len() > 1 {
                self.store_only_in_case(pos.func, copy, case);
            }
        }
        self.replace(func, result);
        copies
    }

    fn store_only_in_case(&self, func: &mut Function, store: Inst, case: Case) {
        let InstructionData::Store {
            opcode,
            args,
            flags,
            offset,
        } = func.dfg.insts[store]
        else {
            return;
        };
        let (ty, flags) = (func.dfg.value_type(args[0]), func.dfg.mem_flags[flags]);
        let narrow = memory_type(opcode, ty).unwrap_or(ty);
        let mut pos = before(func, store);
        let mut old = pos.ins().load(narrow, flags, args[1], offset);
        if narrow != ty {
            old = pos.ins().uextend(ty, old);
        }
        let is_case = self.is(&mut pos, case);
        let value = pos.ins().select(is_case, args[0], old);
        func.dfg.inst_args_mut(store)[0] = value;
    }

    /// Branches to a block for each case.
    fn branch(&self, func: &mut Function, cases: &[Case]) -> SmallVec<[Inst; 5]> {
        let head = func
            .layout
            .inst_block(self.inst)
            .expect("the access is in the layout");
        let tail = func.dfg.make_block();
        func.layout.split_block(tail, self.inst);
        let is_cold = func.layout.is_cold(head);
        let result = func.dfg.inst_results(self.inst).first().copied();
        let param = result.map(|v| {
            let ty = func.dfg.value_type(v);
            func.dfg.append_block_param(tail, ty)
        });
        let mut pos = FuncCursor::new(func).at_bottom(head);
        pos.use_srcloc(self.inst);
        let mut copies = SmallVec::new();
        for (index, &case) in cases.iter().enumerate() {
            let mut otherwise = None;
            if index + 1 < cases.len() {
                let [then, other] = [(); 2].map(|()| pos.func.dfg.make_block());
                for block in [then, other] {
                    pos.func.layout.insert_block(block, tail);
                }
                for block in [then, other, tail].into_iter().filter(|_| is_cold) {
                    pos.func.layout.set_cold(block);
                }
                let is_case = self.is(&mut pos, case);
                pos.ins().brif(is_case, then, &[], other, &[]);
                pos.goto_bottom(then);
                otherwise = Some(other);
            }
            let copy = self.copy(&mut pos, case);
            copies.push(copy);
            let arg = pos
                .func
                .dfg
                .inst_results(copy)
                .first()
                .map(|&v| BlockArg::Value(v));
            pos.ins().jump(tail, arg.as_slice());
            if let Some(block) = otherwise {
                pos.goto_bottom(block);
            }
        }
        self.replace(func, param);
        copies
    }

    fn replace(&self, func: &mut Function, value: Option<Value>) {
        if let Some(value) = value {
            replace_result(func, self.inst, value);
        }
        func.layout.remove_inst(self.inst);
    }
}
