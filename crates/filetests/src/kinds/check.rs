//! One test on one file: announcing its steps, and reporting what fails.

use crate::runner::{Event, Job, Step};
use crate::{ClifFile, catch_panic};
use anyhow::Result;
use cranelift_codegen::ir::Function;
use std::fmt::{self, Display};

/// One `test` line at work on a file, perhaps for one target.
pub(super) struct Check<'a> {
    pub file: &'a ClifFile<'a>,
    /// Names the test in messages, as in `test run, target x86_64`.
    pub title: String,
    /// The `test` line.
    pub line: usize,
    pub job: &'a Job,
}

/// A failure that belongs to a line other than the first of its function.
#[derive(Debug)]
pub(super) struct AtLine(pub usize, pub String);

impl Display for AtLine {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.1)
    }
}

impl std::error::Error for AtLine {}

impl Check<'_> {
    /// The same test with `detail` added to its title.
    pub fn titled(&self, detail: impl Display) -> Self {
        Self {
            title: format!("{}, {detail}", self.title),
            ..*self
        }
    }

    pub fn skip(&self, reason: impl Display) {
        Event::Skip(format!("{}: {reason}", self.file_place())).send();
    }

    /// A step on all functions at once. Returns `None` if it fails.
    pub fn whole_file<T>(&self, work: impl FnOnce() -> Result<T>) -> Option<T> {
        announce(self.file_place(), None, false);
        let fail = |error| {
            let error = self.file.locate(error);
            Event::Failure(format!("{error} ({})", self.title)).send();
        };
        catch_panic(work).flatten().map_err(fail).ok()
    }

    /// One step for each of `functions`, which stand for those of the file.
    pub fn each_function(
        &self,
        functions: Vec<Function>,
        mut work: impl FnMut(usize, Function) -> Result<()>,
    ) {
        for (index, func) in functions.into_iter().enumerate() {
            let line = self.file.function_line(index);
            self.step(index, line, false, || work(index, func));
        }
    }

    /// A step at `line` of the function at `index`.
    pub fn step(
        &self,
        index: usize,
        line: usize,
        runs_code: bool,
        work: impl FnOnce() -> Result<()>,
    ) {
        if self.job.fatal.contains(&index) {
            return;
        }
        let (file, func) = (self.file.source.name(), &self.file.functions[index].name);
        let place = |line| format!("{file}:{line}: {func}: {}", self.title);
        announce(place(line), Some(index), runs_code);
        if let Err(error) = catch_panic(work).flatten() {
            let line = error.downcast_ref().map_or(line, |AtLine(line, _)| *line);
            Event::Failure(format!("{}: {error:#}", place(line))).send();
        }
    }

    fn file_place(&self) -> String {
        format!("{}:{}: {}", self.file.source.name(), self.line, self.title)
    }
}

fn announce(place: String, function: Option<usize>, runs_code: bool) {
    let step = Step {
        place,
        function,
        runs_code,
    };
    Event::Step(step).send();
}
