//! Which loads and stores of the input may become one.
//!
//! Frontends write `volatile` as plain accesses, and count on the stores and calls around them to
//! keep them apart. The passes remove such stores and calls, so one walk first records what stood
//! between the accesses. An access that a pass has made or copied has no record, and is merged with
//! no other.

use super::graph::{Graph, Node};
use crate::ir::memory::{Transfer, is_exact, is_fence};
use crate::ir::walk::{insts, resolved};
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{AliasRegion, Function, Inst, Value};
use cranelift_codegen::packed_option::PackedOption;

/// Each store, call and meeting of paths gets the next number.
type Stamp = u32;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Record {
    address: PackedOption<Value>,
    /// The last store or fence before the access.
    epoch: Stamp,
    /// The last that Cranelift orders with it, by their alias regions. A store is its own.
    version: Stamp,
}

/// What came last on the way to a point.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Latest {
    store: Stamp,
    /// A store with no alias region counts as one.
    fence: Stamp,
}

#[derive(Default)]
pub struct Epochs {
    records: SecondaryMap<Inst, Record>,
    at_end: SecondaryMap<Node, Latest>,
    /// The last in reverse postorder, which is no earlier than the last on any path.
    region_stores: SecondaryMap<AliasRegion, Stamp>,
}

impl Epochs {
    /// Looks at `func` before any pass has.
    pub fn compute(&mut self, func: &Function, graph: &Graph) {
        self.records.clear();
        self.records.resize(func.dfg.num_insts());
        self.at_end.resize(graph.len());
        self.region_stores.clear();
        let mut stamps = 1..;
        let mut stamp = || stamps.next().unwrap_or(Stamp::MAX);
        for node in graph.nodes() {
            let mut latest = self.at_start(graph, node, stamp());
            // The access just before, if that is a store.
            let mut last_store = None;
            for inst in insts(func, graph.block(node)) {
                let Some(access) = Transfer::of(&func.dfg, inst) else {
                    if is_fence(&func.dfg, inst) {
                        let now = stamp();
                        (latest.store, latest.fence, last_store) = (now, now, None);
                    }
                    continue;
                };
                let address = resolved(&func.dfg, access.address);
                let (epoch, region) = (latest.store, access.flags.alias_region());
                let place = Some((address, access.offset, region)).filter(|_| access.is_store);
                let mut version = latest.fence;
                if access.is_store {
                    // Cranelift drops a store that the very next access overwrites.
                    version = if place == last_store { epoch } else { stamp() };
                    latest.store = version;
                    *region.map_or(&mut latest.fence, |it| &mut self.region_stores[it]) = version;
                } else if let Some(region) = region {
                    version = version.max(self.region_stores[region]);
                }
                last_store = place;
                self.records[inst] = Record {
                    address: address.into(),
                    epoch,
                    version,
                };
            }
            self.at_end[node] = latest;
        }
    }

    /// Another thread may write on any trip round a loop, so nothing is carried into one.
    fn at_start(&self, graph: &Graph, node: Node, now: Stamp) -> Latest {
        let agreed = |part: fn(Latest) -> Stamp| {
            let edges = graph.entries_and_back_edges(node).0.iter();
            let mut stamps = edges.map(|edge| part(self.at_end[edge.node]));
            let first = stamps.next().filter(|_| !graph.is_header(node));
            first.filter(|&first| stamps.all(|other| other == first))
        };
        Latest {
            store: agreed(|it| it.store).unwrap_or(now),
            fence: agreed(|it| it.fence).unwrap_or(now),
        }
    }

    /// Whether `access` is one of the input.
    pub fn has_record(&self, access: Inst) -> bool {
        self.records[access].address.is_some()
    }

    /// Whether `later` may be merged with `earlier`, if they turn out to touch the same bytes.
    ///
    /// It may if Cranelift merges the two in the input, or if `earlier` is a load and no store or
    /// call stood between them. A store that may trap, and an exact access, get only the former.
    pub fn may_merge(&self, earlier: &Transfer, later: &Transfer) -> bool {
        let (first, second) = (self.records[earlier.inst], self.records[later.inst]);
        let is_ordinary =
            |it: &Transfer| !is_exact(it.flags) && (!it.is_store || it.flags.notrap());
        self.has_record(earlier.inst)
            && ((first.address, first.version) == (second.address, second.version)
                || first.epoch == second.epoch
                    && !earlier.is_store
                    && is_ordinary(earlier)
                    && is_ordinary(later))
    }
}
