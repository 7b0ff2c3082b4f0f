//! What is known of integers at a point: their range, and how pairs of them compare. That follows
//! from how each was computed, and from the branches on the way there.

use crate::ir::constant::{self, fold_binary, zero_extend};
use crate::ir::walk::resolved;
use alloc::vec::Vec;
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::condcodes::{CondCode, IntCC};
use cranelift_codegen::ir::{DataFlowGraph, Inst, InstructionData, Opcode, Value};

/// How many of the latest comparisons are remembered, and how far a condition is taken apart.
const RELATIONS: usize = 16;
const DEPTH: u32 = 3;

/// The least and the greatest that a value may be, as an unsigned number.
pub type Span = (u64, u64);

/// Stands for a value of which nothing is known, and for all that have more than 64 bits.
const ANY: Span = (0, u64::MAX);

/// A set of the five ways in which two integers can compare: equal, or one way round as signed
/// numbers and one way round as unsigned ones.
type Orders = u8;

fn orders(cond: IntCC) -> Orders {
    const EQUAL: Orders = 0b1;
    const SIGNED_LESS: Orders = 0b00110;
    const UNSIGNED_LESS: Orders = 0b01010;
    const ALL: Orders = 0b11111;
    match cond {
        IntCC::Equal => EQUAL,
        IntCC::NotEqual => ALL ^ EQUAL,
        IntCC::SignedLessThan => SIGNED_LESS,
        IntCC::SignedLessThanOrEqual => SIGNED_LESS | EQUAL,
        IntCC::SignedGreaterThan => ALL ^ SIGNED_LESS ^ EQUAL,
        IntCC::SignedGreaterThanOrEqual => ALL ^ SIGNED_LESS,
        IntCC::UnsignedLessThan => UNSIGNED_LESS,
        IntCC::UnsignedLessThanOrEqual => UNSIGNED_LESS | EQUAL,
        IntCC::UnsignedGreaterThan => ALL ^ UNSIGNED_LESS ^ EQUAL,
        IntCC::UnsignedGreaterThanOrEqual => ALL ^ UNSIGNED_LESS,
    }
}

pub struct Bounds {
    spans: SecondaryMap<Value, Span>,
    /// What the branches on the way have replaced in `spans`.
    undo: Vec<(Value, Span)>,
    relations: Vec<([Value; 2], IntCC)>,
}

impl Default for Bounds {
    fn default() -> Self {
        Self {
            spans: SecondaryMap::with_default(ANY),
            undo: Vec::new(),
            relations: Vec::new(),
        }
    }
}

/// All that was assumed up to some moment.
#[derive(Clone, Copy)]
pub struct Mark(usize, usize);

#[inline]
fn is_small_int(dfg: &DataFlowGraph, value: Value) -> bool {
    constant::is_small_int(dfg.value_type(value))
}

impl Bounds {
    pub fn reset(&mut self, dfg: &DataFlowGraph) {
        self.spans.clear();
        self.spans.resize(dfg.num_values());
        self.undo.clear();
        self.relations.clear();
    }

    pub fn mark(&self) -> Mark {
        Mark(self.undo.len(), self.relations.len())
    }

    /// Forgets what was assumed since `mark`.
    pub fn restore(&mut self, mark: Mark) {
        for (value, span) in self.undo.drain(mark.0..).rev() {
            self.spans[value] = span;
        }
        self.relations.truncate(mark.1);
    }

    #[inline]
    pub fn span(&self, dfg: &DataFlowGraph, value: Value) -> Span {
        let (low, high) = self.spans[value];
        (low, high.min(zero_extend(-1, dfg.value_type(value))))
    }

    /// Records what holds of `value` wherever it is used.
    pub fn define(&mut self, value: Value, span: Span) {
        self.spans[value] = span;
    }

    /// Records the range of the one result of `inst`, whose operands are no aliases.
    #[inline]
    pub fn derive(&mut self, dfg: &DataFlowGraph, inst: Inst, result: Value) {
        if is_small_int(dfg, result)
            && let Some(span) = self.span_of(dfg, inst, zero_extend(-1, dfg.value_type(result)))
        {
            self.spans[result] = span;
        }
    }

    fn span_of(&self, dfg: &DataFlowGraph, inst: Inst, most: u64) -> Option<Span> {
        use Opcode::*;
        let span = |value| is_small_int(dfg, value).then(|| self.span(dfg, value));
        let (low, high) = match dfg.insts[inst] {
            InstructionData::UnaryImm { imm, .. } => {
                (imm.bits() as u64 & most, imm.bits() as u64 & most)
            }
            InstructionData::Unary {
                opcode: Uextend | Ireduce,
                arg,
            } => span(arg)?,
            InstructionData::Unary {
                opcode: Sextend,
                arg,
            } => span(arg).filter(|x| x.1 <= zero_extend(-1, dfg.value_type(arg)) / 2)?,
            InstructionData::Unary {
                opcode: Clz | Ctz | Popcnt,
                ..
            } => (0, most.count_ones().into()),
            InstructionData::IntCompare { cond, args, .. } => self
                .decide(dfg, cond, args)
                .map_or((0, 1), |holds| (holds.into(), holds.into())),
            InstructionData::FloatCompare { .. } => (0, 1),
            InstructionData::Ternary {
                opcode: Select,
                args,
            } => union(span(args[1])?, span(args[2])?),
            InstructionData::Binary { opcode, args } => {
                let (x, y) = (span(args[0])?, span(args[1])?);
                let shift = (y.0 == y.1).then_some(y.0 as u32 & (most.count_ones() - 1));
                match opcode {
                    Iadd => (x.0.checked_add(y.0)?, x.1.checked_add(y.1)?),
                    Isub => (x.0.checked_sub(y.1)?, x.1.checked_sub(y.0)?),
                    Imul => (x.0.checked_mul(y.0)?, x.1.checked_mul(y.1)?),
                    Ishl => (x.0 << shift?, x.1.checked_mul(1 << shift?)?),
                    Ushr => shift.map_or((0, x.1), |shift| (x.0 >> shift, x.1 >> shift)),
                    Udiv => (x.0.checked_div(y.1)?, x.1 / y.0.max(1)),
                    Urem => (0, x.1.min(y.1.checked_sub(1)?)),
                    Band | Bor | Bxor if x.0 == x.1 && y.0 == y.1 => {
                        let bits =
                            fold_binary(opcode, x.0 as i64, y.0 as i64, dfg.value_type(args[0]))?
                                as u64
                                & most;
                        (bits, bits)
                    }
                    Band => (0, x.1.min(y.1)),
                    Bor => (
                        x.0.max(y.0),
                        u64::MAX.checked_shr((x.1 | y.1).leading_zeros())?,
                    ),
                    Umin => (x.0.min(y.0), x.1.min(y.1)),
                    Umax => (x.0.max(y.0), x.1.max(y.1)),
                    _ => return None,
                }
            }
            _ => return None,
        };
        // What may wrap may be anything.
        (high <= most).then_some((low, high))
    }

    /// Whether `value` is not zero here, if that is known.
    pub fn truth(&self, dfg: &DataFlowGraph, value: Value) -> Option<bool> {
        match self.spans[value] {
            (1.., _) => Some(true),
            (_, 0) => Some(false),
            _ => match dfg.insts[dfg.value_def(value).inst()?] {
                InstructionData::IntCompare { cond, args, .. } => self.decide(dfg, cond, args),
                _ => None,
            },
        }
    }

    fn decide(&self, dfg: &DataFlowGraph, cond: IntCC, [x, y]: [Value; 2]) -> Option<bool> {
        is_small_int(dfg, x).then_some(())?;
        let (a, b) = (self.span(dfg, x), self.span(dfg, y));
        let mut possible = 0;
        for (is_possible, cond) in [
            (a.0 < b.1, IntCC::UnsignedLessThan),
            (a.1 > b.0, IntCC::UnsignedGreaterThan),
            (a.0 <= b.1 && b.0 <= a.1, IntCC::Equal),
        ] {
            possible |= if is_possible { orders(cond) } else { 0 };
        }
        if a.1.max(b.1) <= zero_extend(-1, dfg.value_type(x)) / 2 {
            // With no sign, the two orders agree.
            possible &= !(orders(IntCC::SignedLessThan) ^ orders(IntCC::UnsignedLessThan));
        }
        for &(args, known) in self.relations.iter().rev().take(RELATIONS) {
            if args == [x, y] {
                possible &= orders(known);
            } else if args == [y, x] {
                possible &= orders(known.swap_args());
            }
        }
        match possible & orders(cond) {
            0 => Some(false),
            both => (both == possible).then_some(true),
        }
    }

    /// Assumes that `value` is not zero, or that it is.
    pub fn assume(&mut self, dfg: &DataFlowGraph, mut value: Value, mut is_true: bool) {
        for _ in 0..DEPTH {
            if !is_small_int(dfg, value) {
                return;
            }
            self.narrow(dfg, value, if is_true { (1, u64::MAX) } else { (0, 0) });
            match dfg.value_def(value).inst().map(|inst| dfg.insts[inst]) {
                Some(InstructionData::Unary {
                    opcode: Opcode::Uextend,
                    arg,
                }) => value = resolved(dfg, arg),
                Some(InstructionData::IntCompare { cond, args, .. })
                    if is_small_int(dfg, args[0]) =>
                {
                    let cond = if is_true { cond } else { cond.complement() };
                    let [x, y] = args.map(|arg| resolved(dfg, arg));
                    self.relations.push(([x, y], cond));
                    self.constrain(dfg, x, cond, self.span(dfg, y));
                    self.constrain(dfg, y, cond.swap_args(), self.span(dfg, x));
                    if self.spans[y] != (0, 0) || !matches!(cond, IntCC::Equal | IntCC::NotEqual) {
                        return;
                    }
                    (value, is_true) = (x, cond == IntCC::NotEqual);
                }
                _ => return,
            }
        }
    }

    fn constrain(&mut self, dfg: &DataFlowGraph, value: Value, cond: IntCC, other: Span) {
        let (low, high) = self.span(dfg, value);
        let has_no_sign = high.max(other.1) <= zero_extend(-1, dfg.value_type(value)) / 2;
        let span = match if has_no_sign { cond.unsigned() } else { cond } {
            IntCC::Equal => other,
            IntCC::NotEqual if other == (low, low) => (low.saturating_add(1), high),
            IntCC::NotEqual if other == (high, high) => (low, high.saturating_sub(1)),
            IntCC::UnsignedLessThan => (0, other.1.saturating_sub(1)),
            IntCC::UnsignedLessThanOrEqual => (0, other.1),
            IntCC::UnsignedGreaterThan => (other.0.saturating_add(1), high),
            IntCC::UnsignedGreaterThanOrEqual => (other.0, high),
            _ => return,
        };
        self.narrow(dfg, value, span);
    }

    /// Assumes that `value` is in `span`. In code that cannot run, that may contradict what is
    /// known, and is then ignored.
    pub fn narrow(&mut self, dfg: &DataFlowGraph, value: Value, span: Span) {
        let old = self.span(dfg, value);
        let new = (old.0.max(span.0), old.1.min(span.1));
        if new != old && new.0 <= new.1 {
            self.undo.push((value, old));
            self.spans[value] = new;
        }
    }
}

pub fn union(a: Span, b: Span) -> Span {
    (a.0.min(b.0), a.1.max(b.1))
}
