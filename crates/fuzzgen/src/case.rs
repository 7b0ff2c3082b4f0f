//! One generated test.

use crate::generate;
use crate::model::{self, Expected};
use crate::target::Target;
use cranelift_codegen::ir::Function;
use cranelift_sroa::Options;
use cranelift_sroa_pipeline::ModuleFacts;
use fastrand::Rng;

/// What a seed stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    /// One function, for the pass alone.
    Function,
    /// Functions that call each other, for the inliner and the pass.
    Module,
    /// A small program of a kind that works on stock Cranelift only thanks to what the passes remove.
    Fault,
}

/// A program, its inputs and how it is to be compiled.
#[derive(Clone)]
pub(crate) struct Case {
    /// The first is the entry, `fn(outside memory, i64, i64) -> i64`.
    pub functions: Vec<Function>,
    pub facts: ModuleFacts,
    pub inputs: Vec<[u64; 2]>,
    /// What each input must give, once the model has settled the case.
    pub expected: Vec<Expected>,
    pub options: Options,
    pub inline: bool,
    /// The pass is given the summaries of the helpers.
    pub summaries: bool,
    /// Cranelift optimises the pass's output, and so relies on its memory flags.
    pub optimize: bool,
}

impl Case {
    pub fn generate(seed: u64, unit: Unit, target: &Target) -> Self {
        // The generator's state only counts up, so its first draw spreads neighbouring seeds.
        let mut rng = Rng::with_seed(seed).fork();
        loop {
            if let Some(case) = model::settle(generate::draft(&mut rng, unit, target), target) {
                return case;
            }
        }
    }
}
