//! Accesses that are right only while something stands between them, or while they stay in place.

use super::text::{Demand, Text, Value};
use cranelift_codegen::ir::types::*;

/// The offset of what a loop waits for.
const POLLED: u32 = 0x128;

/// Loads and stores of two words, with either region or none, some in a branch or a loop.
pub(super) fn vanished_fence(text: &mut Text) -> (Value, Demand) {
    let regions = [0, 1].map(|id| text.declare("region", format_args!("{id} \"word {id}\"")));
    let (buffer, hash) = (text.buffer, text.slot(8, 8));
    text.store(text.input, hash, 0);
    let accesses = |text: &mut Text| {
        let mut last = None;
        for _ in 0..text.rng.u8(1..=4) {
            // Most loads have no region and most stores have one, since Cranelift parts those.
            let is_load = text.rng.bool();
            let word = text.pick(&[0, 0, 0, 0, 0, 1]);
            let region = if is_load == (text.rng.u8(..5) > 0) {
                ""
            } else {
                &regions[if text.rng.u8(..4) == 0 {
                    1 - word
                } else {
                    word
                }]
            };
            let address = format!("{buffer}+{}", 8 * word);
            if is_load {
                let value = text.def(I64, format_args!("load.i64 notrap {region} {address}"));
                let old = text.load(I64, hash, 0);
                let new = text.mix(old, value);
                text.store(new, hash, 0);
                last = Some(value);
            } else {
                let fresh = text.load(I64, hash, 0);
                let fresh = text.mix(fresh, text.input);
                let value = text.pick(&[fresh, last.unwrap_or(text.input)]);
                text.line(format_args!("store notrap {region} {value}, {address}"));
                text.spacer();
            }
        }
    };
    accesses(text);
    let (body, after, input) = (text.block(), text.block(), text.input);
    let counter = text.slot(8, 8);
    let three = text.int(I64, 3);
    text.store(three, counter, 0);
    text.line(format_args!("brif {input}, {body}, {after}"));
    text.start(&body);
    accesses(text);
    match text.rng.bool() {
        true => text.line(format_args!("jump {after}")),
        false => {
            let left = count_down(text, counter);
            text.line(format_args!("brif {left}, {body}, {after}"));
        }
    }
    text.start(&after);
    accesses(text);
    (text.load(I64, hash, 0), Demand::Nothing)
}

pub(super) fn count_down(text: &mut Text, counter: Value) -> Value {
    let (old, one) = (text.load(I64, counter, 0), text.int(I64, 1));
    let left = text.def(I64, format_args!("isub {old}, {one}"));
    text.store(left, counter, 0);
    left
}

/// A loop that waits for a flag, in one of the ways that people write it. The flag is set already.
pub(super) fn polling(text: &mut Text) -> (Value, Demand) {
    let (buffer, pointer) = (text.buffer, text.pointer);
    let ty = text.pick(&[I8, I32, I64]);
    let [seen, counter] = [text.slot(8, 8), text.slot(8, 8)];
    let (set, zero, limit) = (text.int(ty, 1), text.int(ty, 0), text.int(I64, 5));
    text.store(limit, counter, 0);
    text.store(zero, seen, 0);
    text.store(set, buffer, POLLED);
    let [header, middle, latch, after] = [(); 4].map(|()| text.block());
    text.line(format_args!("jump {header}"));

    text.start(&header);
    let flag = match text.rng.bool() {
        true => {
            let flag = text.load(ty, buffer, POLLED);
            text.disguise(flag)
        }
        false => {
            let body = format!("v1 = load.{ty} notrap v0+{POLLED}\n    return v1");
            let read = text.callee(&[pointer], ty, &body);
            text.def(ty, format_args!("call {read}({buffer})"))
        }
    };
    let goes_on = match text.rng.u8(..5) {
        // `while (!flag)`
        0 => {
            text.line(format_args!("jump {middle}"));
            text.start(&middle);
            text.def(I8, format_args!("icmp eq {flag}, {zero}"))
        }
        // `while (!flag && --left)`
        1 => {
            text.line(format_args!("brif {flag}, {after}, {middle}"));
            text.start(&middle);
            count_down(text, counter)
        }
        // `while (!flag & (--left != 0))`
        2 => {
            let (left, none) = (count_down(text, counter), text.int(I64, 0));
            let has_time = text.def(I8, format_args!("icmp ne {left}, {none}"));
            let is_clear = text.def(I8, format_args!("icmp eq {flag}, {zero}"));
            text.def(I8, format_args!("band {has_time}, {is_clear}"))
        }
        // `while (!seen) if (flag) seen = 1`, and `while (left) if (flag) --left`
        shape => {
            text.line(format_args!("brif {flag}, {middle}, {latch}"));
            text.start(&middle);
            text.store(set, seen, 0);
            count_down(text, counter);
            text.line(format_args!("jump {latch}"));
            text.start(&latch);
            match shape {
                3 => {
                    let seen = text.load(ty, seen, 0);
                    text.def(I8, format_args!("icmp eq {seen}, {zero}"))
                }
                _ => text.load(I64, counter, 0),
            }
        }
    };
    text.line(format_args!("brif {goes_on}, {header}, {after}"));
    text.start(&after);
    (text.load(I64, counter, 0), Demand::SameAccesses)
}

/// Accesses to the registers of a device, which may be a slot.
pub(super) fn device(text: &mut Text) -> (Value, Demand) {
    let device = if text.rng.u8(..4) == 0 {
        text.slot(16, 8)
    } else {
        text.buffer
    };
    let (mut hash, ty) = (text.input, text.pick(&[I8, I16, I32, I64]));
    let mut value = text.int(ty, 1);
    for offset in [0, 8] {
        text.line(format_args!("store user1 {value}, {device}+{offset}"));
        text.spacer();
    }
    for _ in 0..text.rng.u8(2..8) {
        let (offset, is_load) = (text.pick(&[0, 0, 0, 8]), text.rng.bool());
        // With nothing between them, stock Cranelift makes one access of two.
        for _ in 0..text.pick(&[1, 1, 1, 2]) {
            match is_load {
                true => value = text.def(ty, format_args!("load.{ty} user1 {device}+{offset}")),
                false => text.line(format_args!("store user1 {value}, {device}+{offset}")),
            }
        }
        text.spacer();
        if text.rng.bool() {
            let slot = text.slot(8, 8);
            text.store(value, slot, 0);
            let byte = text.load(I8, slot, 0);
            hash = text.mix(hash, byte);
        }
    }
    (hash, Demand::SameTraffic)
}

/// A store of what was just loaded, to see whether the page can be written.
pub(super) fn write_probe(text: &mut Text) -> (Value, Demand) {
    let (buffer, ty) = (text.buffer, text.pick(&[I8, I32, I64]));
    let mut value = text.def(ty, format_args!("load.{ty} {buffer}+8"));
    if text.rng.bool() {
        let (opcode, neutral) = text.pick(&[("bor", 0), ("iadd", 0), ("band", -1), ("imul", 1)]);
        let neutral = text.int(ty, neutral);
        let neutral = text.disguise(neutral);
        value = text.def(ty, format_args!("{opcode} {value}, {neutral}"));
    }
    text.spacer();
    text.line(format_args!("store {value}, {buffer}+8"));
    (text.input, Demand::SameTraffic)
}

/// A store that only another thread sees, since the path that does not overwrite it never ends.
pub(super) fn endless_loop(text: &mut Text) -> (Value, Demand) {
    let region = text.declare("region", "0 \"shared\"");
    let region = text.pick(&["", &region]);
    let (buffer, input, never) = (text.buffer, text.input, text.int(I64, 0x5eed));
    text.line(format_args!("store {region} {never}, {buffer}"));
    text.spacer();
    let (spin, after) = (text.block(), text.block());
    let spins = text.def(I8, format_args!("icmp eq {input}, {never}"));
    text.line(format_args!("brif {spins}, {spin}, {after}"));
    text.start(&spin);
    text.line(format_args!("jump {spin}"));
    text.start(&after);
    text.line(format_args!("store {region} {input}, {buffer}"));
    (input, Demand::SameTraffic)
}

/// A vector that is copied from any address to an aligned slot, and used from there.
pub(super) fn unaligned_vector(text: &mut Text) -> (Value, Demand) {
    let target = text.target;
    let (ty, buffer) = (text.pick(&[F32X4, F64X2]), text.buffer);
    let operation = text.pick(&["fcmp lt", "fcmp gt", "fcmp eq", "fcmp uno", "band", "bxor"]);
    if !target
        .dialect
        .has_operation(&*target.stock, operation, &[ty, ty])
    {
        return padded_words(text);
    }
    let (slot, offset) = (text.slot(32, 16), text.rng.u32(1..16));
    let other = text.load(ty, buffer, 32);
    if text.rng.bool() {
        let source = text.offset(buffer, offset);
        text.copy(slot, source, 16);
    } else {
        let moved = text.load(ty, buffer, offset);
        text.store(moved, slot, 0);
        text.store(text.input, slot, 16);
    }
    let flags = text.pick(&["aligned", ""]);
    let vector = text.def(ty, format_args!("load.{ty} notrap {flags} {slot}"));
    let [x, y] = text.pick(&[[other, vector], [vector, other]]);
    let result = text.def(ty, format_args!("{operation} {x}, {y}"));
    text.store(result, buffer, 64);
    (text.input, Demand::Nothing)
}

/// An object whose size is no multiple of a word, and which is moved by words.
pub(super) fn padded_words(text: &mut Text) -> (Value, Demand) {
    let (word, size) = (text.pointer, text.rng.u32(1..40));
    let [from, to] = [text.slot(size, 1), text.slot(size, 1)];
    for offset in (0..size).step_by(word.bytes() as usize) {
        let value = text.load(word, text.buffer, offset);
        text.store(value, from, offset);
        let value = text.disguise(from);
        let value = text.load(word, value, offset);
        text.store(value, to, offset);
    }
    let last = text.load(I8, to, size - 1);
    (text.mix(text.input, last), Demand::Promoted)
}

/// An access far from its slot, on a path that never runs.
pub(super) fn far_offset(text: &mut Text) -> (Value, Demand) {
    let (input, never) = (text.input, text.int(I64, 0x5eed));
    text.declare("ss", "explicit_slot 16, key = 2");
    let slots = [text.slot(16, 8), text.slot(16, 8)];
    let (stray, after) = (text.block(), text.block());
    let address = text.pick(&slots);
    let address = text.disguise(address);
    let strays = text.def(I8, format_args!("icmp eq {input}, {never}"));
    text.line(format_args!("brif {strays}, {stray}, {after}"));
    text.start(&stray);
    let offset = i32::MAX as u32 - text.rng.u32(..16);
    text.store(input, address, offset);
    text.line(format_args!("jump {after}"));
    text.start(&after);
    (input, Demand::Nothing)
}
