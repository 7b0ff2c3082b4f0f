//! From a difference to the pass that makes it, and to small functions that show it.

use crate::checker::Checker;
use crate::options::Options;
use crate::panic::catch_panic;
use crate::reduce::reduce;
use crate::report::Difference;
use cranelift_codegen::ir::{Function, UserFuncName};
use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::verify_function;
use cranelift_sroa::calls::{declared_names, full_name};
use rustc_hash::{FxHashMap, FxHashSet};
use std::time::Duration;

/// The effort of each check but the last. The input that failed before is tried first.
const EFFORT: f64 = 0.1;

/// What a rewrite has made of some functions.
pub struct Rewritten {
    /// The functions, which verify.
    pub functions: Vec<Function>,
    /// The function and the pass of each change, if a limit was given. Those of one function are in
    /// order.
    pub changes: Vec<(UserFuncName, &'static str)>,
}

/// Explains the differences that one rewrite makes.
pub struct Diagnoser<'a> {
    /// The target.
    pub isa: &'a dyn TargetIsa,
    /// Those of the check.
    pub options: &'a Options,
    /// The rewrite, which makes no more changes than a limit that it is given. `None` if it fails.
    #[expect(clippy::type_complexity, reason = "an alias would hide the parameters")]
    pub rewrite: &'a dyn Fn(&[Function], Option<u64>) -> Option<Rewritten>,
}

impl Diagnoser<'_> {
    /// The function of `difference`, followed by those others that are needed to show it.
    pub fn isolate(&self, functions: &[Function], difference: &Difference) -> Vec<Function> {
        let own = with_callees(functions, difference.function);
        if self
            .first_difference(&own, None, &difference.input)
            .is_some()
        {
            return own;
        }
        let mut all = functions.to_vec();
        all[..=difference.function].rotate_right(1);
        all
    }

    /// The function and the pass of the first change after which the first function differs.
    pub fn blame(
        &self,
        functions: &[Function],
        input: &[u8],
    ) -> Option<(UserFuncName, &'static str)> {
        let changes = |limit| Some((self.rewrite)(functions, Some(limit))?.changes);
        let differs = |limit| {
            self.first_difference(functions, Some(limit), input)
                .is_some()
        };
        let (mut right, mut wrong) = (0, changes(u64::MAX)?.len() as u64);
        if differs(right) || !differs(wrong) {
            return None;
        }
        while wrong - right > 1 {
            let middle = right.midpoint(wrong);
            *if differs(middle) {
                &mut wrong
            } else {
                &mut right
            } = middle;
        }
        let mut earlier = FxHashMap::<UserFuncName, isize>::default();
        for (name, _) in changes(right)? {
            *earlier.entry(name).or_default() += 1;
        }
        changes(wrong)?.into_iter().find(|(name, _)| {
            let left = earlier.entry(name.clone()).or_default();
            *left -= 1;
            *left < 0
        })
    }

    /// Shrinks `functions` for at most `time`, so that a check of the first still finds a difference.
    pub fn shrink(&self, functions: Vec<Function>, input: &[u8], time: Duration) -> Vec<Function> {
        let mut input = input.to_vec();
        let mut steps = vec![functions.clone()];
        reduce(functions, time, |functions| {
            let verifies =
                |func| matches!(catch_panic(|| verify_function(func, self.isa)), Ok(Ok(())));
            let difference = (functions.iter().all(verifies))
                .then(|| self.first_difference(functions, None, &input));
            let Some(difference) = difference.flatten() else {
                return false;
            };
            input = difference.input;
            steps.push(functions.clone());
            if steps.len() > 8 {
                steps.remove(1);
            }
            true
        });
        // Whoever checks the result has not got the input.
        let fails_unaided = |functions: &Vec<Function>| {
            let after = (self.rewrite)(functions, None);
            after.is_some_and(|after| {
                let checker = Checker::new(functions, &after.functions, self.isa, self.options);
                !checker.check(0).differences.is_empty()
            })
        };
        steps.swap_remove(steps.iter().rposition(fails_unaided).unwrap_or(0))
    }

    fn first_difference(
        &self,
        functions: &[Function],
        limit: Option<u64>,
        input: &[u8],
    ) -> Option<Difference> {
        let after = (self.rewrite)(functions, limit)?.functions;
        let mut options = self.options.clone();
        options.effort *= EFFORT;
        let checker = Checker::new(functions, &after, self.isa, &options);
        checker.check_from(0, input).differences.pop()
    }
}

/// The function at `index`, followed by all that it names, directly or not.
pub fn with_callees(functions: &[Function], index: usize) -> Vec<Function> {
    let by_name: FxHashMap<_, _> = functions.iter().map(|func| (&func.name, func)).collect();
    let mut found = vec![&functions[index]];
    let mut seen = FxHashSet::from_iter([&functions[index].name]);
    let mut next = 0;
    while let Some(&func) = found.get(next) {
        let callees = declared_names(func).filter_map(|name| full_name(func, name));
        let callees = callees.filter_map(|name| by_name.get(&name).copied());
        found.extend(callees.filter(|callee| seen.insert(&callee.name)));
        next += 1;
    }
    found.into_iter().cloned().collect()
}
