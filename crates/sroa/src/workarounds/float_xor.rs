//! Cranelift 0.135 panics on `x ^ x` of `f16`, `f128` and their vectors, for want of a zero.
//!
//! ```clif
//! v1 = load.f128 slot                  v1 = bitcast.f128 v0
//! v2 = load.f128 slot+16        =>     v2 = bitcast.f128 little v0
//! v3 = bxor v1, v2                     v3 = bxor v1, v2
//! ```
//!
//! Other rules make an exclusive or of a `band` or a `bor`, so their operands are hidden too.

use super::barriers::hide_operands;
use crate::version::VERSION;
use cranelift_codegen::ir::{Function, Inst, Opcode, Type, types};

pub fn apply(func: &mut Function, inst: Inst, opcode: Opcode, ty: Type) {
    if VERSION == 135
        && matches!(ty.lane_type(), types::F16 | types::F128)
        && matches!(opcode, Opcode::Bxor | Opcode::Bor | Opcode::Band)
    {
        hide_operands(func, inst);
    }
}
