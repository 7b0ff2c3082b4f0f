//! Output, colours and progress bars. The libraries drop the last two outside a terminal.

use anstyle::{AnsiColor, Style};
use anyhow::Result;
use cranelift_sroa_filetests::replace_file;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use std::io::{self, Write};
use std::path::Path;
use std::time::Duration;

pub const BAD: Style = AnsiColor::Red.on_default().bold();
pub const GOOD: Style = AnsiColor::Green.on_default().bold();
pub const NOTICE: Style = AnsiColor::Yellow.on_default().bold();

/// Writes to standard output as is. Unlike `print!`, a closed pipe is an error and not a panic.
pub fn print(bytes: impl AsRef<[u8]>) -> io::Result<()> {
    let mut stdout = io::stdout().lock();
    stdout.write_all(bytes.as_ref())?;
    stdout.flush()
}

/// Writes text with colours to standard output.
pub fn print_styled(text: &str) -> io::Result<()> {
    anstream::stdout().write_all(text.as_bytes())
}

/// Writes to the file at `path`, or to standard output for `-`.
pub fn write(path: &Path, bytes: &[u8]) -> Result<()> {
    if path == "-" {
        Ok(print(bytes)?)
    } else {
        replace_file(path, bytes)
    }
}

pub fn error(message: &str) {
    report(BAD, "error", message);
}

pub fn warning(message: &str) {
    report(NOTICE, "warning", message);
}

fn report(style: Style, level: &str, message: &str) {
    // There is nowhere to report that standard error is closed.
    let _ = writeln!(anstream::stderr(), "{style}{level}{style:#}: {message}");
}

/// A bar for `count` pieces of work, which is erased when it is dropped.
pub fn progress_bar(action: &'static str, count: usize) -> ProgressBar {
    let bar = ProgressBar::new(count as u64);
    start(bar, "{msg} {wide_bar} {pos}/{len}", action)
}

/// A sign of life for work of unknown length, which is erased when it is dropped.
pub fn spinner(action: &'static str) -> ProgressBar {
    start(ProgressBar::new_spinner(), "{spinner} {msg}", action)
}

fn start(bar: ProgressBar, template: &str, action: &'static str) -> ProgressBar {
    let style = ProgressStyle::with_template(template).expect("the template is valid");
    let bar = bar.with_style(style).with_message(action);
    bar.enable_steady_tick(Duration::from_millis(200));
    bar.with_finish(ProgressFinish::AndClear)
}

/// Prints to standard error what `--print-after` asked for.
pub fn listings(outcomes: &[cranelift_sroa_pipeline::Outcome]) {
    for outcome in outcomes {
        eprint!("{}", cranelift_sroa_filetests::listings(outcome));
    }
}
