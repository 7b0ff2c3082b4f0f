//! Inlining by what SROA will save.
//!
//! `policy` decides, `apply` puts a `body` in the place of a call, and `copy` renames what that mentions.

pub mod apply;
pub mod body;
pub mod copy;
pub mod decision;
mod handlers;
pub mod origins;
pub mod policy;
pub mod size;
