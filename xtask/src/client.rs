//! `cargo xtask client`: crates outside the workspace, which need a Cranelift of their own.

use crate::{fork, project_root};
use anyhow::{Result, ensure};
use std::fs;
use std::process::Command;

/// Check a client that cannot share the workspace's build of Cranelift.
#[derive(clap::Args)]
pub struct Options {
    client: Client,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Client {
    /// Write the fork, and test a JIT that is patched with it
    Fork,
    /// Check that the pass and its dependencies do without `std`
    NoStd,
}

pub fn run(options: &Options) -> Result<()> {
    let root = project_root();
    let (name, action) = match options.client {
        Client::Fork => {
            fork::write(&root.join("target/clients/cranelift-codegen"), None)?;
            ("fork", "test")
        }
        Client::NoStd => ("no-std", "check"),
    };

    // The client starts from our versions, as one does that was built on stock Cranelift before.
    let folder = root.join("xtask/clients").join(name);
    fs::copy(root.join("Cargo.lock"), folder.join("Cargo.lock"))?;
    let status = Command::new(env!("CARGO"))
        .current_dir(folder)
        .args([action, "--target-dir"])
        .arg(root.join("target/clients"))
        .status()?;
    ensure!(status.success(), "the client `{name}` failed");
    Ok(())
}
