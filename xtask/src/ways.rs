//! `cargo xtask ways`: what each way into the library costs, beside a bare module.

use crate::bench::table;
use anyhow::Result;
use cranelift_codegen::Context;
use cranelift_codegen::ir::Function;
use cranelift_codegen::isa::OwnedTargetIsa;
use cranelift_module::{Module, default_libcall_names};
use cranelift_object::{ObjectBuilder, ObjectModule};
use cranelift_sroa::Sroa;
use cranelift_sroa_filetests::{Source, link, target};
use cranelift_sroa_pipeline::{Pipeline, SroaModule, UnwindTables};
use rayon::ThreadPoolBuilder;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

/// Time CLIF files through each way into the library, on one thread, beside stock Cranelift
#[derive(clap::Args)]
pub struct Options {
    /// CLIF files
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,

    /// How often to compile each file each way; the least time counts
    #[arg(long, value_name = "N", default_value_t = 5)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,

    /// Take only the functions of fewer instructions than this
    #[arg(long, value_name = "N")]
    under: Option<usize>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Way {
    Stock,
    Pass,
    OneByOne { inline: bool },
    Held { inline: bool },
}

const WAYS: [(&str, Way); 6] = [
    ("stock ms", Way::Stock),
    ("the pass", Way::Pass),
    ("one by one", Way::OneByOne { inline: false }),
    ("held", Way::Held { inline: false }),
    ("one by one, inlined", Way::OneByOne { inline: true }),
    ("held, inlined", Way::Held { inline: true }),
];

pub fn run(options: &Options) -> Result<()> {
    let pool = ThreadPoolBuilder::new().num_threads(1).build()?;
    let titles = ["file", "functions"].into_iter();
    let mut table = table::new(titles.chain(WAYS.map(|way| way.0)));
    for path in &options.files {
        let (mut functions, isa) = read(path)?;
        functions.retain(|func| options.under.is_none_or(|size| func.dfg.num_insts() < size));
        let mut least = [Duration::MAX; WAYS.len()];
        for _ in 0..options.rounds {
            for (least, (_, way)) in least.iter_mut().zip(WAYS) {
                let (_, time) = pool.install(|| compile(functions.clone(), &isa, way))?;
                *least = time.min(*least);
            }
        }
        let mut row = vec![path.display().to_string(), functions.len().to_string()];
        row.push(format!("{:.1}", least[0].as_secs_f64() * 1e3));
        let ratios = least[1..]
            .iter()
            .map(|time| time.div_duration_f64(least[0]));
        row.extend(ratios.map(|ratio| format!("{ratio:.2}")));
        table.add_row(row);
    }
    println!("{table}");
    Ok(())
}

/// The functions of a file, and its target without the verifier, which is nobody's compile time.
pub fn read(path: &Path) -> Result<(Vec<Function>, OwnedTargetIsa)> {
    let source = Source::read(path)?;
    let file = source.parse()?;
    let isa = target::Builder::for_object(&*target::of_file(&file)?)?;
    let isa = isa.set("enable_verifier=false")?.finish()?;
    file.verify_for((&*isa).into())?;
    Ok((file.functions, isa))
}

/// The object, and the time from the first definition to its bytes.
pub fn compile(
    functions: Vec<Function>,
    isa: &OwnedTargetIsa,
    way: Way,
) -> Result<(Vec<u8>, Duration)> {
    let builder = ObjectBuilder::new(isa.clone(), "program", default_libcall_names())?;
    let mut module = ObjectModule::new(builder);
    let (module, start) = match way {
        Way::Stock | Way::Pass => {
            let mut sroa = (way == Way::Pass).then(Sroa::new);
            let start = define(&mut module, functions, |func| {
                if let Some(sroa) = &mut sroa {
                    sroa.run(func, &**isa);
                }
            })?;
            (module, start)
        }
        Way::OneByOne { inline } => {
            let mut pipeline = Pipeline::new();
            pipeline.inline = inline;
            let mut module = SroaModule::with_pipeline(module, pipeline).with_environment()?;
            let start = define(&mut module, functions, |_| {})?;
            (module.into_inner(), start)
        }
        Way::Held { inline } => {
            let mut module = SroaModule::whole(module);
            module.pipeline_mut().inline = inline;
            let mut module = module.with_environment()?;
            let start = define(&mut module, functions, |_| {})?;
            (module.into_inner(UnwindTables::Off)?.0, start)
        }
    };
    Ok((module.finish().emit()?, start.elapsed()))
}

/// Gives the moment at which the frontend's share was done.
fn define(
    module: &mut impl Module,
    mut functions: Vec<Function>,
    mut prepare: impl FnMut(&mut Function),
) -> Result<Instant> {
    let ids = link::declare(module, &functions)?;
    for func in &mut functions {
        link::resolve(module, func)?;
    }
    let (mut ctx, start) = (Context::new(), Instant::now());
    for (id, func) in ids.into_iter().zip(functions) {
        ctx.clear();
        ctx.func = func;
        prepare(&mut ctx.func);
        module.define_function(id, &mut ctx)?;
    }
    Ok(start)
}
