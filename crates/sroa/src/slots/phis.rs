//! Where a partition may need a block parameter: the iterated dominance frontier of its writes.
//!
//! These are only candidates. The rewrite makes a parameter when something live asks for it.

use crate::analysis::budget::Budget;
use crate::analysis::dominators::{Dominators, Frontiers};
use crate::analysis::graph::{Graph, Node};
use alloc::vec::Vec;
use cranelift_codegen::entity::{PrimaryMap, SecondaryMap, entity_impl};
use cranelift_codegen::ir::Function;
use cranelift_codegen::packed_option::PackedOption;

/// With more edges than this into its phis, a partition is worth a liveness analysis.
const CHEAP_EDGES: usize = 128;
/// Cranelift's limit.
const MAX_BLOCK_PARAMS: usize = u16::MAX as usize;

/// A partition: some bytes of a slot that are promoted or left as one.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Part(u32);
entity_impl!(Part, "part");

/// What phis are placed in.
#[derive(Clone, Copy)]
pub struct Blocks<'a> {
    pub func: &'a Function,
    pub graph: &'a Graph,
    pub dominators: &'a Dominators,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct PhiId(u32);
entity_impl!(PhiId, "phi");

pub struct Phi {
    pub node: Node,
    pub part: Part,
    /// Where the list of what each edge brings starts, among the lists of all phis.
    pub first_edge: u32,
    next_in_node: PackedOption<PhiId>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct EventId(u32);
entity_impl!(EventId);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Effect {
    /// A read of what the block was entered with.
    Read,
    PartialWrite,
    Overwrite,
}

struct Event {
    node: Node,
    effect: Effect,
    earlier: PackedOption<EventId>,
}

#[derive(Clone, Copy, Default)]
struct History {
    latest: PackedOption<EventId>,
    overwritten_in: PackedOption<Node>,
    /// A block that overwrites the partition before all else and dominates all its other events,
    /// or the entry. No phi is needed outside it.
    root: Node,
    is_read: bool,
    is_written_below_root: bool,
}

/// Each field holds the last partition for which it was true.
#[derive(Clone, Copy, Default)]
struct Stamps {
    queued: PackedOption<Part>,
    phis: PackedOption<Part>,
    overwrites: PackedOption<Part>,
    live: PackedOption<Part>,
}

#[derive(Default)]
pub struct Phis {
    pub all: PrimaryMap<PhiId, Phi>,
    /// The total number of edges into phis.
    pub edges: u32,
    /// The last phi of each node, and how many it has.
    by_node: SecondaryMap<Node, (PackedOption<PhiId>, u32)>,

    events: PrimaryMap<EventId, Event>,
    histories: SecondaryMap<Part, History>,
    frontiers: Frontiers,
    stamps: SecondaryMap<Node, Stamps>,
    worklist: Vec<Node>,
    found: Vec<(Node, Part)>,
}

impl Phis {
    /// Forgets all. Tells whether any of so many partitions may need a phi.
    pub fn begin(&mut self, graph: &Graph, parts: usize) -> bool {
        self.all.clear();
        self.by_node.clear();
        self.edges = 0;
        if parts == 0 || !graph.has_joins() {
            return false;
        }
        self.events.clear();
        self.histories.clear();
        self.histories.resize(parts);
        self.stamps.clear();
        self.frontiers.clear();
        true
    }

    /// Makes the phis of all of `parts`, whose events are recorded, or of none.
    pub fn place(
        &mut self,
        input: Blocks,
        parts: impl ExactSizeIterator<Item = Part>,
        budget: &mut Budget,
    ) -> Option<()> {
        self.found.clear();
        let count = parts.len();
        for part in parts {
            let history = self.histories[part];
            if history.is_read && history.is_written_below_root {
                self.find(input, part, budget)?;
            }
        }
        self.commit(input, count)
    }

    #[inline]
    pub fn in_node(&self, node: Node) -> impl Iterator<Item = PhiId> {
        core::iter::successors(self.by_node[node].0.expand(), |&phi| {
            self.all[phi].next_in_node.expand()
        })
    }

    /// Drops from `crowded` the phis that nothing reads, and sorts the rest.
    pub fn retain_live(&mut self, input: Blocks, crowded: &mut Vec<(Part, Node)>) {
        crowded.sort_unstable();
        self.stamps.clear();
        let (mut budget, mut marked) = (Budget::new(input.func), None);
        let mut is_known = false;
        crowded.retain(|&(part, node)| {
            if marked.replace(part) != Some(part) {
                self.worklist.clear();
                is_known = self.mark_live(input, part, &mut budget).is_some();
            }
            !is_known || self.stamps[node].live == part.into()
        });
    }

    /// How many phis `node` has.
    pub fn count(&self, node: Node) -> u32 {
        self.by_node[node].1
    }

    /// Events come block by block in reverse postorder, and in program order within each.
    #[inline]
    pub fn record(&mut self, input: Blocks, node: Node, part: Part, effect: Effect) {
        let history = &mut self.histories[part];
        if history.overwritten_in == node.into() {
            return;
        }
        match history.latest.expand().map(|event| &self.events[event]) {
            Some(event) if (event.node, event.effect) == (node, effect) => return,
            Some(_) if !input.dominators.dominates(history.root, node) => {
                history.root = Node::default();
                history.is_written_below_root = true;
            }
            None if effect == Effect::Overwrite => history.root = node,
            _ => {}
        }
        if effect == Effect::Overwrite {
            history.overwritten_in = node.into();
        }
        history.is_read |= effect == Effect::Read;
        history.is_written_below_root |= effect != Effect::Read && node != history.root;
        let earlier = history.latest;
        history.latest = self
            .events
            .push(Event {
                node,
                effect,
                earlier,
            })
            .into();
    }

    /// Adds the phis of `part` to `found`.
    fn find(&mut self, input: Blocks, part: Part, budget: &mut Budget) -> Option<()> {
        let Blocks {
            graph, dominators, ..
        } = input;
        let history = self.histories[part];
        self.frontiers.ensure(input.func, graph, dominators)?;
        let stamp = PackedOption::from(part);
        self.worklist.clear();
        for event in events(&self.events, history).filter(|e| e.effect != Effect::Read) {
            self.stamps[event.node].queued = stamp;
            self.worklist.push(event.node);
        }
        let first = self.found.len();
        while let Some(node) = self.worklist.pop() {
            budget.spend(self.frontiers.of(node).len())?;
            for &join in self.frontiers.of(node) {
                let stamps = &mut self.stamps[join];
                if stamps.phis == stamp
                    || join == history.root
                    || !dominators.dominates(history.root, join)
                {
                    continue;
                }
                stamps.phis = stamp;
                self.found.push((join, part));
                if core::mem::replace(&mut stamps.queued, stamp) != stamp {
                    self.worklist.push(join);
                }
            }
        }
        let edges = |found: &[(Node, Part)]| -> usize {
            found
                .iter()
                .map(|&(node, _)| graph.predecessors(node).len())
                .sum()
        };
        if edges(&self.found[first..]) > CHEAP_EDGES {
            self.mark_live(input, part, budget)?;
            let dead = self
                .found
                .extract_if(first.., |(node, _)| self.stamps[*node].live != stamp);
            dead.for_each(drop);
        }
        budget.spend(edges(&self.found[first..]))
    }

    /// Stamps the blocks on whose entry `part` is live.
    fn mark_live(&mut self, input: Blocks, part: Part, budget: &mut Budget) -> Option<()> {
        let stamp = PackedOption::from(part);
        for event in events(&self.events, self.histories[part]) {
            match event.effect {
                Effect::Overwrite => self.stamps[event.node].overwrites = stamp,
                Effect::PartialWrite => {}
                Effect::Read => {
                    self.stamps[event.node].live = stamp;
                    self.worklist.push(event.node);
                }
            }
        }
        while let Some(node) = self.worklist.pop() {
            let edges = input.graph.predecessors(node);
            budget.spend(edges.len())?;
            for edge in edges {
                let stamps = &mut self.stamps[edge.node];
                if stamps.overwrites != stamp && stamps.live != stamp {
                    stamps.live = stamp;
                    self.worklist.push(edge.node);
                }
            }
        }
        Some(())
    }

    /// Turns `found` into phis, unless some block would get too many parameters.
    fn commit(&mut self, Blocks { func, graph, .. }: Blocks, most_per_node: usize) -> Option<()> {
        for &(node, _) in &self.found {
            let params = func.dfg.num_block_params(graph.block(node));
            if params + self.by_node[node].1 as usize + most_per_node > MAX_BLOCK_PARAMS {
                return None;
            }
        }
        for &(node, part) in &self.found {
            let (next_in_node, count) = self.by_node[node];
            let phi = self.all.push(Phi {
                node,
                part,
                first_edge: self.edges,
                next_in_node,
            });
            self.by_node[node] = (phi.into(), count + 1);
            self.edges += graph.predecessors(node).len() as u32;
        }
        Some(())
    }
}

fn events(all: &PrimaryMap<EventId, Event>, history: History) -> impl Iterator<Item = &Event> {
    let get = |event: PackedOption<EventId>| event.expand().map(|event| &all[event]);
    core::iter::successors(get(history.latest), move |event| get(event.earlier))
}
