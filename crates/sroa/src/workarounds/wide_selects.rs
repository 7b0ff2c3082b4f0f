//! Selects of `i128`.

use crate::ir::edit::before;
use cranelift_codegen::ir::{Function, Inst, InstBuilder, types};

/// Cranelift would turn some into an `smax.i128` or its kin, which x86-64 and AArch64 cannot lower.
pub fn split_wide_select(func: &mut Function, select: Inst) {
    if let &[condition, x, y] = func.dfg.inst_args(select)
        && func.dfg.value_type(x) == types::I128
    {
        let mut pos = before(func, select);
        let [x, y] = [x, y].map(|value| pos.ins().isplit(value));
        let low = pos.ins().select(condition, x.0, y.0);
        let high = pos.ins().select(condition, x.1, y.1);
        func.replace(select).iconcat(low, high);
    }
}
