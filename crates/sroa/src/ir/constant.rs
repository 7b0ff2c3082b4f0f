//! Arithmetic on integers of at most 64 bits, which are kept sign-extended.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{
    DataFlowGraph, FuncRef, GlobalValue, Inst, InstructionData, Opcode, Type, Value, types,
};

/// What some read-only data holds.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Constant {
    /// These bytes, and then zeros.
    Bytes([u8; 16]),
    /// The address of other data, plus an offset.
    Data(GlobalValue, i64),
    /// The address of a function.
    Function(FuncRef),
}

/// The bits of an `i64` that `ty` does not have.
#[inline]
fn spare_bits(ty: Type) -> u32 {
    match ty {
        // `Type::bits` takes several times as long.
        types::I64 => 0,
        types::I32 => 32,
        types::I8 => 56,
        _ => 64 - ty.bits().min(64),
    }
}

#[inline]
pub fn sign_extend(bits: i64, ty: Type) -> i64 {
    (bits << spare_bits(ty)) >> spare_bits(ty)
}

#[inline]
pub fn zero_extend(bits: i64, ty: Type) -> u64 {
    bits as u64 & (u64::MAX >> spare_bits(ty))
}

/// Whether `ty` is an integer of at most 64 bits.
#[inline]
pub fn is_small_int(ty: Type) -> bool {
    matches!(ty, types::I8 | types::I16 | types::I32 | types::I64)
}

/// The result, of type `to`, of an operation on a constant of type `from`.
pub fn fold_unary(opcode: Opcode, x: i64, from: Type, to: Type) -> Option<i64> {
    let bits = match opcode {
        Opcode::Sextend | Opcode::Ireduce => x,
        Opcode::Uextend => zero_extend(x, from) as i64,
        Opcode::Ineg => x.wrapping_neg(),
        Opcode::Bnot => !x,
        Opcode::Bmask => -i64::from(x != 0),
        Opcode::Popcnt => zero_extend(x, from).count_ones().into(),
        Opcode::Ctz => x.trailing_zeros().min(from.bits()).into(),
        Opcode::Clz => (zero_extend(x, from).leading_zeros() + from.bits() - 64).into(),
        _ => return None,
    };
    (to.bits() <= 64).then(|| sign_extend(bits, to))
}

/// The result of an operation on two constants, the first of type `ty`.
pub fn fold_binary(opcode: Opcode, x: i64, y: i64, ty: Type) -> Option<i64> {
    let shift = y as u32 & (ty.bits() - 1);
    let bits = match opcode {
        Opcode::Iadd => x.wrapping_add(y),
        Opcode::Isub => x.wrapping_sub(y),
        Opcode::Imul => x.wrapping_mul(y),
        Opcode::Band => x & y,
        Opcode::Bor => x | y,
        Opcode::Bxor => x ^ y,
        Opcode::Ishl => x << shift,
        Opcode::Sshr => x >> shift,
        Opcode::Ushr => (zero_extend(x, ty) >> shift) as i64,
        Opcode::Smin => x.min(y),
        Opcode::Smax => x.max(y),
        Opcode::Umin => (x as u64).min(y as u64) as i64,
        Opcode::Umax => (x as u64).max(y as u64) as i64,
        Opcode::Udiv => zero_extend(x, ty).checked_div(zero_extend(y, ty))? as i64,
        Opcode::Urem => zero_extend(x, ty).checked_rem(zero_extend(y, ty))? as i64,
        _ => return None,
    };
    Some(sign_extend(bits, ty))
}

/// Sign extension keeps both the signed and the unsigned order.
pub fn compare(cond: IntCC, x: i64, y: i64) -> bool {
    match cond {
        IntCC::Equal => x == y,
        IntCC::NotEqual => x != y,
        IntCC::SignedLessThan => x < y,
        IntCC::SignedLessThanOrEqual => x <= y,
        IntCC::SignedGreaterThan => x > y,
        IntCC::SignedGreaterThanOrEqual => x >= y,
        IntCC::UnsignedLessThan => (x as u64) < y as u64,
        IntCC::UnsignedLessThanOrEqual => x as u64 <= y as u64,
        IntCC::UnsignedGreaterThan => x as u64 > y as u64,
        IntCC::UnsignedGreaterThanOrEqual => x as u64 >= y as u64,
    }
}

/// The one result of `inst`, if it follows from the operands that are `known`.
#[inline]
pub fn fold_inst(
    dfg: &DataFlowGraph,
    inst: Inst,
    known: impl Fn(Value) -> Option<i64>,
) -> Option<i64> {
    let ty = || match *dfg.inst_results(inst) {
        [result] => Some(dfg.value_type(result)),
        _ => None,
    };
    match dfg.insts[inst] {
        InstructionData::UnaryImm {
            opcode: Opcode::Iconst,
            imm,
        } => Some(sign_extend(imm.bits(), ty()?)),
        InstructionData::Unary { opcode, arg } => {
            fold_unary(opcode, known(arg)?, dfg.value_type(arg), ty()?)
        }
        InstructionData::Binary { opcode, args } => {
            let y = known(args[1])?;
            fold_binary(opcode, known(args[0])?, y, dfg.value_type(args[0]))
        }
        InstructionData::IntCompare { cond, args, .. } => {
            let y = known(args[1])?;
            Some(compare(cond, known(args[0])?, y).into())
        }
        InstructionData::Ternary {
            opcode: Opcode::Select,
            args,
        } => known(args[if known(args[0])? != 0 { 1 } else { 2 }]),
        _ => None,
    }
}

/// Which of its destinations a branch takes, if that follows from the operands that are `known`.
pub fn taken_edge(
    dfg: &DataFlowGraph,
    branch: Inst,
    known: impl Fn(Value) -> Option<i64>,
) -> Option<usize> {
    match dfg.insts[branch] {
        InstructionData::Jump { .. } => Some(0),
        InstructionData::Brif { arg, .. } => Some(usize::from(known(arg)? == 0)),
        InstructionData::BranchTable { arg, table, .. } => {
            // The default comes first.
            let index = known(arg)? as u32 as usize;
            Some(if index < dfg.jump_tables[table].as_slice().len() {
                index + 1
            } else {
                0
            })
        }
        _ => None,
    }
}

/// The constant that `value` is, looking through at most `depth` instructions.
pub fn evaluate(dfg: &DataFlowGraph, value: Value, depth: u32) -> Option<i64> {
    let depth = depth.checked_sub(1)?;
    let known: &dyn Fn(Value) -> Option<i64> = &|arg| evaluate(dfg, arg, depth);
    fold_inst(dfg, dfg.value_def(value).inst()?, known)
}

/// The operand of the `iconst` that defines `value`.
#[inline]
pub fn literal(dfg: &DataFlowGraph, value: Value) -> Option<i64> {
    match dfg.insts[dfg.value_def(value).inst()?] {
        InstructionData::UnaryImm {
            opcode: Opcode::Iconst,
            imm,
        } => Some(sign_extend(imm.bits(), dfg.value_type(value))),
        _ => None,
    }
}

/// A bound on the unsigned `value`, from the few instructions that scale or mask an index.
pub fn upper_bound(dfg: &DataFlowGraph, mut value: Value) -> Option<i64> {
    const DEPTH: u32 = 4;
    let mut scale = 1u64;
    let mut best = u64::MAX;
    for _ in 0..DEPTH {
        let ty = dfg.value_type(value);
        let mut limit = |bound: u64| best = best.min(bound.saturating_mul(scale));
        limit(zero_extend(-1, ty));
        let Some(inst) = dfg.value_def(value).inst() else {
            break;
        };
        let data = dfg.insts[inst];
        let operand = match data {
            InstructionData::Binary { args, .. } => evaluate(dfg, args[1], 2)
                .filter(|_| ty.bits() <= 64)
                .map(|bits| zero_extend(bits, ty)),
            _ => None,
        };
        // A product that wraps is smaller than the true one, so the bound still holds.
        match (data.opcode(), operand) {
            (Opcode::Uextend, _) => {}
            (Opcode::Imul, Some(factor)) => scale = scale.saturating_mul(factor),
            (Opcode::Ishl, Some(shift)) => {
                scale = scale.saturating_mul(1 << (shift & u64::from(ty.bits() - 1)));
            }
            (opcode, operand) => {
                match (opcode, operand) {
                    (Opcode::Band | Opcode::Umin, Some(mask)) => limit(mask),
                    (Opcode::Urem, Some(divisor)) => limit(divisor.saturating_sub(1)),
                    (Opcode::Ushr, Some(shift)) => {
                        limit(zero_extend(-1, ty) >> (shift & u64::from(ty.bits() - 1)));
                    }
                    (Opcode::Uload8, _) => limit(u8::MAX.into()),
                    (Opcode::Icmp | Opcode::Fcmp, _) => limit(1),
                    _ => {}
                }
                break;
            }
        }
        value = dfg.inst_args(inst)[0];
    }
    i64::try_from(best).ok()
}
