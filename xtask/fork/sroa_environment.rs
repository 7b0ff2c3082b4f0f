//! What the variable `CRANELIFT_SROA` asks of the fork. `cargo xtask fork` copies this file in.

use crate::ir::{Function, UserExternalName};
use crate::isa::TargetIsa;
use crate::sroa::settings::{Settings, VARIABLE};
use crate::sroa::{Options, Report, text};
use crate::{CodegenError, CodegenResult};
use std::fs::File;
use std::io::Write;
use std::prelude::rust_2024::*;
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

static WORDS: LazyLock<Option<String>> =
    LazyLock::new(|| Some(std::env::var_os(VARIABLE)?.to_string_lossy().into_owned()));

/// What all functions of the process share.
struct Process {
    dump: Option<File>,
    /// How much of `limit` and `slot-limit` is used.
    changes: u64,
    slots: u32,
}

fn process() -> MutexGuard<'static, Process> {
    static PROCESS: Mutex<Process> = Mutex::new(Process {
        dump: None,
        changes: 0,
        slots: 0,
    });
    PROCESS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The value of the variable, if it is set.
pub(crate) fn words() -> Option<&'static str> {
    WORDS.as_deref()
}

/// The settings for one function: `words` on top of the embedder's options.
pub(crate) fn settings(words: &str, options: &Options, func: &Function) -> CodegenResult<Settings> {
    let mut settings = Settings::default();
    settings.options = options.clone();
    settings.read(words).map_err(error)?;
    let pinned: Vec<_> = settings.pinned(&name(func)).collect();
    settings.options.pinned.extend(pinned);

    // The variable's limits count through the process, and the embedder's within one function.
    let (own, process) = (&mut settings.options, process());
    if own.change_limit != options.change_limit {
        own.change_limit = own
            .change_limit
            .map(|it| it.saturating_sub(process.changes));
    }
    if own.slot_limit != options.slot_limit {
        own.slot_limit = own.slot_limit.map(|it| it.saturating_sub(process.slots));
    }
    Ok(settings)
}

/// Adds `func` to the file that `settings` names, if any.
pub(crate) fn dump(settings: &Settings, func: &Function, isa: &dyn TargetIsa) -> CodegenResult<()> {
    let Some(path) = &settings.dump else {
        return Ok(());
    };
    let spell = |name: &UserExternalName| text::spell(name, func.params.symbols.get(name));
    let body = text::function(func, &spell);
    let own = func.params.symbols.own.as_ref().map(spell);
    let own = own.unwrap_or_else(|| func.name.to_string());
    let body = body.replacen(&func.name.to_string(), &own, 1);

    let mut process = process();
    let mut write = || {
        let file = match &mut process.dump {
            Some(file) => file,
            none => {
                let file = none.insert(File::create(path)?);
                file.write_all(text::header(isa).as_bytes())?;
                file
            }
        };
        write!(file, "\n{body}")
    };
    write().map_err(|cause| error(format_args!("cannot write {path}: {cause}")))
}

/// Counts what the passes did to `func` against the limits, and prints what was asked for.
pub(crate) fn conclude(settings: &Settings, func: &Function, report: &Report) {
    let mut process = process();
    process.changes = process.changes.saturating_add(report.changes.len() as u64);
    process.slots = process
        .slots
        .saturating_add(func.sized_stack_slots.len() as u32);

    let mut lines = text::listings(report);
    for remark in text::remarks(report).filter(|_| settings.print_remarks) {
        lines += &format!("%{}: {remark}\n", name(func));
    }
    // Unlike `eprint!`, this is not captured by a test harness.
    _ = std::io::stderr().write_all(lines.as_bytes());
}

/// The symbol of `func` if its module has told it, and otherwise its own name.
fn name(func: &Function) -> String {
    let symbols = &func.params.symbols;
    match symbols.own.as_ref().and_then(|name| symbols.get(name)) {
        Some(symbol) => symbol.into(),
        None => func.name.to_string().trim_start_matches('%').into(),
    }
}

fn error(cause: impl core::fmt::Display) -> CodegenError {
    CodegenError::Unsupported(format!("{VARIABLE}: {cause}"))
}
