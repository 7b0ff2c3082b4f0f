//! Jump threading. An inlined function that returns an enum merges its variants, only for the
//! caller to branch on the tag; an edge that brings a constant tag can go straight there.
//!
//! The blocks on the way are copied. Their values then have two definitions, so they are passed on
//! through new slots, and the next run of the pass restores the SSA form.
//!
//! ```text
//!     jump block2(v1)   ; v1 is 1           jump block3
//! block2(v2: i8):                    =>
//!     brif v2, block3, block4
//! ```
//!
//! The copy does all that the blocks on the way did. A path never enters a loop's header and is at
//! most 64 instructions long, so the search ends.

use crate::analysis::budget::Budget;
use crate::analysis::cache::Changed;
use crate::analysis::graph::{Edge, Graph, Node};
use crate::analysis::uses::table::Setting;
use crate::ir::constant::{fold_inst, literal, taken_edge};
use crate::ir::edges::{destinations, names_blocks};
use crate::ir::edit::copy_srcloc;
use crate::ir::life::ended_slot;
use crate::ir::memory::{has_effects, plain_flags};
use crate::ir::target::Target;
use crate::slots::context::Context;
use crate::slots::edges::EdgeEditor;
use alloc::vec::Vec;
use core::ops::Range;
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::entity::{EntitySet, SecondaryMap};
use cranelift_codegen::ir::{Block, BlockArg, Function, Inst, InstBuilder};
use cranelift_codegen::ir::{StackSlot, StackSlotData, StackSlotKind, Value, ValueDef};
use cranelift_codegen::packed_option::PackedOption;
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
    copied: EntitySet<Node>,
    /// The block of each value that a copied block defines.
    homes: SecondaryMap<Value, PackedOption<Block>>,
    slots: SecondaryMap<Value, PackedOption<StackSlot>>,
    demoted: Vec<Value>,
    renamed: SecondaryMap<Value, PackedOption<Value>>,
}

impl Threader {
    pub fn run(&mut self, cx: &mut Context) -> Changed {
        let (func, edges) = (&mut *cx.func, &mut *cx.edges);
        let Setting {
            target, options, ..
        } = cx.setting;
        // The new slots must be free to be promoted, and are no business of a debugger.
        if options.slot_limit.is_some() || options.first_debug_label.is_some() || names_blocks(func)
        {
            return Changed::Nothing;
        }
        let graph = cx.cache.graph(func);
        edges.begin(func, graph);
        self.threads.clear();
        self.steps.clear();
        let mut budget = Budget::new(func);
        for node in graph
            .nodes()
            .filter(|&node| func.dfg.num_block_params(graph.block(node)) > 0)
        {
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
        // A function holds only so many different memory flags.
        if self.threads.is_empty() || func.dfg.mem_flags.insert(plain_flags()).is_err() {
            return Changed::Nothing;
        }
        self.demote(func, target, graph, edges);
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
            graph
                .entries_and_back_edges(node)
                .1
                .is_empty()
                .then_some(())?;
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

    /// Passes each value that leaves a block on the way through a slot.
    fn demote(
        &mut self,
        func: &mut Function,
        target: Target,
        graph: &Graph,
        edges: &mut EdgeEditor,
    ) {
        self.copied.clear();
        self.homes.clear();
        self.slots.clear();
        self.demoted.clear();
        self.renamed.clear();
        let end_of_entry = graph.terminator(Node::default());
        for step in self
            .steps
            .iter()
            .filter(|step| self.copied.insert(step.node))
        {
            let block = graph.block(step.node);
            for &param in func.dfg.block_params(block) {
                self.homes[param] = block.into();
            }
            let mut next = func.layout.first_inst(block);
            while let Some(inst) = next {
                next = func.layout.next_inst(inst);
                // Constants and addresses need no slot: they can be made earlier. Anywhere but at
                // the end of a block, Cranelift would renumber it again and again.
                if func.dfg.inst_args(inst).is_empty()
                    && !has_effects(func.dfg.insts[inst].opcode())
                    && ended_slot(&func.dfg.insts[inst]).is_none()
                {
                    func.layout.remove_inst(inst);
                    func.layout.insert_inst(inst, end_of_entry);
                    continue;
                }
                for &result in func.dfg.inst_results(inst) {
                    self.homes[result] = block.into();
                }
            }
        }

        for node in graph.nodes() {
            let block = graph.block(node);
            let mut next = func.layout.first_inst(block);
            while let Some(inst) = next {
                next = func.layout.next_inst(inst);
                let is_foreign = |value| {
                    self.homes[func.dfg.resolve_aliases(value)]
                        .expand()
                        .is_some_and(|home| home != block)
                };
                if func.dfg.inst_values(inst).any(is_foreign) {
                    if next.is_none() {
                        edges.own(func, graph, node);
                    }
                    self.reload_operands(func, target, inst, block);
                }
            }
        }
        for &value in &self.demoted {
            let mut pos = FuncCursor::new(func);
            match pos.func.dfg.value_def(value) {
                ValueDef::Result(inst, _) => pos.goto_after_inst(inst),
                def => pos.goto_first_inst(def.unwrap_block()),
            }
            let address = pos
                .ins()
                .stack_addr(target.pointer, self.slots[value].unwrap(), 0);
            pos.ins().store(plain_flags(), value, address, 0);
        }
    }

    fn reload_operands(&mut self, func: &mut Function, target: Target, inst: Inst, block: Block) {
        let mut operands: SmallVec<[_; 8]> = func.dfg.inst_values(inst).collect();
        let mut pos = FuncCursor::new(func).at_inst(inst);
        for operand in &mut operands {
            let value = pos.func.dfg.resolve_aliases(*operand);
            if self.homes[value].expand().is_none_or(|home| home == block) {
                continue;
            }
            let ty = pos.func.dfg.value_type(value);
            if self.slots[value].is_none() {
                let data = StackSlotData::new(StackSlotKind::ExplicitSlot, ty.bytes(), 0);
                self.slots[value] = pos.func.create_sized_stack_slot(data).into();
                self.demoted.push(value);
            }
            let address = pos
                .ins()
                .stack_addr(target.pointer, self.slots[value].unwrap(), 0);
            *operand = pos.ins().load(ty, plain_flags(), address, 0);
        }
        let mut operands = operands.into_iter();
        func.dfg
            .map_inst_values(inst, |value| operands.next().unwrap_or(value));
    }

    /// One block that does all that the steps of a thread do.
    fn copy(&mut self, func: &mut Function, graph: &Graph, thread: usize) -> Block {
        let Thread { edge, ref steps } = self.threads[thread];
        let steps = &self.steps[steps.clone()];
        let (copy, first) = (func.dfg.make_block(), graph.block(steps[0].node));
        func.layout.insert_block_after(copy, graph.block(edge.node));
        if func.layout.is_cold(first) || func.layout.is_cold(graph.block(edge.node)) {
            func.layout.set_cold(copy);
        }
        let types: SmallVec<[_; 8]> = func.dfg.block_param_types(first).collect();
        let mut args: SmallVec<[_; 8]> = types
            .iter()
            .map(|&ty| func.dfg.append_block_param(copy, ty))
            .collect();
        let mut target = first;
        for step in steps {
            let (block, branch) = (graph.block(step.node), graph.terminator(step.node));
            // By now a block uses no value of another that is copied, so old names do no harm.
            for (&param, arg) in func.dfg.block_params(block).iter().zip(args) {
                self.renamed[param] = arg.into();
            }
            let mut next = func.layout.first_inst(block);
            while let Some(inst) = next.filter(|&inst| inst != branch) {
                next = func.layout.next_inst(inst);
                let clone = func.dfg.clone_inst(inst);
                func.layout.append_inst(clone, copy);
                copy_srcloc(func, inst, clone);
                for index in 0..func.dfg.inst_args(clone).len() {
                    let arg = self.new_name(func, func.dfg.inst_args(clone)[index]);
                    func.dfg.inst_args_mut(clone)[index] = arg;
                }
                for (&old, &new) in func
                    .dfg
                    .inst_results(inst)
                    .iter()
                    .zip(func.dfg.inst_results(clone))
                {
                    self.renamed[old] = new.into();
                }
            }
            let call = destinations(func, branch)[step.position as usize];
            let values = call
                .args(&func.dfg.value_lists)
                .filter_map(|arg| arg.as_value());
            args = values.map(|value| self.new_name(func, value)).collect();
            target = call.block(&func.dfg.value_lists);
        }
        let args: SmallVec<[_; 8]> = args.into_iter().map(BlockArg::Value).collect();
        FuncCursor::new(func)
            .at_bottom(copy)
            .ins()
            .jump(target, &args);
        copy
    }

    fn new_name(&self, func: &Function, value: Value) -> Value {
        self.renamed[func.dfg.resolve_aliases(value)]
            .expand()
            .unwrap_or(value)
    }
}
