//! A block that only one jump reaches is appended to the block of that jump, and an edge
//! to a block that only jumps goes straight on.
//!
//! ```text
//!     jump block1(v0)
//! block1(v1: i32):        =>      v2 = ineg v0
//!     v2 = ineg v1
//! ```
//!
//! In reverse postorder, the host of a block is final when its turn comes, so each instruction
//! moves once.

use crate::analysis::cache::Changed;
use crate::analysis::graph::{Graph, Node};
use crate::ir::edges::{destinations, names_blocks};
use crate::ir::edit::alias;
use crate::slots::context::Context;
use crate::slots::edges::EdgeEditor;
use cranelift_codegen::ir::{BlockCall, Function, InstructionData, Opcode};
use smallvec::SmallVec;

pub fn merge_blocks(cx: &mut Context) -> Changed {
    let func = &mut *cx.func;
    if names_blocks(func) {
        return Changed::Nothing;
    }
    let graph = cx.cache.graph(func);
    cx.edges.begin(func, graph);
    let mut merged = false;
    for node in graph.nodes() {
        let &[edge] = graph.predecessors(node) else {
            continue;
        };
        let (block, jump) = (graph.block(node), graph.terminator(edge.node));
        let (
            InstructionData::Jump {
                opcode: Opcode::Jump,
                ..
            },
            Some(host),
        ) = (func.dfg.insts[jump], func.layout.inst_block(jump))
        else {
            continue;
        };
        let args = destinations(func, jump)[0].args(&func.dfg.value_lists);
        let args: SmallVec<[_; 8]> = args.filter_map(|arg| arg.as_value()).collect();
        let params = func.dfg.detach_block_params(block);
        for (index, arg) in args.into_iter().enumerate() {
            alias(func, params.as_slice(&func.dfg.value_lists)[index], arg);
        }
        func.layout.remove_inst(jump);
        while let Some(inst) = func.layout.first_inst(block) {
            func.layout.remove_inst(inst);
            func.layout.append_inst(inst, host);
        }
        if func.layout.is_cold(block) && func.layout.entry_block() != Some(host) {
            func.layout.set_cold(host);
        }
        func.layout.remove_block(block);
        merged = true;
    }
    for node in graph.nodes().skip(1) {
        merged |= bypass(func, graph, cx.edges, node);
    }
    Changed::Graph.when(merged)
}

/// Removes a block that only jumps, if one branch alone leads there.
fn bypass(func: &mut Function, graph: &Graph, edges: &mut EdgeEditor, node: Node) -> bool {
    let (block, &[edge]) = (graph.block(node), graph.predecessors(node)) else {
        return false;
    };
    let first = func
        .layout
        .first_inst(block)
        .map(|inst| func.dfg.insts[inst]);
    let Some(InstructionData::Jump { destination, .. }) = first else {
        return false;
    };
    let target = destination.block(&func.dfg.value_lists);
    // Cranelift hoists into the block before a loop, and a rare way must keep its mark.
    let has_purpose = graph
        .node(target)
        .is_none_or(|next| next > node && graph.is_header(next))
        || func.layout.is_cold(block) && !func.layout.is_cold(target);
    let branch = graph.terminator(edge.node);
    let is_taken = |call: &BlockCall| call.block(&func.dfg.value_lists) == target;
    if has_purpose
        || func.dfg.num_block_params(block) > 0
        || func.dfg.insts[branch].opcode() != Opcode::Brif
        || destinations(func, branch).iter().any(is_taken)
    {
        return false;
    }
    edges.edit(func, graph, edge, |call, pool| {
        *call = destination.deep_clone(pool)
    });
    func.layout.remove_block_and_insts(block);
    true
}
