//! Selects of `i128`.

use crate::analysis::uses::table::Uses;
use crate::ir::edit::before;
use cranelift_codegen::ir::{Function, InstBuilder};

/// Cranelift would turn some into an `smax.i128` or its kin, which x86-64 and AArch64 cannot lower.
pub fn split_wide_selects(func: &mut Function, uses: &Uses) {
    for &select in &uses.wide_selects {
        if let &[condition, x, y] = func.dfg.inst_args(select)
            && func.layout.inst_block(select).is_some()
        {
            let mut pos = before(func, select);
            let [x, y] = [x, y].map(|value| pos.ins().isplit(value));
            let low = pos.ins().select(condition, x.0, y.0);
            let high = pos.ins().select(condition, x.1, y.1);
            func.replace(select).iconcat(low, high);
        }
    }
}
