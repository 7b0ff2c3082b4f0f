//! Slots that a collector or a debugger finds without their address.

use crate::support::*;
use cranelift_codegen::ir::{DebugTag, Opcode, types};
use cranelift_sroa::Reason;

#[test]
fn a_stack_map_keeps_its_slot_and_offset() {
    let mut func = parse(
        "function %safepoint(i64, i64) -> i64, i64 system_v {
            ss0 = explicit_slot 32
            ss1 = explicit_slot 32
            fn0 = %collect() system_v

        block0(v0: i64, v1: i64):
            v2 = stack_addr.i64 ss0
            v3 = stack_addr.i64 ss1
            store notrap v0, v2
            store notrap v1, v3+16
            call fn0(), stack_map=[i64 @ ss1+16]
            v4 = load.i64 notrap v2
            v5 = load.i64 notrap v3+16
            return v4, v5
        }",
    );
    let report = run(&mut func, with_remarks());
    assert_eq!(reasons(&report), [None, Some(Reason::StackMap)]);
    assert_eq!(sizes(&func), [0, 32]);
    assert_eq!(returned(&func), [value(0), value(5)]);

    let code = compile(&func, "speed");
    let maps = code.buffer.user_stack_maps().iter();
    let entries: Vec<_> = maps.flat_map(|(_, _, map)| map.entries()).collect();
    assert_eq!(entries, [(types::I64, 16)]);
}

#[test]
fn a_debug_tag_keeps_a_slot_that_is_never_read() {
    let mut func = parse(
        "function %tagged(i64) system_v {
            ss0 = explicit_slot 16
            ss1 = explicit_slot 16

        block0(v0: i64):
            v1 = stack_addr.i64 ss0
            v2 = stack_addr.i64 ss1
            store notrap v0, v1+8
            store notrap v0, v2+8
            <ss1, 7> sequence_point
            return
        }",
    );
    let point = find(&func, Opcode::SequencePoint);
    let stores = find(&func, Opcode::Store);
    let report = run(&mut func, with_remarks());
    assert_eq!(reasons(&report), [None, Some(Reason::DebugTag)]);
    assert_eq!(sizes(&func), [0, 16]);
    assert_eq!(find(&func, Opcode::Store), stores[1..]);
    assert_eq!(find(&func, Opcode::SequencePoint), point);

    let code = compile(&func, "speed");
    let tags: Vec<_> = code.buffer.debug_tags().map(|list| list.tags).collect();
    assert_eq!(tags, [[DebugTag::StackSlot(slot(1)), DebugTag::User(7)]]);
}

#[test]
fn a_copy_that_is_watched_stays_a_call() {
    let calls = [
        ("call fn0(v0, v1, v2)", 0),
        ("call fn0(v0, v1, v2), stack_map=[i64 @ ss1+0]", 1),
        ("<3> call fn0(v0, v1, v2)", 1),
    ];
    for (call, calls_left) in calls {
        let mut func = parse(&format!(
            "function %copy(i64) system_v {{
                ss0 = explicit_slot 8
                ss1 = explicit_slot 8
                fn0 = %Memcpy(i64, i64, i64) system_v

            block0(v0: i64):
                v1 = stack_addr.i64 ss0
                v2 = iconst.i64 8
                store notrap v2, v1
                {call}
                return
            }}"
        ));
        run(&mut func, with_remarks());
        assert_eq!(find(&func, Opcode::Call).len(), calls_left, "{call}");
    }
}

#[test]
fn a_collector_may_move_the_source_of_a_copy() {
    for (stack_map, size) in [("", 0), (", stack_map=[i64 @ ss1+0]", 16)] {
        let mut func = parse(&format!(
            "function %table(i64, i64) -> i64 system_v {{
                ss0 = explicit_slot 16
                ss1 = explicit_slot 8
                fn0 = %collect() system_v
                fn1 = %Memcpy(i64, i64, i64) system_v

            block0(v0: i64, v1: i64):
                v2 = stack_addr.i64 ss0
                v3 = iconst.i64 16
                call fn1(v2, v0, v3)
                v5 = iadd v2, v1
                v6 = load.i64 notrap v5
                call fn0(){stack_map}
                return v6
            }}"
        ));
        run(&mut func, with_remarks());
        assert_eq!(sizes(&func)[0], size, "{func}");
    }
}
