//! A loop that does nothing but count goes. That is what is left of dropping a slice whose elements
//! need no drop.
//!
//! ```text
//!     jump block1(v1)
//! block1(v2: i64):
//!     v3 = iadd v2, 1                =>     jump block2
//!     v4 = icmp eq v2, v0
//!     brif v4, block2, block1(v3)
//! ```
//!
//! It has no effect, is certain to end, and is left by one edge, and nothing outside uses its values.
//! One walk over the function looks for such uses, for all loops at once.

use crate::analysis::cache::Changed;
use crate::analysis::graph::{Edge, Graph, Node};
use crate::analysis::termination::endless_loops;
use crate::ir::edges::{destinations, names_blocks};
use crate::ir::life::has_place;
use crate::ir::walk::{insts, resolved};
use crate::slots::context::Context;
use alloc::vec::Vec;
use cranelift_codegen::entity::{EntitySet, SecondaryMap};
use cranelift_codegen::ir::{Function, InstructionData, Opcode};
use cranelift_codegen::packed_option::PackedOption;

/// The header of the loop that each block is in, if that may be dead.
type Headers = SecondaryMap<Node, PackedOption<Node>>;

pub fn remove_dead_loops(cx: &mut Context) -> Changed {
    let func = &mut *cx.func;
    if !cx.cache.graph(func).has_cycles() {
        return Changed::Nothing;
    }
    let flow = cx.cache.flow(func);
    let (graph, mut headers) = (flow.graph, Headers::new());
    let mut loops = flow.frequencies.innermost_loops(graph);
    loops.retain(|body| body.iter().all(|&node| is_idle(func, graph, node)));
    if loops.is_empty() || names_blocks(func) {
        return Changed::Nothing;
    }
    for body in &loops {
        body.iter().for_each(|&node| headers[node] = body[0].into());
    }
    let mut needed = used_outside(func, graph, &headers);
    needed.extend(endless_loops(func, graph, flow.dominators));
    loops.retain(|body| !needed.contains(body[0]));
    let mut dead = Vec::from_iter(loops.iter().filter_map(|body| ends(graph, &headers, body)));
    dead.retain(|_| cx.limit.take());
    if dead.is_empty() {
        return Changed::Nothing;
    }
    for (header, exit) in dead {
        let out = destinations(func, graph.terminator(exit.node))[exit.position as usize];
        func.dfg.insts[graph.terminator(header)] = InstructionData::Jump {
            opcode: Opcode::Jump,
            destination: out.deep_clone(&mut func.dfg.value_lists),
        };
    }
    Changed::Graph
}

fn is_idle(func: &Function, graph: &Graph, node: Node) -> bool {
    insts(func, graph.block(node)).all(|inst| {
        let data = &func.dfg.insts[inst];
        matches!(data.opcode(), Opcode::Jump | Opcode::Brif) || !has_place(data)
    })
}

/// The headers of the loops that have a value which is used outside them, or passed out.
fn used_outside(func: &Function, graph: &Graph, headers: &Headers) -> EntitySet<Node> {
    let (dfg, mut used) = (&func.dfg, EntitySet::new());
    let mut note = |value, user: Node| {
        let home = graph.definition(func, resolved(dfg, value));
        used.extend(
            home.and_then(|it| headers[it].expand())
                .filter(|&it| headers[user] != it.into()),
        );
    };
    for node in graph.nodes() {
        for inst in insts(func, graph.block(node)) {
            dfg.inst_values(inst).for_each(|value| note(value, node));
        }
        for &edge in graph.successors(node) {
            graph
                .passed(edge)
                .iter()
                .filter_map(|it| it.expand())
                .for_each(|value| note(value, edge.node));
        }
    }
    used
}

/// The header and the edge out, if there is one of those and no other way in.
fn ends(graph: &Graph, headers: &Headers, body: &[Node]) -> Option<(Node, Edge)> {
    let header = body[0];
    let is_inside = |edge: &Edge| headers[edge.node] == header.into();
    let inner_edges = body[1..].iter().flat_map(|&node| graph.predecessors(node));
    (inner_edges
        .chain(graph.entries_and_back_edges(header).1)
        .all(is_inside))
    .then_some(())?;
    let mut exits = body.iter().flat_map(|&node| {
        let edges = (0..)
            .zip(graph.successors(node))
            .filter(|it| !is_inside(it.1));
        edges.map(move |(position, _)| Edge { node, position })
    });
    Some((header, exits.next().filter(|_| exits.next().is_none())?))
}
