//! Cranelift 0.135 to 0.137 take an atomic access for redundant as they do any other.
//!
//! An atomic store that repeats the last one is dropped, and its ordering with it. 0.135 also takes
//! an atomic load for the last one, if that opens a loop. A store to a slot prevented both:
//!
//! ```clif
//! atomic_store v1, v0              atomic_store v1, v0
//! store v1, slot            =>     sequence_point
//! atomic_store v1, v0              atomic_store v1, v0
//! ```
//!
//! The access is a fence itself, so one more just before it keeps nothing else from being merged.

use super::barriers::fence_before;
use super::sites::Sites;
use crate::version::LINE;
use cranelift_codegen::ir::Function;

pub fn guard(func: &mut Function, sites: &Sites) {
    for &inst in sites.atomics.iter().filter(|_| LINE < 138) {
        fence_before(func, inst);
    }
}
