//! One sweep that folds constants, repeated parameters and fields that are packed only to be
//! unpacked, and finds the edges that are never taken.
//!
//! ```text
//! v1 = iconst.i32 2
//! v2 = icmp ult v1, 4        =>     jump block1
//! brif v2, block1, block2
//! ```
//!
//! In reverse postorder, operands are folded before their uses, and every back edge is taken to be
//! live. What it leaves dead goes with the next run of `promote`.

use super::branches::{make_jump, simplify_branch};
use crate::analysis::cache::Changed;
use crate::analysis::graph::{Edge, Graph, Node};
use crate::ir::constant::{compare, fold_inst, literal, taken_edge, upper_bound, zero_extend};
use crate::ir::edges::{destinations, names_blocks};
use crate::ir::edit::{alias, replace_result};
use crate::ir::target::Target;
use crate::ir::trace::narrowest;
use crate::slots::context::Context;
use crate::slots::edges::EdgeEditor;
use alloc::vec::Vec;
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{BlockCall, DataFlowGraph, Function, Inst, InstBuilder};
use cranelift_codegen::ir::{InstructionData, Opcode, Value};
use smallvec::SmallVec;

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
    changed: bool,
    exits: SecondaryMap<Node, Exit>,
    /// Parameters to remove once the edges are no longer needed as they are.
    repeated: Vec<(Node, usize)>,
}

impl Folder {
    pub fn run(&mut self, cx: &mut Context) -> Changed {
        let (func, edges, target) = (&mut *cx.func, &mut *cx.edges, cx.setting.target);
        if names_blocks(func) {
            return Changed::Nothing;
        }
        let graph = cx.cache.graph(func);
        edges.begin(func, graph);
        self.changed = false;
        self.exits.clear();
        self.repeated.clear();
        for node in graph.nodes() {
            if node != Node::default() && !self.enter(func, graph, node) {
                self.exits[node] = Exit::Never;
                continue;
            }
            let mut next = func.layout.first_inst(graph.block(node));
            while let Some(inst) = next {
                next = func.layout.next_inst(inst);
                self.changed |= fold(func, target, inst);
            }
            let taken = taken_edge(&func.dfg, graph.terminator(node), |v| literal(&func.dfg, v));
            self.exits[node] = taken.map_or(Exit::AnyEdge, |edge| Exit::Only(edge as u32));
        }
        self.remove_repeated_params(func, graph, edges);
        for node in graph.nodes() {
            let branch = graph.terminator(node);
            let old = func.dfg.insts[branch];
            match self.exits[node] {
                Exit::Only(edge) => make_jump(func, branch, edge as usize),
                Exit::AnyEdge => simplify_branch(func, branch),
                Exit::Never => {}
            }
            self.changed |= func.dfg.insts[branch] != old;
        }
        Changed::Graph.when(self.changed || !self.repeated.is_empty())
    }

    fn is_taken(&self, edge: Edge) -> bool {
        [Exit::AnyEdge, Exit::Only(edge.position)].contains(&self.exits[edge.node])
    }

    /// Tells whether the block may be reached, and replaces the parameters that have one argument.
    fn enter(&mut self, func: &mut Function, graph: &Graph, node: Node) -> bool {
        let block = graph.block(node);
        let (entries, back_edges) = graph.entries_and_back_edges(node);
        let taken: SmallVec<[_; 8]> = entries
            .iter()
            .copied()
            .filter(|&e| self.is_taken(e))
            .collect();
        let Some(&first) = taken.first() else {
            // In an irreducible loop, a later block may still lead here.
            return !back_edges.is_empty();
        };
        if taken
            .iter()
            .all(|edge| func.layout.is_cold(graph.block(edge.node)))
        {
            self.changed |= !func.layout.is_cold(block);
            func.layout.set_cold(block);
        }
        let params = SmallVec::<[Value; 8]>::from_slice(func.dfg.block_params(block));
        let mut replacements = SmallVec::<[_; 8]>::new();
        for (index, &param) in params.iter().enumerate() {
            let dfg = &func.dfg;
            let argument = |edge| graph.argument(edge, index).map(|v| dfg.resolve_aliases(v));
            let Some(value) = argument(first) else {
                continue;
            };
            let mut edges = taken.iter().chain(back_edges);
            if value != param
                && edges.all(|&edge| [Some(value), Some(param)].contains(&argument(edge)))
            {
                self.repeated.push((node, index));
                replacements.push((param, value));
            }
        }
        if !replacements.is_empty() {
            func.dfg.detach_block_params(block);
            let mut replacements = replacements.into_iter().peekable();
            for param in params {
                match replacements.next_if(|&(replaced, _)| replaced == param) {
                    Some((_, value)) => alias(func, param, value),
                    None => func.dfg.attach_block_param(block, param),
                }
            }
        }
        true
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

fn fold(func: &mut Function, target: Target, inst: Inst) -> bool {
    let dfg = &func.dfg;
    if dfg.inst_args(inst).is_empty() {
        return false;
    }
    if let Some(direct) = direct_call(dfg, inst) {
        func.dfg.insts[inst] = direct;
        let dfg = &mut func.stencil.dfg;
        if let InstructionData::Call { args, .. } | InstructionData::TryCall { args, .. } =
            &mut dfg.insts[inst]
        {
            *args = args.deep_clone(&mut dfg.value_lists);
            args.remove(0, &mut dfg.value_lists);
        }
        return true;
    }
    if let Some(bits) = fold_inst(dfg, inst, |v| literal(dfg, v)).or_else(|| by_range(dfg, inst)) {
        let ty = dfg.value_type(dfg.first_result(inst));
        func.replace(inst).iconst(ty, bits);
        return true;
    } else if let Some(value) = same_value(dfg, target, inst) {
        // Only code that is never reached can be its own operand.
        if dfg.resolve_aliases(value) != dfg.first_result(inst) {
            replace_result(func, inst, value);
            func.layout.remove_inst(inst);
            return true;
        }
    }
    false
}

/// A call of the function whose address `inst` calls. It still has that address for an argument.
fn direct_call(dfg: &DataFlowGraph, inst: Inst) -> Option<InstructionData> {
    let (InstructionData::CallIndirect { args, .. }
    | InstructionData::TryCallIndirect { args, .. }) = dfg.insts[inst]
    else {
        return None;
    };
    let InstructionData::FuncAddr { func_ref, .. } =
        dfg.insts[dfg.value_def(dfg.inst_args(inst)[0]).inst()?]
    else {
        return None;
    };
    let callee = &dfg.ext_funcs[func_ref];
    (!callee.patchable
        && dfg.signatures[callee.signature] == dfg.signatures[dfg.call_signature(inst)?])
    .then_some(())?;
    let opcode = match dfg.insts[inst] {
        InstructionData::TryCallIndirect { exception, .. } => {
            return Some(InstructionData::TryCall {
                opcode: Opcode::TryCall,
                args,
                func_ref,
                exception,
            });
        }
        data if data.opcode().is_return() => Opcode::ReturnCall,
        _ => Opcode::Call,
    };
    Some(InstructionData::Call {
        opcode,
        args,
        func_ref,
    })
}

/// The result of a comparison with a constant that the other operand cannot reach.
fn by_range(dfg: &DataFlowGraph, inst: Inst) -> Option<i64> {
    let InstructionData::IntCompare { cond, args, .. } = dfg.insts[inst] else {
        return None;
    };
    let limit = zero_extend(literal(dfg, args[1])?, dfg.value_type(args[1]));
    let bound = upper_bound(dfg, args[0]).filter(|_| cond.unsigned() == cond)?;
    let is_below = match cond {
        IntCC::UnsignedGreaterThan | IntCC::UnsignedLessThanOrEqual => bound as u64 <= limit,
        _ => (bound as u64) < limit,
    };
    is_below.then(|| compare(cond, 0, 1).into())
}

/// An earlier value that the result of `inst` always equals.
fn same_value(dfg: &DataFlowGraph, target: Target, inst: Inst) -> Option<Value> {
    match (dfg.insts[inst].opcode(), dfg.inst_args(inst)) {
        (Opcode::Select, &[condition, x, y]) => {
            Some(if literal(dfg, condition)? != 0 { x } else { y })
        }
        (Opcode::Iadd, &[x, y]) => (literal(dfg, y)? == 0).then_some(x),
        (Opcode::Extractlane | Opcode::Ireduce | Opcode::Bitcast, _)
            if target.can_reshape(target.order) =>
        {
            let result = dfg.first_result(inst);
            let ty = Some(dfg.value_type(result)).filter(|ty| ty.is_lane())?;
            let (value, _) = narrowest(dfg, result, 0, ty.bytes());
            (value != result && dfg.value_type(value) == ty).then_some(value)
        }
        _ => None,
    }
}
