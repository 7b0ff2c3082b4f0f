//! What promotion costs once there are more values than registers.
//!
//! A value that finds no register is spilled, and then costs what it did in its slot, or more:
//!
//! - A spill takes a whole register's worth of frame, so narrow fields make the frame grow.
//! - A block parameter is moved on every edge, whether or not the path touches it.
//! - Register allocation takes time for each block in which each value is live.
//!
//! Where one of these goes too far, the partitions that are used least stay in memory. Lives are
//! intervals of the list of accesses, which is about how the allocator shares spill slots too.

use super::parts::{Input, PartData, Plan};
use crate::analysis::frame::Frames;
use crate::analysis::graph::Node;
use crate::analysis::uses::access::Access;
use crate::ir::target::Banks;
use crate::slots::phis::{Part, Phis};
use alloc::collections::BinaryHeap;
use alloc::vec::Vec;
use core::cmp::Reverse;
use cranelift_codegen::entity::{EntitySet, SecondaryMap};
use cranelift_codegen::ir::Function;

/// The frame may grow by a quarter and this much.
const FRAME_SLACK: u64 = 56;
/// How many blocks all values together may be live in, for each instruction, and beyond that.
const SPAN_PER_INST: u64 = 6;
const FREE_SPAN: u64 = 1 << 15;
/// What a parameter that has no register costs for each run of its block, in loads and stores.
const MOVE_COST: f32 = 0.5;
/// Beyond this many edges into its parameters, the allocator takes quadratic time to join a value.
pub const MAX_EDGES: u32 = 1024;
/// No deeper nest of loops is looked at to end a life.
const LOOP_DEPTH: usize = 8;

/// What slots of so many bytes may become, with their spills.
pub fn largest_frame(stock: u64) -> u64 {
    stock + stock / 4 + FRAME_SLACK
}

/// How many blocks all values together may be live in.
pub fn span_budget(func: &Function) -> u64 {
    FREE_SPAN + SPAN_PER_INST * func.dfg.num_insts() as u64
}

#[derive(Clone, Copy, Default)]
struct Life {
    /// The first and the last access, with their blocks.
    start: (u32, Node),
    end: (u32, Node),
    is_used: bool,
    /// Its accesses, weighted by how often they run.
    heat: f32,
    /// What its parameters cost in crowded blocks, and how many edges all of them have.
    moves: f32,
    edges: u32,
}

/// The registers that are in use at some point.
type Load = Banks<u32>;

#[derive(Default)]
pub struct Pressure {
    lives: SecondaryMap<Part, Life>,
    /// The partitions that have values, by the start of their life.
    order: Vec<Part>,
    /// The place of each call among the accesses.
    calls: Vec<u32>,
    is_measured: bool,
}

impl Pressure {
    pub fn begin(&mut self) {
        self.is_measured = false;
    }

    /// Bounds the frame, and the time that register allocation takes.
    pub fn limit_lives(&mut self, plan: &mut Plan, input: Input) {
        let Input {
            func,
            graph,
            uses,
            target,
            ..
        } = input;
        let (mut spills, mut count) = (0, 0);
        for part in plan.parts.keys().filter(|&part| plan.has_values(part)) {
            spills += target.spill_bytes(plan.parts[part].carrier);
            count += 1;
        }
        let (mut stock, mut staying) = (input.savings.freed, 0);
        for (slot, slot_use) in &uses.slots {
            let bytes = u64::from(slot_use.size).next_multiple_of(8);
            stock += bytes;
            let stays = plan.slots[slot].remark.is_some();
            staying += if stays { bytes } else { 0 };
        }
        let room = (largest_frame(stock) - staying)
            .saturating_sub(input.savings.spent)
            .max(FRAME_SLACK);
        let span_budget = span_budget(func);
        if spills <= room && count * graph.len() as u64 <= span_budget {
            return;
        }

        self.measure(plan, input);
        let spilled = |load, is_call| Frames(target).spilled(load, is_call);
        let is_over = |room| move |load, is_call, revived| spilled(load, is_call) + revived > room;
        if spills > room && !self.evict(plan, input, |_| true, is_over(room)).is_empty() {
            // Only a value that is narrower than its spill slot is better off in its own.
            let is_narrow = |data: &PartData| {
                let is_alone = plan.slots[data.slot].parts.iter().count() == 1;
                target.spill_bytes(data.carrier)
                    > if is_alone { 8 } else { data.bytes.len() as u64 }
            };
            for part in self.evict(plan, input, is_narrow, is_over(room - FRAME_SLACK)) {
                plan.demote(input, part);
            }
        }

        let span = |&part: &Part| {
            u64::from(self.lives[part].end.1.as_u32() - self.lives[part].start.1.as_u32())
        };
        if self.order.iter().map(span).sum::<u64>() > span_budget {
            let most = (span_budget / graph.len() as u64).min(target.banks[0].registers.into());
            let is_full = |load: Load, _, _| u64::from(load[0] + load[1]) > most;
            for part in self.evict(plan, input, |_| true, is_full) {
                plan.demote(input, part);
            }
        }
    }

    /// Bounds the parameters of each block, and tells whether the phis must be placed again.
    pub fn limit_phis(&mut self, plan: &mut Plan, input: Input, phis: &mut Phis) -> bool {
        let Input { graph, target, .. } = input;
        let fewest = target.banks[0].registers;
        if phis.all.len() as u32 <= fewest && phis.edges <= MAX_EDGES {
            return false;
        }
        let mut crowded = Vec::new();
        for node in graph.nodes().filter(|&node| phis.count(node) > fewest) {
            crowded.extend(phis.in_node(node).map(|phi| (phis.all[phi].part, node)));
        }
        if crowded.is_empty() && phis.edges <= MAX_EDGES {
            return false;
        }
        phis.retain_live(input.blocks(), &mut crowded);
        self.measure(plan, input);

        // In each block, the hottest first.
        let bank = |part: Part| target.bank_of(plan.parts[part].carrier).0;
        crowded.sort_by_key(|&(part, node)| {
            (node, bank(part), Reverse(self.lives[part].heat.to_bits()))
        });
        for params in crowded.chunk_by(|a, b| (a.1, bank(a.0)) == (b.1, bank(b.0))) {
            let registers = target.banks[bank(params[0].0)].registers as usize;
            // The blocks need some registers for themselves.
            for (rank, &(part, node)) in params.iter().enumerate().skip(registers / 2) {
                self.lives[part].moves += match params.len() > registers {
                    _ if rank >= 8 * registers => f32::INFINITY,
                    true => MOVE_COST * input.frequencies.unrounded(node),
                    false => 0.0,
                };
            }
        }
        for phi in phis.all.values() {
            self.lives[phi.part].edges += graph.predecessors(phi.node).len() as u32;
        }
        let mut has_demoted = false;
        for &part in &self.order {
            let Life {
                heat, moves, edges, ..
            } = self.lives[part];
            if plan.has_values(part) && (moves > heat || edges > MAX_EDGES) {
                plan.demote(input, part);
                has_demoted = true;
            }
        }
        has_demoted
    }

    fn measure(&mut self, plan: &Plan, input: Input) {
        let Input {
            func,
            graph,
            frequencies,
            uses,
            ..
        } = input;
        if core::mem::replace(&mut self.is_measured, true) {
            return;
        }
        self.lives.clear();
        self.order.clear();
        for node in graph.nodes() {
            let weight = frequencies.unrounded(node);
            for index in uses.in_node(node) {
                for part in plan.accesses[index]
                    .parts
                    .iter()
                    .filter(|&part| plan.has_values(part))
                {
                    let life = &mut self.lives[part];
                    if !core::mem::replace(&mut life.is_used, true) {
                        life.start = (index as u32, node);
                        self.order.push(part);
                    }
                    life.end = (index as u32, node);
                    life.heat += weight;
                }
            }
        }
        // What comes into a loop is live all through it.
        for &part in &self.order {
            let life = &mut self.lives[part];
            let loops = frequencies.loops_around(graph, life.end.1).take(LOOP_DEPTH);
            if let Some(header) = loops.take_while(|&header| header > life.start.1).last()
                && let Some(latch) = graph.predecessors(header).last()
            {
                life.end = life
                    .end
                    .max((uses.in_node(latch.node).end as u32, latch.node));
            }
        }
        self.calls.clear();
        for &(node, call) in &uses.calls.unknown {
            let accesses = uses.in_node(node);
            // The first accesses may belong to a `try_call` of the block before.
            let is_before = |access: &Access| {
                func.layout.inst_block(access.inst) != Some(graph.block(node))
                    || func.layout.pp_cmp(access.inst, call).is_le()
            };
            let before = uses.accesses[accesses.clone()].partition_point(is_before);
            self.calls.push((accesses.start + before) as u32);
        }
    }

    /// Walks the lives. Wherever the load `is_too_high`, it gives up the coldest partition that
    /// `may_go`. That is also told whether the place is a call, and the bytes of the slots that
    /// now stay for the sake of those given up. Each partition enters and leaves once.
    fn evict(
        &self,
        plan: &Plan,
        input: Input,
        may_go: impl Fn(&PartData) -> bool,
        is_too_high: impl Fn(Load, bool, u64) -> bool,
    ) -> Vec<Part> {
        let (mut revived, mut revived_bytes) = (EntitySet::new(), 0);
        let mut evicted = Vec::new();
        let (mut by_end, mut by_heat) = (BinaryHeap::new(), BinaryHeap::new());
        let mut is_live = SecondaryMap::<Part, bool>::with_capacity(plan.parts.len());
        let mut load = Load::default();
        let mut starts = self
            .order
            .iter()
            .filter(|&&part| plan.has_values(part))
            .peekable();
        let mut calls = self.calls.iter().peekable();
        loop {
            let next_start = starts
                .peek()
                .map_or(u32::MAX, |&&part| self.lives[part].start.0);
            let (place, is_call) =
                if let Some(&place) = calls.next_if(|&&place| place <= next_start) {
                    (place, true)
                } else if let Some(&part) = starts.next() {
                    by_end.push(Reverse((self.lives[part].end.0, part)));
                    if may_go(&plan.parts[part]) {
                        by_heat.push((Reverse(self.lives[part].heat.to_bits()), part));
                    }
                    let (bank, registers) = input.target.bank_of(plan.parts[part].carrier);
                    load[bank] += registers;
                    is_live[part] = true;
                    (next_start, false)
                } else {
                    return evicted;
                };
            let mut leave = |part: Part, load: &mut Load| {
                let (bank, registers) = input.target.bank_of(plan.parts[part].carrier);
                let was_live = core::mem::take(&mut is_live[part]);
                load[bank] -= if was_live { registers } else { 0 };
                was_live
            };
            while let Some(&Reverse((_, part))) = by_end.peek().filter(|next| next.0.0 < place) {
                by_end.pop();
                leave(part, &mut load);
            }
            while is_too_high(load, is_call, revived_bytes)
                && let Some((_, part)) = by_heat.pop()
            {
                if leave(part, &mut load) {
                    evicted.push(part);
                    let slot = plan.parts[part].slot;
                    if plan.slots[slot].remark.is_none() && revived.insert(slot) {
                        revived_bytes += u64::from(input.uses.slots[slot].size).next_multiple_of(8);
                    }
                }
            }
        }
    }
}
