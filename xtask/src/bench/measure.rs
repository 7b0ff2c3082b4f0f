//! Taking turns, and the typical figures of those turns.

use super::workload::{Compilation, Runner, Variant, Workload};
use anyhow::{Context, Result, ensure};
use indicatif::ProgressBar;
use std::collections::BTreeMap;
use std::time::{Duration, Instant};

/// The figures of one workload.
pub struct Measured {
    pub name: String,
    pub variants: BTreeMap<Variant, Figures>,
}

/// The figures of one variant of a workload. Each time is that of a typical turn.
pub struct Figures {
    pub functions: Vec<Compilation>,
    /// The least, and not a typical one, of [`Workload::time_as_module`].
    as_module: Option<Duration>,
    pub run: Option<Duration>,
}

/// One number about a variant, if it has it.
pub type Figure = fn(&Figures) -> Option<f64>;

pub const PASS: Figure = |it| it.total(|func| func.pass.as_secs_f64());
pub const COMPILE: Figure = |it| {
    (it.as_module.map(|time| time.as_secs_f64()))
        .or_else(|| it.total(|func| func.latency.as_secs_f64()))
};
pub const RUN: Figure = |it| Some(it.run?.as_secs_f64());
pub const STACK_ACCESSES: Figure = |it| it.total(|func| func.output.stack_accesses as f64);
pub const FRAME_BYTES: Figure = |it| it.total(|func| func.output.frame_bytes as f64);
pub const CODE_BYTES: Figure = |it| it.total(|func| func.output.code_bytes as f64);

impl Figures {
    fn total(&self, figure: fn(&Compilation) -> f64) -> Option<f64> {
        self.functions.iter().map(figure).reduce(|a, b| a + b)
    }
}

impl Measured {
    /// One figure of one variant over one of another, if there are both.
    pub fn ratio(&self, top: (Variant, Figure), bottom: (Variant, Figure)) -> Option<f64> {
        let get = |(variant, figure): (Variant, Figure)| figure(self.variants.get(&variant)?);
        Some(get(top)? / get(bottom).filter(|&bottom| bottom > 0.0)?)
    }
}

/// Everything that the turns of one variant have given.
struct Samples {
    variant: Variant,
    runner: Option<Runner>,
    compilations: Vec<Vec<Compilation>>,
    as_module: Vec<Duration>,
    runs: Vec<Duration>,
}

pub fn measure<W: Workload>(
    workload: &W,
    inline: bool,
    rounds: u32,
    progress: &ProgressBar,
) -> Result<Measured> {
    let variants = Variant::ALL.into_iter().filter(|variant| match variant {
        Variant::Stock | Variant::Sroa => true,
        Variant::Inline => inline,
        Variant::Variables => W::HAS_VARIABLES,
    });
    let start = |variant| {
        Ok(Samples {
            variant,
            runner: workload.runner(variant)?,
            compilations: Vec::new(),
            as_module: Vec::new(),
            runs: Vec::new(),
        })
    };
    let mut all = variants.map(start).collect::<Result<Vec<_>>>()?;

    let mut take_turns = |turn: &mut dyn FnMut(&mut Samples) -> Result<()>| {
        for round in 0..rounds as usize {
            // Each variant goes first as often as any other.
            for position in round..round + all.len() {
                let index = position % all.len();
                let samples = &mut all[index];
                let name = samples.variant.name();
                turn(samples).with_context(|| format!("in the variant `{name}`"))?;
            }
            progress.inc(1);
        }
        anyhow::Ok(())
    };
    // Apart, so that no compilation pays for the caches that another variant's run has emptied.
    take_turns(&mut |samples| samples.compile(workload))?;
    let mut expected = None;
    take_turns(&mut |samples| samples.run(&mut expected))?;

    Ok(Measured {
        name: workload.name().to_owned(),
        variants: all.iter().map(|it| (it.variant, it.figures())).collect(),
    })
}

impl Samples {
    fn compile(&mut self, workload: &impl Workload) -> Result<()> {
        self.compilations.push(workload.compile(self.variant)?);
        self.as_module
            .extend(workload.time_as_module(self.variant)?);
        Ok(())
    }

    /// `expected` is the output of the first run, which is stock's.
    fn run(&mut self, expected: &mut Option<Vec<u8>>) -> Result<()> {
        if let Some(runner) = &self.runner {
            let start = Instant::now();
            let output = runner()?;
            self.runs.push(start.elapsed());
            ensure!(
                *expected.get_or_insert_with(|| output.clone()) == output,
                "the output differs from that of stock Cranelift's first run"
            );
        }
        Ok(())
    }

    fn figures(&self) -> Figures {
        let mut functions = self.compilations[0].clone();
        for (index, func) in functions.iter_mut().enumerate() {
            let turns = || self.compilations.iter().map(|turn| &turn[index]);
            func.pass = typical(turns().map(|it| it.pass)).unwrap_or_default();
            func.latency = typical(turns().map(|it| it.latency)).unwrap_or_default();
        }
        Figures {
            functions,
            as_module: self.as_module.iter().copied().min(),
            run: typical(self.runs.iter().copied()),
        }
    }
}

/// The mean of the middle half. It drops outliers as the median does, but does not jump when the
/// machine changes between two speeds.
fn typical(times: impl Iterator<Item = Duration>) -> Option<Duration> {
    let mut times: Vec<_> = times.collect();
    times.sort();
    let quarter = times.len() / 4;
    let middle = &times[quarter..times.len() - quarter];
    (middle.iter().sum::<Duration>()).checked_div(middle.len() as u32)
}
