//! The project's own tools, run as `cargo xtask COMMAND`.

mod bench;
mod client;
mod cross;
mod fork;
mod fuzz;
mod line;
mod mutate;
mod process;
mod registry;
mod roto;
mod tree;

use anyhow::Result;
use clap::Parser;
use std::path::Path;

/// Benchmarks, fuzzing and the fork.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Command {
    Bench(bench::Options),
    Fuzz(fuzz::Options),
    Mutate(mutate::Options),
    Cross(cross::Options),
    Fork(fork::Options),
    Client(client::Options),
    Line(line::Options),
}

fn main() -> Result<()> {
    match Command::parse() {
        Command::Bench(options) => bench::run(&options),
        Command::Fuzz(options) => fuzz::run(&options),
        Command::Mutate(options) => mutate::run(&options),
        Command::Cross(options) => cross::run(&options),
        Command::Fork(options) => fork::run(&options),
        Command::Client(options) => client::run(&options),
        Command::Line(options) => line::run(&options),
    }
}

/// The checkout that this was built from, wherever it is run.
fn project_root() -> &'static Path {
    let xtask = Path::new(env!("CARGO_MANIFEST_DIR"));
    xtask.parent().expect("xtask is a folder of the workspace")
}
