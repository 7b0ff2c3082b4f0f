//! The `; run:` and `; print:` comments.

use super::ClifFile;
use super::words::words;
use crate::catch_panic;
use anyhow::{Result, anyhow};
use cranelift_codegen::ir::Signature;
use cranelift_reader::{Invocation, RunCommand, parse_run_command};
use cranelift_sroa_pipeline::name_of;

/// One `; run:` or `; print:` comment.
pub struct RunLine {
    /// The index of the function that it calls: the one that it is in, or follows.
    pub function: usize,
    /// Its line.
    pub line: usize,
    /// The arguments, and what is to be done with the results.
    pub command: RunCommand,
}

impl RunLine {
    /// The call that it makes.
    pub fn invocation(&self) -> &Invocation {
        let (RunCommand::Print(invocation) | RunCommand::Run(invocation, ..)) = &self.command;
        invocation
    }
}

impl ClifFile<'_> {
    /// Parses the run lines of every function.
    pub fn run_lines(&self) -> Result<Vec<RunLine>> {
        let mut lines = Vec::new();
        for (function, (func, details)) in self.functions.iter().zip(&self.details).enumerate() {
            for comment in details.comments.iter().filter(|c| is_run_line(c.text)) {
                let line = self.source.line_of(comment.text);
                let command = parse(comment.text, &func.signature).map_err(|error| {
                    anyhow!("{}:{line}: {}: {error}", self.source.name(), func.name)
                })?;
                lines.extend(command.map(|command| RunLine {
                    function,
                    line,
                    command,
                }));
            }
        }
        Ok(lines)
    }
}

/// The reader takes only `%name` for the function, and a dump has `u0:7`.
fn parse(comment: &str, signature: &Signature) -> Result<Option<RunCommand>> {
    let called = comment
        .split_once(':')
        .and_then(|(_, rest)| rest.split_once('('));
    let name = called.map(|(name, _)| name.trim());
    let number = name.filter(|name| name_of(name).get_user().is_some());
    let text = number.map_or(comment.to_owned(), |name| comment.replacen(name, "%f", 1));
    let mut command = catch_panic(|| parse_run_command(&text, signature))?
        .map_err(|error| anyhow!(error.message))?;
    if let (Some(name), Some(RunCommand::Print(call) | RunCommand::Run(call, ..))) =
        (number, &mut command)
    {
        call.func = name.to_owned();
    }
    Ok(command)
}

/// Whether the reader takes `comment` for a run line.
pub(crate) fn is_run_line(comment: &str) -> bool {
    let text = comment.trim_start_matches([';', ' ', '\t']);
    ["run", "print"]
        .into_iter()
        .any(|keyword| text.starts_with(keyword) && words(text).next() == Some(keyword))
}
