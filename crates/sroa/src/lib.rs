//! Scalar replacement of aggregates for Cranelift.
//!
//! The pass finds how each stack slot of a function is used, cuts the slot into partitions, and
//! turns those into SSA values. Run it on CLIF as the frontend wrote it, before Cranelift's passes.
//!
//! ```
//! use cranelift_codegen::{isa, settings};
//! use cranelift_sroa::Sroa;
//!
//! let mut func = cranelift_reader::parse_functions(
//!     "function %second(i32, i32) -> i32 {
//!          ss0 = explicit_slot 8
//!      block0(v0: i32, v1: i32):
//!          v2 = stack_addr.i64 ss0
//!          store notrap v0, v2
//!          store notrap v1, v2+4
//!          v3 = load.i32 notrap v2+4
//!          return v3
//!      }",
//! )?
//! .remove(0);
//! let isa = isa::lookup_by_name("x86_64")?.finish(settings::Flags::new(settings::builder()))?;
//!
//! let mut sroa = Sroa::new();
//! let report = sroa.run(&mut func, &*isa);
//! assert_eq!((report.stats.bytes_before, report.stats.bytes_after), (8, 0));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! [`Pass`] names the steps, [`Options`] steers them, and [`Report`] tells what they did. The pass
//! assumes of a program what a C compiler does: see the contract in the manual's `algorithm.md`.

#![no_std]
#![forbid(unsafe_code)]
#![deny(missing_docs)]

extern crate alloc;

// A newer version takes the name of the default one.
#[cfg(feature = "cranelift-136")]
extern crate cranelift_codegen_136 as cranelift_codegen;
#[cfg(feature = "cranelift-137")]
extern crate cranelift_codegen_137 as cranelift_codegen;
#[cfg(feature = "cranelift-138")]
extern crate cranelift_codegen_138 as cranelift_codegen;
#[cfg(feature = "cranelift-139")]
extern crate cranelift_codegen_139 as cranelift_codegen;

mod analysis;
mod callees;
mod effects;
mod inliner;
mod ir;
mod manager;
mod named;
mod options;
mod pass;
mod report;
mod schedule;
pub mod settings;
mod simplify;
mod slots;
mod sroa;
pub mod text;
mod version;
mod workarounds;

pub use callees::{Callee, Callees, PointerUse, Summary};
pub use effects::Effects;
pub use ir::life::{end_life, ended_slot};
pub use options::{InlineHint, Options};
pub use pass::{Pass, PassSet};
pub use report::{
    CopyReason, CopyReport, DebugPiece, Fate, Partition, Reason, Remark, Report, Slice, SliceKind,
    SlotReport, Stats, Transform,
};
pub use sroa::Sroa;
pub use version::cranelift_line;

/// What our other crates build on. It may change in any release.
#[doc(hidden)]
pub mod calls {
    pub use crate::analysis::components::Components;
    pub use crate::analysis::epochs::Epochs;
    pub use crate::analysis::frame::Frames;
    pub use crate::analysis::survey::{Argument, CallSite, CallSites, Profile};
    pub use crate::inliner::Inliner;
    pub use crate::ir::constant::{Constant, fold_inst, taken_edge};
    pub use crate::ir::edges::destinations;
    pub use crate::ir::labels::{add_labels, labels_of, own_labels};
    pub use crate::ir::leaves::Leaf;
    pub use crate::ir::libc::{
        exposes_returns_twice, names_float_environment, returns_twice, uses_float_environment,
    };
    pub use crate::ir::memory::without_promises;
    pub use crate::ir::names::{declared_names, full_name};
    pub use crate::ir::pool::number_constants_densely;
    pub use crate::ir::target::copies_struct_arguments;
    pub use crate::ir::walk::float_operation;
    pub use crate::ir::walk::{insts, resolved};
    pub use crate::simplify::stack_arguments::narrow_stack_arguments;
    pub use crate::sroa::Unfinished;
    pub use crate::version::{has_stack_limit, stack_limit_handler};
}
