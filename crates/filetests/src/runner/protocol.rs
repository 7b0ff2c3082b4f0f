//! What the runner and a worker tell each other, as lines of JSON.

use super::Blessing;
use crate::timing::Timings;
use serde::{Deserialize, Serialize};

/// What to do with a file.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Mode {
    /// Run its `test` lines.
    Test,
    /// Run these tests in place of its `test` and `target` lines.
    Pass {
        /// The target's name.
        target: String,
        /// Each is a `test` line without that word.
        passes: Vec<String>,
    },
    /// Check its run lines natively.
    Run,
    /// Check its run lines in the interpreter.
    Interpret,
}

/// The one line of a worker's standard input.
#[derive(Serialize, Deserialize)]
pub(crate) struct Job {
    pub name: String,
    pub text: String,
    pub mode: Mode,
    pub bless: bool,
    pub time_passes: bool,
    /// The functions in which earlier workers died, by index. Their steps are left out.
    pub fatal: Vec<usize>,
}

/// Comes before each [`Event`] on a worker's standard output, which the tested code writes to too.
pub(super) const MARK: &str = "\u{1e}event ";

#[derive(Serialize, Deserialize)]
pub(crate) enum Event {
    Step(Step),
    Error(String),
    Failure(String),
    Skip(String),
    Output(String),
    Bless(Blessing),
    Done(Timings),
}

/// A piece of work that is about to begin.
#[derive(Serialize, Deserialize)]
pub(crate) struct Step {
    /// Names its file, line, function and test.
    pub place: String,
    /// The index of its function, unless it works on all of them.
    pub function: Option<usize>,
    pub runs_code: bool,
}
