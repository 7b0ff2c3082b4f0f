//! Across calls: who calls whom, what is remembered of finished functions, and the inliner.

pub mod constants;
pub mod declared;
pub mod definitions;
pub mod facts;
pub mod graph;
pub mod inline;
pub mod library;
pub mod names;
pub mod promises;
