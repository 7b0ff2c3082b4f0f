//! Cranelift takes `tls_value` for pure, and computes it where it is first needed.
//!
//! A fiber may come back from a call on another thread, so the place matters. A store to a slot fixed
//! it, and a pin does so now:
//!
//! ```clif
//! v1 = tls_value.i64 gv0           v1 = tls_value.i64 gv0
//! store v1, slot            =>     v3, v4 = uadd_overflow v1, v1   ; never used
//! call fn0()                       call fn0()
//! ```
//!
//! For the same reason, no function that has one is inlined. This holds for all versions.

use super::barriers::pin;
use super::sites::Sites;
use cranelift_codegen::ir::Function;

pub fn guard(func: &mut Function, sites: &Sites) {
    for &inst in &sites.thread_locals {
        pin(func, inst, func.dfg.first_result(inst));
    }
}
