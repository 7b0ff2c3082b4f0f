//! Whether a loop may be waiting for somebody else to write memory.
//!
//! An exit is *counted* if it tests a variable that moves on every way round, as `i < *len` does.
//! It is *polled* if memory alone may decide it, as with `*flag` and `*flag | (i > limit)`. In
//! doubt, an exit is polled.

use super::budget::Budget;
use super::graph::{Edge, Graph, Node};
use crate::ir::constant::literal;
use alloc::vec::Vec;
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{Function, Inst, InstructionData, Opcode, Value, ValueDef};
use smallvec::{SmallVec, smallvec};

/// How many instructions are followed from a back edge to its parameter.
const LONGEST_STEP: usize = 32;

/// Why a value differs from one iteration to the next.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Change {
    /// It does not.
    #[default]
    Never,
    /// Perhaps only because somebody else writes memory.
    Polled,
    /// It depends on a variable that moves on every way round.
    Counted,
    /// It joins a polled condition to a counted one.
    Either,
}

/// What one loop does.
pub struct Exits {
    pub has_counted_exit: bool,
    pub has_polled_exit: bool,
    /// The loads from an address that may be the same each time.
    pub reads: SmallVec<[Inst; 8]>,
}

#[derive(Default)]
pub struct Waiting {
    /// For the values of the current loop. All others never change.
    changes: SecondaryMap<Value, Change>,
    changed: Vec<Value>,
}

impl Waiting {
    /// Looks at the loop whose nodes are `body`, in order. Gives `None` if the budget runs out.
    pub fn classify(
        &mut self,
        func: &Function,
        graph: &Graph,
        body: &[Node],
        budget: &mut Budget,
    ) -> Option<Exits> {
        let (mut has_counted_exit, mut has_polled_exit) = (false, false);
        let mut reads = SmallVec::new();
        for value in self.changed.drain(..) {
            self.changes[value] = Change::Never;
        }
        // What a join gets then depends on memory, whatever its edges pass.
        let mut has_polled_branch = false;
        for &node in body {
            for (index, &param) in func.dfg.block_params(graph.block(node)).iter().enumerate() {
                budget.spend(graph.predecessors(node).len())?;
                let change = match self.param(func, graph, node, index) {
                    Change::Counted if has_polled_branch => Change::Either,
                    change => change,
                };
                self.set(param, change);
            }
            for inst in func.layout.block_insts(graph.block(node)) {
                budget.spend(1)?;
                let (opcode, change) = (func.dfg.insts[inst].opcode(), self.inst(func, inst));
                for &result in func.dfg.inst_results(inst) {
                    self.set(result, change);
                }
                if opcode.can_load() && change != Change::Counted {
                    reads.push(inst);
                }

                let is_polled = matches!(change, Change::Polled | Change::Either);
                let leaves = |edge: &Edge| body.binary_search(&edge.node).is_err();
                if matches!(opcode, Opcode::Trapz | Opcode::Trapnz)
                    || (opcode.is_branch() && graph.successors(node).iter().any(leaves))
                {
                    has_counted_exit |= change == Change::Counted;
                    has_polled_exit |= is_polled;
                }
                has_polled_branch |= opcode.is_branch() && is_polled;
            }
        }
        Some(Exits {
            has_counted_exit,
            has_polled_exit,
            reads,
        })
    }

    fn param(&self, func: &Function, graph: &Graph, node: Node, index: usize) -> Change {
        let (entries, back_edges) = graph.entries_and_back_edges(node);
        if !back_edges.is_empty() {
            return match self.moves(func, graph, node, index) {
                true => Change::Counted,
                false => Change::Polled,
            };
        }
        let incoming = entries
            .iter()
            .filter_map(|&edge| graph.argument(edge, index));
        incoming
            .map(|arg| self.of(func, arg))
            .fold(Change::Polled, Change::max)
    }

    fn inst(&self, func: &Function, inst: Inst) -> Change {
        let opcode = func.dfg.insts[inst].opcode();
        let mut operands = func
            .dfg
            .inst_args(inst)
            .iter()
            .map(|&arg| self.of(func, arg));
        let change = operands.clone().max().unwrap_or_default();
        let is_logic = matches!(
            opcode,
            Opcode::Band | Opcode::Bor | Opcode::Bxor | Opcode::Select
        );
        match change {
            Change::Never if opcode.can_load() => Change::Polled,
            Change::Counted if is_logic && operands.any(|it| it == Change::Polled) => {
                Change::Either
            }
            _ => change,
        }
    }

    /// Whether every back edge passes the parameter moved on: by a step that is known before the
    /// loop, or along a pointer.
    fn moves(&self, func: &Function, graph: &Graph, node: Node, index: usize) -> bool {
        use Opcode::*;
        let dfg = &func.dfg;
        let param = dfg.block_params(graph.block(node))[index];
        let is_step = |step| match literal(dfg, step) {
            Some(step) => step != 0,
            None => graph.definition(func, step) < Some(node),
        };
        // Each value must be the parameter, and have moved unless it says so.
        let mut open: SmallVec<[_; 8]> = smallvec![];
        let passed = |edges: &[Edge], index, has_moved| -> SmallVec<[_; 8]> {
            let edges = edges.iter().take(LONGEST_STEP);
            edges
                .map(|&edge| (graph.argument(edge, index), has_moved))
                .collect()
        };
        open.extend(passed(graph.entries_and_back_edges(node).1, index, false));
        for _ in 0..LONGEST_STEP {
            let (value, has_moved) = match open.pop() {
                Some((Some(value), has_moved)) => (dfg.resolve_aliases(value), has_moved),
                Some((None, _)) => return false,
                None => return true,
            };
            match dfg.value_def(value) {
                _ if value == param && has_moved => {}
                ValueDef::Param(block, index) => match graph.node(block) {
                    Some(join) if join > node => {
                        open.extend(passed(graph.predecessors(join), index, has_moved))
                    }
                    _ => return false,
                },
                ValueDef::Result(inst, _) => open.push(match dfg.insts[inst] {
                    InstructionData::Binary {
                        opcode: Iadd | Isub | Imul | Ishl | Ushr | Sshr | Udiv,
                        args: [x, step],
                    }
                    | InstructionData::Binary {
                        opcode: Iadd,
                        args: [step, x],
                    } if is_step(step) => (Some(x), true),
                    InstructionData::Load { arg, .. } => (Some(arg), true),
                    InstructionData::Unary {
                        opcode: Uextend | Sextend | Ireduce,
                        arg,
                    } => (Some(arg), has_moved),
                    _ => return false,
                }),
                ValueDef::Union(..) => return false,
            }
        }
        false
    }

    fn of(&self, func: &Function, value: Value) -> Change {
        self.changes[func.dfg.resolve_aliases(value)]
    }

    fn set(&mut self, value: Value, change: Change) {
        if change != Change::Never {
            self.changes[value] = change;
            self.changed.push(value);
        }
    }
}

/// Whether the condition of `branch` comes from a load of the loop whose address is known before it.
pub fn tests_one_place(func: &Function, graph: &Graph, body: &[Node], branch: Inst) -> bool {
    let dfg = &func.dfg;
    let is_inside = |block| {
        graph
            .node(block)
            .is_some_and(|it| body.binary_search(&it).is_ok())
    };
    let is_in_loop = |inst| func.layout.inst_block(inst).is_some_and(is_inside);
    let is_fixed = |mut address| {
        for _ in 0..LONGEST_STEP {
            address = match dfg.value_def(address) {
                ValueDef::Param(block, _) => return !is_inside(block),
                ValueDef::Result(inst, _) if is_in_loop(inst) => match *dfg.inst_args(inst) {
                    [] => return true,
                    [base, offset] if literal(dfg, offset).is_some() => base,
                    _ => return false,
                },
                _ => return true,
            };
        }
        false
    };
    // Each value is added once, and only so many are looked at.
    let mut values = SmallVec::<[Value; 16]>::from_slice(dfg.inst_args(branch));
    for next in 0..LONGEST_STEP {
        let Some(&value) = values.get(next) else {
            break;
        };
        let sources: SmallVec<[Value; 4]> = match dfg.value_def(value) {
            ValueDef::Result(inst, _) if is_in_loop(inst) => match dfg.insts[inst] {
                InstructionData::Load { arg, .. } if is_fixed(arg) => return true,
                _ => dfg.inst_args(inst).into(),
            },
            ValueDef::Param(block, index) if is_inside(block) => {
                let edges = graph
                    .node(block)
                    .map_or(&[][..], |it| graph.predecessors(it));
                edges
                    .iter()
                    .take(LONGEST_STEP)
                    .filter_map(|&edge| graph.argument(edge, index))
                    .collect()
            }
            _ => continue,
        };
        for source in sources {
            if !values.contains(&source) {
                values.push(source);
            }
        }
    }
    false
}
