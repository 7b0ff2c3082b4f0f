//! `test run` and `test interpret`: each run line, without our passes and then with them.

use super::check::Check;
use super::transform::prepared;
use crate::runner::Event;
use crate::{Executable, Interpreter, PassOptions, RunLine, target};
use anyhow::{Error, Result};
use cranelift_codegen::data_value::{DataValue, DisplayDataValues};
use cranelift_codegen::ir::Function;
use cranelift_codegen::isa::TargetIsa;
use cranelift_reader::RunCommand;
use std::collections::HashSet;

pub(super) fn compiled(check: &Check, isa: &dyn TargetIsa, passes: &PassOptions) -> Result<()> {
    check.file.verify_for(isa.into())?;
    both_ways(check, Some(isa), passes, |functions| {
        let mut code = Executable::new(functions, isa, &[])?;
        // SAFETY: this process exists to run the file's code, and the runner reports its death.
        Ok(move |index, args: &[DataValue]| unsafe { code.call(index, args) })
    })
}

pub(super) fn interpreted(check: &Check, passes: &PassOptions) -> Result<()> {
    let file = check.file;
    file.verify()?;
    // The pass must assume the interpreter's byte order, which is the host's. The interpreter takes
    // pointers of either width, so the file decides.
    let narrow = if cfg!(target_endian = "big") {
        "pulley32be"
    } else {
        "pulley32"
    };
    let narrow = target::Builder::named(narrow, &file.flags)?.finish()?;
    let mut candidates = [target::host(&file.flags)?, narrow].into_iter();
    let isa = candidates.find(|isa| file.verify_for((&**isa).into()).is_ok());
    both_ways(check, isa.as_deref(), passes, |functions| {
        let interpreter = Interpreter::new(functions)?;
        Ok(move |index, args: &[DataValue]| interpreter.call(index, args))
    })
}

/// `isa` is the target of our passes. `load` makes something that calls the function at an index.
fn both_ways<Call: FnMut(usize, &[DataValue]) -> Result<Vec<DataValue>>>(
    check: &Check,
    isa: Option<&dyn TargetIsa>,
    passes: &PassOptions,
    load: impl Fn(Vec<Function>) -> Result<Call>,
) -> Result<()> {
    let lines = check.file.run_lines()?;
    let mut printed = HashSet::new();
    let mut run_all = |check: &Check, functions, note: &str| {
        let mut call = check.whole_file(|| load(functions))?;
        for line in &lines {
            check.step(line.function, line.line, true, || {
                if let Some(text) = run_line(line, &mut call)?
                    && printed.insert((line.line, text.clone()))
                {
                    Event::Output(format!("{text}{note}\n")).send();
                }
                Ok(())
            });
        }
        Some(())
    };

    let (without, with) = (check.titled("without SROA"), check.titled("with SROA"));
    if run_all(&without, check.file.functions.clone(), "").is_none() {
        return Ok(());
    }
    if let Some(isa) = isa {
        if let Some((functions, _)) = prepared(&with, isa, passes) {
            run_all(&with, functions, " (with SROA)");
        }
    } else {
        with.skip("the pass needs a target, and the functions verify for none");
    }
    Ok(())
}

/// Returns the text of a `; print:` line.
fn run_line(
    line: &RunLine,
    call: &mut impl FnMut(usize, &[DataValue]) -> Result<Vec<DataValue>>,
) -> Result<Option<String>> {
    let invocation = line.invocation();
    let results = call(line.function, &invocation.args)?;
    if let RunCommand::Print(_) = line.command {
        let results = DisplayDataValues(&results);
        return Ok(Some(format!("{invocation} -> {results}")));
    }
    line.command.run(|_, _| Ok(results)).map_err(Error::msg)?;
    Ok(None)
}
