//! `cargo xtask bench`: what the pass costs and what it gains.

mod growth;

use anyhow::Result;

/// Measure compile time, stack use and run time, with and without the pass.
#[derive(clap::Args)]
pub struct Options {}

pub fn run(_: &Options) -> Result<()> {
    growth::run()
}
