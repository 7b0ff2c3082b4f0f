//! `sroa --explain` and `--json`.

use crate::support::{PAIR, Scratch, assert_has, json};
use serde_json::json;

/// `ss0` is promoted, `ss1` is indexed on line 13, and `ss2` is keyed and has more accesses.
const THREE_FATES: &str = "function %f(i32, i64) -> i32 {
    ss0 = explicit_slot 8
    ss1 = explicit_slot 8
    ss2 = explicit_slot 4, key = 1
block0(v0: i32, v1: i64):
    v2 = stack_addr.i64 ss0
    store notrap v0, v2
    v3 = load.i32 notrap v2
    v4 = stack_addr.i64 ss1
    store notrap v3, v4
    v5 = iadd v4, v1
    v6 = stack_addr.i64 ss2
    v7 = load.i32 notrap v5 ; Où?
    store notrap v7, v6
    store notrap v7, v6
    v8 = load.i32 notrap v6
    return v8
}";

#[test]
fn draws_each_slot() {
    let text = Scratch::with(PAIR).run("sroa --explain a.clif").ok();
    let expected = "\
note[promoted]: ss0 of %sum: it lives in SSA values and takes no frame space
  ┌─ a.clif:8:5
  │
8 │     ss0 = explicit_slot 8
  │     ^^^^^^^^^^^^^^^^^^^^^
  │
  = bytes       0          4          8
    load        [---i32---][---i32---]  lines 14, 15
    store       [---i32---][---i32---]  lines 12, 13
    partitions  [---i32---][---i32---]
    fate        [promoted-][promoted-]

0 of 1 slots and 0 of 8 bytes remain.
";
    assert_eq!(text, expected);
}

#[test]
fn points_at_the_cause_and_ranks_the_reasons() {
    let text = Scratch::with(THREE_FATES).run("sroa --explain a.clif").ok();
    let cause = "^^^^^^^^^^^^^^^^^^^^^^^ it is accessed at an offset known only at run time";
    assert_has(
        &text,
        &["warning[run-time-offset]: ss1 of %f", "a.clif:13:5", cause],
    );
    let ranking = Vec::from_iter(text.lines().rev().take(2));
    assert_has(ranking[1], &["3      1  keyed"]);
    assert_has(ranking[0], &["1  run-time-offset"]);
}

#[test]
fn a_slot_with_many_fields_is_drawn_in_bands() {
    let stores: String = (0..100)
        .map(|i| format!("store v0, v1+{}\n", 4 * i))
        .collect();
    let text = format!(
        "function %f(i32) -> i64 {{ ss0 = explicit_slot 400 block0(v0: i32):
         v1 = stack_addr.i64 ss0 {stores} v2 = load.i64 v1+20 return v2 }}"
    );
    let text = Scratch::with(text)
        .run("sroa --explain --pin ss0 a.clif")
        .ok();
    assert_has(
        &text,
        &["[---i64--->", "<---i64---]", "from byte 288 on, see --json"],
    );
}

#[test]
fn json_has_the_same_facts() {
    let facts = json(THREE_FATES, "");
    assert!(facts["pass_seconds"].as_f64().unwrap() > 0.0);
    assert_eq!([&facts["slots_before"], &facts["slots_after"]], [3, 2]);
    assert_eq!(
        facts["reasons"][0],
        json!({"reason": "keyed", "slots": 1, "accesses": 3})
    );

    let slots = &facts["functions"][0]["slots"];
    let store = json!({"start": 0, "end": 4, "kind": "store", "type": "i32", "line": 7});
    assert!(slots[0]["slices"].as_array().unwrap().contains(&store));
    let partition = json!({"start": 0, "end": 4, "type": "i32", "fate": "promoted"});
    assert_eq!(slots[0]["partitions"][0], partition);
    assert_eq!(slots[1]["reason"], "run-time-offset");
    assert_eq!([&slots[1]["line"], &slots[1]["reason_line"]], [3, 13]);
}

#[test]
fn a_report_does_not_change_the_output_file() {
    let scratch = Scratch::with(THREE_FATES);
    let plain = scratch.run("sroa a.clif").ok();
    for report in ["--json", "--explain"] {
        scratch.run(&format!("sroa a.clif -o b.clif {report}")).ok();
        assert_eq!(scratch.read("b.clif"), plain);
    }
}

/// `%get` is inlined on line 13, which frees the slot. The linker may replace it on line 14.
const CALLS: &str = "test sroa inline remarks
function %get(i64) -> i32 {
block0(v0: i64):
    v1 = load.i32 v0
    return v1
}
function %f(i32, i64) -> i32 {
    ss0 = explicit_slot 4
    fn0 = colocated %get(i64) -> i32
    fn1 = %get(i64) -> i32
block0(v0: i32, v1: i64):
    v2 = stack_addr.i64 ss0 store notrap v0, v2
    v3 = call fn0(v2)
    v4 = call fn1(v1)
    v5 = iadd v3, v4
    return v5
}
; check: ss0: promoted
; unordered: call %get: inlined
; unordered: call %get: replaceable";

#[test]
fn gives_the_decision_on_each_call() {
    let scratch = Scratch::with(CALLS);
    scratch.run("test a.clif").ok();

    let facts = json(CALLS, "--inline");
    let calls = facts["functions"][1]["calls"].as_array().unwrap();
    let call = calls.iter().find(|call| call["line"] == 13).unwrap();
    assert_eq!([&call["callee"], &call["decision"]], ["%get", "inlined"]);
    let [cost, savings] = [&call["cost"], &call["savings"]];
    assert!(savings.as_u64().unwrap() > 0);

    let text = scratch.run("sroa --explain --inline a.clif").ok();
    let figures = format!("^ cost {cost}, savings {savings}, threshold");
    let headings = ["note[inlined]: call to %get in %f", "note[replaceable]"];
    assert_has(&text, &[&figures, headings[0], headings[1], "a.clif:14:5"]);
}
