//! What the scan makes of arithmetic, comparisons and `select`.

use super::access::Cause;
use super::fact::Fact;
use super::scan::Scan;
use super::table::{Fold, Mask};
use crate::analysis::graph::Node;
use crate::ir::constant::{compare, fold_binary, fold_unary, sign_extend, upper_bound};
use crate::ir::target::CERTAIN_ALIGN_SHIFT;
use cranelift_codegen::ir::condcodes::{CondCode, IntCC};
use cranelift_codegen::ir::{Inst, Opcode, StackSlot, Value, ValueDef};

/// No mask of more bits than a page has is taken for an alignment.
const LARGEST_MASK: i64 = 4095;

impl Scan<'_> {
    pub fn unary(&mut self, inst: Inst, opcode: Opcode, arg: Value) -> Fact {
        let dfg = &self.func.dfg;
        match (self.operand(arg), dfg.inst_results(inst)) {
            (Fact::Const(x), &[result]) => {
                fold_unary(opcode, x, dfg.value_type(arg), dfg.value_type(result))
                    .map_or(Fact::Unknown, Fact::Const)
            }
            (fact, _) => {
                self.escape(fact, inst, Cause::Number);
                Fact::Unknown
            }
        }
    }

    pub fn binary(&mut self, inst: Inst, opcode: Opcode, args: [Value; 2]) -> Fact {
        let (x, y) = (self.operand(args[0]), self.operand(args[1]));
        let pointer = self.setting.target.pointer;
        if let (Fact::Const(x), Fact::Const(y)) = (x, y) {
            let ty = self.func.dfg.value_type(args[0]);
            return fold_binary(opcode, x, y, ty).map_or(Fact::Unknown, Fact::Const);
        }
        match (opcode, x.slot(), y.slot()) {
            (_, None, None) => return Fact::Unknown,
            (Opcode::Iadd, Some(slot), None) => return self.index(slot, x, y, args[1]),
            (Opcode::Iadd, None, Some(slot)) => return self.index(slot, y, x, args[0]),
            (Opcode::Isub, Some(slot), None) => {
                if let Fact::Const(delta) = y {
                    return x.plus(delta.wrapping_neg(), pointer);
                }
                self.uses.leads.unknowns.push((slot, args[1]));
                return Fact::anywhere_in(slot);
            }
            (Opcode::Isub, a, b) if a == b => {
                let (Fact::Exact(_, x), Fact::Exact(_, y)) = (x, y) else {
                    return Fact::Unknown;
                };
                return self.fold(inst, sign_extend(x.wrapping_sub(y), pointer));
            }
            (Opcode::Band, ..) => {
                if let (Fact::Exact(slot, offset), Fact::Const(bits)) = (x, y)
                    && let Some(data) = self.func.sized_stack_slots.get(slot)
                {
                    // Cranelift aligns no slot further than it aligns the frame.
                    if (0..1 << data.align_shift.min(CERTAIN_ALIGN_SHIFT)).contains(&bits) {
                        return self.fold(inst, offset & bits);
                    }
                    if (1..=LARGEST_MASK).contains(&bits) && bits & (bits + 1) == 0 {
                        self.uses.leads.masks.push(Mask {
                            inst,
                            slot,
                            offset,
                            bits,
                        });
                    }
                }
            }
            _ => {}
        }
        self.escape(x, inst, Cause::Number);
        self.escape(y, inst, Cause::Number);
        Fact::Unknown
    }

    fn index(&mut self, slot: StackSlot, address: Fact, index: Fact, value: Value) -> Fact {
        if let Fact::Const(delta) = index {
            return address.plus(delta, self.setting.target.pointer);
        }
        self.uses.leads.unknowns.push((slot, value));
        match upper_bound(&self.func.dfg, value) {
            Some(bound) => address.plus_range(0, bound),
            None => Fact::anywhere_in(slot),
        }
    }

    pub fn compare(&mut self, inst: Inst, mut cond: IntCC, args: [Value; 2]) -> Fact {
        let (mut x, mut y) = (self.operand(args[0]), self.operand(args[1]));
        if x.slot().is_none() {
            if y.slot().is_none() {
                return Fact::Unknown;
            }
            (x, y, cond) = (y, x, cond.swap_args());
        }
        let equality = matches!(cond, IntCC::Equal | IntCC::NotEqual);
        // Two numbers that compare as the addresses do.
        let stand_ins = match (x, y) {
            _ if cond.unsigned() != cond => None,
            (Fact::Exact(a, i), Fact::Exact(b, j)) if a == b => {
                (equality || self.points_into(x, 1) && self.points_into(y, 1)).then_some((i, j))
            }
            (_, Fact::Exact(..)) if x.slot() != y.slot() => {
                (equality && self.points_into(x, 0) && self.points_into(y, 0)).then_some((1, 0))
            }
            (_, Fact::Const(0)) => self.points_into(x, 1).then_some((1, 0)),
            _ => None,
        };
        if let Some((i, j)) = stand_ins {
            if let (Some(a), Some(b)) = (x.slot(), y.slot())
                && a != b
            {
                self.uses.leads.distinct.extend([a, b]);
            }
            return self.fold(inst, compare(cond, i, j).into());
        }
        if equality && y == Fact::Const(0) {
            self.test_for_null(inst, x);
        } else if x.slot() != y.slot() {
            // Unfolding the choice would let the comparison fold.
            let cause = if args.iter().any(|&arg| self.may_be_choice(arg)) {
                Cause::Chosen
            } else {
                Cause::Number
            };
            self.escape(x, inst, cause);
            self.escape(y, inst, cause);
        }
        Fact::Unknown
    }

    fn may_be_choice(&self, value: Value) -> bool {
        match self.func.dfg.value_def(value) {
            ValueDef::Result(inst, _) => self.func.dfg.insts[inst].opcode() == Opcode::Select,
            ValueDef::Param(block, _) => block != self.graph.block(Node::default()),
            ValueDef::Union(..) => false,
        }
    }

    /// This tells nobody where the slot is, unless the offset may be the negation of another
    /// pointer: then it compares the two.
    pub fn test_for_null(&mut self, inst: Inst, fact: Fact) {
        if let Some(slot) = fact.slot() {
            self.uses.slots[slot].is_tested = true;
        }
        if fact.slot().map(Fact::anywhere_in) == Some(fact) {
            self.escape(fact, inst, Cause::Number);
        }
    }

    /// Whether `fact` is a fixed address in a real slot, or less than `slack` past its end.
    fn points_into(&self, fact: Fact, slack: i64) -> bool {
        let Fact::Exact(slot, offset) = fact else {
            return false;
        };
        let data = self.func.sized_stack_slots.get(slot);
        data.is_some_and(|data| (0..i64::from(data.size) + slack).contains(&offset))
    }

    fn fold(&mut self, inst: Inst, result: i64) -> Fact {
        self.uses.leads.folds.push(Fold::Result(inst, result));
        Fact::Const(result)
    }

    /// Whether the condition holds, if that is known.
    pub fn condition(&mut self, inst: Inst, value: Value) -> Option<bool> {
        match self.operand(value) {
            Fact::Const(bits) => Some(bits != 0),
            fact if self.points_into(fact, 1) => {
                self.uses.leads.folds.push(Fold::Condition(inst));
                Some(true)
            }
            fact => {
                self.test_for_null(inst, fact);
                None
            }
        }
    }

    pub fn select(&mut self, inst: Inst, args: [Value; 3]) -> Fact {
        let condition = self.condition(inst, args[0]);
        let (x, y) = (self.operand(args[1]), self.operand(args[2]));
        let fact = match condition {
            Some(true) => x.meet(x),
            Some(false) => y.meet(y),
            None => x.meet(y),
        };
        if condition.is_none() && !matches!(fact, Fact::Exact(..)) {
            if matches!(x, Fact::Exact(..)) || matches!(y, Fact::Exact(..)) {
                self.uses
                    .leads
                    .choices
                    .push(self.func.dfg.first_result(inst));
            }
            if fact.slot().is_none() {
                self.escape(x, inst, Cause::Chosen);
                self.escape(y, inst, Cause::Chosen);
            }
        }
        fact
    }
}
