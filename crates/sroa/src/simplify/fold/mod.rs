//! One walk that finds what promotion and inlining have made known: constants, values and loads
//! that repeat, and branches that can go only one way.
//!
//! ```text
//! v2 = load.i8 v0                      v2 = load.i8 v0
//! brif v2, block1, block3              brif v2, block1, block3
//! block1:                      =>      block1:
//! v3 = load.i8 v0                      jump block2
//! brif v3, block2, block4
//! ```
//!
//! Cranelift would number these values too, but only after we have had to decide what to inline,
//! unroll and promote, and it draws no conclusions from branches.
//!
//! What follows from a branch decides other branches, and never replaces a value. A clamp, or the
//! condition of a `select_spectre_guard`, is there for when that branch is ignored or mispredicted.
//!
//! Blocks are visited once, each after its dominator and after all that lead to it, back edges
//! aside. Those are taken to be live and to bring anything. What is left dead goes with the next
//! `sweep`.

mod bounds;
mod identities;
mod memory;
mod values;
mod vectors;
mod wide;

use super::branches::{make_jump, simplify_branch};
use crate::analysis::cache::Changed;
use crate::analysis::dominators::Dominators;
use crate::analysis::epochs::Epochs;
use crate::analysis::graph::{Edge, Graph, Node};
use crate::ir::constant::{literal, sign_extend, taken_edge, zero_extend};
use crate::ir::edges::{destinations, names_blocks};
use crate::ir::edit::{alias, replace_result, resolve_operands};
use crate::ir::life::ended_slot;
use crate::ir::memory::Transfer;
use crate::ir::memory::{has_effects, is_volatile, memory_type};
use crate::ir::number::{Number, Term};
use crate::ir::target::Target;
use crate::ir::walk::resolved;
use crate::slots::context::Context;
use crate::slots::edges::EdgeEditor;
use alloc::vec::Vec;
use bounds::{Bounds, Mark, union};
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::entity::{EntitySet, SecondaryMap};
use cranelift_codegen::ir::{
    BlockCall, Function, Inst, InstBuilder, InstructionData, Opcode, Type, Value, types,
};
use identities::{call_directly, halves, same_value, wide_equality};
use memory::Memory;
use smallvec::SmallVec;
use values::{Key, Values};
use vectors::use_whole_vector;
use wide::{MOST_WIDE_SHIFTS, split_shift};

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Exit {
    #[default]
    AnyEdge,
    Only(u32),
    /// The block is never reached.
    Never,
}

#[derive(Default)]
pub struct Folder {
    exits: SecondaryMap<Node, Exit>,
    /// Parameters to remove once the edges are no longer needed as they are.
    repeated: Vec<(Node, usize)>,
    numbers: SecondaryMap<Value, Option<Number>>,
    values: Values,
    /// The values that are computed from the address of a slot.
    slot_addresses: EntitySet<Value>,
    bounds: Bounds,
    /// The dominators of the current block, each with what was assumed before it.
    scopes: Vec<(Node, Mark)>,
    memory: Memory,
    /// Some slot is to keep all its accesses, or Cranelift itself would merge none.
    keeps_loads: bool,
    wide_shifts: u32,
    changed: Changed,
}

/// Where the walk is.
#[derive(Clone, Copy)]
struct Place<'a> {
    target: Target,
    graph: &'a Graph,
    dominators: &'a Dominators,
    epochs: &'a Epochs,
    node: Node,
}

impl Folder {
    pub fn run(&mut self, cx: &mut Context) -> Changed {
        self.keeps_loads = cx.keeps_loads() || !cx.setting.target.merges_loads;
        let (func, edges, target) = (&mut *cx.func, &mut *cx.edges, cx.setting.target);
        if names_blocks(func) {
            return Changed::Nothing;
        }
        let (graph, dominators) = cx.cache.dominators(func);
        edges.begin(func, graph);
        self.reset(func);
        for &node in dominators.preorder() {
            let at = Place {
                target,
                graph,
                dominators,
                epochs: &cx.epochs,
                node,
            };
            while let Some((_, mark)) = self
                .scopes
                .pop_if(|scope| scope.0 != dominators.parent(node))
            {
                self.bounds.restore(mark);
            }
            self.scopes.push((node, self.bounds.mark()));
            if !self.enter(func, at) {
                self.exits[node] = Exit::Never;
                continue;
            }
            let mut next = func.layout.first_inst(graph.block(node));
            while let Some(inst) = next {
                next = func.layout.next_inst(inst);
                self.visit(func, at, inst);
            }
            self.memory.leave(node);
            self.exits[node] = self.exit(func, graph.terminator(node));
        }

        self.repeated.sort_unstable();
        self.remove_repeated_params(func, graph, edges);
        for node in graph.nodes() {
            let branch = graph.terminator(node);
            let old = func.dfg.insts[branch];
            match self.exits[node] {
                Exit::Only(edge) => make_jump(func, branch, edge as usize),
                Exit::AnyEdge => simplify_branch(func, branch),
                Exit::Never => {}
            }
            if func.dfg.insts[branch] != old {
                self.changed = Changed::Graph;
            }
        }
        self.changed
    }

    fn reset(&mut self, func: &Function) {
        self.changed = Changed::Nothing;
        self.wide_shifts = 0;
        self.exits.clear();
        self.repeated.clear();
        self.numbers.clear();
        self.numbers.resize(func.dfg.num_values());
        self.values.reset(func);
        self.slot_addresses.clear();
        self.bounds.reset(&func.dfg);
        self.scopes.clear();
        self.memory.reset();
    }

    fn note_change(&mut self) {
        self.changed = self.changed.max(Changed::Instructions);
    }

    /// `value` is no alias.
    fn number(&self, value: Value) -> Number {
        self.numbers[value].unwrap_or(Number::of(value))
    }

    fn is_taken(&self, edge: Edge) -> bool {
        [Exit::AnyEdge, Exit::Only(edge.position)].contains(&self.exits[edge.node])
    }

    /// Tells whether the block may be reached, and learns what the edges into it tell.
    fn enter(&mut self, func: &mut Function, at: Place) -> bool {
        let (entries, back_edges) = at.graph.entries_and_back_edges(at.node);
        let (mut few, mut taken) = (SmallVec::<[_; 8]>::new(), entries);
        if !entries.iter().all(|&edge| self.is_taken(edge)) {
            few.extend(entries.iter().copied().filter(|&edge| self.is_taken(edge)));
            taken = &few;
        }
        self.memory
            .enter(if back_edges.is_empty() { taken } else { &[] });
        // In an irreducible loop, a later block may lead here from outside.
        let has_side_entry = back_edges
            .iter()
            .any(|edge| !at.dominators.dominates(at.node, edge.node));
        match taken[..] {
            [] => return has_side_entry || entries.is_empty(),
            [edge] if !has_side_entry => {
                self.assume(func, at.graph.terminator(edge.node), edge.position)
            }
            _ => {}
        }
        if at.graph.has_params(at.node) {
            self.merge_params(func, at, taken, back_edges);
        }
        true
    }

    fn assume(&mut self, func: &Function, branch: Inst, edge: u32) {
        match func.dfg.insts[branch] {
            InstructionData::Brif { arg, .. } => self.bounds.assume(&func.dfg, arg, edge == 0),
            // The default comes first.
            InstructionData::BranchTable { arg, .. } if edge > 0 => {
                let index = u64::from(edge - 1);
                self.bounds.narrow(&func.dfg, arg, (index, index));
            }
            _ => {}
        }
    }

    /// Replaces the parameters that have one argument, and bounds the others.
    fn merge_params(
        &mut self,
        func: &mut Function,
        at: Place,
        taken: &[Edge],
        back_edges: &[Edge],
    ) {
        let block = at.graph.block(at.node);
        let params = SmallVec::<[Value; 8]>::from_slice(func.dfg.block_params(block));
        let mut replacements = SmallVec::<[_; 8]>::new();
        for (index, &param) in params.iter().enumerate() {
            let dfg = &func.dfg;
            let argument =
                |&edge: &Edge| at.graph.argument(edge, index).map(|arg| resolved(dfg, arg));
            let Some(first) = argument(&taken[0]).filter(|&first| first != param) else {
                continue;
            };
            let mut others = taken[1..]
                .iter()
                .chain(back_edges)
                .map(argument)
                .filter(|&arg| arg != Some(param));
            if others.clone().all(|arg| arg == Some(first)) {
                replacements.push((param, first));
            } else if let Some(bits) = self.number(first).constant()
                && others
                    .clone()
                    .all(|arg| arg.and_then(|arg| literal(dfg, arg)) == Some(bits))
            {
                let ty = dfg.value_type(param);
                replacements.push((
                    param,
                    FuncCursor::new(func)
                        .at_first_inst(block)
                        .ins()
                        .iconst(ty, bits),
                ));
            } else {
                let widen =
                    |span, arg: Option<Value>| Some(union(span, self.bounds.span(dfg, arg?)));
                if back_edges.is_empty()
                    && dfg.value_type(param).is_int()
                    && let Some(span) = others.try_fold(self.bounds.span(dfg, first), widen)
                {
                    self.bounds.define(param, span);
                }
                continue;
            }
            self.repeated.push((at.node, index));
        }
        if replacements.is_empty() {
            return;
        }
        self.note_change();
        func.dfg.detach_block_params(block);
        let mut replacements = replacements.into_iter().peekable();
        for param in params {
            match replacements.next_if(|&(replaced, _)| replaced == param) {
                Some((_, value)) => alias(func, param, value),
                None => func.dfg.attach_block_param(block, param),
            }
        }
    }

    fn visit(&mut self, func: &mut Function, at: Place, inst: Inst) {
        resolve_operands(&mut func.dfg, inst, drop);
        match func.dfg.insts[inst] {
            InstructionData::Jump { .. }
            | InstructionData::Brif { .. }
            | InstructionData::BranchTable { .. } => {}
            InstructionData::Load { .. } | InstructionData::Store { .. } => {
                self.access(func, at, inst)
            }
            InstructionData::CondTrap { opcode, arg, .. } => {
                let goes_on_if = opcode == Opcode::Trapz;
                if self.truth(func, arg) == Some(goes_on_if) {
                    func.layout.remove_inst(inst);
                    self.note_change();
                }
                self.bounds.assume(&func.dfg, arg, goes_on_if);
            }
            InstructionData::Unary {
                opcode: Opcode::Isplit,
                arg,
            } => {
                if let Some(halves) = halves(&func.dfg, arg) {
                    let results = [0, 1].map(|half| func.dfg.inst_results(inst)[half]);
                    func.dfg.clear_results(inst);
                    for (result, half) in results.into_iter().zip(halves) {
                        alias(func, result, half);
                    }
                    func.layout.remove_inst(inst);
                    self.note_change();
                }
            }
            InstructionData::UnaryImm {
                opcode: Opcode::Iconst,
                imm,
            } => {
                let result = func.dfg.first_result(inst);
                let ty = func.dfg.value_type(result);
                let (number, bits) = (sign_extend(imm.bits(), ty), zero_extend(imm.bits(), ty));
                self.bounds.define(result, (bits, bits));
                if let Some(earlier) = self.find_sum(at, Number::from_constant(number), ty, result)
                {
                    self.replace(func, inst, earlier);
                }
            }
            data if ended_slot(&data).is_some() => {}
            data if data.opcode().is_call() => {
                self.values.calls += u32::from(!func.is_effectively_cold(at.graph.block(at.node)));
                self.memory.forget();
                if call_directly(func, inst) {
                    self.note_change();
                }
            }
            data => {
                let opcode = data.opcode();
                if has_effects(opcode)
                    && (opcode.can_load() || opcode.can_store() || opcode.other_side_effects())
                {
                    self.memory.forget();
                } else if let &[result] = func.dfg.inst_results(inst)
                    && let Some(earlier) = self.compute(func, at, inst, result)
                {
                    self.replace(func, inst, earlier);
                }
            }
        }
    }

    fn replace(&mut self, func: &mut Function, inst: Inst, value: Value) {
        // Only code that is never reached can be its own operand.
        if func.dfg.resolve_aliases(value) != func.dfg.first_result(inst) {
            replace_result(func, inst, value);
            func.layout.remove_inst(inst);
            self.note_change();
        }
    }

    fn truth(&self, func: &Function, value: Value) -> Option<bool> {
        self.number(value)
            .truth(func)
            .or_else(|| self.bounds.truth(&func.dfg, value))
    }

    /// Notes whether `result` may lead to a slot. Tells whether `inst` may let an address escape.
    fn trace_address(&mut self, func: &Function, inst: Inst, result: Value) -> bool {
        let (opcode, args) = (
            func.dfg.insts[inst].opcode(),
            func.dfg.inst_args(inst).iter(),
        );
        let addresses = args
            .filter(|&&arg| self.slot_addresses.contains(arg))
            .count();
        if opcode == Opcode::StackAddr || addresses > 0 && opcode != Opcode::Icmp {
            self.slot_addresses.insert(result);
        }
        addresses > usize::from(matches!(opcode, Opcode::Iadd | Opcode::Icmp))
    }

    /// Learns about `result`, and gives an earlier value that it equals.
    fn compute(
        &mut self,
        func: &mut Function,
        at: Place,
        inst: Inst,
        result: Value,
    ) -> Option<Value> {
        let opcode = func.dfg.insts[inst].opcode();
        if matches!(opcode, Opcode::Insertlane | Opcode::Bor)
            && use_whole_vector(func, at.target, inst, result)
        {
            self.note_change();
        }
        let ty = func.dfg.value_type(result);
        if ty == types::I128
            && at.target.has_lanes
            && self.wide_shifts < MOST_WIDE_SHIFTS
            && split_shift(func, inst)
        {
            self.wide_shifts += 1;
            self.note_change();
        }
        let data = func.dfg.insts[inst];
        if let InstructionData::Ternary {
            opcode: Opcode::Select,
            args,
        } = data
            && let Some(truth) = self.number(args[0]).truth(func)
        {
            return Some(args[if truth { 1 } else { 2 }]);
        }
        let may_escape = self.trace_address(func, inst, result);
        let number = Number::derive(func, at.target.pointer, inst, |value| self.number(value))
            .or_else(|| wide_equality(&func.dfg, inst).map(Number::from_constant));
        self.bounds.derive(&func.dfg, inst, result);
        match number {
            Some(Number {
                base: Term::Value(value),
                offset: 0,
            }) => Some(value),
            Some(number) => {
                let earlier = self.find_sum(at, number, ty, result);
                if let (None, Some(bits)) = (earlier, number.constant()) {
                    func.replace(inst).iconst(ty, bits);
                    self.bounds.derive(&func.dfg, inst, result);
                    self.note_change();
                }
                earlier
            }
            None if has_effects(data.opcode())
                || matches!(data, InstructionData::MultiAry { .. }) =>
            {
                None
            }
            None => match same_value(&func.dfg, at.target, inst, result) {
                Some(value) => Some(value),
                // The scan loses track of an address here, and each life of the slot must show that.
                None if may_escape => None,
                None => self
                    .values
                    .find(at.dominators, at.node, Key::operation(data, ty), result),
            },
        }
    }

    #[inline]
    fn find_sum(&mut self, at: Place, number: Number, ty: Type, result: Value) -> Option<Value> {
        let earlier = self
            .values
            .find(at.dominators, at.node, Key::sum(number, ty), result);
        if earlier.is_none() {
            self.numbers[result] = Some(number);
        }
        earlier
    }

    fn access(&mut self, func: &mut Function, at: Place, inst: Inst) {
        let opcode = func.dfg.insts[inst].opcode();
        let Some(access) =
            Transfer::of(&func.dfg, inst).filter(|it| !is_volatile(it.flags) && !self.keeps_loads)
        else {
            return self.memory.forget();
        };
        if let Some(earlier) =
            self.memory
                .visit(&func.dfg, at.epochs, access, self.number(access.address))
        {
            self.replace(func, inst, earlier);
        } else if matches!(opcode, Opcode::Uload8 | Opcode::Uload16 | Opcode::Uload32)
            && access.ty.bits() <= 64
            && let Some(stored) = memory_type(opcode, access.ty)
        {
            self.bounds
                .define(access.value, (0, zero_extend(-1, stored)));
        }
    }

    fn exit(&self, func: &Function, branch: Inst) -> Exit {
        let dfg = &func.dfg;
        let known = |value| match dfg.insts[branch] {
            InstructionData::Brif { .. } => self.truth(func, value).map(i64::from),
            _ => Some(self.bounds.span(dfg, value))
                .filter(|span| span.0 == span.1)
                .map(|span| span.0 as i64),
        };
        taken_edge(dfg, branch, known).map_or(Exit::AnyEdge, |edge| Exit::Only(edge as u32))
    }

    fn remove_repeated_params(&self, func: &mut Function, graph: &Graph, edges: &mut EdgeEditor) {
        for removed in self.repeated.chunk_by(|a, b| a.0 == b.0) {
            let node = removed[0].0;
            for &edge in graph.predecessors(node) {
                let call = destinations(func, graph.terminator(edge.node))[edge.position as usize];
                let args = call.args(&func.dfg.value_lists).enumerate();
                let args: SmallVec<[_; 8]> = args
                    .filter(|&(index, _)| removed.binary_search(&(node, index)).is_err())
                    .map(|(_, arg)| arg)
                    .collect();
                edges.edit(func, graph, edge, |call, pool| {
                    *call = BlockCall::new(graph.block(node), args, pool);
                });
            }
        }
    }
}
