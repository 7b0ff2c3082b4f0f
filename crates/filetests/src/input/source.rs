//! The text of a CLIF file.

use super::words::split_comment;
use super::{ClifFile, limits, old_syntax};
use crate::catch_panic;
use anyhow::{Context, Result, bail};
use cranelift_reader::{ParseOptions, parse_test};
use std::io::{self, Read};
use std::path::Path;
use std::{fmt, fs, iter};

/// The text of a CLIF file, with `\n` for every line end, and its name for messages.
#[derive(Debug)]
pub struct Source {
    name: String,
    text: String,
    line_starts: Vec<usize>,
    /// How many functions the files have that are linked before this one. It keeps apart the
    /// symbols that they do not name.
    pub functions_before: usize,
}

/// Text that is not accepted. The message has its file and line.
#[derive(Debug)]
pub(crate) struct SyntaxError {
    pub message: String,
    /// The text is sound, but names a target that Cranelift does not have.
    pub is_warning: bool,
}

impl fmt::Display for SyntaxError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for SyntaxError {}

impl Source {
    /// Reads the file at `path`, or standard input for `-`.
    pub fn read(path: &Path) -> Result<Self> {
        let (name, bytes) = if path == "-" {
            let mut bytes = Vec::new();
            let read = io::stdin().read_to_end(&mut bytes);
            ("<stdin>".to_owned(), read.map(|_| bytes))
        } else {
            (path.display().to_string(), fs::read(path))
        };
        let bytes = bytes.with_context(|| format!("{name}: cannot read the file"))?;
        // Bytes that do not decode are harmless in a comment, and a syntax error elsewhere.
        let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
        let source = Self::new(name, &text);
        if let Some(offset) = source.text.find('\0') {
            let line = source.line_of(&source.text[offset..]);
            bail!("{}:{line}: this is a binary file, not text", source.name);
        }
        Ok(source)
    }

    /// Text that is already in memory.
    pub fn new(name: impl Into<String>, text: &str) -> Self {
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        // Text from a web page has no-break spaces, and one would hide a run line unnoticed.
        let text = text.replace('\u{a0}', " ");
        let line_starts = iter::once(0)
            .chain(text.match_indices('\n').map(|(offset, _)| offset + 1))
            .filter(|&start| start < text.len().max(1))
            .collect();
        Self {
            name: name.into(),
            text,
            line_starts,
            functions_before: 0,
        }
    }

    /// The name for messages.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The text.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// The line with this number, counted from 1, without its end.
    pub fn line(&self, number: usize) -> &str {
        let rest = &self.text[self.line_starts[number - 1]..];
        rest.lines().next().unwrap_or_default()
    }

    pub(crate) fn line_count(&self) -> usize {
        self.line_starts.len()
    }

    /// The number of the line on which `part`, a slice of the text, starts.
    pub(crate) fn line_of(&self, part: &str) -> usize {
        let offset = part.as_ptr().addr() - self.text.as_ptr().addr();
        self.line_starts.partition_point(|&start| start <= offset)
    }

    /// Parses the file, which must define a function.
    pub fn parse(&self) -> Result<ClifFile<'_>> {
        self.parse_with(ParseOptions::default())
    }

    /// As [`Source::parse`], with the reader's options.
    pub fn parse_with<'a>(&'a self, options: ParseOptions<'a>) -> Result<ClifFile<'a>> {
        let name = &self.name;
        if let Some(entity) = limits::first_excess(&self.text) {
            let line = self.line_of(entity);
            bail!("{name}:{line}: {}", limits::refusal(entity));
        }
        let file = match catch_panic(|| parse_test(&self.text, options)) {
            Ok(Ok(file)) => file,
            Ok(Err(mut error)) => {
                // A string that is never closed takes the reader past the last line.
                let line = error.location.line_number.min(self.line_count());
                error.location.line_number = line;
                let message = match line {
                    0 => format!("{name}: {error}"),
                    _ => match self.advice(line, &error.message) {
                        Some(advice) => format!("{name}:{error}: {advice}"),
                        None => format!("{name}:{error}"),
                    },
                };
                let is_warning = error.is_warning;
                bail!(SyntaxError {
                    message,
                    is_warning
                });
            }
            Err(panic) => {
                let line = self.line_that_panics();
                bail!("{name}:{line}: Cranelift's reader cannot take this line: {panic}")
            }
        };
        if file.functions.is_empty() {
            bail!("{name}:{}: the file has no function", self.line_count());
        }
        Ok(ClifFile::new(self, file))
    }

    /// What is wrong with a line that does not parse, where the reader's `message` would not say.
    fn advice(&self, number: usize, message: &str) -> Option<String> {
        let line = self.line(number);
        let mut code = split_comment(line)
            .0
            .split('"')
            .step_by(2)
            .flat_map(str::chars);
        if let Some(stray) = code.find(|c| !c.is_ascii_graphic() && !c.is_ascii_whitespace()) {
            return Some(format!("the line has the character {stray:?}"));
        }
        let later = (1..).zip(self.text.lines()).skip(number);
        old_syntax::advice(line, later).or_else(|| {
            let hint = "if it is from an older Cranelift, remove it";
            message.starts_with("unknown setting").then(|| hint.into())
        })
    }

    /// A panic carries no line, but the text before the guilty one only gives an error.
    fn line_that_panics(&self) -> usize {
        self.line_starts.partition_point(|&end| {
            catch_panic(|| parse_test(&self.text[..end], ParseOptions::default())).is_ok()
        })
    }
}
