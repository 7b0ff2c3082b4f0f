//! Cranelift 0.135 to 0.139 take a load in a loop for an earlier one, unless the loop has a fence.
//!
//! C's `volatile` and Rust's `read_volatile` reach it as plain loads. A loop that waits on one ends
//! only thanks to a store to a local, or to the call that loads. A fence takes their place:
//!
//! ```clif
//!     v1 = load.i64 v0                 v1 = load.i64 v0
//! block1:                          block1:
//!     v2 = load.i64 v0      =>         sequence_point
//!     store v2, slot                   v2 = load.i64 v0
//!     brif v2, block2, block1          brif v2, block2, block1
//! ```
//!
//! Every way round passes the header, so each load of the loop, and each load after it, reads
//! memory anew. A loop that only memory can end may be waiting for two reads to differ, so those
//! are kept apart too. Loops that are counted keep the values that were loaded before them.

use super::barriers::{fence_before, fence_block};
use super::loops::Loops;
use crate::analysis::graph::Graph;
use cranelift_codegen::ir::Function;

pub fn guard(func: &mut Function, graph: &Graph, loops: &Loops) {
    for waiting in loops.waiting.iter().filter(|waiting| waiting.rereads) {
        fence_block(func, graph.block(waiting.header));
    }
    for &load in &loops.second_reads {
        fence_before(func, load);
    }
}
