//! The part of the schedule that needs other functions, and so is the pipeline's to supply.

use crate::analysis::epochs::Epochs;
use crate::analysis::survey::{CallSites, Profile};
use crate::ir::constant::Constant;
use core::ops::Range;
use cranelift_codegen::ir::{Function, GlobalValue};

/// Knows the bodies of finished functions, for `Sroa::run_across_calls`.
pub trait Inliner {
    /// Replaces some of the calls in `sites` with the bodies of their callees, and tells whether it
    /// did. It asks `may_change` before each, and stops when that says no.
    fn inline(
        &mut self,
        func: &mut Function,
        epochs: &mut Epochs,
        sites: &CallSites,
        may_change: &mut dyn FnMut() -> bool,
    ) -> bool;

    /// What a load of these `bytes` from `symbol` on gives, if that is read-only data. There are at
    /// most 16. It declares in `func` what the answer refers to.
    fn read_constant(
        &self,
        func: &mut Function,
        symbol: GlobalValue,
        bytes: Range<i64>,
    ) -> Option<Constant>;

    /// Whether anything may come to call the function. If not, it is not remembered.
    fn has_callers(&self) -> bool;

    /// Whether the function may turn out to need no code, so that its last passes are to wait.
    fn may_be_dropped(&self) -> bool;

    /// Is shown the function before the last passes and the workarounds, which would only hinder its
    /// callers. They get those for themselves.
    fn remember(&mut self, func: &Function, epochs: &Epochs, profile: Profile);
}
