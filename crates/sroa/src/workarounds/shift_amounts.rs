//! Cranelift mishandles two kinds of shift amounts that are wider than they need be.
//!
//! 0.135 and 0.136 turn `(x << k) >> k` into an extension without taking `k` modulo the width, so
//! an `i64` of -8 makes an `i8` "narrow" to `i16`. On x86-64, 0.135 to 0.137 panic on a mask or a
//! test made of `1 << k` if `k` is an `i128`. The amount is cut to 32 bits:
//!
//! ```clif
//! v1 = load.i64 slot                   v1 = iconst.i64 -8
//! v2 = ishl.i8 v0, v1           =>     v2 = ishl.i8 v0, v1
//! v3 = sshr v2, v1                     v4 = ireduce.i32 v1
//!                                      v3 = sshr v2, v4
//! ```
//!
//! Only the low bits of an amount count, so the shift is the same.

use crate::ir::constant::literal;
use crate::ir::edit::before;
use crate::ir::target::{Backend, Target};
use crate::version::VERSION;
use cranelift_codegen::ir::{Function, Inst, InstBuilder, Opcode, Type, types};

pub fn apply(func: &mut Function, target: Target, inst: Inst, opcode: Opcode, ty: Type) {
    let &[_, amount] = func.dfg.inst_args(inst) else {
        return;
    };
    let width = func.dfg.value_type(amount).bits();
    let is_mishandled = match opcode {
        Opcode::Sshr | Opcode::Ushr => {
            VERSION < 137
                && ty.lane_bits() < 32
                && width > 32
                && literal(&func.dfg, amount).is_none_or(i64::is_negative)
        }
        Opcode::Ishl => VERSION < 138 && target.backend == Backend::X64 && width > 64,
        _ => false,
    };
    if is_mishandled {
        func.dfg.inst_args_mut(inst)[1] = before(func, inst).ins().ireduce(types::I32, amount);
    }
}
