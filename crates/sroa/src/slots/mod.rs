//! Scalar replacement itself: expose addresses, plan, rewrite, remove copies, pack the frame.

pub mod context;
pub mod copies;
pub mod edges;
pub mod expose;
pub mod frame;
pub mod plan;
pub mod promote;
pub mod relocate;
pub mod remarks;
pub mod rewrite;
