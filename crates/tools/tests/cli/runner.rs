//! Finding, isolating and reporting tests.

use crate::support::{PAIR, Run, Scratch, assert_has, edited};

/// A file whose run line, on line 7, runs `body`.
fn running(header: &str, body: &str) -> String {
    format!("{header}\nfunction %f() -> i8 {{\nfn0 = %f() -> i8\nblock0:\n{body}\n}}\n; run\n")
}

#[test]
fn a_bad_test_fails_alone() {
    let scratch = Scratch::new();
    let recursion = "v0 = call fn0() return v0";
    let null = "v0 = iconst.i64 0 v1 = load.i8 v0 return v1";
    let unknown = "v0 = get_stack_pointer.i64 v1 = ireduce.i8 v0 return v1";
    scratch.write(
        "t/hang.clif",
        running("test run", "jump block1 block1: jump block1"),
    );
    scratch.write("t/null.clif", running("test run", null));
    scratch.write("t/panic.clif", running("test interpret", unknown));
    scratch.write("t/recursion.clif", running("test run", recursion));
    scratch.write("t/trap.clif", running("test run", "trap user1"));
    scratch.write("t/trap2.clif", running("test interpret", "trap user1"));
    scratch.write("t/z/good.clif", PAIR);
    scratch.write("t/z/notes.txt", "This is no test.");
    scratch.run("test --timeout 2 t").fails_with(&[
        "hang.clif:7: %f: test run, without SROA: timed out after 2s",
        "null.clif:7: %f: test run, without SROA: the code trapped or the process died",
        "panic.clif:7: %f: test interpret, without SROA: internal error",
        "recursion.clif:7: %f: test run",
        "trap.clif:7: %f: test run, without SROA: the code trapped",
        "trap2.clif:7: %f: test interpret, without SROA: the code trapped",
        "1 passed, 6 failed, 0 skipped\n",
    ]);
}

#[test]
fn the_functions_after_a_trap_still_run() {
    let trap = running("test run", "trap user1");
    let sum = &PAIR[PAIR.find("function").unwrap()..];
    let scratch = Scratch::with(trap + &edited(sum, "== 3", "== 4"));
    scratch.run("test a.clif").fails_with(&[
        "a.clif:7: %f: test run, without SROA: the code trapped",
        "a.clif:20: %sum: test run, with SROA: Failed test",
        "%sum(20, 22) -> 42",
    ]);
}

#[test]
fn a_symbol_that_nothing_defines_is_named() {
    let text = running("test run", "v0 = call fn0() return v0");
    let text = edited(&text, "fn0 = %f", "fn0 = %no_such_symbol");
    for header in ["test run", "test run\ntarget pulley64"] {
        let scratch = Scratch::with(edited(&text, "test run", header));
        scratch
            .run("test a.clif")
            .fails_with(&["a.clif", "no_such_symbol"]);
    }
}

#[test]
fn skips_have_reasons() {
    let scratch = Scratch::new();
    scratch.write(
        "a.clif",
        running("test run\ntarget pulley32be", "trap user1"),
    );
    scratch.write("b.clif", running("test compile\ntarget i686", "trap user1"));
    assert_eq!(
        scratch.run("test .").ok(),
        "0 passed, 0 failed, 2 skipped\n"
    );
    let reasons = [
        "another pointer width or byte order",
        "unsupported target 'i686'",
    ];
    assert_has(&scratch.run("test -v .").ok(), &reasons);
}

#[test]
fn a_folder_without_tests_is_an_error() {
    let scratch = Scratch::with(PAIR);
    scratch.write("empty/notes.txt", "");
    scratch
        .run("test a.clif empty")
        .fails_with(&["empty: no .clif file"]);
}

#[test]
fn threads_do_not_change_the_output() {
    let scratch = Scratch::new();
    for sum in 0..6 {
        scratch.write(
            &format!("{sum}.clif"),
            edited(PAIR, "== 3", &format!("== {sum}")),
        );
    }
    let [one, many] = ["1", "4"].map(|n| {
        Run::of(
            scratch
                .command("test -v .")
                .env("CRANELIFT_FILETESTS_THREADS", n),
        )
    });
    assert_eq!(one, many);
    one.fails_with(&["1 passed, 5 failed"]);
}

#[test]
fn print_lines_print_once() {
    for command in ["run a.clif", "interpret a.clif"] {
        let output = Scratch::with(PAIR).run(command).ok();
        assert_eq!(
            output,
            "%sum(20, 22) -> 42\n1 passed, 0 failed, 0 skipped\n"
        );
    }
}

#[test]
fn pass_replaces_the_header() {
    let scratch = Scratch::with(format!("{PAIR}; check: addw\n"));
    scratch.run("pass a.clif riscv64 compile").ok();
    let failure = "test compile, target s390x";
    scratch
        .run("pass a.clif s390x compile")
        .fails_with(&[failure]);
}

#[test]
fn colour_follows_the_environment() {
    let scratch = Scratch::with(PAIR);
    let has_colour = |variables: &[(&str, &str)]| {
        let mut command = scratch.command("test a.clif");
        Run::of(command.envs(variables.to_vec()))
            .ok()
            .contains('\x1b')
    };
    assert!(!has_colour(&[]));
    assert!(has_colour(&[("CLICOLOR_FORCE", "1")]));
    assert!(!has_colour(&[("CLICOLOR_FORCE", "1"), ("NO_COLOR", "1")]));
}
