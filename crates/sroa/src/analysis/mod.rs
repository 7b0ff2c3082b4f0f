//! Read-only facts about one function.

pub mod budget;
pub mod cache;
pub mod components;
pub mod dominators;
pub mod frequency;
pub mod graph;
pub mod lives;
pub mod survey;
pub mod uses;
