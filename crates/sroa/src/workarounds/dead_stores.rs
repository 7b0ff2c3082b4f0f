//! Cranelift 0.135 to 0.138 take a store for dead if every path to an exit overwrites it.
//!
//! That overlooks the paths that come round to the store again, with another address, and those
//! that never end. A store to a slot after it hid that:
//!
//! ```clif
//! block1(v1: i64):                 block1(v1: i64):
//!     store v2, v1                     store v2, v1
//!     store v3, slot        =>         brif v3, block1(v4), block2
//!     brif v3, block1(v4), block2  block2:
//! block2:                              sequence_point
//!     store v5, v1                     store v5, v1
//! ```
//!
//! Only the last store can be taken for dead, and after a fence there is none. A store with an
//! alias region counts as seen by any fence that follows it, so for those it is enough that a loop
//! which may not end has one. From 0.138 on, a back edge sees those too.

use super::barriers::{fence_before, fence_block};
use super::loops::Loops;
use super::sites::{Sites, is_fence};
use crate::analysis::graph::{Graph, Node};
use crate::ir::memory::memory_type;
use crate::version::LINE;
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{Function, Inst, InstructionData};
use cranelift_codegen::packed_option::PackedOption;

/// The store with no region that is the last at the end of each block, if any is.
pub type LastStores = SecondaryMap<Node, PackedOption<Inst>>;

pub fn guard(
    func: &mut Function,
    graph: &Graph,
    sites: &Sites,
    loops: &Loops,
    last: &mut LastStores,
) {
    if LINE >= 139 || !graph.has_cycles() {
        return;
    }
    fence_overwriters(func, graph, sites, last);
    if LINE < 138 && func.dfg.alias_regions.len() > 0 {
        guard_regions(func, graph, sites, loops);
    }
}

fn fence_overwriters(func: &mut Function, graph: &Graph, sites: &Sites, last: &mut LastStores) {
    last.clear();
    last.resize(graph.len());
    for node in graph.nodes() {
        // A back edge could only make the last store unknown.
        let entries = graph.entries_and_back_edges(node).0.iter();
        let mut incoming = entries.map(|edge| last[edge.node].expand());
        let earlier = incoming.next().flatten();
        let earlier = earlier.filter(|_| incoming.all(|other| other == earlier));
        let effects = sites.effects[node];
        if !effects.has_fence && effects.last_store.is_none() {
            last[node] = earlier.into();
            continue;
        }
        last[node] = effects.last_store;
        if let Some(earlier) = earlier.and_then(|store| extent(func, store)) {
            // Other stores do not shield it, since they may be dropped as idempotent.
            let overwriter = (func.layout.block_insts(graph.block(node)))
                .take_while(|&inst| !is_fence(func.dfg.insts[inst].opcode()))
                .find(|&inst| extent(func, inst) == Some(earlier));
            if let Some(overwriter) = overwriter {
                fence_before(func, overwriter);
            }
        }
    }
}

fn guard_regions(func: &mut Function, graph: &Graph, sites: &Sites, loops: &Loops) {
    if !graph
        .nodes()
        .any(|node| sites.effects[node].stores_to_a_region)
    {
        return;
    }
    for waiting in &loops.waiting {
        fence_block(func, graph.block(waiting.header));
    }
}

/// The offset and length of a store. Any two addresses may turn out to be one value.
fn extent(func: &Function, inst: Inst) -> Option<(i32, u32)> {
    let InstructionData::Store {
        opcode,
        args,
        offset,
        ..
    } = func.dfg.insts[inst]
    else {
        return None;
    };
    let ty = memory_type(opcode, func.dfg.value_type(args[0]))?;
    Some((offset.into(), ty.bytes()))
}
