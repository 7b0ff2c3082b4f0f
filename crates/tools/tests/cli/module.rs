//! `--module`.

use crate::support::{Run, Scratch, assert_has, edited};

/// `%main` calls `%double` through a table, and nothing calls `%unused`.
const PROGRAM: &str = "test sroa inline module=a.json
target x86_64

function %double(i64) -> i64 {
block0(v0: i64):
    v1 = iadd v0, v0
    return v1
}

function %unused() {
block0:
    return
}
; check: %unused is dropped

function %main() -> i64 {
    gv0 = symbol colocated %table
    sig0 = (i64) -> i64
block0:
    v0 = symbol_value.i64 gv0
    v1 = load.i64 notrap v0
    v2 = load.i64 notrap v0+8
    v3 = call_indirect sig0, v1(v2)
    return v3
}
; not: +8
";

const MODULE: &str = r#"{
  "exports": ["main"],
  "constants": {
    "table": {
      "bytes": "00000000000000001500000000000000",
      "pointers": [{"offset": 0, "symbol": "double", "addend": 0}]
    }
  }
}"#;

fn scratch(module: impl AsRef<[u8]>) -> Scratch {
    let scratch = Scratch::with(PROGRAM);
    scratch.write("a.json", module);
    scratch
}

#[test]
fn every_command_drops_and_folds() {
    let scratch = scratch(MODULE);
    for command in ["sroa", "compile -p -o a.o"] {
        let text = scratch
            .run(&format!("{command} a.clif --inline --module a.json"))
            .ok();
        assert_has(&text, &["function %main"]);
        assert!(!text.contains("%unused") && !text.contains("+8"), "{text}");
    }
    let object = std::fs::read(scratch.path("a.o")).unwrap();
    assert!(!String::from_utf8_lossy(&object).contains("unused"));
    let text = scratch.run("sroa a.clif --explain --module a.json").ok();
    assert_has(&text, &["1 of 3 functions are no longer reached"]);

    // A `test` line names the file from its own folder.
    scratch.write("sub/b.clif", edited(PROGRAM, "a.json", "../a.json"));
    scratch.run("test a.clif sub").ok();
}

#[test]
fn run_lines_and_other_files_reach_local_functions() {
    let scratch = scratch(MODULE);
    scratch.write(
        "b.clif",
        edited(PROGRAM, "; check: %unused is dropped", "; run: %unused()"),
    );
    assert_has(
        &scratch.run("sroa b.clif --module a.json").ok(),
        &["function %unused"],
    );
    scratch.write("a.json", edited(MODULE, "\"main\"", "\"main\", \"other\""));
    scratch.write(
        "c.clif",
        "target x86_64\nfunction %other() { fn0 = %unused()\n block0: call fn0()\n return }",
    );
    let text = scratch.run("compile -p a.clif c.clif --module a.json").ok();
    assert_has(&text, &["function %unused"]);
}

#[test]
fn files_of_one_object_know_what_the_others_name() {
    let scratch = scratch(MODULE);
    scratch.write(
        "user.clif",
        "target x86_64
         function %user(i64, f64) -> f64 {
             ss0 = explicit_slot 8
             sig0 = (i64) -> i32
         block0(v0: i64, v1: f64):
             v2 = stack_addr.i64 ss0
             v3 = fadd v1, v1
             store notrap v3, v2
             v4 = call_indirect sig0, v0(v0)
             v5 = load.f64 notrap v2
             return v5
         }",
    );
    for (callee, size) in [
        ("puts(i64)", 0),
        ("_setjmp(i64)", 8),
        ("fesetround(i32)", 8),
    ] {
        scratch.write(
            "other.clif",
            format!(
                "target x86_64
                 function %other() -> i64 {{
                     fn0 = %{callee} -> i32
                 block0:
                     v0 = func_addr.i64 fn0
                     return v0
                 }}"
            ),
        );
        let text = scratch.run("compile -p other.clif user.clif").ok();
        assert_has(&text, &[&format!("ss0 = explicit_slot {size}")]);
    }
}

#[test]
fn the_file_may_be_saved_in_any_way_or_piped() {
    let command = "sroa a.clif --inline --module a.json";
    let clean = scratch(MODULE).run(command).ok();
    let windows = format!(
        "\u{feff}{}",
        MODULE.replace('\n', "\r\n").replace("  ", "\t")
    );
    let utf16 = Vec::from_iter(windows.encode_utf16().flat_map(u16::to_le_bytes));
    for contents in [windows.into_bytes(), utf16] {
        assert_eq!(scratch(contents).run(command).ok(), clean);
    }
    let scratch = scratch("");
    let mut piped = scratch.command("sroa a.clif --inline --module -");
    assert_eq!(Run::of(piped.write_stdin(MODULE)).ok(), clean);
}

#[test]
fn a_malformed_file_is_refused_with_its_line() {
    let second = "0}, {\"offset\": 4, \"symbol\": \"main\"}]";
    for (from, to, message) in [
        ("\"main\"]", "\"main\"", "a.json:3: expected `,` or `]`"),
        ("exports", "export", "a.json:2: unknown field `export`"),
        ("[\"main\"]", "\"main\"", "a.json:2: invalid type"),
        ("15", "1g", "a.json:5: Invalid character 'g'"),
        ("15", "5", "a.json:5: Odd number of digits"),
        ("\"offset\": 0", "\"offset\": -1", "a.json:6: invalid value"),
        (
            "\"offset\": 0",
            "\"offset\": 9",
            "a.json:4: `table`: the pointer at 9 does not fit",
        ),
        (
            "0}]",
            second,
            "a.json:4: `table`: the pointers at 0 and 4 overlap",
        ),
        (
            "    }\n",
            "    },\n\"table\": {}",
            "a.json:8: `table` is given twice",
        ),
        (
            "\"table\"",
            "\"main\"",
            "%main: the module file has it as a constant",
        ),
        (MODULE, "\n[]", "a.json:2: expected a JSON object"),
        (MODULE, "", "a.json:1: EOF"),
    ] {
        let scratch = scratch(edited(MODULE, from, to));
        for command in ["sroa", "compile", "check"] {
            scratch
                .run(&format!("{command} a.clif --module a.json"))
                .fails_with(&[message]);
        }
        scratch.run("test a.clif").fails_with(&[message]);
    }
    scratch("")
        .run("sroa a.clif --module b.json")
        .fails_with(&["b.json: cannot read the file"]);
    let run = scratch(edited(MODULE, "\"main\"", "\"mian\"")).run("sroa a.clif --module a.json");
    assert_has(
        &run.stderr,
        &["warning: a.json: 1 of the exports, such as `mian`"],
    );
}

#[test]
fn the_file_can_describe_callees() {
    let scratch = Scratch::with(
        "function %f(i64) -> i64 {
            ss0 = explicit_slot 16
            sig0 = (i64) system_v
            fn0 = %runtime sig0
        block0(v0: i64):
            v1 = stack_addr.i64 ss0
            store v0, v1+8
            call fn0(v1)
            v2 = iconst.i64 4096
            call_indirect sig0, v2(v1)
            call_indirect sig0, v0(v1)
            v3 = load.i64 v1+8
            return v3
        }",
    );
    let borrows = r#"{"params": [{"reads": [0, 8], "writes": [0, 0]}]}"#;
    for (by_address, result) in [
        (borrows, "8 of 16 bytes"),
        (r#"{"returns_twice": true}"#, "returns-twice"),
    ] {
        scratch.write(
            "a.json",
            format!(
                r#"{{"functions": {{"runtime": {borrows}}}, "addresses": {{"4096": {by_address}}},
                "signatures": {{"(i64) system_v": {borrows}}}}}"#
            ),
        );
        assert_has(
            &scratch.run("sroa a.clif --explain --module a.json").ok(),
            &[result],
        );
    }
}

/// Otherwise each of its functions would work on all that is below it.
#[test]
fn a_long_chain_of_only_callers_is_cut() {
    let link = |index: u32| {
        format!(
            "function %f{index}(i64) -> i64 {{
                 fn0 = colocated %f{}(i64) -> i64
             block0(v0: i64):
                 v1 = load.i64 v0
                 store v0, v1
                 v2 = call fn0(v1)
                 return v2
             }}\n",
            index + 1
        )
    };
    for (length, left) in [(30, 1), (100, 4)] {
        let scratch = Scratch::with(String::from_iter((0..length).map(link)));
        scratch.write("a.json", r#"{"exports": ["f0"]}"#);
        let text = scratch.run("sroa a.clif --inline --module a.json").ok();
        assert_eq!(text.matches("function ").count(), left, "{text}");
    }
}
