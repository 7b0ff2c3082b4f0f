//! Our passes on all functions of a file, and the options that commands and `test` lines share.

use crate::fault::{catch_panic, in_function};
use crate::link::Names;
use crate::timing;
use anyhow::{Context, Error, Result, anyhow, bail, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use cranelift_codegen::ir::{Function, StackSlot, StackSlotKey};
use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::verify_function;
use cranelift_sroa::{Options, Pass, Reason};
use cranelift_sroa_pipeline::{Outcome, Pipeline};
use rayon::prelude::*;
use std::str::FromStr;

/// The options of our passes: flags of a command, or words of a `test` line.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Options of the pass")]
pub struct PassOptions {
    /// Inline and summarise calls between the functions of a file
    #[arg(long)]
    pub inline: bool,

    /// Promote only slots that are always accessed whole and as one type
    #[arg(long)]
    promote_only: bool,

    /// Leave larger slots in memory
    #[arg(long, value_name = "BYTES")]
    max_slot_size: Option<u32>,

    /// Leave slots that need more partitions in memory
    #[arg(long, value_name = "N")]
    max_partitions: Option<u32>,

    /// Keep a slot in memory from the start if its address escapes anywhere
    #[arg(long)]
    no_partial_escape: bool,

    /// Do not shrink the slots that remain, nor let them share space
    #[arg(long)]
    no_pack_frame: bool,

    /// Leave a slot as it is: `%f:ss1`, or `ss1` in every function (repeatable)
    #[arg(long, value_name = "[FUNCTION:]SLOT")]
    pin: Vec<Pin>,

    /// Turn a pass off; `clif-util passes` lists them (repeatable)
    #[arg(long, value_name = "PASS", value_delimiter = ',', value_parser = pass_by_name(), hide_possible_values = true)]
    disable: Vec<Pass>,

    /// Turn all other passes off (repeatable)
    #[arg(long, value_name = "PASS", value_delimiter = ',', value_parser = pass_by_name(), hide_possible_values = true)]
    only: Vec<Pass>,

    /// Print each function after this pass (repeatable)
    #[arg(long, value_name = "PASS", value_delimiter = ',', value_parser = pass_by_name(), hide_possible_values = true)]
    print_after: Vec<Pass>,

    /// Verify each function after each pass
    #[arg(long)]
    verify_each: bool,

    /// For bisection: make only the first N changes, of whatever pass
    #[arg(long, value_name = "N")]
    pub limit: Option<u64>,

    /// Touch only the first N slots of the file
    #[arg(long, value_name = "N")]
    slot_limit: Option<u32>,

    /// Report on each slot and each call.
    #[arg(skip)]
    pub remarks: bool,
}

fn pass_by_name() -> impl TypedValueParser<Value = Pass> {
    let names = PossibleValuesParser::new(Pass::ALL.iter().map(|pass| pass.name()));
    names.try_map(|name| Pass::named(&name).context("there is no such pass"))
}

impl PassOptions {
    fn sroa_options(&self) -> Options {
        let mut options = Options::default();
        options.max_slot_size = self.max_slot_size.unwrap_or(options.max_slot_size);
        options.max_partitions = self.max_partitions.unwrap_or(options.max_partitions);
        options.promote_only |= self.promote_only;
        options.partial_escape &= !self.no_partial_escape;
        options.pack_frame &= !self.no_pack_frame;
        options.slot_limit = self.slot_limit;
        options.change_limit = self.limit;
        let is_left_out = |pass| !self.only.is_empty() && !self.only.contains(pass);
        let is_off = |&pass: &&'static Pass| self.disable.contains(pass) || is_left_out(pass);
        options.disabled = Pass::ALL.iter().filter(is_off).copied().collect();
        options.print_after = self.print_after.iter().copied().collect();
        options.verify_each = self.verify_each;
        options.remarks = self.remarks;
        options
    }

    fn pinned(&self, func: &Function) -> Vec<StackSlot> {
        let pins = self.pin.iter().filter(|pin| pin.is_in(func));
        pins.map(|pin| pin.slot).collect()
    }
}

#[derive(Clone, Debug)]
struct Pin {
    /// Without its `%`.
    function: Option<String>,
    slot: StackSlot,
}

impl Pin {
    fn is_in(&self, func: &Function) -> bool {
        let is_named = |name: &String| *name == crate::link::symbol(&func.name);
        func.sized_stack_slots.is_valid(self.slot) && self.function.as_ref().is_none_or(is_named)
    }
}

impl FromStr for Pin {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (function, slot) = match text.rsplit_once(':') {
            Some((name, slot)) => (Some(name.trim_start_matches('%').to_owned()), slot),
            None => (None, text),
        };
        let number = slot.strip_prefix("ss").and_then(|n| n.parse().ok());
        let slot = number.and_then(StackSlot::with_number);
        let slot = slot.context("expected a slot, such as `ss1` or `%f:ss1`")?;
        Ok(Self { function, slot })
    }
}

/// Verifies `functions`, which are all those of one file, and runs the passes that come before
/// Cranelift's on them. What comes out is verified too, and has no value aliases.
pub fn prepare(
    functions: &mut [Function],
    isa: &dyn TargetIsa,
    options: &PassOptions,
) -> Result<Vec<Outcome>> {
    for pin in &options.pin {
        let owner = pin.function.as_deref().unwrap_or("any function");
        let exists = functions.iter().any(|func| pin.is_in(func));
        ensure!(exists, "there is no {} to pin in {owner}", pin.slot);
    }
    // A key holds a slot in place as a pin does, but belongs to one function of the batch and
    // travels with the slot when that function is inlined.
    let pin_key = StackSlotKey::new(u64::from_be_bytes(*b"<pinned>"));
    for_each(functions, |_, func| {
        verify_function(func, isa)?;
        for slot in options.pinned(func) {
            func.sized_stack_slots[slot].key.get_or_insert(pin_key);
        }
        Ok(())
    })?;

    let names = Names::of(functions);
    let mut pipeline = Pipeline::new();
    pipeline.inline = options.inline;
    pipeline.time_passes = timing::is_enabled();
    pipeline.options = options.sroa_options();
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
    let titled = |(pass, text): &(Pass, String)| format!("; after {}\n{text}\n", pass.name());
    outcome.report.listings.iter().map(titled).collect()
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
