//! A fill is dead if the next thing that happens to its slot is that all its bytes are written.
//!
//! ```text
//! call memset(v1, v2, 4096)   ; v1 is ss0
//! call memcpy(v1, v0, 4096)                =>   call memcpy(v1, v0, 4096)
//! ```
//!
//! The two are in one block, and the slot's address is not out yet, so nobody can look in between. The
//! block has no fence, which would make the fill a wipe. It is one walk over the accesses.

use crate::analysis::cache::{Changed, Flow};
use crate::analysis::components::Components;
use crate::analysis::uses::access::{Access, Kind};
use crate::analysis::uses::table::Scanned;
use crate::analysis::uses::wipes::fences;
use crate::ir::edit::replace_result;
use crate::report::Transform;
use crate::slots::context::Context;
use cranelift_codegen::entity::{EntitySet, SecondaryMap};
use cranelift_codegen::ir::StackSlot;

pub fn remove_overwritten_fills(cx: &mut Context) -> Changed {
    let uses = cx.cache.scan(cx.func, cx.setting).uses;
    if uses.overrun.is_some() || !uses.accesses.iter().any(|it| it.kind == Kind::Fill) {
        return Changed::Nothing;
    }
    let (Scanned { uses, options, .. }, Flow { graph, .. }) = cx.cache.all(cx.func, cx.setting);
    let predecessors = |node| graph.predecessors(node).iter().map(|edge| edge.node);
    let mut components = Components::default();
    components.compute(graph.nodes(), predecessors);
    let mut is_in_cycle = EntitySet::new();
    is_in_cycle.extend(graph.nodes().filter(|&node| {
        predecessors(node).any(|it| components.leader(it) == components.leader(node))
    }));
    let mut has_fence = EntitySet::new();
    has_fence.extend(
        fences(cx.func, uses, cx.setting)
            .filter_map(|it| graph.node(cx.func.layout.inst_block(it)?)),
    );
    let mut latest = SecondaryMap::<StackSlot, Option<&Access>>::new();
    let (mut has_escaped, mut changed) = (EntitySet::new(), Changed::Nothing);
    for access in &uses.accesses {
        let Some(slot) = access.slot.expand() else {
            continue;
        };
        if access.kind == Kind::Escape {
            has_escaped.insert(slot);
        }
        if let Some(fill) = latest[slot].replace(access)
            && matches!(
                (fill.kind, access.kind),
                (Kind::Fill, Kind::Fill | Kind::CopyTo)
            )
            && fill.node == access.node
            && access.start <= fill.start
            && fill.bytes().end <= access.bytes().end
            && !has_escaped.contains(slot)
            // A later escape comes before the next trip round a loop.
            && (uses.slots[slot].escape.is_none() || !is_in_cycle.contains(fill.node))
            && !has_fence.contains(fill.node)
            && options.keeps(slot, &uses.slots[slot]).is_none()
            && cx.limit.take()
        {
            if cx.func.dfg.has_results(fill.inst) {
                replace_result(cx.func, fill.inst, cx.func.dfg.inst_args(fill.inst)[0]);
            }
            cx.func.layout.remove_inst(fill.inst);
            cx.report.stats.record(Transform::DeadStore);
            changed = Changed::Instructions;
        }
    }
    changed
}
