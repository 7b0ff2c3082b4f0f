//! Cranelift 0.135 to 0.139 panic when a rule needs a constant for a vector that is not 128 bits.
//!
//! `x - x`, `x == x`, `~x + x` and some fifty other rules do, and more make a `splat`, a `vconst`
//! or a minimum that the backend does not have. While the operands came from slots, none matched:
//!
//! ```clif
//! v1 = load.i32x2 slot                 v1 = bitcast.i32x2 v0
//! v2 = load.i32x2 slot+8        =>     v2 = bitcast.i32x2 little v0
//! v3 = isub v1, v2                     v3 = isub v1, v2
//! ```
//!
//! Each of those rules starts at one of the operations below, and looks into an operand or compares
//! two. Hidden operands are all different, and have nothing to look into.

use super::barriers::{definition, hide_operand, hide_operands};
use cranelift_codegen::ir::{Function, Inst, Opcode, Type};

pub fn apply(func: &mut Function, inst: Inst, opcode: Opcode, ty: Type) {
    use Opcode::*;
    if !ty.is_vector() || ty.bits() == 128 {
        return;
    }
    match opcode {
        Iadd | Isub | Band | Bor | Bxor | Icmp | Select | Bitselect => hide_operands(func, inst),
        Ishl => hide_operand(func, inst, 0),
        Ineg | Bnot => {
            // Some backends have these only once the optimiser has made them scalar, or undone them.
            let inner = definition(func, func.dfg.inst_args(inst)[0]).map(|data| data.opcode());
            if inner != Some(Splat) && inner != Some(opcode) {
                hide_operand(func, inst, 0);
            }
        }
        _ => {}
    }
}
