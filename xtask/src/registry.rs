//! Published crates, as cargo finds and unpacks them.

use crate::process;
use anyhow::{Context, Result};
use cargo_metadata::semver::Version;
use cargo_metadata::{Metadata, MetadataCommand, Package};
use std::fs;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::process::Command;

/// The lines of Cranelift that the pass supports: 135 stands for 0.135.
pub const LINES: RangeInclusive<u64> = 135..=139;

/// The cargo that built this.
pub fn cargo() -> Command {
    Command::new(env!("CARGO"))
}

/// The source of the newest version of `name` that meets `requirement`.
pub fn fetch(name: &str, requirement: &str) -> Result<Package> {
    let folder = tempfile::tempdir()?;
    let manifest = folder.path().join("Cargo.toml");
    let text = format!(
        "[package]\nname = \"fetch\"\nedition = \"2021\"\n[lib]\npath = \"Cargo.toml\"\n[workspace]\n\
         [dependencies]\n{name} = {{ version = {requirement:?}, default-features = false }}\n"
    );
    fs::write(&manifest, text)?;
    package(&metadata(&manifest, &[])?, name)
        .with_context(|| format!("cannot get {name} {requirement}"))
}

/// The crate in `folder`, which must be `name`.
pub fn unpacked(folder: &Path, name: &str) -> Result<Package> {
    package(&metadata(&folder.join("Cargo.toml"), &["--no-deps"])?, name)
}

/// The newest version of `name` in the lock file of `manifest`, which is made if there is none.
///
/// This reads the lock file alone, so it also works while a patch points to a missing folder.
pub fn locked_version(manifest: &Path, name: &str) -> Result<Option<Version>> {
    let mut locate = cargo();
    locate.args([
        "locate-project",
        "--workspace",
        "--message-format=plain",
        "--manifest-path",
    ]);
    let root = String::from_utf8(process::output(locate.arg(manifest))?)?;
    let path = Path::new(root.trim_end()).with_file_name("Cargo.lock");
    if !path.exists() {
        let mut generate = cargo();
        generate
            .current_dir(path.with_file_name(""))
            .arg("generate-lockfile");
        process::output(&mut generate)?;
    }
    let lock =
        fs::read_to_string(&path).with_context(|| format!("cannot read {}", path.display()))?;
    let lock: Lock =
        toml::from_str(&lock).with_context(|| format!("cannot read {}", path.display()))?;
    let versions = lock
        .package
        .into_iter()
        .filter(|it| it.name == name)
        .map(|it| it.version);
    Ok(versions.max())
}

#[derive(serde::Deserialize)]
struct Lock {
    package: Vec<Locked>,
}

#[derive(serde::Deserialize)]
struct Locked {
    name: String,
    version: Version,
}

pub fn metadata(manifest: &Path, flags: &[&str]) -> Result<Metadata> {
    // Without the filter, cargo would fetch the dependencies of every platform.
    let host = target_lexicon::HOST.to_string();
    let filter = ["--filter-platform", &host];
    let flags: Vec<String> = flags
        .iter()
        .chain(&filter)
        .map(|&flag| flag.into())
        .collect();
    let metadata = MetadataCommand::new()
        .manifest_path(manifest)
        .other_options(flags)
        .exec();
    metadata.with_context(|| format!("cannot read {}", manifest.display()))
}

pub fn package(metadata: &Metadata, name: &str) -> Result<Package> {
    let found = metadata.packages.iter().find(|it| it.name == name).cloned();
    found.with_context(|| format!("{} is not {name}", metadata.workspace_root))
}

pub fn folder_of(package: &Package) -> PathBuf {
    package.manifest_path.with_file_name("").into()
}

/// `cargo ACTION` for a workspace that is not ours. All of those share one folder for their builds,
/// which are as quick as can be. Newer lines ask for a newer Rust than they need.
pub fn build_apart(folder: &Path, action: &str) -> Command {
    let mut command = cargo();
    command
        .current_dir(folder)
        .args([action, "--ignore-rust-version"]);
    command.env(
        "CARGO_TARGET_DIR",
        crate::project_root().join("target/clients/build"),
    );
    command
        .env("CARGO_PROFILE_DEV_DEBUG", "false")
        .env("CARGO_INCREMENTAL", "0");
    command
}
