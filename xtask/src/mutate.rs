//! `mutate`: the checker on real functions after random changes.

use anyhow::{Result, ensure};
use cranelift_codegen::ir::Function;
use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::verify_function;
use cranelift_sroa_check::{Checker, Mutation, Report};
use cranelift_sroa_filetests::link::referents;
use cranelift_sroa_filetests::validate::{Explanation, check_options, rewrite};
use cranelift_sroa_filetests::{PassOptions, Source, print_function, replace_file, target};
use fastrand::Rng;
use indicatif::ProgressBar;
use rayon::prelude::*;
use std::collections::HashMap;
use std::fs;
use std::path::PathBuf;

/// Larger functions cost more and show no more.
const MAX_INSTRUCTIONS: usize = 300;

/// The most callees that come with a function for the inliner.
const MAX_CALLEES: usize = 4;

/// The most failures of one file that are shrunk.
const MAX_SHRUNK: usize = 3;

/// Change the functions of CLIF files at random, and check the pass on each
#[derive(clap::Args)]
pub struct Options {
    /// CLIF files
    #[arg(required = true)]
    files: Vec<PathBuf>,

    /// The mutants of each file
    #[arg(long, default_value_t = 10_000)]
    count: u64,

    /// The seed of the first mutant; the others follow it
    #[arg(long, default_value_t = 0)]
    seed: u64,

    /// The effort of each check
    #[arg(long, default_value_t = 0.05)]
    effort: f64,

    /// Where failures go
    #[arg(long, value_name = "FOLDER", default_value = "target/mutate")]
    output: PathBuf,
}

pub fn run(args: &Options) -> Result<()> {
    let (mut agreed, mut apart, mut failed) = (0, 0, 0);
    for path in &args.files {
        let source = Source::read(path)?;
        let file = source.parse()?;
        let isa = target::of_file(&file)?;
        file.verify_for((&*isa).into())?;
        let pool = Pool::new(&file.functions, &*isa, args.effort);
        if pool.subjects.is_empty() {
            continue;
        }
        let bar = ProgressBar::new(args.count);
        let seeds = (args.seed..args.seed + args.count).into_par_iter();
        let verdicts = seeds.map(|seed| {
            bar.inc(1);
            let report = pool.check(&pool.mutant(seed)).ok();
            let report = report.filter(|report| report.differences.is_empty());
            report.map(|report| report.compared > 0).ok_or(seed)
        });
        let verdicts: Vec<Result<bool, u64>> = verdicts.collect();
        bar.finish_and_clear();

        agreed += verdicts.iter().filter(|&&v| v == Ok(true)).count();
        apart += verdicts.iter().filter(|&&v| v == Ok(false)).count();
        for (index, seed) in verdicts.iter().filter_map(|v| v.err()).enumerate() {
            failed += 1;
            println!("{}: seed {seed} fails", path.display());
            if index < MAX_SHRUNK {
                fs::create_dir_all(&args.output)?;
                let output = args.output.join(format!("mutant-{seed}-{failed}.clif"));
                replace_file(&output, pool.filetest(seed)?.as_bytes())?;
                println!("  {}", output.display());
            }
        }
    }
    println!("{agreed} mutants agreed, {failed} failed, and {apart} had no run that is defined");
    ensure!(failed == 0, "the pass is wrong on {failed} mutants");
    ensure!(agreed > 0, "no mutant was compared");
    Ok(())
}

/// The functions of one file that are small enough.
struct Pool<'a> {
    subjects: Vec<&'a Function>,
    by_name: HashMap<String, &'a Function>,
    isa: &'a dyn TargetIsa,
    effort: f64,
}

/// A changed function, and for the inliner some of its callees.
struct Mutant {
    functions: Vec<Function>,
    passes: PassOptions,
}

impl<'a> Pool<'a> {
    fn new(functions: &'a [Function], isa: &'a dyn TargetIsa, effort: f64) -> Self {
        let small = (functions.iter()).filter(|func| func.dfg.num_insts() <= MAX_INSTRUCTIONS);
        let has_slots = |func: &&Function| !func.sized_stack_slots.is_empty();
        Self {
            subjects: small.clone().filter(has_slots).collect(),
            by_name: small.map(|func| (func.name.to_string(), func)).collect(),
            isa,
            effort,
        }
    }

    fn mutant(&self, seed: u64) -> Mutant {
        let mut rng = Rng::with_seed(seed).fork();
        let subject = self.subjects[rng.usize(..self.subjects.len())];
        let mut passes = PassOptions::default();
        if rng.u8(..3) == 0 {
            (passes.settings.inline, passes.words) = (true, " inline".to_owned());
        }
        let mut functions = vec![self.mutate(subject, &mut rng)];
        let callees = referents(subject);
        for callee in callees.filter_map(|name| self.by_name.get(&name.to_string())) {
            let is_new = functions.iter().all(|func| func.name != callee.name);
            if passes.settings.inline && is_new && functions.len() <= MAX_CALLEES {
                functions.push(match rng.u8(..4) {
                    0 => self.mutate(callee, &mut rng),
                    _ => (*callee).clone(),
                });
            }
        }
        Mutant { functions, passes }
    }

    fn mutate(&self, func: &Function, rng: &mut Rng) -> Function {
        let attempt = |_| {
            let mut mutant = func.clone();
            let changes = (0..rng.usize(1..=6)).filter(|_| {
                let mutation = Mutation::ALL[rng.usize(..Mutation::ALL.len())];
                mutation.apply_unverified(&mut mutant, self.isa, rng)
            });
            (changes.count() > 0 && verify_function(&mutant, self.isa).is_ok()).then_some(mutant)
        };
        (0..100).find_map(attempt).unwrap_or_else(|| func.clone())
    }

    fn check(&self, mutant: &Mutant) -> Result<Report> {
        let after = rewrite(&mutant.functions, self.isa, &mutant.passes)?.functions;
        let mut options = check_options(&mutant.passes, self.isa)?;
        options.effort = self.effort;
        Ok(Checker::new(&mutant.functions, &after, self.isa, &options).check(0))
    }

    fn filetest(&self, seed: u64) -> Result<String> {
        let mutant = self.mutant(seed);
        let words = &mutant.passes.words;
        match self.check(&mutant) {
            Ok(report) => {
                let (passes, options) = (&mutant.passes, check_options(&mutant.passes, self.isa)?);
                let difference = &report.differences[0];
                let explanation = Explanation::of_passes(
                    &mutant.functions,
                    self.isa,
                    passes,
                    &options,
                    difference,
                )?;
                Ok(explanation.filetest(""))
            }
            Err(error) => {
                let error = format!("{error:#}").replace('\n', "\n;; ");
                let text: String = mutant.functions.iter().map(print_function).collect();
                let header = target::header(self.isa)?;
                Ok(format!(";; {error}\n\ntest check{words}\n{header}\n{text}"))
            }
        }
    }
}
