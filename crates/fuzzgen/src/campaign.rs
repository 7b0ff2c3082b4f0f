//! Checking many seeds, and turning one that fails into a filetest.

use crate::case::{Case, Unit};
use crate::finding::{Finding, Symptom};
use crate::isolate::isolated;
use crate::oracle::{self, Verdict};
use crate::target::Target;
use crate::{faults, filetest, shrink};
use anyhow::Result;
use cranelift_codegen::ir::Function;
use cranelift_sroa::{Reason, Transform};
use cranelift_sroa_pipeline::{CallDecision, Outcome};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::ops::Range;

/// The time after which one case counts as a hang.
const SECONDS: u32 = 10;

/// What some seeds have shown.
#[derive(Default, Serialize, Deserialize)]
pub struct Tally {
    /// The seeds that passed every check.
    pub agreed: u64,
    /// The others, in order.
    pub findings: Vec<(u64, Finding)>,
    /// The instructions that went into the pass.
    pub instructions: u64,
    counts: BTreeMap<String, u64>,
}

impl Tally {
    /// How often the pass applied `transform`.
    pub fn transforms(&self, transform: Transform) -> u64 {
        self.count(transform.name())
    }

    /// How many slots stayed for `reason`, in the cases that asked for remarks.
    pub fn refusals(&self, reason: Reason) -> u64 {
        self.count(&format!("reason {}", reason.name()))
    }

    /// How many calls met with `decision`, in the cases that asked for remarks.
    pub fn decisions(&self, decision: CallDecision) -> u64 {
        self.count(&format!("call {}", decision.name()))
    }

    /// The findings that are faults of this project, and not of stock Cranelift.
    pub fn failures(&self) -> impl Iterator<Item = &(u64, Finding)> {
        self.findings
            .iter()
            .filter(|(_, finding)| !finding.symptom.is_stock())
    }

    /// Adds what other seeds have shown.
    pub fn merge(&mut self, other: Tally) {
        self.agreed += other.agreed;
        self.findings.extend(other.findings);
        self.findings.sort_by_key(|(seed, _)| *seed);
        self.instructions += other.instructions;
        other
            .counts
            .into_iter()
            .for_each(|(key, count)| self.add(key, count));
    }

    fn of(verdicts: impl Iterator<Item = (u64, Verdict)>) -> Self {
        let mut tally = Self::default();
        for (seed, verdict) in verdicts {
            match verdict {
                Ok(()) => tally.agreed += 1,
                Err(finding) => tally.findings.push((seed, finding)),
            }
        }
        tally
    }

    fn count(&self, key: &str) -> u64 {
        self.counts.get(key).copied().unwrap_or(0)
    }

    fn add(&mut self, key: String, count: u64) {
        *self.counts.entry(key).or_default() += count;
    }

    pub(crate) fn record(&mut self, input: &[Function], outcomes: &[Outcome]) {
        self.instructions += input
            .iter()
            .map(|func| func.dfg.num_insts() as u64)
            .sum::<u64>();
        for Outcome { report, calls, .. } in outcomes {
            for &transform in Transform::ALL
                .iter()
                .filter(|&&transform| report.stats.count(transform) > 0)
            {
                self.add(transform.name().to_owned(), report.stats.count(transform));
            }
            for remark in report.slots.iter().filter_map(|slot| slot.remark) {
                self.add(format!("reason {}", remark.reason.name()), 1);
            }
            for call in calls {
                self.add(format!("call {}", call.decision.name()), 1);
            }
        }
    }
}

/// Generates and checks a case for each seed. A few hundred make a good batch.
pub fn check_seeds(target: &Target, unit: Unit, seeds: Range<u64>) -> Result<Tally> {
    if unit == Unit::Fault {
        return Ok(Tally::of(
            seeds.clone().zip(faults::check_seeds(target, seeds)?),
        ));
    }
    let generate = |seed| Case::generate(seed, unit, target);
    let count = seeds.end - seeds.start;
    let batch = check_apart(|| seeds.clone().map(generate).collect(), count, target)?;
    let (mut tally, verdicts) = match batch {
        Ok(batch) => batch,
        Err(death) if count == 1 => (Tally::default(), vec![Err(Symptom::Crash.with(death))]),
        Err(_) => {
            let mut tally = Tally::default();
            for seed in seeds {
                tally.merge(check_seeds(target, unit, seed..seed + 1)?);
            }
            return Ok(tally);
        }
    };
    for (seed, verdict) in seeds.zip(verdicts) {
        match verdict {
            Ok(()) => tally.agreed += 1,
            Err(finding) => tally
                .findings
                .push((seed, assign_blame(&generate(seed), target, finding)?)),
        }
    }
    Ok(tally)
}

/// The shrunk case of `seed` as a filetest, or `None` if the seed passes.
pub fn reproduce(target: &Target, unit: Unit, seed: u64) -> Result<Option<String>> {
    if unit == Unit::Fault {
        return faults::reproduce(target, seed);
    }
    let case = Case::generate(seed, unit, target);
    let Err(mut finding) = judge(&case, target)? else {
        return Ok(None);
    };
    let case = shrink::shrink(case, target, |case| match judge(case, target) {
        Ok(Err(smaller)) if smaller.symptom == finding.symptom => {
            finding = smaller;
            true
        }
        _ => false,
    });
    let modules = if unit == Unit::Module {
        " --modules"
    } else {
        ""
    };
    let command = format!(
        "cargo xtask fuzz{modules} --target '{}' --seed {seed} --count 1",
        target.name()
    );
    Ok(Some(filetest::print(
        &case,
        target,
        &format!("{finding}\nShrunk from `{command}`."),
    )))
}

type Batch = (Tally, Vec<Verdict>);

/// Makes and checks `count` cases in a process of their own. The inner error says how that died.
fn check_apart(
    cases: impl FnOnce() -> Vec<Case>,
    count: u64,
    target: &Target,
) -> Result<Result<Batch, String>> {
    isolated(SECONDS + count as u32 / 4, || {
        let mut tally = Tally::default();
        let verdicts = oracle::check(&cases(), target, &mut tally)?;
        Ok((tally, verdicts))
    })
}

fn judge(case: &Case, target: &Target) -> Result<Verdict> {
    let verdict = match check_apart(|| vec![case.clone()], 1, target)? {
        Ok((_, mut verdicts)) => verdicts.remove(0),
        Err(death) => Err(Symptom::Crash.with(death)),
    };
    match verdict {
        Ok(()) => Ok(Ok(())),
        Err(finding) => assign_blame(case, target, finding).map(Err),
    }
}

/// `finding`, unless the generator or stock Cranelift is at fault.
fn assign_blame(case: &Case, target: &Target, finding: Finding) -> Result<Finding> {
    let verdict = isolated(SECONDS, || oracle::check_stock(case, target))?;
    let verdict = verdict.unwrap_or_else(|death| Err(Symptom::StockIsWrong.with(death)));
    Ok(verdict.err().unwrap_or(finding))
}
