//! `bench` and `fork` from the command line. `cargo xtask client fork` builds what `fork` writes.

use assert_cmd::cargo::cargo_bin_cmd;
use std::fs;
use std::path::Path;
use tempfile::tempdir;

/// Runs xtask in `folder`, and gives its output or its error.
fn xtask(folder: &Path, args: &str) -> Result<String, String> {
    let mut command = cargo_bin_cmd!("xtask");
    let output = command.current_dir(folder).args(args.split(' '));
    let output = output.output().unwrap();
    match output.status.code() {
        Some(0) => Ok(String::from_utf8(output.stdout).unwrap()),
        Some(1) => Err(String::from_utf8(output.stderr).unwrap()),
        _ => panic!("{output:?}"),
    }
}

#[track_caller]
fn assert_refused(folder: &Path, args: &str, words: &str) {
    let error = xtask(folder, args).unwrap_err();
    assert!(error.contains(words), "{error}");
}

fn write(path: &Path, text: &str) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, text).unwrap();
}

#[test]
fn a_fork_can_be_written_again_but_not_over_an_edit() {
    let folder = tempdir().unwrap();
    let context = folder.path().join("out/src/context.rs");
    let modified = || fs::metadata(&context).unwrap().modified().unwrap();

    let patch = xtask(folder.path(), "fork -o out").unwrap();
    assert!(patch.starts_with("[patch.crates-io]\ncranelift-codegen = { path = "));
    assert!(folder.path().join("out/src/sroa/mod.rs").is_file());
    let first = modified();
    xtask(folder.path(), "fork -o out").unwrap();
    assert_eq!(modified(), first);
    assert_refused(folder.path(), "fork -o again --source out", "already");

    write(&context, "// Mine.");
    assert_refused(folder.path(), "fork -o out", "context.rs");
    assert_eq!(fs::read_to_string(&context).unwrap(), "// Mine.");
}

#[test]
fn a_fork_is_not_written_among_other_files() {
    let folder = tempdir().unwrap();
    write(&folder.path().join("out/notes.txt"), "Mine.");
    assert_refused(folder.path(), "fork -o out", "holds `notes.txt`");
    assert_refused(folder.path(), "fork -o out/notes.txt", "not a folder");
    assert_eq!(fs::read_dir(folder.path().join("out")).unwrap().count(), 1);
}

#[test]
fn a_source_that_does_not_fit_is_refused() {
    for (name, version, words) in [
        ("cranelift-codegen", "0.140.0", "0.140.0 does not fit"),
        ("cranelift-codegen", "0.135.99", "`pub mod timing;` once"),
        ("other", "0.135.8", "is not cranelift-codegen"),
    ] {
        let folder = tempdir().unwrap();
        let manifest = format!("[package]\nname = {name:?}\nversion = {version:?}\n[workspace]");
        write(&folder.path().join("in/Cargo.toml"), &manifest);
        write(&folder.path().join("in/src/lib.rs"), "");
        assert_refused(folder.path(), "fork -o out --source in", words);
        assert!(!folder.path().join("out").exists());
    }
}

/// Exits with what `%status` returns.
const PROGRAM: &str = "
    function %main() -> i32 system_v {
        ss0 = explicit_slot 4
        fn0 = %status() -> i32 system_v
    block0:
        v0 = stack_addr.i64 ss0
        v1 = call fn0()
        store v1, v0
        v2 = call fn0()
        v3 = load.i32 v0
        return v3
    }";

#[test]
#[cfg(target_os = "linux")]
fn bench_links_runs_counts_and_draws_a_program() {
    let folder = tempdir().unwrap();
    write(&folder.path().join("in/a<b.clif"), PROGRAM);
    let support = folder.path().join("in/status.c");
    let command = "bench in/a<b.clif --link status.c --rounds 2 --inline --chart chart.svg";

    write(&support, "int status(void) { return 0; }");
    let report = xtask(folder.path(), command).unwrap();
    let row = |variant: &str| {
        let mut rows = (report.lines()).map(|row| row.split('|').map(str::trim).collect());
        let row: Option<Vec<_>> = rows.find(|row: &Vec<_>| row.get(2) == Some(&variant));
        row.expect(&report)
    };
    let (run_ms, stack_accesses) = (5, 6);
    assert_eq!(row("stock")[stack_accesses], "2");
    assert_eq!(row("SROA")[stack_accesses], "0");
    assert!(row("SROA + inliner")[run_ms].parse::<f64>().is_ok());
    let chart = fs::read_to_string(folder.path().join("chart.svg")).unwrap();
    assert!(chart.contains("a&lt;b") && chart.contains("Run time"));

    write(&support, "int status(void) { return 3; }");
    assert_refused(folder.path(), command, "exit status: 3");

    let unsteady = "#include <stdio.h>\n#include <unistd.h>
        int status(void) { printf(\"%d\", getpid()); return 0; }";
    write(&support, unsteady);
    assert_refused(folder.path(), command, "the output differs");
}

#[test]
fn bench_gives_the_line_of_a_bad_function() {
    let folder = tempdir().unwrap();
    let invalid = PROGRAM.replace("return v3", "return v0");
    write(&folder.path().join("bad.clif"), &invalid);
    assert_refused(folder.path(), "bench bad.clif", "bad.clif:11");
    assert_refused(folder.path(), "bench missing.clif", "missing.clif");
}

#[test]
fn mutants_of_real_functions_agree() {
    let filetests = Path::new(env!("CARGO_MANIFEST_DIR")).join("../filetests");
    let folder = tempdir().unwrap();
    let mut command = "mutate --count 30".to_owned();
    for (index, entry) in fs::read_dir(filetests.join("promote")).unwrap().enumerate() {
        fs::copy(entry.unwrap().path(), folder.path().join(index.to_string())).unwrap();
        command += &format!(" {index}");
    }
    let report = xtask(folder.path(), &command).unwrap();
    assert!(report.contains("mutants agreed, 0 failed"), "{report}");
}

#[test]
fn threads_compiles_through_a_wrapper_that_reads_the_environment() {
    let folder = tempdir().unwrap();
    let text = "function %f(i64) -> i64 { ss0 = explicit_slot 8
        block0(v0: i64): v1 = stack_addr.i64 ss0 store v0, v1 v2 = load.i64 v1 return v2 }";
    write(&folder.path().join("a.clif"), text);
    let run = |words: &str| {
        let mut command = cargo_bin_cmd!("xtask");
        command.current_dir(&folder).env("CRANELIFT_SROA", words);
        let output = command
            .args(["bench", "--threads", "a.clif", "--rounds", "1"])
            .output()
            .unwrap();
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
    };
    let output = run("remarks");
    assert!(
        output.contains("times as fast") && output.contains("f: ss0: promoted"),
        "{output}"
    );
    assert!(!run("remarks off").contains("ss0"));
    assert!(run("remark").contains("CRANELIFT_SROA: there is no setting `remark`"));
}

#[test]
fn bench_drops_what_the_module_file_makes_local() {
    let folder = tempdir().unwrap();
    let text = "function %unused() { block0: return } function %used() { block0: return }";
    write(&folder.path().join("a.clif"), text);
    write(&folder.path().join("m.json"), r#"{"exports": ["used"]}"#);
    let code_bytes = |args| {
        let report = xtask(folder.path(), args).unwrap();
        let row = report.lines().find(|row| row.contains("| SROA + inliner"));
        let cell = row.unwrap().trim_matches('|').rsplit('|').next();
        cell.unwrap().trim().parse::<u32>().unwrap()
    };
    assert_eq!(
        code_bytes("bench a.clif --inline --rounds 1"),
        2 * code_bytes("bench a.clif --inline --rounds 1 --module m.json")
    );
}

#[test]
fn the_chart_of_the_readme_is_that_of_its_figures() {
    let docs = Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs");
    let folder = tempdir().unwrap();
    fs::copy(docs.join("figures.json"), folder.path().join("a.json")).unwrap();
    xtask(folder.path(), "bench --tradeoff a.json --chart a.svg").unwrap();
    let chart = fs::read_to_string(folder.path().join("a.svg")).unwrap();
    assert_eq!(chart, fs::read_to_string(docs.join("figures.svg")).unwrap());

    write(&folder.path().join("b.json"), "[\n{\"title\": 3}]");
    assert_refused(
        folder.path(),
        "bench --tradeoff b.json --chart b.svg",
        "line 2",
    );
}
