//! Slots that are lent to a callee whose summary the embedder gives.

use crate::support::*;
use cranelift_codegen::ir::Opcode::{Call, Load, Store, TryCall};
use cranelift_codegen::ir::{FuncRef, Function};
use cranelift_sroa::{Callee, Callees, PointerUse, Reason, Summary, Transform};
use std::ops::Range;

/// The summary of every callee.
struct Every(Summary);

impl Callees for Every {
    fn describe(&self, _: &Function, _: FuncRef) -> Callee<'_> {
        Callee {
            summary: Some(&self.0),
            ..Callee::default()
        }
    }
}

fn borrows(reads: Range<i64>, writes: Range<i64>) -> Every {
    let params = vec![PointerUse::Borrowed { reads, writes }];
    Every(Summary { params })
}

/// The callee is given the address of the second of two fields.
const PAIR: &str = "
function %pair(i64, i64) -> i64, i64 system_v {
    ss0 = explicit_slot 16
    fn0 = u0:1(i64) system_v

block0(v0: i64, v1: i64):
    v2 = stack_addr.i64 ss0+8
    store notrap v0, v2-8
    store notrap v1, v2
    call fn0(v2)
    v3 = load.i64 notrap v2-8
    v4 = load.i64 notrap v2
    return v3, v4
}";

/// Which of the fields are loaded after the call, and the size of the slot.
fn outcome(text: &str, callees: &Every) -> ([bool; 2], u32) {
    let mut func = parse(text);
    run_with(&mut func, with_remarks(), callees);
    let results = returned(&func);
    let loaded = [0, 1].map(|field| {
        let is_loaded = is_loaded(&func, results[field]);
        assert!(is_loaded || results[field] == value(field as u32), "{func}");
        is_loaded
    });
    (loaded, sizes(&func)[0])
}

#[test]
fn only_bytes_that_may_be_written_are_loaded_again() {
    const NONE: Range<i64> = PointerUse::NONE;
    for (reads, writes, expected) in [
        (NONE, NONE, ([false, false], 0)),
        (0..8, NONE, ([false, false], 8)),
        (PointerUse::ANY, NONE, ([false, false], 16)),
        (NONE, 0..8, ([false, true], 8)),
        (NONE, -8..0, ([true, false], 8)),
        (NONE, -1..1, ([true, true], 16)),
        (NONE, 0..i64::MAX, ([false, true], 8)),
        (NONE, PointerUse::ANY, ([true, true], 16)),
    ] {
        let callees = borrows(reads, writes);
        assert_eq!(outcome(PAIR, &callees), expected, "{:?}", callees.0);
    }
}

#[test]
fn bytes_that_may_be_read_or_written_are_stored_first() {
    // A callee that may write a field need not do so.
    for (callees, expected) in [
        (borrows(0..8, PointerUse::NONE), &[Store, Call][..]),
        (borrows(PointerUse::NONE, 0..8), &[Store, Call, Load]),
    ] {
        let mut func = parse(PAIR);
        let report = run_with(&mut func, with_remarks(), &callees);
        assert_eq!(reasons(&report), [Some(Reason::LentToCall)]);
        assert_eq!(effects(&func, block(0)), expected);
        assert_eq!(func.dfg.inst_args(find(&func, Store)[0])[0], value(1));
    }
}

#[test]
fn a_parameter_that_is_captured_or_missing_escapes() {
    for params in [vec![PointerUse::Captured], vec![]] {
        let callees = Every(Summary { params });
        assert_eq!(outcome(PAIR, &callees), ([true, true], 16));
    }
}

#[test]
fn a_callee_that_may_be_patched_is_not_trusted() {
    let text = PAIR.replace(
        "u0:1(i64) system_v",
        "colocated patchable u0:1(i64) preserve_all",
    );
    let callees = borrows(PointerUse::NONE, PointerUse::NONE);
    assert_eq!(outcome(&text, &callees), ([true, true], 16));
}

/// A sum in a loop, with a cold call that goes on at block3 or, if it throws, at `handler`.
fn throwing(handler: &str) -> Function {
    parse(&format!(
        "function %throwing(i64) -> i64 system_v {{
            ss0 = explicit_slot 8
            sig0 = (i64) system_v
            fn0 = u0:1 sig0

        block0(v0: i64):
            v1 = stack_addr.i64 ss0
            store notrap v0, v1
            jump block1

        block1:
            v2 = load.i64 notrap v1
            v3 = iadd v2, v0
            store notrap v3, v1
            brif v3, block1, block2

        block2 cold:
            try_call fn0(v1), sig0, block3, [ default: {handler} ]

        block3:
            v4 = load.i64 notrap v1
            return v4

        block4:
            v5 = load.i64 notrap v1
            return v5
        }}"
    ))
}

#[test]
fn what_a_callee_wrote_before_it_threw_is_read_back() {
    let mut func = throwing("block4");
    let report = run_with(&mut func, with_remarks(), &borrows(0..8, 0..8));
    assert_eq!(report.stats.count(Transform::ReadBack), 2);
    assert_eq!(effects(&func, block(1)), []);
    assert_eq!(effects(&func, block(2)), [Store, TryCall]);
    assert_eq!(effects(&func, block(3)), [Load]);
    assert_eq!(effects(&func, block(4)), [Load]);
    assert!(is_loaded(&func, returned(&func)[0]));
}

#[test]
fn an_exception_edge_into_a_shared_block_gets_a_block_of_its_own() {
    let mut func = throwing("block1");
    let report = run_with(&mut func, with_remarks(), &borrows(0..8, 0..8));
    assert_eq!(reasons(&report), [Some(Reason::LentToCall)]);
    assert_eq!(effects(&func, block(1)), []);

    let dfg = &func.dfg;
    let call = &dfg.insts[find(&func, TryCall)[0]];
    let edges = call.branch_destination(&dfg.jump_tables, &dfg.exception_tables);
    assert_eq!(edges.len(), 2);
    for edge in edges {
        assert_eq!(effects(&func, edge.block(&dfg.value_lists)), [Load]);
    }
}

#[test]
fn a_callee_that_only_reads_needs_no_load_on_either_edge() {
    let mut func = throwing("block4");
    run_with(&mut func, with_remarks(), &borrows(0..8, PointerUse::NONE));
    assert_eq!(effects(&func, block(2)), [Store, TryCall]);
    assert_eq!(find(&func, Load), []);
    assert_eq!(returned(&func), [value(3)]);
}

#[test]
fn an_unbounded_pointer_reaches_every_byte_however_far_the_range_is() {
    let text = PAIR.replace("call fn0(v2)", "v5 = iadd v2, v0 \n call fn0(v5)");
    let far = (1 << 31) + 8;
    let callees = borrows(PointerUse::NONE, far..far + 8);
    assert_eq!(outcome(&text, &callees), ([true, true], 16));
}
