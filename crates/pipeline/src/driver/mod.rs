//! Runs the passes on a whole module, or on one function at a time.

pub mod pipeline;
