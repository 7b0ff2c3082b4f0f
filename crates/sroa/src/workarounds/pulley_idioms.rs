//! Cranelift 0.135 to 0.139 rewrite some idioms into instructions that Pulley does not have.
//!
//! | idiom | becomes |
//! | --- | --- |
//! | `(x << k) \| (x >> (width - k))` of `i8` or `i16` | `rotl` |
//! | `bitselect (x < y), x, y` of `i64x2` | a minimum or maximum |
//! | `x - (x + y)` of `i128` | `ineg` |
//! | `sextend.i128` of a `bmask` | `bmask.i128` |
//!
//! Each needs one value in two places, or to see an operand's instruction, which slots hid:
//!
//! ```clif
//! v1 = ishl.i16 v0, 3                  v1 = ishl.i16 v0, 3
//! v2 = ushr.i16 v0, 13          =>     v4 = bitcast.i16 v0
//! (both through slots)                 v2 = ushr.i16 v4, 13
//! v3 = bor v1, v2                      v3 = bor v1, v2
//! ```
//!
//! The right shift and the comparison are hidden, and not the instructions that use them, since
//! other rules can make those. A division may become a right shift, and a vector one a scalar one.

use super::barriers::{hide_operand, hide_operands};
use crate::ir::target::{Backend, Target};
use cranelift_codegen::ir::{Function, Inst, Opcode, Type, types};

pub fn apply(func: &mut Function, target: Target, inst: Inst, opcode: Opcode, ty: Type) {
    if target.backend != Backend::Pulley {
        return;
    }
    match (opcode, ty) {
        (Opcode::Ushr | Opcode::Udiv, _) if ty.lane_bits() < 32 => hide_operand(func, inst, 0),
        (Opcode::Icmp, types::I64X2) | (Opcode::Isub, types::I128) => hide_operands(func, inst),
        (Opcode::Sextend, _) if func.dfg.ctrl_typevar(inst) == types::I128 => {
            hide_operand(func, inst, 0)
        }
        _ => {}
    }
}
