//! `sroa`.

use crate::facts::{Facts, with_lines};
use crate::{advice, console};
use anyhow::Result;
use cranelift_codegen::ir::Function;
use cranelift_codegen::isa::TargetIsa;
use cranelift_sroa_filetests::{
    ClifFile, PassOptions, Source, prepare, print_file, target, timing,
};
use rayon::ThreadPoolBuilder;
use rayon::prelude::*;
use std::path::{Path, PathBuf};
use std::{mem, slice};

/// Replace stack slots by SSA values, and print the rewritten file
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  clif-util sroa program.clif
  clif-util sroa program.clif --inline -o rewritten.clif --json
  clif-util sroa program.clif --explain --function %main --pin %main:ss0")]
#[command(group = clap::ArgGroup::new("report").args(["explain", "json"]).multiple(true))]
pub struct Args {
    /// A CLIF file, or `-` for standard input
    file: PathBuf,

    /// Write the rewritten file here
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,

    /// Print what became of each slot and call, and why, in place of the file
    #[arg(long)]
    explain: bool,

    /// Explain every slot and call of a large file, and not only the costliest
    #[arg(long, requires = "explain")]
    all: bool,

    /// Report on this function only, in full (repeatable)
    #[arg(long, value_name = "NAME", requires = "report")]
    function: Vec<String>,

    /// Print statistics and the facts of `--explain` as JSON, in place of the file
    #[arg(long)]
    json: bool,

    /// Print the time of each pass to standard error
    #[arg(short = 'T')]
    time_passes: bool,

    #[command(flatten)]
    passes: PassOptions,
}

pub fn run(args: &Args) -> Result<()> {
    let source = Source::read(&args.file)?;
    let spinner = console::spinner("Rewriting");
    let mut file = source.parse()?;
    let isa = target::of_file(&file)?;
    let passes = args.passes.for_file(&file);
    spinner.suspend(|| advice::check_names(slice::from_ref(&file), &*isa, &passes))?;
    let chosen = file.choose(&args.function)?;
    // The timed run gets the functions as they were built. The tables of a clone have no room to
    // grow, so the pass would be charged for moving them.
    let needs_input = args.explain || args.json || file.targets.len() > 1;
    let stand_in = |func: &Function| match needs_input {
        true => func.clone(),
        false => Function::with_name_signature(func.name.clone(), func.signature.clone()),
    };
    let copies = file.functions.par_iter().map(stand_in).collect();
    let mut functions = mem::replace(&mut file.functions, copies);
    let mut run = || {
        if args.time_passes {
            timing::enable();
        }
        prepare(&mut functions, &*isa, &passes)
    };
    let outcomes = if args.json {
        // Threads that wait for a core or for each other would count that as time in the pass.
        ThreadPoolBuilder::new()
            .num_threads(1)
            .build()?
            .install(run)
    } else {
        run()
    };
    let outcomes = outcomes.map_err(|error| file.locate(error))?;

    spinner.suspend(|| {
        console::listings(&outcomes);
        if args.time_passes {
            eprint!("{}", timing::take());
        }
    });

    let facts = if args.explain || args.json {
        // Remarks cost time, so they come from a second run and `pass_seconds` from the first.
        let mut passes = passes.clone();
        passes.remarks = true;
        let remarked = prepare(&mut with_lines(&file), &*isa, &passes);
        let remarked = remarked.map_err(|error| file.locate(error))?;
        let time = chosen.iter().map(|&index| outcomes[index].time).sum();
        Some(Facts::gather(&file, &remarked, &chosen, time))
    } else {
        None
    };

    let standard_output = facts.is_none().then_some(Path::new("-"));
    if let Some(path) = args.output.as_deref().or(standard_output) {
        let fits = targets_that_fit(&file, &*isa, &functions, &passes);
        let text = print_file(
            &file,
            &functions,
            |index| outcomes[index].is_dropped,
            |index| fits[index],
        )?;
        spinner.finish_and_clear();
        if fits.contains(&false) {
            console::warning(&format!(
                "{}: rewritten for {}; `target` lines that need other code are now comments",
                source.name(),
                isa.triple().architecture
            ));
        }
        console::write(path, text.as_bytes())?;
    }
    drop(spinner);

    match facts {
        Some(facts) if args.json => console::print(serde_json::to_string(&facts)? + "\n")?,
        Some(facts) => {
            let wants_all = args.all || !args.function.is_empty();
            crate::explain::print(&facts, &source, wants_all, passes.settings.inline)?;
        }
        None => {}
    }
    // The process is about to end, and freeing these takes a while.
    mem::forget((file, functions));
    Ok(())
}

/// Whether `functions`, rewritten for `chosen`, are right for each target of the file. The pass
/// depends on byte order and on what a backend can lower.
fn targets_that_fit(
    file: &ClifFile,
    chosen: &dyn TargetIsa,
    functions: &[Function],
    passes: &PassOptions,
) -> Vec<bool> {
    let same_text = |(a, b): (&Function, &Function)| a.to_string() == b.to_string();
    let fits = |isa: &dyn TargetIsa| {
        let mut other = file.functions.clone();
        match prepare(&mut other, isa, passes) {
            Ok(_) => other.iter().zip(functions).all(same_text),
            // The input is no better for this target than the output.
            Err(_) => file.verify_for(isa.into()).is_err(),
        }
    };
    (file.targets.iter())
        .map(|isa| std::ptr::addr_eq(&**isa, chosen) || fits(&**isa))
        .collect()
}
