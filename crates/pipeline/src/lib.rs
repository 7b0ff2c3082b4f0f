#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]
#![deny(missing_docs)]

mod declared;
mod inline;
mod module;
mod pipeline;

pub use cranelift_sroa as sroa;
pub use inline::{CallDecision, CallReport};
pub use module::SroaModule;
pub use pipeline::{Outcome, Pipeline};
