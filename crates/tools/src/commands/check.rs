//! `check`.

use crate::console::{self, BAD, GOOD};
use anyhow::{Result, ensure};
use cranelift_sroa_check::{Checker, Options, Report};
use cranelift_sroa_filetests::{ClifFile, PassOptions, Source, prepare, target};
use std::path::PathBuf;
use std::process::ExitCode;

/// The most differences, and accesses that leave their slot, that are printed without `--verbose`.
const SHOWN: usize = 5;

/// Test that each function does the same after the pass, on made-up inputs
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  clif-util check program.clif --inline
  clif-util check before.clif after.clif")]
pub struct Args {
    /// A CLIF file, or `-` for standard input
    file: PathBuf,

    /// Compare with the functions of this file, and do not run the pass
    #[arg(conflicts_with = "PassOptions")]
    after: Option<PathBuf>,

    /// Check only this function (repeatable)
    #[arg(long, value_name = "NAME")]
    function: Vec<String>,

    /// Make up other inputs
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,

    /// Spend so many times as long on each function
    #[arg(long, value_name = "FACTOR", default_value_t = 1.0)]
    effort: f64,

    /// Print every difference, and every access that leaves its slot
    #[arg(short, long)]
    verbose: bool,

    #[command(flatten)]
    passes: PassOptions,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    ensure!(
        args.effort.is_finite() && args.effort > 0.0,
        "the effort must be above 0"
    );
    let source = Source::read(&args.file)?;
    let spinner = console::spinner("Reading");
    let file = source.parse()?;
    let isa = target::of_file(&file)?;
    let mut options = Options::default();
    (options.seed, options.effort) = (args.seed, args.effort);
    let after = match &args.after {
        Some(path) => {
            file.verify_for((&*isa).into())?;
            let source = Source::read(path)?;
            let after = source.parse()?;
            after.verify_for((&*isa).into())?;
            after.functions
        }
        None => {
            options.rewritten_apart = !args.passes.settings.inline;
            let mut functions = file.functions.clone();
            let mut outcomes = prepare(&mut functions, &*isa, &args.passes)
                .map_err(|error| file.locate(error))?
                .into_iter();
            functions.retain(|_| outcomes.next().is_some_and(|outcome| !outcome.is_dropped));
            functions
        }
    };
    drop(spinner);

    let checker = Checker::new(&file.functions, &after, &*isa, &options);
    let chosen = choose(&file, &args.function)?;
    let bar = console::progress_bar("Checking", chosen.len());
    let report = checker.check_each(&chosen, || bar.inc(1));
    drop(bar);

    let shown = if args.verbose { usize::MAX } else { SHOWN };
    warn_of_overruns(&file, &report, shown);
    let mut text = String::new();
    for difference in report.differences.iter().take(shown) {
        let (name, line) = (source.name(), file.function_line(difference.function));
        text += &format!("{BAD}DIFFERS{BAD:#} {name}:{line}: {difference}\n");
    }
    text += &summary(&report);
    // A closed pipe must not turn a difference into success.
    let printed = console::print_styled(&text);
    if report.differences.is_empty() {
        printed?;
        return Ok(ExitCode::SUCCESS);
    }
    Ok(ExitCode::FAILURE)
}

/// The indices of the functions with these names, or of all if there are none.
fn choose(file: &ClifFile, names: &[String]) -> Result<Vec<usize>> {
    let symbols: Vec<String> = (file.functions.iter())
        .map(|func| cranelift_sroa_filetests::link::symbol(&func.name))
        .collect();
    let is_named = |name: &String, symbol: &String| name.trim_start_matches('%') == symbol;
    for name in names {
        let exists = symbols.iter().any(|symbol| is_named(name, symbol));
        ensure!(
            exists,
            "{}: there is no function {name}",
            file.source.name()
        );
    }
    let is_chosen = |&index: &usize| {
        names.is_empty() || names.iter().any(|name| is_named(name, &symbols[index]))
    };
    Ok((0..symbols.len()).filter(is_chosen).collect())
}

fn warn_of_overruns(file: &ClifFile, report: &Report, shown: usize) {
    let name = file.source.name();
    for (site, fault) in report.overruns.iter().take(shown) {
        let line = file.entity_line(site.function, site.inst);
        let line = line.unwrap_or_else(|| file.function_line(site.function));
        let func = &file.functions[site.function].name;
        console::warning(&format!(
            "{name}:{line}: {func} leaves its slot on a made-up input: it {fault}"
        ));
    }
    if let Some(more @ 1..) = report.overruns.len().checked_sub(shown) {
        console::warning(&format!(
            "{name}: {more} more accesses leave their slots; `--verbose` lists them"
        ));
    }
}

fn summary(report: &Report) -> String {
    let share = |part: usize, all: usize| {
        let percent = (100 * part).checked_div(all).unwrap_or(100);
        format!("{part} of {all} ({percent}%)")
    };
    let runs = report.runs;
    let mut text = format!(
        "runs: {} compared; set apart: {} undefined and {} endless, {} of them compared in part\n",
        runs.whole, runs.undefined, runs.endless, runs.partial
    );
    if report.changed > 0 {
        let changed = report.changed;
        text += &format!("local functions that changed or went, run only as callees: {changed}\n");
    }
    let verdict = match report.differences.len() {
        0 => format!("{GOOD}no difference{GOOD:#}"),
        1 => format!("{BAD}1 function differs{BAD:#}"),
        count => format!("{BAD}{count} functions differ{BAD:#}"),
    };
    format!(
        "{text}{verdict}; functions compared: {}; blocks reached: {}\n",
        share(report.compared, report.functions),
        share(report.reached.len(), report.blocks)
    )
}
