//! Volatile accesses as frontends write them: plain, and with a store or a call between any two.

use super::memory::count_down;
use super::text::{Demand, Text, Value};
use cranelift_codegen::ir::Type;
use cranelift_codegen::ir::types::{I8, I16, I32, I64};

/// A few registers, and where the sum of all that was read from them is kept.
#[derive(Clone, Copy)]
struct Device {
    ty: Type,
    flags: &'static str,
    hash: Value,
}

pub(super) fn accesses(text: &mut Text) -> (Value, Demand) {
    let device = Device {
        ty: text.pick(&[I8, I16, I32, I64]),
        flags: text.pick(&["notrap", ""]),
        hash: text.slot(8, 8),
    };
    text.store(text.input, device.hash, 0);
    for _ in 0..text.rng.u8(1..5) {
        let (body, after) = (text.block(), text.block());
        let (counter, shape) = (text.slot(8, 8), text.rng.u8(..3));
        let trips = text.rng.u8(1..5);
        let trips = text.int(I64, trips);
        text.store(trips, counter, 0);
        let input = text.input;
        match shape {
            0 => text.line(format_args!("brif {input}, {body}, {after}")),
            _ => text.line(format_args!("jump {body}")),
        }
        text.start(&body);
        for _ in 0..text.rng.u8(1..4) {
            device.statement(text);
            text.spacer();
        }
        if shape == 1 {
            let left = count_down(text, counter);
            text.line(format_args!("brif {left}, {body}, {after}"));
        } else {
            text.line(format_args!("jump {after}"));
        }
        text.start(&after);
    }
    (text.load(I64, device.hash, 0), Demand::SameAccesses)
}

impl Device {
    fn statement(&self, text: &mut Text) {
        let register = self.ty.bytes() * text.pick(&[0, 0, 0, 1]);
        match text.rng.u8(..12) {
            0 => self.read_lanes(text),
            1 => self.read_into_memory(text, register),
            2 => self.read_halves(text, register),
            3 | 4 => {
                let value = self.read(text, register);
                text.spacer();
                self.write(text, value, register);
            }
            5..8 => {
                let number = text.rng.u8(..2);
                let value = text.int(self.ty, number);
                self.write(text, value, register);
            }
            _ => {
                let value = self.read(text, register);
                self.observe(text, value);
            }
        }
    }

    /// An operand and an offset.
    fn address(&self, text: &mut Text, register: u32) -> (Value, u32) {
        let buffer = text.buffer;
        match text.rng.u8(..4) {
            0 => (text.disguise(buffer), register),
            1 => (text.offset(buffer, register), 0),
            _ => (buffer, register),
        }
    }

    fn read(&self, text: &mut Text, register: u32) -> Value {
        let (Self { ty, flags, .. }, (base, offset)) = (*self, self.address(text, register));
        if text.rng.bool() {
            return text.def(ty, format_args!("load.{ty} {flags} {base}+{offset}"));
        }
        let body = format!("v1 = load.{ty} {flags} v0+{offset}\n    return v1");
        let read = text.callee(&[text.pointer], ty, &body);
        text.def(ty, format_args!("call {read}({base})"))
    }

    fn write(&self, text: &mut Text, value: Value, register: u32) {
        let (Self { ty, flags, .. }, (base, offset)) = (*self, self.address(text, register));
        if text.rng.bool() {
            return text.line(format_args!("store {flags} {value}, {base}+{offset}"));
        }
        let body = format!("store {flags} v1, v0+{offset}\n    return v1");
        let write = text.callee(&[text.pointer, ty], ty, &body);
        text.def(ty, format_args!("call {write}({base}, {value})"));
    }

    fn observe(&self, text: &mut Text, value: Value) {
        let old = text.load(I64, self.hash, 0);
        let new = text.mix(old, value);
        text.store(new, self.hash, 0);
    }

    /// Neighbouring registers, which all get the same operation on their way into an aligned slot.
    fn read_lanes(&self, text: &mut Text) {
        let (ty, buffer, slot) = (self.ty, text.buffer, text.slot(16, 16));
        let one = text.int(ty, 1);
        let offsets = (0..16).step_by(ty.bytes() as usize);
        for offset in offsets.clone() {
            let lane = text.load(ty, buffer, offset);
            let lane = text.def(ty, format_args!("iadd {lane}, {one}"));
            text.store(lane, slot, offset);
        }
        for offset in offsets {
            let lane = text.load(ty, slot, offset);
            self.observe(text, lane);
        }
    }

    /// A register is copied to a slot that stays in memory, and that is then read twice.
    fn read_into_memory(&self, text: &mut Text, register: u32) {
        let (buffer, slot) = (text.buffer, text.slot(8, 8));
        let word = text.load(I64, buffer, register);
        text.store(word, slot, 0);
        let (pointer, index) = (text.pointer, text.index(7));
        let address = text.def(pointer, format_args!("iadd {slot}, {index}"));
        for _ in 0..2 {
            let byte = text.load(I8, address, 0);
            self.observe(text, byte);
        }
    }

    /// A register is read whole, and used in two halves.
    fn read_halves(&self, text: &mut Text, register: u32) {
        let (buffer, slot) = (text.buffer, text.slot(8, 8));
        let word = text.load(I64, buffer, register);
        text.store(word, slot, 0);
        for offset in [0, 4] {
            let half = text.load(I32, slot, offset);
            self.observe(text, half);
        }
    }
}
