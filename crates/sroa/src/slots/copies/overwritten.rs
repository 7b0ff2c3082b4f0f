//! A fill is dead if the next thing that happens to its slot is that all its bytes are written.
//!
//! ```text
//! call memset(v1, v2, 4096)   ; v1 is ss0
//! call memcpy(v1, v0, 4096)                =>   call memcpy(v1, v0, 4096)
//! ```
//!
//! The two are in one block, and the slot's address is not out yet, so nobody can look in between. The
//! function has no fence, which would make the fill a wipe. It takes one walk over the
//! accesses, and one more for each 64 slots that have such a fill.

use crate::analysis::cache::{Changed, Flow};
use crate::analysis::lives::{GROUP, Lives, MAX_GROUPS};
use crate::analysis::uses::access::Kind;
use crate::analysis::uses::table::{Scanned, Uses};
use crate::analysis::uses::wipes::fences;
use crate::ir::edit::replace_result;
use crate::report::Transform;
use crate::slots::context::Context;
use alloc::vec::Vec;
use cranelift_codegen::FxHashMap;
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{Inst, StackSlot};

pub fn remove_overwritten_fills(cx: &mut Context) -> Changed {
    let uses = cx.cache.scan(cx.func, cx.setting).uses;
    if uses.overrun.is_some() || !uses.accesses.iter().any(|it| it.kind == Kind::Fill) {
        return Changed::Nothing;
    }
    let (fills, mut slots) = overwritten(uses);
    slots.retain(|&slot| cx.setting.options.keeps(slot, &uses.slots[slot]).is_none());
    if slots.is_empty() || fences(cx.func, uses, cx.setting).next().is_some() {
        return Changed::Nothing;
    }
    let (Scanned { uses, .. }, Flow { graph, .. }) = cx.cache.all(cx.func, cx.setting);
    let (mut lives, mut changed) = (Lives::default(), Changed::Nothing);
    lives.begin(graph);
    for group in slots.chunks(GROUP).take(MAX_GROUPS) {
        lives.compute(graph, uses, group);
        for node in graph.nodes() {
            let mut escaped = lives.around(node).0.escaped;
            for index in uses.in_node(node) {
                let access = &uses.accesses[index];
                if access.kind == Kind::Escape {
                    escaped |= lives.bit(access);
                }
                if let Some(&fill) = fills.get(&index)
                    && lives.bit(access) & !escaped != 0
                    && cx.limit.take()
                {
                    if cx.func.dfg.has_results(fill) {
                        replace_result(cx.func, fill, cx.func.dfg.inst_args(fill)[0]);
                    }
                    cx.func.layout.remove_inst(fill);
                    cx.report.stats.record(Transform::DeadStore);
                    changed = Changed::Instructions;
                }
            }
        }
    }
    changed
}

/// Each such fill, by the index of the access that overwrites it, and their slots.
fn overwritten(uses: &Uses) -> (FxHashMap<usize, Inst>, Vec<StackSlot>) {
    let (mut fills, mut slots) = (FxHashMap::default(), Vec::new());
    let mut latest = SecondaryMap::new();
    for (index, access) in uses.accesses.iter().enumerate() {
        if let Some(slot) = access.slot.expand()
            && let Some(fill) = Option::replace(&mut latest[slot], access)
            && matches!(
                (fill.kind, access.kind),
                (Kind::Fill, Kind::Fill | Kind::CopyTo)
            )
            && fill.node == access.node
            && access.start <= fill.start
            && fill.bytes().end <= access.bytes().end
        {
            fills.insert(index, fill.inst);
            slots.push(slot);
        }
    }
    slots.sort_unstable();
    slots.dedup();
    (fills, slots)
}
