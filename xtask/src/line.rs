//! `cargo xtask line`: this whole workspace, fuzzer and filetests included, on another Cranelift.
//!
//! Only the two libraries have a feature for each line. The other crates get theirs in a copy of
//! the workspace whose manifests are rewritten.

use crate::project_root;
use crate::registry::{self, LINES, build_apart};
use crate::tree::Tree;
use anyhow::{Context, Result, ensure};
use std::fs;
use std::path::Path;
use toml::{Table, Value};

/// Wasmtime's version is that of Cranelift, less this.
const WASMTIME_OFFSET: u64 = 87;

/// The crates that the registry lacks after some line. That line's source then stands in.
const STAND_INS: [(&str, u64); 3] = [
    ("cranelift-interpreter", 137),
    ("cranelift-object", 138),
    ("cranelift-reader", 137),
];

/// From which line on what must be spelled otherwise, in a stand-in or in our tools.
const RESPELLINGS: &[(u64, &str, &str)] = &[
    (137, "buffer.alignment", "buffer.min_alignment"),
    (137, "FinalizedRelocTarget::Func", "RelocTarget::Label"),
    (137, "FinalizedRelocTarget", "RelocTarget"),
    (
        137,
        "FunctionOffset(id, *offset)",
        "FunctionOffset(id, offset.as_offset())",
    ),
    (137, ".loc.bits()", ".loc.as_abs().bits()"),
    (137, "(span.loc)", "(span.loc.as_abs())"),
    (137, "{ span.loc }", "{ span.loc.as_abs() }"),
    (138, "with_aligned()", "with_aligned(true)"),
    (138, "with_readonly()", "with_readonly(true)"),
    (138, "with_can_move()", "with_can_move(true)"),
    (138, "set_aligned()", "set_aligned(true)"),
    (138, "set_readonly()", "set_readonly(true)"),
    (138, "set_can_move()", "set_can_move(true)"),
    (
        138,
        "Opcode::Nop => ControlFlow",
        "Opcode::Nop | Opcode::InterruptPoll => ControlFlow",
    ),
    (
        139,
        "stack_limit.is_some()",
        "stack_limit.limit().is_some()",
    ),
    (
        139,
        "stack_limit = Some(limit)",
        "stack_limit = cranelift_codegen::ir::StackLimit::Trap { limit }",
    ),
    (139, "= func.stack_limit;", "= func.stack_limit.limit();"),
];

/// Run cargo on a copy of this workspace that uses another line of Cranelift.
#[derive(clap::Args)]
pub struct Options {
    /// Such as 139 for 0.139
    #[arg(value_parser = clap::value_parser!(u64).range(LINES))]
    line: u64,

    /// A command of cargo
    #[arg(default_value = "test")]
    command: String,

    /// Its arguments
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    arguments: Vec<String>,
}

pub fn run(options: &Options) -> Result<()> {
    let (root, line) = (project_root(), options.line);
    let mut copy = Tree::default();
    for folder in ["crates", "xtask", "filetests", "docs"] {
        copy.add(Path::new(folder), Tree::read(&root.join(folder))?);
    }
    for file in ["Cargo.toml", "README.md"] {
        copy.files.insert(file.into(), fs::read(root.join(file))?);
    }
    let mut patches = Table::new();
    for (name, last) in STAND_INS.into_iter().filter(|it| it.1 < line) {
        let source = registry::folder_of(&registry::fetch(name, &format!("0.{last}"))?);
        let folder = Path::new("stand-ins").join(name);
        copy.add(&folder, Tree::read(&source)?);
        patches.insert(name.into(), table("path", Value::try_from(folder)?));
    }

    for (path, bytes) in &mut copy.files {
        if path.ends_with("Cargo.toml") {
            let mut manifest: Table = toml::from_slice(bytes)?;
            move_to_line(&mut manifest, line);
            if path.starts_with("stand-ins") {
                manifest["package"]["version"] = format!("0.{line}.0").into();
            } else if path == Path::new("Cargo.toml") {
                manifest.insert("patch".into(), table("crates-io", patches.clone().into()));
                manifest.remove("profile");
            }
            *bytes = manifest.to_string().into();
        } else if path.extension().is_some_and(|it| it == "rs") {
            let respellings = RESPELLINGS.iter().filter(|it| it.0 <= line);
            let text = str::from_utf8(bytes)?.to_owned();
            *bytes = respellings
                .fold(text, |text, it| text.replace(it.1, it.2))
                .into();
        }
    }

    // Cargo changes the lock file, so it is no part of the tree.
    let folder = root.join(format!("target/clients/line-{line}"));
    let lock = folder.join("Cargo.lock");
    if lock.exists() {
        fs::remove_file(&lock)?;
    }
    copy.write(&folder)?;
    fs::copy(root.join("Cargo.lock"), lock)?;
    let status = build_apart(&folder, &options.command)
        .args(&options.arguments)
        .status();
    ensure!(
        status.context("cannot start cargo")?.success(),
        "`cargo {}` failed on 0.{line}",
        options.command
    );
    Ok(())
}

/// Makes the default line `line` throughout a manifest, and removes the others.
fn move_to_line(table: &mut Table, line: u64) {
    let is_other = |name: &str| {
        LINES
            .skip(1)
            .any(|line| name.ends_with(&format!("-{line}")))
    };
    for (name, value) in table.iter_mut() {
        let is_ours = name.starts_with("cranelift-sroa");
        let version = match name.split('-').next() {
            Some("cranelift") if !is_ours => format!("0.{line}"),
            Some("pulley" | "wasmtime") => (line - WASMTIME_OFFSET).to_string(),
            _ => String::new(),
        };
        match value {
            Value::Array(features) if is_other(name) => features.clear(),
            Value::String(old) if !version.is_empty() => *old = version,
            Value::Table(dependency) if !version.is_empty() => {
                if let Some(old) = dependency.get_mut("version") {
                    *old = version.into();
                }
            }
            Value::Table(inner) => move_to_line(inner, line),
            _ => {}
        }
    }
    table.retain(|name, value| !(is_other(name) && value.is_table()));
}

fn table(key: &str, value: Value) -> Value {
    Table::from_iter([(key.to_owned(), value)]).into()
}
