//! `cargo xtask fork`: a copy of `cranelift-codegen` with the pass inside.
//!
//! The copy is put together in memory: Cranelift's published files, the pass as the module `sroa`,
//! and the few lines that register it. Only then is the output folder touched.

mod graft;
mod tree;

use anyhow::{Context, Result, ensure};
use cargo_metadata::semver::Version;
use cargo_metadata::{Metadata, MetadataCommand, Package};
use std::path::{Path, PathBuf};
use tree::Tree;

const CODEGEN: &str = "cranelift-codegen";
const PASS: &str = "cranelift-sroa";

/// Write a copy of cranelift-codegen that runs the pass, for `[patch.crates-io]`.
#[derive(clap::Args)]
pub struct Options {
    /// The folder to write: new, empty, or an earlier fork
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,

    /// An unpacked cranelift-codegen to copy [default: the one in this project's Cargo.lock]
    #[arg(long, value_name = "DIR")]
    source: Option<PathBuf>,
}

pub fn run(options: &Options) -> Result<()> {
    let version = write(&options.output, options.source.as_deref())?;
    eprintln!("Wrote {CODEGEN} {version} with the pass. Add to the client's root Cargo.toml:");
    // A JSON string is also a TOML string.
    let quoted = serde_json::to_string(&options.output.canonicalize()?)?;
    println!("[patch.crates-io]\n{CODEGEN} = {{ path = {quoted} }}");
    Ok(())
}

/// Writes to `output` a fork of the crate in `source`, or else of the one that we build with.
pub fn write(output: &Path, source: Option<&Path>) -> Result<Version> {
    let ours = metadata(crate::project_root(), "--locked")?;
    let theirs = source.map(|source| metadata(source, "--no-deps"));
    let theirs = theirs.transpose()?;
    let pass = package(&ours, PASS)?;
    let codegen = package(theirs.as_ref().unwrap_or(&ours), CODEGEN)?;
    check_version(pass, codegen)?;

    let mut fork = Tree::read(&folder_of(codegen))?;
    graft::graft(&mut fork, Tree::read(&folder_of(pass).join("src"))?)
        .with_context(|| format!("the pass does not fit {CODEGEN} {}", codegen.version))?;
    fork.write(output)?;
    Ok(codegen.version.clone())
}

fn metadata(folder: &Path, flag: &str) -> Result<Metadata> {
    // Without the filter, cargo would fetch the dependencies of every platform.
    let flags = [flag, "--filter-platform", &target_lexicon::HOST.to_string()].map(String::from);
    let mut command = MetadataCommand::new();
    command.current_dir(folder).manifest_path("Cargo.toml");
    let metadata = command.other_options(flags).exec();
    metadata.with_context(|| format!("cannot read the crate in {}", folder.display()))
}

fn package<'a>(metadata: &'a Metadata, name: &str) -> Result<&'a Package> {
    let found = metadata.packages.iter().find(|it| it.name == name);
    found.with_context(|| format!("{} is not {name}", metadata.workspace_root))
}

fn folder_of(package: &Package) -> PathBuf {
    package.manifest_path.with_file_name("").into()
}

fn check_version(pass: &Package, codegen: &Package) -> Result<()> {
    let dependency = pass.dependencies.iter().find(|it| it.name == CODEGEN);
    let wanted = &dependency.context("the pass names no Cranelift")?.req;
    ensure!(
        wanted.matches(&codegen.version),
        "{CODEGEN} {} does not fit: the pass needs {wanted}",
        codegen.version
    );
    Ok(())
}
