//! Many functions that may call each other: callees first, and on many threads if need be.

use super::function::{Job, Outcome, Worker};
use super::pipeline::{LIBRARY_CAPACITY, Pipeline};
use crate::calls::graph::{CallGraph, Places, places};
use crate::calls::library::Library;
use cranelift_codegen::FxHashSet;
use cranelift_codegen::ir::Function;
use cranelift_codegen::isa::TargetIsa;
use cranelift_sroa::calls::exposes_returns_twice;
use cranelift_sroa::{Callees, Pass};
use rayon::prelude::*;
use std::sync::Mutex;
use std::time::{Duration, Instant};

impl Pipeline {
    /// Runs the passes that come before Cranelift's on `funcs`, which must verify, and may call each other
    /// by their names. It gives an outcome for each, in their order, and works on this thread.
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
        if self.options.change_limit.is_some() || !self.uses_threads() {
            return self.prepare_batch(funcs, isa, callees);
        }
        let idle = Mutex::new(Vec::<Box<Worker>>::new());
        let idle = || idle.lock().expect("nothing panics with the lock");
        self.by_levels(funcs, callees, |pipeline, jobs, library| {
            let (facts, definitions) = (&pipeline.module, &pipeline.definitions);
            jobs.par_iter_mut().with_max_len(1).for_each(|job| {
                let mut worker = idle().pop().unwrap_or_default();
                job.run(&mut worker, isa, &definitions.with(callees), facts, library);
                idle().push(worker);
            });
        })
    }

    /// Has `run` do the jobs of each level of the call graph. A job sees only what earlier levels
    /// left in the library, so the order within a level cannot show.
    fn by_levels(
        &mut self,
        funcs: &mut [Function],
        callees: &dyn Callees,
        mut run: impl FnMut(&mut Self, &mut [&mut Job], Option<&Library>),
    ) -> Vec<Outcome> {
        let mut outcomes = vec![Outcome::default(); funcs.len()];
        for (func, outcome) in funcs.iter().zip(&mut outcomes) {
            outcome.is_dropped = self.module.inline_only.contains(&func.name);
        }
        if !self.sroa || funcs.is_empty() {
            return outcomes;
        }
        let start = Instant::now();
        if self.earlier.is_none() {
            self.definitions = Default::default();
        }
        self.definitions
            .learn(&Vec::from_iter(funcs.iter()), callees);
        self.definitions.learn_pointers(&self.module);
        let may_drop =
            self.module.exports.is_some() && !self.options.disabled.contains(Pass::DropUnreachable);
        let needs_graph = self.inline || may_drop || !self.module.inline_only.is_empty();
        let places = if needs_graph {
            places(funcs)
        } else {
            Places::default()
        };
        let graph = needs_graph.then(|| {
            CallGraph::new(
                &Vec::from_iter(funcs.iter()),
                &places,
                &self.module,
                may_drop,
                self.inline,
            )
        });
        if self.inline {
            tell_ambiguous_names(funcs, &places, &mut outcomes);
        }
        let mut library = self
            .earlier
            .as_mut()
            .map(std::mem::take)
            .unwrap_or_default();
        let is_reached = |index| graph.as_ref().is_none_or(|graph| graph.is_reached(index));
        let unambiguous = places
            .iter()
            .filter(|(_, place)| place.is_some_and(is_reached));
        (library.unfinished).extend(unambiguous.map(|(name, _)| name.clone()));
        let mut jobs = self.jobs(funcs, &mut outcomes, graph.as_ref(), callees);
        let levels =
            (graph.as_ref().filter(|_| self.inline)).map_or(vec![0; jobs.len()], CallGraph::levels);

        let mut order = Vec::from_iter(jobs.iter_mut().enumerate().filter(|it| is_reached(it.0)));
        order.sort_by_key(|&(index, _)| levels[index]);

        // Each job times itself.
        let mut in_jobs = Duration::ZERO;
        let mut run = |pipeline: &mut Self, jobs: &mut [&mut Job], library: &Library| {
            let (start, library) = (Instant::now(), pipeline.inline.then_some(library));
            run(pipeline, jobs, library);
            in_jobs += start.elapsed();
        };
        for level in order.chunk_by_mut(|a, b| levels[a.0] == levels[b.0]) {
            let mut jobs = Vec::from_iter(level.iter_mut().map(|(_, job)| &mut **job));
            run(self, &mut jobs, &library);
            for job in jobs {
                if let Some(entry) = job.entry.take()
                    && library.unfinished.remove(&job.func.name)
                {
                    library.insert(job.func.name.clone(), entry);
                }
            }
        }
        jobs.iter_mut()
            .filter(|job| job.is_inline_only)
            .for_each(Job::give_up);
        if may_drop {
            self.reclaim(&mut jobs, &mut library);
            self.drop_unreachable(&mut jobs, &places);
            let rest = jobs.iter_mut().filter(|job| job.rest.is_some());
            run(self, &mut Vec::from_iter(rest), &library);
        }
        if let Some(earlier) = &mut self.earlier {
            library.shrink_to(LIBRARY_CAPACITY);
            *earlier = library;
        } else {
            drop(library);
        }
        drop(jobs);
        outcomes[0].time += start.elapsed().saturating_sub(in_jobs);
        outcomes
    }

    fn jobs<'a>(
        &mut self,
        funcs: &'a mut [Function],
        outcomes: &'a mut [Outcome],
        graph: Option<&CallGraph>,
        callees: &dyn Callees,
    ) -> Vec<Job<'a>> {
        let hosts = graph.map(CallGraph::hosts).unwrap_or_default();
        let only_callers = Vec::from_iter(hosts.iter().map(|&it| Some(funcs[it?].name.clone())));
        let mut only_callers = only_callers.into_iter();
        let returns_once = !funcs
            .iter()
            .any(|func| exposes_returns_twice(func, callees));
        let job = |(index, (func, outcome))| {
            let mut job = self.job(func, outcome);
            job.options.indirect_calls_return_once |= returns_once;
            job.only_caller = only_callers.next().flatten();
            if let Some(graph) = graph {
                job.calls = (!self.has_later_batches()).then(|| graph.calls_of(index));
                job.may_be_dropped = graph.is_local(index) || job.is_inline_only;
            }
            job
        };
        funcs
            .iter_mut()
            .zip(outcomes)
            .enumerate()
            .map(job)
            .collect()
    }

    fn has_later_batches(&self) -> bool {
        self.earlier.is_some() && !self.is_last_batch
    }

    /// Gets back the functions that have moved into the library.
    fn reclaim(&self, jobs: &mut [Job], library: &mut Library) {
        for job in jobs.iter_mut().filter(|job| job.rest.is_some()) {
            let func = match self.has_later_batches() {
                true => library.function(&job.func.name).cloned(),
                false => library.take_function(&job.func.name),
            };
            if let Some(func) = func {
                *job.func = func;
            }
        }
    }

    /// The pass `drop-unreachable`. It is one change, since a dropped function may call another.
    fn drop_unreachable(&mut self, jobs: &mut [Job], places: &Places) {
        let funcs = Vec::from_iter(jobs.iter().map(|job| &*job.func));
        let graph = CallGraph::new(&funcs, places, &self.module, true, false);
        let dropped = Vec::from_iter(
            (0..funcs.len())
                .filter(|&index| !graph.is_reached(index) && !jobs[index].is_inline_only),
        );
        match (&mut self.options.change_limit, dropped.first()) {
            (Some(0), _) | (_, None) => return,
            (Some(limit), Some(&first)) => {
                *limit -= 1;
                (jobs[first].outcome.report.changes).push(Pass::DropUnreachable);
            }
            (None, _) => {}
        }
        dropped.into_iter().for_each(|index| jobs[index].give_up());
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
