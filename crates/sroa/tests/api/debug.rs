//! Debug pieces, the frontend's value labels, and source locations, through to machine code.

use crate::support::*;
use cranelift_codegen::ir::{Function, Opcode, RelSourceLoc, Value, ValueLabel};
use cranelift_codegen::ir::{ValueLabelAssignments, ValueLabelStart, types};
use cranelift_codegen::{CompiledCode, LabelValueLoc};
use cranelift_sroa::{Options, Transform};

const FIRST_LABEL: u32 = 100;

/// The hardware numbers of the registers in which System V passes the first arguments.
const RDI: u8 = 7;
const RSI: u8 = 6;
const XMM0: u8 = 0;

const FIELDS: &str = "
function %fields(i64, i32, f64) -> i64, f64 system_v {
    ss0 = explicit_slot 24

block0(v0: i64, v1: i32, v2: f64):
@10 v3 = stack_addr.i64 ss0
@11 store notrap v0, v3
@12 store notrap v1, v3+8
@13 store notrap v2, v3+16
@14 v4 = load.i64 notrap v3
@15 v5 = load.i32 notrap v3+8
@16 v6 = load.f64 notrap v3+16
@17 v7 = sextend.i64 v5
@18 v8 = imul v4, v7
@19 v9 = fadd v6, v6
@1a return v8, v9
}";

fn debugging() -> Options {
    let mut options = Options::default();
    options.first_debug_label = Some(ValueLabel::from_u32(FIRST_LABEL));
    options
}

fn add_label(func: &mut Function, value: Value, label: u32) {
    func.collect_debug_info();
    let start = ValueLabelStart {
        from: RelSourceLoc::default(),
        label: ValueLabel::from_u32(label),
    };
    let labels = func.dfg.values_labels.as_mut().unwrap();
    labels.insert(value, ValueLabelAssignments::Starts(vec![start]));
}

/// The register in which a label is first found.
fn first_register(code: &CompiledCode, label: u32) -> Option<u8> {
    let ranges = code.value_labels_ranges.get(&ValueLabel::from_u32(label))?;
    match ranges.iter().min_by_key(|range| range.start)?.loc {
        LabelValueLoc::Reg(reg) => Some(reg.to_real_reg()?.hw_enc()),
        LabelValueLoc::CFAOffset(_) => None,
    }
}

/// Whether a label has a place just before the machine code of a source location runs.
fn is_known_at(code: &CompiledCode, label: ValueLabel, srcloc: u32) -> bool {
    let mut spans = code.buffer.get_srclocs_sorted().iter();
    let start = spans.find(|span| span.loc.bits() == srcloc).unwrap().start;
    let mut ranges = code.value_labels_ranges.get(&label).into_iter().flatten();
    ranges.any(|range| (range.start..=range.end).contains(&start))
}

#[test]
fn nothing_is_recorded_unless_asked() {
    let mut func = parse(FIELDS);
    let report = run(&mut func, Options::default());
    assert_eq!(sizes(&func), [0]);
    assert_eq!((report.pieces.len(), report.slots.len()), (0, 0));
    assert!(func.dfg.values_labels.is_none());
    assert!(compile(&func, "speed").value_labels_ranges.is_empty());
}

#[test]
fn each_field_is_found_in_its_register() {
    let mut func = parse(FIELDS);
    let report = run(&mut func, debugging());
    assert_eq!(sizes(&func), [0]);
    let pieces: Vec<_> = (report.pieces.iter())
        .map(|p| (p.slot, p.bytes.clone(), p.ty, p.label.as_u32()))
        .collect();
    assert_eq!(
        pieces,
        [
            (slot(0), 0..8, types::I64, FIRST_LABEL),
            (slot(0), 8..12, types::I32, FIRST_LABEL + 1),
            (slot(0), 16..24, types::F64, FIRST_LABEL + 2),
        ]
    );
    for level in OPT_LEVELS {
        let code = compile(&func, level);
        let registers = [0, 1, 2].map(|index| first_register(&code, FIRST_LABEL + index));
        assert_eq!(registers, [RDI, RSI, XMM0].map(Some), "at {level}");
    }
}

#[test]
fn a_piece_is_followed_through_a_loop() {
    let mut func = parse(
        "function %power(i64, i64) -> i64 system_v {
            ss0 = explicit_slot 8

        block0(v0: i64, v1: i64):
        @10 v2 = stack_addr.i64 ss0
        @11 store notrap v0, v2
        @12 jump block1(v1)

        block1(v3: i64):
        @20 v4 = load.i64 notrap v2
        @21 v5 = imul v4, v3
        @22 store notrap v5, v2
        @23 v6 = iconst.i64 1
        @24 v7 = isub v3, v6
        @25 brif v7, block1(v7), block2

        block2:
        @30 v8 = load.i64 notrap v2
        @31 v9 = bswap v8
        @32 return v9
        }",
    );
    let report = run(&mut func, debugging());
    assert_eq!(report.pieces.len(), 1);
    for level in OPT_LEVELS {
        let code = compile(&func, level);
        for srcloc in [0x21, 0x25, 0x31] {
            let is_known = is_known_at(&code, report.pieces[0].label, srcloc);
            assert!(is_known, "at {level}, @{srcloc:x}");
        }
    }
}

#[test]
fn a_wide_integer_has_a_piece_for_each_register() {
    let mut func = parse(
        "function %wide(i64, i64) -> i64, i64 system_v {
            ss0 = explicit_slot 16

        block0(v0: i64, v1: i64):
            v2 = stack_addr.i64 ss0
            v3 = iconcat v0, v1
            store notrap v3, v2
            v4 = load.i128 notrap v2
            v5 = imul v4, v4
            v6, v7 = isplit v5
            return v6, v7
        }",
    );
    let report = run(&mut func, debugging());
    let pieces: Vec<_> = (report.pieces.iter())
        .map(|piece| (piece.bytes.clone(), piece.ty))
        .collect();
    assert_eq!(pieces, [(0..8, types::I64), (8..16, types::I64)]);
    let code = compile(&func, "none");
    let registers = [0, 1].map(|index| first_register(&code, FIRST_LABEL + index));
    assert_eq!(registers, [RDI, RSI].map(Some));
}

#[test]
fn labels_count_on_through_later_rounds() {
    let mut func = parse(
        "function %reference(i64) -> i64 system_v {
            ss0 = explicit_slot 8
            ss1 = explicit_slot 8

        block0(v0: i64):
            v1 = stack_addr.i64 ss0
            v2 = stack_addr.i64 ss1
            store notrap v1, v2
            v3 = load.i64 notrap v2
            store notrap v0, v3
            v4 = load.i64 notrap v1
            v5 = bswap v4
            return v5
        }",
    );
    let report = run(&mut func, debugging());
    let pieces: Vec<_> = (report.pieces.iter())
        .map(|piece| (piece.slot, piece.label.as_u32()))
        .collect();
    assert_eq!(pieces, [(slot(1), FIRST_LABEL), (slot(0), FIRST_LABEL + 1)]);
    let code = compile(&func, "speed");
    assert_eq!(first_register(&code, FIRST_LABEL + 1), Some(RDI));
}

#[test]
fn bytes_without_a_label_stay_at_their_offset() {
    let text = "
        function %in_memory(i64, i64, i64) -> i64 system_v {
            ss0 = explicit_slot 64
            ss1 = explicit_slot 32
            ss2 = explicit_slot 8
            fn0 = %Memcpy(i64, i64, i64) -> i64 system_v
            fn1 = %report(i64) system_v

        block0(v0: i64, v1: i64, v2: i64):
            v3 = stack_addr.i64 ss0
            v4 = stack_addr.i64 ss1
            v5 = stack_addr.i64 ss2
            v6 = iconst.i64 8
            v7 = band v1, v6
            store notrap v0, v3
            v8 = iadd v3, v7
            store notrap v0, v8+32
            v9 = load.i64 notrap v8+32
            v10 = iconst.i64 32
            v11 = call fn0(v4, v2, v10)
            v12 = iadd v4, v9
            v13 = load.i64 notrap v12
            store notrap v13, v5
            v14 = load.i64 notrap v5
            brif v14, block1, block2

        block1 cold:
            call fn1(v5)
            trap user1

        block2:
            return v14
        }";
    let transforms = [
        Transform::DeadStore,
        Transform::ForwardSource,
        Transform::PartialEscape,
        Transform::ShrinkSlot,
        Transform::ShareSlot,
    ];
    let report = run(&mut parse(text), Options::default());
    for transform in transforms {
        assert_eq!(report.stats.count(transform), 1, "{transform:?}");
    }

    let mut func = parse(text);
    let report = run(&mut func, debugging());
    assert_eq!(report.pieces, []);
    assert_eq!(func.to_string(), parse(text).to_string());
}

#[test]
fn labels_of_promoted_loads_move_to_their_values() {
    let mut func = parse(FIELDS);
    for (label, number) in [(1, 0), (2, 4), (3, 5), (4, 6)] {
        add_label(&mut func, value(number), label);
    }
    run(&mut func, Options::default());
    assert_eq!(find(&func, Opcode::Load), []);
    for level in OPT_LEVELS {
        let code = compile(&func, level);
        let registers = [1, 2, 3, 4].map(|label| first_register(&code, label));
        assert_eq!(registers, [RDI, RDI, RSI, XMM0].map(Some), "at {level}");
    }
}

#[test]
fn a_load_without_a_label_gives_its_value_none() {
    let mut func = parse(FIELDS);
    add_label(&mut func, value(8), 1);
    run(&mut func, Options::default());
    let labelled: Vec<_> = func.dfg.values_labels.take().unwrap().into_keys().collect();
    assert_eq!(labelled, [value(8)]);
}

#[test]
fn a_label_on_the_result_of_a_copy_moves_to_its_destination() {
    let mut func = parse(
        "function %copy(i64, i64) -> i64 system_v {
            ss0 = explicit_slot 8
            fn0 = %Memcpy(i64, i64, i64) -> i64 system_v

        block0(v0: i64, v1: i64):
            v2 = stack_addr.i64 ss0
            store notrap v0, v2
            v3 = iconst.i64 8
            v4 = call fn0(v1, v2, v3)
            return v4
        }",
    );
    add_label(&mut func, value(4), 1);
    run(&mut func, Options::default());
    assert_eq!(returned(&func), [value(1)]);
    assert_eq!(first_register(&compile(&func, "speed"), 1), Some(RSI));
}

#[test]
fn a_trap_is_reported_at_the_access_that_it_came_from() {
    let mut func = parse(
        "function %chosen(i8, i64) -> i64 system_v {
            ss0 = explicit_slot 8

        block0(v0: i8, v1: i64):
        @10 v2 = stack_addr.i64 ss0
        @20 store notrap v1, v2
        @30 v3 = select v0, v2, v1
        @40 v4 = load.i64 int_ovf v3
        @50 return v4
        }",
    );
    run(&mut func, Options::default());
    assert_eq!(sizes(&func), [0]);
    let code = compile(&func, "speed");
    let srcloc_of = |offset| {
        let mut spans = code.buffer.get_srclocs_sorted().iter();
        let span = spans.find(|span| (span.start..span.end).contains(&offset));
        span.map(|span| span.loc.bits())
    };
    let traps = code.buffer.traps().iter();
    let srclocs: Vec<_> = traps.map(|trap| srcloc_of(trap.offset)).collect();
    assert_eq!(srclocs, [Some(0x40)]);
}
