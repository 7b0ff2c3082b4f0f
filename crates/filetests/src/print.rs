//! Printing CLIF that the reader takes back.

use crate::input::{is_run_line, spell};
use crate::{ClifFile, catch_panic, in_function};
use anyhow::Result;
use cranelift_codegen::ir::Function;
use cranelift_reader::parse_functions;
use cranelift_sroa::text;
use cranelift_sroa_check::reduce::remove_dead_code;
use rayon::prelude::*;
use std::collections::HashSet;

/// The text of `func`. Unlike its `Display`, it parses to the same function.
pub fn print_function(func: &Function) -> String {
    print_at(func, None)
}

/// As [`print_function`], for the function that will be at `position` in its file.
pub fn print_at(func: &Function, position: Option<usize>) -> String {
    text::function(func, &|name| spell(name, position))
}

/// The text of `file` with `functions` in place of its own: its header, and each function with
/// its run lines, unless it `is_dropped`.
///
/// `keep_target` says for the index of each `target` line whether the functions are right for that
/// target. The other lines become comments.
pub fn print_file(
    file: &ClifFile,
    functions: &[Function],
    is_dropped: impl Fn(usize) -> bool,
    keep_target: impl Fn(usize) -> bool,
) -> Result<String> {
    let kept = Vec::from_iter((0..functions.len()).filter(|&index| !is_dropped(index)));
    let bodies: Vec<Result<String>> = (kept.par_iter().enumerate())
        .map(|(position, &index)| {
            let (func, details) = (&functions[index], &file.details[index]);
            let mut text = in_function(index, &func.name, || Ok(print_at(func, Some(position))))?;
            for comment in details.comments.iter().filter(|c| is_run_line(c.text)) {
                text.extend([comment.text.trim_end(), "\n"]);
            }
            Ok(text)
        })
        .collect();
    let bodies: Result<Vec<_>> = bodies.into_iter().collect();
    let bodies = bodies.map_err(|error| file.locate(error))?;
    Ok(header(file, keep_target) + &bodies.join("\n"))
}

fn header(file: &ClifFile, keep_target: impl Fn(usize) -> bool) -> String {
    let mut targets_seen = 0;
    let mut header = String::new();
    for number in 1..file.function_line(0) {
        let line = file.source.line(number);
        let keep = match line.split_whitespace().next() {
            Some("target") => {
                targets_seen += 1;
                keep_target(targets_seen - 1)
            }
            // The reader refuses a `set` line that comes after the last `target` line.
            Some("set") => {
                file.targets.is_empty() || (targets_seen..file.targets.len()).any(&keep_target)
            }
            _ => true,
        };
        if !keep {
            header += ";; The functions were not rewritten for: ";
        }
        header.extend([line, "\n"]);
    }
    header
}

/// The text of `func` without the declarations that neither it nor `context` mentions, which a
/// `Function` cannot forget. A slot goes only if it is empty.
pub fn print_compactly(func: &Function, context: &str) -> String {
    let mut text = print_function(func);
    // Aliases and unreachable blocks can matter, but the reader refuses some uses in them that come
    // before their definitions.
    if !matches!(catch_panic(|| parse_functions(&text)), Ok(Ok(_))) {
        let mut tidy = func.clone();
        remove_dead_code(&mut tidy);
        tidy.dfg.resolve_all_aliases();
        text = print_function(&tidy);
    }
    let words = |line| str::split(line, |c: char| !c.is_alphanumeric()).filter(|w| !w.is_empty());
    let mut mentioned: HashSet<&str> = words(context).collect();
    let mut lines = Vec::new();
    for line in text.lines().rev() {
        let name = words(line).next().unwrap_or_default();
        let is_optional = match name.trim_end_matches(|c: char| c.is_ascii_digit()) {
            "fn" | "sig" | "gv" | "const" | "region" => true,
            "ss" => line.ends_with("_slot 0"),
            _ => false,
        };
        if !is_optional || mentioned.contains(name) {
            mentioned.extend(words(line));
            lines.push(line);
        }
    }
    let text: String = lines.iter().rev().map(|line| format!("{line}\n")).collect();
    text.replacen("{\n\n", "{\n", 1)
}
