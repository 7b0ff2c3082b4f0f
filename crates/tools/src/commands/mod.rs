//! One module for each command, or for each family of them.

pub mod bugpoint;
pub mod check;
pub mod compile;
pub mod print;
pub mod sroa;
pub mod test;
