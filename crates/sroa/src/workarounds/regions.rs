//! Cranelift 0.135 to 0.139 take a load with no alias region to miss every store that has one.
//!
//! Frontends rely on the opposite, and are right as long as some call or plain store stands between
//! the two. When that goes, a fence takes its place:
//!
//! ```clif
//! v2 = load.i64 v0                 v2 = load.i64 v0
//! store region0 v1, v0             store region0 v1, v0
//! store v2, slot            =>     sequence_point
//! v3 = load.i64 v0                 v3 = load.i64 v0
//! ```
//!
//! A store with no region needs the same, or it is dropped if it restores the earlier value. From
//! 0.139 on, such a store is no fence either, so an access with a region needs one after it. Two
//! regions are kept apart only in a function that uses both for one address.
//!
//! One sweep finds what may have been stored since the last fence. It assumes the worst of a back
//! edge, so it needs no second.

use super::barriers::fence_before;
use super::sites::{Sites, is_fence};
use crate::analysis::graph::{Graph, Node};
use crate::version::PLAIN_STORES_ARE_FENCES;
use alloc::collections::BTreeMap;
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{AliasRegion, Function, InstructionData};

/// The stores since the last fence.
#[derive(Clone, Copy, Default, PartialEq)]
enum Pending {
    #[default]
    Nothing,
    /// All have this region, or none.
    All(Option<AliasRegion>),
    /// They have several regions.
    Regions,
    Anything,
}

impl Pending {
    fn join(self, other: Self) -> Self {
        match (self, other) {
            (Self::Nothing, either) | (either, Self::Nothing) => either,
            _ if self == other => self,
            (Self::All(Some(_)) | Self::Regions, Self::All(Some(_)) | Self::Regions) => {
                Self::Regions
            }
            _ => Self::Anything,
        }
    }

    /// Whether an access with `region` may need one of the stores, which Cranelift would miss.
    fn hides_from(self, region: Option<AliasRegion>, regions_overlap: bool) -> bool {
        match self {
            Self::Nothing => false,
            Self::All(stored) if stored == region => false,
            Self::All(Some(_)) | Self::Regions => region.is_none() || regions_overlap,
            Self::All(None) | Self::Anything => true,
        }
    }
}

pub fn guard(func: &mut Function, graph: &Graph, sites: &Sites) {
    let last = |has: fn(&Sites, Node) -> bool| graph.nodes().rev().find(|&node| has(sites, node));
    let last_with_region = last(|sites, node| sites.effects[node].stores_to_a_region);
    let last_plain = last(|sites, node| sites.effects[node].last_store.is_some());
    let regions_overlap = regions_overlap(func);

    let mut at_end = SecondaryMap::<Node, Pending>::with_capacity(graph.len());
    for node in graph.nodes() {
        let (entries, back_edges) = graph.entries_and_back_edges(node);
        let incoming = entries.iter().map(|edge| at_end[edge.node]);
        let mut pending = incoming.fold(Pending::Nothing, Pending::join);
        if !back_edges.is_empty() && last_with_region >= Some(node) {
            pending = pending.join(Pending::Regions);
        }
        if !back_edges.is_empty() && last_plain >= Some(node) && !PLAIN_STORES_ARE_FENCES {
            pending = pending.join(Pending::All(None));
        }

        let mut next = func.layout.first_inst(graph.block(node));
        while let Some(inst) = next {
            next = func.layout.next_inst(inst);
            let data = func.dfg.insts[inst];
            if is_fence(data.opcode()) {
                pending = Pending::Nothing;
            } else if matches!(
                data,
                InstructionData::Load { .. } | InstructionData::Store { .. }
            ) {
                let region = data.alias_region(&func.dfg);
                if pending.hides_from(region, regions_overlap) {
                    fence_before(func, inst);
                    pending = Pending::Nothing;
                }
                if data.opcode().can_store() && (region.is_some() || !PLAIN_STORES_ARE_FENCES) {
                    pending = pending.join(Pending::All(region));
                }
            }
        }
        at_end[node] = pending;
    }
}

/// Whether two regions are used for one place.
fn regions_overlap(func: &Function) -> bool {
    let dfg = &func.dfg;
    let mut seen = BTreeMap::new();
    let mut insts = func
        .layout
        .blocks()
        .flat_map(|block| func.layout.block_insts(block));
    dfg.alias_regions.len() > 1
        && insts.any(|inst| {
            let (address, offset) = match dfg.insts[inst] {
                InstructionData::Load { arg, offset, .. }
                | InstructionData::Store {
                    args: [_, arg],
                    offset,
                    ..
                } => (arg, i32::from(offset)),
                _ => return false,
            };
            let place = (dfg.resolve_aliases(address), offset);
            (dfg.insts[inst].alias_region(dfg))
                .is_some_and(|region| *seen.entry(place).or_insert(region) != region)
        })
}
