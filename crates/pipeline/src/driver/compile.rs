//! Cranelift's passes after ours, and the way back to the input if they fail on our output.
//!
//! A slot may have hidden a fault of Cranelift that no workaround knows of. What compiles on stock
//! Cranelift must compile with us, so wherever we drive compilation, we keep the input.

use super::function::Outcome;
use super::pipeline::Pipeline;
use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::ir::{Function, UserFuncName};
use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::{CodegenError, CodegenResult, Context};
use cranelift_sroa::Callees;
use rayon::prelude::*;
use std::cmp::Reverse;
use std::fmt::Display;
use std::panic::{self, AssertUnwindSafe};

/// What became of one function of [`Pipeline::compile_module`].
#[derive(Debug)]
#[non_exhaustive]
pub struct Compilation<T, E> {
    /// What our passes did.
    pub outcome: Outcome,
    /// What compiling it gave, or `None` if it was dropped.
    pub result: Option<Result<T, E>>,
}

impl Pipeline {
    /// Runs every pass short of lowering, as `Context::optimize` does.
    pub fn optimize(&mut self, ctx: &mut Context, isa: &dyn TargetIsa) -> CodegenResult<Outcome> {
        self.prepare_and(ctx, isa, |ctx| {
            ctx.optimize(isa, &mut ControlPlane::default())
        })
    }

    /// Compiles `ctx.func`. The code is then in `ctx.compiled_code()`.
    pub fn compile(&mut self, ctx: &mut Context, isa: &dyn TargetIsa) -> CodegenResult<Outcome> {
        self.prepare_and(ctx, isa, |ctx| {
            let compiled = ctx.compile(isa, &mut ControlPlane::default());
            compiled.map(drop).map_err(|error| error.inner)
        })
    }

    fn prepare_and(
        &mut self,
        ctx: &mut Context,
        isa: &dyn TargetIsa,
        finish: impl FnMut(&mut Context) -> CodegenResult<()>,
    ) -> CodegenResult<Outcome> {
        ctx.verify_if(isa)?;
        let prepared = self.prepare_with_fallback(&mut ctx.func, |pipeline, func| {
            pipeline.prepare(func, isa, &())
        });
        let (outcome, result) = prepared.compile(ctx, finish);
        log_fallback(&ctx.func.name, &outcome);
        result.map(|()| outcome)
    }

    /// Has `prepare` run our passes on `func`, and keeps the input if that may be needed.
    pub(crate) fn prepare_with_fallback(
        &mut self,
        func: &mut Function,
        prepare: impl FnOnce(&mut Self, &mut Function) -> Outcome,
    ) -> Prepared<Function> {
        let input = self.needs_input(func).then(|| func.clone());
        let outcome = self.survive(input.is_some(), |pipeline| prepare(pipeline, func));
        Prepared { input, outcome }
    }

    /// Runs our passes on copies of `funcs` as [`Pipeline::prepare_module`] does, and then has
    /// `compile` work on each, with its index, on all threads. The functions must verify.
    ///
    /// `compile` may be called for a function more than once; the last result counts.
    pub fn compile_module<T: Send, E: Send + Display + From<CodegenError>>(
        &mut self,
        funcs: &[Function],
        isa: &dyn TargetIsa,
        callees: &(dyn Callees + Sync),
        compile: impl Fn(usize, &mut Context) -> Result<T, E> + Sync,
    ) -> Vec<Compilation<T, E>> {
        let options = self.options.clone();
        let mut all = self.compile_round(funcs, &[], isa, callees, &compile);
        let has_failed = |it: &Compilation<T, E>| {
            it.outcome.fallback.is_some() || matches!(it.result, Some(Err(_)))
        };
        let failed = Vec::from_iter((0..all.len()).filter(|&index| has_failed(&all[index])));
        // The others count on what the passes made of these, and the input may call a function that
        // is gone. So all start again, with no such ties.
        if !failed.is_empty() && self.sroa && (self.inline || self.module.exports.is_some()) {
            self.options = options;
            self.forget_earlier_batches();
            let exports = self.module.exports.take();
            all = self.compile_round(funcs, &failed, isa, callees, &compile);
            self.module.exports = exports;
        }
        for (func, compilation) in funcs.iter().zip(&all) {
            log_fallback(&func.name, &compilation.outcome);
        }
        all
    }

    /// No caller learns anything of the `hidden` functions.
    fn compile_round<T: Send, E: Send + Display + From<CodegenError>>(
        &mut self,
        inputs: &[Function],
        hidden: &[usize],
        isa: &dyn TargetIsa,
        callees: &(dyn Callees + Sync),
        compile: &(impl Fn(usize, &mut Context) -> Result<T, E> + Sync),
    ) -> Vec<Compilation<T, E>> {
        let mut funcs: Vec<Function> = match self.uses_threads() {
            true => inputs.par_iter().cloned().collect(),
            false => inputs.to_vec(),
        };
        for &index in hidden {
            let name = unknown_name(index as u32);
            let pins = self.pins.get(&funcs[index].name).cloned();
            self.pins.insert(name.clone(), pins.unwrap_or_default());
            let own = self.as_defined.get(&funcs[index].name).cloned();
            self.as_defined.extend(own.map(|own| (name.clone(), own)));
            funcs[index].name = name;
        }
        let falls_back = self.falls_back();
        let outcomes = self.survive(falls_back, |pipeline| {
            pipeline.prepare_module(&mut funcs, isa, callees)
        });
        let outcomes = match outcomes {
            Ok(outcomes) => outcomes.into_iter().map(Ok).collect(),
            Err(panic) => vec![Err(panic); inputs.len()],
        };

        let inline_only = &self.module.inline_only;
        let compile_one =
            |ctx: &mut Context, (index, (func, outcome)): (usize, (_, Result<Outcome, _>))| {
                let (outcome, result) = match outcome {
                    Ok(outcome) if outcome.is_dropped => (outcome, None),
                    Err(_) if inline_only.contains(&inputs[index].name) => (
                        Outcome {
                            is_dropped: true,
                            ..Outcome::default()
                        },
                        None,
                    ),
                    _ => {
                        ctx.clear();
                        ctx.func = func;
                        ctx.func.name = inputs[index].name.clone();
                        let input = falls_back.then_some(&inputs[index]);
                        let prepared = Prepared { input, outcome };
                        let (outcome, result) = prepared.compile(ctx, |ctx| compile(index, ctx));
                        (outcome, Some(result))
                    }
                };
                Compilation { outcome, result }
            };
        let jobs = funcs.into_iter().zip(outcomes).enumerate();
        if !self.uses_threads() {
            let mut ctx = Context::new();
            return jobs.map(|job| compile_one(&mut ctx, job)).collect();
        }
        // With the largest first, no thread is left with a long function at the end.
        let mut jobs = Vec::from_iter(jobs);
        jobs.sort_by_cached_key(|(_, (func, _))| Reverse(func.dfg.num_insts()));
        let jobs = jobs.into_iter().par_bridge();
        let mut all: Vec<_> = jobs
            .map_init(Context::new, |ctx, job| (job.0, compile_one(ctx, job)))
            .collect();
        all.sort_by_cached_key(|&(index, _)| index);
        all.into_iter()
            .map(|(_, compilation)| compilation)
            .collect()
    }

    /// Whoever verifies after each pass wants to see the error.
    fn falls_back(&self) -> bool {
        self.sroa && self.fall_back && !self.options.verify_each
    }

    fn needs_input(&self, func: &Function) -> bool {
        self.falls_back() && (self.inline || !func.sized_stack_slots.is_empty())
    }

    /// Runs our passes, and turns a panic of theirs into its message if there is a way back.
    fn survive<T>(
        &mut self,
        has_input: bool,
        passes: impl FnOnce(&mut Self) -> T,
    ) -> Result<T, String> {
        if !has_input {
            return Ok(passes(self));
        }
        catch(|| passes(self)).inspect_err(|_| self.worker = Default::default())
    }

    pub(crate) fn forget_earlier_batches(&mut self) {
        if let Some(earlier) = &mut self.earlier {
            *earlier = Default::default();
        }
    }
}

/// A name by which no function of a module refers to another.
pub fn unknown_name(index: u32) -> UserFuncName {
    UserFuncName::user(u32::MAX, index)
}

/// A function after our passes.
pub struct Prepared<F> {
    /// As it was before them, if it is to be tried in case of a failure.
    input: Option<F>,
    /// Or the message of their panic.
    outcome: Result<Outcome, String>,
}

impl<F: std::borrow::Borrow<Function>> Prepared<F> {
    /// Calls `compile` on our output, which is in `ctx`, and then on the input if that fails or
    /// panics. So an error or a panic that gets out is the one of stock Cranelift.
    pub fn compile<T, E: Display + From<CodegenError>>(
        self,
        ctx: &mut Context,
        mut compile: impl FnMut(&mut Context) -> Result<T, E>,
    ) -> (Outcome, Result<T, E>) {
        // Cranelift verifies against these if the embedder has computed them.
        ctx.cfg.clear();
        ctx.domtree.clear();
        ctx.loop_analysis.clear();
        let Some(input) = self.input else {
            let outcome = self.outcome.unwrap_or_default();
            let result = match &outcome.report.broken_by {
                Some((_, errors)) => Err(CodegenError::Verifier(errors.clone()).into()),
                None => compile(ctx),
            };
            return (outcome, result);
        };
        let (ours, cause) = match self.outcome {
            Ok(outcome) => match catch(|| compile(ctx)) {
                Ok(Ok(compiled)) => return (outcome, Ok(compiled)),
                Ok(Err(error)) => (outcome, error.to_string()),
                Err(panic) => (outcome, panic),
            },
            Err(panic) => (Outcome::default(), panic),
        };

        let want_disasm = ctx.want_disasm;
        *ctx = Context::for_function(input.borrow().clone());
        ctx.want_disasm = want_disasm;
        let result = compile(ctx);
        let mut outcome = Outcome {
            time: ours.time,
            fallback: result.is_ok().then_some(cause),
            ..Outcome::default()
        };
        let (stats, before) = (&mut outcome.report.stats, ours.report.stats);
        (stats.slots_before, stats.slots_after) = (before.slots_before, before.slots_before);
        (stats.bytes_before, stats.bytes_after) = (before.bytes_before, before.bytes_before);
        stats.fallbacks = result.is_ok().into();
        (outcome, result)
    }
}

pub fn log_fallback(name: &dyn Display, outcome: &Outcome) {
    if let Some(cause) = &outcome.fallback {
        log::warn!("{name} is compiled without SROA, whose output failed: {cause}");
    }
}

fn catch<T>(work: impl FnOnce() -> T) -> Result<T, String> {
    panic::catch_unwind(AssertUnwindSafe(work)).map_err(|payload| {
        let literal = payload.downcast_ref::<&str>().copied();
        let message = literal.or(payload.downcast_ref::<String>().map(String::as_str));
        format!("a panic: {}", message.unwrap_or("no message"))
    })
}
