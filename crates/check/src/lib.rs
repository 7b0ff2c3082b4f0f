//! Tests that rewritten Cranelift functions do what the originals do, with no driver and no test of
//! their own.
//!
//! A [`Checker`] runs each function before and after in a made-up world, on inputs that it steers
//! into every branch that it can, and compares all that can be observed. That is testing, and not
//! proof.
//!
//! ```
//! use cranelift_codegen::{isa, settings};
//! use cranelift_sroa_check::{Checker, Options};
//!
//! let before = cranelift_reader::parse_functions(
//!     "function %through_a_slot(i32) -> i32 {
//!          ss0 = explicit_slot 4
//!      block0(v0: i32):
//!          v1 = stack_addr.i64 ss0
//!          store notrap v0, v1
//!          v2 = load.i32 notrap v1
//!          return v2
//!      }",
//! )?;
//! let isa = isa::lookup_by_name("x86_64")?.finish(settings::Flags::new(settings::builder()))?;
//! let mut after = before.clone();
//! cranelift_sroa::Sroa::new().run(&mut after[0], &*isa);
//!
//! let report = Checker::new(&before, &after, &*isa, &Options::default()).check_all();
//! assert_eq!((report.compared, report.differences.len()), (1, 0));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! | module | job |
//! | --- | --- |
//! | [`machine`] | the reference executor |
//! | `world` | makes up what surrounds a run, records it, and holds the second run to the record |
//! | `steer` | chooses inputs |
//! | `checker` | pairs the functions, and spends time on each |
//! | `diagnose` | finds the pass that makes a difference, and shrinks its input with [`reduce`] |
//! | `mutate` | changes functions at random |

#![forbid(unsafe_code)]
#![deny(missing_docs)]

mod checker;
mod diagnose;
pub mod machine;
mod mutate;
mod options;
mod panic;
pub mod reduce;
mod report;
mod steer;
mod world;

pub use checker::Checker;
pub use diagnose::{Diagnoser, Rewritten, with_callees};
pub use mutate::Mutation;
pub use options::{Constant, Options, Pointer};
pub use panic::catch_panic;
pub use report::{Difference, Place, Report, Runs};
