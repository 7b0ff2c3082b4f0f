//! Small helpers on CLIF, which know nothing of slots or of the graph.

pub mod address;
pub mod constant;
pub mod edges;
pub mod edit;
pub mod labels;
pub mod leaves;
pub mod libc;
pub mod life;
pub mod memory;
pub mod names;
pub mod number;
pub mod pool;
pub mod range;
pub mod ranges;
pub mod target;
pub mod trace;
pub mod walk;
