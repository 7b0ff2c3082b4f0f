//! What lets scalar replacement see more.

pub mod blocks;
pub mod branches;
mod carries;
pub mod coldness;
pub mod constants;
pub mod dead_loops;
mod duplicate;
pub mod fold;
pub mod stack_arguments;
pub mod tables;
pub mod thread;
pub mod unroll;
