//! A small loop whose trips can be counted is replaced by a copy of its body for each trip. Its
//! indices are then constants, so the slots that it indexed can be promoted.
//!
//! ```text
//! block1(v2: i64):   ; from 0
//!     v3 = iadd v1, v2   ; v1 is ss0            istore8 v0, v1
//!     istore8 v0, v3                     =>     istore8 v0, v1+1
//!     v4 = iadd v2, 1                           jump block2
//!     v5 = icmp ult v4, 2
//!     brif v5, block1(v4), block2
//! ```
//!
//! The loop is first run on what is known of its values. A branch that this decides becomes a jump
//! in that trip's copy, and any other stays a branch, so each path does what it did. The run stops
//! at a limit on trips and on size, and a function may grow only so much.

use super::duplicate::{Duplicator, block_like, may_duplicate};
use crate::analysis::cache::{Cache, Changed};
use crate::analysis::graph::{Edge, Graph, Node};
use crate::analysis::uses::access::SlotUse;
use crate::analysis::uses::table::Setting;
use crate::ir::constant::taken_edge;
use crate::ir::libc::is_watched;
use crate::ir::number::{Number, Term};
use crate::ir::target::Target;
use crate::ir::walk::{insts, resolved};
use crate::report::Transform;
use crate::slots::context::Context;
use alloc::vec::Vec;
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::entity::{EntitySet, SecondaryMap};
use cranelift_codegen::ir::{
    Block, BlockArg, Function, Inst, InstBuilder, InstructionData, Opcode, Value,
};
use cranelift_codegen::packed_option::PackedOption;
use smallvec::SmallVec;

const MAX_TRIPS: usize = 64;
/// The instructions that are copied for one loop, of which most will fold.
const MAX_COPIED: u32 = 1500;
/// So many arguments of a branch count as one of them.
const ARGUMENTS_PER_INST: u32 = 4;
/// The instructions that do not fold: for a loop that indexes a slot, and for any other.
const MAX_LEFT_FOR_SLOTS: u32 = 160;
const MAX_LEFT: u32 = 40;
/// What all loops of a function may leave, beside a quarter of its size.
const ALLOWANCE: u32 = 600;
/// How many instructions are looked through for a value from before the loop.
const DEPTH: u32 = 3;

/// A block in one trip, and the edge by which it is left if that is certain.
#[derive(Clone, Copy)]
struct Visit {
    node: Node,
    edge: Option<u32>,
}

/// A loop that is to be unrolled. Each trip starts with a visit of its header.
struct Unrolling {
    entry: Edge,
    body: Vec<Node>,
    visits: Vec<Visit>,
}

/// What the trips so far take, in instructions.
#[derive(Default)]
struct Size {
    copied: u32,
    left: u32,
    indexes_slot: bool,
}

#[derive(Default)]
pub struct Unroller {
    /// Also unroll the smallest loops that index no slot.
    is_eager: bool,
    /// The values of the loop, in the current trip.
    numbers: SecondaryMap<Value, Option<Number>>,
    in_loop: EntitySet<Node>,
    /// The edges that the current trip may take, with their targets.
    taken: Vec<(Node, Edge)>,
    copies: SecondaryMap<Block, PackedOption<Block>>,
    duplicator: Duplicator,
}

impl Unroller {
    /// `spent` is what the loops of this function have left so far.
    pub fn run(&mut self, cx: &mut Context, is_eager: bool, spent: &mut u32) -> Changed {
        self.is_eager = is_eager;
        let Setting {
            target, options, ..
        } = cx.setting;
        let func = &mut *cx.func;
        if options.promote_only
            || !cx.cache.graph(func).has_cycles()
            || !self.is_eager && !has_indexed_slot(func, cx.cache, cx.setting)
        {
            return Changed::Nothing;
        }
        let flow = cx.cache.flow(func);
        let allowance = ALLOWANCE + func.dfg.num_insts() as u32 / 4;
        let mut chosen = Vec::new();
        self.numbers.clear();
        self.in_loop.clear();
        let is_warm = |body: &Vec<Node>| !flow.frequencies.is_cold(body[0]);
        for body in flow
            .frequencies
            .innermost_loops(flow.graph)
            .into_iter()
            .filter(is_warm)
        {
            self.in_loop.extend(body.iter().copied());
            let counted = self.count(func, target, flow.graph, &body);
            for &node in &body {
                self.in_loop.remove(node);
                self.forget(func, flow.graph.block(node));
            }
            if let Some((visits, size)) = counted
                && self.is_worthwhile(&size)
                && *spent + size.left <= allowance
                && may_duplicate(func, options)
                && cx.limit.take()
            {
                *spent += size.left + size.copied / 8;
                chosen.push(Unrolling {
                    entry: flow.graph.predecessors(body[0])[0],
                    body,
                    visits,
                });
            }
        }
        if chosen.is_empty() {
            return Changed::Nothing;
        }
        let graph = flow.graph;
        cx.edges.begin(func, graph);
        let blocks = chosen
            .iter()
            .flat_map(|it| it.body.iter().map(|&node| (node, it.body[0])));
        self.duplicator
            .prepare(func, target, graph, cx.edges, blocks);
        // The last first, since an edge into a loop may be part of the loop before it.
        for unrolling in chosen.iter().rev() {
            cx.report.stats.record(Transform::Unroll);
            let first = self.copy(func, graph, unrolling);
            cx.edges.edit(func, graph, unrolling.entry, |call, pool| {
                call.set_block(first, pool)
            });
            for &node in &unrolling.body {
                func.layout.remove_block_and_insts(graph.block(node));
            }
        }
        Changed::Graph
    }

    fn is_worthwhile(&self, size: &Size) -> bool {
        size.indexes_slot || self.is_eager && size.left <= MAX_LEFT
    }

    fn forget(&mut self, func: &Function, block: Block) {
        let results = func
            .layout
            .block_insts(block)
            .flat_map(|inst| func.dfg.inst_results(inst));
        for &value in func.dfg.block_params(block).iter().chain(results) {
            self.numbers[value] = None;
        }
    }

    fn number(&self, func: &Function, target: Target, value: Value) -> Number {
        let value = resolved(&func.dfg, value);
        self.numbers[value].unwrap_or_else(|| Number::trace(func, target.pointer, value, DEPTH))
    }

    /// Runs the loop until no edge can lead back to its header.
    fn count(
        &mut self,
        func: &Function,
        target: Target,
        graph: &Graph,
        body: &[Node],
    ) -> Option<(Vec<Visit>, Size)> {
        let header = body[0];
        let &[entry] = graph.entries_and_back_edges(header).0 else {
            return None;
        };
        let mut inner_edges = body[1..].iter().flat_map(|&node| graph.predecessors(node));
        let mut back_edges = graph.entries_and_back_edges(header).1.iter();
        (inner_edges.all(|edge| self.in_loop.contains(edge.node))
            && back_edges.all(|edge| self.in_loop.contains(edge.node)))
        .then_some(())?;

        let (mut visits, mut size) = (Vec::new(), Size::default());
        self.taken.clear();
        self.taken.push((header, entry));
        for _ in 0..=MAX_TRIPS {
            let mut has_tested = false;
            for &node in body {
                if !self.enter(func, target, graph, node, node == header)? {
                    continue;
                }
                let branch = graph.terminator(node);
                for inst in insts(func, graph.block(node)) {
                    self.step(func, target, inst, &mut size)?;
                }
                let known = |value| match (
                    func.dfg.insts[branch].opcode(),
                    self.number(func, target, value),
                ) {
                    (Opcode::Brif, number) => number.truth(func).map(i64::from),
                    (_, number) => number.constant(),
                };
                let edge = taken_edge(&func.dfg, branch, known).map(|edge| edge as u32);
                (edge.is_some() || func.dfg.insts[branch].opcode() == Opcode::Brif).then_some(())?;
                size.left += u32::from(edge.is_none());
                for (position, next) in (0..).zip(graph.successors(node)) {
                    if !self.in_loop.contains(next.node) {
                        has_tested |= edge.is_some();
                    } else if edge.is_none_or(|edge| edge == position) {
                        self.taken.push((next.node, Edge { node, position }));
                    }
                }
                visits.push(Visit { node, edge });
            }
            if self.taken.is_empty() {
                return Some((visits, size));
            }
            // A loop that indexes a slot does so on its first trip.
            (has_tested && self.is_worthwhile(&size)).then_some(())?;
        }
        None
    }

    /// Gives the parameters of `node` what all edges to it agree on, and tells whether any is taken.
    fn enter(
        &mut self,
        func: &Function,
        target: Target,
        graph: &Graph,
        node: Node,
        is_header: bool,
    ) -> Option<bool> {
        let edges: SmallVec<[Edge; 4]> = self
            .taken
            .extract_if(.., |taken| taken.0 == node)
            .map(|taken| taken.1)
            .collect();
        let Some(&first) = edges.first() else {
            return Some(false);
        };
        let params = func.dfg.block_params(graph.block(node));
        let merged = |(index, &param): (usize, &Value)| {
            target
                .can_split(func.dfg.value_type(param), target.order)
                .then_some(())?;
            let brought = |edge| Some(self.number(func, target, graph.argument(edge, index)?));
            // In the next trip, a value of the loop stands for something else.
            let is_stale = |number: &Number| {
                is_header
                    && matches!(number.base, Term::Value(value) if self.numbers[value].is_some())
            };
            let agreed = brought(first).filter(|number| {
                !is_stale(number)
                    && edges[1..]
                        .iter()
                        .all(|&edge| brought(edge) == Some(*number))
            });
            Some(agreed.unwrap_or(Number::of(param)))
        };
        let numbers: SmallVec<[_; 8]> = params
            .iter()
            .enumerate()
            .map(merged)
            .collect::<Option<_>>()?;
        for (&param, number) in params.iter().zip(numbers) {
            self.numbers[param] = Some(number);
        }
        Some(true)
    }

    fn step(&mut self, func: &Function, target: Target, inst: Inst, size: &mut Size) -> Option<()> {
        let (dfg, data) = (&func.dfg, func.dfg.insts[inst]);
        let number = Number::derive(func, target.pointer, inst, |value| {
            self.number(func, target, value)
        });
        for &result in dfg.inst_results(inst) {
            target
                .can_split(dfg.value_type(result), target.order)
                .then_some(())?;
            self.numbers[result] = Some(number.unwrap_or(Number::of(result)));
        }
        size.copied += 1;
        if data.opcode().is_branch() {
            size.copied += dfg.inst_values(inst).count() as u32 / ARGUMENTS_PER_INST;
        }
        size.left += match data {
            InstructionData::Load { arg: address, .. }
            | InstructionData::Store {
                args: [_, address], ..
            } => {
                let is_in_slot = |number: Number| matches!(number.base, Term::Slot(_));
                let is_fixed = is_in_slot(self.number(func, target, address));
                size.indexes_slot = size.indexes_slot
                    || is_fixed && !is_in_slot(Number::trace(func, target.pointer, address, DEPTH));
                u32::from(!is_fixed)
            }
            _ if is_watched(func, inst) => return None,
            _ if data.opcode().is_call() => 4 + dfg.inst_args(inst).len() as u32,
            _ => u32::from(
                number.is_none() && !data.opcode().is_branch() && !dfg.inst_args(inst).is_empty(),
            ),
        };
        (size.copied <= MAX_COPIED && size.left <= MAX_LEFT_FOR_SLOTS).then_some(())
    }

    /// Makes the blocks of all trips, and gives the first.
    fn copy(
        &mut self,
        func: &mut Function,
        graph: &Graph,
        Unrolling { body, visits, .. }: &Unrolling,
    ) -> Block {
        let header = graph.block(body[0]);
        let first = block_like(func, header);
        self.copies[header] = first.into();
        for trip in visits.chunk_by(|_, next| next.node != body[0]) {
            let mut own = self.copies[header];
            self.copies[header] = block_like(func, header).into();
            for visit in &trip[1..] {
                self.copies[graph.block(visit.node)] =
                    block_like(func, graph.block(visit.node)).into();
            }
            for &Visit { node, edge } in trip {
                let (block, branch) = (graph.block(node), graph.terminator(node));
                let copy = own.take().unwrap_or(self.copies[block].unwrap());
                func.layout.insert_block(copy, header);
                if func.layout.is_cold(block) {
                    func.layout.set_cold(copy);
                }
                let params = SmallVec::<[Value; 8]>::from_slice(func.dfg.block_params(copy));
                self.duplicator.copy_body(func, block, &params, copy);
                self.copy_branch(func, branch, edge, copy);
            }
        }
        for &node in body {
            self.copies[graph.block(node)] = None.into();
        }
        first
    }

    fn copy_branch(&self, func: &mut Function, branch: Inst, edge: Option<u32>, copy: Block) {
        let [(then, then_args), (other, other_args)] = [0, 1].map(|position| {
            let (target, args) =
                self.duplicator
                    .edge(func, branch, edge.unwrap_or(position) as usize);
            let args: SmallVec<[_; 8]> = args.into_iter().map(BlockArg::Value).collect();
            (self.copies[target].expand().unwrap_or(target), args)
        });
        let condition = func
            .dfg
            .inst_args(branch)
            .first()
            .map(|&arg| self.duplicator.new_name(func, arg));
        let mut pos = FuncCursor::new(func).at_bottom(copy);
        pos.use_srcloc(branch);
        match condition.filter(|_| edge.is_none()) {
            Some(condition) => pos
                .ins()
                .brif(condition, then, &then_args, other, &other_args),
            None => pos.ins().jump(then, &then_args),
        };
    }
}

/// Whether a slot is indexed that could otherwise be promoted.
fn has_indexed_slot(func: &Function, cache: &mut Cache, setting: Setting) -> bool {
    let is_held_back =
        |slot: &SlotUse| slot.is_indexed && !slot.escapes_for_good && slot.kept.is_none();
    func.sized_stack_slots.values().any(|data| data.size > 0)
        && cache
            .scan(func, setting)
            .uses
            .slots
            .values()
            .any(is_held_back)
}
