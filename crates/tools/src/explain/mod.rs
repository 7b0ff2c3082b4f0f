//! `sroa --explain`: each slot and call as a diagnostic, then the reasons ranked by their cost.
//! A large input gets the ranking and the costliest slots.

mod byte_map;
mod copies;
mod remedy;

use crate::console;
use crate::facts::{Call, Facts, FunctionFacts, Slot};
use anyhow::Result;
use codespan_reporting::diagnostic::{Diagnostic, Label};
use codespan_reporting::files::{Files, SimpleFile};
use codespan_reporting::term::termcolor::Ansi;
use codespan_reporting::term::{self, Config};
use comfy_table::{CellAlignment, Table, presets};
use cranelift_sroa_filetests::Source;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

type File<'a> = SimpleFile<&'a str, &'a str>;

/// An input with more slots, calls and copies than this is large.
const MOST_IN_FULL: usize = 64;
const COSTLIEST: usize = 10;

pub fn print(facts: &Facts, source: &Source, wants_all: bool, inlines: bool) -> Result<()> {
    let file = SimpleFile::new(source.name(), source.text());
    let count = |func: &FunctionFacts| func.slots.len() + func.calls.len() + func.copies.len();
    if !wants_all && facts.functions.iter().map(count).sum::<usize>() > MOST_IN_FULL {
        return print_costliest(facts, &file, inlines);
    }
    for func in &facts.functions {
        let calls = func.calls.iter().map(|c| explain_call(&file, func, c));
        let slots = func.slots.iter().map(|slot| {
            let mut diagnostic = explain_slot(&file, func, slot, inlines)?;
            diagnostic.notes.splice(..0, byte_map::draw(slot));
            Ok(diagnostic)
        });
        let copies = func.copies.iter().map(|copy| {
            let place = code_on_line(&file, copy.line.unwrap_or(func.line))?;
            let cause = copy.reason_line.map(|line| code_on_line(&file, line));
            Ok(copies::explain(func, copy, place, cause.transpose()?))
        });
        emit(&file, calls.chain(slots).chain(copies))?;
    }
    Ok(console::print(summary(facts))?)
}

fn print_costliest(facts: &Facts, file: &File, inlines: bool) -> Result<()> {
    let functions = facts.functions.iter();
    let all = functions.flat_map(|func| func.slots.iter().map(move |slot| (func, slot)));
    let mut slots = Vec::from_iter(all.filter(|(_, slot)| slot.reason.is_some()));
    slots.sort_by_key(|(_, slot)| Reverse((slot.accesses_left, slot.size)));
    slots.truncate(COSTLIEST);
    console::print(summary(facts) + "\n" + &decisions(facts))?;
    if !slots.is_empty() {
        console::print("The slots with the most accesses left in memory:\n\n")?;
    }
    emit(
        file,
        slots
            .iter()
            .map(|(func, slot)| explain_slot(file, func, slot, inlines)),
    )?;
    Ok(console::print(
        "`--function NAME` explains one function in full, and `--all` every one.\n",
    )?)
}

fn emit(file: &File, diagnostics: impl Iterator<Item = Result<Diagnostic<()>>>) -> Result<()> {
    let mut text = Ansi::new(Vec::new());
    for diagnostic in diagnostics {
        term::emit_to_write_style(&mut text, &Config::default(), file, &diagnostic?)?;
    }
    Ok(console::print_styled(&String::from_utf8(
        text.into_inner(),
    )?)?)
}

fn explain_slot(
    file: &File,
    func: &FunctionFacts,
    slot: &Slot,
    inlines: bool,
) -> Result<Diagnostic<()>> {
    let subject = format!("{} of {}", slot.slot, func.name);
    let mut diagnostic = match slot.reason {
        Some(reason) => Diagnostic::warning().with_code(reason.name),
        None => Diagnostic::note().with_code(slot.fate.name),
    };
    diagnostic.message = format!("{subject}: {}", slot.fate.value);

    let declaration = code_on_line(file, slot.line.unwrap_or(func.line))?;
    let origin = match slot.line {
        Some(_) => "",
        None => "the slot comes from an inlined function, or from a pass",
    };
    let reason = slot.reason.map(|reason| reason.value.to_string());
    match (reason, slot.reason_line) {
        (Some(reason), Some(line)) => {
            let cause = Label::primary((), code_on_line(file, line)?).with_message(reason);
            let declaration = Label::secondary((), declaration).with_message(origin);
            diagnostic.labels = vec![declaration, cause];
        }
        (reason, _) => {
            let texts = [origin, reason.as_deref().unwrap_or_default()];
            let texts: Vec<&str> = texts.into_iter().filter(|text| !text.is_empty()).collect();
            diagnostic.labels =
                vec![Label::primary((), declaration).with_message(texts.join("; "))];
        }
    }

    if slot.reason.is_some() {
        let left = slot.accesses_left;
        (diagnostic.notes).push(format!("accesses that still go to memory: {left}"));
    }
    if let Some(other) = &slot.shares {
        (diagnostic.notes).push(format!("it shares the space of {other}"));
    }
    let remedy = slot.reason.map(|reason| remedy::of(reason.value, inlines));
    (diagnostic.notes).extend(remedy.map(|remedy| format!("help: {remedy}")));
    Ok(diagnostic)
}

fn explain_call(file: &File, func: &FunctionFacts, call: &Call) -> Result<Diagnostic<()>> {
    let place = code_on_line(file, call.line.unwrap_or(func.line))?;
    let figures = format!(
        "cost {}, savings {}, threshold {}",
        call.cost, call.savings, call.threshold
    );
    Ok(Diagnostic::note()
        .with_code(call.decision)
        .with_message(format!("call to {} in {}", call.callee, func.name))
        .with_label(Label::primary((), place).with_message(figures)))
}

/// The offsets of the line with this number, without its indentation and its comment.
fn code_on_line(file: &File, number: usize) -> Result<Range<usize>> {
    let line = file.line_range((), number - 1)?;
    let code = file.source()[line.clone()].split(';').next();
    let code = code.unwrap_or_default().trim_end();
    let end = line.start + code.len();
    Ok(end - code.trim_start().len()..end)
}

/// How many calls got each decision, if the inliner ran.
fn decisions(facts: &Facts) -> String {
    let mut counts = BTreeMap::<_, usize>::new();
    for call in facts.functions.iter().flat_map(|func| &func.calls) {
        *counts.entry(call.decision).or_default() += 1;
    }
    let mut counts = Vec::from_iter(counts);
    counts.sort_by_key(|&(_, count)| Reverse(count));
    let counts = Vec::from_iter(counts.iter().map(|(name, count)| format!("{count} {name}")));
    match counts.is_empty() {
        true => String::new(),
        false => format!("Calls of known functions: {}.\n\n", counts.join(", ")),
    }
}

fn summary(facts: &Facts) -> String {
    let mut totals = format!(
        "{} of {} slots and {} of {} bytes remain.\n",
        facts.slots_after, facts.slots_before, facts.bytes_after, facts.bytes_before
    );
    if facts.functions_dropped > 0 {
        let (dropped, all) = (facts.functions_dropped, facts.functions.len());
        totals +=
            &format!("{dropped} of {all} functions are no longer reached, and are dropped.\n");
    }
    totals += &copies::summary(facts);
    if !facts.imports.is_empty() {
        let best = facts.imports.iter().take(COSTLIEST);
        let best = Vec::from_iter(best.map(|it| format!("{} ({})", it.name, it.slots)));
        totals += &format!(
            "The bodies of these imports may free slots: {}.\n",
            best.join(", ")
        );
    }
    if facts.reasons.is_empty() {
        return totals;
    }
    let mut table = Table::new();
    table.load_preset(presets::NOTHING);
    table.set_header(["accesses", "slots", "reason", ""]);
    for cost in &facts.reasons {
        table.add_row([
            cost.accesses.to_string(),
            cost.slots.to_string(),
            cost.reason.name.to_owned(),
            cost.reason.value.to_string(),
        ]);
    }
    for column in table.column_iter_mut().take(2) {
        column.set_cell_alignment(CellAlignment::Right);
    }
    format!("{totals}\n{}\n", table.trim_fmt())
}
