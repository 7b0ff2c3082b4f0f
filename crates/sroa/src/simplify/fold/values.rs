//! The latest value of each kind, by which one that repeats is found.

use crate::analysis::dominators::Dominators;
use crate::analysis::graph::Node;
use crate::ir::number::{Number, Term};
use core::hash::{Hash, Hasher};
use cranelift_codegen::FxHashMap;
use cranelift_codegen::ir::{Function, InstructionData, Type, Value};

/// What makes two pure values equal.
#[derive(PartialEq, Eq)]
pub enum Key {
    /// The common ones, in two words that are quick to hash and to compare.
    Packed(u64, u64),
    Other(InstructionData, Type),
}

impl Key {
    #[inline]
    fn pack(kind: u8, detail: u8, ty: Type, first: u32, second: u64) -> Self {
        let head =
            u64::from(kind) << 56 | u64::from(detail) << 48 | u64::from(ty.index() as u16) << 32;
        Self::Packed(head | u64::from(first), second)
    }

    #[inline]
    pub fn sum(Number { base, offset }: Number, ty: Type) -> Self {
        let (term, index) = match base {
            Term::Zero => (0, 0),
            Term::Value(value) => (1, value.as_u32()),
            Term::Slot(slot) => (2, slot.as_u32()),
        };
        Self::pack(0, term, ty, index, offset as u64)
    }

    /// The operands must be no aliases.
    #[inline]
    pub fn operation(data: InstructionData, ty: Type) -> Self {
        let (kind, detail, [x, y]) = match data {
            InstructionData::Unary { arg, .. } => (1, 0, [arg, arg]),
            InstructionData::Binary { args, .. } => (2, 0, args),
            InstructionData::IntCompare { cond, args, .. } => (3, cond as u8, args),
            _ => return Self::Other(data, ty),
        };
        let second = (data.opcode() as u64) << 32 | u64::from(y.as_u32());
        Self::pack(kind, detail, ty, x.as_u32(), second)
    }
}

impl Hash for Key {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        match self {
            Self::Packed(first, second) => (first, second).hash(state),
            Self::Other(data, _) => Hash::hash(data, state),
        }
    }
}

#[derive(Default)]
pub struct Values {
    latest: FxHashMap<Key, (Value, Node, u32)>,
    /// How many calls the walk has passed.
    pub calls: u32,
}

impl Values {
    pub fn reset(&mut self, func: &Function) {
        // Clearing a table takes as long as it is large.
        if self.latest.capacity() > 1024 + 16 * func.dfg.num_values() {
            self.latest = FxHashMap::default();
        }
        self.latest.clear();
    }

    /// An equal value that can be used in `node`. If there is none, `result` is the latest.
    #[inline]
    pub fn find(
        &mut self,
        dominators: &Dominators,
        node: Node,
        key: Key,
        result: Value,
    ) -> Option<Value> {
        // Any other would have to be spilled to get past a call. Cranelift makes sums again.
        let calls = if matches!(key, Key::Packed(head, _) if head >> 56 == 0) {
            0
        } else {
            self.calls
        };
        let latest = self.latest.entry(key).or_insert((result, node, calls));
        if latest.0 != result && latest.2 == calls && dominators.dominates(latest.1, node) {
            return Some(latest.0);
        }
        *latest = (result, node, calls);
        None
    }
}
