//! The choice of the next input.
//!
//! Each value knows which bytes of the input it mostly comes from. So a branch that did not take
//! some edge says how to get there: add to those bytes what its comparison was off by. Where that
//! runs dry, inputs that found something new are changed at random.

use crate::machine::{Fault, Origin, Stop, signed};
use crate::world::{Comparison, Coverage, Visit};
use fastrand::Rng;
use std::collections::VecDeque;
use std::rc::Rc;

/// How many inputs are aimed at an edge of the function itself, and at one of a callee.
const TRIES: [u8; 2] = [10, 2];

/// The start of an earlier input, with a change.
#[derive(Clone)]
struct Lead {
    input: Rc<[u8]>,
    len: usize,
    patch: Option<(Origin, Patch)>,
    /// The function and the edge that it is aimed at.
    goal: Option<(usize, usize)>,
}

#[derive(Clone, Copy)]
enum Patch {
    Add(u64),
    Flip(u64),
    Set(u64),
}

pub struct Steering {
    function: usize,
    rng: Rng,
    /// For edges of the function itself, and for those of callees.
    leads: [VecDeque<Lead>; 2],
    /// An input that mends what cut the last run short.
    repair: Option<Lead>,
    repairs_in_a_row: u32,
    /// Places from which to go on at random: new edges, and other turns on the way to them.
    starts: Vec<Lead>,
}

impl Steering {
    pub fn new(function: usize, rng: Rng) -> Self {
        Self {
            function,
            rng,
            leads: Default::default(),
            repair: None,
            repairs_in_a_row: 0,
            starts: Vec::new(),
        }
    }

    /// The start of the next input.
    pub fn next(&mut self, coverage: &mut Coverage) -> Vec<u8> {
        let lead = self.repair.take().or_else(|| {
            self.repairs_in_a_row = 0;
            let turn = self.rng.u8(..8);
            let queues = [(0, turn < 7), (1, turn < 4)].into_iter();
            let mut open = queues.filter(|&(_, is_open)| is_open);
            open.find_map(|(queue, _)| self.dequeue(queue, coverage))
        });
        let lead = lead.or_else(|| {
            let is_fresh = self.starts.is_empty() || self.rng.u8(..5) == 0;
            // Later ones lie deeper.
            let mut draw = || self.rng.usize(..self.starts.len());
            let index = (!is_fresh).then(|| draw().max(draw()))?;
            let mut lead = self.starts[index].clone();
            if self.rng.u8(..4) == 0 {
                lead.len = self.rng.usize(..=lead.len);
            }
            Some(lead)
        });
        lead.map_or(Vec::new(), |lead| lead.prefix())
    }

    fn dequeue(&mut self, queue: usize, coverage: &mut Coverage) -> Option<Lead> {
        loop {
            let lead = self.leads[queue].pop_front()?;
            let (function, edge) = lead.goal?;
            let edge = &mut coverage.edges[function][edge];
            edge.is_queued = false;
            if !edge.is_reached {
                edge.tries += 1;
                return Some(lead);
            }
        }
    }

    /// Learns from a run on `input`, which `stop` and `culprit` may have cut short.
    pub fn learn(
        &mut self,
        input: &[u8],
        coverage: &mut Coverage,
        stop: Option<&Stop>,
        culprit: Origin,
    ) {
        let input: Rc<[u8]> = input.into();
        let lead = |len, patch, goal| Lead {
            input: input.clone(),
            len,
            patch,
            goal,
        };
        let Coverage {
            edges,
            visits,
            comparisons,
            ..
        } = coverage;
        // Of several visits to a branch, the first is not always the one that can be turned.
        if self.rng.u8(..3) == 0 {
            visits.reverse();
        }
        for visit in &*visits {
            let (function, branch) = (visit.branch.function, &visit.branch);
            let queue = usize::from(function != self.function);
            for index in branch.edges.clone().filter(|&index| index != branch.taken) {
                let edge = &mut edges[function][index as usize];
                if !(edge.is_reached || edge.is_queued || edge.tries >= TRIES[queue])
                    && let Some(patch) = self.aim(visit, index, comparisons)
                {
                    edge.is_queued = true;
                    let goal = Some((function, index as usize));
                    self.leads[queue].push_back(lead(visit.position, Some(patch), goal));
                }
            }
        }

        let is_own = |visit: &&Visit| visit.branch.function == self.function;
        let new = visits.iter().filter(|visit| visit.is_new);
        let deepest = new.filter(is_own).map(|visit| visit.position).max();
        if let Some(position) = deepest {
            self.starts.push(lead(position, None, None));
            for _ in 0..3 {
                let visit = &visits[self.rng.usize(..visits.len())];
                let other = self.rng.u32(visit.branch.edges.clone());
                if let Some(patch) = self.aim(visit, other, comparisons) {
                    self.starts
                        .push(lead(position.max(visit.position), Some(patch), None));
                }
            }
        }

        // Edges that this run took count only once a run through them comes to an end.
        let is_pending = |visit: &Visit| {
            let edge = edges[visit.branch.function][visit.branch.taken as usize];
            visit.branch.function == self.function && !edge.is_reached
        };
        if let Some(stop) = stop.filter(|_| self.repairs_in_a_row < 4)
            && let Some(pending) = visits
                .iter()
                .filter(|v| is_pending(v))
                .map(|v| v.position)
                .max()
        {
            self.repairs_in_a_row += 1;
            let last_turn = visits.iter().max_by_key(|visit| visit.position);
            let patch = match stop {
                Stop::Fault(Fault::Misaligned | Fault::BadAddress) => {
                    Some((culprit, Patch::Set(self.rng.u64(1 << 12..1 << 14) << 16)))
                }
                Stop::Fault(Fault::OutOfBounds { .. } | Fault::Overlap) | Stop::Limit
                    if self.rng.bool() =>
                {
                    Some((culprit, Patch::Set(self.rng.u64(..3))))
                }
                _ => last_turn.and_then(|visit| {
                    let other = self.rng.u32(visit.branch.edges.clone());
                    self.aim(visit, other, comparisons)
                }),
            };
            self.repair = Some(
                match patch.filter(|(origin, _)| origin.as_bytes().is_some()) {
                    Some(patch) => lead(input.len(), Some(patch), None),
                    None => lead(pending, None, None),
                },
            );
        }
    }

    /// A change that may make the branch of `visit` take `edge`.
    fn aim(
        &mut self,
        visit: &Visit,
        edge: u32,
        comparisons: &[Comparison],
    ) -> Option<(Origin, Patch)> {
        let (branch, rng) = (&visit.branch, &mut self.rng);
        let (origin, distance) = match branch.origin.as_comparison() {
            Some(index) => {
                let Comparison { mut operands, bits } = *comparisons.get(index)?;
                if operands[1].1.as_bytes().is_some() && (!operands[0].1.is_some() || rng.bool()) {
                    operands.reverse();
                }
                let [(own, origin), (other, _)] = operands;
                let distance = signed(other.wrapping_sub(own).into(), bits) as u64;
                let nudge = match rng.u8(..6) {
                    0..3 if distance != 0 => 0,
                    0 | 3 => 1,
                    1 | 4 => -1,
                    _ => rng.i64(-8..=16),
                };
                (origin, distance.wrapping_add_signed(nudge))
            }
            None if branch.is_table => {
                let case = (edge - branch.edges.start).checked_sub(1);
                let case = case.map_or(branch.edges.len() as u64, u64::from);
                (branch.origin, case.wrapping_sub(branch.value))
            }
            None if branch.value == 0 => (branch.origin, rng.u64(1..4)),
            None => (branch.origin, branch.value.wrapping_neg()),
        };
        let (_, len) = origin.as_bytes()?;
        // The value may have been masked, shifted or scaled on its way.
        let patch = match rng.u8(..12) {
            0 => Patch::Flip(1 << rng.usize(..8 * len)),
            1 => Patch::Flip(u64::MAX),
            2 => Patch::Add(distance.wrapping_neg()),
            3 => Patch::Set(rng.u64(..2)),
            _ => Patch::Add(distance),
        };
        Some((origin, patch))
    }
}

impl Lead {
    fn prefix(&self) -> Vec<u8> {
        let mut prefix = self.input[..self.len].to_vec();
        if let Some((origin, patch)) = self.patch
            && let Some((position, len)) = origin.as_bytes()
            && let Some(bytes) = prefix.get_mut(position..position + len)
        {
            let old = bytes
                .iter()
                .rfold(0, |bits, &byte| bits << 8 | u64::from(byte));
            let new = match patch {
                Patch::Add(distance) => old.wrapping_add(distance),
                Patch::Flip(bits) => old ^ bits,
                Patch::Set(value) => value,
            };
            bytes.copy_from_slice(&new.to_le_bytes()[..len]);
        }
        prefix
    }
}
