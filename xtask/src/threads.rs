//! `cargo xtask threads`: how a whole module's compile time falls with more cores.

use anyhow::{Result, ensure};
use cranelift_codegen::Context;
use cranelift_codegen::ir::Function;
use cranelift_codegen::isa::OwnedTargetIsa;
use cranelift_module::{Module, default_libcall_names};
use cranelift_object::{ObjectBuilder, ObjectModule};
use cranelift_sroa_filetests::{Source, link, replace_file, target};
use cranelift_sroa_pipeline::{SroaModule, UnwindTables};
use rayon::ThreadPoolBuilder;
use std::path::PathBuf;
use std::time::{Duration, Instant};

/// Time a CLIF file through `SroaModule::whole`, on one thread and on all
#[derive(clap::Args)]
pub struct Options {
    /// A CLIF file
    file: PathBuf,

    /// How often to compile it each way; the least time counts
    #[arg(long, value_name = "N", default_value_t = 5)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,

    /// Write the object here
    #[arg(short, long, value_name = "OBJECT")]
    output: Option<PathBuf>,
}

pub fn run(options: &Options) -> Result<()> {
    let source = Source::read(&options.file)?;
    let file = source.parse()?;
    let isa = target::Builder::for_object(&*target::of_file(&file)?)?.finish()?;
    file.verify_for((&*isa).into())?;

    let threads = [1, rayon::current_num_threads()];
    let (mut least, mut objects) = ([Duration::MAX; 2], [Vec::new(), Vec::new()]);
    for _ in 0..options.rounds {
        for way in 0..threads.len() {
            let pool = ThreadPoolBuilder::new().num_threads(threads[way]).build()?;
            let time;
            (objects[way], time) = pool.install(|| compile(file.functions.clone(), &isa))?;
            least[way] = least[way].min(time);
        }
    }
    ensure!(
        objects[0] == objects[1],
        "the object depends on the number of threads"
    );
    let [one, all] = least.map(|time| time.as_secs_f64());
    println!(
        "1 thread: {one:.3} s; {} threads: {all:.3} s; {:.2} times as fast",
        threads[1],
        one / all
    );
    match &options.output {
        Some(path) => replace_file(path, &objects[0]),
        None => Ok(()),
    }
}

/// The object, and the time from the first definition to its bytes.
fn compile(mut functions: Vec<Function>, isa: &OwnedTargetIsa) -> Result<(Vec<u8>, Duration)> {
    let builder = ObjectBuilder::new(isa.clone(), "program", default_libcall_names())?;
    let mut module = SroaModule::whole(ObjectModule::new(builder)).with_environment()?;
    module.pipeline_mut().fall_back = false;
    let ids = link::declare(&mut module, &functions)?;
    for func in &mut functions {
        link::resolve(&mut module, func)?;
    }
    let mut contexts = Vec::from_iter(functions.into_iter().map(Context::for_function));

    let start = Instant::now();
    for (id, ctx) in ids.into_iter().zip(&mut contexts) {
        module.define_function(id, ctx)?;
    }
    let object = module.into_inner(UnwindTables::Off)?.0.finish().emit()?;
    Ok((object, start.elapsed()))
}
