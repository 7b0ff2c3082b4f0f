//! Shrinking functions for as long as they show some failure.
//!
//! Each kind of [`Edit`] is tried on runs of instructions, from all of them down to single ones. An
//! edit need not keep the meaning of a function: the caller says whether the failure stays.

mod cost;
mod edit;
mod reducer;
mod tidy;

pub use edit::{Edit, constant, instructions};
pub use reducer::reduce;
pub use tidy::remove_dead_code;
