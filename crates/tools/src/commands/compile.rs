//! `compile`.

use crate::console;
use anyhow::{Result, ensure};
use cranelift_codegen::isa::{OwnedTargetIsa, TargetIsa};
use cranelift_module::{FuncId, Module, default_libcall_names};
use cranelift_object::{ObjectBuilder, ObjectModule};
use cranelift_sroa_filetests::{
    ClifFile, Compiled, PassOptions, Source, catch_panic, compile, in_function, link, prepare,
    print_function, target, timing,
};
use rayon::prelude::*;
use std::path::PathBuf;

/// Compile files to machine code, with SROA before Cranelift's passes
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  clif-util compile program.clif -o program.o && cc program.o
  clif-util compile -D --target 'riscv64 has_zbb' --set opt_level=speed loop.clif")]
pub struct Args {
    /// CLIF files, or `-` for standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,

    /// Write the functions of all files to one object file
    #[arg(short, long, value_name = "OBJECT")]
    output: Option<PathBuf>,

    /// Print each function as it is after the passes
    #[arg(short, long)]
    print: bool,

    /// Print the disassembly of each function
    #[arg(short = 'D', long)]
    disasm: bool,

    /// Print the time of each pass
    #[arg(short = 'T')]
    time_passes: bool,

    /// Change a setting of Cranelift or of the target (repeatable)
    #[arg(long = "set", value_name = "NAME[=VALUE]")]
    settings: Vec<String>,

    /// The target, with features after its name [default: the file's, or else the host]
    #[arg(long)]
    target: Option<String>,

    /// Compile with stock Cranelift
    #[arg(long, conflicts_with = "PassOptions")]
    no_sroa: bool,

    #[command(flatten)]
    passes: PassOptions,
}

pub fn run(args: &Args) -> Result<()> {
    if args.time_passes {
        timing::enable();
    }
    let sources = args.files.iter().map(|path| Source::read(path));
    let sources: Vec<Source> = sources.collect::<Result<_>>()?;
    let files: Vec<ClifFile> = sources.iter().map(Source::parse).collect::<Result<_>>()?;
    let isas = files.iter().map(|file| isa_for(file, args));
    let isas: Vec<OwnedTargetIsa> = isas.collect::<Result<_>>()?;

    let mut object = match args.output {
        Some(_) => Some(Object::declare(&files, &isas)?),
        None => None,
    };
    let mut listing = String::new();
    for (position, (file, isa)) in files.iter().zip(&isas).enumerate() {
        for (index, (compiled, text)) in compile_file(file, &**isa, args)?.iter().enumerate() {
            listing += text;
            if let Some(Object { module, ids }) = &mut object {
                let define = || link::define_compiled(module, ids[position][index], compiled);
                in_function(index, &compiled.func.name, define).map_err(|e| file.locate(e))?;
            }
        }
    }
    if let (Some(path), Some(object)) = (&args.output, object) {
        console::write(path, &catch_panic(|| object.module.finish().emit())??)?;
    }
    if args.time_passes {
        listing += &timing::take().to_string();
    }
    Ok(console::print(listing)?)
}

fn isa_for(file: &ClifFile, args: &Args) -> Result<OwnedTargetIsa> {
    let chosen = match &args.target {
        Some(words) => target::Builder::named(words, &file.flags)?.finish()?,
        None => target::of_file(file)?,
    };
    let mut builder = match args.output {
        Some(_) => target::Builder::for_object(&*chosen)?,
        None => target::Builder::like(&*chosen)?,
    };
    if args.disasm {
        builder = builder.set("machine_code_cfg_info")?;
    }
    builder.set_all(&args.settings)?.finish()
}

/// Returns each function's code, and what is to be printed about it.
fn compile_file(
    file: &ClifFile,
    isa: &dyn TargetIsa,
    args: &Args,
) -> Result<Vec<(Compiled, String)>> {
    let bar = console::progress_bar("Compiling", file.functions.len());
    let mut functions = file.functions.clone();
    if args.no_sroa {
        file.verify_for(isa.into())?;
    } else {
        let outcomes =
            prepare(&mut functions, isa, &args.passes).map_err(|error| file.locate(error))?;
        bar.suspend(|| console::listings(&outcomes));
    }
    let results: Vec<Result<_>> = (functions.into_par_iter().enumerate())
        .map(|(index, func)| {
            in_function(index, &func.name.clone(), || {
                let compiled = compile(func, isa)?;
                let text = describe(&compiled, isa, args)?;
                Ok((compiled, text))
            })
        })
        .inspect(|_| bar.inc(1))
        .collect();
    let results: Result<_> = results.into_iter().collect();
    results.map_err(|error| file.locate(error))
}

fn describe(compiled: &Compiled, isa: &dyn TargetIsa, args: &Args) -> Result<String> {
    let mut text = String::new();
    if args.print {
        text += &format!("{}\n", print_function(&compiled.func));
    }
    if args.disasm {
        let (size, name) = (compiled.code.code_buffer().len(), &compiled.func.name);
        let listing = compiled.disassemble(isa)?;
        text += &format!("Disassembly of {size} bytes <{name}>:\n{listing}\n");
    }
    Ok(text)
}

/// An object file in the making.
struct Object {
    module: ObjectModule,
    /// For each file, the id of each function.
    ids: Vec<Vec<FuncId>>,
}

impl Object {
    fn declare(files: &[ClifFile], isas: &[OwnedTargetIsa]) -> Result<Self> {
        let builder = ObjectBuilder::new(isas[0].clone(), "clif-util", default_libcall_names())?;
        let mut module = ObjectModule::new(builder);
        let mut ids = Vec::new();
        for (file, isa) in files.iter().zip(isas) {
            let (name, own, first) = (file.source.name(), isa.triple(), module.isa().triple());
            ensure!(
                own == first,
                "{name}: is for {own}, and the object for {first}"
            );
            ids.push(link::declare(&mut module, &file.functions).map_err(|e| file.locate(e))?);
        }
        Ok(Self { module, ids })
    }
}
