//! CLIF files as workloads.

use super::workload::{Compilation, Output, Runner, Variant, Workload};
use super::wrapper;
use crate::process;
use anyhow::{Result, ensure};
use cranelift_codegen::Context;
use cranelift_codegen::ir::Function;
use cranelift_codegen::isa::OwnedTargetIsa;
use cranelift_codegen::verify_function;
use cranelift_object::ObjectModule;
use cranelift_sroa_filetests::link::{self, Names};
use cranelift_sroa_filetests::{PassOptions, Source, in_function, object, target};
use cranelift_sroa_pipeline::{ModuleFacts, Outcome, Pipeline};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

pub struct ClifWorkload {
    name: String,
    functions: Vec<Function>,
    /// Without the verifier, which is not part of anybody's compile time.
    isa: OwnedTargetIsa,
    /// The other inputs of the linker, if the file is a whole program.
    link: Option<Vec<PathBuf>>,
    facts: ModuleFacts,
}

pub fn read_all(
    paths: &[PathBuf],
    link: &[PathBuf],
    module: Option<&Path>,
) -> Result<Vec<ClifWorkload>> {
    let read = |path: &PathBuf| ClifWorkload::read(path, short_name(path, paths), link, module);
    paths.iter().map(read).collect()
}

/// The name of the file, or of its folder if another of `all` has the same name.
fn short_name(path: &Path, all: &[PathBuf]) -> String {
    let is_namesake = |other: &PathBuf| other != path && other.file_name() == path.file_name();
    let folder = path.parent().and_then(Path::file_name);
    let name = folder.filter(|_| all.iter().any(is_namesake));
    let name = name.or(path.file_stem()).unwrap_or_default();
    name.to_string_lossy().into_owned()
}

impl ClifWorkload {
    fn read(path: &Path, name: String, link: &[PathBuf], module: Option<&Path>) -> Result<Self> {
        let source = Source::read(path)?;
        let file = source.parse()?;
        let isa = target::of_file(&file)?;
        for (index, func) in file.functions.iter().enumerate() {
            in_function(index, &func.name, || Ok(verify_function(func, &*isa)?))
                .map_err(|error| file.locate(error))?;
        }

        let has_main = (file.functions.iter()).any(|func| link::symbol(&func.name) == "main");
        let is_program = has_main || !link.is_empty();
        let isa = match is_program {
            true => target::Builder::for_object(&*isa)?,
            false => target::Builder::like(&*isa)?,
        };
        let isa = isa.set("enable_verifier=false")?.finish()?;
        let folder = path.parent().unwrap_or(path);
        let mut options = PassOptions::default();
        options.module = module.map(|file| folder.join(file));
        Ok(Self {
            name,
            facts: options.module_file(&*isa)?.facts,
            functions: file.functions,
            isa,
            link: is_program.then(|| link.iter().map(|input| folder.join(input)).collect()),
        })
    }

    fn build(&self, variant: Variant, parallel: bool) -> Result<(ObjectModule, Duration)> {
        let isa = target::Builder::for_object(&*self.isa)?.finish()?;
        wrapper::build(&self.functions, &self.facts, &isa, variant, parallel)
    }

    /// Prints the least times on one thread and on all.
    pub fn compare_threads(&self, rounds: u32) -> Result<()> {
        let (mut least, mut objects) = ([f64::MAX; 2], [Vec::new(), Vec::new()]);
        for way in (0..rounds).flat_map(|_| 0..2) {
            let (module, time) = self.build(Variant::Inline, way == 1)?;
            objects[way] = module.finish().emit()?;
            least[way] = least[way].min(time.as_secs_f64());
        }
        ensure!(
            objects[0] == objects[1],
            "the object depends on the number of threads"
        );
        let ([one, all], threads) = (least, rayon::current_num_threads());
        let (name, gain) = (&self.name, one / all);
        println!(
            "{name}: 1 thread: {one:.3} s; {threads} threads: {all:.3} s; {gain:.2} times as fast"
        );
        Ok(())
    }

    /// A copy of the functions after our passes, on this thread alone.
    fn prepare(&self, variant: Variant) -> (Vec<Function>, Vec<Outcome>) {
        let mut functions = self.functions.clone();
        let names = Names::of(&functions);
        let mut pipeline = variant.pipeline();
        if variant == Variant::Inline {
            pipeline.module = self.facts.clone();
        }
        let outcomes = pipeline.prepare_batch(&mut functions, &*self.isa, &names);
        (functions, outcomes)
    }
}

impl Workload for ClifWorkload {
    const HAS_VARIABLES: bool = false;

    fn name(&self) -> &str {
        &self.name
    }

    fn compile(&self, variant: Variant) -> Result<Vec<Compilation>> {
        let (functions, outcomes) = self.prepare(variant);
        let isa = &*self.isa;
        let (mut ctx, mut stock) = (Context::new(), Pipeline::stock());
        let mut compilations = Vec::new();
        for (index, (func, outcome)) in functions.into_iter().zip(outcomes).enumerate() {
            let input = &self.functions[index];
            ctx.clear();
            ctx.func = func;
            let start = Instant::now();
            if !outcome.is_dropped {
                in_function(index, &input.name, || Ok(stock.compile(&mut ctx, isa)?))?;
            }
            compilations.push(Compilation {
                latency: outcome.time + start.elapsed(),
                pass: outcome.time,
                name: input.name.to_string(),
                instructions: input.dfg.num_insts(),
                output: if outcome.is_dropped {
                    Output::default()
                } else {
                    Output::of(&ctx)
                },
            });
        }
        Ok(compilations)
    }

    fn time_as_module(&self, variant: Variant) -> Result<Option<Duration>> {
        Ok(Some(self.build(variant, false)?.1))
    }

    fn runner(&self, variant: Variant) -> Result<Option<Runner>> {
        let Some(inputs) = &self.link else {
            return Ok(None);
        };
        let mut module = object::new(self.isa.clone(), "program")?;
        let (functions, outcomes) = self.prepare(variant);
        let kept = functions
            .into_iter()
            .zip(outcomes)
            .filter(|it| !it.1.is_dropped);
        link::define(&mut module, kept.map(|it| it.0).collect())?;

        let folder = tempfile::tempdir()?;
        object::link(module, "cc", inputs, &folder.path().join("program"))?;
        Ok(Some(Box::new(move || {
            process::output(&mut Command::new(folder.path().join("program")))
        })))
    }
}
