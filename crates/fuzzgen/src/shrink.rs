//! Makes a failing case small.
//!
//! After each step of the reducer, the model removes whatever has become undefined. So a shrunk
//! case never fails for a reason of the reducer's making.

use crate::case::Case;
use crate::model;
use crate::target::Target;
use cranelift_codegen::verify_function;
use cranelift_sroa::Options;
use cranelift_sroa_check::reduce::reduce;
use std::time::Duration;

/// The time for each of two rounds.
const TIME_LIMIT: Duration = Duration::from_secs(20);

/// The smallest case found for which `still_fails` holds.
pub(crate) fn shrink(
    mut best: Case,
    target: &Target,
    mut still_fails: impl FnMut(&Case) -> bool,
) -> Case {
    let mut attempt = |best: &mut Case, change: &dyn Fn(&mut Case)| {
        let mut case = best.clone();
        change(&mut case);
        let verifies = |func| verify_function(func, target.isa(false)).is_ok();
        let is_valid = case.functions.iter().all(verifies);
        let settled = is_valid.then(|| model::settle(case, target)).flatten();
        let failing = settled.filter(&mut still_fails);
        failing.map(|case| *best = case).is_some()
    };
    // Smaller functions may do without a setting, and without it they may shrink further.
    for _ in 0..2 {
        attempt(&mut best, &|case| case.optimize = false);
        attempt(&mut best, &|case| case.summaries = false);
        attempt(&mut best, &|case| case.inline = false);
        attempt(&mut best, &|case| case.options = Options::default());
        attempt(&mut best, &|case| case.facts.exports = None);
        attempt(&mut best, &|case| case.facts.inline_only.clear());
        for input in best.inputs.clone() {
            attempt(&mut best, &|case| case.inputs = vec![input]);
        }
        reduce(best.functions.clone(), TIME_LIMIT, |functions| {
            let fails = attempt(&mut best, &|case| case.functions.clone_from(functions));
            functions.clone_from(&best.functions);
            fails
        });
    }
    best
}
