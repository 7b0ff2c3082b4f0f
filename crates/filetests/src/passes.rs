//! Our passes on all functions of a file, and the options that commands and `test` lines share.

use crate::link::Names;
use crate::timing::Span;
use crate::{catch_panic, in_function};
use anyhow::{Context, Error, Result, anyhow, ensure};
use cranelift_codegen::ir::{Function, StackSlot, StackSlotKey};
use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::verify_function;
use cranelift_sroa::{Options, Reason};
use cranelift_sroa_pipeline::{Outcome, Pipeline};
use rayon::prelude::*;
use std::cell::Cell;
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

    /// For bisection: touch only the first N slots of the file
    #[arg(long, value_name = "N")]
    slot_limit: Option<u32>,

    /// Report on each slot and each call.
    #[arg(skip)]
    pub remarks: bool,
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
    if options.inline {
        prepare_together(functions, isa, options)
    } else {
        prepare_apart(functions, isa, options)
    }
}

fn prepare_apart(
    functions: &mut [Function],
    isa: &dyn TargetIsa,
    options: &PassOptions,
) -> Result<Vec<Outcome>> {
    thread_local! {
        /// Keeps the working memory of the pass. It is empty after a panic, which may spoil that.
        static PIPELINE: Cell<Option<Pipeline>> = const { Cell::new(None) };
    }

    let names = Names::of(functions);
    let mut slots = 0;
    let slots_before: Vec<u32> = (functions.iter())
        .map(|func| {
            let before = slots;
            slots += func.sized_stack_slots.len() as u32;
            before
        })
        .collect();
    for_each(functions, |index, func| {
        verify_function(func, isa)?;
        let mut pipeline = PIPELINE.take().unwrap_or_default();
        pipeline.options = options.sroa_options();
        pipeline.options.pinned = options.pinned(func);
        if let Some(limit) = &mut pipeline.options.slot_limit {
            *limit = limit.saturating_sub(slots_before[index]);
        }
        let span = Span::start("Scalar replacement of aggregates (SROA)");
        let outcome = pipeline.prepare(func, isa, &names);
        drop(span);
        PIPELINE.set(Some(pipeline));
        finish(func, isa)?;
        Ok(outcome)
    })
}

fn prepare_together(
    functions: &mut [Function],
    isa: &dyn TargetIsa,
    options: &PassOptions,
) -> Result<Vec<Outcome>> {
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
    pipeline.inline = true;
    pipeline.options = options.sroa_options();
    let span = Span::start("Inlining and scalar replacement of aggregates (SROA)");
    let mut outcomes = catch_panic(|| pipeline.prepare_batch(functions, isa, &names))?;
    drop(span);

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
    for_each(functions, |_, func| finish(func, isa))?;
    Ok(outcomes)
}

fn finish(func: &mut Function, isa: &dyn TargetIsa) -> Result<()> {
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
