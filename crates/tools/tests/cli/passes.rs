//! What the name of a pass is good for: turning it off, printing, timing and bisecting.

use crate::support::{PAIR, Run, Scratch, assert_has};
use cranelift_sroa::Pass;
use std::fmt::Write;

/// `%main` has work for the inliner, the unroller, the folder and the promoter.
const PROGRAM: &str = "set opt_level=speed
target x86_64
target aarch64

function %put(i64, i64) {
block0(v0: i64, v1: i64):
    store notrap v1, v0
    return
}

function %main(i64) -> i64 {
    ss0 = explicit_slot 24
    fn0 = colocated %put(i64, i64)

block0(v0: i64):
    v1 = stack_addr.i64 ss0
    v2 = iconst.i64 8
    v3 = iconst.i64 24
    jump block1(v3)

block1(v4: i64):
    v5 = isub v4, v2
    v6 = iadd v1, v5
    v7 = iadd v0, v5
    call fn0(v6, v7)
    brif v5, block1(v5), block2

block2:
    v8 = load.i64 notrap v1+8
    brif v0, block3, block4(v8)

block3:
    v9 = load.i64 notrap v1+16
    jump block4(v9)

block4(v10: i64):
    return v10
}
; run: %main(0) == 8
; run: %main(5) == 21
";

fn sroa(text: &str, options: &str) -> String {
    Scratch::with(text)
        .run(&format!("sroa a.clif {options}"))
        .ok()
}

/// Runs `text` once with each of these words on its `test run` line.
fn assert_runs(text: &str, words: impl Iterator<Item = String>) {
    let lines: String = words.map(|word| format!("test run {word}\n")).collect();
    let summary = Scratch::with(lines + text).run("test a.clif").ok();
    assert_has(&summary, &["1 passed"]);
}

#[test]
fn the_list_has_every_pass() {
    let list = Scratch::new().run("passes").ok();
    let names = list.lines().filter_map(|line| line.split(' ').next());
    assert!(names.eq(Pass::ALL.iter().map(|pass| pass.name())), "{list}");
}

#[test]
fn a_pass_can_be_turned_off_or_run_alone() {
    let (call, slot, branch) = ("call fn0", "explicit_slot 24", "brif");
    for (options, wanted) in [
        ("", [false, false, true]),
        ("--disable promote --disable unroll", [false, true, true]),
        ("--only inline", [false, true, true]),
        ("--only fold --only merge-blocks", [true, true, true]),
    ] {
        let text = sroa(PROGRAM, &format!("--inline {options}"));
        let found = [call, slot, branch].map(|part| text.contains(part));
        assert_eq!(found, wanted, "{options}:\n{text}");
    }
    assert_has(&sroa(PROGRAM, "--inline --disable inline"), &["call fn0"]);
}

#[test]
fn any_pass_may_be_missing_or_alone() {
    let words = |pass: &Pass| ["disable", "only"].map(|it| format!("inline {it}={}", pass.name()));
    assert_runs(PROGRAM, Pass::ALL.iter().flat_map(words));
}

#[test]
fn an_unknown_pass_is_refused() {
    for flag in ["disable", "only", "print-after"] {
        let run = Scratch::with(PAIR).run(&format!("sroa a.clif --{flag} licm"));
        assert_eq!(run.status, Some(2));
        assert_has(&run.stderr, &["there is no pass `licm`", "promote"]);
    }
}

#[test]
fn a_function_is_printed_after_a_pass() {
    let run = Scratch::with(PROGRAM).run("sroa a.clif --inline --print-after inline -o b.clif");
    let text = run.stdout + &run.stderr;
    let listing = (text.split("; after inline\n")).find(|it| it.starts_with("function %main"));
    let listing = listing.expect(&text);
    assert_has(listing, &["explicit_slot 24", "store"]);
    assert!(!listing.contains("call fn0"), "{listing}");
}

#[test]
fn verifying_and_timing_only_observe() {
    let plain = sroa(PROGRAM, "--inline");
    assert_eq!(sroa(PROGRAM, "--inline --verify-each"), plain);
    let run = Scratch::with(PROGRAM).run("sroa a.clif --inline -T");
    assert_has(
        &run.stderr,
        &["SROA: inline", "SROA: unroll", "SROA: promote"],
    );
    assert_eq!(run.ok(), plain);
}

#[test]
fn every_limit_gives_a_right_program() {
    let limited = |limit| sroa(PROGRAM, &format!("--inline --limit {limit}"));
    let input = Scratch::with(PROGRAM).run("cat a.clif").ok();
    for function in input.split_inclusive("\n}\n") {
        assert_has(&limited(0), &[function.trim()]);
    }
    let whole = sroa(PROGRAM, "--inline");
    let enough = (0..100).find(|&limit| limited(limit) == whole).unwrap();
    assert!(enough > 4, "{enough}");
    let words = |limit| format!("inline verify-each limit={limit}");
    assert_runs(PROGRAM, (0..=enough).map(words));
}

#[test]
fn the_output_is_the_same_on_any_number_of_threads() {
    let mut text = PROGRAM.to_owned();
    // Each calls one before it and one after it, so there are levels and cycles.
    for index in 0..60 {
        let (before, after) = (index / 3, (7 * index + 1) % 60);
        let callee = if index < 20 {
            "main".into()
        } else {
            format!("f{before}")
        };
        write!(
            text,
            "function %f{index}(i64) -> i64 {{
                 fn0 = colocated %{callee}(i64) -> i64
                 fn1 = colocated %f{after}(i64) -> i64
             block0(v0: i64):
                 v1 = call fn0(v0)
                 brif v1, block1, block2(v0)
             block1:
                 v2 = call fn1(v1)
                 jump block2(v2)
             block2(v3: i64):
                 return v3
             }}\n"
        )
        .unwrap();
    }
    let scratch = Scratch::with(text);
    let [one, two, many] = ["1", "2", "8"].map(|count| {
        let mut command = scratch.command("sroa a.clif --inline");
        Run::of(command.env("RAYON_NUM_THREADS", count)).ok()
    });
    assert!(one == two && one == many);
}

#[test]
fn only_a_very_long_block_is_split() {
    for (accesses, is_split) in [(1000, false), (3000, true)] {
        let step = |index| {
            let (old, new) = (10 + 2 * index, 11 + 2 * index);
            format!(
                "v{old} = load.i64 notrap v1\nv{new} = iadd v{old}, v0\nstore notrap v{new}, v1\n"
            )
        };
        let text = format!(
            "target x86_64
             target aarch64
             function %sum(i64) -> i64 {{
                 ss0 = explicit_slot 8
             block0(v0: i64):
                 v1 = stack_addr.i64 ss0
                 store notrap v0, v1
                 {}
                 v2 = load.i64 notrap v1
                 return v2
             }}
             ; run: %sum(2) == {}\n",
            (0..accesses / 2).map(step).collect::<String>(),
            accesses + 2,
        );
        let split = sroa(&text, "--only split-long-blocks");
        assert_eq!(split.contains("jump"), is_split);
        assert_runs(
            &text,
            ["", "only=split-long-blocks"].map(String::from).into_iter(),
        );
    }
}
