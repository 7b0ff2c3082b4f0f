//! `cargo xtask threads`: how a whole module's compile time falls with more cores.

use crate::ways::{Way, compile, read};
use anyhow::{Result, ensure};
use cranelift_sroa_filetests::replace_file;
use rayon::ThreadPoolBuilder;
use std::path::PathBuf;
use std::time::Duration;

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
    let (functions, isa) = read(&options.file)?;
    let held = Way::Held { inline: true };
    let threads = [1, rayon::current_num_threads()];
    let (mut least, mut objects) = ([Duration::MAX; 2], [Vec::new(), Vec::new()]);
    for _ in 0..options.rounds {
        for way in 0..threads.len() {
            let pool = ThreadPoolBuilder::new().num_threads(threads[way]).build()?;
            let time;
            (objects[way], time) = pool.install(|| compile(functions.clone(), &isa, held))?;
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
