//! Inlining by what SROA will save.
//!
//! `policy` decides, `apply` has Cranelift inline, and `body` keeps what `apply` needs.

pub mod apply;
pub mod body;
mod copy;
pub mod decision;
pub mod policy;
pub mod size;
