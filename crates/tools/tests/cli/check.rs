//! `check`, and `test check`.

use crate::support::{PAIR, Scratch, assert_has, edited};
use std::path::Path;
use walkdir::WalkDir;

#[test]
fn the_pass_is_checked_with_its_flags() {
    let scratch = Scratch::with(PAIR);
    for flags in ["", "--inline", "--max-slot-size 4 --function %sum --seed 7"] {
        assert_has(
            &scratch.run(&format!("check a.clif {flags}")).ok(),
            &["no difference", "compared: 1 of 1", "reached: 1 of 1"],
        );
    }
    let fails = |line, part| scratch.run(line).fails_with(&[part]);
    fails("check a.clif --function nobody", "no function %nobody");
    fails("check a.clif --effort 0", "above 0");
    fails("check a.clif -o ./a.clif", "overwrite an input");
    fails("check a.clif a.clif --inline", "only `--module`");
}

#[test]
fn two_files_differ_and_the_filetest_shows_it() {
    let scratch = Scratch::with(PAIR);
    scratch.run("sroa a.clif -o b.clif").ok();
    scratch.run("check a.clif b.clif").ok();
    scratch.write("b.clif", edited(&scratch.read("b.clif"), "iadd", "isub"));
    scratch
        .run("check a.clif b.clif -o small.clif")
        .fails_with(&[
            "a.clif:7: %sum(",
            "returns, but result 0 is",
            "event 1, before: %sum, block0: return v5",
            "a filetest of %sum is in small.clif",
            "1 function differs",
        ]);
    scratch.run("test small.clif").fails_with(&["result 0 is"]);
    scratch.write(
        "small.clif",
        edited(&scratch.read("small.clif"), "isub", "iadd"),
    );
    scratch.run("test small.clif").ok();

    scratch.write("b.clif", edited(PAIR, "%sum(i32", "%other(i32"));
    scratch
        .run("check a.clif b.clif")
        .fails_with(&["no function of this name"]);
}

#[test]
fn a_module_file_tells_of_exports_and_constants() {
    let text = "function %main() -> i8 {
    fn0 = colocated %first() -> i8
block0:
    v0 = call fn0()
    return v0
}

function %first() -> i8 {
    gv0 = symbol %text
block0:
    v0 = symbol_value.i64 gv0
    v1 = load.i8 notrap v0
    return v1
}";
    let scratch = Scratch::with(text);
    let module = r#"{"exports": ["main"], "constants": {"text": {"bytes": "2a", "pointers": []}}}"#;
    scratch.write("m.json", module);
    scratch.run("check a.clif --inline --module m.json").ok();

    let folded = "function %main() -> i8 {\nblock0:\nv0 = iconst.i8 42\nreturn v0\n}";
    scratch.write("b.clif", folded);
    let report = scratch.run("check a.clif b.clif --module m.json").ok();
    assert_has(&report, &["run only as callees: 1", "compared: 1 of 1"]);
    scratch
        .run("check a.clif b.clif -o c.clif")
        .fails_with(&["2 functions differ"]);
    scratch.write("b.clif", edited(folded, "42", "43"));
    scratch
        .run("check a.clif b.clif --module m.json -o c.clif")
        .fails_with(&["0x2b and not 0x2a"]);
    scratch
        .run("test c.clif")
        .fails_with(&["0x2b and not 0x2a"]);
}

#[test]
fn code_that_leaves_its_slot_is_told_so() {
    let text = edited(PAIR, "store notrap v1, v2+4", "store notrap v1, v2+6");
    let run = Scratch::with(text).run("check a.clif");
    assert_has(
        &run.stderr,
        &["a.clif:13: %sum leaves its slot", "bytes 6..10 of ss0"],
    );
    assert_has(&run.ok(), &["compared: 0 of 1"]);
}

#[test]
fn a_test_line_takes_the_options_of_the_pass() {
    let scratch = Scratch::with(edited(PAIR, "test run", "test check inline\ntest check"));
    scratch.run("test a.clif").ok();
    scratch.write("a.clif", edited(PAIR, "test run", "test check pairs"));
    scratch
        .run("test a.clif")
        .fails_with(&["a.clif:2", "no namesake"]);
}

#[test]
fn every_filetest_of_the_pass_checks() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../filetests");
    let (scratch, mut checked) = (Scratch::new(), 0);
    for entry in WalkDir::new(folder) {
        let text = std::fs::read_to_string(entry.unwrap().path()).unwrap_or_default();
        let mut lines = text.lines();
        if lines.any(|line| line.starts_with("test sroa") || line.starts_with("test run")) {
            scratch.write("a.clif", text);
            scratch.run("check a.clif --effort 0.05").ok();
            scratch.run("check a.clif --effort 0.05 --inline").ok();
            checked += 1;
        }
    }
    assert!(checked > 50);
}
