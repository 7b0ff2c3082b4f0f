//! Which loops are certain to end.
//!
//! A run that never ends has a first block, in reverse postorder, to which it keeps coming back.
//! From some time on it does so only by back edges, and all values of earlier blocks stay as they
//! are. That cannot be if the one back edge steps a counter, behind a test that the counter must
//! come to fail.

use super::dominators::Dominators;
use super::graph::{Edge, Graph, Node};
use crate::ir::address::split_offset;
use crate::ir::constant::{compare, is_small_int, literal, sign_extend};
use core::iter::successors;
use cranelift_codegen::ir::condcodes::{CondCode, IntCC};
use cranelift_codegen::ir::{Function, InstructionData, Value, ValueDef};

/// How many dominators of a back edge are searched for its test.
const MAX_TESTS: usize = 8;

/// A value, or zero for `None`, plus a constant.
type Sum = (Option<Value>, i64);

/// The blocks with back edges that may be taken for ever.
pub fn endless_loops(
    func: &Function,
    graph: &Graph,
    dominators: &Dominators,
) -> impl Iterator<Item = Node> {
    graph.nodes().filter(move |&head| {
        let (entries, back) = match graph.entries_and_back_edges(head) {
            (_, []) => return false,
            (entries, &[back]) => (entries, back),
            _ => return true,
        };
        let cycle = Loop {
            func,
            graph,
            head,
            entries,
            back,
        };
        let inside = successors(Some(back.node), |&node| Some(dominators.parent(node)))
            .take_while(|&node| node > head)
            .take(MAX_TESTS);
        let tests = inside.filter_map(|node| match graph.predecessors(node) {
            &[edge] => Some(edge),
            _ => None,
        });
        !tests.chain([back]).any(|test| cycle.ends_at(test))
    })
}

struct Loop<'a> {
    func: &'a Function,
    graph: &'a Graph,
    head: Node,
    entries: &'a [Edge],
    back: Edge,
}

impl Loop<'_> {
    /// Whether some trip cannot take `test`, an edge that each trip must take.
    fn ends_at(&self, test: Edge) -> bool {
        let dfg = &self.func.dfg;
        let InstructionData::Brif { arg, .. } = dfg.insts[self.graph.terminator(test.node)] else {
            return false;
        };
        let (cond, x, y) = match dfg.value_def(arg).inst().map(|inst| dfg.insts[inst]) {
            Some(InstructionData::IntCompare { cond, args, .. }) => {
                (cond, self.sum(args[0]), self.sum(args[1]))
            }
            _ => (IntCC::NotEqual, self.sum(arg), (None, 0)),
        };
        let cond = match test.position {
            0 => cond,
            _ => cond.complement(),
        };
        self.must_fail(cond, x, y)
            .or_else(|| self.must_fail(cond.swap_args(), y, x))
            .is_some()
    }

    /// Gives `Some` if `tested` is a counter, for which `cond` cannot hold on every trip.
    fn must_fail(&self, cond: IntCC, tested: Sum, bound: Sum) -> Option<()> {
        use IntCC::*;
        let (dfg, counter) = (&self.func.dfg, tested.0?);
        let (ty, ValueDef::Param(block, index)) = (dfg.value_type(counter), dfg.value_def(counter))
        else {
            return None;
        };
        let is_counter = block == self.graph.block(self.head) && is_small_int(ty);
        (is_counter && bound.0.is_none_or(|value| self.is_fixed(value))).then_some(())?;
        let (next, step) = self.sum(self.graph.argument(self.back, index)?);
        let step = sign_extend(step, ty);
        (next == Some(counter) && step != 0).then_some(())?;
        // As it wraps round, the counter takes every value that has its bits under this mask.
        let kept = (step & step.wrapping_neg()).wrapping_sub(1);
        let meets_bound = |&entry: &Edge| {
            let start = self.graph.argument(entry, index).map(|arg| self.sum(arg));
            start.is_some_and(|(base, offset)| {
                base == bound.0 && offset.wrapping_add(tested.1).wrapping_sub(bound.1) & kept == 0
            })
        };
        let is_strict = !compare(cond, 0, 0);
        if is_strict && (kept == 0 || self.entries.iter().all(meets_bound)) {
            return Some(());
        }
        // It also comes that near to each end of its type.
        let greatest = i64::MAX >> (64 - ty.bits());
        let extreme = match cond {
            UnsignedLessThan | UnsignedLessThanOrEqual => !kept,
            UnsignedGreaterThan | UnsignedGreaterThanOrEqual => kept,
            SignedLessThan | SignedLessThanOrEqual => greatest - kept,
            SignedGreaterThan | SignedGreaterThanOrEqual => !greatest + kept,
            Equal | NotEqual => return None,
        };
        (bound.0.is_none() && !compare(cond, extreme, sign_extend(bound.1, ty))).then_some(())
    }

    fn sum(&self, value: Value) -> Sum {
        let (base, offset) = split_offset(&self.func.dfg, value);
        match literal(&self.func.dfg, base) {
            Some(bits) => (None, bits.wrapping_add(offset)),
            None => (Some(base), offset),
        }
    }

    fn is_fixed(&self, value: Value) -> bool {
        (self.graph.definition(self.func, value)).is_some_and(|node| node < self.head)
    }
}
