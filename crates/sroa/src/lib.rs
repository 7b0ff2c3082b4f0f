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
//! # What the pass assumes
//!
//! 1. An address derived from a slot reaches that slot, all of it, and nothing else.
//! 2. Bytes that were never written may read as anything.
//! 3. Until its address escapes, a slot is seen by nobody else, unless it has a key or is named by
//!    a debug tag or a stack map. [`Options::pinned`] keeps any other slot as it is.
//! 4. No call returns twice, except a direct call of the `setjmp` family, or of an unnamed import
//!    with such a signature. A function that makes one is left alone.
//! 5. A `notrap` load and a `memcpy` have no effect but their result, so they may be narrowed,
//!    repeated or dropped. A volatile load needs a trap code, and a `sequence_point` before it.
//! 6. A load with no alias region does not read what a store with one wrote.
//! 7. A slot is aligned to a word, and further only as it declares.

#![no_std]
#![forbid(unsafe_code)]
#![deny(missing_docs)]

extern crate alloc;

mod analysis;
mod callees;
mod ir;
mod options;
mod report;
mod schedule;
mod simplify;
mod slots;
mod survey;
mod workarounds;

pub use callees::{Callee, Callees, PointerUse, Summary};
pub use options::Options;
pub use report::{
    DebugPiece, Fate, Partition, Reason, Remark, Report, Slice, SliceKind, SlotReport, Stats,
    Transform,
};
pub use schedule::Sroa;

/// What `cranelift-sroa-pipeline` builds its inliner on. It may change in any release.
#[doc(hidden)]
pub mod inlining {
    pub use crate::ir::constant::{fold_inst, taken_edge};
    pub use crate::ir::memory::without_promises;
    pub use crate::ir::target::copies_struct_arguments;
    pub use crate::schedule::Stage;
    pub use crate::survey::{Argument, CallSite, CallSites, Profile};
}
