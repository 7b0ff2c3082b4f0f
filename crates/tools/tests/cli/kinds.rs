//! Each kind of test passes, and fails at the right line once an expectation is spoiled.

use crate::support::{Scratch, edited};

/// Each of `spoilers` is a text, its replacement, and a part of the failure that follows.
#[track_caller]
fn can_fail(text: &str, spoilers: &[(&str, &str, &str)]) {
    let output = Scratch::with(text).run("test a.clif").ok();
    assert_eq!(output, "1 passed, 0 failed, 0 skipped\n");
    for (from, to, failure) in spoilers {
        let run = Scratch::with(edited(text, from, to)).run("test a.clif");
        run.fails_with(&[failure, "0 passed, 1 failed, 0 skipped"]);
    }
}

/// A file whose expectations start on line 13.
fn stored(test: &str, target: &str, expectations: &str) -> String {
    format!(
        "test {test}
set opt_level=speed
target {target}

function %f(i32) -> i32 {{
    ss0 = explicit_slot 4
block0(v0: i32):
    v1 = stack_addr.i64 ss0
    store notrap v0, v1
    v2 = load.i32 notrap v1
    return v2
}}
{expectations}"
    )
}

#[test]
fn cat() {
    let text = stored("cat", "x86_64", "; check: store\n; nextln: v2 = load");
    let failure = "a.clif:14: %f: test cat: `; nextln: v3 = load` does not hold";
    can_fail(&text, &[("nextln: v2", "nextln: v3", failure)]);
}

#[test]
fn directives_of_the_preamble() {
    let text = format!("; not: iadd\n{}", stored("cat", "x86_64", ""));
    can_fail(&text, &[("not: iadd", "not: load", "a.clif:1: %f")]);
}

#[test]
fn print_cfg() {
    let text = stored("print-cfg", "x86_64", "; check: digraph \"%f\"");
    can_fail(&text, &[("\"%f\"", "\"%g\"", "a.clif:13: %f")]);
}

#[test]
fn alias_analysis() {
    let text = stored("alias-analysis", "x86_64", "; check: v2 -> v0");
    can_fail(&text, &[("-> v0", "-> v1", "a.clif:13: %f")]);
}

#[test]
fn optimize() {
    let text = stored("optimize", "x86_64", "; check: store\n; check: return v0");
    can_fail(
        &text,
        &[
            ("check: return v0", "check: return v2", "a.clif:14: %f"),
            ("test optimize", "test optimize sroa", "a.clif:13: %f"),
        ],
    );
}

#[test]
fn compile() {
    let text = stored("compile", "aarch64", "; check: str w0");
    can_fail(
        &text,
        &[
            (
                "str w0",
                "str w1",
                "a.clif:13: %f: test compile, target aarch64",
            ),
            ("test compile", "test compile sroa", "a.clif:13: %f"),
            (
                "test compile",
                "test compile expect-fail",
                "expected to fail",
            ),
        ],
    );
}

#[test]
fn compile_precisely() {
    let expected = "; VCode:\n; block0:\n;   ret\n;\n; Disassembled:\n; ret\n;; A remark.";
    let text = stored("compile precise-output sroa", "pulley64", expected);
    can_fail(&text, &[("; ret\n", "; nop\n", "-; nop\n+; ret\n")]);
}

#[test]
fn compile_expecting_failure() {
    let text = stored("compile expect-fail", "x86_64", "");
    let text = edited(&text, "store notrap", "store notrap big");
    can_fail(&text, &[(" expect-fail", "", "Unsupported feature")]);
}

#[test]
fn sroa() {
    let text = stored("sroa", "x86_64", "; not: store\n; check: return v0");
    can_fail(&text, &[("return v0", "return v2", "a.clif:14: %f")]);
}

#[test]
fn sroa_with_remarks() {
    let text = stored(
        "sroa remarks pin=ss0",
        "x86_64",
        "; check: ss0: memory (pinned)",
    );
    can_fail(&text, &[(" pin=ss0", "", "ss0: promoted")]);
}

#[test]
fn run_lines() {
    let lines = "; run: %f(7) == 7\n; run: %f(1) != 2";
    let host = std::env::consts::ARCH;
    for (test, target) in [("run", host), ("run", "pulley64"), ("interpret", "s390x")] {
        can_fail(
            &stored(test, target, lines),
            &[
                (
                    "== 7",
                    "== 8",
                    "without SROA: Failed test: run: %f(7) == 8, actual: 7",
                ),
                ("== 7", "== 8", "with SROA: Failed test"),
                ("!= 2", "!= 1", "a.clif:14: %f"),
                ("== 7", "= 7", "a.clif:13: %f"),
            ],
        );
    }
}

#[test]
fn verifier() {
    let text = "test verifier
function %f(i32, i64) {
block0(v0: i32, v1: i64):
    v2 = iadd v0, v1 ; error: has type i64
    return
}";
    can_fail(
        text,
        &[
            (
                "type i64",
                "type f64",
                "a.clif:4: %f: test verifier: expected the error",
            ),
            (
                " ; error: has type i64",
                "",
                "a.clif:4: %f: test verifier: unexpected error",
            ),
            ("v0, v1 ;", "v0, v0 ;", "expected the error"),
        ],
    );
}

#[test]
fn domtree() {
    let text = "test domtree
function %f(i32) {
block0(v0: i32):
    brif v0, block1, block2 ; dominates: block1 block2
block1:
    jump block2
block2:
    return
}
; check: cfg_postorder: block2 block1 block0
; check: block0: block1 block2";
    can_fail(
        text,
        &[
            (": block1 block2\n", ": block1\n", "no comment says so"),
            (
                " block2\nblock1:\n    jump block2",
                "\nblock1:\n    jump block2 ; dominates: block2",
                "a.clif:6: %f",
            ),
            (
                "block2 block1 block0",
                "block1 block2 block0",
                "a.clif:10: %f",
            ),
        ],
    );
}

#[test]
fn inline() {
    let text = "test inline
function %one() -> i32 {
block0:
    v0 = iconst.i32 1
    return v0
}
; check: (no functions inlined into %one)
function %f() -> i32 {
    fn0 = %one() -> i32
block0:
    v0 = call fn0()
    return v0
}
; not: call
; check: iconst.i32 1";
    can_fail(
        text,
        &[
            ("into %one", "into %two", "a.clif:7: %one"),
            ("fn0 = %one", "fn0 = %two", "%f: test inline"),
        ],
    );
}

#[test]
fn bad_test_lines() {
    let text = stored("sroa max-slot-size=8", "x86_64", "");
    can_fail(
        &text,
        &[
            ("test sroa", "test srao", "a.clif:1: test srao"),
            ("max-slot-size=8", "precise-outptu", "'precise-outptu'"),
            ("=8", "=eight", "invalid value 'eight'"),
            ("test sroa max-slot-size=8", "", "there is no `test` line"),
        ],
    );
}
