//! Jump threading. An inlined function that returns an enum merges its variants, only for the
//! caller to branch on the tag; an edge that brings a constant tag can go straight there.
//!
//! ```text
//!     jump block2(v1)   ; v1 is 1           jump block3
//! block2(v2: i8):                    =>
//!     brif v2, block3, block4
//! ```
//!
//! The edge goes to a copy of the blocks on the way. A path never enters a loop's header and is at
//! most 64 instructions long, so the search ends.

use super::duplicate::{Duplicator, block_like, may_duplicate};
use crate::analysis::budget::Budget;
use crate::analysis::cache::Changed;
use crate::analysis::graph::{Edge, Graph};
use crate::analysis::uses::table::Setting;
use crate::ir::constant::{fold_inst, literal, taken_edge};
use crate::ir::life::ended_slot;
use crate::ir::target::Target;
use crate::slots::context::Context;
use alloc::vec::Vec;
use core::ops::Range;
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::Value;
use cranelift_codegen::ir::{Block, BlockArg, Function, InstBuilder};
use smallvec::SmallVec;

/// How many instructions that do not fold may be copied for one edge.
const MAX_COPIED: u32 = 6;
/// How many instructions and parameters are looked at for one edge.
const MAX_VISITED: usize = 64;

/// An edge, and the edges that are bound to follow it.
struct Thread {
    edge: Edge,
    steps: Range<usize>,
}

#[derive(Default)]
pub struct Threader {
    threads: Vec<Thread>,
    /// Each block on the way, with the edge by which it is left.
    steps: Vec<Edge>,
    known: Vec<(Value, i64)>,
    duplicator: Duplicator,
}

impl Threader {
    pub fn run(&mut self, cx: &mut Context) -> Changed {
        let (func, edges) = (&mut *cx.func, &mut *cx.edges);
        let Setting {
            target, options, ..
        } = cx.setting;
        if !may_duplicate(func, options) {
            return Changed::Nothing;
        }
        let graph = cx.cache.graph(func);
        edges.begin(func, graph);
        self.threads.clear();
        self.steps.clear();
        let mut budget = Budget::new(func);
        for node in graph.nodes().filter(|&node| graph.has_params(node)) {
            for &edge in graph
                .predecessors(node)
                .iter()
                .filter(|_| graph.predecessors(node).len() > 1)
            {
                let start = self.steps.len();
                let mut end = start;
                self.follow(func, target, graph, edge, &mut end, &mut budget);
                if end > start && !cx.limit.take() {
                    end = start;
                }
                self.steps.truncate(end);
                if end > start {
                    self.threads.push(Thread {
                        edge,
                        steps: start..end,
                    });
                }
            }
        }
        if self.threads.is_empty() {
            return Changed::Nothing;
        }
        let blocks = self.steps.iter().map(|step| (step.node, step.node));
        self.duplicator.prepare(func, target, graph, edges, blocks);
        let copies: Vec<_> = (0..self.threads.len())
            .map(|index| self.copy(func, graph, index))
            .collect();
        for (thread, copy) in self.threads.iter().zip(copies) {
            edges.edit(func, graph, thread.edge, |call, pool| {
                call.set_block(copy, pool)
            });
        }
        Changed::Graph
    }

    /// Pushes steps for as long as they are certain, and sets `end` past each that saves a test.
    fn follow(
        &mut self,
        func: &Function,
        target: Target,
        graph: &Graph,
        mut edge: Edge,
        end: &mut usize,
        budget: &mut Budget,
    ) -> Option<()> {
        let dfg = &func.dfg;
        let (mut visited, mut copied) = (0, 0);
        let fits = |&value: &Value| target.can_split(dfg.value_type(value), target.order);
        let value_of = |known: &[(Value, i64)], value| {
            let value = dfg.resolve_aliases(value);
            literal(dfg, value).or_else(|| Some(known.iter().find(|entry| entry.0 == value)?.1))
        };
        self.known.clear();
        loop {
            let node = graph.successors(edge.node)[edge.position as usize].node;
            let (block, branch) = (graph.block(node), graph.terminator(node));
            // Copying the header of a loop would give the loop a second entry.
            (!graph.is_header(node)).then_some(())?;
            visited += dfg.num_block_params(block);
            (visited <= MAX_VISITED && dfg.block_params(block).iter().all(fits)).then_some(())?;
            for (index, &param) in dfg.block_params(block).iter().enumerate() {
                let bits = graph
                    .argument(edge, index)
                    .and_then(|v| value_of(&self.known, v));
                self.known.extend(bits.map(|bits| (param, bits)));
            }
            (!self.known.is_empty()).then_some(())?;
            for inst in func.layout.block_insts(block) {
                budget.spend(1)?;
                visited += 1;
                match fold_inst(dfg, inst, |v| value_of(&self.known, v)) {
                    Some(bits) => self.known.push((dfg.first_result(inst), bits)),
                    None if ended_slot(&dfg.insts[inst]).is_some() => {}
                    None => copied += u32::from(inst != branch),
                }
                let is_plain = !dfg.insts[inst].opcode().is_call()
                    && !func.debug_tags.has(inst)
                    && dfg.inst_results(inst).iter().all(fits);
                (is_plain && copied <= MAX_COPIED && visited <= MAX_VISITED).then_some(())?;
            }
            let position = taken_edge(dfg, branch, |v| value_of(&self.known, v))? as u32;
            edge = Edge { node, position };
            // Each copy ends in a jump with these.
            (graph.arguments(edge).len() <= MAX_VISITED).then_some(())?;
            self.steps.push(edge);
            if graph.successors(node).len() > 1 {
                *end = self.steps.len();
            }
        }
    }

    /// One block that does all that the steps of a thread do.
    fn copy(&mut self, func: &mut Function, graph: &Graph, thread: usize) -> Block {
        let Thread { edge, ref steps } = self.threads[thread];
        let steps = &self.steps[steps.clone()];
        let first = graph.block(steps[0].node);
        let copy = block_like(func, first);
        func.layout.insert_block_after(copy, graph.block(edge.node));
        if func.layout.is_cold(first) || func.layout.is_cold(graph.block(edge.node)) {
            func.layout.set_cold(copy);
        }
        let mut args = SmallVec::from_slice(func.dfg.block_params(copy));
        let mut target = first;
        for step in steps {
            let (block, branch) = (graph.block(step.node), graph.terminator(step.node));
            // By now a block uses no value of another that is copied, so old names do no harm.
            self.duplicator.copy_body(func, block, &args, copy);
            (target, args) = self.duplicator.edge(func, branch, step.position as usize);
        }
        let args: SmallVec<[_; 8]> = args.into_iter().map(BlockArg::Value).collect();
        FuncCursor::new(func)
            .at_bottom(copy)
            .ins()
            .jump(target, &args);
        copy
    }
}
