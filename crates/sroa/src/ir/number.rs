//! Integers as a base plus a constant, which tells how two of them compare and whether two
//! accesses overlap.

use super::constant::{compare, fold_binary, fold_inst, is_small_int, sign_extend};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{Function, Inst, InstructionData, Opcode, StackSlot, Type, Value};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Term {
    Zero,
    Value(Value),
    /// The address of a slot.
    Slot(StackSlot),
}

/// A sum that wraps at the width of its type, at most 64 bits. The offset is sign-extended.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Number {
    pub base: Term,
    pub offset: i64,
}

impl Number {
    /// What holds of any value, of whatever type.
    pub fn of(value: Value) -> Self {
        Self {
            base: Term::Value(value),
            offset: 0,
        }
    }

    pub fn from_constant(offset: i64) -> Self {
        Self {
            base: Term::Zero,
            offset,
        }
    }

    pub fn constant(self) -> Option<i64> {
        (self.base == Term::Zero).then_some(self.offset)
    }

    fn plus(self, delta: i64, ty: Type) -> Self {
        Self {
            offset: sign_extend(self.offset.wrapping_add(delta), ty),
            ..self
        }
    }

    /// Whether it is an address in a slot or at its end, and so far from where addresses wrap.
    fn is_in_slot(self, func: &Function) -> bool {
        matches!(self.base, Term::Slot(slot) if (0..=func.sized_stack_slots[slot].size.into()).contains(&self.offset))
    }

    /// Whether it is not zero, if that is known.
    pub fn truth(self, func: &Function) -> Option<bool> {
        (self.constant().map(|bits| bits != 0)).or(self.is_in_slot(func).then_some(true))
    }

    /// The one result of `inst`, if that says more than [`Number::of`]. `known` gives the operands.
    #[inline]
    pub fn derive(
        func: &Function,
        pointer: Type,
        inst: Inst,
        known: impl Fn(Value) -> Self,
    ) -> Option<Self> {
        let dfg = &func.dfg;
        match dfg.insts[inst] {
            InstructionData::StackAddr {
                stack_slot, offset, ..
            } => {
                let number = Self {
                    base: Term::Slot(stack_slot),
                    offset: offset.into(),
                };
                (dfg.value_type(dfg.first_result(inst)) == pointer).then_some(number)
            }
            InstructionData::Binary { opcode, args } => {
                let ty = dfg.value_type(args[0]);
                (is_small_int(ty) && dfg.inst_results(inst).len() == 1).then_some(())?;
                Self::binary(opcode, known(args[0]), known(args[1]), ty)
            }
            InstructionData::IntCompare { cond, args, .. } if dfg.value_type(args[0]).is_int() => {
                let (x, y) = (known(args[0]), known(args[1]));
                let is_equality = matches!(cond, IntCC::Equal | IntCC::NotEqual);
                let in_slot = || cond.unsigned() == cond && x.is_in_slot(func);
                let (i, j) = if x.base == y.base
                    && (x == y
                        || is_equality
                        || x.base == Term::Zero
                        || in_slot() && y.is_in_slot(func))
                {
                    (x.offset, y.offset)
                } else {
                    (y.constant() == Some(0) && in_slot()).then_some((1, 0))?
                };
                Some(Self::from_constant(compare(cond, i, j).into()))
            }
            InstructionData::Ternary {
                opcode: Opcode::Select,
                args,
            } => {
                let (x, y) = (known(args[1]), known(args[2]));
                let truth = known(args[0]).truth(func).or((x == y).then_some(true))?;
                Some(if truth { x } else { y })
            }
            InstructionData::UnaryImm { .. } | InstructionData::Unary { .. } => {
                fold_inst(dfg, inst, |value| known(value).constant()).map(Self::from_constant)
            }
            _ => None,
        }
    }

    fn binary(opcode: Opcode, x: Self, y: Self, ty: Type) -> Option<Self> {
        use Opcode::*;
        Some(match (opcode, x.constant(), y.constant()) {
            (_, Some(x), Some(y)) => Self::from_constant(fold_binary(opcode, x, y, ty)?),
            (Iadd, _, Some(delta)) => x.plus(delta, ty),
            (Iadd, Some(delta), _) => y.plus(delta, ty),
            (Isub, _, Some(delta)) => x.plus(delta.wrapping_neg(), ty),
            (Isub, ..) if x.base == y.base => {
                Self::from_constant(x.offset).plus(y.offset.wrapping_neg(), ty)
            }
            (Imul | Udiv, _, Some(1)) | (Band, _, Some(-1)) => x,
            (Bor | Bxor | Ishl | Ushr | Sshr, _, Some(0)) => x,
            (Imul, Some(1), _) | (Bor | Bxor, Some(0), _) | (Band, Some(-1), _) => y,
            (Imul | Band, Some(0), _) | (Imul | Band, _, Some(0)) => Self::from_constant(0),
            _ => return None,
        })
    }

    /// `value`, from at most `depth` levels of the instructions that compute it.
    pub fn trace(func: &Function, pointer: Type, value: Value, depth: u32) -> Self {
        let value = func.dfg.resolve_aliases(value);
        let known: &dyn Fn(Value) -> Self = &|arg| Self::trace(func, pointer, arg, depth - 1);
        let inst = func.dfg.value_def(value).inst().filter(|_| depth > 0);
        (inst.and_then(|inst| Self::derive(func, pointer, inst, known))).unwrap_or(Self::of(value))
    }
}
