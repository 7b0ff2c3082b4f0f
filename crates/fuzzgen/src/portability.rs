//! The run filetests on targets that they do not name.
//!
//! A run line may hold on one byte order only, so stock Cranelift on the target is the measure.

use crate::finding::{Finding, Symptom};
use crate::isolate::isolated;
use crate::never_worse::{check_frames, check_symbols};
use crate::oracle::{Verdict, compile_all, verify};
use crate::target::{Execution, Target};
use anyhow::{Error, Result};
use cranelift_codegen::ir::Function;
use cranelift_sroa_filetests::link::Names;
use cranelift_sroa_filetests::{ClifFile, Program, catch_panic};
use cranelift_sroa_pipeline::Pipeline;

type Results = Result<Vec<u128>, Finding>;

const SECONDS: u32 = 10;

/// Checks that each file gives the same results with the pass, and with the inliner too, as
/// without. A file that does not work on `target` without the pass gets a stock symptom.
pub fn check_filetests(target: &Target, files: &[ClifFile]) -> Result<Vec<Result<(), Finding>>> {
    compare_filetests(target, files, |_, _| Ok(()))
}

/// The functions of one file as they are, after the pass, and after the inliner and the pass.
pub(crate) struct Versions {
    pub stock: Vec<Function>,
    pub rewritten: Vec<Function>,
    pub inlined: Vec<Function>,
}

/// As [`check_filetests`], with a further check on each file that gives the right results.
pub(crate) fn compare_filetests(
    target: &Target,
    files: &[ClifFile],
    inspect: impl Fn(usize, &Versions) -> Verdict,
) -> Result<Vec<Verdict>> {
    let mut programs = Vec::new();
    let mut all = Vec::new();
    for file in files {
        let calls: Vec<_> = (file.run_lines()?.into_iter())
            .map(|line| (line.function, line.invocation().args.clone()))
            .collect();
        let versions = versions(&file.functions, target);
        if let Ok(Versions {
            stock,
            rewritten,
            inlined,
        }) = &versions
        {
            programs.extend([stock, rewritten, inlined].map(|functions| Program {
                functions: functions.clone(),
                isa: target.isa(true),
                calls: calls.clone(),
            }));
        }
        all.push(versions);
    }

    let mut results = run(programs, target)?.into_iter();
    let judge = |(index, versions): (usize, Result<Versions, Finding>)| -> Verdict {
        let versions = versions?;
        let mut own: Vec<Results> = results.by_ref().take(3).collect();
        let stock = own.remove(0).map_err(Finding::in_stock)?;
        own.into_iter().try_for_each(|results| match results? {
            results if results == stock => Ok(()),
            results => Err(Symptom::WrongOutcome.with(format!("{results:x?} and not {stock:x?}"))),
        })?;
        inspect(index, &versions)?;
        check_symbols(&versions.stock, &versions.rewritten)?;
        check_symbols(&versions.stock, &versions.inlined)?;
        check_frames(&versions.stock, &versions.rewritten, target, false)
    };
    Ok(all.into_iter().enumerate().map(judge).collect())
}

pub(crate) fn versions(functions: &[Function], target: &Target) -> Result<Versions, Finding> {
    verify(functions, target)
        .map_err(|finding| Symptom::StockDoesNotCompile.with(finding.detail))?;
    let rewrite = |inline| -> Result<Vec<Function>, Finding> {
        let mut pipeline = Pipeline::new();
        pipeline.inline = inline;
        let (mut rewritten, names) = (functions.to_vec(), Names::of(functions));
        catch_panic(|| pipeline.prepare_batch(&mut rewritten, target.isa(true), &names))
            .map_err(|panic| Symptom::Panic.with(panic))?;
        verify(&rewritten, target)?;
        Ok(rewritten)
    };
    Ok(Versions {
        stock: functions.to_vec(),
        rewritten: rewrite(false)?,
        inlined: rewrite(true)?,
    })
}

fn run(programs: Vec<Program>, target: &Target) -> Result<Vec<Results>> {
    match &target.execution {
        Execution::Emulated(emulator) => {
            let all = emulator.run(&target.stock, programs)?;
            Ok(all.into_iter().map(|results| Ok(results?)).collect())
        }
        Execution::CompileOnly => {
            let compile = |program: Program| {
                compile_all(program.functions, target, true).map(|()| Vec::new())
            };
            Ok(programs.into_iter().map(compile).collect())
        }
        Execution::InProcess => (programs.into_iter())
            .map(|program| {
                // SAFETY: filetests are trusted, and the process is expendable.
                let run = || unsafe { program.run_in_process() }.map_err(Finding::from);
                let results = isolated(SECONDS, || Ok(run()))?;
                Ok::<_, Error>(results.unwrap_or_else(|death| Err(Symptom::Crash.with(death))))
            })
            .collect(),
    }
}
