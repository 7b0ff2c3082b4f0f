//! Which loads and stores of the input may become one.
//!
//! Frontends write `volatile` as plain accesses, and count on the stores and calls around them to
//! keep them apart. The passes remove such stores and calls, so one walk first records what stood
//! between the accesses. The inliner takes the records along. An access that any other pass has made
//! has none, and is merged with no other.

use super::graph::{Graph, Node};
use crate::ir::memory::{Transfer, is_fence, is_volatile};
use crate::ir::walk::{insts, resolved};
use alloc::vec::Vec;
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::Type;
use cranelift_codegen::ir::{AliasRegion, Function, Inst, Value};
use cranelift_codegen::packed_option::PackedOption;

/// Each store, call and meeting of paths gets the next number.
type Stamp = u32;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Record {
    address: PackedOption<Value>,
    ty: Type,
    /// The last store or fence before the access.
    epoch: Stamp,
    /// The last that Cranelift orders with it, by their alias regions. A store is its own.
    version: Stamp,
    /// It loads one of several words in a row, which is how frontends copy a struct.
    is_of_copy: bool,
}

/// What came last on the way to a point.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Latest {
    store: Stamp,
    /// A store with no alias region counts as one.
    fence: Stamp,
}

/// What kept the accesses of a function apart, as its frontend wrote it.
#[derive(Clone, Default)]
pub struct Epochs {
    records: SecondaryMap<Inst, Record>,
    stamps: Stamp,
    at_end: SecondaryMap<Node, Latest>,
    /// The last in reverse postorder, which is no earlier than the last on any path.
    region_stores: SecondaryMap<AliasRegion, Stamp>,
}

impl Epochs {
    /// Looks at `func` before any pass has, and lists its `calls` on the way.
    pub(crate) fn compute(&mut self, func: &Function, graph: &Graph, calls: &mut Vec<Inst>) {
        calls.clear();
        self.records.clear();
        self.records.resize(func.dfg.num_insts());
        self.stamps = 0;
        self.at_end.resize(graph.len());
        self.region_stores.clear();
        for node in graph.nodes() {
            let now = self.stamp();
            let mut latest = self.at_start(graph, node, now);
            let mut previous = None;
            for inst in insts(func, graph.block(node)) {
                if let Some(mut access) = Transfer::of(&func.dfg, inst) {
                    access.address = resolved(&func.dfg, access.address);
                    self.record(&access, previous.as_ref(), &mut latest);
                    previous = Some(access);
                } else if is_fence(&func.dfg, inst) {
                    calls.extend(func.dfg.insts[inst].opcode().is_call().then_some(inst));
                    let now = self.stamp();
                    (latest.store, latest.fence, previous) = (now, now, None);
                }
            }
            self.at_end[node] = latest;
        }
    }

    fn stamp(&mut self) -> Stamp {
        self.stamps += 1;
        self.stamps
    }

    #[inline(always)]
    fn record(&mut self, access: &Transfer, previous: Option<&Transfer>, latest: &mut Latest) {
        let region = access.flags.alias_region();
        let twin = previous.filter(|it| {
            (it.address, it.is_store, it.ty, it.flags)
                == (access.address, access.is_store, access.ty, access.flags)
        });
        let distance = twin.map(|it| access.offset.wrapping_sub(it.offset) as u32);
        let mut record = Record {
            address: access.address.into(),
            ty: access.ty,
            epoch: latest.store,
            version: latest.fence,
            is_of_copy: false,
        };
        if access.is_store {
            // Cranelift drops a store that the very next access overwrites.
            if distance != Some(0) {
                latest.store = self.stamp();
            }
            record.version = latest.store;
            *region.map_or(&mut latest.fence, |it| &mut self.region_stores[it]) = latest.store;
        } else {
            if let Some(region) = region {
                record.version = record.version.max(self.region_stores[region]);
            }
            if let Some(twin) = twin.filter(|_| distance == Some(access.ty.bytes())) {
                (record.is_of_copy, self.records[twin.inst].is_of_copy) = (true, true);
            }
        }
        self.records[access.inst] = record;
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

    /// Makes room for one copy of a callee, and gives what [`Epochs::adopt`] needs for that.
    pub fn reserve(&mut self, callee: &Self) -> u32 {
        let base = self.stamps;
        self.stamps = base.saturating_add(callee.stamps);
        base
    }

    /// Gives `copy` the record of the callee's `access`.
    #[inline]
    pub fn adopt(&mut self, callee: &Self, base: u32, access: Inst, copy: Inst) {
        let mut record = callee.records[access];
        if record != Record::default() && self.stamps < Stamp::MAX {
            (record.epoch, record.version) = (base + record.epoch, base + record.version);
            self.records[copy] = record;
        }
    }

    /// Whether `load` is part of a copy of several words. Nobody can count on the width of those.
    pub(crate) fn is_of_copy(&self, load: Inst) -> bool {
        self.records[load].is_of_copy
    }

    pub(crate) fn note_copy(&mut self, load: Inst) {
        self.records[load].is_of_copy = true;
    }

    /// Whether `access` is one of the input.
    pub(crate) fn has_record(&self, access: Inst) -> bool {
        self.records[access].address.is_some()
    }

    /// Whether the input had no store or call between two accesses.
    pub(crate) fn are_of_one_epoch(&self, a: Inst, b: Inst) -> bool {
        self.has_record(a) && self.records[a].epoch == self.records[b].epoch
    }

    /// Whether `later` may be merged with `earlier`, if they turn out to touch the same bytes.
    ///
    /// It may if Cranelift merges the two in the input, or if `earlier` is a load and no store or
    /// call stood between them. A store that may trap or that had another address, and a volatile access,
    /// get only the former.
    pub(crate) fn may_merge(&self, earlier: &Transfer, later: &Transfer) -> bool {
        let (first, second) = (self.records[earlier.inst], self.records[later.inst]);
        let is_ordinary =
            |it: &Transfer| !is_volatile(it.flags) && (!it.is_store || it.flags.notrap());
        self.has_record(earlier.inst)
            && self.has_record(later.inst)
            && ((first.address, first.ty, first.version)
                == (second.address, second.ty, second.version)
                || first.epoch == second.epoch
                    && !earlier.is_store
                    && (!later.is_store || first.address == second.address)
                    && is_ordinary(earlier)
                    && is_ordinary(later))
    }
}
