//! A runner for Cranelift's filetests that also tests scalar replacement of aggregates, and the
//! pieces that it shares with `clif-util`.
//!
//! A file goes through these steps:
//!
//! 1. [`Source::read`] decodes it and [`Source::parse`] gives a [`ClifFile`].
//! 2. [`prepare`] verifies its functions and runs our passes on them.
//! 3. [`compile`] and [`link`] make an object of them, or an [`Executable`] calls them.
//!
//! The [`runner`] does so for each `test` line of each file, in a process of the file's own.

mod codegen;
mod exec;
mod fault;
mod input;
mod kinds;
pub mod link;
mod output;
mod passes;
mod print;
mod reduce;
pub mod runner;
pub mod target;
pub mod timing;

pub use codegen::{Compiled, compile};
pub use exec::{Executable, Interpreter};
pub use fault::{catch_panic, in_function};
pub use input::{ClifFile, RunLine, Source};
pub use output::replace_file;
pub use passes::{PassOptions, prepare};
pub use print::{print_file, print_function};
pub use reduce::{Reduced, reduce_crash};
