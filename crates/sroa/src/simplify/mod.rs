//! What lets scalar replacement see more.

pub mod blocks;
pub mod branches;
pub mod constants;
pub mod fold;
pub mod tables;
pub mod thread;
