//! Our passes under the checker: which pass makes a difference, and a filetest that shows it.

use crate::input::PassOptions;
use crate::passes::prepare;
use crate::print::print_compactly;
use crate::target;
use anyhow::Result;
use cranelift_codegen::ir::{Function, UserFuncName};
use cranelift_codegen::isa::TargetIsa;
use cranelift_sroa_check::{Diagnoser, Difference, Options, Rewritten, with_callees};
use std::time::Duration;

const TIME_TO_SHRINK: Duration = Duration::from_secs(30);

/// The options of a check on the output of `passes`.
pub fn check_options(passes: &PassOptions) -> Options {
    let mut options = Options::default();
    options.rewritten_apart = !passes.settings.inline;
    options
}

/// What is behind a difference.
pub struct Explanation {
    /// The function and the pass of the first change that makes it.
    pub culprit: Option<(UserFuncName, &'static str)>,
    /// A small filetest that fails.
    pub filetest: String,
}

/// Explains a difference that `passes` make to `functions`.
pub fn explain(
    functions: &[Function],
    isa: &dyn TargetIsa,
    passes: &PassOptions,
    options: &Options,
    difference: &Difference,
) -> Result<Explanation> {
    let rewrite = |functions: &[Function], limit: Option<u64>| {
        let (mut functions, mut passes) = (functions.to_vec(), passes.clone());
        let own = &mut passes.settings.options.change_limit;
        *own = limit.into_iter().chain(*own).min();
        let outcomes = prepare(&mut functions, isa, &passes).ok()?;
        let changes = functions.iter().zip(&outcomes).flat_map(|(func, outcome)| {
            let changes = outcome.report.changes.iter();
            changes.map(|pass| (func.name.clone(), pass.name()))
        });
        let changes = changes.collect();
        Some(Rewritten { functions, changes })
    };
    let diagnoser = Diagnoser {
        isa,
        options,
        rewrite: &rewrite,
    };
    let functions = diagnoser.isolate(functions, difference);
    let culprit = diagnoser.blame(&functions, &difference.input);
    let functions = diagnoser.shrink(functions, &difference.input, TIME_TO_SHRINK);
    Ok(Explanation {
        culprit,
        filetest: filetest(&functions, isa, &passes.words, difference)?,
    })
}

/// Explains a difference between two files: the filetest has both forms of the function, each with
/// its callees.
pub fn explain_pair(
    [before, after]: [&[Function]; 2],
    isa: &dyn TargetIsa,
    difference: &Difference,
) -> Result<Option<Explanation>> {
    let name = &before[difference.function].name;
    let Some(partner) = after.iter().position(|func| func.name == *name) else {
        return Ok(None);
    };
    let mut functions = with_callees(before, difference.function);
    functions.extend(with_callees(after, partner));
    Ok(Some(Explanation {
        culprit: None,
        filetest: filetest(&functions, isa, " pairs", difference)?,
    }))
}

fn filetest(
    functions: &[Function],
    isa: &dyn TargetIsa,
    words: &str,
    difference: &Difference,
) -> Result<String> {
    let comment = format!("Shrunk from {difference}").replace('\n', "\n;; ");
    let mut text = format!(
        ";; {comment}\n\ntest check{words}\n{}",
        target::header(isa)?
    );
    for func in functions {
        text += &format!("\n{}", print_compactly(func, words));
    }
    Ok(text)
}
