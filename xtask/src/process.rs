//! Running other programs.

use anyhow::{Context, Result, ensure};
use std::process::{Command, Stdio};

/// Runs `command` to its end and gives its standard output. Its standard error is ours.
pub fn output(command: &mut Command) -> Result<Vec<u8>> {
    let output = command.stderr(Stdio::inherit()).output();
    let output = output.with_context(|| format!("cannot start {command:?}"))?;
    ensure!(output.status.success(), "{command:?}: {}", output.status);
    Ok(output.stdout)
}
