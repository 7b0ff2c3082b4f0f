//! Copies of what stays in memory.

pub mod forward;
pub mod short;
