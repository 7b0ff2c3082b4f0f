//! What an instruction does to memory of any kind. The scan tells only of slots.

use super::uses::callee::CallTarget;
use super::uses::fact::{Fact, Role};
use super::uses::table::{Setting, Uses};
use super::uses::wipes::fences;
use crate::callees::{PointerUse, Summary};
use crate::effects::Effects;
use crate::ir::libc::{Known, is_memmove, is_watched};
use crate::ir::memory::{is_volatile, memory_type};
use crate::version::has_stack_limit;
use core::ops::Range;
use cranelift_codegen::entity::EntityRef;
use cranelift_codegen::ir::{
    ArgumentPurpose, Function, Inst, InstructionData, MemFlags, Opcode, StackSlot, Value,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// It may read the bytes.
    Read,
    /// It reads the bytes before it does anything else.
    ReadFirst,
    /// It writes all the bytes.
    Write,
    MayWrite,
    /// It may write the bytes, or free them.
    Clobber,
    /// It may trap or throw, or let another thread look.
    Fail,
    Return,
    /// From here on, anybody may reach the slot.
    Escape,
    /// The life of the slot ends.
    End,
    Nothing,
}

pub struct Touch {
    pub action: Action,
    /// `None` stands for all memory that others can reach.
    pub address: Option<Value>,
    pub bytes: Range<i64>,
    /// The bytes of the widest load or store that it stands for.
    pub width: u32,
    /// It may go wrong if the address is less aligned than it is now.
    pub trusts_alignment: bool,
    /// It comes from a summary, which knows the address only as a term of a sum.
    pub is_by_callee: bool,
}

impl Touch {
    fn shared(action: Action) -> Self {
        Self {
            action,
            address: None,
            bytes: PointerUse::ANY,
            width: 1,
            trusts_alignment: false,
            is_by_callee: false,
        }
    }

    fn at(action: Action, address: Value, bytes: Range<i64>) -> Self {
        Self {
            address: Some(address),
            bytes,
            ..Self::shared(action)
        }
    }
}

#[derive(Clone, Copy)]
pub struct Touches<'a> {
    pub func: &'a Function,
    pub uses: &'a Uses,
    pub setting: Setting<'a>,
}

impl Touches<'_> {
    /// Lists what `inst` does. The read of a copy comes just before its write.
    #[inline]
    pub fn of(self, inst: Inst, emit: &mut impl FnMut(Touch)) {
        let data = &self.func.dfg.insts[inst];
        match *data {
            InstructionData::Load {
                arg, flags, offset, ..
            } => {
                let value = self.func.dfg.first_result(inst);
                self.access(inst, Action::Read, [value, arg], flags, offset.into(), emit);
            }
            InstructionData::Store {
                args,
                flags,
                offset,
                ..
            } => self.access(inst, Action::Write, args, flags, offset.into(), emit),
            InstructionData::Jump { .. }
            | InstructionData::Brif { .. }
            | InstructionData::BranchTable { .. }
            | InstructionData::StackAddr { .. } => {}
            _ => {
                let opcode = data.opcode();
                if opcode.is_call() {
                    self.call(inst, emit);
                } else if opcode.can_load() || opcode.can_store() || opcode.other_side_effects() {
                    emit_effects(Effects::default(), emit);
                } else if opcode.can_trap() {
                    emit(Touch::shared(Action::Fail));
                }
                if opcode.is_return() {
                    emit(Touch::shared(Action::Return));
                }
            }
        }
    }

    fn access(
        self,
        inst: Inst,
        action: Action,
        [value, address]: [Value; 2],
        flags: MemFlags,
        offset: i64,
        emit: &mut impl FnMut(Touch),
    ) {
        let dfg = &self.func.dfg;
        let (flags, ty) = (dfg.mem_flags[flags], dfg.value_type(value));
        let Some(ty) = memory_type(dfg.insts[inst].opcode(), ty)
            .filter(|ty| ty.bytes() > 0 && !is_volatile(flags))
        else {
            // It stays as it is, and in order with all else.
            emit(Touch::at(Action::Read, address, PointerUse::ANY));
            emit(Touch::at(Action::MayWrite, address, PointerUse::ANY));
            return emit_effects(Effects::default(), emit);
        };
        let slot = self.uses.fact(self.func, address).slot();
        if !flags.notrap() && !slot.is_some_and(|slot| self.func.sized_stack_slots.is_valid(slot)) {
            emit(Touch::shared(Action::Fail));
        }
        let width = ty.bytes();
        // Cranelift makes some loads of vectors operands that must be aligned, whatever their flags.
        let is_operand =
            action == Action::Read && width > 8 && self.uses.role(value) == Some(Role::Computed);
        emit(Touch {
            width,
            trusts_alignment: is_operand || flags.aligned() && width > 1,
            ..Touch::at(action, address, offset..offset + i64::from(width))
        });
    }

    /// What `call` is of, if that is one of the C library's memory functions, and its arguments.
    pub fn memory_call(self, call: Inst) -> Option<(Known, [Value; 3])> {
        let InstructionData::Call {
            opcode: Opcode::Call,
            func_ref,
            ..
        } = self.func.dfg.insts[call]
        else {
            return None;
        };
        let known = self.uses.known(func_ref);
        let is_known = matches!(known, Known::Copy | Known::Fill | Known::Compare);
        let args = self.func.dfg.inst_args(call).try_into().ok()?;
        (is_known && !is_watched(self.func, call)).then_some((known, args))
    }

    fn call(self, inst: Inst, emit: &mut impl FnMut(Touch)) {
        let (func, setting) = (self.func, self.setting);
        let constant = |value| match self.uses.fact(func, value) {
            Fact::Const(bits) => Some(bits),
            _ => None,
        };
        if let Some((known, [first, second, len])) = self.memory_call(inst) {
            let (write, bytes) = match constant(len) {
                Some(len @ 0..=0xffff_ffff) => (Action::Write, 0..len),
                _ => (Action::MayWrite, 0..i64::MAX),
            };
            let actions = match known {
                Known::Fill => [Action::Nothing, write],
                Known::Compare => [Action::Read; 2],
                _ if is_memmove(func, inst, setting.callees) => [Action::ReadFirst, write],
                _ => [Action::Read, write],
            };
            for (action, address) in actions.into_iter().zip([second, first]) {
                if action != Action::Nothing && !bytes.is_empty() {
                    emit(Touch::at(action, address, bytes.clone()));
                }
            }
            return;
        }

        let (Some(target), Some(signature)) = (
            CallTarget::of(func, inst, constant),
            func.dfg.call_signature(inst),
        ) else {
            return emit_effects(Effects::default(), emit);
        };
        let (opcode, summary) = (func.dfg.insts[inst].opcode(), target.summary(func, setting));
        let mut effects = match target {
            CallTarget::Named(callee) if summary.is_some() && !is_watched(func, inst) => {
                setting.callees.effects(func, callee)
            }
            _ => Effects::default(),
        };
        // What a callee writes on its way to a failure is seen where the failure is caught.
        effects.writes |= effects.fails && opcode.is_branch();
        let params = &func.dfg.signatures[signature].params;
        let args = func.dfg.inst_variable_args(inst);
        let copied = |index: usize| match params[index].purpose {
            ArgumentPurpose::StructArgument(size) if setting.target.copies_struct_arguments => {
                Some(size)
            }
            _ => None,
        };
        for (index, &arg) in args.iter().enumerate() {
            if let Some(size) = copied(index) {
                emit(Touch::at(Action::ReadFirst, arg, 0..size.into()));
            }
        }
        let uses = summary.iter().flat_map(|summary| &summary.params);
        for (index, (&arg, pointer_use)) in args.iter().zip(uses).enumerate() {
            let (PointerUse::Borrowed { reads, writes }, None) = (pointer_use, copied(index))
            else {
                continue;
            };
            for (action, bytes) in [(Action::Read, reads), (Action::MayWrite, writes)] {
                if !bytes.is_empty() {
                    emit(Touch {
                        width: effects.widest_access.into(),
                        trusts_alignment: effects.trusts_alignment,
                        is_by_callee: true,
                        ..Touch::at(action, arg, bytes.clone())
                    });
                }
            }
        }
        emit_effects(effects, emit);
    }

    /// The effects of the whole function, given a scan that follows its parameters.
    pub fn sum(self, summary: &Summary) -> Effects {
        let (func, uses) = (self.func, self.uses);
        let mut sum = Effects::NONE;
        sum.fails = has_stack_limit(func);
        sum.has_fence = fences(func, uses, self.setting).next().is_some();
        let is_borrowed = |slot: StackSlot| {
            summary.params[slot.index() - func.sized_stack_slots.len()] != PointerUse::Captured
        };
        // Without such a parameter, nothing is left to learn once the function does everything.
        let borrows = (summary.params.iter()).any(|param| match param {
            PointerUse::Borrowed { reads, writes } => !reads.is_empty() || !writes.is_empty(),
            PointerUse::Captured => false,
        });
        for &inst in uses.others() {
            let (mut writes, mut has_operands) = (false, false);
            self.of(inst, &mut |touch| {
                let slot = touch.address.and_then(|it| uses.fact(func, it).slot());
                match (slot, touch.action) {
                    (Some(slot), _) if func.sized_stack_slots.is_valid(slot) => {}
                    (Some(slot), _) if is_borrowed(slot) => {
                        has_operands = true;
                        sum.trusts_alignment |= touch.trusts_alignment;
                        sum.widest_access = sum.widest_access.max(touch.width.min(16) as u8);
                    }
                    (_, Action::Read | Action::ReadFirst) => sum.reads = true,
                    (_, Action::Write | Action::MayWrite | Action::Clobber) => writes = true,
                    (_, Action::Fail) => sum.fails = true,
                    _ => {}
                }
            });
            // A call that reports a failure does not come back, and has nothing of the caller's.
            let is_last = || {
                let next = func.layout.next_inst(inst);
                next.is_some_and(|next| func.dfg.insts[next].opcode() == Opcode::Trap)
            };
            sum.writes |= writes && (has_operands || !is_last());
            if !borrows && sum.reads && sum.writes && sum.fails {
                break;
            }
        }
        sum
    }
}

fn emit_effects(effects: Effects, emit: &mut impl FnMut(Touch)) {
    let actions = [
        (effects.reads, Action::Read),
        (effects.writes, Action::Clobber),
        (effects.fails, Action::Fail),
    ];
    for (_, action) in actions.into_iter().filter(|action| action.0) {
        emit(Touch::shared(action));
    }
}
