//! Runs the passes on a whole module, or on one function at a time.

mod batch;
pub mod compile;
pub mod function;
pub mod own_options;
pub mod pipeline;
