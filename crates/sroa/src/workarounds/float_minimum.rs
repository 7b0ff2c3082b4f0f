//! Cranelift 0.135 to 0.137 fold a minimum or maximum of `f16` or `f128` wrongly if one is zero.
//!
//! They take zero for equal to every number. The machine gets it right:
//!
//! ```clif
//! v1 = load.f128 slot                  v1 = bitcast.f128 one
//! v2 = fmin v1, zero            =>     v3 = bitcast.f128 little zero
//!                                      v2 = fmin v1, v3
//! ```
//!
//! Where there is no such instruction, only the fold makes one compile.

use super::barriers::hide_operands;
use crate::ir::target::{Backend, Target};
use crate::version::VERSION;
use cranelift_codegen::ir::{Function, Inst, Opcode, Type, types};

pub fn apply(func: &mut Function, target: Target, inst: Inst, opcode: Opcode, ty: Type) {
    let has_instruction = match ty {
        types::F16 => target.backend == Backend::Riscv64,
        types::F128 => target.backend == Backend::S390x,
        _ => false,
    };
    if VERSION < 138 && has_instruction && matches!(opcode, Opcode::Fmin | Opcode::Fmax) {
        hide_operands(func, inst);
    }
}
