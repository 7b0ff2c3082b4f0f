//! Integers that look like pointers and are not, and flags that hold only of an address as it is.

use super::memory::count_down;
use super::text::{Demand, Text, Value};
use cranelift_codegen::ir::types::{I8, I64};

/// A callee that stays a call writes `array[index]`, where the array comes from memory and the index
/// is a parameter. The caller has a snapshot of the array, which must not change.
pub(super) fn index_as_pointer(text: &mut Text) -> (Value, Demand) {
    let (pointer, len) = (text.pointer, 8 * text.rng.u32(9..24));
    let sum = text.pick(&["v3, v1", "v1, v3"]);
    // The pointer may come by way of a choice.
    let shape = text.rng.u8(..4);
    let source = match shape {
        0 => format!("v3 = load.{pointer} notrap v0"),
        1 => format!(
            "v5 = load.{pointer} notrap v0\n    v6 = load.{pointer} notrap v0+8\n    v3 = select v2, v5, v6"
        ),
        // On one path the parameter is the pointer, and on the other the index.
        2 => format!(
            "v5 = load.{pointer} notrap v0\n    v6 = iconst.{pointer} 0\n    v3 = select v2, v5, v6"
        ),
        _ => format!(
            "v5 = load.{pointer} notrap v0\n    brif v2, block1(v5), block2\nblock2:\n    v6 = load.{pointer} notrap v0+8\n    jump block1(v6)\nblock1(v3: {pointer}):"
        ),
    };
    let work = String::from_iter(
        (10..70).map(|n| format!("\n    v{} = {} v{n}, v2", n + 1, ["bxor", "imul"][n % 2])),
    );
    let put = text.callee(&[pointer, pointer, I64], I64, &format!(
        "{source}\n    v4 = iadd {sum}\n    v10 = ineg v2{work}\n    istore8 notrap v70, v4\n    return v2"));
    // The index reaches the function with the slots as a parameter, and so is older than its frame.
    let (array, snapshot) = text.pick(&[("ss0", "ss1"), ("ss1", "ss0")]);
    let name = "%snapshot";
    let signature = format!("({pointer}, {pointer}, i64, {pointer}) -> i8");
    text.callees += &format!(
        "
function {name}{signature} {{
    ss0 = explicit_slot {len}, align = 8
    ss1 = explicit_slot {len}, align = 8
    ss2 = explicit_slot 16, align = 8
    fn0 = %Memcpy({pointer}, {pointer}, {pointer}) -> {pointer}
    fn1 = {put}
    fn2 = %Memset({pointer}, i32, {pointer}) -> {pointer}

block0(v0: {pointer}, v1: {pointer}, v2: i64, v12: {pointer}):
    v3 = stack_addr.{pointer} {array}
    v4 = stack_addr.{pointer} {snapshot}
    v5 = stack_addr.{pointer} ss2
    v6 = iconst.{pointer} {len}
    v13 = iconst.i32 7
    v7 = call fn2(v3, v13, v6)
    v14 = iadd v3, v1
    istore8 notrap v2, v14
    store notrap v3, v5
    store notrap v3, v5+8
    v8 = call fn0(v4, v3, v6)
    v9 = call fn1(v5, v12, v2)
    v10 = iadd v4, v1
    v11 = load.i8 notrap v10
    return v11
}}
",
        put = text.declaration(&put)
    );
    let callee = text.declare("fn", format_args!("{name}{signature}"));
    let (buffer, index, input) = (text.buffer, text.index(63), text.input);
    let mut operand = index;
    if shape == 2 {
        operand = text.def(pointer, format_args!("select {input}, {index}, {buffer}"));
    }
    let byte = text.def(
        I8,
        format_args!("call {callee}({buffer}, {index}, {input}, {operand})"),
    );
    (text.mix(input, byte), Demand::Nothing)
}

/// A `can_move` load in a loop, under a test of its index. It is safe anywhere only because the index
/// is clamped, or comes from a slot.
pub(super) fn clamped_load(text: &mut Text) -> (Value, Demand) {
    let (pointer, buffer) = (text.pointer, text.buffer);
    let [hash, counter] = [text.slot(8, 8), text.slot(8, 8)];
    // Too many trips to unroll.
    let (trips, zero, limit) = (
        text.int(I64, 100),
        text.int(pointer, 0),
        text.int(pointer, 64),
    );
    text.store(trips, counter, 0);
    text.store(text.input, hash, 0);
    let index = text.index(-1);
    let [header, body, latch, after] = [(); 4].map(|()| text.block());
    text.line(format_args!("jump {header}"));
    text.start(&header);
    let fits = text.def(I8, format_args!("icmp ult {index}, {limit}"));
    text.line(format_args!("brif {fits}, {body}, {latch}"));
    text.start(&body);
    let safe = match text.rng.u8(..3) {
        0 => text.def(pointer, format_args!("select {fits}, {index}, {zero}")),
        1 => text.def(pointer, format_args!("umin {index}, {limit}")),
        _ => text.disguise(index),
    };
    let address = text.def(pointer, format_args!("iadd {buffer}, {safe}"));
    let byte = text.def(
        I8,
        format_args!("load.i8 notrap readonly can_move {address}"),
    );
    let old = text.load(I64, hash, 0);
    let new = text.mix(old, byte);
    text.store(new, hash, 0);
    text.line(format_args!("jump {latch}"));
    text.start(&latch);
    let left = count_down(text, counter);
    text.line(format_args!("brif {left}, {header}, {after}"));
    text.start(&after);
    (text.load(I64, hash, 0), Demand::Nothing)
}
