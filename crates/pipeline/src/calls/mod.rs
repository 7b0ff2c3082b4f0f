//! Across calls: who calls whom, what is remembered of finished functions, and the inliner.

pub mod declared;
pub mod graph;
pub mod inline;
pub mod library;
pub mod names;
