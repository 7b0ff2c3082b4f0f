//! Changes after which a new scan sees fixed addresses where it saw none.

pub mod call_edges;
pub mod choices;
pub mod gaps;
pub mod lanes;
pub mod long_blocks;
pub mod lookups;
pub mod realign;
