//! Cranelift turns a `select` of `i128` into a minimum, which some backends lack.
//!
//! AArch64 has none in 0.135, x86-64 none before 0.137, and Pulley none at all. The halves are
//! chosen one by one:
//!
//! ```clif
//! v2 = icmp sgt v0, v1                 v2 = icmp sgt v0, v1
//! v3 = select v2, v0, v1        =>     v4 = select v2, low0, low1
//!                                      v5 = select v2, high0, high1
//!                                      v3 = iconcat v4, v5
//! ```
//!
//! That is what the backends do with such a `select` anyway.

use crate::ir::edit::before;
use crate::ir::target::{Backend, Target};
use crate::version::VERSION;
use cranelift_codegen::ir::{Function, Inst, InstBuilder, Opcode, Type, types};

pub fn apply(func: &mut Function, target: Target, inst: Inst, opcode: Opcode, ty: Type) {
    let has_minimum = match target.backend {
        Backend::X64 => VERSION >= 137,
        Backend::Aarch64 => VERSION >= 136,
        Backend::Riscv64 | Backend::S390x => true,
        Backend::Pulley => false,
    };
    if (opcode, ty) == (Opcode::Select, types::I128)
        && !has_minimum
        && let &[condition, x, y] = func.dfg.inst_args(inst)
    {
        let mut pos = before(func, inst);
        let [x, y] = [x, y].map(|value| pos.ins().isplit(value));
        let low = pos.ins().select(condition, x.0, y.0);
        let high = pos.ins().select(condition, x.1, y.1);
        func.replace(inst).iconcat(low, high);
    }
}
