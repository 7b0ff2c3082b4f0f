//! A runner for Cranelift's filetests that also tests scalar replacement of aggregates, and the
//! pieces that it shares with `clif-util`.
//!
//! A file goes through these steps:
//!
//! 1. [`Source::read`] decodes it and [`Source::parse`] gives a [`ClifFile`].
//! 2. [`prepare`] verifies its functions and runs our passes on them.
//! 3. [`compile`] and [`link`] make an [`object`] of them, or an [`Executable`], the
//!    [`Interpreter`] or an [`Emulator`] calls them.
//!
//! The [`runner`] does so for each `test` line of each file, in a process of the file's own.
//!
//! ```
//! use cranelift_codegen::data_value::DataValue;
//! use cranelift_sroa_filetests::{Executable, PassOptions, Source, prepare, target};
//!
//! let text = "
//!     function %through_a_slot(i32) -> i32 {
//!         ss0 = explicit_slot 4
//!     block0(v0: i32):
//!         v1 = stack_addr.i64 ss0
//!         store notrap v0, v1
//!         v2 = load.i32 notrap v1
//!         return v2
//!     }";
//! let source = Source::new("example.clif", text);
//! let mut file = source.parse()?;
//! let isa = target::of_file(&file)?;
//!
//! let outcomes = prepare(&mut file.functions, &*isa, &PassOptions::default())?;
//! assert_eq!(outcomes[0].report.stats.slots_after, 0);
//!
//! let mut code = Executable::new(file.functions, &*isa, &[])?;
//! // SAFETY: the function only returns its argument.
//! let results = unsafe { code.call(0, &[DataValue::I32(7)])? };
//! assert_eq!(results, [DataValue::I32(7)]);
//! # anyhow::Ok(())
//! ```

#![deny(missing_docs)]

mod codegen;
mod exec;
mod fault;
mod input;
mod kinds;
pub mod link;
pub mod object;
mod output;
mod passes;
mod print;
mod reduce;
pub mod runner;
pub mod target;
pub mod timing;
pub mod validate;

pub use codegen::{Compiled, compile, compile_context};
pub use exec::{Emulator, Executable, Failure, Interpreter, Program, Results};
pub use fault::{catch_panic, in_function};
pub use input::{ClifFile, PassOptions, RunLine, Source};
pub use output::replace_file;
pub use passes::{listings, prepare, prepare_and_compile};
pub use print::{print_at, print_compactly, print_file, print_function};
pub use reduce::{Reduced, reduce_crash};
