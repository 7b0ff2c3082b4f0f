//! Rewriting the `precise-output` expectations of a file.

use crate::{Source, replace_file};
use anyhow::{Result, ensure};
use encoding_rs::UTF_8;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

/// The expectation of one function, as a test would have it.
#[derive(Serialize, Deserialize)]
pub(crate) struct Blessing {
    /// The lines of the present expectation.
    pub old_lines: Vec<usize>,
    /// The line after which the new one goes.
    pub after: usize,
    /// The new one, or `None` if the present one holds.
    pub new_lines: Option<Vec<String>>,
}

/// Rewrites the file at `path`, which holds `source`. Returns how many expectations changed.
///
/// This works on the file's bytes, so that every other line stays exactly as it is.
pub(super) fn apply(path: &Path, source: &Source, blessings: Vec<Blessing>) -> Result<usize> {
    let name = source.name();
    let mut wanted = BTreeMap::new();
    let mut removed = BTreeSet::<usize>::new();
    for blessing in &blessings {
        let first = wanted.entry(blessing.after).or_insert(&blessing.new_lines);
        ensure!(
            **first == blessing.new_lines,
            "{name}:{}: cannot bless: the file's tests and targets give different output",
            blessing.after
        );
        if blessing.new_lines.is_some() {
            removed.extend(&blessing.old_lines);
        }
    }
    let changed = wanted.values().filter(|lines| lines.is_some()).count();
    if changed == 0 {
        return Ok(0);
    }

    ensure!(path != "-", "{name}: cannot bless standard input");
    let old = fs::read(path)?;
    let old_lines: Vec<&[u8]> = old.split_inclusive(|&byte| byte == b'\n').collect();
    let reread = Source::new(name, &UTF_8.decode_with_bom_removal(&old).0);
    ensure!(
        reread.text() == source.text() && old_lines.len() == source.line_count(),
        "{name}: cannot bless: the file has changed, or is not UTF-8 with LF or CRLF line ends"
    );

    let mut new = Vec::new();
    let mut line_end: &[u8] = b"\n";
    for (number, line) in (1..).zip(old_lines) {
        let is_ended = line.ends_with(b"\n");
        if is_ended {
            line_end = if line.ends_with(b"\r\n") {
                b"\r\n"
            } else {
                b"\n"
            };
        }
        if !removed.contains(&number) {
            new.extend(line);
            if !is_ended {
                new.extend(line_end);
            }
        }
        for line in wanted.get(&number).copied().into_iter().flatten().flatten() {
            new.extend(line.bytes());
            new.extend(line_end);
        }
    }
    if !old.ends_with(b"\n") {
        new.truncate(new.len() - line_end.len());
    }
    replace_file(path, &new)?;
    Ok(changed)
}
