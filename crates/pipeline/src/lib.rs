#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]
#![deny(missing_docs)]

// A newer version takes the names of the default one.
#[cfg(feature = "cranelift-136")]
extern crate cranelift_codegen_136 as cranelift_codegen;
#[cfg(feature = "cranelift-137")]
extern crate cranelift_codegen_137 as cranelift_codegen;
#[cfg(feature = "cranelift-138")]
extern crate cranelift_codegen_138 as cranelift_codegen;
#[cfg(feature = "cranelift-139")]
extern crate cranelift_codegen_139 as cranelift_codegen;
#[cfg(feature = "cranelift-136")]
extern crate cranelift_module_136 as cranelift_module;
#[cfg(feature = "cranelift-137")]
extern crate cranelift_module_137 as cranelift_module;
#[cfg(feature = "cranelift-138")]
extern crate cranelift_module_138 as cranelift_module;
#[cfg(feature = "cranelift-139")]
extern crate cranelift_module_139 as cranelift_module;

mod calls;
mod driver;
mod module;
mod module_file;
mod version;

pub use calls::facts::{ConstantData, DataPointer, ModuleFacts};
pub use calls::inline::decision::{CallDecision, CallReport};
pub use calls::inline::origins::{InlinedCall, Inlining};
pub use calls::names::declared_names;
pub use calls::promises::{Promise, Promised, Promises};
pub use cranelift_sroa as sroa;
pub use driver::compile::Compilation;
pub use driver::function::{Outcome, rank_imports};
pub use driver::pipeline::Pipeline;
pub use module::errors::{FinalizeError, FunctionError};
pub use module::whole::{Definition, UnwindTables, Whole, WholeModule};
pub use module::wrapper::{CallTarget, OneByOne, SroaModule};
pub use module_file::{ModuleFile, ModuleFileError, name_of};
