//! The figures as tables.

use super::measure::{
    CODE_BYTES, COMPILE, FRAME_BYTES, Figure, Measured, PASS, RUN, STACK_ACCESSES,
};
use super::table;
use super::workload::{Compilation, Variant};
use comfy_table::Table;
use std::ops::Range;

/// The classes of functions by their instructions, for the table of latencies.
const SIZES: [(&str, Range<usize>); 4] = [
    ("under 50 instructions", 0..50),
    ("50 to 199", 50..200),
    ("200 to 999", 200..1000),
    ("1000 or more", 1000..usize::MAX),
];

pub fn print(results: &[Measured], each_function: bool) {
    let variants: Vec<_> = results[0].variants.keys().copied().collect();
    println!("Figures; compile time includes the pass\n");
    println!("{}\n", absolute(results));
    for &variant in variants.iter().filter(|&&it| it != Variant::Stock) {
        println!("{}, as ratios; lower is better\n", variant.name());
        println!("{}\n", ratios(results, variant));
    }
    println!("Mean compile latency of a function, in microseconds\n");
    println!("{}\n", latencies(results, &variants, each_function));
}

fn cell(figure: Option<f64>, decimals: usize) -> String {
    figure.map_or("-".to_owned(), |figure| format!("{figure:.decimals$}"))
}

fn absolute(results: &[Measured]) -> Table {
    let times = [("pass ms", PASS), ("compile ms", COMPILE), ("run ms", RUN)];
    let counts = [
        ("stack accesses", STACK_ACCESSES),
        ("frame bytes", FRAME_BYTES),
        ("code bytes", CODE_BYTES),
    ];
    let titles = times.iter().chain(&counts).map(|column| column.0);
    let mut table = table::new(["workload", "variant"].into_iter().chain(titles));
    for result in results {
        for (variant, figures) in &result.variants {
            let mut row = vec![result.name.clone(), variant.name().to_owned()];
            row.extend(times.map(|(_, time)| cell(time(figures).map(|it| it * 1e3), 2)));
            row.extend(counts.map(|(_, count)| cell(count(figures), 0)));
            table.add_row(row);
        }
    }
    table
}

fn ratios(results: &[Measured], variant: Variant) -> Table {
    let stock = |figure: Figure| (figure, (Variant::Stock, figure));
    let mut columns = vec![
        ("pass/stock", (PASS, (Variant::Stock, COMPILE))),
        ("compile/stock", stock(COMPILE)),
        ("accesses/stock", stock(STACK_ACCESSES)),
        ("frame/stock", stock(FRAME_BYTES)),
        ("run/stock", stock(RUN)),
    ];
    if variant == Variant::Variables {
        columns.remove(0);
    } else if results[0].variants.contains_key(&Variant::Variables) {
        columns.push(("run/Variables", (RUN, (Variant::Variables, RUN))));
    }

    let titles = columns.iter().map(|column| column.0);
    let mut table = table::new(["workload"].into_iter().chain(titles));
    let mut add_row = |name: &str, results: &[Measured]| {
        let means = columns.iter().map(|&(_, (top, bottom))| {
            let ratios = results.iter().map(|it| it.ratio((variant, top), bottom));
            cell(geometric_mean(ratios.flatten().collect()), 3)
        });
        table.add_row(
            [name.to_owned()]
                .into_iter()
                .chain(means)
                .collect::<Vec<_>>(),
        );
    };
    for result in results {
        add_row(&result.name, std::slice::from_ref(result));
    }
    add_row("geometric mean", results);
    table
}

fn geometric_mean(values: Vec<f64>) -> Option<f64> {
    let logarithm = values.iter().map(|value| value.ln()).reduce(|a, b| a + b)?;
    Some((logarithm / values.len() as f64).exp())
}

fn latencies(results: &[Measured], variants: &[Variant], each_function: bool) -> Table {
    // Each function in every variant. Its size is that of the first, which is stock.
    let mut functions: Vec<(&str, Vec<&Compilation>)> = Vec::new();
    for result in results {
        for index in 0..result.variants[&Variant::Stock].functions.len() {
            let forms = result.variants.values().map(|it| &it.functions[index]);
            functions.push((&result.name, forms.collect()));
        }
    }
    functions.sort_by_key(|(_, forms)| forms[0].instructions);

    let titles = variants.iter().map(|variant| variant.name());
    let mut table = table::new(["functions", "count"].into_iter().chain(titles));
    let mut add_row = |name: String, group: &[(&str, Vec<&Compilation>)]| {
        let mut row = vec![name, group.len().to_string()];
        row.extend((0..variants.len()).map(|column| {
            let times = group.iter().map(|(_, forms)| forms[column].latency);
            let micros = times.map(|time| time.as_secs_f64() * 1e6);
            format!("{:.0}", micros.sum::<f64>() / group.len() as f64)
        }));
        table.add_row(row);
    };
    for (name, sizes) in SIZES {
        let below = |size| functions.partition_point(|(_, forms)| forms[0].instructions < size);
        let group = &functions[below(sizes.start)..below(sizes.end)];
        if !group.is_empty() {
            add_row(name.to_owned(), group);
        }
        for function @ (workload, forms) in group.iter().filter(|_| each_function) {
            let (name, size) = (&forms[0].name, forms[0].instructions);
            let name = format!("  {workload}: {name} ({size})");
            add_row(name, std::slice::from_ref(function));
        }
    }
    table
}
