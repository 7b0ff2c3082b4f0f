//! What is known of a value: a constant, an address in a slot, or nothing.

use crate::ir::constant::sign_extend;
use cranelift_codegen::ir::{StackSlot, Type};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Fact {
    /// The scan has not defined the value, so it is an alias, or new, or of no interest.
    #[default]
    Unseen,
    Unknown,
    /// An integer of at most 64 bits, sign-extended.
    Const(i64),
    /// A fixed offset from the start of a slot.
    Exact(StackSlot, i64),
    /// An offset from the start of a slot between two bounds, both included.
    Within(StackSlot, i32, i32),
    /// The result of a load.
    Loaded {
        /// Its place among the accesses, if it is at a fixed place in a slot.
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

    pub fn constant(self) -> Option<i64> {
        match self {
            Self::Const(bits) => Some(bits),
            _ => None,
        }
    }

    #[inline]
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
            Self::Exact(..) if delta == 0 => self,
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
