//! The loops that have no fence in them, and that may wait or never end.

use super::sites::Sites;
use crate::analysis::budget::Budget;
use crate::analysis::graph::{Graph, Node};
use crate::analysis::waiting::Waiting;
use crate::version::PLAIN_STORES_ARE_FENCES;
use alloc::vec::Vec;
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{Function, Inst};
use cranelift_codegen::packed_option::PackedOption;

#[derive(Clone, Copy)]
pub struct WaitingLoop {
    pub header: Node,
    /// It loads from an address that may be the same each time.
    pub rereads: bool,
}

#[derive(Default)]
pub struct Loops {
    pub waiting: Vec<WaitingLoop>,
    /// In loops with no counted exit, the loads that may read what one before them has.
    pub second_reads: Vec<Inst>,
    /// The blocks of the current loop, and the last header that each block was found under.
    body: Vec<Node>,
    headers: SecondaryMap<Node, PackedOption<Node>>,
    exits: Waiting,
}

impl Loops {
    pub fn compute(&mut self, func: &Function, graph: &Graph, sites: &Sites) {
        self.waiting.clear();
        self.second_reads.clear();
        if !graph.has_cycles() {
            return;
        }
        self.headers.clear();
        let stores_fence = PLAIN_STORES_ARE_FENCES || func.dfg.alias_regions.len() == 0;
        let is_fenced = |node: Node| {
            let effects = sites.effects[node];
            effects.has_fence || (stores_fence && effects.last_store.is_some())
        };
        let mut budget = Budget::new(func);
        for header in graph.nodes() {
            if !graph.is_header(header) {
                continue;
            }
            let exits = match self.find_body(graph, header, is_fenced, &mut budget) {
                Some(false) => continue,
                Some(true) => self.exits.classify(func, graph, &self.body, &mut budget),
                None => None,
            };
            let Some(mut exits) = exits else {
                self.waiting.push(WaitingLoop {
                    header,
                    rereads: true,
                });
                continue;
            };
            if exits.has_polled_exit || !exits.has_counted_exit {
                let rereads = !exits.reads.is_empty();
                self.waiting.push(WaitingLoop { header, rereads });
            }
            if !exits.has_counted_exit {
                let offset = |&load: &Inst| func.dfg.insts[load].load_store_offset();
                exits.reads.sort_by_key(offset);
                let repeated = exits
                    .reads
                    .windows(2)
                    .filter(|it| offset(&it[0]) == offset(&it[1]));
                self.second_reads.extend(repeated.map(|pair| pair[1]));
            }
        }
    }

    /// Walks back from the back edges. Tells whether it met no fence, if the budget lasts.
    fn find_body(
        &mut self,
        graph: &Graph,
        header: Node,
        is_fenced: impl Fn(Node) -> bool,
        budget: &mut Budget,
    ) -> Option<bool> {
        self.body.clear();
        self.body.push(header);
        self.headers[header] = header.into();
        let mut next = 0;
        while let Some(&node) = self.body.get(next) {
            next += 1;
            if is_fenced(node) {
                return Some(false);
            }
            budget.spend(graph.predecessors(node).len())?;
            for edge in graph.predecessors(node) {
                // Earlier blocks lead into an irreducible loop from the side.
                if edge.node > header && self.headers[edge.node] != header.into() {
                    self.headers[edge.node] = header.into();
                    self.body.push(edge.node);
                }
            }
        }
        self.body.sort_unstable();
        Some(true)
    }
}
