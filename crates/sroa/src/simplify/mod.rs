//! What lets scalar replacement see more.

pub mod blocks;
pub mod branches;
pub mod coldness;
pub mod constants;
mod duplicate;
pub mod fold;

pub mod tables;
pub mod thread;
pub mod unroll;
