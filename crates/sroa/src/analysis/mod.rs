//! Read-only facts about one function.

pub mod answers;
pub mod budget;
pub mod cache;
pub mod components;
pub mod conflicts;
pub mod dominators;
pub mod epochs;
pub mod frame;
pub mod frequency;
pub mod graph;
pub mod indices;
pub mod lives;
pub mod special_calls;
pub mod survey;
pub mod termination;
pub mod touches;
pub mod uses;
