//! Makes the `cold` marks agree with the graph, so that inlining cannot spread a wrong one.
//!
//! rustc's backend marks the block that a cold call returns to, even where the hot path joins it:
//!
//! ```text
//!     brif v0, block1, block2             brif v0, block1, block2
//! block1 cold:                        block1 cold:
//!     call grow()                 =>      call grow()
//!     jump block2                         jump block2
//! block2 cold:                        block2:
//! ```
//!
//! Such a mark goes. A block gets one if it is reached only from cold blocks or can only lead to
//! them. Marks decide no result, only where code is put and what is inlined. It is two walks.

use crate::analysis::cache::Changed;
use crate::analysis::graph::{Edge, Graph, Node};
use crate::ir::edges::names_blocks;
use crate::slots::context::Context;
use crate::slots::edges::EdgeEditor;
use alloc::vec::Vec;
use cranelift_codegen::entity::EntitySet;
use cranelift_codegen::ir::{Block, Function, Opcode};

pub fn settle_coldness(cx: &mut Context) -> Changed {
    let func = &mut *cx.func;
    let graph = cx.cache.graph(func);
    // The blocks that can only end in a trap.
    let mut doomed = EntitySet::new();
    for node in graph.nodes().rev() {
        let edges = graph.successors(node);
        let traps = func.dfg.insts[graph.terminator(node)].opcode() == Opcode::Trap;
        if traps || !edges.is_empty() && edges.iter().all(|edge| doomed.contains(edge.node)) {
            doomed.insert(node);
        }
    }
    // A function that never returns has a main path like any other.
    if doomed.contains(Node::default()) {
        return Changed::Nothing;
    }
    let mut cold = EntitySet::new();
    cold.extend(
        graph
            .nodes()
            .skip(1)
            .filter(|&node| func.layout.is_cold(graph.block(node))),
    );
    let sources = |node| graph.predecessors(node).iter().map(|edge| edge.node);
    let mut has_warm_way = EntitySet::new();
    for node in graph.nodes() {
        if !cold.contains(node) && !doomed.contains(node) {
            has_warm_way.extend(sources(node));
        }
    }
    let (mut changed, mut unmarked) = (false, Vec::new());
    for node in graph.nodes().skip(1) {
        let (block, entries) = (graph.block(node), graph.entries_and_back_edges(node).0);
        let warm = || entries.iter().filter(|edge| !cold.contains(edge.node));
        let has_no_choice = |edge: &Edge| !has_warm_way.contains(edge.node);
        if doomed.contains(node) || warm().next().is_none() {
            // A trap makes its block cold with no mark.
            if cold.insert(node) && !graph.successors(node).is_empty()
                || !func.is_effectively_cold(block)
            {
                changed = true;
                func.layout.set_cold(block);
            }
        } else if cold.contains(node)
            && warm().count() < entries.len()
            // A block that makes a call may be cold for a reason of its own.
            && (warm().any(has_no_choice) || !has_call(func, block))
        {
            cold.remove(node);
            has_warm_way.extend(sources(node));
            unmarked.push(node);
        }
    }
    if !unmarked.is_empty() && !names_blocks(func) {
        cx.edges.begin(func, graph);
        for node in unmarked {
            unmark(func, graph, cx.edges, node);
        }
        changed = true;
    }
    Changed::Graph.when(changed)
}

/// The layout has no way to take a mark off, so all of the block moves to a new one.
fn unmark(func: &mut Function, graph: &Graph, edges: &mut EdgeEditor, node: Node) {
    let (old, new) = (graph.block(node), func.dfg.make_block());
    let params = func.dfg.detach_block_params(old);
    for index in 0..params.len(&func.dfg.value_lists) {
        let param = params.as_slice(&func.dfg.value_lists)[index];
        func.dfg.attach_block_param(new, param);
    }
    let first = func.layout.first_inst(old).expect("blocks are not empty");
    func.layout.split_block(new, first);
    func.layout.remove_block(old);
    for &edge in graph.predecessors(node) {
        edges.edit(func, graph, edge, |call, pool| call.set_block(new, pool));
    }
}

fn has_call(func: &Function, block: Block) -> bool {
    func.layout
        .block_insts(block)
        .any(|inst| func.dfg.insts[inst].opcode().is_call())
}
