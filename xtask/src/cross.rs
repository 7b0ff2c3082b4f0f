//! `cargo xtask cross`: generated programs and the run filetests on every architecture.

use crate::bench::table;
use crate::fuzz::{Campaign, print_coverage};
use crate::project_root;
use anyhow::{Result, ensure};
use cranelift_sroa_filetests::{ClifFile, Source};
use cranelift_sroa_fuzzgen::{Finding, Tally, Target, Unit, check_filetests};
use std::path::PathBuf;
use walkdir::WalkDir;

/// Each architecture, at the feature levels that change what its backend can lower.
const TARGETS: [&str; 14] = [
    "aarch64",
    "aarch64 has_lse has_fp16",
    "riscv64",
    "riscv64 has_v has_zbb has_zfh has_zfhmin",
    "s390x",
    "s390x arch13",
    "pulley64",
    "pulley64be big_endian",
    "pulley32",
    "pulley32be big_endian",
    "x86_64",
    "x86_64 has_sse3 has_ssse3",
    "x86_64 x86-64-v2",
    "x86_64 x86-64-v3",
];

/// Check every architecture: under qemu-user, in this process, or by compiling alone.
#[derive(clap::Args)]
pub struct Options {
    /// Filetests, or folders of them [default: filetests]
    paths: Vec<PathBuf>,

    /// A triple and its features (repeatable) [default: all architectures]
    #[arg(long)]
    target: Vec<String>,

    /// How many functions to generate for each target
    #[arg(long, default_value_t = 400)]
    count: u64,

    /// How many modules to generate for each target
    #[arg(long, value_name = "COUNT", default_value_t = 100)]
    modules: u64,

    /// How many programs to generate for each target that are aimed at faults of Cranelift
    #[arg(long, value_name = "COUNT", default_value_t = 136)]
    faults: u64,

    #[command(flatten)]
    campaign: Campaign,
}

pub fn run(options: &Options) -> Result<()> {
    let sources = run_filetests(&options.paths)?;
    let files: Vec<ClifFile> = sources.iter().map(Source::parse).collect::<Result<_>>()?;
    let mut names: Vec<&str> = options.target.iter().map(String::as_str).collect();
    if names.is_empty() {
        names.extend(TARGETS);
    }
    let targets: Vec<Target> = names.into_iter().map(Target::new).collect::<Result<_>>()?;

    let mut table = table::new([
        "target",
        "method",
        "functions",
        "modules",
        "faults",
        "filetests",
        "skipped",
        "failed",
    ]);
    let (mut coverage, mut all_failed) = (Tally::default(), 0);
    // The kinds of checks that were asked for, and of which a target passed none.
    let mut idle = Vec::new();
    for target in &targets {
        let mut row = vec![target.name().to_owned(), target.method().to_owned()];
        let mut findings: Vec<Finding> = Vec::new();
        for (unit, count) in [
            (Unit::Function, options.count),
            (Unit::Module, options.modules),
            (Unit::Fault, options.faults),
        ] {
            let tally = options.campaign.run(target, unit, Some(count), None)?;
            options.campaign.report(target, unit, &tally)?;
            row.push(tally.agreed.to_string());
            if count > 0 && tally.agreed == 0 {
                idle.push(
                    format!("{}: no generated {unit:?} passed", target.name()).to_lowercase(),
                );
            }
            findings.extend(tally.findings.iter().map(|(_, finding)| finding.clone()));
            coverage.merge(tally);
        }

        let verdicts = check_filetests(target, &files)?;
        let passed = verdicts.iter().flatten().count();
        row.push(passed.to_string());
        let is_all = options.count + options.modules + options.faults == 0;
        if passed == 0 && (is_all || options.paths.is_empty()) {
            idle.push(format!("{}: no filetest passed", target.name()));
        }
        for (source, verdict) in sources.iter().zip(verdicts) {
            let Err(finding) = verdict else { continue };
            if !finding.symptom.is_stock() {
                println!("{}: FAILED: {}: {finding}", target.name(), source.name());
            } else if options.campaign.show_skipped {
                let cause = finding.detail.lines().next().unwrap_or_default();
                println!("{}: skipped: {}: {cause}", target.name(), source.name());
            }
            findings.push(finding);
        }

        let skipped = findings
            .iter()
            .filter(|finding| finding.symptom.is_stock())
            .count();
        let failed = findings.len() - skipped;
        row.extend([skipped.to_string(), failed.to_string()]);
        table.add_row(row);
        all_failed += failed;
    }
    println!();
    print_coverage(&coverage, options.modules > 0);
    println!("{table}");
    ensure!(all_failed == 0, "{all_failed} checks failed");
    ensure!(
        idle.is_empty(),
        "a target ran nothing:\n{}",
        idle.join("\n")
    );
    Ok(())
}

/// The files under `paths` that have a `test run` line.
fn run_filetests(paths: &[PathBuf]) -> Result<Vec<Source>> {
    let default = [project_root().join("filetests")];
    let mut sources = Vec::new();
    for path in if paths.is_empty() { &default } else { paths } {
        for entry in WalkDir::new(path).sort_by_file_name() {
            let path = entry?.into_path();
            if path
                .extension()
                .is_some_and(|extension| extension == "clif")
            {
                sources.push(Source::read(&path)?);
            }
        }
    }
    let is_run_test = |line: &str| line.split_whitespace().take(2).eq(["test", "run"]);
    sources.retain(|source| source.text().lines().any(is_run_test));
    Ok(sources)
}
