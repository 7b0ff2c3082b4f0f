//! A bound on work that could otherwise grow faster than the function.

use cranelift_codegen::ir::Function;

const STEPS_PER_INST: usize = 64;
const FREE_STEPS: usize = 1 << 16;

/// Steps that one phase may still take.
pub struct Budget(usize);

impl Budget {
    pub fn new(func: &Function) -> Self {
        Self(FREE_STEPS + STEPS_PER_INST.saturating_mul(func.dfg.num_insts()))
    }

    /// Takes `steps`, or gives `None` and takes nothing if too few are left.
    #[must_use]
    pub fn spend(&mut self, steps: usize) -> Option<()> {
        self.0 = self.0.checked_sub(steps)?;
        Some(())
    }
}
