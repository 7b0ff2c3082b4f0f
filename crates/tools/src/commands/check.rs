//! `check`.

use crate::console::{self, BAD, GOOD};
use anyhow::{Result, ensure};
use cranelift_codegen::ir::UserFuncName;
use cranelift_sroa_check::{Checker, Report};
use cranelift_sroa_filetests::validate::{Explanation, check_options, rewrite};
use cranelift_sroa_filetests::{ClifFile, PassOptions, Source, replace_file, target};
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
    after: Option<PathBuf>,

    /// Check only this function (repeatable)
    #[arg(long, value_name = "NAME")]
    function: Vec<String>,

    /// Write the filetest of the first difference here, and not to a new temporary file
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,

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
    for input in args.after.iter().chain([&args.file]) {
        let [input, output] = [Some(input), args.output.as_ref()].map(|p| p?.canonicalize().ok());
        ensure!(
            input.is_none() || input != output,
            "the filetest would overwrite an input"
        );
    }
    let source = Source::read(&args.file)?;
    let spinner = console::spinner("Reading");
    let file = source.parse()?;
    let isa = target::of_file(&file)?;
    let passes = &args.passes.for_file(&file);
    let mut options = check_options(passes, &*isa)?;
    (options.seed, options.effort) = (args.seed, args.effort);
    let after = match &args.after {
        Some(path) => {
            ensure!(
                passes.words.is_empty(),
                "the pass does not run on two files, so only `--module` applies"
            );
            options.rewritten_apart = false;
            file.verify_for((&*isa).into())?;
            let source = Source::read(path)?;
            let after = source.parse()?;
            after.verify_for((&*isa).into())?;
            after.functions
        }
        None => {
            rewrite(&file.functions, &*isa, passes)
                .map_err(|error| file.locate(error))?
                .functions
        }
    };
    drop(spinner);

    let checker = Checker::new(&file.functions, &after, &*isa, &options);
    let chosen = file.choose(&args.function)?;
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
    // A closed pipe must not turn a difference into success.
    let _ = console::print_styled(&text);
    let Some(first) = report.differences.first() else {
        console::print_styled(&summary(&report))?;
        return Ok(ExitCode::SUCCESS);
    };
    let spinner = console::spinner("Shrinking");
    let before = &file.functions[..];
    let explanation = match args.after {
        Some(_) => Explanation::of_pair([before, &after], &*isa, passes, first)?,
        None => Some(Explanation::of_passes(
            before, &*isa, passes, &options, first,
        )?),
    };
    drop(spinner);
    let name = &before[first.function].name;
    let text = explanation.map(|explanation| save(args, name, &explanation));
    let _ = console::print_styled(&(text.transpose()?.unwrap_or_default() + &summary(&report)));
    Ok(ExitCode::FAILURE)
}

/// Writes the filetest, and gives the lines that tell of it.
fn save(args: &Args, name: &UserFuncName, explanation: &Explanation) -> Result<String> {
    let path = match &args.output {
        Some(path) => path.clone(),
        None => {
            let mut builder = tempfile::Builder::new();
            builder
                .prefix("check-")
                .suffix(".clif")
                .tempfile()?
                .keep()?
                .1
        }
    };
    let stem = path.file_name().unwrap_or_default().to_string_lossy();
    // A word of a `test` line has no spaces.
    let module_name = stem.replace(char::is_whitespace, "_") + ".module.json";
    if let Some(module) = &explanation.module {
        replace_file(&path.with_file_name(&module_name), module.as_bytes())?;
    }
    replace_file(&path, explanation.filetest(&module_name).as_bytes())?;
    let culprit = (explanation.culprit.as_ref())
        .map(|(place, pass)| format!("{name} is first broken by the pass `{pass}`, in {place}\n"));
    let (culprit, path) = (culprit.unwrap_or_default(), path.display());
    Ok(format!("{culprit}a filetest of {name} is in {path}\n"))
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
