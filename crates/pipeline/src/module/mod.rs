//! A `Module` that runs the pipeline on its definitions: each at once, or all of them together.

#![expect(clippy::result_large_err, reason = "`Module` fixes the error type")]

mod dump;
pub mod errors;
mod forward;
mod imports;
mod one_by_one;
mod symbols;
pub mod whole;
pub mod wrapper;
