//! The table of words. A row here is all that it takes to offer an option everywhere.

use super::values::{Pin, Settings, SettingsError};
use crate::options::InlineHint;
use crate::pass::{Pass, PassSet};
use alloc::format;
use alloc::string::{String, ToString};
use alloc::vec::Vec;
use core::num::ParseIntError;
use core::str::FromStr;
use cranelift_codegen::ir::StackSlot;

type Parsed<T> = Result<T, SettingsError>;

/// One setting.
#[derive(Debug)]
pub struct Flag {
    /// Its word, without dashes.
    pub name: &'static str,
    /// What its value stands for, if it takes one.
    pub value: Option<&'static str>,
    /// What it does.
    pub help: &'static str,
    set: fn(&mut Settings, &str) -> Parsed<()>,
}

impl Flag {
    /// Changes `settings`. A flag that takes no value ignores `value`.
    pub fn apply(&self, settings: &mut Settings, value: &str) -> Result<(), SettingsError> {
        (self.set)(settings, value)
    }
}

macro_rules! flags {
    ($($name:literal $(= $value:literal)?: $help:literal, |$s:ident, $v:pat_param| $set:expr;)*) => {
        &[$(Flag {
            name: $name,
            value: [$(Some($value),)? None][0],
            help: $help,
            set: |$s, $v| {
                $set;
                Ok(())
            },
        }),*]
    };
}

/// The options of the passes.
pub const PASS_FLAGS: &[Flag] = flags! {
    "inline": "Inline and summarise calls between the functions of a module",
        |s, _| s.inline = true;
    "inline-threshold" = "N": "How many instructions an ordinary call may add by being inlined",
        |s, v| s.options.inline_threshold = Some(number(v)?);
    "always-inline" = "FUNCTION": "Inline this function whatever it costs (repeatable)",
        |s, v| s.inline_hints.extend(functions(v).map(|name| (name, InlineHint::Always)));
    "never-inline" = "FUNCTION": "Keep every call of this function (repeatable)",
        |s, v| s.inline_hints.extend(functions(v).map(|name| (name, InlineHint::Never)));
    "returns-twice" = "FUNCTION": "This function may return twice, as `setjmp` does (repeatable)",
        |s, v| s.options.returns_twice.extend(functions(v));
    "indirect-calls-return-once": "No call through a pointer reaches `setjmp` or its kin",
        |s, _| s.options.indirect_calls_return_once = true;
    "traps-never-unwind": "No trap is turned into an exception, so a `try_call` may inline what traps",
        |s, _| s.options.traps_never_unwind = true;
    "changes-float-environment": "Some code changes the rounding mode, so functions that compute with floats are left alone",
        |s, _| s.options.changes_float_environment = true;
    "unaliased-sret": "No `sret` pointer aliases anything, and only a returned result is looked at",
        |s, _| s.options.unaliased_sret = true;
    "unaliased-param" = "N": "The parameter at this position aliases nothing, in every function (repeatable)",
        |s, v| s.options.unaliased_params.push(number(v)?);
    "promote-only": "Promote only slots that are always accessed whole and as one type",
        |s, _| s.options.promote_only = true;
    "max-slot-size" = "BYTES": "Leave larger slots in memory",
        |s, v| s.options.max_slot_size = number(v)?;
    "max-partitions" = "N": "Leave slots that need more partitions in memory",
        |s, v| s.options.max_partitions = number(v)?;
    "no-partial-escape": "Keep a slot in memory from the start if its address escapes anywhere",
        |s, _| s.options.partial_escape = false;
    "no-pack-frame": "Do not shrink the slots that remain, nor let them share space",
        |s, _| s.options.pack_frame = false;
    "pin" = "[FUNCTION:]SLOT": "Leave a slot as it is: `%f:ss1`, or `ss1` in every function (repeatable)",
        |s, v| s.pins.push(pin(v)?);
    "disable" = "PASS": "Turn a pass off; `clif-util passes` lists them (repeatable)",
        |s, v| choose_passes(s, with_passes(s.disable, v)?, s.only);
    "only" = "PASS": "Turn all other passes off (repeatable)",
        |s, v| choose_passes(s, s.disable, with_passes(s.only, v)?);
    "print-after" = "PASS": "Print each function after this pass (repeatable)",
        |s, v| s.options.print_after = with_passes(s.options.print_after, v)?;
    "verify-each": "Verify each function after each pass",
        |s, _| s.options.verify_each = true;
    "limit" = "N": "For bisection: make only the first N changes, of whatever pass",
        |s, v| s.options.change_limit = Some(number(v)?);
    "slot-limit" = "N": "Touch only the first N slots of the module",
        |s, v| s.options.slot_limit = Some(number(v)?);
    "no-fallback": "Fail if Cranelift cannot compile our output, rather than compile the input",
        |s, _| s.no_fallback = true;
};

/// What only the environment variable can ask for.
pub const ENVIRONMENT_FLAGS: &[Flag] = flags! {
    "off": "Run none of the passes",
        |s, _| s.enabled = Some(false);
    "on": "Run the passes, even at `opt_level=none`",
        |s, _| s.enabled = Some(true);
    "no-inline": "Inline nothing, whatever the embedder has set",
        |s, _| s.inline = false;
    "remarks": "Print what became of each slot and call to standard error",
        |s, _| (s.print_remarks, s.options.remarks) = (true, true);
    "dump" = "FILE": "Write the input to a file that `clif-util` reads",
        |s, v| s.dump = Some(v.into());
};

fn number<T: FromStr<Err = ParseIntError>>(text: &str) -> Parsed<T> {
    T::from_str(text).map_err(|error| SettingsError(error.to_string()))
}

fn functions(list: &str) -> impl Iterator<Item = String> {
    list.split(',').map(function)
}

fn function(name: &str) -> String {
    name.trim_start_matches('%').into()
}

fn pin(text: &str) -> Parsed<Pin> {
    let (function, slot) = match text.rsplit_once(':') {
        Some((name, slot)) => (Some(function(name)), slot),
        None => (None, text),
    };
    let number = slot.strip_prefix("ss").and_then(|n| n.parse().ok());
    let slot = (number.and_then(StackSlot::with_number))
        .ok_or_else(|| SettingsError("expected a slot, such as `ss1` or `%f:ss1`".into()))?;
    Ok(Pin { function, slot })
}

fn with_passes(mut set: PassSet, list: &str) -> Parsed<PassSet> {
    for name in list.split(',') {
        set.insert(Pass::named(name).ok_or_else(|| {
            let all = Vec::from_iter(Pass::ALL.iter().map(|pass| pass.name())).join(", ");
            SettingsError(format!("there is no pass `{name}`; the passes are {all}"))
        })?);
    }
    Ok(set)
}

fn choose_passes(settings: &mut Settings, disable: PassSet, only: PassSet) {
    let is_off = |&pass: &Pass| {
        let is_chosen = match only == PassSet::default() {
            true => !settings.options.disabled.contains(pass),
            false => only.contains(pass),
        };
        disable.contains(pass) || !is_chosen
    };
    settings.options.disabled = Pass::ALL.iter().copied().filter(is_off).collect();
    (settings.disable, settings.only) = (disable, only);
}
