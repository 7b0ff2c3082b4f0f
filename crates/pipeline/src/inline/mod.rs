//! Across calls: what is remembered of finished functions, and inlining by what SROA will save.
//!
//! `policy` decides, `apply` has Cranelift inline, and `body` keeps what `apply` needs.

mod apply;
mod body;
mod decision;
mod library;
mod order;
mod policy;

pub use decision::{CallDecision, CallReport};
pub(crate) use library::{Entry, Library, WithLibrary, callee_name};
pub(crate) use order::callees_first;
pub(crate) use {apply::apply, policy::decide};
