//! Starting the worker for one file, and following it to its end.

use super::protocol::{Event, Job, MARK};
use super::{Blessing, FileReport, Runner, bless};
use crate::Source;
use anyhow::{Context, Result};
use std::io::{self, BufRead, BufReader, PipeReader, Write};
use std::path::Path;
use std::process::Stdio;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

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
        report.name = source.name().to_owned();
        let blessings = run_worker(runner, &source, threads, &mut report)
            .with_context(|| format!("{}: cannot run a worker process", source.name()))?;
        report.blessed = bless::apply(path, &source, blessings)?;
        Ok(())
    });
    if let Err(error) = result {
        report.errors.push(format!("{error:#}"));
    }
    report
}

fn run_worker(
    runner: &Runner,
    source: &Source,
    threads: usize,
    report: &mut FileReport,
) -> Result<Vec<Blessing>> {
    let job = serde_json::to_string(&Job {
        name: source.name().to_owned(),
        text: source.text().to_owned(),
        mode: runner.mode.clone(),
        bless: runner.bless,
        time_passes: runner.time_passes,
    })?;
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
    let _ = writeln!(input, "{job}");

    let mut progress = Progress {
        report,
        blessings: Vec::new(),
        place: source.name().to_owned(),
        limit: runner.timeout.saturating_mul(COMPILER_PATIENCE),
        since: Instant::now(),
        done: false,
    };
    let timed_out = loop {
        let Some(left) = progress.limit.checked_sub(progress.since.elapsed()) else {
            child.kill()?;
            break true;
        };
        match lines.recv_timeout(left) {
            Ok(line) => progress.read_line(&line, runner.timeout),
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => break false,
        }
    };
    let status = child.wait()?;
    let Progress { place, limit, .. } = &progress;
    if timed_out {
        let failure = format!("{place}: timed out after {limit:?}");
        progress.report.failures.push(failure);
    } else if !progress.done {
        let failure = format!("{place}: the code trapped or the process died ({status})");
        progress.report.failures.push(failure);
    }
    Ok(progress.blessings)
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
struct Progress<'a> {
    report: &'a mut FileReport,
    blessings: Vec<Blessing>,
    /// The step that is under way, the time that it may take, and when it began.
    place: String,
    limit: Duration,
    since: Instant,
    done: bool,
}

impl Progress<'_> {
    fn read_line(&mut self, line: &str, timeout: Duration) {
        let marked = line.split_once(MARK);
        let parsed = marked.and_then(|(text, json)| Some((text, serde_json::from_str(json).ok()?)));
        let Some((text, event)) = parsed else {
            return self.output(&format!("{line}\n"));
        };
        self.output(text);
        match event {
            Event::Step { place, runs_code } => {
                self.report.steps += 1;
                self.place = place;
                self.limit = timeout.saturating_mul(if runs_code { 1 } else { COMPILER_PATIENCE });
                self.since = Instant::now();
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
}
