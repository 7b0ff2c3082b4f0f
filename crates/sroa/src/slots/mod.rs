//! Scalar replacement itself: expose addresses, plan, rewrite, remove copies, pack the frame.

pub mod context;
pub mod copies;
pub mod dead_code;
pub mod edges;
pub mod expose;
pub mod frame;
pub mod phis;
pub mod plan;
pub mod promote;
pub mod relocate;
pub mod remarks;
pub mod rewrite;
pub mod savings;
pub mod scalars;
pub mod scopes;
