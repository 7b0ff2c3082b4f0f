//! Whether the scalars are sure to fit the bounds of [`pressure`](crate::slots::plan::pressure).

use super::census::{Census, WORD};
use crate::analysis::graph::Node;
use crate::ir::target::Target;
use crate::slots::phis::{Blocks, Part};
use crate::slots::plan::pressure::{largest_frame, span_budget};
use alloc::vec::Vec;
use cranelift_codegen::entity::{PrimaryMap, SecondaryMap};

/// A life of no more blocks than this is cheap, however many there are.
const SHORT: u32 = 32;

/// A place among the accesses in reverse postorder, counted from 1, and its block.
type Point = (u32, Node);

/// What holds at the end of a block, of all up to there.
struct Mark {
    accesses: u32,
    last_header: Node,
    /// The last block that leads back to a header.
    last_latch: Node,
}

#[derive(Default)]
pub struct Lives {
    /// The first and the last access of each word.
    lives: SecondaryMap<Part, (Point, Point)>,
    marks: PrimaryMap<Node, Mark>,
    /// By how many bytes of spills each access changes what is live.
    steps: Vec<i32>,
}

impl Lives {
    /// Refuses the slots that would make register allocation slow. Gives the most bytes that the
    /// others may spill, unless the frame has no room for those.
    pub fn limit(&mut self, census: &mut Census, blocks: Blocks, target: Target) -> Option<u64> {
        self.measure(census, blocks);
        let span = |word| {
            let (start, end): (Point, Point) = self.lives[word];
            end.1.as_u32() - start.1.as_u32()
        };
        let words = census.words.keys();
        if words.map(|word| u64::from(span(word))).sum::<u64>() > span_budget(blocks.func) {
            for (word, data) in &census.words {
                census.slots[data.slot].is_simple &= span(word) <= SHORT;
            }
        }

        self.steps.clear();
        self.steps.resize(census.accesses.len() + 2, 0);
        let mut stock = 0;
        for (word, data) in census.words.iter().filter(|it| census.is_simple(it.0)) {
            stock += u64::from(WORD);
            if data.is_read {
                let ((start, _), (end, _)) = self.lives[word];
                let bytes = target.spill_bytes(data.ty) as i32;
                self.steps[start as usize] += bytes;
                self.steps[end as usize + 1] -= bytes;
            }
        }
        let (mut live, mut most) = (0, 0);
        for &step in &self.steps {
            live += i64::from(step);
            most = most.max(live);
        }
        Some(most as u64).filter(|&most| most <= largest_frame(stock))
    }

    fn measure(&mut self, census: &Census, Blocks { graph, .. }: Blocks) {
        self.lives.clear();
        self.lives.resize(census.words.len());
        self.marks.clear();
        let (mut accesses, mut last_header, mut last_latch) = Default::default();
        for node in graph.nodes() {
            for access in census.in_block(graph.block(node)) {
                accesses += 1;
                let (start, end) = &mut self.lives[access.word];
                *end = (accesses, node);
                if start.0 == 0 {
                    *start = *end;
                }
            }
            if graph.has_cycles() {
                if graph.is_header(node)
                    && let Some(latch) = graph.predecessors(node).last()
                {
                    (last_header, last_latch) = (node, latch.node.max(last_latch));
                }
                self.marks.push(Mark {
                    accesses,
                    last_header,
                    last_latch,
                });
            }
        }
        // What comes into a loop is live all through it.
        for (start, end) in self.lives.values_mut() {
            if let Some(mark) = self.marks.get(end.1).filter(|it| it.last_header > start.1) {
                *end = (self.marks[mark.last_latch].accesses, mark.last_latch).max(*end);
            }
        }
    }
}
