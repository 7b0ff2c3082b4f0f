//! `cargo xtask fuzz`: generated programs, with and without the pass.

use crate::bench::table;
use anyhow::{Context, Result, ensure};
use cranelift_sroa::{Reason, Transform};
use cranelift_sroa_fuzzgen::{Tally, Target, Unit, check_seeds, reproduce};
use cranelift_sroa_pipeline::CallDecision;
use indicatif::{ProgressBar, ProgressStyle};
use rayon::prelude::*;
use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

/// The seeds that one child process checks.
const BATCH: u64 = 200;

/// A campaign stops early after this many failures.
const MAX_FAILURES: usize = 50;

/// Compare random programs with and without the pass.
#[derive(clap::Args)]
pub struct Options {
    /// Generate modules, and inline
    #[arg(long)]
    modules: bool,

    /// Generate small programs that work on stock Cranelift only thanks to what the passes remove
    #[arg(long, conflicts_with = "modules")]
    faults: bool,

    /// `native`, or a triple and its features
    #[arg(long, default_value = "native")]
    target: String,

    /// How many programs [default: 10000, or as many as --seconds allows]
    #[arg(long)]
    count: Option<u64>,

    /// Start no more programs after this time
    #[arg(long)]
    seconds: Option<u64>,

    #[command(flatten)]
    campaign: Campaign,
}

/// The options that `fuzz` and `cross` share.
#[derive(clap::Args)]
pub struct Campaign {
    /// The seed of the first program; the others follow it
    #[arg(long, default_value_t = 0)]
    seed: u64,

    /// The folder for the filetests of failures
    #[arg(long, value_name = "FOLDER", default_value = "target/fuzz")]
    output: PathBuf,

    /// How many failures of each kind to shrink
    #[arg(long, value_name = "N", default_value_t = 1)]
    shrink: usize,

    /// Also list and shrink what is skipped because stock Cranelift fails on it
    #[arg(long)]
    pub show_skipped: bool,
}

pub fn run(options: &Options) -> Result<()> {
    let target = Target::new(&options.target)?;
    let unit = match (options.modules, options.faults) {
        (true, _) => Unit::Module,
        (_, true) => Unit::Fault,
        _ => Unit::Function,
    };
    let time = options.seconds.map(Duration::from_secs);
    let count = options.count.or(time.is_none().then_some(10_000));

    let start = Instant::now();
    let tally = options.campaign.run(&target, unit, count, time)?;
    let seconds = start.elapsed().as_secs_f64();
    if !options.faults {
        print_coverage(&tally, options.modules);
    }
    options.campaign.report(&target, unit, &tally)?;

    let failed = tally.failures().count();
    println!(
        "{} agreed, {failed} failed, {} skipped ({}, {}): {} instructions in {seconds:.1} s",
        tally.agreed,
        tally.findings.len() - failed,
        target.name(),
        target.method(),
        tally.instructions,
    );
    ensure!(failed == 0, "{failed} programs failed");
    ensure!(tally.agreed > 0, "no program ran");
    Ok(())
}

impl Campaign {
    /// Checks seeds until `count` or `time` is reached, or many have failed.
    pub fn run(
        &self,
        target: &Target,
        unit: Unit,
        count: Option<u64>,
        time: Option<Duration>,
    ) -> Result<Tally> {
        let end = match count {
            Some(count) => self
                .seed
                .checked_add(count)
                .context("the last seed is too large")?,
            None => u64::MAX,
        };
        let template = match count {
            Some(_) => "{prefix} {wide_bar} {human_pos}/{human_len} {eta}",
            None => "{prefix} {human_pos} in {elapsed}",
        };
        let bar = ProgressBar::new(end - self.seed)
            .with_style(ProgressStyle::with_template(template)?)
            .with_prefix(target.name().to_owned());
        let failures = AtomicUsize::new(0);
        let goes_on = |_: &u64| {
            failures.load(Ordering::Relaxed) < MAX_FAILURES
                && time.is_none_or(|time| bar.elapsed() < time)
        };

        let batches = (self.seed..end)
            .step_by(BATCH as usize)
            .take_while(goes_on)
            .par_bridge();
        let tallies = batches.map(|first| {
            let last = first.saturating_add(BATCH).min(end);
            let tally = check_seeds(target, unit, first..last)
                .with_context(|| format!("seeds {first} to {}", last - 1))?;
            failures.fetch_add(tally.failures().count(), Ordering::Relaxed);
            bar.inc(last - first);
            Ok(tally)
        });
        let tally = tallies.try_reduce(Tally::default, |mut sum, tally| {
            sum.merge(tally);
            Ok(sum)
        });
        bar.finish_and_clear();
        tally
    }

    /// Prints the seeds of each kind of finding, and writes filetests for the first of them.
    pub fn report(&self, target: &Target, unit: Unit, tally: &Tally) -> Result<()> {
        let mut by_symptom = BTreeMap::<_, Vec<_>>::new();
        for entry in &tally.findings {
            by_symptom.entry(entry.1.symptom).or_default().push(entry);
        }
        for (symptom, findings) in by_symptom {
            let verdict = if symptom.is_stock() {
                "skipped"
            } else {
                "FAILED"
            };
            println!("{}: {} {verdict}: {symptom}", target.name(), findings.len());
            if symptom.is_stock() && !self.show_skipped {
                continue;
            }
            for (index, (seed, finding)) in findings.into_iter().enumerate().take(MAX_FAILURES) {
                println!(
                    "  seed {seed}: {}",
                    finding.detail.lines().next().unwrap_or_default()
                );
                if index < self.shrink
                    && let Some(filetest) = reproduce(target, unit, *seed)?
                {
                    let name = format!("{}-{unit:?}-{seed}.clif", target.name().replace(' ', "-"));
                    let path = self.output.join(name.to_lowercase());
                    (fs::create_dir_all(&self.output).and_then(|()| fs::write(&path, filetest)))
                        .with_context(|| format!("cannot write {}", path.display()))?;
                    println!("    shrunk to {}", path.display());
                }
            }
        }
        Ok(())
    }
}

/// Prints how often each thing that the pass can do or refuse was reached.
pub fn print_coverage(tally: &Tally, with_calls: bool) {
    fn print<T: Copy>(title: &str, all: &[T], row: impl Fn(T) -> (&'static str, u64)) {
        let mut table = table::new([title, "reached"]);
        for (name, count) in all.iter().copied().map(row) {
            table.add_row([name.to_owned(), count.to_string()]);
        }
        println!("{table}\n");
    }
    print("transform", Transform::ALL, |it| {
        (it.name(), tally.transforms(it))
    });
    print("refusal", Reason::ALL, |it| (it.name(), tally.refusals(it)));
    if with_calls {
        print("call", CallDecision::ALL, |it| {
            (it.name(), tally.decisions(it))
        });
    }
}
