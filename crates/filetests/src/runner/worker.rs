//! The process that tests one file.

use super::protocol::{Event, Job, MARK, Mode};
use crate::input::SyntaxError;
use crate::{Source, catch_panic, kinds, timing};
use anyhow::Result;
use cranelift_codegen::isa::CallConv;
use cranelift_reader::ParseOptions;
use std::io::{self, Read, Write};
use std::{process, thread};
use target_lexicon::HOST;

/// The body of a worker process: tests the one file that a [`Runner`](super::Runner) sends.
pub fn serve() -> Result<()> {
    let mut line = String::new();
    io::stdin().read_line(&mut line)?;
    let job: Job = serde_json::from_str(&line)?;
    // The runner keeps the pipe open, so that a test that hangs does not outlive it.
    thread::spawn(|| {
        let _ = io::stdin().read(&mut [0]);
        process::exit(1)
    });

    if job.time_passes {
        timing::enable();
    }
    match catch_panic(|| test(&job)) {
        Ok(Ok(())) => {}
        Ok(Err(error)) => match error.downcast_ref::<SyntaxError>() {
            Some(syntax) if syntax.is_warning => Event::Skip(error.to_string()).send(),
            _ => Event::Error(format!("{error:#}")).send(),
        },
        Err(panic) => Event::Failure(format!("{}: {panic}", job.name)).send(),
    }
    Event::Done(timing::take()).send();
    Ok(())
}

fn test(job: &Job) -> Result<()> {
    let mut options = ParseOptions {
        machine_code_cfg_info: true,
        ..ParseOptions::default()
    };
    match &job.mode {
        Mode::Pass { target, passes } => {
            options.target = Some(target);
            options.passes = Some(passes);
        }
        Mode::Run => options.default_calling_convention = CallConv::triple_default(&HOST),
        Mode::Test | Mode::Interpret => {}
    }
    let source = Source::new(&job.name, &job.text);
    let file = source.parse_with(options)?;
    match job.mode {
        Mode::Test | Mode::Pass { .. } => kinds::run_test_lines(&file, job),
        Mode::Run => kinds::run_on_host(&file, job),
        Mode::Interpret => kinds::interpret(&file, job),
    }
}

impl Event {
    /// Tells the runner.
    pub(crate) fn send(self) {
        let json = serde_json::to_string(&self).expect("an event is plain data");
        if io::stdout()
            .write_all(format!("{MARK}{json}\n").as_bytes())
            .is_err()
        {
            process::exit(1);
        }
    }
}
