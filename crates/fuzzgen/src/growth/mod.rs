//! Inputs of any size in the shapes that make compilers quadratic, and what the pass costs on them.

mod copies;
mod functions;
mod modules;

use crate::isolate::isolated;
use anyhow::{Context, Error, Result, anyhow};
use cranelift_codegen::settings::{self, Configurable, Flags};
use cranelift_codegen::verify_function;
use cranelift_reader::parse_functions;
use cranelift_sroa::Stats;
use cranelift_sroa_filetests::{compile, target::host};
use cranelift_sroa_pipeline::Pipeline;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::thread;
use std::time::{Duration, Instant};

/// The stack on which the pass must work, whatever its input.
pub const STACK_BYTES: usize = 256 << 10;

const SECONDS: u32 = 120;

/// A family of inputs, one for each size.
pub struct Shape {
    /// What the size counts.
    pub name: &'static str,
    /// Its functions call each other, and go through the inliner.
    pub is_module: bool,
    text: fn(u32) -> String,
}

/// What the pass did with one input.
#[derive(Debug, Serialize, Deserialize)]
pub struct Measurement {
    /// The least time of the runs, which share their working memory.
    pub time: Duration,
    /// The most memory that the process held, with the input and its text.
    pub peak_bytes: u64,
    /// The slots that took frame space before the pass.
    pub slots_before: u64,
    /// Those that still do.
    pub slots_after: u64,
    /// The names of the reasons for which they do.
    pub reasons: BTreeSet<String>,
    /// The most parameters that a block has afterwards.
    pub most_block_params: usize,
}

/// The time to compile one input, with default options.
#[derive(Debug, Serialize, Deserialize)]
pub struct CompileTimes {
    /// Of Cranelift alone.
    pub stock: Duration,
    /// Of the pass, and of Cranelift on its output.
    pub ours: Duration,
}

/// Every shape.
pub fn shapes() -> impl Iterator<Item = Shape> {
    let shape = |is_module| {
        move |&(name, text)| Shape {
            name,
            is_module,
            text,
        }
    };
    let functions = functions::SHAPES.iter().chain(copies::SHAPES);
    functions
        .map(shape(false))
        .chain(modules::SHAPES.iter().map(shape(true)))
}

impl Shape {
    /// Times the pass `runs` times, then runs it with remarks and verifies its output. It has a
    /// process of its own and a stack of [`STACK_BYTES`], and no limit on the size of a slot.
    pub fn measure(&self, size: u32, runs: u32) -> Result<Measurement> {
        let measured = isolated(SECONDS, || self.measure_here(size, runs));
        (measured.and_then(|measured| measured.map_err(Error::msg)))
            .with_context(|| format!("{size} {}", self.name))
    }

    /// Compiles the input with and without the pass, and gives the least times of the `runs`.
    pub fn compile_times(&self, size: u32, runs: u32) -> Result<CompileTimes> {
        let measured = isolated(SECONDS, || self.compile_here(size, runs));
        (measured.and_then(|measured| measured.map_err(Error::msg)))
            .with_context(|| format!("{size} {}", self.name))
    }

    fn compile_here(&self, size: u32, runs: u32) -> Result<CompileTimes> {
        let mut flags = settings::builder();
        flags.set("opt_level", "speed")?;
        flags.set("enable_verifier", "false")?;
        // Tail calls need them.
        flags.set("preserve_frame_pointers", "true")?;
        let isa = host(&Flags::new(flags))?;
        let input = parse_functions(&(self.text)(size))?;
        let mut least = [Duration::MAX; 2];
        for _ in 0..runs {
            for (least, mut pipeline) in least.iter_mut().zip([Pipeline::stock(), Pipeline::new()])
            {
                pipeline.inline = self.is_module;
                let mut functions = input.clone();
                let start = Instant::now();
                pipeline.prepare_batch(&mut functions, &*isa, &());
                for func in functions {
                    compile(func, &*isa)?;
                }
                *least = start.elapsed().min(*least);
            }
        }
        let [stock, ours] = least;
        Ok(CompileTimes { stock, ours })
    }

    fn measure_here(&self, size: u32, runs: u32) -> Result<Measurement> {
        let isa = host(&Flags::new(settings::builder()))?;
        let input = parse_functions(&(self.text)(size))?;
        let mut pipeline = Pipeline::new();
        pipeline.inline = self.is_module;
        pipeline.options.max_slot_size = u32::MAX;
        pipeline.options.max_partitions = u32::MAX;
        let mut run = |remarks| {
            let mut functions = input.clone();
            pipeline.options.remarks = remarks;
            let outcomes = thread::scope(|scope| {
                let work = || pipeline.prepare_batch(&mut functions, &*isa, &());
                let thread = thread::Builder::new()
                    .stack_size(STACK_BYTES)
                    .spawn_scoped(scope, work)?;
                thread.join().map_err(|_| anyhow!("the pass panicked"))
            })?;
            anyhow::Ok((functions, outcomes))
        };

        let mut time = Duration::MAX;
        for _ in 0..runs {
            time = time.min(run(false)?.1.iter().map(|outcome| outcome.time).sum());
        }
        let (functions, outcomes) = run(true)?;
        let peak_bytes = peak_bytes();
        let mut most_block_params = 0;
        for func in &functions {
            verify_function(func, &*isa)?;
            let counts = func
                .layout
                .blocks()
                .map(|block| func.dfg.num_block_params(block));
            most_block_params = counts.fold(most_block_params, usize::max);
        }
        let mut stats = Stats::default();
        outcomes
            .iter()
            .for_each(|outcome| stats += &outcome.report.stats);
        let remarks = outcomes
            .iter()
            .flat_map(|outcome| &outcome.report.slots)
            .filter_map(|slot| slot.remark);
        Ok(Measurement {
            time,
            peak_bytes,
            slots_before: stats.slots_before,
            slots_after: stats.slots_after,
            reasons: remarks
                .map(|remark| remark.reason.name().to_owned())
                .collect(),
            most_block_params,
        })
    }
}

fn peak_bytes() -> u64 {
    // SAFETY: `rusage` is plain numbers, and `getrusage` only fills them in.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_SELF, &mut usage);
        usage
    };
    usage.ru_maxrss as u64 * if cfg!(target_os = "macos") { 1 } else { 1024 }
}

/// A name, and the CLIF text for a size.
type Entry = (&'static str, fn(u32) -> String);

/// The text for each number in `range`, one after the other.
fn each(range: impl IntoIterator<Item = u32>, text: impl Fn(u32) -> String) -> String {
    range
        .into_iter()
        .map(|number| text(number) + "\n")
        .collect()
}
