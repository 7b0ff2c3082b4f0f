//! Cranelift merges two accesses to one place unless a store or a call stands between them: it
//! takes a load for an earlier value, and drops a store that is overwritten or changes nothing.
//!
//! Frontends write `volatile` as plain accesses, and the stores and calls that the passes remove
//! were all that kept those apart. A `sequence_point`, which takes no code, does so now:
//!
//! ```clif
//! v1 = load.i32 v0                 v1 = load.i32 v0
//! store v1, slot            =>     sequence_point
//! v2 = load.i32 v0                 v2 = load.i32 v0
//! ```
//!
//! This is the only place that emits one. Cranelift may find most addresses equal, but never
//! changes an offset or a type. So one walk lists the accesses since the last fence, and fences an
//! access that has the offset and type of one of them, unless [`Epochs`] lets the two be merged.
//! That also keeps Cranelift from trusting an alias region where the input did not, and from
//! dropping a store before a loop that never ends, as versions up to 0.138 do.

use super::sites::Sites;
use crate::analysis::epochs::Epochs;
use crate::analysis::graph::{Graph, Node};
use crate::ir::constant::literal;
use crate::ir::edit::before;
use crate::ir::memory::Transfer;
use crate::ir::walk::resolved;
use crate::version::{PLAIN_STORES_ARE_FENCES, VERSION};
use alloc::vec::Vec;
use core::ops::Range;
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::immediates::Offset32;
use cranelift_codegen::ir::{
    DataFlowGraph, Function, Inst, InstBuilder, InstructionData, Opcode, StackSlot, ValueDef,
};

/// After so many accesses, a fence is cheaper than a longer search.
const MOST_OPEN: usize = 32;
/// The same where the input had no store or call, so that the fence would undo merges of stock's.
const MOST_IN_AN_EPOCH: usize = 160;

#[derive(Default)]
pub struct Fences {
    /// The accesses since the last fence: those at the end of each block, and then the current.
    open: Vec<Transfer>,
    at_end: SecondaryMap<Node, Range<usize>>,
}

impl Fences {
    pub fn restore(&mut self, func: &mut Function, graph: &Graph, sites: &Sites, epochs: &Epochs) {
        let stores_fence = PLAIN_STORES_ARE_FENCES || func.dfg.alias_regions.len() == 0;
        self.open.clear();
        for node in graph.nodes() {
            // Cranelift merges only with an access that is open on every way here, so one will do.
            let entries = graph.entries_and_back_edges(node).0.iter();
            let inherited = entries.map(|edge| self.at_end[edge.node].clone());
            let start = self.open.len();
            (self.open).extend_from_within(inherited.min_by_key(Range::len).unwrap_or_default());

            for &inst in sites.memory_in(node) {
                let Some(access) = Transfer::of(&func.dfg, inst) else {
                    if is_mergeable_atomic(func.dfg.insts[inst].opcode()) {
                        fence_before(func, inst);
                    }
                    self.open.truncate(start);
                    continue;
                };
                // Such a load is a value like any other, and has no place in the order.
                if access.is_movable(&func.dfg) {
                    continue;
                }
                let open = &self.open[start..];
                let mut alike = open.iter().filter(|it| may_match(func, it, &access));
                let mut stays = alike.clone().next().is_none();
                let is_full = open.len() >= MOST_OPEN
                    && (open.len() == MOST_IN_AN_EPOCH
                        || !epochs.are_of_one_epoch(open[open.len() - 1].inst, inst));
                if is_full || !alike.all(|it| epochs.may_merge(it, &access)) {
                    fence_before(func, inst);
                    self.open.truncate(start);
                    stays = true;
                }
                // A store that Cranelift may drop keeps nothing apart.
                if stays && access.is_store && stores_fence && access.flags.alias_region().is_none()
                {
                    self.open.truncate(start);
                }
                self.open.push(access);
            }
            self.at_end[node] = start..self.open.len();
        }
    }
}

/// Up to 0.137, an atomic access is merged with an earlier one as any other is.
fn is_mergeable_atomic(opcode: Opcode) -> bool {
    VERSION < 138 && matches!(opcode, Opcode::AtomicLoad | Opcode::AtomicStore)
}

/// Whether Cranelift might merge the two.
#[inline]
fn may_match(func: &Function, earlier: &Transfer, later: &Transfer) -> bool {
    (earlier.offset, earlier.ty) == (later.offset, later.ty)
        && !are_in_different_places(func, earlier, later)
        && !(later.is_store && !earlier.is_store && is_step_from(&func.dfg, earlier, later))
}

/// A `stack_addr` is never one value with a different one, or with a parameter of the function. Two
/// parameters may become one, if the embedder inlines the function after us.
fn are_in_different_places(func: &Function, a: &Transfer, b: &Transfer) -> bool {
    #[derive(PartialEq)]
    enum Place {
        Slot(StackSlot, Offset32),
        AnyParameter,
    }
    let place = |access: &Transfer| match func.dfg.value_def(resolved(&func.dfg, access.address)) {
        ValueDef::Result(inst, _) => match func.dfg.insts[inst] {
            InstructionData::StackAddr {
                stack_slot, offset, ..
            } => Some(Place::Slot(stack_slot, offset)),
            _ => None,
        },
        ValueDef::Param(block, _) if Some(block) == func.layout.entry_block() => {
            Some(Place::AnyParameter)
        }
        _ => None,
    };
    place(a).is_some_and(|a| place(b).is_some_and(|b| a != b))
}

/// Whether `store` surely changes what `load` gave. Without a fence, x86-64 does the three at once.
fn is_step_from(dfg: &DataFlowGraph, load: &Transfer, store: &Transfer) -> bool {
    matches!(
        dfg.value_def(store.value).inst().map(|inst| dfg.insts[inst]),
        Some(InstructionData::Binary { opcode: Opcode::Iadd | Opcode::Isub, args: [old, step] })
            if resolved(dfg, old) == load.value && literal(dfg, step).is_some_and(|it| it != 0)
    )
}

fn fence_before(func: &mut Function, inst: Inst) {
    let is_fence = |inst: Inst| func.dfg.insts[inst].opcode() == Opcode::SequencePoint;
    if !func.layout.prev_inst(inst).is_some_and(is_fence) {
        log::trace!("a fence goes before {}", func.dfg.display_inst(inst));
        before(func, inst).ins().sequence_point();
    }
}
