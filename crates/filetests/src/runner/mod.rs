//! Running filetests.
//!
//! A test may trap, overflow its stack or never end, so each file gets a process of its own: the
//! [`Runner`] starts a program that calls [`serve`]. That worker announces each step before it
//! takes it, which lets the runner name the line at which it died, and start another for the rest
//! of the file.

mod bless;
mod protocol;
mod supervise;
mod worker;

pub(crate) use bless::Blessing;
pub use protocol::Mode;
pub(crate) use protocol::{Event, Job, Step};
pub use worker::serve;

use crate::timing::Timings;
use anyhow::{Context, Result, ensure};
use rayon::prelude::*;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;
use walkdir::WalkDir;

/// The settings of a run of filetests.
pub struct Runner {
    /// Makes the command for a process that calls [`serve`].
    pub worker: Box<dyn Fn() -> Command + Sync>,
    /// What to do with each file.
    pub mode: Mode,
    /// Rewrite `precise-output` expectations that do not hold.
    pub bless: bool,
    /// Record the time of each pass.
    pub time_passes: bool,
    /// The time that one run line may take. A step of the compiler may take ten times as long.
    pub timeout: Duration,
}

/// What happened to one file. Each message starts with the file's name and a line.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct FileReport {
    /// The file's name.
    pub name: String,
    /// Why the file could not be tested: it does not parse or does not verify.
    pub errors: Vec<String>,
    /// The checks that failed.
    pub failures: Vec<String>,
    /// The tests or targets that were left out, with the reason.
    pub skips: Vec<String>,
    /// What `; print:` lines and the tested code wrote.
    pub output: String,
    /// How many expectations were rewritten.
    pub blessed: usize,
    /// The time of each pass, if it was asked for.
    pub timings: Timings,
    steps: usize,
}

/// The outcome of one file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// Something was checked, and nothing failed.
    Passed,
    /// There is an error or a failure.
    Failed,
    /// Everything was left out.
    Skipped,
}

impl FileReport {
    /// The outcome.
    pub fn verdict(&self) -> Verdict {
        if !self.errors.is_empty() || !self.failures.is_empty() {
            Verdict::Failed
        } else if self.steps == 0 {
            Verdict::Skipped
        } else {
            Verdict::Passed
        }
    }
}

impl Runner {
    /// Tests `files` in parallel, and calls `progress` as each ends. The reports are in order.
    pub fn run(&self, files: &[PathBuf], progress: impl Fn() + Sync) -> Vec<FileReport> {
        let threads_each = (rayon::current_num_threads() / files.len().max(1)).max(1);
        (files.par_iter().with_max_len(1))
            .map(|path| supervise::test_file(self, path, threads_each))
            .inspect(|_| progress())
            .collect()
    }
}

/// The files that `paths` name: each file itself, and the `.clif` files in each folder, sorted.
pub fn find_files(paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for path in paths {
        if path.is_dir() {
            let found = files_in(path)
                .with_context(|| format!("{}: cannot search the folder", path.display()))?;
            ensure!(!found.is_empty(), "{}: no .clif file", path.display());
            files.extend(found);
        } else {
            files.push(path.clone());
        }
    }
    Ok(files)
}

fn files_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in WalkDir::new(folder).follow_links(true).sort_by_file_name() {
        let path = entry?.into_path();
        if path.is_file() && path.extension().is_some_and(|e| e == "clif") {
            files.push(path);
        }
    }
    Ok(files)
}
