//! Random programs and an oracle for differential tests of the pass, and inputs that show how its
//! cost grows.
//!
//! A seed goes through these steps, each in the module of its name:
//!
//! 1. `generate` drafts a function or a module in the `dialect` of one [`Target`].
//! 2. The `model` runs it in the checker's executor, removes whatever is undefined, and predicts the outcome.
//! 3. The `oracle` runs the pass, and checks the code with and without it against that outcome.
//! 4. After a failure, `shrink` makes the program small and `filetest` prints it.
//!
//! [`check_seeds`] and [`reproduce`] do all this in child processes, which a crash or a hang of
//! generated code takes down alone. So this crate needs Unix.
//!
//! ```
//! use cranelift_sroa_fuzzgen::{Target, Unit, check_seeds};
//!
//! let tally = check_seeds(&Target::new("native")?, Unit::Function, 0..10)?;
//! assert!(tally.agreed > 0 && tally.failures().next().is_none());
//! # anyhow::Ok(())
//! ```

#![deny(missing_docs)]

mod campaign;
mod case;
mod data;
mod dialect;
mod faults;
mod filetest;
mod finding;
mod generate;
pub mod growth;
mod isolate;
mod model;
mod never_worse;
mod oracle;
mod portability;
mod runtime;
mod shrink;
mod target;
#[cfg(test)]
mod tests;
mod traffic;

pub use campaign::{Tally, check_seeds, reproduce};
pub use case::Unit;
pub use finding::{Finding, Symptom};
pub use portability::check_filetests;
pub use target::Target;
