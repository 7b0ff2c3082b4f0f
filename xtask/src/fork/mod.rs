//! `cargo xtask fork`: a copy of `cranelift-codegen` with the pass inside, and one of
//! `cranelift-module` that tells it the names of callees.
//!
//! The copies are put together in memory: Cranelift's published files, the pass as the module
//! `sroa`, and the few lines that register it. Only then is the output folder touched.

mod graft;

use crate::project_root;
use crate::registry::{self, LINES, folder_of};
use crate::tree::Tree;
use anyhow::{Context, Result, ensure};
use cargo_metadata::Package;
use cargo_metadata::semver::Version;
use std::path::{Path, PathBuf};

const CODEGEN: &str = "cranelift-codegen";
const MODULE: &str = "cranelift-module";

/// Write a copy of Cranelift that runs the pass, and print its `[patch.crates-io]`.
#[derive(clap::Args)]
pub struct Options {
    /// The folder to write: new, empty, or an earlier fork
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,

    /// Fork the versions that this client has locked [default: those that this project builds with]
    #[arg(long = "for", value_name = "CLIENT/Cargo.toml")]
    client: Option<PathBuf>,

    /// An unpacked cranelift-codegen to copy, in place of the registry's
    #[arg(long, value_name = "DIR")]
    source: Option<PathBuf>,
}

pub fn run(options: &Options) -> Result<()> {
    let (client, source) = (options.client.as_deref(), options.source.as_deref());
    print!("{}", write(&options.output, client, source)?);
    Ok(())
}

/// Writes the fork to `output`, and gives the table that makes a client use it.
pub fn write(output: &Path, client: Option<&Path>, source: Option<&Path>) -> Result<String> {
    let (codegen, module) = match (client, source) {
        (Some(client), _) => of_client(client, source)?,
        (None, Some(source)) => (registry::unpacked(source, CODEGEN)?, None),
        (None, None) => {
            let ours = registry::metadata(&project_root().join("Cargo.toml"), &["--locked"])?;
            (
                registry::package(&ours, CODEGEN)?,
                Some(registry::package(&ours, MODULE)?),
            )
        }
    };
    check_version(&codegen.version)?;
    let misfit = |it: &Package| format!("the pass does not fit {} {}", it.name, it.version);

    let mut fork = Tree::read(&folder_of(&codegen))?;
    let pass = Tree::read(&project_root().join("crates/sroa/src"))?;
    graft::graft_codegen(&mut fork, pass).with_context(|| misfit(&codegen))?;
    if let Some(module) = &module {
        let mut tree = Tree::read(&folder_of(module))?;
        graft::graft_module(&mut tree).with_context(|| misfit(module))?;
        fork.add(Path::new(MODULE), tree);
    }
    fork.write(output)?;
    eprintln!(
        "Wrote {CODEGEN} {} with the pass. Add to the client's root Cargo.toml:",
        codegen.version
    );

    let output = output.canonicalize()?;
    let mut table = "[patch.crates-io]\n".to_owned();
    let crates = [(CODEGEN, output.clone())].into_iter();
    for (name, folder) in crates.chain(module.map(|_| (MODULE, output.join(MODULE)))) {
        table += &format!("{name} = {{ path = {} }}\n", toml::Value::try_from(folder)?);
    }
    Ok(table)
}

/// The crates that `client` has locked. It need not use `cranelift-module`.
fn of_client(client: &Path, source: Option<&Path>) -> Result<(Package, Option<Package>)> {
    let client = &if client.is_dir() {
        client.join("Cargo.toml")
    } else {
        client.into()
    };
    let version = registry::locked_version(client, CODEGEN)?;
    let version =
        version.with_context(|| format!("{} does not use {CODEGEN}", client.display()))?;
    check_version(&version)?;
    let codegen = match source {
        Some(source) => registry::unpacked(source, CODEGEN)?,
        None => registry::fetch(CODEGEN, &format!("={version}"))?,
    };
    ensure!(
        codegen.version == version,
        "the source is {}, and cargo would ignore it: the client has locked {version}",
        codegen.version
    );
    let module = registry::locked_version(client, MODULE)?.filter(|it| it.minor == version.minor);
    let module = module.map(|version| registry::fetch(MODULE, &format!("={version}")));
    Ok((codegen, module.transpose()?))
}

fn check_version(version: &Version) -> Result<()> {
    ensure!(
        version.major == 0 && LINES.contains(&version.minor),
        "{CODEGEN} {version} does not fit: the pass needs 0.{} to 0.{}",
        LINES.start(),
        LINES.end()
    );
    Ok(())
}
