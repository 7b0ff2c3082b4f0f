//! `sroa --explain` and `--json`.

use crate::support::{PAIR, Scratch, assert_has, json};
use serde_json::json;
use std::fs;
use std::path::Path;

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

/// Functions whose slot has one more access each, and gets out only in an inlined callee.
fn many_functions(count: usize) -> String {
    let function = |index: usize| {
        format!(
            "function %f{index}(i64) {{
            ss0 = explicit_slot 8
            fn0 = colocated %leak(i64, i64)
        block0(v0: i64):
            v1 = stack_addr.i64 ss0
            call fn0(v1, v0)
            {}return
        }}\n",
            "store v0, v1\n call fn0(v0, v0)\n".repeat(index)
        )
    };
    let leak = "function %leak(i64, i64) {\nblock0(v0: i64, v1: i64):\n store v0, v1\n return\n}\n";
    leak.to_owned() + &String::from_iter((0..count).map(function))
}

#[test]
fn a_large_input_gets_the_costliest_slots_and_what_to_do() {
    let scratch = Scratch::with(many_functions(70));
    let text = scratch.run("sroa --explain a.clif").ok();
    assert!(text.lines().count() <= 200, "{text}");
    assert_has(
        &text,
        &[
            "70 of 70 slots",
            "passed-to-call",
            "ss0 of %f69",
            "ss0 of %f60",
        ],
    );
    assert_eq!(text.matches("help: turn on the inliner").count(), 10);

    let slots = |options: &str| {
        let text = scratch
            .run(&format!("sroa --explain a.clif {options}"))
            .ok();
        text.matches("= bytes").count()
    };
    assert_eq!(
        [slots("--all"), slots("--function %f3 --function f4")],
        [70, 2]
    );
    scratch
        .run("sroa --explain a.clif --function g")
        .fails_with(&["there is no function %g"]);
}

#[test]
fn a_cause_in_inlined_code_is_shown_in_the_callee() {
    let text = Scratch::with(many_functions(2))
        .run("sroa --explain --inline a.clif")
        .ok();
    assert_eq!(text.matches("a.clif:3:2").count(), 2, "{text}");
}

#[test]
fn each_caret_is_on_an_instruction_that_fits_its_reason() {
    let fits = |reason: &str, line: &str| {
        let opcodes: &[&str] = match reason {
            "passed-to-call" | "lent-to-call" | "run-time-length" | "call" => &["call"],
            "returns-twice" => &["call", "func_addr"],
            "address-stored" => &["store", "call", "atomic"],
            "address-chosen" => &["select", "jump", "br", "try_call"],
            "atomic" => &["atomic"],
            "stack-map" => &["stack_map"],
            "debug-tag" => &["<"],
            "address-used" => return !line.contains("const") && !line.contains("stack_addr"),
            _ => &["load", "store", "call", "atomic"],
        };
        opcodes.iter().any(|opcode| line.contains(opcode))
    };
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../filetests");
    let files = ["sroa", "inline", "hazard"].map(|name| fs::read_dir(folder.join(name)).unwrap());
    let mut carets = 0;
    for path in files
        .into_iter()
        .flatten()
        .map(|entry| entry.unwrap().path())
    {
        if path.extension() != Some("clif".as_ref()) {
            continue;
        }
        let text = fs::read_to_string(&path).unwrap();
        let lines = Vec::from_iter(text.lines().map(|line| line.split(';').next().unwrap()));
        for facts in ["", "--inline"].map(|options| json(&text, options)) {
            for func in facts["functions"].as_array().unwrap() {
                let [slots, calls] =
                    ["slots", "calls"].map(|key| func[key].as_array().unwrap().iter());
                let slots = slots.map(|slot| (slot["reason"].as_str(), &slot["reason_line"]));
                for (reason, line) in slots.chain(calls.map(|call| (Some("call"), &call["line"]))) {
                    if let (Some(reason), Some(line)) = (reason, line.as_u64()) {
                        assert!(
                            fits(reason, lines[line as usize - 1]),
                            "{}:{line}: {reason}",
                            path.display()
                        );
                        carets += 1;
                    }
                }
            }
        }
    }
    assert!(carets > 100, "{carets}");
}
