#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]
#![deny(missing_docs)]

mod calls;
mod driver;
mod module;

pub use calls::inline::decision::{CallDecision, CallReport};
pub use cranelift_sroa as sroa;
pub use driver::function::Outcome;
pub use driver::pipeline::Pipeline;
pub use module::SroaModule;
