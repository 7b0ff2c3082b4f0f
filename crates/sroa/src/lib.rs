//! Scalar replacement of aggregates for Cranelift.

#![no_std]
#![forbid(unsafe_code)]
#![deny(missing_docs)]

extern crate alloc;

mod callees;
mod options;
mod report;

pub use callees::{Callee, Callees, PointerUse, Summary};
pub use options::Options;
pub use report::{
    DebugPiece, Fate, Partition, Reason, Remark, Report, Slice, SliceKind, SlotReport, Stats,
    Transform,
};

use cranelift_codegen::ir::Function;
use cranelift_codegen::isa::TargetIsa;

/// The pass, with its options and working memory. Reuse one for many functions.
#[derive(Default)]
pub struct Sroa {
    /// The settings of the next run.
    pub options: Options,
}

impl Sroa {
    /// The pass with default options.
    pub fn new() -> Self {
        Self::default()
    }

    /// Rewrites `func`, which must verify, for `isa`.
    pub fn run(&mut self, func: &mut Function, isa: &dyn TargetIsa) -> Report {
        self.run_with(func, isa, &())
    }

    /// As [`Sroa::run`], with facts about the functions that `func` calls.
    pub fn run_with(&mut self, _: &mut Function, _: &dyn TargetIsa, _: &dyn Callees) -> Report {
        // The phases are not written yet: every slot is left alone.
        let mut report = Report::default();
        if false {
            report.stats.record(Transform::Load);
        }
        report
    }
}
