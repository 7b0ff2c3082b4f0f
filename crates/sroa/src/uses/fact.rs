//! What is known of a value: a constant, an address in a slot, or nothing.

use cranelift_codegen::ir::{DataFlowGraph, InstructionData, Opcode, StackSlot, Type, Value};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Fact {
    #[default]
    Unknown,
    /// An integer of at most 64 bits, sign-extended.
    Const(i64),
    /// A fixed offset from the start of a slot.
    Exact(StackSlot, i64),
    /// An offset from the start of a slot between two bounds, both included.
    Within(StackSlot, i32, i32),
    /// The result of a load.
    Loaded {
        /// Its place among the accesses, if it is a plain load from a slot.
        access: u32,
        role: Role,
    },
}

/// What the uses of a loaded value do with it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    Unused,
    /// They only store it, which is how frontends copy small structs.
    Moved,
    Computed,
}

impl Fact {
    pub fn anywhere_in(slot: StackSlot) -> Self {
        Self::Within(slot, i32::MIN, i32::MAX)
    }

    pub fn slot(self) -> Option<StackSlot> {
        match self {
            Self::Exact(slot, _) | Self::Within(slot, ..) => Some(slot),
            _ => None,
        }
    }

    /// The least and the greatest offset of an address.
    pub fn bounds(self) -> (i64, i64) {
        match self {
            Self::Exact(_, offset) => (offset, offset),
            Self::Within(_, low, high) if low != i32::MIN => (low.into(), high.into()),
            _ => (i64::MIN, i64::MAX),
        }
    }

    fn between(slot: StackSlot, low: i64, high: i64) -> Self {
        // Bounds stay far from where 32-bit pointers wrap.
        const LIMIT: i64 = 1 << 30;
        if low > -LIMIT && high < LIMIT {
            Self::Within(slot, low as i32, high as i32)
        } else {
            Self::anywhere_in(slot)
        }
    }

    /// This address plus a constant.
    pub fn plus(self, delta: i64, pointer: Type) -> Self {
        match self {
            Self::Exact(slot, offset) => {
                Self::Exact(slot, sign_extend(offset.wrapping_add(delta), pointer))
            }
            _ => self.plus_range(delta, delta),
        }
    }

    /// This address plus something in `low..=high`.
    pub fn plus_range(self, low: i64, high: i64) -> Self {
        let (least, greatest) = self.bounds();
        match (
            self.slot(),
            least.checked_add(low),
            greatest.checked_add(high),
        ) {
            (None, ..) => Self::Unknown,
            (Some(slot), Some(low), Some(high)) if least != i64::MIN => {
                Self::between(slot, low, high)
            }
            (Some(slot), ..) => Self::anywhere_in(slot),
        }
    }

    /// What holds of a value that is either `self` or `other`.
    pub fn meet(self, other: Self) -> Self {
        match (self, self.slot()) {
            (Self::Const(_) | Self::Exact(..), _) if self == other => self,
            (_, Some(slot)) if other.slot() == Some(slot) => {
                let (a, b) = (self.bounds(), other.bounds());
                Self::between(slot, a.0.min(b.0), a.1.max(b.1))
            }
            _ => Self::Unknown,
        }
    }
}

pub fn sign_extend(bits: i64, ty: Type) -> i64 {
    let spare = 64 - ty.bits().min(64);
    (bits << spare) >> spare
}

pub fn zero_extend(bits: i64, ty: Type) -> u64 {
    bits as u64 & (u64::MAX >> (64 - ty.bits().min(64)))
}

/// The result, of type `to`, of an operation on a constant of type `from`.
pub fn fold_unary(opcode: Opcode, x: i64, from: Type, to: Type) -> Option<i64> {
    let bits = match opcode {
        Opcode::Sextend | Opcode::Ireduce => x,
        Opcode::Uextend => zero_extend(x, from) as i64,
        Opcode::Ineg => x.wrapping_neg(),
        Opcode::Bnot => !x,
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
        Opcode::Udiv => zero_extend(x, ty).checked_div(zero_extend(y, ty))? as i64,
        Opcode::Urem => zero_extend(x, ty).checked_rem(zero_extend(y, ty))? as i64,
        _ => return None,
    };
    Some(sign_extend(bits, ty))
}

/// The constant that `value` is, looking through at most `depth` instructions.
pub fn evaluate(dfg: &DataFlowGraph, value: Value, depth: u32) -> Option<i64> {
    let ty = dfg.value_type(value);
    let depth = depth.checked_sub(1)?;
    match dfg.insts[dfg.value_def(value).inst()?] {
        InstructionData::UnaryImm { imm, .. } => Some(sign_extend(imm.bits(), ty)),
        InstructionData::Unary { opcode, arg } => {
            fold_unary(opcode, evaluate(dfg, arg, depth)?, dfg.value_type(arg), ty)
        }
        InstructionData::Binary { opcode, args } => {
            let (x, y) = (
                evaluate(dfg, args[0], depth)?,
                evaluate(dfg, args[1], depth)?,
            );
            fold_binary(opcode, x, y, dfg.value_type(args[0]))
        }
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
