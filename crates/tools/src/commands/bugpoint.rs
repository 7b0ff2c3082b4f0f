//! `bugpoint`.

use crate::console;
use anyhow::Result;
use cranelift_codegen::ir::Function;
use cranelift_sroa_filetests::{PassOptions, Source, reduce_crash, target};
use rayon::prelude::*;
use std::path::PathBuf;

/// Shrink each function that crashes the compiler, and print a filetest of them
#[derive(clap::Args)]
#[command(after_help = "\
Example:
  clif-util bugpoint crash.clif --set opt_level=speed aarch64 > small.clif")]
pub struct Args {
    /// A CLIF file, or `-` for standard input
    file: PathBuf,

    /// The target, with features after its name
    target: String,

    /// Change a setting of Cranelift or of the target (repeatable)
    #[arg(long = "set", value_name = "NAME[=VALUE]")]
    settings: Vec<String>,

    /// Compile with stock Cranelift
    #[arg(long)]
    no_sroa: bool,

    /// Name the functions that do not crash too
    #[arg(short, long)]
    verbose: bool,
}

pub fn run(args: &Args) -> Result<()> {
    let source = Source::read(&args.file)?;
    let file = source.parse()?;
    let builder = target::Builder::named(&args.target, &file.flags)?;
    let isa = builder.set_all(&args.settings)?.finish()?;
    file.verify_for((&*isa).into())?;

    let passes = (!args.no_sroa).then(PassOptions::default);
    let bar = console::progress_bar("Shrinking", file.functions.len());
    let results: Vec<_> = (file.functions.par_iter())
        .map(|func| reduce_crash(func, &*isa, passes.as_ref()))
        .inspect(|_| bar.inc(1))
        .collect();
    drop(bar);

    let mut text = String::new();
    if results.iter().any(Option::is_some) {
        let options = if args.no_sroa { "" } else { " sroa" };
        text = format!("test compile{options}\n{}", target::header(&*isa)?);
    } else {
        console::warning(&format!(
            "{}: no function crashes the compiler",
            source.name()
        ));
    }
    for (func, reduced) in file.functions.iter().zip(results) {
        if let Some(reduced) = reduced {
            let message = reduced.message.trim_end().replace('\n', "\n;; ");
            let (before, after) = (size(func), size(&reduced.func));
            text += &format!("\n;; Crash message: {message}\n;; {before} -> {after}\n");
            text += &reduced.text;
        } else if args.verbose {
            text += &format!("\n;; {} compiles.\n", func.name);
        }
    }
    Ok(console::print(text)?)
}

fn size(func: &Function) -> String {
    let layout = &func.layout;
    let insts = layout.blocks().flat_map(|block| layout.block_insts(block));
    format!("{} blocks {} insts", layout.blocks().count(), insts.count())
}
