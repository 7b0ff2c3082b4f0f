//! `cargo xtask client roto`: a published JIT, with nothing changed but the fork's patch.

use crate::bench::table;
use crate::registry::{self, build_apart};
use crate::tree::Tree;
use crate::{fork, project_root};
use anyhow::{Result, ensure};
use cranelift_sroa::settings::VARIABLE;
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

pub fn run() -> Result<()> {
    let roto = registry::fetch("roto", "0.13")?;
    let folder = project_root().join("target/clients/roto");
    if folder.exists() {
        fs::remove_dir_all(&folder)?;
    }
    Tree::read(&registry::folder_of(&roto))?.write(&folder)?;
    let stock = results(&mut tests(&folder))?;

    let manifest = folder.join("Cargo.toml");
    let patch = fork::write(
        &folder.with_file_name("roto-cranelift"),
        Some(&manifest),
        None,
    )?;
    fs::write(&manifest, fs::read_to_string(&manifest)? + "\n" + &patch)?;
    let forked = results(&mut tests(&folder))?;

    let differences: Vec<&str> = stock
        .symmetric_difference(&forked)
        .map(|it| &**it)
        .collect();
    ensure!(
        differences.is_empty(),
        "these differ:\n{}",
        differences.join("\n")
    );
    let passed = stock.iter().filter(|line| line.ends_with(" ok")).count();
    ensure!(passed > 0, "no test of Roto passes");
    println!(
        "Roto {}: {} tests give the same with the fork, and {passed} of them pass.",
        roto.version,
        stock.len()
    );

    // The remarks go to standard error, which some of Roto's other tests compare.
    let mut unit_tests = build_apart(&folder, "test");
    let output = unit_tests.arg("--lib").env(VARIABLE, "remarks").output()?;
    let remarks = String::from_utf8(output.stderr)?;
    let mut fates = BTreeMap::<&str, u64>::new();
    for line in remarks.lines().filter(|line| line.starts_with('%')) {
        let fate = line.rsplit(": ").next().unwrap_or_default();
        *fates.entry(fate).or_default() += 1;
    }
    ensure!(!fates.is_empty(), "the fork did not run:\n{remarks}");
    let mut table = table::new(["slots of its unit tests", "count"]);
    for (fate, count) in fates {
        table.add_row([fate.to_owned(), count.to_string()]);
    }
    println!("{table}");
    Ok(())
}

fn tests(folder: &Path) -> Command {
    let mut cargo = build_apart(folder, "test");
    cargo
        .arg("--no-fail-fast")
        .env(VARIABLE, "no-fallback")
        .stderr(Stdio::inherit());
    cargo
}

/// The line that gives the name and the result of each test.
fn results(tests: &mut Command) -> Result<BTreeSet<String>> {
    let output = String::from_utf8(tests.output()?.stdout)?;
    let is_result = |line: &&str| line.starts_with("test ") && line.contains(" ... ");
    Ok(output.lines().filter(is_result).map(String::from).collect())
}
