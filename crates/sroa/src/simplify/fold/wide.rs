//! Cranelift shifts an `i128` by a constant as it does by any amount, in a dozen instructions.
//!
//! ```text
//!                                 v2, v3 = isplit v0
//! v1 = ushr.i128 v0, 64    =>     v1 = iconcat v3, 0
//! ```

use super::identities::halves;
use crate::ir::constant::literal;
use crate::ir::edit::before;
use cranelift_codegen::ir::{Function, Inst, InstBuilder, InstructionData, Opcode, types};

/// For one walk. Cranelift renumbers a block whenever its middle gets crowded.
pub const MOST_WIDE_SHIFTS: u32 = 2048;

/// Makes `inst`, which gives an `i128`, work on halves if it is such a shift. Tells whether it was.
pub fn split_shift(func: &mut Function, inst: Inst) -> bool {
    use Opcode::*;
    let InstructionData::Binary {
        opcode: opcode @ (Ishl | Ushr | Sshr),
        args: [value, amount],
    } = func.dfg.insts[inst]
    else {
        return false;
    };
    let Some(amount @ 1..) = literal(&func.dfg, amount).map(|it| it & 127) else {
        return false;
    };
    let (known, mut pos) = (halves(&func.dfg, value), before(func, inst));
    let [low, high] = known.unwrap_or_else(|| pos.ins().isplit(value).into());
    let zero = pos.ins().iconst(types::I64, 0);
    let mut shift = |opcode, half, by: i64| {
        if by == 0 {
            return half;
        }
        let by = pos.ins().iconst(types::I64, by);
        let (inst, dfg) = pos.ins().Binary(opcode, types::I64, half, by);
        dfg.first_result(inst)
    };
    // Bits move from the far half into the near one.
    let (near, far, [onward, back]) = match opcode {
        Ishl => (high, low, [Ishl, Ushr]),
        _ => (low, high, [Ushr, Ishl]),
    };
    let (near, far) = match amount {
        ..64 => {
            let [kept, moved] = [shift(onward, near, amount), shift(back, far, 64 - amount)];
            let far = shift(opcode, far, amount);
            (pos.ins().bor(kept, moved), far)
        }
        _ if opcode == Sshr => (shift(Sshr, far, amount - 64), shift(Sshr, far, 63)),
        _ => (shift(opcode, far, amount - 64), zero),
    };
    let (low, high) = if opcode == Ishl {
        (far, near)
    } else {
        (near, far)
    };
    func.replace(inst).iconcat(low, high);
    true
}
