//! `test`, `pass`, `run` and `interpret`.

use crate::console::{self, BAD, GOOD, NOTICE};
use anyhow::{Context, Result};
use cranelift_sroa_filetests::runner::{FileReport, Mode, Runner, Verdict, find_files};
use cranelift_sroa_filetests::timing::Timings;
use std::path::PathBuf;
use std::process::{Command, ExitCode};
use std::time::Duration;
use std::{env, io};

/// The hidden command that tests one file.
pub const WORKER: &str = "worker";

/// Run the `test` lines of files, and of the `.clif` files in folders
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  clif-util test filetests
  CRANELIFT_TEST_BLESS=1 clif-util test new.clif    rewrite `precise-output` expectations")]
pub struct TestArgs {
    /// Print the time of each pass
    #[arg(short = 'T')]
    time_passes: bool,

    #[command(flatten)]
    run: RunArgs,
}

/// Test a file with its `test` and `target` lines replaced
#[derive(clap::Args)]
#[command(after_help = "Example:\n  clif-util pass loop.clif aarch64 'sroa inline' compile")]
pub struct PassArgs {
    /// Print the time of each pass
    #[arg(short = 'T')]
    time_passes: bool,

    /// A CLIF file, or `-` for standard input
    file: PathBuf,

    /// The target, such as `x86_64`
    target: String,

    /// Kinds of test, each with its options
    #[arg(required = true, value_name = "PASS")]
    passes: Vec<String>,

    #[command(flatten)]
    common: Common,
}

#[derive(clap::Args)]
pub struct RunArgs {
    /// CLIF files, folders to search for `.clif` files, or `-` for standard input
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,

    #[command(flatten)]
    common: Common,
}

#[derive(clap::Args)]
struct Common {
    /// Name every file, and give the reason for each skip
    #[arg(short, long)]
    verbose: bool,

    /// Fail a run line that takes longer; a step of the compiler gets ten times as long
    #[arg(long, value_name = "SECONDS", default_value_t = 10)]
    #[arg(value_parser = clap::value_parser!(u64).range(1..))]
    timeout: u64,

    /// How many files to test at once [default: one for each processor]
    #[arg(long, value_name = "N", env = "CRANELIFT_FILETESTS_THREADS")]
    threads: Option<usize>,
}

pub fn test(args: TestArgs) -> Result<ExitCode> {
    let RunArgs { paths, common } = args.run;
    run_files(&paths, Mode::Test, &common, args.time_passes)
}

pub fn pass(args: PassArgs) -> Result<ExitCode> {
    let mode = Mode::Pass {
        target: args.target,
        passes: args.passes,
    };
    run_files(&[args.file], mode, &args.common, args.time_passes)
}

pub fn run(args: RunArgs) -> Result<ExitCode> {
    run_files(&args.paths, Mode::Run, &args.common, false)
}

pub fn interpret(args: RunArgs) -> Result<ExitCode> {
    run_files(&args.paths, Mode::Interpret, &args.common, false)
}

fn run_files(paths: &[PathBuf], mode: Mode, args: &Common, time_passes: bool) -> Result<ExitCode> {
    let files = find_files(paths)?;
    let this_program = env::current_exe().context("cannot find this program")?;
    let runner = Runner {
        worker: Box::new(move || {
            let mut command = Command::new(&this_program);
            command.arg(WORKER);
            command
        }),
        mode,
        bless: env::var_os("CRANELIFT_TEST_BLESS").is_some_and(|value| value == "1"),
        time_passes,
        timeout: Duration::from_secs(args.timeout),
    };
    if let Some(threads) = args.threads {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads);
        pool.build_global()?;
    }

    let bar = console::progress_bar("Testing", files.len());
    let reports = runner.run(&files, || bar.inc(1));
    drop(bar);

    let printed = print_reports(&reports, args.verbose, time_passes);
    if count(&reports, Verdict::Failed) > 0 {
        return Ok(ExitCode::FAILURE);
    }
    printed?;
    Ok(ExitCode::SUCCESS)
}

fn print_reports(reports: &[FileReport], verbose: bool, time_passes: bool) -> io::Result<()> {
    let mut timings = Timings::default();
    for report in reports {
        print_report(report, verbose)?;
        timings += &report.timings;
    }
    if time_passes {
        console::print(timings.to_string())?;
    }
    let [passed, failed, skipped] =
        [Verdict::Passed, Verdict::Failed, Verdict::Skipped].map(|v| count(reports, v));
    let style = if failed > 0 { BAD } else { GOOD };
    console::print_styled(&format!(
        "{style}{passed} passed, {failed} failed, {skipped} skipped{style:#}\n"
    ))
}

fn print_report(report: &FileReport, verbose: bool) -> io::Result<()> {
    let name = &report.name;
    let heading = match report.verdict() {
        Verdict::Failed => Some((BAD, "FAIL")),
        _ if report.blessed > 0 => Some((NOTICE, "BLESS")),
        Verdict::Passed => verbose.then_some((GOOD, "PASS")),
        Verdict::Skipped => verbose.then_some((NOTICE, "SKIP")),
    };
    if let Some((style, word)) = heading {
        console::print_styled(&format!("{style}{word}{style:#} {name}\n"))?;
    }
    console::print(&report.output)?;
    if !report.output.is_empty() && !report.output.ends_with('\n') {
        console::print("\n")?;
    }
    for skip in report.skips.iter().filter(|_| verbose) {
        console::print(format!("  skipped {skip}\n"))?;
    }
    for failure in &report.failures {
        console::print(format!("{}\n", failure.trim_end()))?;
    }
    for error in &report.errors {
        console::error(error);
    }
    Ok(())
}

fn count(reports: &[FileReport], verdict: Verdict) -> usize {
    reports.iter().filter(|r| r.verdict() == verdict).count()
}
