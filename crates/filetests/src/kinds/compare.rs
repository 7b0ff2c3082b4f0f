//! `test check`: each function does the same after our passes, on made-up inputs.

use super::check::Check;
use crate::input::PassOptions;
use crate::validate::{check_options, rewrite};
use anyhow::{Result, bail};
use cranelift_codegen::ir::Function;
use cranelift_codegen::isa::TargetIsa;
use cranelift_sroa_check::{Checker, Options};

pub(super) fn with_passes(check: &Check, isa: &dyn TargetIsa, passes: &PassOptions) -> Result<()> {
    check.file.verify_for(isa.into())?;
    let (before, passes) = (&check.file.functions, &passes.for_file(check.file));
    let prepare = || Ok((rewrite(before, isa, passes)?, check_options(passes, isa)?));
    if let Some((after, options)) = check.whole_file(prepare) {
        compare(check, isa, before, &after.functions, &options);
    }
    Ok(())
}

/// The functions before end where the first one's name comes again.
pub(super) fn pairs(check: &Check, isa: &dyn TargetIsa, passes: &PassOptions) -> Result<()> {
    check.file.verify_for(isa.into())?;
    let functions = &check.file.functions;
    let is_namesake = |&index: &usize| functions[index].name == functions[0].name;
    let Some(half) = (1..functions.len()).find(is_namesake) else {
        let (name, line) = (check.file.source.name(), check.line);
        bail!(
            "{name}:{line}: {}: the first function has no namesake",
            check.title
        );
    };
    let (before, after) = functions.split_at(half);
    // A callee that was inlined need not be there any more.
    let mut options = check_options(passes, isa)?;
    options.rewritten_apart = false;
    options.exports = Some([crate::link::symbol(&before[0].name)].into());
    compare(check, isa, before, after, &options);
    Ok(())
}

fn compare(
    check: &Check,
    isa: &dyn TargetIsa,
    before: &[Function],
    after: &[Function],
    options: &Options,
) {
    let checker = Checker::new(before, after, isa, options);
    for (index, func) in before.iter().enumerate() {
        check.step(index, check.file.function_line(index), false, || {
            let report = checker.check(index);
            if let Some(difference) = report.differences.first() {
                bail!("{difference}");
            }
            if report.compared < report.functions {
                let name = &func.name;
                check.skip(format!("no run of {name} is defined and comes to an end"));
            }
            Ok(())
        });
    }
}
