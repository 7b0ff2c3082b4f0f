//! The example's program, run by itself and under `gdb`.
#![cfg(target_os = "linux")]

use std::io::{self, Write};
use std::process::Command;
use tempfile::TempDir;

fn output(folder: &TempDir, program: &str, args: &[&str]) -> String {
    let output = Command::new(program)
        .args(args)
        .current_dir(folder)
        .output()
        .unwrap();
    assert!(output.status.success(), "{program}: {output:?}");
    String::from_utf8(output.stdout).unwrap()
}

fn build(level: &str) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    output(
        &folder,
        env!("CARGO_BIN_EXE_cranelift-sroa-example-aot"),
        &[level],
    );
    output(&folder, "cc", &["main.o", "leaf.o"]);
    folder
}

#[test]
fn the_program_runs_with_the_other_unit_inlined() {
    let folder = build("speed");
    assert_eq!(output(&folder, "./a.out", &[]), "BM");
    output(&folder, "cc", &["main.o", "-o", "alone"]);
    assert_eq!(output(&folder, "./alone", &[]), "BM");
}

#[test]
fn gdb_stops_in_each_inlined_call_and_prints_a_promoted_field() {
    if Command::new("gdb").arg("--version").output().is_err() {
        // The harness hides what `eprintln` prints in a test that passes.
        return writeln!(io::stderr(), "skipped: gdb is not installed").unwrap();
    }
    let commands = [
        "break leaf",
        "run",
        "backtrace",
        "up",
        "print p.x",
        "continue",
        "backtrace",
        "continue",
    ];
    let mut args = vec!["-nx", "-batch", "a.out"];
    args.extend(commands.into_iter().flat_map(|command| ["-ex", command]));
    // Cranelift's optimiser drops the labels and lines of the values that it rewrites.
    for (level, field) in [("none", "$1 = 11"), ("speed", "$1 = ")] {
        let session = output(&build(level), "gdb", &args);
        let frames = |line| ["#0  leaf () at program.c", line, "main () at program.c:20"];
        let [first, second] =
            ["middle () at program.c:14", "middle () at program.c:15"].map(frames);
        let mut rest = session.as_str();
        for expected in first
            .into_iter()
            .chain([field])
            .chain(second)
            .chain(["exited normally"])
        {
            let found = rest.split_once(expected);
            rest = found
                .unwrap_or_else(|| panic!("no `{expected}` in its place:\n{session}"))
                .1;
        }
    }
}
