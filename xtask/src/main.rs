//! The project's own tools, run as `cargo xtask COMMAND`.

mod bench;

use anyhow::Result;
use clap::Parser;

/// Benchmarks, fuzzing and the fork.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Command {
    Bench(bench::Options),
}

fn main() -> Result<()> {
    match Command::parse() {
        Command::Bench(options) => bench::run(&options),
    }
}
