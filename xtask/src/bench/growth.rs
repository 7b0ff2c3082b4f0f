//! How the time of the pass grows with the size of its input.

use super::table;
use anyhow::{Result, ensure};
use cranelift_sroa_fuzzgen::growth::{CompileTimes, Measurement, Shape, shapes};
use indicatif::ProgressIterator;
use std::time::Duration;

const SMALL: u32 = 2_000;
const LARGE: u32 = 20_000;
const RUNS: u32 = 3;
/// Stock Cranelift is itself far from linear on some shapes. Each is compiled at the first of these
/// sizes at which that takes long enough to measure.
const COMPILED: [u32; 3] = [600, 2_000, 6_000];
const LONG_ENOUGH: Duration = Duration::from_millis(200);

/// The bounds: on growth from the small size to the large, on memory, and beside stock Cranelift.
const MOST_GROWTH: f64 = 20.0;
const MOST_BYTES: u64 = 1 << 30;
const MOST_TIMES_STOCK: u32 = 3;
const COMPILE_SLACK: Duration = Duration::from_millis(50);

/// Measures each shape with `filter` in its name, and prints the table. It is an error if a shape breaks a bound.
pub fn run(filter: &str) -> Result<()> {
    let mut table = table::new([
        "shape",
        &format!("ms at {SMALL}"),
        &format!("ms at {LARGE}"),
        "growth",
        "peak MiB",
        "compiled at",
        "stock ms",
        "compile/stock",
        "slots left",
        "why",
    ]);
    let milliseconds = |measured: &Measurement| format!("{:.2}", measured.time.as_secs_f64() * 1e3);
    let mut broken = Vec::new();
    let shapes: Vec<_> = shapes()
        .filter(|shape| shape.name.contains(filter))
        .collect();
    ensure!(!shapes.is_empty(), "no shape has `{filter}` in its name");
    for shape in shapes.into_iter().progress() {
        let (small, large) = (shape.measure(SMALL, RUNS)?, shape.measure(LARGE, RUNS)?);
        let growth = large.time.div_duration_f64(small.time);
        let (size, CompileTimes { stock, ours }) = compile(&shape)?;
        if growth > MOST_GROWTH
            || large.peak_bytes > MOST_BYTES
            || ours > MOST_TIMES_STOCK * stock + COMPILE_SLACK
        {
            broken.push(shape.name);
        }
        table.add_row([
            shape.name.to_owned(),
            milliseconds(&small),
            milliseconds(&large),
            format!("{growth:.1}"),
            (large.peak_bytes >> 20).to_string(),
            size.to_string(),
            stock.as_millis().to_string(),
            format!("{:.2}", ours.div_duration_f64(stock)),
            format!("{} of {}", large.slots_after, large.slots_before),
            Vec::from_iter(large.reasons).join(", "),
        ]);
    }
    println!("{table}");
    ensure!(broken.is_empty(), "past a bound: {}", broken.join("; "));
    Ok(())
}

fn compile(shape: &Shape) -> Result<(u32, CompileTimes)> {
    let [smaller @ .., largest] = COMPILED;
    for size in smaller {
        let times = shape.compile_times(size, RUNS)?;
        if times.stock > LONG_ENOUGH {
            return Ok((size, times));
        }
    }
    Ok((largest, shape.compile_times(largest, RUNS)?))
}
