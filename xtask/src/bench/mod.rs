//! `cargo xtask bench`: what the pass costs and what it gains.
//!
//! Each [`Workload`] is compiled and run in each of its variants, which take turns so that a
//! change in the machine's load falls on all of them alike.

mod chart;
mod clif;
mod growth;
mod jit;
mod measure;
mod report;
pub mod table;
mod tradeoff;
mod workload;
mod wrapper;

use anyhow::{Context, Result};
use cranelift_sroa_example_jit::PROGRAMS;
use indicatif::ProgressBar;
use std::path::PathBuf;
use workload::Workload;

/// Measure compile time, stack use and run time, with and without the pass.
#[derive(clap::Args)]
pub struct Options {
    /// CLIF files [default: the programs of the example JIT, and the growth table]
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,

    /// Link each FILE with this input, relative to the FILE's folder, and run it (repeatable)
    ///
    /// A FILE that defines `%main` is linked and run even without this. It must print the same
    /// with and without the pass.
    #[arg(long, value_name = "INPUT", requires = "files")]
    link: Vec<PathBuf>,

    /// Take exports and constant data from this module file, relative to each FILE's folder
    #[arg(long, value_name = "FILE.json", requires = "files")]
    module: Option<PathBuf>,

    /// Only time each FILE through `SroaModule::whole`, on one thread and on all
    #[arg(long, requires = "files")]
    threads: bool,

    /// Measure nothing, and draw run time against compile time from these figures
    #[arg(
        long,
        value_name = "FIGURES.json",
        requires = "chart",
        conflicts_with = "files"
    )]
    tradeoff: Option<PathBuf>,

    /// Also measure with the inliner
    #[arg(long)]
    inline: bool,

    /// Take this many turns, and report the mean of their middle half
    #[arg(long, default_value_t = 12, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,

    /// List the compile latency of each function, and not only of each class of size
    #[arg(long)]
    each_function: bool,

    /// Draw the run times and compile times
    #[arg(long, value_name = "OUT.svg")]
    chart: Option<PathBuf>,

    /// Measure only this part of the default set
    #[arg(long, conflicts_with = "files")]
    only: Option<Part>,

    /// Measure only the shapes of the growth table that have this in their name
    #[arg(
        long,
        value_name = "WORDS",
        default_value = "",
        hide_default_value = true
    )]
    shape: String,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Part {
    /// The programs of the example JIT
    Jit,
    /// How the time of the pass grows with its input
    Growth,
}

pub fn run(options: &Options) -> Result<()> {
    if let (Some(figures), Some(chart)) = (&options.tradeoff, &options.chart) {
        return tradeoff::draw(figures, chart);
    }
    let files = clif::read_all(&options.files, &options.link, options.module.as_deref())?;
    if options.threads {
        return files
            .iter()
            .try_for_each(|file| file.compare_threads(options.rounds));
    }
    if !files.is_empty() {
        return compare(&files, options);
    }
    if options.only != Some(Part::Growth) {
        compare(&PROGRAMS, options)?;
    }
    if options.only != Some(Part::Jit) {
        growth::run(&options.shape)?;
    }
    Ok(())
}

fn compare(workloads: &[impl Workload], options: &Options) -> Result<()> {
    // Each workload has its rounds of compiling, and then of running.
    let progress = ProgressBar::new(2 * workloads.len() as u64 * u64::from(options.rounds));
    let measure = |workload| {
        measure::measure(workload, options.inline, options.rounds, &progress)
            .with_context(|| format!("cannot measure {}", Workload::name(workload)))
    };
    let results = workloads.iter().map(measure).collect::<Result<Vec<_>>>();
    progress.finish_and_clear();
    let results = results?;

    report::print(&results, options.each_function);
    match &options.chart {
        Some(path) => chart::draw(&results, path),
        None => Ok(()),
    }
}
