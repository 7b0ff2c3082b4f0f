//! Cranelift's compile pipeline with scalar replacement of aggregates in front.

#![deny(missing_docs)]

mod inline;
mod pipeline;

pub use cranelift_sroa as sroa;
pub use inline::{CallDecision, CallReport};
pub use pipeline::{Outcome, Pipeline};
