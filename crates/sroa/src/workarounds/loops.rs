//! The loops that have no fence in them, and that may be waiting for something.
//!
//! A loop does not wait if it is *counted*: each of its exits tests a variable that moves on every
//! way round, or something that the loop cannot change. `i < *len` is such a test, and `*flag` and
//! `*flag | (i > limit)` are not. In doubt, a loop waits.

use super::sites::Sites;
use crate::analysis::budget::Budget;
use crate::analysis::graph::{Edge, Graph, Node};
use crate::ir::constant::literal;
use crate::version::PLAIN_STORES_ARE_FENCES;
use alloc::vec::Vec;
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{Function, Inst, InstructionData, Opcode, Value, ValueDef};
use cranelift_codegen::packed_option::PackedOption;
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

#[derive(Clone, Copy)]
pub struct WaitingLoop {
    pub header: Node,
    /// It loads from an address that may be the same each time.
    pub rereads: bool,
}

#[derive(Default)]
pub struct Loops {
    pub waiting: Vec<WaitingLoop>,
    /// In loops with no counted exit, the loads that may read what one before them has.
    pub second_reads: Vec<Inst>,
    /// The blocks of the current loop, and the last header that each block was found under.
    body: Vec<Node>,
    headers: SecondaryMap<Node, PackedOption<Node>>,
    /// For the values of the current loop. All others never change.
    changes: SecondaryMap<Value, Change>,
    changed: Vec<Value>,
}

impl Loops {
    pub fn compute(&mut self, func: &Function, graph: &Graph, sites: &Sites) {
        self.waiting.clear();
        self.second_reads.clear();
        if !graph.has_cycles() {
            return;
        }
        self.headers.clear();
        let stores_fence = PLAIN_STORES_ARE_FENCES || func.dfg.alias_regions.len() == 0;
        let is_fenced = |node: Node| {
            let effects = sites.effects[node];
            effects.has_fence || (stores_fence && effects.last_store.is_some())
        };
        let mut budget = Budget::new(func);
        for header in graph.nodes() {
            if graph.entries_and_back_edges(header).1.is_empty() {
                continue;
            }
            let found = match self.find_body(graph, header, is_fenced, &mut budget) {
                Some(true) => self.classify(func, graph, header, &mut budget),
                Some(false) => Some(None),
                None => None,
            };
            let in_doubt = WaitingLoop {
                header,
                rereads: true,
            };
            self.waiting.extend(found.unwrap_or(Some(in_doubt)));
            for value in self.changed.drain(..) {
                self.changes[value] = Change::Never;
            }
        }
    }

    /// Walks back from the back edges. Tells whether it met no fence, if the budget lasts.
    fn find_body(
        &mut self,
        graph: &Graph,
        header: Node,
        is_fenced: impl Fn(Node) -> bool,
        budget: &mut Budget,
    ) -> Option<bool> {
        self.body.clear();
        self.body.push(header);
        self.headers[header] = header.into();
        let mut next = 0;
        while let Some(&node) = self.body.get(next) {
            next += 1;
            if is_fenced(node) {
                return Some(false);
            }
            budget.spend(graph.predecessors(node).len())?;
            for edge in graph.predecessors(node) {
                // Earlier blocks lead into an irreducible loop from the side.
                if edge.node > header && self.headers[edge.node] != header.into() {
                    self.headers[edge.node] = header.into();
                    self.body.push(edge.node);
                }
            }
        }
        self.body.sort_unstable();
        Some(true)
    }

    /// The loop, unless it is counted, if the budget lasts.
    fn classify(
        &mut self,
        func: &Function,
        graph: &Graph,
        header: Node,
        budget: &mut Budget,
    ) -> Option<Option<WaitingLoop>> {
        let (mut has_counted_exit, mut has_polled_exit) = (false, false);
        let mut reads = SmallVec::<[_; 8]>::new();
        // What a join gets then depends on memory, whatever its edges pass.
        let mut has_polled_branch = false;
        for index in 0..self.body.len() {
            let node = self.body[index];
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
                    reads.push((func.dfg.insts[inst].load_store_offset(), inst));
                }

                let is_polled = matches!(change, Change::Polled | Change::Either);
                let leaves = |edge: &Edge| self.headers[edge.node] != header.into();
                if matches!(opcode, Opcode::Trapz | Opcode::Trapnz)
                    || (opcode.is_branch() && graph.successors(node).iter().any(leaves))
                {
                    has_counted_exit |= change == Change::Counted;
                    has_polled_exit |= is_polled;
                }
                has_polled_branch |= opcode.is_branch() && is_polled;
            }
        }
        if !has_counted_exit {
            reads.sort_by_key(|read| read.0);
            let repeated = reads.windows(2).filter(|pair| pair[0].0 == pair[1].0);
            self.second_reads.extend(repeated.map(|pair| pair[1].1));
        }
        let rereads = !reads.is_empty();
        Some((has_polled_exit || !has_counted_exit).then_some(WaitingLoop { header, rereads }))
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
        let is_step = |step| match (literal(dfg, step), dfg.value_def(step)) {
            (Some(step), _) => step != 0,
            (_, ValueDef::Result(inst, _)) => {
                func.layout.inst_block(inst).and_then(|it| graph.node(it)) < Some(node)
            }
            (_, ValueDef::Param(block, _)) => graph.node(block) < Some(node),
            _ => false,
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
