//! Copies of what stays in memory.

pub mod elide;
mod overwritten;
pub mod scope;
pub mod short;
pub mod swap;
pub mod trim;
