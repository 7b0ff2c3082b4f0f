//! Many functions that may call each other: callees first, and on many threads if need be.

use super::function::{Job, Outcome};
use super::pipeline::{LIBRARY_CAPACITY, Pipeline};
use crate::calls::graph::{CallGraph, Places, places};
use crate::calls::library::Library;
use cranelift_codegen::FxHashSet;
use cranelift_codegen::ir::Function;
use cranelift_codegen::isa::TargetIsa;
use cranelift_sroa::calls::exposes_returns_twice;
use cranelift_sroa::{Callees, Pass, Sroa};
use rayon::prelude::*;
use std::sync::Mutex;
use std::time::Instant;

impl Pipeline {
    /// As [`Pipeline::prepare`], for functions that may call each other by their names. It gives an
    /// outcome for each, in their order, and works on this thread.
    pub fn prepare_batch(
        &mut self,
        funcs: &mut [Function],
        isa: &dyn TargetIsa,
        callees: &dyn Callees,
    ) -> Vec<Outcome> {
        self.by_levels(funcs, callees, |pipeline, jobs, library| {
            for job in jobs {
                pipeline.run(job, isa, callees, library);
            }
        })
    }

    /// As [`Pipeline::prepare_batch`], on all threads of the current `rayon` pool. The result is the
    /// same on any number of them.
    pub fn prepare_module(
        &mut self,
        funcs: &mut [Function],
        isa: &dyn TargetIsa,
        callees: &(dyn Callees + Sync),
    ) -> Vec<Outcome> {
        // Changes can only be counted in one order.
        if self.options.change_limit.is_some() {
            return self.prepare_batch(funcs, isa, callees);
        }
        let idle = Mutex::new(Vec::<Box<Sroa>>::new());
        let idle = || idle.lock().expect("nothing panics with the lock");
        self.by_levels(funcs, callees, |pipeline, jobs, library| {
            let facts = &pipeline.module;
            jobs.par_iter_mut().with_max_len(1).for_each(|job| {
                let mut sroa = idle().pop().unwrap_or_default();
                job.run(&mut sroa, isa, callees, facts, library);
                idle().push(sroa);
            });
        })
    }

    /// Has `run` do the jobs of each level of the call graph. A job sees only what earlier levels
    /// left in the library, so the order within a level cannot show.
    fn by_levels(
        &mut self,
        funcs: &mut [Function],
        callees: &dyn Callees,
        mut run: impl FnMut(&mut Self, &mut [Job], Option<&Library>),
    ) -> Vec<Outcome> {
        let mut outcomes = vec![Outcome::default(); funcs.len()];
        if !self.sroa || funcs.is_empty() {
            return outcomes;
        }
        let start = Instant::now();
        let mut library = self
            .earlier
            .as_mut()
            .map(std::mem::take)
            .unwrap_or_default();
        let may_drop =
            self.module.exports.is_some() && !self.options.disabled.contains(Pass::DropUnreachable);
        let places = if self.inline || may_drop {
            places(funcs)
        } else {
            Places::default()
        };
        let graph = (self.inline || may_drop)
            .then(|| CallGraph::new(funcs, &places, &self.module, may_drop));
        let levels = graph
            .as_ref()
            .filter(|_| self.inline)
            .map_or(vec![0; funcs.len()], CallGraph::levels);
        library.unfinished.extend(
            places
                .iter()
                .filter_map(|(name, place)| place.map(|_| name.clone())),
        );
        let hosts = graph.as_ref().map(CallGraph::hosts);
        let only_caller = |index: usize| Some(funcs[hosts.as_ref()?[index]?].name.clone());
        let only_callers: Vec<_> = (0..funcs.len()).map(only_caller).collect();
        let returns_once = !funcs
            .iter()
            .any(|func| exposes_returns_twice(func, callees));

        let mut jobs = Vec::new();
        for (index, (func, only_caller)) in funcs.iter_mut().zip(only_callers).enumerate() {
            let mut job = self.job(func);
            job.options.indirect_calls_return_once |= returns_once;
            job.only_caller = only_caller;
            job.calls = graph
                .as_ref()
                .filter(|_| self.earlier.is_none())
                .map(|graph| graph.calls_of(index));
            if graph.as_ref().is_none_or(|graph| graph.is_reached(index)) {
                jobs.push((index, job));
            }
        }
        jobs.sort_by_key(|&(index, _)| levels[index]);
        let (order, mut jobs): (Vec<_>, Vec<_>) = jobs.into_iter().unzip();
        let mut shared_time = start.elapsed();

        let mut rest = &mut jobs[..];
        for level in order.chunk_by(|&a, &b| levels[a] == levels[b]) {
            let jobs = rest
                .split_off_mut(..level.len())
                .expect("there is a job for each function");
            run(self, jobs, self.inline.then_some(&library));
            for (job, &index) in jobs.iter_mut().zip(level) {
                if let Some(entry) = job.entry.take()
                    && library.unfinished.remove(&job.func.name)
                {
                    library.insert(job.func.name.clone(), entry);
                }
                outcomes[index] = std::mem::take(&mut job.outcome);
            }
        }
        if let Some(earlier) = &mut self.earlier {
            library.shrink_to(LIBRARY_CAPACITY);
            *earlier = library;
        }
        let start = Instant::now();
        if self.inline {
            tell_ambiguous_names(funcs, &places, &mut outcomes);
        }
        if may_drop {
            self.drop_unreachable(funcs, &places, &mut outcomes);
        }
        shared_time += start.elapsed();
        outcomes[0].time += shared_time;
        outcomes
    }

    /// The pass `drop-unreachable`. It is one change, since a dropped function may call another.
    fn drop_unreachable(&mut self, funcs: &[Function], places: &Places, outcomes: &mut [Outcome]) {
        let graph = CallGraph::new(funcs, places, &self.module, true);
        let dropped = || (0..funcs.len()).filter(|&index| !graph.is_reached(index));
        match (&mut self.options.change_limit, dropped().next()) {
            (Some(0), _) | (_, None) => return,
            (Some(limit), Some(first)) => {
                *limit -= 1;
                outcomes[first].report.changes.push(Pass::DropUnreachable);
            }
            (None, _) => {}
        }
        for index in dropped() {
            let Outcome {
                report, is_dropped, ..
            } = &mut outcomes[index];
            (
                report.stats.slots_after,
                report.stats.bytes_after,
                *is_dropped,
            ) = (0, 0, true);
        }
    }
}

fn tell_ambiguous_names(funcs: &[Function], places: &Places, outcomes: &mut [Outcome]) {
    for (func, outcome) in funcs.iter().zip(&mut *outcomes) {
        outcome.is_ambiguous = places[&func.name].is_none();
    }
    let mut told = FxHashSet::default();
    for func in funcs {
        if places[&func.name].is_none() && told.insert(&func.name) {
            let name = &func.name;
            log::error!(
                "several functions are named {name}, so none of them is inlined: set each `Function::name` to what its callers call it"
            );
        }
    }
}
