//! On x86-64 and AArch64, Cranelift 0.135 to 0.137 panic if an offset from a slot overflows.
//!
//! Such an access never runs, but it compiled while the slot's address came from memory:
//!
//! ```clif
//! v1 = load.i64 slot                   v0 = stack_addr.i64 ss1
//! v2 = load.i64 v1+0x7fff_fff8  =>     v1 = bitcast.i64 v0
//!                                      v2 = load.i64 v1+0x7fff_fff8
//! ```
//!
//! The address is then in a register, as it was.

use super::barriers::hide_operand;
use super::sites::Sites;
use crate::version::VERSION;
use cranelift_codegen::ir::Function;

pub fn apply(func: &mut Function, sites: &Sites) {
    for &inst in sites.far_accesses.iter().filter(|_| VERSION < 138) {
        hide_operand(func, inst, func.dfg.inst_args(inst).len() - 1);
    }
}
