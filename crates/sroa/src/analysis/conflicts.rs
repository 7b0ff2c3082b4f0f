//! Which slots hold something at the same time.
//!
//! A slot is *live* where it has been mentioned and may still be read, or where its address is out.
//! The end of its life undoes both. A run of writes that covers every byte that matters starts a
//! life too, so a slot that each trip round a loop writes anew is dead between trips. Two slots
//! conflict if one is mentioned where the other is live.
//!
//! The sets only grow, so the walks reach a fixed point. They have a budget besides.

use super::budget::Budget;
use super::graph::{Graph, Node};
use super::uses::access::{Access, Kind};
use super::uses::table::Uses;
use alloc::vec::Vec;
use core::ops::Range;
use cranelift_codegen::entity::{EntityRef, SecondaryMap};
use cranelift_codegen::ir::StackSlot;

const BITS: usize = u64::BITS as usize;

/// How many words of a set one step of the budget pays for.
const WORDS_PER_STEP: usize = 4;

/// A set of slots. Nearly all functions need one word, and get code of their own.
#[derive(Clone, Copy)]
struct Set<const WORDS: usize>([u64; WORDS]);

impl<const WORDS: usize> Set<WORDS> {
    fn load(sets: &[u64], index: usize) -> Self {
        Self(sets.as_chunks().0[index])
    }

    /// Adds this to one of the `sets`, and tells whether that grew.
    fn add_to(&self, sets: &mut [u64], index: usize) -> bool {
        let mut new = 0;
        for (word, more) in sets.as_chunks_mut::<WORDS>().0[index]
            .iter_mut()
            .zip(self.0)
        {
            new |= more & !*word;
            *word |= more;
        }
        new != 0
    }

    fn has(&self, member: u16) -> bool {
        has(&self.0, member.into())
    }

    fn put(&mut self, member: u16, is_in: bool) {
        let (word, bit) = (
            &mut self.0[usize::from(member) / BITS],
            usize::from(member) % BITS,
        );
        *word = *word & !(1 << bit) | u64::from(is_in) << bit;
    }
}

fn has(set: &[u64], member: usize) -> bool {
    set[member / BITS] >> (member % BITS) & 1 != 0
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Effect {
    Read,
    Write,
    /// The first of some writes after which nothing older can be read.
    Overwrite,
    Escape,
    End,
}

#[derive(Clone, Copy)]
struct Mention {
    access: u32,
    member: u16,
    effect: Effect,
    /// The slot may be read later.
    is_needed_after: bool,
}

/// The bytes of a slot in at most 64 equal pieces.
#[derive(Clone, Copy, Default)]
struct Pieces {
    shift: u32,
    /// Those that are both written and read.
    wanted: u64,
    /// Those that are certain to be written before the next read in this block.
    covered: u64,
    node: Node,
}

impl Pieces {
    fn between(first: u32, end: u32) -> u64 {
        let below = |n| 1u64.checked_shl(n).unwrap_or(0).wrapping_sub(1);
        below(end) & !below(first)
    }

    fn around(&self, bytes: Range<u32>) -> u64 {
        Self::between(
            bytes.start >> self.shift,
            bytes.end.div_ceil(1 << self.shift),
        )
    }

    /// The last piece may be short, so a write that reaches `size` fills it.
    fn inside(&self, bytes: Range<u32>, size: u32) -> u64 {
        let end = if bytes.end >= size {
            u64::BITS
        } else {
            bytes.end >> self.shift
        };
        Self::between(bytes.start.div_ceil(1 << self.shift), end)
    }
}

#[derive(Default)]
pub struct Conflicts {
    /// The place of each slot among those that were asked about.
    members: SecondaryMap<StackSlot, Option<u16>>,
    pieces: Vec<Pieces>,
    mentions: Vec<Mention>,
    by_node: Vec<Range<usize>>,
    /// At the start of each block.
    used: Vec<u64>,
    escaped: Vec<u64>,
    /// At the end of each block.
    needed: Vec<u64>,
    /// For each slot, those that are live where it is mentioned.
    rivals: Vec<u64>,
    /// The words of each of those sets.
    width: usize,
}

impl Conflicts {
    /// The most slots that can be asked about.
    pub const MAX_SLOTS: usize = 1024;

    /// Gives `None` if the budget runs out.
    pub fn compute(
        &mut self,
        graph: &Graph,
        uses: &Uses,
        slots: &[StackSlot],
        budget: Budget,
    ) -> Option<()> {
        debug_assert!(slots.len() <= Self::MAX_SLOTS);
        self.list_mentions(graph, uses, slots);
        self.find_overwrites(graph, uses, slots);
        match slots.len().div_ceil(BITS) {
            ..=1 => self.solve::<1>(graph, uses, budget),
            2..=4 => self.solve::<4>(graph, uses, budget),
            _ => self.solve::<{ Conflicts::MAX_SLOTS / BITS }>(graph, uses, budget),
        }
    }

    /// Whether the slots at two places of the list conflict.
    pub fn between(&self, a: usize, b: usize) -> bool {
        has(&self.rivals[a * self.width..], b) || has(&self.rivals[b * self.width..], a)
    }

    fn solve<const WORDS: usize>(
        &mut self,
        graph: &Graph,
        uses: &Uses,
        mut budget: Budget,
    ) -> Option<()> {
        self.width = WORDS;
        for (sets, count) in [
            (&mut self.used, graph.len()),
            (&mut self.escaped, graph.len()),
            (&mut self.needed, graph.len()),
            (&mut self.rivals, self.pieces.len()),
        ] {
            sets.clear();
            sets.resize(count * WORDS, 0);
        }
        let walk = graph.len() * WORDS.div_ceil(WORDS_PER_STEP) + self.mentions.len();
        while self.sweep_forwards::<WORDS>(graph) {
            budget.spend(walk)?;
        }
        while self.sweep_backwards::<WORDS>(graph) {
            budget.spend(walk)?;
        }
        for node in graph.nodes() {
            self.find_rivals::<WORDS>(uses, node);
        }
        Some(())
    }

    fn list_mentions(&mut self, graph: &Graph, uses: &Uses, slots: &[StackSlot]) {
        self.members.clear();
        self.pieces.clear();
        for (member, &slot) in (0..).zip(slots) {
            self.members[slot] = Some(member);
            let per_piece = uses.slots[slot].size.div_ceil(u64::BITS);
            self.pieces.push(Pieces {
                shift: per_piece.next_power_of_two().ilog2(),
                ..Pieces::default()
            });
        }
        self.mentions.clear();
        self.by_node.clear();
        for node in graph.nodes() {
            let start = self.mentions.len();
            for index in uses.in_node(node) {
                let access = &uses.accesses[index];
                let member = access.slot.expand().and_then(|slot| self.members[slot]);
                let (Some(member), Some(effect)) = (member, effect(access)) else {
                    continue;
                };
                if matches!(effect, Effect::Write | Effect::Escape) {
                    let pieces = &mut self.pieces[usize::from(member)];
                    pieces.wanted |= pieces.around(access.bytes());
                }
                self.mentions.push(Mention {
                    access: index as u32,
                    member,
                    effect,
                    is_needed_after: false,
                });
            }
            self.by_node.push(start..self.mentions.len());
        }
        for (pieces, &slot) in self.pieces.iter_mut().zip(slots) {
            pieces.wanted &= pieces.around(uses.slots[slot].reads.clone());
        }
    }

    fn find_overwrites(&mut self, graph: &Graph, uses: &Uses, slots: &[StackSlot]) {
        for node in graph.nodes() {
            let mentions = self.by_node[node.index()].clone();
            for mention in self.mentions[mentions].iter_mut().rev() {
                let member = usize::from(mention.member);
                let (pieces, access) = (
                    &mut self.pieces[member],
                    &uses.accesses[mention.access as usize],
                );
                if core::mem::replace(&mut pieces.node, node) != node
                    || mention.effect != Effect::Write
                {
                    pieces.covered = 0;
                }
                if mention.effect == Effect::Write && access.kind != Kind::NocaptureWrite {
                    pieces.covered |= pieces.inside(access.bytes(), uses.slots[slots[member]].size);
                    if pieces.wanted & !pieces.covered == 0 {
                        mention.effect = Effect::Overwrite;
                    }
                }
            }
        }
    }

    /// Tells whether another walk is needed.
    fn sweep_forwards<const WORDS: usize>(&mut self, graph: &Graph) -> bool {
        let mut is_open = false;
        for node in graph.nodes() {
            let mut used = Set::<WORDS>::load(&self.used, node.index());
            let mut escaped = Set::load(&self.escaped, node.index());
            for mention in &self.mentions[self.by_node[node.index()].clone()] {
                mention.advance(&mut used, &mut escaped);
            }
            for edge in graph.successors(node) {
                let next = edge.node.index();
                let has_grown =
                    used.add_to(&mut self.used, next) | escaped.add_to(&mut self.escaped, next);
                is_open |= has_grown && edge.node <= node;
            }
        }
        is_open
    }

    fn sweep_backwards<const WORDS: usize>(&mut self, graph: &Graph) -> bool {
        let mut is_open = false;
        for node in graph.nodes().rev() {
            let mut needed = Set::<WORDS>::load(&self.needed, node.index());
            step_back(
                &mut self.mentions[self.by_node[node.index()].clone()],
                &mut needed,
            );
            for edge in graph.predecessors(node) {
                is_open |= needed.add_to(&mut self.needed, edge.node.index()) && edge.node >= node;
            }
        }
        is_open
    }

    fn find_rivals<const WORDS: usize>(&mut self, uses: &Uses, node: Node) {
        let mentions = &mut self.mentions[self.by_node[node.index()].clone()];
        if mentions.is_empty() {
            return;
        }
        let [mut used, mut escaped, mut live] = [&self.used, &self.escaped, &self.needed]
            .map(|sets| Set::<WORDS>::load(sets, node.index()));
        step_back(mentions, &mut live);
        live.0 = core::array::from_fn(|word| live.0[word] & used.0[word] | escaped.0[word]);
        let inst = |mention: &Mention| uses.accesses[mention.access as usize].inst;
        for mentions in mentions.chunk_by(|a, b| inst(a) == inst(b)) {
            // An instruction may touch its slots in any order.
            let touches = mentions.iter().filter(|it| it.effect != Effect::End);
            for mention in touches.clone() {
                live.put(mention.member, true);
            }
            for mention in touches {
                live.add_to(&mut self.rivals, mention.member.into());
            }
            for mention in mentions {
                let member = mention.member;
                mention.advance(&mut used, &mut escaped);
                live.put(
                    member,
                    used.has(member) && mention.is_needed_after || escaped.has(member),
                );
            }
        }
    }
}

impl Mention {
    fn advance<const WORDS: usize>(&self, used: &mut Set<WORDS>, escaped: &mut Set<WORDS>) {
        used.put(self.member, self.effect != Effect::End);
        if matches!(self.effect, Effect::Escape | Effect::End) {
            escaped.put(self.member, self.effect == Effect::Escape);
        }
    }
}

/// Takes the slots that are `needed` from the end of a block to its start.
fn step_back<const WORDS: usize>(mentions: &mut [Mention], needed: &mut Set<WORDS>) {
    for mention in mentions.iter_mut().rev() {
        mention.is_needed_after = needed.has(mention.member);
        match mention.effect {
            Effect::Read | Effect::Escape => needed.put(mention.member, true),
            Effect::Overwrite | Effect::End => needed.put(mention.member, false),
            Effect::Write => {}
        }
    }
}

fn effect(access: &Access) -> Option<Effect> {
    Some(match access.kind {
        Kind::Load | Kind::CopyFrom | Kind::NocaptureRead => Effect::Read,
        Kind::Store | Kind::CopyTo | Kind::Fill | Kind::NocaptureWrite => Effect::Write,
        Kind::Escape => Effect::Escape,
        Kind::Nothing if access.ends_life() => Effect::End,
        Kind::Nothing | Kind::ReadBack => return None,
    })
}
