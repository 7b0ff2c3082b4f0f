//! Comparing the text that a test produces with a function's comments.

use super::check::{AtLine, Check};
use crate::input::is_run_line;
use crate::runner::{Blessing, Event};
use anyhow::{Result, bail};
use cranelift_reader::Comment;
use filecheck::{Checker, CheckerBuilder, NO_VARIABLES};
use similar::TextDiff;

impl Check<'_> {
    /// Checks `text` against the comments of the function at `index`.
    pub fn expect(&self, index: usize, text: &str, precise: bool) -> Result<()> {
        if precise {
            self.expect_precisely(index, text)
        } else {
            self.filecheck(index, text)
        }
    }

    /// Applies the directives of the preamble and of the function.
    pub fn filecheck(&self, index: usize, text: &str) -> Result<()> {
        let comments = [
            &self.file.preamble_comments[..],
            &self.file.details[index].comments,
        ]
        .concat();
        let holds = |count: usize| {
            let checker = self.checker(&comments[..count]);
            checker.is_ok_and(|checker| checker.check(text, NO_VARIABLES).unwrap_or(false))
        };
        if holds(comments.len()) {
            return Ok(());
        }
        let counts: Vec<usize> = (1..=comments.len()).collect();
        let guilty = comments[counts.partition_point(|&count| holds(count))].text;
        let explanation = match self.checker(&comments)?.explain(text, NO_VARIABLES) {
            Ok((_, explanation)) => explanation,
            Err(error) => error.to_string(),
        };
        let message = format!("`{}` does not hold:\n{explanation}", guilty.trim_end());
        bail!(AtLine(self.file.source.line_of(guilty), message))
    }

    fn checker(&self, comments: &[Comment]) -> Result<Checker> {
        let mut builder = CheckerBuilder::new();
        for comment in comments {
            builder.directive(comment.text).map_err(|error| {
                let line = self.file.source.line_of(comment.text);
                AtLine(line, format!("bad directive: {error}"))
            })?;
        }
        Ok(builder.finish())
    }

    /// The text must be the comments after the function, less `;;` lines and run lines.
    fn expect_precisely(&self, index: usize, text: &str) -> Result<()> {
        let comment = |line| self.file.source.line(line).trim();
        let following = self.file.lines_after(index);
        let old_lines: Vec<usize> = (following.clone())
            .filter(|&line| is_expectation(comment(line)))
            .collect();
        let expected: Vec<&str> = old_lines.iter().map(|&line| comment(line)).collect();
        let mut actual: Vec<String> = (text.lines())
            .map(|line| format!("; {line}").trim_end().to_owned())
            .collect();
        let holds = expected.len() == actual.len()
            && expected.iter().zip(&actual).all(|(e, a)| same_line(e, a));

        if self.job.bless {
            let after = old_lines.first().copied().unwrap_or_else(|| {
                actual.insert(0, String::new());
                let attached = following.clone().take_while(|&l| !comment(l).is_empty());
                attached.last().unwrap_or(following.start - 1)
            });
            let blessing = Blessing {
                old_lines,
                after,
                new_lines: (!holds).then_some(actual),
            };
            Event::Bless(blessing).send();
        } else if !holds {
            let [expected, actual] = [expected.join("\n") + "\n", actual.join("\n") + "\n"];
            let diff = TextDiff::from_lines(&expected, &actual);
            bail!(
                "the output differs; CRANELIFT_TEST_BLESS=1 rewrites the expectation\n{}",
                diff.unified_diff().header("expected", "actual")
            );
        }
        Ok(())
    }
}

fn is_expectation(comment: &str) -> bool {
    comment.starts_with(';') && !comment.starts_with(";;") && !is_run_line(comment)
}

/// A tab stands for any run of spaces, since its width is the editor's choice.
fn same_line(expected: &str, actual: &str) -> bool {
    fn content(line: &str) -> &str {
        line.strip_prefix("; ").unwrap_or(&line[1..])
    }
    content(expected) == content(actual)
        || expected.contains('\t') && expected.split_whitespace().eq(actual.split_whitespace())
}

/// The text after `directive` in each comment of the function at `index` that starts with it.
pub(super) fn directives<'a>(
    check: &Check<'a>,
    index: usize,
    directive: &'a str,
) -> impl Iterator<Item = Comment<'a>> {
    let comments = check.file.details[index].comments.iter();
    comments.filter_map(move |comment| {
        let text = comment.text.trim_start_matches(';').trim_start();
        Some(Comment {
            entity: comment.entity,
            text: text.strip_prefix(directive)?.trim(),
        })
    })
}
