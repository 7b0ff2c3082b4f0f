//! Our passes on all functions of a file, and Cranelift's after them.

use crate::fault::{catch_panic, in_function};
use crate::input::PassOptions;
use crate::link::{Names, referents, symbol};
use crate::timing;
use anyhow::{Result, anyhow, bail, ensure};
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::{Function, InstBuilder, TrapCode};
use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::{Context, verify_function};
use cranelift_sroa::calls::names_float_environment;
use cranelift_sroa::text;
use cranelift_sroa_pipeline::{Outcome, Pipeline, Promised, Promises, name_of};
use rayon::prelude::*;

/// Verifies `functions`, which are all those of one file, and runs the passes that come before
/// Cranelift's on them. What comes out is verified too, and has no value aliases. A function that
/// is [dropped](Outcome::is_dropped) keeps its place, and only traps. In a file with bodies for inlining
/// only, it stays as it came, to stand for the code of another unit.
pub fn prepare(
    functions: &mut [Function],
    isa: &dyn TargetIsa,
    options: &PassOptions,
) -> Result<Vec<Outcome>> {
    let (mut pipeline, promises) = set_up(functions, isa, options)?;
    let callees = callees(functions.iter(), &pipeline, &promises);
    let inputs = (!pipeline.module.inline_only.is_empty()).then(|| functions.to_vec());
    let outcomes = catch_panic(|| pipeline.prepare_module(functions, isa, &callees))?;
    outcomes.iter().for_each(timing::record_ours);
    let finished =
        (functions.par_iter_mut().zip(&outcomes).enumerate()).map(|(index, (func, outcome))| {
            in_function(index, &func.name.clone(), || {
                blame_pass(outcome)?;
                if outcome.is_dropped {
                    *func = inputs
                        .as_ref()
                        .map_or_else(|| stub(func), |all| all[index].clone());
                }
                finish(func, isa)
            })
        });
    first_error(finished)?;
    Ok(outcomes)
}

/// As [`prepare`], and then has `compile` work on each function that is not dropped, in parallel.
/// Where that fails on our output, it gets the input, unless the options forbid that.
///
/// `neighbours` are the functions of other files that go into the same object.
pub fn prepare_and_compile<T: Send>(
    functions: &[Function],
    neighbours: &[&Function],
    isa: &dyn TargetIsa,
    options: &PassOptions,
    compile: impl Fn(&mut Context) -> Result<T> + Sync,
) -> Result<Vec<(Outcome, Option<T>)>> {
    let (mut pipeline, promises) = set_up(functions, isa, options)?;
    if let Some(exports) = &mut pipeline.module.exports {
        exports.extend(neighbours.iter().copied().flat_map(referents));
    }
    let all = functions.iter().chain(neighbours.iter().copied());
    let callees = callees(all, &pipeline, &promises);
    pipeline.options.changes_float_environment |= neighbours
        .iter()
        .any(|func| names_float_environment(func, &callees));
    let all = catch_panic(|| {
        pipeline.compile_module(functions, isa, &callees, |index, ctx| {
            in_function(index, &functions[index].name, || {
                finish(&mut ctx.func, isa)?;
                compile(ctx)
            })
        })
    })?;
    let results = all.into_iter().enumerate().map(|(index, compilation)| {
        timing::record_ours(&compilation.outcome);
        in_function(index, &functions[index].name, || {
            blame_pass(&compilation.outcome)
        })?;
        Ok((compilation.outcome, compilation.result.transpose()?))
    });
    results.collect()
}

/// The functions as `--print-after` asked for them.
pub fn listings(outcome: &Outcome) -> String {
    text::listings(&outcome.report)
}

/// Checks `functions` and what `options` say of them.
fn set_up(
    functions: &[Function],
    isa: &dyn TargetIsa,
    options: &PassOptions,
) -> Result<(Pipeline, Promises)> {
    let settings = &options.settings;
    let symbols = Vec::from_iter(functions.iter().map(|func| symbol(&func.name)));
    for pin in &settings.pins {
        let owner = pin.function.as_deref().unwrap_or("any function");
        let mut all = functions.iter().zip(&symbols);
        let exists = all
            .any(|(func, symbol)| func.sized_stack_slots.is_valid(pin.slot) && pin.is_for(symbol));
        ensure!(exists, "there is no {} to pin in {owner}", pin.slot);
    }
    for name in settings.inline_hints.keys() {
        ensure!(
            symbols.contains(name),
            "there is no function `{name}` to inline or keep"
        );
    }
    let mut module = options.module_file(isa)?;
    first_error(functions.par_iter().enumerate().map(|(index, func)| {
        in_function(index, &func.name, || {
            let is_data = module.facts.constants.contains_key(&func.name);
            ensure!(!is_data, "the module file has it as a constant");
            Ok(verify_function(func, isa)?)
        })
    }))?;

    let mut pipeline = Pipeline::new();
    pipeline.configure(settings);
    pipeline.time_passes = timing::is_enabled();
    pipeline.options.remarks = options.remarks;
    pipeline.module = module.facts;
    let promised = &mut module.promises.functions;
    for name in &settings.options.returns_twice {
        promised.entry(name_of(name)).or_default().returns_twice = true;
    }
    for (func, symbol) in functions.iter().zip(&symbols) {
        pipeline.configure_function(&func.name, symbol, settings, promised.get(&func.name));
    }
    Ok((pipeline, module.promises))
}

fn callees<'a, 'f>(
    functions: impl Iterator<Item = &'f Function> + Clone,
    pipeline: &Pipeline,
    promises: &'a Promises,
) -> Promised<'a, Names> {
    let mut callees = Promised::new(promises, Names::of(functions.clone()));
    for func in functions {
        callees.expose_addresses_in(func);
    }
    let mut pointers = pipeline
        .module
        .constants
        .values()
        .flat_map(|data| &data.pointers);
    if pointers.any(|pointer| callees.returns_twice(&pointer.symbol)) {
        callees.expose(None);
    }
    callees
}

fn blame_pass(outcome: &Outcome) -> Result<()> {
    if let Some((pass, errors)) = &outcome.report.broken_by {
        bail!(
            "the pass `{}` left a function that does not verify:\n{errors}",
            pass.name()
        );
    }
    Ok(())
}

fn finish(func: &mut Function, isa: &dyn TargetIsa) -> Result<()> {
    func.dfg.resolve_all_aliases();
    verify_function(func, isa)
        .map_err(|errors| anyhow!("the pass left a function that does not verify:\n{errors}"))
}

fn stub(dropped: &Function) -> Function {
    let mut func = Function::with_name_signature(dropped.name.clone(), dropped.signature.clone());
    let entry = func.dfg.make_block();
    for param in &dropped.signature.params {
        func.dfg.append_block_param(entry, param.value_type);
    }
    let mut pos = FuncCursor::new(&mut func);
    pos.insert_block(entry);
    pos.ins().trap(TrapCode::unwrap_user(1));
    func
}

/// The first in the file's order, whichever thread found it.
fn first_error(results: impl ParallelIterator<Item = Result<()>>) -> Result<()> {
    results.find_first(Result::is_err).unwrap_or(Ok(()))
}
