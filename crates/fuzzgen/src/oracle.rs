//! Runs the pass on a case and checks all that it promises.

use crate::campaign::Tally;
use crate::case::Case;
use crate::data::place_data;
use crate::filetest::{driver, driver_results};
use crate::finding::{Finding, Symptom};
use crate::isolate::isolated;
use crate::model::Expected;
use crate::never_worse;
use crate::runtime::{DELIBERATE_TRAP, outside};
use crate::target::{Execution, Target};
use crate::traffic::Optimized;
use anyhow::{Result, bail};
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::data_value::DataValue;
use cranelift_codegen::ir::{Function, InstBuilder};
use cranelift_codegen::verify_function;
use cranelift_sroa::Callees;
use cranelift_sroa::Transform;
use cranelift_sroa_check::Checker;
use cranelift_sroa_check::reduce::instructions;
use cranelift_sroa_filetests::{Emulator, Executable, Program, Results, catch_panic, compile};
use cranelift_sroa_pipeline::{Outcome, Pipeline};
use region::Protection;
use std::{io, ptr, slice};

/// The time after which a run that should trap counts as a hang.
const TRAP_SECONDS: u32 = 10;

/// A few runs of each case.
const CHECK_EFFORT: f64 = 0.02;

pub(crate) type Verdict = Result<(), Finding>;

/// One form of a case's functions that must do what the model expects.
pub(crate) struct Version<'a> {
    pub case: &'a Case,
    pub functions: Vec<Function>,
    pub optimize: bool,
}

impl<'a> Version<'a> {
    fn stock(case: &'a Case, optimize: bool) -> Self {
        Self {
            case,
            functions: case.functions.clone(),
            optimize,
        }
    }
}

/// Checks each case without the pass, with it, and with it twice over.
pub(crate) fn check(cases: &[Case], target: &Target, tally: &mut Tally) -> Result<Vec<Verdict>> {
    let mut versions = Vec::new();
    let mut counts = Vec::new();
    for case in cases {
        counts.push(rewrite(case, target, tally).map(|rewritten| {
            let count = rewritten.len();
            versions.push(Version::stock(case, false));
            versions.extend(rewritten);
            count
        }));
    }
    let mut verdicts = run(versions, target)?.into_iter();
    let judge = |count: Result<usize, Finding>| {
        let own: Vec<Verdict> = verdicts.by_ref().take(1 + count?).collect();
        own[0].clone().map_err(Finding::in_stock)?;
        own.into_iter().collect()
    };
    Ok(counts.into_iter().map(judge).collect())
}

/// Checks a case with no pass at all, to tell whether a failure is ours.
pub(crate) fn check_stock(case: &Case, target: &Target) -> Result<Verdict> {
    if let Some(errors) = case
        .functions
        .iter()
        .find_map(|func| verify_function(func, target.isa(false)).err())
    {
        return Ok(Err(Symptom::InvalidInput.with(errors)));
    }
    let versions = [false, case.optimize].map(|optimize| Version::stock(case, optimize));
    let verdict: Verdict = run(versions.into(), target)?.into_iter().collect();
    Ok(verdict.map_err(Finding::in_stock))
}

/// The pass's output and, if that differs, its output for its own output.
fn rewrite<'a>(
    case: &'a Case,
    target: &Target,
    tally: &mut Tally,
) -> Result<Vec<Version<'a>>, Finding> {
    // One pipeline serves all three runs, so that stale working memory would show.
    let mut pipeline = Pipeline::new();
    let (first, outcomes) = run_pass(&mut pipeline, case, &case.functions, target)?;
    tally.record(&case.functions, &outcomes);
    inspect(case, &first, target)?;
    compare(case, &first, target)?;
    // A copy that is made in place changes the accesses, as it may.
    let moves_out = |outcome: &Outcome| outcome.report.stats.count(Transform::ForwardSource) > 0;
    if case.optimize && !outcomes.iter().any(moves_out) {
        compare_traffic(case, &first, target)?;
    }

    let in_second_run = |finding: Finding| {
        finding
            .symptom
            .with(format!("on its own output: {}", finding.detail))
    };
    let (second, _) = run_pass(&mut pipeline, case, &first, target).map_err(in_second_run)?;
    let (again, _) = run_pass(&mut pipeline, case, &case.functions, target)?;
    if again != first {
        return Err(Symptom::Nondeterministic.with("the functions are not equal"));
    }

    let version = |functions, optimize| Version {
        case,
        functions,
        optimize,
    };
    if second == first {
        return Ok(vec![version(first, case.optimize)]);
    }
    verify(&second, target).map_err(in_second_run)?;
    Ok(vec![version(first, case.optimize), version(second, false)])
}

fn run_pass(
    pipeline: &mut Pipeline,
    case: &Case,
    input: &[Function],
    target: &Target,
) -> Result<(Vec<Function>, Vec<Outcome>), Finding> {
    pipeline.options = case.options.clone();
    pipeline.inline = case.inline;
    pipeline.module = case.facts.clone();
    let callees: &dyn Callees = if case.summaries { &target.runtime } else { &() };
    let mut functions = input.to_vec();
    let outcomes =
        catch_panic(|| pipeline.prepare_batch(&mut functions, target.isa(case.optimize), callees));
    let outcomes = outcomes.map_err(|panic| Symptom::Panic.with(panic))?;
    for ((func, outcome), input) in functions.iter_mut().zip(&outcomes).zip(input) {
        // Another unit has the code of a body for inlining only, and of all that it calls.
        match (outcome.is_dropped, case.facts.inline_only.is_empty()) {
            (true, true) => make_trap(func),
            (true, false) => *func = input.clone(),
            (false, _) => {}
        }
    }
    Ok((functions, outcomes))
}

/// A dropped function keeps its place in the module, and a call of it shows.
fn make_trap(func: &mut Function) {
    let entry = func.layout.entry_block().expect("it has a body");
    func.layout.clear();
    func.layout.append_block(entry);
    let mut pos = FuncCursor::new(func).at_bottom(entry);
    pos.ins().trap(DELIBERATE_TRAP);
}

/// `functions`, which are some form of those of `case`, with their data and their helpers.
fn link(case: &Case, functions: &[Function], target: &Target) -> Vec<Function> {
    let placed = place_data(functions, &case.facts, target.isa(false));
    target.runtime.link(placed)
}

/// The checks on the pass's output that need no run.
pub(crate) fn inspect(case: &Case, output: &[Function], target: &Target) -> Verdict {
    verify(output, target)?;
    check_slots(case, output)?;
    never_worse::check(case, output, target)?;
    check_traps(case, output)
}

/// The checker tries other inputs than the case's, and sees more than the outcome.
fn compare(case: &Case, output: &[Function], target: &Target) -> Verdict {
    let [before, after] = [&case.functions, output].map(|own| link(case, own, target));
    let mut options = cranelift_sroa_check::Options::default();
    options.effort = CHECK_EFFORT;
    let report = Checker::new(&before, &after, target.isa(false), &options).check(0);
    let difference = report.differences.first();
    difference.map_or(Ok(()), |found| Err(Symptom::Difference.with(found)))
}

fn compare_traffic(case: &Case, output: &[Function], target: &Target) -> Verdict {
    let stock =
        Optimized::new(&link(case, &case.functions, target), target).map_err(Finding::in_stock)?;
    let ours = Optimized::new(&link(case, output, target), target)?;
    case.inputs.iter().try_for_each(|input| {
        match [&stock, &ours].map(|it| it.run(target, outside::SIZE, input)) {
            [Some(stock), Some(ours)] => ours.keeps(&stock),
            _ => Ok(()),
        }
    })
}

pub(crate) fn verify(functions: &[Function], target: &Target) -> Verdict {
    functions.iter().try_for_each(|func| {
        let verified = catch_panic(|| Ok(verify_function(func, target.isa(false))?)).flatten();
        verified.map_err(|errors| Symptom::InvalidOutput.with(format!("{}: {errors}", func.name)))
    })
}

/// Slots keep their numbers, and those that are pinned or keyed keep their size and alignment.
fn check_slots(case: &Case, output: &[Function]) -> Verdict {
    for (before, after) in case.functions.iter().zip(output) {
        for (slot, data) in &before.sized_stack_slots {
            let must_stay = data.key.is_some() || case.options.pinned.contains(&slot);
            let is_right = |now: &cranelift_codegen::ir::StackSlotData| {
                !must_stay
                    || (now.size, now.key) == (data.size, data.key)
                        && now.align_shift >= data.align_shift
            };
            if !after.sized_stack_slots.get(slot).is_some_and(is_right) {
                return Err(Symptom::TouchedSlot.with(format!("{slot} of {}", before.name)));
            }
        }
    }
    Ok(())
}

/// The trap codes of the accesses to outside memory that a run made must remain.
fn check_traps(case: &Case, output: &[Function]) -> Verdict {
    let mut lost: Vec<_> = case
        .expected
        .iter()
        .flat_map(|run| &run.trap_codes)
        .collect();
    for func in output {
        for inst in instructions(func) {
            if let Some(code) = func.dfg.insts[inst].memflags_trap_code(&func.dfg) {
                lost.retain(|&&other| other != code);
            }
        }
    }
    match lost.first() {
        Some(code) => Err(Symptom::LostTrap.with(format!("none is left with the code `{code}`"))),
        None => Ok(()),
    }
}

pub(crate) fn run(versions: Vec<Version>, target: &Target) -> Result<Vec<Verdict>> {
    Ok(match &target.execution {
        Execution::Emulated(emulator) => run_emulated(versions, target, emulator)?,
        Execution::InProcess => {
            let mut memory = Guarded::new()?;
            let run = |version| run_in_process(version, target, memory.bytes());
            versions.into_iter().map(run).collect()
        }
        Execution::CompileOnly => {
            let compile =
                |version: Version| compile_all(version.functions, target, version.optimize);
            versions.into_iter().map(compile).collect()
        }
    })
}

pub(crate) fn compile_all(functions: Vec<Function>, target: &Target, optimize: bool) -> Verdict {
    for func in functions {
        let compiled = catch_panic(|| compile(func, target.isa(optimize))).flatten();
        compiled.map_err(|error| Symptom::DoesNotCompile.with(error))?;
    }
    Ok(())
}

/// The outside memory, with a guard page right after it. A child process shares it.
struct Guarded(*mut u8);

impl Guarded {
    fn new() -> Result<Self> {
        let page = region::page::size();
        let access = libc::PROT_READ | libc::PROT_WRITE;
        let kind = libc::MAP_SHARED | libc::MAP_ANONYMOUS;
        // SAFETY: this asks for new pages, anywhere.
        let pages = unsafe { libc::mmap(ptr::null_mut(), 2 * page, access, kind, -1, 0) };
        if pages == libc::MAP_FAILED {
            return Err(io::Error::last_os_error().into());
        }
        let this = Self(pages.cast());
        // SAFETY: nothing refers to the second page.
        unsafe { region::protect(this.0.add(page), page, Protection::NONE)? };
        Ok(this)
    }

    fn bytes(&mut self) -> &mut [u8] {
        let page = region::page::size();
        // SAFETY: the first page is ours to read and write.
        let first = unsafe { slice::from_raw_parts_mut(self.0, page) };
        &mut first[page - outside::SIZE as usize..]
    }
}

impl Drop for Guarded {
    fn drop(&mut self) {
        // SAFETY: the pages are ours, and no longer borrowed.
        unsafe { libc::munmap(self.0.cast(), 2 * region::page::size()) };
    }
}

fn run_in_process(version: Version, target: &Target, memory: &mut [u8]) -> Verdict {
    let functions = link(version.case, &version.functions, target);
    let executable = Executable::new(functions, target.isa(version.optimize), &[]);
    let mut executable = executable.map_err(|error| Symptom::DoesNotCompile.with(error))?;
    let initial: Vec<u8> = (0..outside::SIZE).map(outside::initial).collect();
    for (&[a, b], expected) in version.case.inputs.iter().zip(&version.case.expected) {
        memory.copy_from_slice(&initial);
        let address = memory.as_mut_ptr().expose_provenance() as u64;
        let args = [address, a, b].map(|arg| DataValue::I64(arg.cast_signed()));
        // SAFETY: the model has run this input within bounds, and the process is expendable.
        let mut call = || unsafe { executable.call(0, &args) };
        let result = match expected.result {
            Some(_) => call().map(|results| match results[0] {
                DataValue::I64(result) => Some(result.cast_unsigned()),
                _ => None,
            }),
            None => traps(call).map(|traps| (!traps).then_some(0)),
        };
        let result = result.map_err(|error| Symptom::Crash.with(error))?;
        if let Some(difference) = difference(expected, result, memory) {
            return Err(Symptom::WrongOutcome.with(format!("for ({a:#x}, {b:#x}), {difference}")));
        }
    }
    Ok(())
}

/// Whether `call` traps. That ends a process, unless it is on Pulley.
fn traps<T>(call: impl FnOnce() -> Result<T>) -> Result<bool> {
    match isolated(TRAP_SECONDS, || Ok(call().is_err()))? {
        Ok(is_error) => Ok(is_error),
        Err(death) if death.contains("SIGILL") || death.contains("SIGTRAP") => Ok(true),
        Err(death) => bail!(death),
    }
}

/// `result` is `None` after a trap.
fn difference(expected: &Expected, result: Option<u64>, memory: &[u8]) -> Option<String> {
    match (result, expected.result) {
        (Some(_), None) => return Some("it does not trap".to_owned()),
        (Some(result), Some(expected)) if result != expected => {
            return Some(format!("the result is {result:#x} and not {expected:#x}"));
        }
        _ => {}
    }
    (expected.memory.iter().zip(memory).enumerate()).find_map(|(offset, (expected, &actual))| {
        let expected = expected.filter(|&expected| expected != actual)?;
        Some(format!(
            "byte {offset} of the outside memory is {actual:#x} and not {expected:#x}"
        ))
    })
}

fn run_emulated(
    versions: Vec<Version>,
    target: &Target,
    emulator: &Emulator,
) -> Result<Vec<Verdict>> {
    let cases: Vec<&Case> = versions.iter().map(|version| version.case).collect();
    let programs = versions.into_iter().map(
        |Version {
             case,
             functions,
             optimize,
         }| {
            let mut functions = link(case, &functions, target);
            functions.push(driver(case, target));
            let call = |input: &[u64; 2]| {
                (
                    functions.len() - 1,
                    input.map(|n| DataValue::I64(n.cast_signed())).into(),
                )
            };
            Program {
                calls: case.inputs.iter().map(call).collect(),
                functions,
                isa: target.isa(optimize),
            }
        },
    );
    let results = emulator.run(&target.stock, programs.collect())?;
    let judge = |(case, results): (&Case, Results)| {
        let expected: Vec<u128> = driver_results(case)
            .flatten()
            .flatten()
            .map(u128::from)
            .collect();
        let results = results?;
        match results == expected {
            true => Ok(()),
            false => Err(Symptom::WrongOutcome.with(format!("{results:x?} and not {expected:x?}"))),
        }
    };
    Ok(cases.into_iter().zip(results).map(judge).collect())
}
