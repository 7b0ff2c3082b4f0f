//! `compile`.

use crate::{advice, console};
use anyhow::{Result, ensure};
use cranelift_codegen::ir::Function;
use cranelift_codegen::isa::{OwnedTargetIsa, TargetIsa};
use cranelift_sroa_filetests::object;
use cranelift_sroa_filetests::{
    ClifFile, Compiled, PassOptions, Source, catch_panic, compile_context, in_function, link,
    listings, prepare_and_compile, print_function, target, timing,
};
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
    let mut sources: Vec<Source> = sources.collect::<Result<_>>()?;
    let mut files: Vec<ClifFile> = Vec::new();
    for source in &mut sources {
        source.functions_before = files.iter().map(|file| file.functions.len()).sum();
        files.push(source.parse()?);
    }
    let isas = files.iter().map(|file| isa_for(file, args));
    let isas: Vec<OwnedTargetIsa> = isas.collect::<Result<_>>()?;
    for (file, isa) in files.iter().zip(&isas).filter(|_| args.output.is_some()) {
        let (name, own, first) = (file.source.name(), isa.triple(), isas[0].triple());
        ensure!(
            own == first,
            "{name}: is for {own}, and the object for {first}"
        );
    }
    advice::check_names(&files, &*isas[0], &args.passes)?;

    let mut all = Vec::new();
    for (position, (file, isa)) in files.iter().zip(&isas).enumerate() {
        let others = files.iter().enumerate().filter(|it| it.0 != position);
        let others = Vec::from_iter(others.flat_map(|(_, file)| &file.functions));
        all.push(compile_file(file, &others, &**isa, args).map_err(|error| file.locate(error))?);
    }
    if let Some(path) = &args.output {
        console::write(path, &object(&files, &all, isas[0].clone())?)?;
    }
    let mut listing = String::from_iter(all.iter().flatten().map(|it| it.text.as_str()));
    if args.time_passes {
        listing += &timing::take().to_string();
    }
    // The process is about to end, and freeing these takes a while.
    std::mem::forget((files, all));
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

/// A function that was not dropped.
struct Output {
    /// Its place in its file.
    index: usize,
    compiled: Compiled,
    /// What is to be printed about it.
    text: String,
}

fn compile_file(
    file: &ClifFile,
    neighbours: &[&Function],
    isa: &dyn TargetIsa,
    args: &Args,
) -> Result<Vec<Output>> {
    let bar = console::progress_bar("Compiling", file.functions.len());
    let mut passes = args.passes.clone();
    passes.settings.enabled = Some(!args.no_sroa);
    let all = prepare_and_compile(&file.functions, neighbours, isa, &passes, |ctx| {
        let compiled = compile_context(ctx, isa)?;
        let text = describe(&compiled, isa, args)?;
        bar.inc(1);
        Ok((compiled, text))
    })?;
    drop(bar);
    let mut outputs = Vec::new();
    for (index, (outcome, output)) in all.into_iter().enumerate() {
        eprint!("{}", listings(&outcome));
        if let Some(cause) = outcome.fallback {
            let (name, line) = (file.source.name(), file.function_line(index));
            console::warning(&format!(
                "{name}:{line}: {} is compiled without SROA, whose output failed: {cause}",
                file.functions[index].name
            ));
        }
        outputs.extend(output.map(|(compiled, text)| Output {
            index,
            compiled,
            text,
        }));
    }
    Ok(outputs)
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

fn object(files: &[ClifFile], outputs: &[Vec<Output>], isa: OwnedTargetIsa) -> Result<Vec<u8>> {
    let mut module = object::new(isa, "clif-util")?;
    let all = files.iter().zip(outputs);
    let all = all.flat_map(|(file, outputs)| outputs.iter().map(move |output| (file, output)));
    let mut ids = Vec::new();
    for (
        file,
        Output {
            index, compiled, ..
        },
    ) in all.clone()
    {
        let id = link::declare_one(&mut module, *index, &compiled.func);
        ids.push(id.map_err(|error| file.locate(error))?);
    }
    for (
        (
            file,
            Output {
                index, compiled, ..
            },
        ),
        id,
    ) in all.zip(ids)
    {
        let define = || link::define_compiled(&mut module, id, compiled);
        in_function(*index, &compiled.func.name, define).map_err(|error| file.locate(error))?;
    }
    Ok(catch_panic(|| module.finish().emit())??)
}
