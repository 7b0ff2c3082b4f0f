//! Changes to edges and their arguments.

use crate::analysis::graph::{Edge, Graph, Node};
use crate::ir::edges::{destinations, unshare};
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::entity::EntitySet;
use cranelift_codegen::ir::{BlockArg, BlockCall, Function, InstBuilder, Value, ValueListPool};
use smallvec::SmallVec;

/// Edits edges, which a frontend may have shared between branches or table entries.
#[derive(Default)]
pub struct EdgeEditor {
    unshared: EntitySet<Node>,
}

impl EdgeEditor {
    /// Removes the unreachable blocks, whose edges the graph does not list.
    pub fn begin(&mut self, func: &mut Function, graph: &Graph) {
        self.unshared.clear();
        if !graph.take_unpruned() {
            return;
        }
        let mut next = func.layout.entry_block();
        while let Some(block) = next {
            next = func.layout.next_block(block);
            if graph.node(block).is_none() {
                func.layout.remove_block_and_insts(block);
            }
        }
    }

    /// Makes the edges out of `node` safe to change in place.
    pub fn own(&mut self, func: &mut Function, graph: &Graph, node: Node) {
        if self.unshared.insert(node) {
            unshare(func, graph.terminator(node));
        }
    }

    /// Applies `change` to an edge, as the list of predecessors gives it.
    pub fn edit(
        &mut self,
        func: &mut Function,
        graph: &Graph,
        edge: Edge,
        change: impl FnOnce(&mut BlockCall, &mut ValueListPool),
    ) {
        let branch = graph.terminator(edge.node);
        self.own(func, graph, edge.node);
        let dfg = &mut func.stencil.dfg;
        let calls = dfg.insts[branch]
            .branch_destination_mut(&mut dfg.jump_tables, &mut dfg.exception_tables);
        change(&mut calls[edge.position as usize], &mut dfg.value_lists);
    }

    /// Removes all other parameters, but for the function's own, along with their arguments. Tells
    /// whether there were any. It skips the blocks that had no parameter in `graph`.
    pub fn retain_params(
        &mut self,
        func: &mut Function,
        graph: &Graph,
        is_live: impl Fn(Value) -> bool,
    ) -> bool {
        let mut has_removed = false;
        for node in graph.nodes().skip(1).filter(|&node| graph.has_params(node)) {
            let block = graph.block(node);
            if (func.dfg.block_params(block).iter()).all(|&param| is_live(param)) {
                continue;
            }
            has_removed = true;
            let params = SmallVec::<[Value; 8]>::from_slice(func.dfg.block_params(block));
            func.dfg.detach_block_params(block);
            for &param in params.iter().filter(|&&param| is_live(param)) {
                func.dfg.attach_block_param(block, param);
            }
            for &edge in graph.predecessors(node) {
                self.edit(func, graph, edge, |call, pool| {
                    let args = call.args(pool).zip(&params);
                    let kept: SmallVec<[_; 8]> = args
                        .filter_map(|(arg, &param)| is_live(param).then_some(arg))
                        .collect();
                    *call = BlockCall::new(block, kept, pool);
                });
            }
        }
        has_removed
    }

    /// Gives each edge out of `node` a target that no other edge reaches.
    pub fn isolate_successors(&mut self, func: &mut Function, graph: &Graph, node: Node) {
        let branch = graph.terminator(node);
        for (position, successor) in (0..).zip(graph.successors(node)) {
            if graph.predecessors(successor.node).len() == 1 {
                continue;
            }
            let target = destinations(func, branch)[position as usize].block(&func.dfg.value_lists);
            let block = func.dfg.make_block();
            func.layout.insert_block_after(block, graph.block(node));
            if func.layout.is_cold(target) {
                func.layout.set_cold(block);
            }
            let types: SmallVec<[_; 8]> = func.dfg.block_param_types(target).collect();
            let args: SmallVec<[_; 8]> = (types.iter())
                .map(|&ty| BlockArg::Value(func.dfg.append_block_param(block, ty)))
                .collect();
            let mut pos = FuncCursor::new(func).at_bottom(block);
            pos.use_srcloc(branch);
            pos.ins().jump(target, &args);
            let edge = Edge { node, position };
            self.edit(func, graph, edge, |call, pool| call.set_block(block, pool));
        }
    }
}
