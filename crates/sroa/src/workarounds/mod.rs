//! Faults of Cranelift that we must not trigger.

pub mod fences;
pub mod promises;
pub mod wide_selects;
