//! What a check has found.

use crate::machine::{Fault, Site};
use cranelift_codegen::ir::Block;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

/// What some functions have shown. Functions are named by their index among those before.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Report {
    /// The functions that were checked.
    pub functions: usize,
    /// Those of them on which at least one run was compared.
    pub compared: usize,
    /// Local functions that are gone or have a new signature. They run only as callees.
    pub changed: usize,
    /// The blocks of all these functions.
    pub blocks: usize,
    /// The blocks that a compared run went through.
    pub reached: BTreeSet<(usize, Block)>,
    /// The runs, by how they ended.
    pub runs: Runs,
    /// The first difference of each function that has one, in order.
    pub differences: Vec<Difference>,
    /// The accesses before that left their slot, on some made-up input.
    pub overruns: BTreeMap<Site, Fault>,
}

/// Counts of runs.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Runs {
    /// Those that were compared to their end.
    pub whole: u64,
    /// Those that broke the contract, or that the executor could not follow.
    pub undefined: u64,
    /// Those that went on for too long.
    pub endless: u64,
    /// Those of the last two kinds that were compared up to their last unknown call.
    pub partial: u64,
}

/// An input on which a function and its rewritten form differ.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Difference {
    /// The index of the function.
    pub function: usize,
    /// The call, as in `%f(0x1, 0x0)`.
    pub call: String,
    /// What the output does, as in `returns, but result 0 is 0x1 and not 0x2`.
    pub message: String,
    /// The number of events that were alike before it.
    pub events: usize,
    /// The instruction of the next event before, and the one at which the run after stopped.
    pub places: Option<[Place; 2]>,
    /// All that the world made up, for [`Checker::check_from`](crate::Checker::check_from).
    pub input: Vec<u8>,
}

/// An instruction.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Place {
    /// Where it is.
    pub site: Site,
    /// Its function, block and text.
    pub text: String,
}

impl Report {
    /// Adds what later functions have shown.
    pub fn merge(mut self, other: Self) -> Self {
        self.functions += other.functions;
        self.compared += other.compared;
        self.changed += other.changed;
        self.blocks += other.blocks;
        self.reached.extend(other.reached);
        self.runs.whole += other.runs.whole;
        self.runs.undefined += other.runs.undefined;
        self.runs.endless += other.runs.endless;
        self.runs.partial += other.runs.partial;
        self.differences.extend(other.differences);
        for (site, fault) in other.overruns {
            self.overruns.entry(site).or_insert(fault);
        }
        self
    }
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}: the output {}", self.call, self.message)?;
        if let Some([before, after]) = &self.places {
            let event = self.events + 1;
            write!(f, "\n  event {event}, before: {}", before.text)?;
            write!(f, "\n  event {event}, after:  {}", after.text)?;
        }
        Ok(())
    }
}
