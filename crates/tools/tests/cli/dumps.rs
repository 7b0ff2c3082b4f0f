//! CLIF as other compilers and older versions print it.

use crate::support::{Scratch, assert_has};

/// To the reader, the `userextname0` of `u0:1` is its callee, and that of `u0:0` is nothing.
const DISPLAYED: &str = "target x86_64
function u0:0() -> i64 system_v {
    gv0 = symbol colocated userextname0
block0:
    v0 = symbol_value.i64 gv0
    return v0
}
function u0:1() -> i64 system_v {
    gv0 = symbol colocated userextname0
    fn0 = colocated u0:0() -> i64 system_v
block0:
    v0 = call fn0()
    v1 = symbol_value.i64 gv0
    v2 = isub v0, v1
    return v2
}";

#[test]
fn a_name_that_text_does_not_define_is_no_other_name() {
    let scratch = Scratch::with(DISPLAYED);
    let text = scratch.run("sroa --inline a.clif").ok();
    assert_eq!(
        text.matches("symbol colocated userextname0").count(),
        2,
        "{text}"
    );
    assert_has(&text, &["symbol colocated u4000000000:0"]);
    scratch.write("b.clif", &text);
    assert_eq!(
        scratch
            .run("cat a.clif")
            .ok()
            .matches("userextname0")
            .count(),
        2
    );

    scratch.write("c.clif", DISPLAYED.replace("u0:", "u1:"));
    for (files, symbols) in [("a.clif", 2), ("b.clif", 2), ("a.clif c.clif", 4)] {
        scratch
            .run(&format!("compile --inline {files} -o a.o"))
            .ok();
        let object = std::fs::read(scratch.path("a.o")).unwrap();
        assert_eq!(
            String::from_utf8_lossy(&object)
                .matches("u400000000")
                .count(),
            symbols,
            "{files}"
        );
    }
}

#[test]
fn functions_with_the_default_name_get_a_warning() {
    let run = Scratch::with(DISPLAYED.replace("u0:1", "u0:0")).run("sroa --inline a.clif");
    assert_has(&run.stderr, &["a.clif:8: several functions are named u0:0"]);
    run.ok();
}

#[test]
fn a_run_line_may_call_a_function_by_number() {
    let text = "function u0:7(i8) -> i8 { block0(v0: i8): return v0 }\n; run: u0:7(3) == 3\n; print: u0:7(4)";
    assert_has(
        &Scratch::with(text).run("run a.clif").ok(),
        &["u0:7(4) -> 4"],
    );
    Scratch::with(text.replace("== 3", "== 2"))
        .run("run a.clif")
        .fails_with(&["a.clif:2"]);
}

fn function(header: &str, declaration: &str, inst: &str) -> Scratch {
    Scratch::with(format!(
        "{header}\nfunction %f(i64) {{\n{declaration}\nblock0(v0: i64):\n{inst}\nreturn\n}}"
    ))
}

#[test]
fn each_old_form_is_called_old_and_gets_its_spelling() {
    for (header, declaration, inst, old, today) in [
        ("set enable_simd", "", "", "enable_simd", "remove it"),
        ("set opt_level=best", "", "", "best", "speed_and_size"),
        ("set never_heard_of", "", "", "never_heard_of", "remove it"),
        (
            "",
            "jt0 = jump_table [block0]",
            "",
            "jt0",
            "br_table v0, block9, [",
        ),
        (
            "",
            "sig0 = () wasmtime_system_v",
            "",
            "wasmtime_system_v",
            "`system_v`",
        ),
        ("", "sig0 = (b8x16)", "", "b8x16", "integers"),
        (
            "",
            "ss0 = explicit_slot 8, offset -8",
            "",
            "offset",
            "remove it",
        ),
        (
            "",
            "",
            "v1 = stack_load.i64 ss0",
            "stack_load",
            "`stack_addr`",
        ),
        (
            "",
            "",
            "v1 = icmp_imm eq v0, 1",
            "icmp_imm",
            "`iconst` and then `icmp`",
        ),
        ("", "", "jump ebb3", "ebb3", "`block3`"),
        ("", "", "trap unreachable", "unreachable", "`user1`"),
        (
            "",
            "",
            "v1 = load.i64 little heap v0",
            "heap",
            "region0 = 0 \"heap\"",
        ),
    ] {
        let run = function(header, declaration, inst).run("sroa a.clif");
        run.fails_with(&["a.clif:", old, "from an older Cranelift", today]);
    }
}

#[test]
fn one_error_lists_each_kind_of_old_form() {
    let declarations = "gv0 = symbol %a\ngv1 = iadd_imm.i64 gv0, 8";
    let run = function(
        "set enable_simd",
        declarations,
        "brz v0, ebb1\nbrz v0, ebb2\njump ebb3",
    )
    .run("cat a.clif");
    let lines = Vec::from_iter(run.stderr.lines());
    assert_eq!(lines.len(), 3, "{lines:?}");
    assert_has(lines[1], &["line 6: `brz`"]);
    assert_has(lines[2], &["line 8: `ebb3`"]);
}

#[test]
fn a_frame_beyond_the_limit_is_explained() {
    for size in ["0x3fff_fff8", "0x4000_0000", "0xffff_ffff"] {
        let slot = format!("ss0 = explicit_slot {size}");
        let scratch = function("test run", &slot, "v1 = stack_addr.i64 ss0\nstore v1, v0");
        for command in ["compile", "compile --no-sroa"] {
            scratch.run(&format!("{command} a.clif")).fails_with(&[
                "a.clif:2: %f",
                "frame",
                "1 GiB",
            ]);
        }
    }
}

#[test]
fn compile_falls_back_to_the_input_and_says_so() {
    // The caller's frame is so near the limit that the callee's slot does not fit.
    let function = |name: &str, slot: &str, last: &str| {
        format!(
        "function %{name}(i64) -> i64 {{ ss0 = explicit_slot {slot}\n fn0 = colocated %callee(i64) -> i64
        block0(v0: i64): v1 = stack_addr.i64 ss0\n v2 = iadd v1, v0\n store v0, v2\n {last}\n return v3 }}\n"
    )
    };
    let text = function("callee", "512", "v4 = iadd v2, v0 v3 = load.i64 v4")
        + &function("caller", "0x3fff_ff00, key = 1", "v3 = call fn0(v0)");
    let (scratch, command) = (
        Scratch::with(text),
        "compile a.clif --inline --always-inline callee",
    );
    let run = scratch.run(command);
    assert_has(
        &run.stderr,
        &["warning: a.clif:8: %caller is compiled without SROA"],
    );
    run.ok();
    scratch
        .run(&format!("{command} --no-fallback"))
        .fails_with(&["%caller", "1 GiB"]);
}
