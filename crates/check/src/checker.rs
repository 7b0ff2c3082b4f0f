//! Comparing each function of two programs.

use crate::machine::{Fault, Layout, Limits, Machine, Program, Site, Stop, Symbols, mix, symbol};
use crate::options::Options;
use crate::report::{Difference, Place, Report};
use crate::steer::Steering;
use crate::world::{Facts, Mismatch, Recorder, Replayer, Tape};
use cranelift_codegen::ir::Function;
use cranelift_codegen::isa::TargetIsa;
use fastrand::Rng;
use rayon::prelude::*;
use rustc_hash::FxHashMap;
use std::collections::BTreeSet;
use std::sync::Arc;

/// The deepest nest of calls that is executed.
const MAX_DEPTH: usize = 40;

/// The longest run, at an effort of 1.
const MAX_STEPS: u64 = 1 << 20;

/// What a run costs beside its steps, in steps.
const RUN_COST: u64 = 100;

/// Compares functions before and after a rewrite.
pub struct Checker<'a> {
    before: Program<'a>,
    after: Program<'a>,
    /// The index after of each function before.
    partners: Vec<Option<usize>>,
    facts: Facts,
    options: &'a Options,
}

impl<'a> Checker<'a> {
    /// All functions must verify for `isa`. They are paired by name, and in order where several
    /// have one name.
    pub fn new(
        before: &'a [Function],
        after: &'a [Function],
        isa: &dyn TargetIsa,
        options: &'a Options,
    ) -> Self {
        let mut symbols = Symbols::new(Layout::of(isa), before.iter().chain(after));
        let facts = Facts::link(options, before, &mut symbols);
        let symbols = Arc::new(symbols);
        let mut namesakes = FxHashMap::<_, Vec<usize>>::default();
        for (index, func) in after.iter().enumerate().rev() {
            namesakes.entry(&func.name).or_default().push(index);
        }
        let partner = |func: &Function| namesakes.get_mut(&func.name)?.pop();
        Self {
            partners: before.iter().map(partner).collect(),
            before: Program::new(before, symbols.clone()),
            after: Program::new(after, symbols),
            facts,
            options,
        }
    }

    /// Checks every function, on all cores.
    pub fn check_all(&self) -> Report {
        self.check_each(&Vec::from_iter(0..self.partners.len()), || ())
    }

    /// Checks the functions at `indices` on all cores, and calls `progress` after each.
    pub fn check_each(&self, indices: &[usize], progress: impl Fn() + Sync) -> Report {
        let reports = indices
            .par_iter()
            .with_max_len(1)
            .map(|&index| self.check(index));
        let reports: Vec<Report> = reports.inspect(|_| progress()).collect();
        let mut report = reports.into_iter().fold(Report::default(), Report::merge);
        let chosen: BTreeSet<&usize> = indices.iter().collect();
        report.reached.retain(|(index, _)| chosen.contains(index));
        report
    }

    /// Checks the function at `index` of those before.
    pub fn check(&self, index: usize) -> Report {
        self.check_from(index, &[])
    }

    /// As [`Checker::check`], and tries the `input` of an earlier [`Difference`] first.
    pub fn check_from(&self, index: usize, input: &[u8]) -> Report {
        let func = self.before.functions[index];
        let mut report = Report {
            blocks: func.layout.blocks().count(),
            ..Report::default()
        };
        let keeps_signature =
            |&after: &usize| self.after.functions[after].signature == func.signature;
        let is_local = |exports: &BTreeSet<String>| !exports.contains(&symbol(&func.name));
        match self.partners[index].filter(keeps_signature) {
            Some(partner) => self.explore(index, partner, input, &mut report),
            None if self.options.exports.as_ref().is_some_and(is_local) => report.changed = 1,
            None => report.differences.push(Difference {
                function: index,
                call: func.name.to_string(),
                message: "has no function of this name and signature".to_owned(),
                events: 0,
                places: None,
                input: Vec::new(),
            }),
        }
        report.functions = 1 - report.changed;
        report.compared = usize::from(report.runs.whole + report.runs.partial > 0);
        report
    }

    fn explore(&self, index: usize, partner: usize, input: &[u8], report: &mut Report) {
        let func = self.before.functions[index];
        let name = symbol(&func.name);
        let seed = (name.bytes()).fold(self.options.seed, |seed, byte| mix(seed ^ u64::from(byte)));
        let mut rng = Rng::with_seed(seed);
        let tape = Tape::new(self.before.symbols.layout, rng.fork());
        let mut recorder = Recorder::new(&self.before, &self.facts, tape);
        let mut steering = Steering::new(index, rng.fork());
        let mut first = Machine::new(&self.before, true);
        let mut second = Machine::new(&self.after, false);

        let size = func.dfg.num_insts() as u64;
        let scale = |count: u64| (count as f64 * self.options.effort) as u64;
        let (mut budget, enough_runs) = (scale(100_000 + 1500 * size), scale(48));
        let mut limits = Limits {
            // An input that has failed before may have taken long.
            steps: if input.is_empty() {
                3000 + 4 * size
            } else {
                MAX_STEPS
            },
            depth: MAX_DEPTH,
        };
        let (mut spent, mut prefix) = (0, input.to_vec());
        loop {
            first.reset(limits, 0);
            let stop =
                (recorder.run(&mut first, index, prefix, self.options.rewritten_apart)).err();
            count(report, &recorder, first.site, stop.as_ref());
            if !recorder.trace.events.is_empty() {
                self.note_reached(&mut recorder, stop.is_none(), report);
                if let Err(mismatch) = self.replay(&recorder, &first, &mut second, partner) {
                    return report
                        .differences
                        .push(self.describe(index, &recorder, mismatch));
                }
            }

            spent += RUN_COST + first.steps.min(limits.steps) + recorder.tape.position as u64 / 2;
            if stop.is_none() && report.runs.whole == 1 {
                budget = budget.max(spent + scale(12 * first.steps));
            }
            if limits.steps == MAX_STEPS && !input.is_empty() {
                limits.steps = 3000 + 4 * size + first.steps.min(scale(MAX_STEPS));
            }
            // A function that needs long runs gets them, once short ones have led nowhere.
            let is_stuck = report.runs.whole == 0 && matches!(stop, Some(Stop::Limit));
            if is_stuck
                && report.runs.endless.is_multiple_of(3)
                && limits.steps < scale(MAX_STEPS) / 4
            {
                limits.steps *= 4;
                budget = budget.max(spent + 3 * limits.steps);
            }
            let is_covered = recorder.coverage.edges[index]
                .iter()
                .all(|edge| edge.is_reached);
            if spent >= budget || is_covered && report.runs.whole >= enough_runs {
                return;
            }
            let (input, coverage) = (&recorder.tape.bytes, &mut recorder.coverage);
            steering.learn(input, coverage, stop.as_ref(), first.culprit);
            prefix = steering.next(coverage);
        }
    }

    fn replay(
        &self,
        recorder: &Recorder,
        first: &Machine,
        second: &mut Machine,
        partner: usize,
    ) -> Result<(), Mismatch> {
        let limits = Limits {
            steps: 100_000 + 32 * first.steps.min(1 << 22),
            depth: 2 * MAX_DEPTH,
        };
        second.reset(limits, mix(first.steps ^ recorder.tape.rng.get_seed()));
        second.trusts_frame = first.trusts_frame;
        let (trace, symbols) = (&recorder.trace, &self.before.symbols);
        let hides_callees = recorder.hides_callees;
        Replayer::new(trace, &first.stack, &self.facts, symbols, hides_callees).run(second, partner)
    }

    /// Counts what the run went through before its last event that is compared.
    fn note_reached(&self, recorder: &mut Recorder, is_whole: bool, report: &mut Report) {
        let (events, coverage) = (recorder.trace.events.len(), &mut recorder.coverage);
        report.runs.partial += u64::from(!is_whole);
        for &(function, _) in coverage.calls.iter().filter(|call| call.1 < events) {
            let entry = self.before.functions[function].layout.entry_block();
            report.reached.extend(entry.map(|entry| (function, entry)));
        }
        for visit in coverage.visits.iter().filter(|visit| visit.events < events) {
            let (function, edge) = (visit.branch.function, visit.branch.taken as usize);
            if !std::mem::replace(&mut coverage.edges[function][edge].is_reached, true) {
                report
                    .reached
                    .insert((function, self.before.target(function, edge)));
            }
        }
    }

    fn describe(&self, index: usize, recorder: &Recorder, mismatch: Mismatch) -> Difference {
        let place = |program: &Program, site: Site| {
            let func = program.functions[site.function];
            let block = func.layout.inst_block(site.inst);
            let text = block.map_or(func.name.to_string(), |block| {
                format!(
                    "{}, {block}: {}",
                    func.name,
                    func.dfg.display_inst(site.inst)
                )
            });
            Place { site, text }
        };
        let trace = &recorder.trace;
        let args: Vec<String> = trace
            .args
            .iter()
            .map(|arg| format!("{:#x}", arg.bits))
            .collect();
        let event = &trace.events[mismatch.events.min(trace.events.len() - 1)];
        Difference {
            function: index,
            call: format!("{}({})", self.before.functions[index].name, args.join(", ")),
            message: mismatch.message,
            events: mismatch.events,
            places: Some([
                place(&self.before, event.site),
                place(&self.after, mismatch.site),
            ]),
            input: recorder.tape.bytes.clone(),
        }
    }
}

fn count(report: &mut Report, recorder: &Recorder, site: Site, stop: Option<&Stop>) {
    match stop {
        None => report.runs.whole += 1,
        Some(Stop::Fault(fault)) => {
            report.runs.undefined += 1;
            if matches!(fault, Fault::OutOfBounds { .. }) && !recorder.has_misled {
                report.overruns.entry(site).or_insert_with(|| fault.clone());
            }
        }
        Some(_) => report.runs.endless += 1,
    }
}
