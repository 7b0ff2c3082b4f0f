//! Addresses and slices: which values point into slots, and what each instruction does with them.
//!
//! This is the one classification of instructions. Every later phase works from its list of
//! accesses, so the plan and the rewrite cannot disagree.

pub mod access;
mod arithmetic;
pub mod callee;
mod calls;
pub mod fact;
mod memory;
mod scan;
pub mod table;
pub mod wipes;
