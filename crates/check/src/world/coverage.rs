//! Which edges the runs of one function have taken, and what decided them.

use crate::machine::{Branch, Origin, Program, Val};

/// The most comparisons, and later visits of edges, that a run notes.
const MAX_NOTES: usize = 1 << 14;

#[derive(Clone, Copy, Default)]
pub struct Edge {
    /// The last run that took it, from 1.
    run: u32,
    /// A run that was compared has taken it.
    pub is_reached: bool,
    pub is_queued: bool,
    /// How many inputs were aimed at it.
    pub tries: u8,
}

pub struct Visit {
    pub branch: Branch,
    /// No earlier run has taken the edge.
    pub is_new: bool,
    /// How much of the input was used, and how many events there were.
    pub position: usize,
    pub events: usize,
}

pub struct Comparison {
    pub operands: [(u64, Origin); 2],
    pub bits: u32,
}

pub struct Coverage {
    /// By function, and empty until that runs.
    pub edges: Vec<Vec<Edge>>,
    /// The first visit of each edge in this run, and some later ones.
    pub visits: Vec<Visit>,
    /// Each call in this run, with the number of events before it.
    pub calls: Vec<(usize, usize)>,
    pub comparisons: Vec<Comparison>,
    run: u32,
    branches: u32,
}

impl Coverage {
    pub fn new(functions: usize) -> Self {
        Self {
            edges: vec![Vec::new(); functions],
            visits: Vec::new(),
            calls: Vec::new(),
            comparisons: Vec::new(),
            run: 0,
            branches: 0,
        }
    }

    pub(super) fn start_run(&mut self) {
        self.run += 1;
        self.visits.clear();
        self.calls.clear();
        self.comparisons.clear();
    }

    pub(super) fn enter(&mut self, program: &Program, function: usize, events: usize) {
        self.edges[function].resize(program.num_edges(function), Edge::default());
        self.calls.push((function, events));
    }

    #[inline]
    pub(super) fn branch(&mut self, branch: Branch, position: usize, events: usize) {
        let edge = &mut self.edges[branch.function][branch.taken as usize];
        self.branches += 1;
        let is_sampled = self.branches.is_multiple_of(13) && branch.origin.is_some();
        if edge.run != self.run || is_sampled && self.visits.len() < MAX_NOTES {
            let is_new = std::mem::replace(&mut edge.run, self.run) == 0;
            self.visits.push(Visit {
                branch,
                is_new,
                position,
                events,
            });
        }
    }

    /// A test of a flag counts as the comparison that made the flag.
    #[inline]
    pub(super) fn compare(&mut self, [a, b]: [&Val; 2], bits: u32) -> Origin {
        let origin = a.origin.or(b.origin);
        if origin.as_bytes().is_none() || self.comparisons.len() >= MAX_NOTES {
            return origin;
        }
        self.comparisons.push(Comparison {
            operands: [a, b].map(|value| (value.bits as u64, value.origin)),
            bits: bits.min(64),
        });
        Origin::comparison(self.comparisons.len() - 1)
    }
}
