//! Each option of the pass reaches it.

use crate::support::{Scratch, assert_has, json};

/// `%f` has a scalar and a pair, and `%g` a scalar.
const SLOTS: &str = "
function %f(i32) -> i32 {
    ss0 = explicit_slot 4
    ss1 = explicit_slot 8
block0(v0: i32):
    v1 = stack_addr.i64 ss0
    v2 = stack_addr.i64 ss1
    store notrap v0, v1
    store notrap v0, v2
    store notrap v0, v2+4
    v3 = load.i32 notrap v1
    v4 = load.i32 notrap v2
    v5 = load.i32 notrap v2+4
    v6 = iadd v3, v4
    v7 = iadd v6, v5
    return v7
}
function %g(i32) -> i32 {
    ss0 = explicit_slot 4
block0(v0: i32):
    v1 = stack_addr.i64 ss0
    store notrap v0, v1
    v2 = load.i32 notrap v1
    return v2
}";

/// For each slot of the file, why it stays or else its fate.
fn fates(text: &str, options: &str) -> Vec<String> {
    let facts = json(text, options);
    let functions = facts["functions"].as_array().unwrap().iter();
    let slots = functions.flat_map(|func| func["slots"].as_array().unwrap());
    let fates = slots.map(|slot| slot["reason"].as_str().or(slot["fate"].as_str()));
    fates.map(|fate| fate.unwrap().to_owned()).collect()
}

#[test]
fn limits_and_pins() {
    let gone = "promoted";
    let cases = [
        ("", [gone, gone, gone]),
        ("--promote-only", [gone, "not-scalar", gone]),
        ("--max-slot-size 4", [gone, "too-large", gone]),
        ("--max-partitions 1", [gone, "too-many-partitions", gone]),
        ("--pin %g:ss0", [gone, gone, "pinned"]),
        ("--pin ss0", ["pinned", gone, "pinned"]),
        ("--pin f:ss1 --pin g:ss0", [gone, "pinned", "pinned"]),
        ("--slot-limit 1", [gone, "slot-limit", "slot-limit"]),
        ("--slot-limit 2", [gone, gone, "slot-limit"]),
        ("--slot-limit 3", [gone, gone, gone]),
    ];
    for (options, wanted) in cases {
        assert_eq!(fates(SLOTS, options), wanted, "{options}");
        assert_eq!(
            fates(SLOTS, &format!("--inline {options}")),
            wanted,
            "{options}"
        );
    }
}

#[test]
fn a_pin_leaves_no_trace() {
    let printed = Scratch::with(SLOTS)
        .run("sroa a.clif --inline --pin %g:ss0")
        .ok();
    assert_has(&printed, &["ss0 = explicit_slot 4\n"]);
}

#[test]
fn a_pin_must_name_a_slot() {
    let run = Scratch::with(SLOTS).run("compile a.clif --pin %g:ss1");
    run.fails_with(&["a.clif: there is no ss1 to pin in g"]);
}

#[test]
fn partial_escape_and_frame_packing_can_be_turned_off() {
    // Each slot escapes on a cold path of its own.
    let text = "function %f(i32, i32) -> i32 {
        ss0 = explicit_slot 4
        ss1 = explicit_slot 4
        fn0 = %report(i64)
    block0(v0: i32, v1: i32):
        v2 = stack_addr.i64 ss0
        v3 = stack_addr.i64 ss1
        store notrap v0, v2
        br_table v1, block3, [block1, block2]
    block1 cold:
        call fn0(v2)
        trap user1
    block2 cold:
        store notrap v0, v3
        call fn0(v3)
        trap user1
    block3:
        v4 = load.i32 notrap v2
        return v4
    }";
    let is_applied = |options, transform| json(text, options)["transforms"][transform] != 0;
    for (transform, off) in [
        ("partial-escape", "--no-partial-escape"),
        ("share-slot", "--no-pack-frame"),
    ] {
        assert!(is_applied("", transform), "{transform}");
        assert!(!is_applied(off, transform), "{off}");
    }
}
