//! `clif-util`: Cranelift's developer tool, with scalar replacement of aggregates.

mod advice;
mod commands;
mod console;
mod explain;
mod facts;

use anyhow::Result;
use clap::{CommandFactory, Parser};
use commands::{bugpoint, check, compile, print, sroa, test};
use std::io::{self, ErrorKind};
use std::process::ExitCode;

/// Compiling is mostly small allocations, which this makes a tenth faster.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Runs, prints, compiles and tests Cranelift IR, with scalar replacement of aggregates (SROA).
#[derive(Parser)]
#[command(
    name = "clif-util",
    version,
    after_help = "\
Examples:
  clif-util sroa program.clif                 print the program with its slots in registers
  clif-util sroa --explain program.clif       show why each slot stays in memory
  clif-util compile program.clif -o program.o compile it to an object that `cc` links
  clif-util test filetests                    run the filetests in a folder

`-` is standard input. RUST_LOG=debug turns on logging."
)]
enum Command {
    Sroa(sroa::Args),
    Compile(compile::Args),
    /// List the passes in order, for `--disable` and `--print-after`
    #[command(after_help = "Example:\n  clif-util passes")]
    Passes,
    Check(check::Args),
    Test(test::TestArgs),
    Pass(test::PassArgs),
    /// Compile for the host and check the `; run:` and `; print:` lines
    #[command(after_help = "Example:\n  clif-util run fibonacci.clif")]
    Run(test::RunArgs),
    /// Check the `; run:` and `; print:` lines in Cranelift's interpreter
    #[command(after_help = "Example:\n  clif-util interpret fibonacci.clif")]
    Interpret(test::RunArgs),
    /// Parse files and print their functions
    #[command(after_help = "Example:\n  clif-util cat program.clif")]
    Cat(print::Args),
    /// Print the control-flow graph of each function, for Graphviz
    #[command(after_help = "Example:\n  clif-util print-cfg loop.clif | dot -Tsvg > loop.svg")]
    PrintCfg(print::Args),
    Bugpoint(bugpoint::Args),
    /// Print a completion script for a shell
    #[command(after_help = "Example:\n  source <(clif-util completions bash)")]
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
    /// The process in which one file is tested
    #[command(hide = true, name = test::WORKER)]
    Worker,
}

fn main() -> ExitCode {
    // The commands say what the library would log, with file and line.
    env_logger::init_from_env(env_logger::Env::new().default_filter_or("off"));
    match run(Command::parse()) {
        Ok(status) => status,
        Err(error) if is_closed_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            console::error(&format!("{error:#}"));
            ExitCode::FAILURE
        }
    }
}

fn run(command: Command) -> Result<ExitCode> {
    match command {
        Command::Check(args) => return check::run(&args),
        Command::Test(args) => return test::test(args),
        Command::Pass(args) => return test::pass(args),
        Command::Run(args) => return test::run(args),
        Command::Interpret(args) => return test::interpret(args),
        Command::Sroa(args) => sroa::run(&args)?,
        Command::Compile(args) => compile::run(&args)?,
        Command::Passes => print::passes()?,
        Command::Cat(args) => print::cat(&args)?,
        Command::PrintCfg(args) => print::print_cfg(&args)?,
        Command::Bugpoint(args) => bugpoint::run(&args)?,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Command::command(), "clif-util", &mut script);
            console::print(script)?;
        }
        Command::Worker => cranelift_sroa_filetests::runner::serve()?,
    }
    Ok(ExitCode::SUCCESS)
}

fn is_closed_pipe(error: &anyhow::Error) -> bool {
    let error = error.downcast_ref::<io::Error>();
    error.is_some_and(|error| error.kind() == ErrorKind::BrokenPipe)
}
