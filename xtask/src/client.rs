//! `cargo xtask client`: crates outside the workspace, which need a Cranelift of their own.

use crate::registry::{LINES, build_apart};
use crate::{fork, project_root, roto};
use anyhow::{Result, ensure};
use std::fs;
use toml::Value;

/// Check a client that cannot share the workspace's build of Cranelift.
#[derive(clap::Args)]
pub struct Options {
    client: Client,

    /// A line of Cranelift, such as 139 for 0.139 (repeatable) [default: the oldest]
    #[arg(long, value_parser = clap::value_parser!(u64).range(LINES))]
    line: Vec<u64>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Client {
    /// Test a new JIT that wraps its module
    Wrapper,
    /// Write the fork for a new JIT, and test that with the patch
    Fork,
    /// Check that the pass and its dependencies do without `std`
    NoStd,
    /// Run the tests of the language Roto with the fork and without, and compare
    Roto,
}

pub fn run(options: &Options) -> Result<()> {
    if options.client == Client::Roto {
        ensure!(options.line.is_empty(), "Roto brings its own line");
        return roto::run();
    }
    let oldest = [*LINES.start()];
    let lines = if options.line.is_empty() {
        &oldest
    } else {
        &options.line[..]
    };
    lines
        .iter()
        .try_for_each(|&line| check(options.client, line))
}

fn check(client: Client, line: u64) -> Result<()> {
    let path = |path: &str| Value::try_from(project_root().join(path));
    let ours = |folder| -> Result<String> {
        let path = path(folder)?;
        Ok(format!(
            "{{ path = {path}, default-features = false, features = [\"cranelift-{line}\"] }}"
        ))
    };
    let jit = format!("cranelift-jit = \"0.{line}\"\ncranelift-module = \"0.{line}\"");
    let (name, source, features, dependencies) = match client {
        Client::Fork => (
            "fork",
            "jit/lib.rs",
            r#"features = ["incremental-cache"]"#,
            jit,
        ),
        Client::NoStd => {
            let pass = format!("cranelift-sroa = {}", ours("crates/sroa")?);
            ("no-std", "no_std.rs", "default-features = false", pass)
        }
        _ => {
            let both = format!(
                "{jit}\ncranelift-sroa-pipeline = {}",
                ours("crates/pipeline")?
            );
            ("wrapper", "jit/lib.rs", "default-features = true", both)
        }
    };
    let source = path(&format!("xtask/clients/{source}"))?;
    let text = format!(
        r#"[package]
name = "{name}-client"
edition = "2024"

[lib]
path = {source}
doctest = false

[features]
fork = []

[dependencies]
cranelift-codegen = {{ version = "0.{line}", {features} }}
{dependencies}

[workspace]
"#
    );

    let folder = project_root().join(format!("target/clients/{name}-{line}"));
    let manifest = folder.join("Cargo.toml");
    fs::create_dir_all(&folder)?;
    fs::write(&manifest, &text)?;
    let mut cargo = build_apart(
        &folder,
        if client == Client::NoStd {
            "check"
        } else {
            "test"
        },
    );
    if client == Client::Fork {
        let patch = fork::write(&folder.join("cranelift"), Some(&manifest), None)?;
        fs::write(&manifest, format!("{text}\n{patch}"))?;
        cargo.arg("--features=fork");
    }
    ensure!(
        cargo.status()?.success(),
        "the client `{name}` failed on 0.{line}"
    );
    Ok(())
}
