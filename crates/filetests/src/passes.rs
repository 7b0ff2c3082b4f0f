//! Our passes on all functions of a file.

use crate::fault::{catch_panic, in_function};
use crate::input::PassOptions;
use crate::link::{Names, symbol};
use crate::timing;
use anyhow::{Result, anyhow, bail, ensure};
use cranelift_codegen::ir::{Function, StackSlotKey};
use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::verify_function;
use cranelift_sroa::{Reason, text};
use cranelift_sroa_pipeline::{Outcome, Pipeline};
use rayon::prelude::*;

/// Verifies `functions`, which are all those of one file, and runs the passes that come before
/// Cranelift's on them. What comes out is verified too, and has no value aliases.
pub fn prepare(
    functions: &mut [Function],
    isa: &dyn TargetIsa,
    options: &PassOptions,
) -> Result<Vec<Outcome>> {
    let settings = &options.settings;
    for pin in &settings.pins {
        let owner = pin.function.as_deref().unwrap_or("any function");
        let exists = functions.iter().any(|func| {
            func.sized_stack_slots.is_valid(pin.slot) && pin.is_for(&symbol(&func.name))
        });
        ensure!(exists, "there is no {} to pin in {owner}", pin.slot);
    }
    for name in settings.inline_hints.keys() {
        let exists = functions.iter().any(|func| symbol(&func.name) == *name);
        ensure!(exists, "there is no function `{name}` to inline or keep");
    }
    // A key holds a slot in place as a pin does, but belongs to one function of the batch and
    // travels with the slot when that function is inlined.
    let pin_key = StackSlotKey::new(u64::from_be_bytes(*b"<pinned>"));
    for_each(functions, |_, func| {
        verify_function(func, isa)?;
        for slot in settings.pinned(&symbol(&func.name)) {
            if let Some(data) = func.sized_stack_slots.get_mut(slot) {
                data.key.get_or_insert(pin_key);
            }
        }
        Ok(())
    })?;

    let names = Names::of(functions);
    let mut pipeline = Pipeline::new();
    pipeline.inline = settings.inline;
    if !settings.inline_hints.is_empty() {
        let hint = |func: &Function| (func.name.clone(), settings.inline_hint(&symbol(&func.name)));
        pipeline.inline_hints = functions.iter().map(hint).collect();
    }
    pipeline.time_passes = timing::is_enabled();
    pipeline.options = settings.options.clone();
    pipeline.options.remarks = options.remarks;
    let mut outcomes = catch_panic(|| pipeline.prepare_module(functions, isa, &names))?;
    for outcome in &outcomes {
        timing::record_ours(outcome);
    }

    for (func, outcome) in functions.iter_mut().zip(&mut outcomes) {
        for report in &mut outcome.report.slots {
            let slot = func.sized_stack_slots.get(report.slot);
            if let Some(remark) = &mut report.remark
                && slot.is_some_and(|slot| slot.key == Some(pin_key))
            {
                remark.reason = Reason::Pinned;
            }
        }
        for slot in func.sized_stack_slots.values_mut() {
            slot.key.take_if(|key| *key == pin_key);
        }
    }
    for_each(functions, |index, func| finish(func, isa, &outcomes[index]))?;
    Ok(outcomes)
}

/// The functions as `--print-after` asked for them.
pub fn listings(outcome: &Outcome) -> String {
    text::listings(&outcome.report)
}

fn finish(func: &mut Function, isa: &dyn TargetIsa, outcome: &Outcome) -> Result<()> {
    if let Some((pass, errors)) = &outcome.report.broken_by {
        bail!(
            "the pass `{}` left a function that does not verify:\n{errors}",
            pass.name()
        );
    }
    func.dfg.resolve_all_aliases();
    verify_function(func, isa)
        .map_err(|errors| anyhow!("the pass left a function that does not verify:\n{errors}"))
}

/// Does `work` on each function in parallel. The error is the first in the file's order.
fn for_each<T: Send>(
    functions: &mut [Function],
    work: impl Fn(usize, &mut Function) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let results: Vec<Result<T>> = (functions.par_iter_mut().enumerate())
        .map(|(index, func)| in_function(index, &func.name.clone(), || work(index, func)))
        .collect();
    results.into_iter().collect()
}
