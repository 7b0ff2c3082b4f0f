//! Inlining by what SROA will save.

mod decision;

pub use decision::{CallDecision, CallReport};
