//! The report: why a slot stays, which instruction is to blame, and the counts.

use crate::support::*;
use cranelift_codegen::ir::{Function, Opcode, types};
use cranelift_sroa::{Fate, Options, Reason, Report, SliceKind, Stats, Transform};

/// A function that writes and reads ss0, and runs `body` in between.
fn around(body: &str) -> Function {
    parse(&format!(
        "function %around(i64) -> i64 system_v {{
            ss0 = explicit_slot 16
            fn0 = %unknown(i64) system_v
            fn1 = %Memset(i64, i64, i64) system_v
            fn2 = %Memcmp(i64, i64, i64) -> i32 system_v
            fn3 = %setjmp(i64) -> i32 system_v

        block0(v0: i64):
            v1 = stack_addr.i64 ss0
            v2 = iconst.i64 8
            store notrap v0, v1
            {body}
            v3 = load.i64 notrap v1
            return v3
        }}"
    ))
}

#[test]
fn a_remark_names_the_reason_and_the_instruction() {
    use Reason::*;
    // The instruction to blame has the source location.
    let cases = [
        (PassedToCall, "@1 call fn0(v1)"),
        (AddressStored, "@1 store v1, v0"),
        (AddressChosen, "@1 v4 = select v0, v1, v0 \n call fn0(v4)"),
        (AddressUsed, "@1 v4 = imul v1, v0 \n call fn0(v4)"),
        (LentToCall, "@1 v4 = call fn2(v1, v0, v2) \n store v4, v0"),
        (RunTimeOffset, "v4 = iadd v1, v0 \n @1 store v0, v4"),
        (RunTimeLength, "@1 call fn1(v1, v2, v0)"),
        (Atomic, "@1 atomic_store v0, v1"),
        (OutOfBounds, "@1 store v0, v1+9"),
        (ReturnsTwice, "@1 v4 = call fn3(v0)"),
        (StackMap, "@1 call fn0(v0), stack_map=[i64 @ ss0+0]"),
        (DebugTag, "<ss0> @1 sequence_point"),
    ];
    for (reason, body) in cases {
        let input = around(body);
        let report = run(&mut input.clone(), with_remarks());
        let remark = report.slots[0].remark.expect(body);
        assert_eq!(remark.reason, reason, "{body}");
        assert_eq!(input.srcloc(remark.inst.expect(body)).bits(), 1, "{body}");
    }
}

#[test]
fn an_option_blames_no_instruction() {
    let [mut pinned, mut limited, mut small, mut few] = [(); 4].map(|()| with_remarks());
    pinned.pinned.push(slot(0));
    limited.slot_limit = Some(0);
    small.max_slot_size = 15;
    few.max_partitions = 0;
    for (options, reason) in [
        (pinned, Reason::Pinned),
        (limited, Reason::SlotLimit),
        (small, Reason::TooLarge),
        (few, Reason::TooManyPartitions),
    ] {
        let slot = run(&mut around(""), options).slots.remove(0);
        let remark = slot.remark.unwrap();
        assert_eq!((remark.reason, remark.inst), (reason, None));
        assert_eq!((slot.fate, slot.accesses_left), (Fate::Memory, 2));
    }
}

#[test]
fn the_escape_that_no_round_can_undo_is_blamed() {
    let mut func = parse(
        "function %held(i64) system_v {
            ss0 = explicit_slot 8
            ss1 = explicit_slot 8
            fn0 = %unknown(i64) system_v

        block0(v0: i64):
            v1 = stack_addr.i64 ss0
            v2 = stack_addr.i64 ss1
            store notrap v1, v2
            v3 = load.i64 notrap v2
            call fn0(v3)
            return
        }",
    );
    let call = find(&func, Opcode::Call)[0];
    let report = run(&mut func, with_remarks());
    assert_eq!(reasons(&report), [Some(Reason::PassedToCall), None]);
    assert_eq!(report.slots[0].remark.unwrap().inst, Some(call));
}

#[test]
fn an_instruction_of_the_pass_is_never_blamed() {
    // The first round turns the copy into a store of the address, which the second one sees.
    let input = parse(
        "function %copied_out(i64) system_v {
            ss0 = explicit_slot 8
            ss1 = explicit_slot 8
            fn0 = %Memcpy(i64, i64, i64) -> i64 system_v

        block0(v0: i64):
            v1 = stack_addr.i64 ss0
            v2 = stack_addr.i64 ss1
            v3 = iconst.i64 8
            store notrap v1, v2
            v4 = call fn0(v0, v2, v3)
            return
        }",
    );
    let report = run(&mut input.clone(), with_remarks());
    assert_eq!(reasons(&report), [Some(Reason::AddressStored), None]);
    let blamed = report.slots[0].remark.unwrap().inst.unwrap();
    assert!(input.dfg.inst_is_valid(blamed));
}

const CUT: &str = "
function %cut(i64, i32, f32) -> i32, f32 system_v {
    ss0 = explicit_slot 24
    fn0 = %Memcpy(i64, i64, i64) system_v

block0(v0: i64, v1: i32, v2: f32):
    v3 = stack_addr.i64 ss0
    v4 = iconst.i64 4
    call fn0(v3, v0, v4)
    store notrap v2, v3+4
    store notrap v1, v3+16
    v5 = load.i32 notrap v3
    v6 = load.f32 notrap v3+4
    return v5, v6
}";

#[test]
fn slices_and_partitions_describe_the_input() {
    let input = parse(CUT);
    let report = run(&mut input.clone(), with_remarks()).slots.remove(0);
    assert_eq!((report.size, report.fate), (24, Fate::Promoted));
    assert_eq!((report.remark, report.accesses_left), (None, 0));

    let [calls, stores, loads] =
        [Opcode::Call, Opcode::Store, Opcode::Load].map(|opcode| find(&input, opcode));
    let slices: Vec<_> = (report.slices.into_iter())
        .map(|slice| (slice.kind, slice.bytes, slice.ty, slice.inst))
        .collect();
    assert_eq!(
        slices,
        [
            (SliceKind::CopyTo, 0..4, None, calls[0]),
            (SliceKind::Store, 4..8, Some(types::F32), stores[0]),
            (SliceKind::Store, 16..20, Some(types::I32), stores[1]),
            (SliceKind::Load, 0..4, Some(types::I32), loads[0]),
            (SliceKind::Load, 4..8, Some(types::F32), loads[1]),
        ]
    );
    let partitions: Vec<_> = (report.partitions.into_iter())
        .map(|partition| (partition.bytes, partition.ty, partition.fate))
        .collect();
    assert_eq!(
        partitions,
        [
            (0..4, Some(types::I32), Fate::Promoted),
            (4..8, Some(types::F32), Fate::Promoted),
            (8..24, None, Fate::Removed),
        ]
    );
}

#[test]
fn counts_are_always_kept_and_add_up() {
    let stats = run(&mut parse(CUT), Options::default()).stats;
    let mut sum = Stats::default();
    sum += &stats;
    sum += &stats;
    assert_eq!((sum.slots_before, sum.slots_after), (2, 0));
    assert_eq!((sum.bytes_before, sum.bytes_after), (48, 0));
    assert_eq!(sum.rounds, 2);
    let counts: Vec<_> = (Transform::ALL.iter())
        .map(|&transform| (transform, sum.count(transform)))
        .filter(|&(_, count)| count > 0)
        .collect();
    assert_eq!(
        counts,
        [
            (Transform::Load, 4),
            (Transform::Store, 2),
            (Transform::Copy, 2),
            (Transform::DeadStore, 2),
        ]
    );
}

#[test]
fn a_slot_names_the_one_whose_space_it_shares() {
    let mut func = parse(
        "function %either(i8) system_v {
            ss0 = explicit_slot 8
            ss1 = explicit_slot 16
            fn0 = %unknown(i64) system_v

        block0(v0: i8):
            v1 = stack_addr.i64 ss0
            v2 = stack_addr.i64 ss1
            brif v0, block1, block2

        block1:
            call fn0(v1)
            return

        block2:
            call fn0(v2)
            return
        }",
    );
    let report = run(&mut func, with_remarks());
    let shares: Vec<_> = report.slots.iter().map(|slot| slot.shares).collect();
    assert_eq!(shares, [Some(slot(1)), None]);
    assert_eq!(
        (report.stats.slots_after, report.stats.bytes_after),
        (1, 16)
    );
}

#[test]
fn a_function_without_slots_is_not_looked_at() {
    let text = "function %dead_code(i64) system_v {
        block0(v0: i64):
            v1 = iadd v0, v0
            return
        }";
    let mut func = parse(text);
    assert_eq!(run(&mut func, with_remarks()), Report::default());
    assert_eq!(func.to_string(), parse(text).to_string());
}

#[test]
fn the_rounds_end_before_a_long_chain_of_addresses_does() {
    const SLOTS: usize = 20;
    // Each slot holds the address of the next, and the last holds the argument.
    let mut text = String::from("function %chain(i64) -> i64 system_v {\n");
    text.extend((0..SLOTS).map(|n| format!("ss{n} = explicit_slot 8\n")));
    text += "block0(v999: i64):\n";
    text.extend((0..SLOTS).map(|n| format!("v{n} = stack_addr.i64 ss{n}\n")));
    text.extend((1..SLOTS).map(|n| format!("store notrap v{n}, v{}\n", n - 1)));
    text += &format!("store notrap v999, v{}\nv100 -> v0\n", SLOTS - 1);
    text.extend((100..100 + SLOTS).map(|n| format!("v{} = load.i64 notrap v{n}\n", n + 1)));
    text += &format!("return v{}\n}}", 100 + SLOTS);

    let report = run(&mut parse(&text), with_remarks());
    // One more scan is for the frame.
    assert_eq!(report.stats.rounds, 13);
    let reasons = reasons(&report);
    assert_eq!(reasons[..12], [None; 12]);
    assert_eq!(reasons[SLOTS - 1], Some(Reason::AddressStored));
}
