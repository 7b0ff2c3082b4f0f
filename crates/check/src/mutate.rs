//! Small random changes to a function, which change its meaning and keep it valid.
//!
//! In the input of a pass they give shapes that no generator has. In its output they stand for
//! miscompilations, and so test the checker.

use crate::reduce::{Edit, instructions};
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{
    AbiParam, ExtFuncData, ExternalName, Function, Inst, InstBuilder, InstructionData, Opcode,
    Signature, Value,
};
use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::verify_function;
use fastrand::Rng;

/// How often a mutation looks for an instruction that it fits.
const ATTEMPTS: usize = 40;

/// A kind of change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Mutation {
    /// Another operator or condition.
    Operator,
    /// A store or a call goes.
    DropEffect,
    /// Two arguments of an edge change places.
    SwapBlockArguments,
    /// Another offset in an access or in the address of a slot.
    Offset,
    /// Another constant.
    Constant,
    /// Another value of the same type as an operand.
    Operand,
    /// The address of another slot.
    Slot,
    /// A narrower access.
    Width,
    /// A store or a call happens again later.
    Repeat,
    /// An instruction moves down its block.
    Sink,
    /// A branch goes elsewhere.
    Edge,
    /// An address is one of two.
    Choice,
    /// An unknown callee gets an address.
    Escape,
}

impl Mutation {
    /// Every kind.
    pub const ALL: [Self; 13] = [
        Self::Operator,
        Self::DropEffect,
        Self::SwapBlockArguments,
        Self::Offset,
        Self::Constant,
        Self::Operand,
        Self::Slot,
        Self::Width,
        Self::Repeat,
        Self::Sink,
        Self::Edge,
        Self::Choice,
        Self::Escape,
    ];

    /// `func` with one such change, if one is found after which it still verifies.
    pub fn apply(self, func: &Function, isa: &dyn TargetIsa, rng: &mut Rng) -> Option<Function> {
        let mut mutant = func.clone();
        (self.apply_unverified(&mut mutant, isa, rng) && verify_function(&mutant, isa).is_ok())
            .then_some(mutant)
    }

    /// Tells whether it found a place for a change.
    pub fn apply_unverified(self, func: &mut Function, isa: &dyn TargetIsa, rng: &mut Rng) -> bool {
        let insts: Vec<Inst> = instructions(func).collect();
        let mut mutator = Mutator { func, isa, rng };
        (0..ATTEMPTS).any(|_| {
            let inst = mutator.rng.choice(&insts);
            inst.and_then(|&inst| mutator.change(self, inst)).is_some()
        })
    }
}

struct Mutator<'a> {
    func: &'a mut Function,
    isa: &'a dyn TargetIsa,
    rng: &'a mut Rng,
}

impl Mutator<'_> {
    /// `None` if the mutation does not fit `inst`, and nothing has changed.
    fn change(&mut self, mutation: Mutation, inst: Inst) -> Option<()> {
        let opcode = self.func.dfg.insts[inst].opcode();
        let has_effect = (opcode.can_store() || opcode.is_call()) && !opcode.is_terminator();
        match mutation {
            Mutation::Operator => self.change_operator(inst),
            Mutation::DropEffect => has_effect.then(|| Edit::Remove(inst).apply(self.func)),
            Mutation::SwapBlockArguments => self.swap_block_arguments(inst),
            Mutation::Offset => self.change_offset(inst),
            Mutation::Constant => self.change_constant(inst),
            Mutation::Operand => {
                let args = self.func.dfg.inst_args(inst);
                let index = self.rng.choice(0..args.len())?;
                self.func.dfg.inst_args_mut(inst)[index] = self.value_like(args[index], inst)?;
                Some(())
            }
            Mutation::Slot => self.change_slot(inst),
            Mutation::Width => self.narrow(inst),
            Mutation::Repeat => {
                let place = self.later(inst).filter(|_| has_effect)?;
                let copy = self.func.dfg.clone_inst(inst);
                self.func.layout.insert_inst(copy, place);
                Some(())
            }
            Mutation::Sink => {
                let place = self.later(inst).filter(|_| has_effect)?;
                (!self.func.dfg.has_results(inst)).then(|| {
                    self.func.layout.remove_inst(inst);
                    self.func.layout.insert_inst(inst, place);
                })
            }
            Mutation::Edge => self.change_edge(inst),
            Mutation::Choice => self.choose_address(inst),
            Mutation::Escape => self.escape(inst),
        }
    }

    /// An instruction of the same block, soon after the next one.
    fn later(&mut self, inst: Inst) -> Option<Inst> {
        let layout = &self.func.layout;
        let following = std::iter::successors(Some(inst), |&inst| layout.next_inst(inst));
        following.skip(2).take(self.rng.usize(1..24)).last()
    }

    /// Another value with the type of `value` that is defined earlier in the block or on entry.
    fn value_like(&mut self, value: Value, inst: Inst) -> Option<Value> {
        let (dfg, layout) = (&self.func.dfg, &self.func.layout);
        let earlier = std::iter::successors(layout.prev_inst(inst), |&i| layout.prev_inst(i));
        let blocks = [layout.inst_block(inst)?, layout.entry_block()?];
        let values = (earlier.take(32).flat_map(|inst| dfg.inst_results(inst)))
            .chain(blocks.into_iter().flat_map(|block| dfg.block_params(block)));
        let fits =
            |&other: &Value| other != value && dfg.value_type(other) == dfg.value_type(value);
        self.rng
            .choice(Vec::from_iter(values.copied().filter(fits)))
    }

    fn other<T: Copy + PartialEq>(&mut self, old: T, all: &[T]) -> Option<T> {
        let others = all.iter().copied().filter(|&other| other != old);
        all.contains(&old)
            .then(|| self.rng.choice(Vec::from_iter(others)))?
    }

    fn change_operator(&mut self, inst: Inst) -> Option<()> {
        use Opcode::*;
        let families: [&[Opcode]; 4] = [
            &[Iadd, Isub, Imul, Band, Bor, Bxor],
            &[Ishl, Ushr, Sshr],
            &[Fadd, Fsub, Fmul],
            &[Uextend, Sextend],
        ];
        let mut data = self.func.dfg.insts[inst];
        match &mut data {
            InstructionData::Binary { opcode, .. } | InstructionData::Unary { opcode, .. } => {
                *opcode = (families.iter()).find_map(|family| self.other(*opcode, family))?;
            }
            InstructionData::IntCompare { cond, .. } => *cond = self.other(*cond, IntCC::all())?,
            _ => return None,
        }
        self.func.dfg.insts[inst] = data;
        Some(())
    }

    fn swap_block_arguments(&mut self, inst: Inst) -> Option<()> {
        let dfg = &mut self.func.stencil.dfg;
        let edges = dfg.insts[inst].branch_destination(&dfg.jump_tables, &dfg.exception_tables);
        let mut edge = *self.rng.choice(edges)?;
        let mut args: Vec<_> = edge.args(&dfg.value_lists).collect();
        let [a, b] = [
            self.rng.choice(0..args.len())?,
            self.rng.usize(..args.len()),
        ];
        let [x, y] = [args[a].as_value()?, args[b].as_value()?];
        (x != y && dfg.value_type(x) == dfg.value_type(y)).then(|| {
            args.swap(a, b);
            let mut args = args.into_iter();
            edge.update_args(&mut dfg.value_lists, |old| args.next().unwrap_or(old));
        })
    }

    fn change_offset(&mut self, inst: Inst) -> Option<()> {
        let (InstructionData::Load { offset, .. }
        | InstructionData::Store { offset, .. }
        | InstructionData::StackAddr { offset, .. }) = &mut self.func.dfg.insts[inst]
        else {
            return None;
        };
        let (old, step) = (i32::from(*offset), self.rng.choice([1, 2, 4, 4, 8, 8, 16])?);
        let is_down = old >= step && self.rng.bool();
        *offset = old.checked_add(if is_down { -step } else { step })?.into();
        Some(())
    }

    fn change_constant(&mut self, inst: Inst) -> Option<()> {
        let ty = self.func.dfg.ctrl_typevar(inst);
        let InstructionData::UnaryImm { imm, .. } = &mut self.func.dfg.insts[inst] else {
            return None;
        };
        let step = self.rng.choice([1, -1, 4, -4, 8, -8])?;
        *imm = (imm.bits().wrapping_add(step) & (u64::MAX >> (64 - ty.bits())) as i64).into();
        Some(())
    }

    fn change_slot(&mut self, inst: Inst) -> Option<()> {
        let func = &mut self.func.stencil;
        let InstructionData::StackAddr { stack_slot, .. } = &mut func.dfg.insts[inst] else {
            return None;
        };
        let slots = &func.sized_stack_slots;
        let fits =
            |&other: &_| other != *stack_slot && slots[other].size >= slots[*stack_slot].size;
        *stack_slot = self.rng.choice(Vec::from_iter(slots.keys().filter(fits)))?;
        Some(())
    }

    fn narrow(&mut self, inst: Inst) -> Option<()> {
        use Opcode::*;
        let ty = self.func.dfg.ctrl_typevar(inst);
        let widths = (ty.is_int() && ty.bits() <= 64).then(|| ty.bytes().ilog2() as usize)?;
        let width = self.rng.choice(0..widths)?;
        match &mut self.func.dfg.insts[inst] {
            InstructionData::Store { opcode, .. } if *opcode == Store => {
                *opcode = [Istore8, Istore16, Istore32][width];
            }
            InstructionData::Load { opcode, .. } if *opcode == Load => {
                let loads = [[Uload8, Sload8], [Uload16, Sload16], [Uload32, Sload32]];
                *opcode = self.rng.choice(loads[width])?;
            }
            _ => return None,
        }
        Some(())
    }

    fn change_edge(&mut self, inst: Inst) -> Option<()> {
        let func = &mut self.func.stencil;
        let dfg = &mut func.dfg;
        let edges = dfg.insts[inst].branch_destination(&dfg.jump_tables, &dfg.exception_tables);
        let mut edge = *self.rng.choice(edges)?;
        let old = edge.block(&dfg.value_lists);
        let fits =
            |&new: &_| new != old && dfg.block_param_types(new).eq(dfg.block_param_types(old));
        let blocks = Vec::from_iter(func.layout.blocks().skip(1).filter(fits));
        edge.set_block(self.rng.choice(blocks)?, &mut dfg.value_lists);
        Some(())
    }

    /// The result of `inst`, if that is the address of a slot.
    fn slot_address(&self, inst: Inst) -> Option<Value> {
        let dfg = &self.func.dfg;
        dfg.insts[inst].stack_slot().map(|_| dfg.first_result(inst))
    }

    fn choose_address(&mut self, inst: Inst) -> Option<()> {
        let address = self.slot_address(inst)?;
        let [other, number] = [
            self.value_like(address, inst)?,
            self.value_like(address, inst)?,
        ];
        let copy = self.func.dfg.clone_inst(inst);
        self.func.layout.insert_inst(copy, inst);
        let first = self.func.dfg.first_result(copy);
        self.func.replace(inst).select(number, first, other);
        Some(())
    }

    fn escape(&mut self, inst: Inst) -> Option<()> {
        let (address, place) = (self.slot_address(inst)?, self.later(inst)?);
        let mut signature = Signature::new(self.isa.default_call_conv());
        signature
            .params
            .push(AbiParam::new(self.isa.pointer_type()));
        let callee = ExtFuncData {
            name: ExternalName::testcase("stranger"),
            signature: self.func.import_signature(signature),
            colocated: false,
            patchable: false,
        };
        let callee = self.func.import_function(callee);
        FuncCursor::new(self.func)
            .at_inst(place)
            .ins()
            .call(callee, &[address]);
        Some(())
    }
}
