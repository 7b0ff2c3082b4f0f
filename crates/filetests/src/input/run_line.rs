//! The `; run:` and `; print:` comments.

use super::ClifFile;
use super::source::words;
use crate::catch_panic;
use anyhow::{Result, anyhow};
use cranelift_reader::{RunCommand, parse_run_command};

/// One `; run:` or `; print:` comment.
pub struct RunLine {
    /// The index of the function that it calls: the one that it is in, or follows.
    pub function: usize,
    /// Its line.
    pub line: usize,
    /// The arguments, and what is to be done with the results.
    pub command: RunCommand,
}

impl ClifFile<'_> {
    /// Parses the run lines of every function.
    pub fn run_lines(&self) -> Result<Vec<RunLine>> {
        let mut lines = Vec::new();
        for (function, (func, details)) in self.functions.iter().zip(&self.details).enumerate() {
            for comment in details.comments.iter().filter(|c| is_run_line(c.text)) {
                let line = self.source.line_of(comment.text);
                let command = catch_panic(|| parse_run_command(comment.text, &func.signature))
                    .and_then(|parsed| parsed.map_err(|error| anyhow!(error.message)))
                    .map_err(|error| {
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

/// Whether the reader takes `comment` for a run line.
pub(crate) fn is_run_line(comment: &str) -> bool {
    let text = comment.trim_start_matches([';', ' ', '\t']);
    ["run", "print"]
        .into_iter()
        .any(|keyword| text.starts_with(keyword) && words(text).next() == Some(keyword))
}
