//! Starting the workers for one file, and following each to its end.

use super::protocol::{Event, Job, MARK, Step};
use super::{Blessing, FileReport, Runner, bless};
use crate::Source;
use anyhow::{Context, Result};
use std::collections::HashSet;
use std::io::{self, BufRead, BufReader, PipeReader, Write};
use std::path::Path;
use std::process::Stdio;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::Instant;

/// How many times longer than a run line a step of the compiler may take.
const COMPILER_PATIENCE: u32 = 10;

/// The output of a file is dropped past this size, since it may come from an endless loop.
const MAX_OUTPUT_BYTES: usize = 16 << 20;

pub(super) fn test_file(runner: &Runner, path: &Path, threads: usize) -> FileReport {
    let mut report = FileReport {
        name: path.display().to_string(),
        ..FileReport::default()
    };
    let result = Source::read(path).and_then(|source| {
        let name = source.name();
        let last = run_workers(runner, &source, threads)
            .with_context(|| format!("{name}: cannot run a worker process"))?;
        report = last.report;
        report.name = name.to_owned();
        report.blessed = bless::apply(path, &source, last.blessings)?;
        Ok(())
    });
    if let Err(error) = result {
        report.errors.push(format!("{error:#}"));
    }
    report
}

/// Each time that a worker dies in a function, another starts over without that function. The last
/// one's account stands, with the failures of all.
fn run_workers(runner: &Runner, source: &Source, threads: usize) -> Result<Progress> {
    let mut job = Job {
        name: source.name().to_owned(),
        text: source.text().to_owned(),
        mode: runner.mode.clone(),
        bless: runner.bless,
        time_passes: runner.time_passes,
        fatal: Vec::new(),
    };
    let (mut failures, mut seen) = (Vec::new(), HashSet::new());
    loop {
        let mut progress = run_worker(runner, &job, threads)?;
        let found = progress.report.failures.drain(..);
        failures.extend(found.filter(|failure| seen.insert(failure.clone())));
        match progress.step.function {
            Some(function) if !progress.done => job.fatal.push(function),
            _ => {
                progress.report.failures = failures;
                return Ok(progress);
            }
        }
    }
}

fn run_worker(runner: &Runner, job: &Job, threads: usize) -> Result<Progress> {
    let request = serde_json::to_string(job)?;
    let (output, output_end) = io::pipe()?;
    let mut child = (runner.worker)()
        .env("RAYON_NUM_THREADS", threads.to_string())
        .stdin(Stdio::piped())
        .stdout(output_end.try_clone()?)
        .stderr(output_end)
        .spawn()?;
    let mut input = child.stdin.take().expect("standard input is piped");
    let lines = lines_of(output);
    // If this fails the worker has died, which is reported below.
    let _ = writeln!(input, "{request}");

    let mut progress = Progress::new(&job.name);
    let exceeded = loop {
        let patience = if progress.step.runs_code {
            1
        } else {
            COMPILER_PATIENCE
        };
        let limit = runner.timeout.saturating_mul(patience);
        let Some(left) = limit.checked_sub(progress.step_start.elapsed()) else {
            child.kill()?;
            break Some(limit);
        };
        match lines.recv_timeout(left) {
            Ok(line) => progress.read_line(&line),
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => break None,
        }
    };
    let status = child.wait()?;
    match exceeded {
        _ if progress.done => {}
        Some(limit) => progress.died(&format!("timed out after {limit:?}")),
        None => progress.died(&format!("the code trapped or the process died ({status})")),
    }
    Ok(progress)
}

/// Reads on a thread of its own, so that the reader can stop waiting.
fn lines_of(pipe: PipeReader) -> Receiver<String> {
    let (sender, receiver) = mpsc::sync_channel(1024);
    thread::spawn(move || {
        let mut lines = BufReader::new(pipe).split(b'\n').map_while(Result::ok);
        lines.try_for_each(|line| sender.send(String::from_utf8_lossy(&line).into_owned()))
    });
    receiver
}

/// What a worker has said so far.
struct Progress {
    report: FileReport,
    blessings: Vec<Blessing>,
    /// The step that is under way, when it began, and how much output there was by then.
    step: Step,
    step_start: Instant,
    earlier_output: usize,
    done: bool,
}

impl Progress {
    fn new(name: &str) -> Self {
        Self {
            report: FileReport::default(),
            blessings: Vec::new(),
            step: Step {
                place: name.to_owned(),
                function: None,
                runs_code: false,
            },
            step_start: Instant::now(),
            earlier_output: 0,
            done: false,
        }
    }

    fn read_line(&mut self, line: &str) {
        let marked = line.split_once(MARK);
        let parsed = marked.and_then(|(text, json)| Some((text, serde_json::from_str(json).ok()?)));
        let Some((text, event)) = parsed else {
            return self.output(&format!("{line}\n"));
        };
        self.output(text);
        match event {
            Event::Step(step) => {
                self.report.steps += 1;
                self.step = step;
                self.step_start = Instant::now();
                self.earlier_output = self.report.output.len();
            }
            Event::Error(message) => self.report.errors.push(message),
            Event::Failure(message) => self.report.failures.push(message),
            Event::Skip(message) => self.report.skips.push(message),
            Event::Output(text) => self.output(&text),
            Event::Bless(blessing) => self.blessings.push(blessing),
            Event::Done(timings) => {
                self.report.timings = timings;
                self.done = true;
            }
        }
    }

    fn output(&mut self, text: &str) {
        if self.report.output.len() < MAX_OUTPUT_BYTES {
            self.report.output += text;
        }
    }

    fn died(&mut self, cause: &str) {
        let last_words = self.report.output.split_off(self.earlier_output);
        let failure = format!("{}: {cause}\n{}", self.step.place, last_words.trim());
        self.report.failures.push(failure);
    }
}
