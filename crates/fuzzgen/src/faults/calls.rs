//! What a function's callees and its linker see of it: symbols, addresses and its frame.

use super::text::{BUFFER, Demand, Text, Value};
use cranelift_codegen::ir::types::*;

/// A move between ranges that overlap, written with `memcpy` and a buffer.
pub(super) fn own_memmove(text: &mut Text) -> (Value, Demand) {
    let len = text.rng.u32(1..BUFFER / 2);
    let slot = text.slot(len, 8);
    let [to, from] = [(); 2].map(|()| {
        let offset = text.rng.u32(..32);
        text.offset(text.buffer, offset)
    });
    text.copy(slot, from, len);
    text.copy(to, slot, len);
    (text.input, Demand::Nothing)
}

/// A local that changes between the two returns of a `setjmp` that is called by its address.
pub(super) fn setjmp_by_address(text: &mut Text) -> (Value, Demand) {
    if !text.target.dialect.far_calls {
        return own_memmove(text);
    }
    let (pointer, convention) = (text.pointer, text.target.stock.default_call_conv());
    let signature = format!("({pointer}) -> i32 {convention}");
    let indirect = text.declare("sig", &signature);
    let setjmp = text.declare("fn", format_args!("%_setjmp{signature}"));
    let longjmp = text.declare("fn", format_args!("%_longjmp({pointer}, i32) {convention}"));
    let (state, local, one) = (text.slot(1024, 16), text.slot(8, 8), text.int(I64, 1));
    text.store(one, local, 0);
    let address = format!("func_addr.{pointer} {setjmp}");
    let address = match text.rng.u8(..3) {
        0 => text.def(pointer, address),
        1 => {
            let address = text.def(pointer, address);
            text.disguise(address)
        }
        _ => {
            let name = format!("%_setjmp{signature}");
            text.callees += &format!(
                "\nfunction %resolve() -> {pointer} {{\n    fn0 = {name}\n\nblock0:\n    v0 = func_addr.{pointer} fn0\n    return v0\n}}\n"
            );
            let resolve = text.declare("fn", format_args!("colocated %resolve() -> {pointer}"));
            text.def(pointer, format_args!("call {resolve}()"))
        }
    };
    let is_second = text.def(
        I32,
        format_args!("call_indirect {indirect}, {address}({state})"),
    );
    let (first, second) = (text.block(), text.block());
    text.line(format_args!("brif {is_second}, {second}, {first}"));
    text.start(&first);
    text.store(text.input, local, 0);
    let code = text.int(I32, 1);
    text.line(format_args!("call {longjmp}({state}, {code})"));
    text.line("trap user1");
    text.start(&second);
    (text.load(I64, local, 0), Demand::Nothing)
}

/// Slots that are aligned only because all sizes are multiples of 16, and a callee that can tell.
pub(super) fn alignment_by_size(text: &mut Text) -> (Value, Demand) {
    let (pointer, mut hash) = (text.pointer, text.input);
    let mask = text.target.dialect.stack_align - 1;
    let body = format!("v1 = iconst.{pointer} {mask}\n    v2 = band v0, v1\n    return v2");
    let low_bits = text.callee(&[pointer], pointer, &body);
    let slots: Vec<Value> = (0..text.rng.u8(2..6))
        .map(|_| {
            let size = 16 * text.rng.u32(1..4);
            text.slot(size, 1)
        })
        .collect();
    let seven = text.int(pointer, 7);
    let index = text.load(pointer, text.buffer, 0);
    let index = text.def(pointer, format_args!("band {index}, {seven}"));
    slots
        .iter()
        .for_each(|&slot| text.store(text.input, slot, 0));
    let shown: Vec<Value> = slots.iter().copied().filter(|_| text.rng.bool()).collect();
    for slot in shown {
        let bits = text.def(pointer, format_args!("call {low_bits}({slot})"));
        hash = text.mix(hash, bits);
    }
    for slot in slots {
        let address = text.def(pointer, format_args!("iadd {slot}, {index}"));
        let byte = text.load(I8, address, 0);
        hash = text.mix(hash, byte);
    }
    (hash, Demand::Nothing)
}

/// Many narrow fields that live across a call.
pub(super) fn fields_across_a_call(text: &mut Text) -> (Value, Demand) {
    let (ty, count) = (text.pick(&[I8, I16, I32, F32]), text.rng.u32(8..48));
    let (buffer, slot) = (text.buffer, text.slot(count * ty.bytes(), 8));
    let negate = if ty.is_float() { "fneg" } else { "ineg" };
    let move_fields = |text: &mut Text, from, to| {
        for offset in (0..count).map(|index| index * ty.bytes()) {
            let field = text.load(ty, from, offset);
            let field = text.def(ty, format_args!("{negate} {field}"));
            text.store(field, to, offset);
        }
    };
    move_fields(text, buffer, slot);
    let result = advance(text);
    move_fields(text, slot, buffer);
    (result, Demand::Nothing)
}

/// The results of many calls, which are added to one local.
pub(super) fn results_of_calls(text: &mut Text) -> (Value, Demand) {
    let sum = text.slot(8, 8);
    text.store(text.input, sum, 0);
    for _ in 0..text.rng.u8(8..40) {
        let (result, old) = (advance(text), text.load(I64, sum, 0));
        let new = text.def(I64, format_args!("iadd {old}, {result}"));
        text.store(new, sum, 0);
    }
    (text.load(I64, sum, 0), Demand::Nothing)
}

/// Calls a function that changes the buffer.
fn advance(text: &mut Text) -> Value {
    let body = "v1 = load.i64 notrap v0\n    v2 = bnot v1\n    store notrap v2, v0\n    return v1";
    let (callee, buffer) = (text.callee(&[text.pointer], I64, body), text.buffer);
    text.def(I64, format_args!("call {callee}({buffer})"))
}

/// A callee as `Function::display` prints it from a `Module`, with names that the text lacks.
pub(super) fn dumped_symbols(text: &mut Text) -> (Value, Demand) {
    let pointer = text.pointer;
    let name = text.rng.u8(..3);
    text.callees += &format!(
        "\nfunction u0:0() -> i64 {{
    gv0 = symbol colocated userextname{name}

block0:
    v0 = symbol_value.{pointer} gv0
    v1 = load.i64 notrap v0
    return v1
}}\n"
    );
    let callee = text.declare("fn", "colocated u0:0() -> i64");
    (
        text.def(I64, format_args!("call {callee}()")),
        Demand::SameSymbols,
    )
}
