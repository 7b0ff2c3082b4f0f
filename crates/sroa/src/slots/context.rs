//! What every pass is given.

use super::edges::EdgeEditor;
use super::remarks::Remarks;
use super::savings::Savings;
use crate::analysis::cache::Cache;
use crate::analysis::epochs::Epochs;
use crate::analysis::uses::table::Setting;
use crate::pass::Pass;
use crate::report::Report;
use alloc::vec::Vec;
use cranelift_codegen::ir::Function;

/// The function, and the means to learn about it and to tell what was done.
pub struct Context<'a> {
    pub func: &'a mut Function,
    pub setting: Setting<'a>,
    /// A pass asks before it changes anything. What it gets then describes the function as the
    /// pass found it.
    pub cache: &'a mut Cache,
    pub edges: &'a mut EdgeEditor,
    pub epochs: Epochs,
    pub limit: Limit,
    pub savings: Savings,
    /// The report and the remarks only observe: no pass decides anything by them.
    pub report: Report,
    pub remarks: &'a mut Remarks,
}

impl Context<'_> {
    /// Whether any slot is left that has a size or an alignment.
    pub fn has_slots(&self) -> bool {
        (self.func.sized_stack_slots.values()).any(|data| data.size > 0 || data.align_shift > 0)
    }

    /// Whether some slot is to keep even its idle loads.
    pub fn keeps_loads(&self) -> bool {
        let options = self.setting.options;
        (self.func.sized_stack_slots.iter())
            .any(|(slot, data)| data.key.is_some() || options.pins(slot).is_some())
    }
}

/// Counts changes against [`Options::change_limit`](crate::Options::change_limit).
pub struct Limit {
    left: Option<u64>,
    /// The pass that is running.
    pub pass: Pass,
    /// The pass of each change, if there is a limit.
    pub changes: Vec<Pass>,
}

impl Limit {
    pub fn new(left: Option<u64>) -> Self {
        Self {
            left,
            pass: Pass::Promote,
            changes: Vec::new(),
        }
    }

    pub fn is_reached(&self) -> bool {
        self.left == Some(0)
    }

    /// Whether one more change may be made, which is then counted. A pass that never asks is
    /// charged one change for each run in which it makes any.
    pub fn take(&mut self) -> bool {
        let Some(left) = &mut self.left else {
            return true;
        };
        let is_allowed = *left > 0;
        if is_allowed {
            *left -= 1;
            self.changes.push(self.pass);
        }
        is_allowed
    }
}
