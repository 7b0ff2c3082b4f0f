//! Runs the passes on a whole module, or on one function at a time.

mod batch;
pub mod function;
pub mod pipeline;
