//! `CRANELIFT_TEST_BLESS=1`.

use crate::support::{Run, Scratch, edited};

const RIGHT: &str = "\
test optimize precise-output
test interpret
target x86_64

;; Zéro.
function %zero() -> i8 {
block0:
    v0 = iconst.i8 0 ;; Inside.
    return v0
}
; run: %zero() == 0

; function %zero() -> i8 fast {
; block0:
;     v0 = iconst.i8 0
;     return v0  ; v0 = 0
; }

;; About the next function.
function %nothing() {
block0:
    return
}

; function %nothing() fast {
; block0:
;     return
; }
";

fn bless(scratch: &Scratch) -> Run {
    Run::of(
        scratch
            .command("test a.clif")
            .env("CRANELIFT_TEST_BLESS", "1"),
    )
}

#[test]
fn rewrites_only_the_expectations() {
    let stale = edited(RIGHT, ";     v0 = iconst.i8 0\n", "; old\n; older\n");
    let missing = &stale[..stale.find("\n; function %nothing").unwrap()];
    let forms: [fn(&str) -> String; 4] = [
        str::to_owned,
        |text| text.replace('\n', "\r\n"),
        |text| format!("\u{feff}{text}"),
        |text| text.trim_end().replace('\n', "\r\n"),
    ];
    for saved in forms {
        let scratch = Scratch::with(saved(missing));
        scratch.run("test a.clif").fails_with(&["-; older"]);
        assert!(bless(&scratch).ok().starts_with("BLESS a.clif"));
        assert_eq!(scratch.read("a.clif"), saved(RIGHT));
        scratch.run("test a.clif").ok();
    }
}

#[test]
fn leaves_what_holds() {
    let text = RIGHT.replace(";     ", ";\t");
    let scratch = Scratch::with(&text);
    assert_eq!(bless(&scratch).ok(), "1 passed, 0 failed, 0 skipped\n");
    assert_eq!(scratch.read("a.clif"), text);
}

#[test]
fn refuses_when_targets_disagree() {
    let text = edited(RIGHT, "optimize", "compile");
    let text = edited(&text, "target x86_64", "target x86_64\ntarget s390x");
    let scratch = Scratch::with(&text);
    bless(&scratch).fails_with(&["cannot bless", "different output"]);
    assert_eq!(scratch.read("a.clif"), text);
}

#[test]
fn does_not_hide_a_failing_run_line() {
    let text = edited(RIGHT, "== 0", "== 1");
    let scratch = Scratch::with(&text);
    bless(&scratch).fails_with(&["actual: 0"]);
    assert_eq!(scratch.read("a.clif"), text);
}
