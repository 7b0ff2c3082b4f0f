//! Cranelift 0.135 to 0.139 take an access to miss every store that has another alias region.
//!
//! That holds for a load with no region too. Frontends rely on the opposite, and are right as long
//! as some call or plain store stands between the two. When that goes, a fence takes its place:
//!
//! ```clif
//! v2 = load.i64 v0                 v2 = load.i64 v0
//! store region0 v1, v0             store region0 v1, v0
//! store v2, slot            =>     sequence_point
//! v3 = load.i64 v0                 v3 = load.i64 v0
//! ```
//!
//! Each access of the input has an *epoch*: the last fence, plain store or store to a slot before
//! it. What is merged within one epoch was merged before. So an access needs a fence if, since the
//! last one that is left, there may have been a store with another region, and an access of another
//! epoch. New accesses have no epoch, and differ from all.
//!
//! Both sweeps assume of a back edge all that its loops hold, so neither needs a second.

use super::barriers::fence_before;
use super::sites::is_fence;
use crate::analysis::components::Components;
use crate::analysis::graph::{Graph, Node};
use crate::analysis::uses::table::Scanned;
use crate::slots::context::Context;
use crate::version::{PLAIN_STORES_ARE_FENCES, is_volatile};
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{AliasRegion, Function, Inst, InstructionData};
use cranelift_codegen::packed_option::PackedOption;

/// A set, as far as it matters whether it holds anything but one value.
#[derive(Clone, Copy, Default, PartialEq)]
enum Few<T> {
    #[default]
    None,
    One(T),
    Many,
}

impl<T: Copy + PartialEq> Few<T> {
    fn join(self, other: Self) -> Self {
        match (self, other) {
            (Self::None, either) | (either, Self::None) => either,
            _ if self == other => self,
            _ => Self::Many,
        }
    }
}

/// What an instruction is to alias analysis.
#[derive(Clone, Copy, Default)]
struct Role {
    /// Its region, if it is a load or a store that may be merged.
    access: Option<Option<AliasRegion>>,
    is_fence: bool,
    is_store: bool,
}

impl Role {
    fn of(func: &Function, inst: Inst) -> Self {
        let data = func.dfg.insts[inst];
        let (InstructionData::Load { flags, .. } | InstructionData::Store { flags, .. }) = data
        else {
            return Self {
                is_fence: is_fence(data.opcode()),
                ..Self::default()
            };
        };
        let (flags, is_store) = (func.dfg.mem_flags[flags], data.opcode().can_store());
        let region = flags.alias_region();
        let is_pure = flags.readonly() && flags.can_move() && flags.notrap() && !is_store;
        Self {
            access: (!is_pure && !is_volatile(flags)).then_some(region),
            is_fence: is_volatile(flags)
                || (is_store && region.is_none() && PLAIN_STORES_ARE_FENCES),
            is_store,
        }
    }
}

/// Of the accesses since the last fence: the regions of the stores, and the epochs of all.
type Pending = (Few<Option<AliasRegion>>, Few<Inst>);

#[derive(Default)]
pub struct Regions {
    /// A fence, or the first instruction of a block where epochs meet.
    epochs: SecondaryMap<Inst, PackedOption<Inst>>,
    components: Components<Node>,
}

impl Regions {
    /// Looks at `func` before any pass has.
    pub fn note_epochs(&mut self, cx: &mut Context) {
        let func = &*cx.func;
        if func.dfg.alias_regions.len() == 0 {
            return;
        }
        let Scanned { graph, uses, .. } = cx.cache.scan(func, cx.setting);
        // A store that may go is a fence at least to its own region.
        let opens_epoch = |inst| {
            let role = Role::of(func, inst);
            let is_to_slot = || {
                uses.fact(func, func.dfg.inst_args(inst)[1])
                    .slot()
                    .is_some()
            };
            role.is_fence || role.is_store && (role.access == Some(None) || is_to_slot())
        };
        let has_fence = self.per_component(func, graph, |any: bool, inst| any || opens_epoch(inst));
        let mut at_end = SecondaryMap::<Node, Few<Inst>>::with_capacity(graph.len());
        for node in graph.nodes() {
            let (entries, back_edges) = graph.entries_and_back_edges(node);
            let incoming = entries.iter().map(|edge| at_end[edge.node]);
            let may_differ = !back_edges.is_empty() && has_fence[self.components.leader(node)];
            let mut epoch = match incoming.fold(Few::None, Few::join) {
                Few::One(epoch) if !may_differ => Some(epoch),
                _ => None,
            };
            for inst in func.layout.block_insts(graph.block(node)) {
                self.epochs[inst] = (*epoch.get_or_insert(inst)).into();
                if opens_epoch(inst) {
                    epoch = Some(inst);
                }
            }
            at_end[node] = epoch.map_or(Few::Many, Few::One);
        }
    }

    pub fn guard(&mut self, func: &mut Function, graph: &Graph) {
        if func.dfg.alias_regions.len() == 0 {
            return;
        }
        let add_store = |regions: Few<_>, role: Role| match role.access {
            Some(region) if role.is_store && !role.is_fence => regions.join(Few::One(region)),
            _ => regions,
        };
        let in_loops = self.per_component(func, graph, |sum, inst| {
            add_store(sum, Role::of(func, inst))
        });
        let mut at_end = SecondaryMap::<Node, Pending>::with_capacity(graph.len());
        for node in graph.nodes() {
            let (entries, back_edges) = graph.entries_and_back_edges(node);
            let (mut stores, mut epochs) = Pending::default();
            for (more_stores, more_epochs) in entries.iter().map(|edge| at_end[edge.node]) {
                (stores, epochs) = (stores.join(more_stores), epochs.join(more_epochs));
            }
            // An access is merged only with one that dominates it, so no epoch comes round.
            if !back_edges.is_empty() {
                stores = stores.join(in_loops[self.components.leader(node)]);
            }

            let mut next = func.layout.first_inst(graph.block(node));
            while let Some(inst) = next {
                next = func.layout.next_inst(inst);
                let role = Role::of(func, inst);
                let own = self.epochs[inst].expand().map_or(Few::Many, Few::One);
                if let Some(region) = role.access {
                    let may_merge_anew = epochs != Few::None && epochs.join(own) == Few::Many;
                    if may_merge_anew && stores.join(Few::One(region)) == Few::Many {
                        fence_before(func, inst);
                        (stores, epochs) = Pending::default();
                    }
                    (stores, epochs) = (add_store(stores, role), epochs.join(own));
                }
                if role.is_fence {
                    // A plain store opens an epoch, in which loads get its value.
                    let opened = if own == Few::Many {
                        own
                    } else {
                        Few::One(inst)
                    };
                    (stores, epochs) = (Few::None, role.access.map_or(Few::None, |_| opened));
                }
            }
            at_end[node] = (stores, epochs);
        }
    }

    /// Folds the instructions of each component, under its leader.
    fn per_component<T: Copy + Default>(
        &mut self,
        func: &Function,
        graph: &Graph,
        add: impl Fn(T, Inst) -> T,
    ) -> SecondaryMap<Node, T> {
        let mut sums = SecondaryMap::new();
        if graph.has_cycles() {
            let predecessors = |node| graph.predecessors(node).iter().map(|edge| edge.node);
            self.components.compute(graph.nodes(), predecessors);
            for node in graph.nodes() {
                let sum = &mut sums[self.components.leader(node)];
                let insts = func.layout.block_insts(graph.block(node));
                *sum = insts.fold(*sum, &add);
            }
        }
        sums
    }
}
