//! The time that each pass takes, ours beside Cranelift's, summed over threads.

use cranelift_codegen::timing::{self, Pass, Profiler};
use cranelift_sroa_pipeline::Outcome;
use serde::{Deserialize, Serialize};
use std::any::Any;
use std::cell::Cell;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::AddAssign;
use std::sync::Mutex;
use std::time::{Duration, Instant};
use std::{fmt, mem};

/// The times of passes, by name. It prints as a table.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Timings(BTreeMap<String, PassTime>);

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
struct PassTime {
    total: Duration,
    /// The part of the total that was not spent in other passes.
    own: Duration,
}

static RECORDED: Mutex<Timings> = Mutex::new(Timings(BTreeMap::new()));

thread_local! {
    /// The time of the passes that ended within the current one. `None` unless recording.
    static NESTED: Cell<Option<Duration>> = const { Cell::new(None) };
}

/// Starts to record, on this thread and on those of its `rayon` pool.
pub fn enable() {
    let enable_here = || {
        NESTED.set(Some(Duration::ZERO));
        timing::set_thread_profiler(Box::new(Recorder));
    };
    enable_here();
    rayon::broadcast(|_| enable_here());
}

pub(crate) fn is_enabled() -> bool {
    NESTED.get().is_some()
}

/// Records the time of each of our passes on one function, and of all together.
pub(crate) fn record_ours(outcome: &Outcome) {
    if !is_enabled() {
        return;
    }
    let mut recorded = RECORDED.lock().unwrap();
    let mut own = outcome.time;
    for &(pass, total) in &outcome.report.times {
        recorded.record(
            &format!("SROA: {}", pass.name()),
            PassTime { total, own: total },
        );
        own = own.saturating_sub(total);
    }
    let total = outcome.time;
    recorded.record(
        "Scalar replacement of aggregates (SROA)",
        PassTime { total, own },
    );
}

/// Takes what has been recorded.
pub fn take() -> Timings {
    mem::take(&mut RECORDED.lock().unwrap())
}

struct Recorder;

impl Profiler for Recorder {
    fn start_pass(&self, pass: Pass) -> Box<dyn Any> {
        Box::new(Span::start(pass.description()))
    }
}

/// A pass, which ends when this is dropped.
struct Span {
    name: &'static str,
    start: Instant,
    earlier_siblings: Duration,
}

impl Span {
    fn start(name: &'static str) -> Option<Self> {
        let earlier_siblings = NESTED.get()?;
        NESTED.set(Some(Duration::ZERO));
        Some(Self {
            name,
            start: Instant::now(),
            earlier_siblings,
        })
    }
}

impl Drop for Span {
    fn drop(&mut self) {
        let total = self.start.elapsed();
        let nested = NESTED.replace(Some(self.earlier_siblings + total));
        let own = total.saturating_sub(nested.unwrap_or_default());
        let mut recorded = RECORDED.lock().unwrap();
        recorded.record(self.name, PassTime { total, own });
    }
}

impl Timings {
    fn record(&mut self, name: &str, time: PassTime) {
        let sum = self.0.entry(name.to_owned()).or_default();
        sum.total += time.total;
        sum.own += time.own;
    }
}

impl AddAssign<&Timings> for Timings {
    fn add_assign(&mut self, other: &Timings) {
        for (name, &time) in &other.0 {
            self.record(name, time);
        }
    }
}

impl fmt::Display for Timings {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut rows: Vec<_> = self.0.iter().collect();
        rows.sort_by_key(|(_, time)| Reverse(time.total));
        writeln!(f, "{:>11} {:>11}  Pass", "Total ms", "Self ms")?;
        for (name, time) in rows {
            let [total, own] = [time.total, time.own].map(|time| time.as_secs_f64() * 1e3);
            writeln!(f, "{total:11.3} {own:11.3}  {name}")?;
        }
        Ok(())
    }
}
