//! How the time of the pass grows with the size of its input.

use super::table;
use anyhow::Result;
use cranelift_sroa_fuzzgen::growth::{Measurement, shapes};
use indicatif::ProgressIterator;

const SMALL: u32 = 2_000;
const LARGE: u32 = 20_000;
const RUNS: u32 = 3;

/// Measures each shape and prints the table.
pub fn run() -> Result<()> {
    let mut table = table::new([
        "shape",
        &format!("ms at {SMALL}"),
        &format!("ms at {LARGE}"),
        "growth",
        "peak MiB",
        "slots left",
        "why",
    ]);
    let milliseconds = |measured: &Measurement| format!("{:.2}", measured.time.as_secs_f64() * 1e3);
    for shape in shapes().collect::<Vec<_>>().into_iter().progress() {
        let (small, large) = (shape.measure(SMALL, RUNS)?, shape.measure(LARGE, RUNS)?);
        table.add_row([
            shape.name.to_owned(),
            milliseconds(&small),
            milliseconds(&large),
            format!("{:.1}", large.time.div_duration_f64(small.time)),
            (large.peak_bytes >> 20).to_string(),
            format!("{} of {}", large.slots_after, large.slots_before),
            Vec::from_iter(large.reasons).join(", "),
        ]);
    }
    println!("{table}");
    Ok(())
}
