//! How the time of the pass grows with the size of its input.

use anyhow::{Result, bail};

/// Measures each shape and prints the table.
pub fn run() -> Result<()> {
    bail!("the growth table is not written yet")
}
