//! Making values of any type, and making the outcome depend on them.

use super::Generator;
use crate::runtime::outside;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::*;
use cranelift_codegen::ir::{
    Endianness, InstBuilder, MemFlagsData, Opcode, StackSlotData, StackSlotKind, Value,
};
use cranelift_sroa_check::reduce::constant;
use std::cmp::Ordering;

const INTEGERS: [Type; 4] = [I8, I16, I32, I64];

impl Generator<'_> {
    pub(super) fn type_of(&self, value: Value) -> Type {
        self.builder.func.dfg.value_type(value)
    }

    pub(super) fn constant(&mut self, ty: Type, number: impl Into<i128>) -> Value {
        constant(
            &mut self.builder.cursor(),
            ty,
            number.into().cast_unsigned(),
        )
    }

    /// An `i64` that is mostly known only at run time.
    pub(super) fn number(&mut self) -> Value {
        if self.chance(self.program.style.expressions) {
            let ty = self.pick(&INTEGERS);
            let expression = self.expression(ty, 2);
            return self.resize(expression, I64);
        }
        let number = match self.rng.usize(..3) {
            2 => self.builder.use_var(self.hash),
            input => self.inputs[input],
        };
        match self.rng.u8(..3) {
            0 => number,
            1 => self.builder.ins().ushr_imm_u(number, self.rng.i64(1..32)),
            _ => self.builder.ins().imul_imm_u(number, self.rng.i64(..) | 1),
        }
    }

    /// Arithmetic for constant folders: its leaves are constants, or an input that may become one.
    fn expression(&mut self, ty: Type, depth: u32) -> Value {
        use Opcode::*;
        if depth == 0 || self.chance(25) {
            if self.chance(20) {
                return self.resize(self.inputs[0], ty);
            }
            let (sign, random) = (1 << (ty.bits() - 1), self.rng.i64(..).into());
            let bits: i128 = self.pick(&[0, 1, 3, -1, -7, sign, sign - 1, random, random]);
            let leaf = self.constant(ty, bits);
            return if self.chance(15) {
                self.spill(leaf)
            } else {
                leaf
            };
        }
        let x_type = if self.chance(70) {
            ty
        } else {
            self.pick(&INTEGERS)
        };
        let x = self.expression(x_type, depth - 1);
        let x = self.resize(x, ty);
        let y = self.expression(ty, depth - 1);
        match self.rng.u8(..12) {
            0 => self.builder.ins().ineg(x),
            1 => self.builder.ins().bnot(x),
            2 | 3 => {
                let cond = self.pick(IntCC::all());
                let holds = self.builder.ins().icmp(cond, x, y);
                self.builder.ins().select(holds, x, y)
            }
            _ => {
                let opcode = self.pick(&[
                    Iadd, Isub, Imul, Band, Bor, Bxor, Ishl, Ushr, Sshr, Udiv, Urem, Sdiv, Srem,
                    Umin, Umax, Smin, Smax,
                ]);
                let (inst, dfg) = self.builder.ins().Binary(opcode, ty, x, y);
                dfg.first_result(inst)
            }
        }
    }

    /// Sends `value` through a slot of its own, as a simple frontend does with each variable.
    pub(super) fn spill(&mut self, value: Value) -> Value {
        let ty = self.type_of(value);
        let data = StackSlotData::new(StackSlotKind::ExplicitSlot, ty.bytes(), 0);
        let slot = self.builder.create_sized_stack_slot(data);
        let address = self.builder.ins().stack_addr(self.pointer, slot, 0);
        let flags = MemFlagsData::new().with_notrap();
        self.builder.ins().store(flags, value, address, 0);
        self.builder.ins().load(ty, flags, address, 0)
    }

    /// A value to branch on, which goes both ways unless it is a constant.
    pub(super) fn condition(&mut self) -> Value {
        if self.chance(6) {
            let truth = self.rng.u8(..2);
            return self.constant(I8, truth);
        }
        let number = self.number();
        if self.chance(70) {
            return self
                .builder
                .ins()
                .band_imm_u(number, 1 << self.rng.u8(..24));
        }
        let (other, cond) = (self.number(), self.pick(IntCC::all()));
        self.builder.ins().icmp(cond, number, other)
    }

    /// A condition that does not hold, though no compiler can tell.
    pub(super) fn falsehood(&mut self) -> Value {
        self.builder
            .ins()
            .icmp_imm_u(IntCC::Equal, self.inputs[0], 0x5eed)
    }

    /// A pointer-sized number below `count`, whose bound the pass may or may not see.
    pub(super) fn index(&mut self, count: u32) -> Value {
        let number = self.number();
        let mask = (1 << count.ilog2()) - 1;
        let index = match self.rng.u8(..8) {
            5 if mask > 0 => self
                .builder
                .ins()
                .ushr_imm_u(number, i64::from(64 - count.ilog2())),
            6 => {
                let last = self.constant(I64, count - 1);
                self.builder.ins().umin(number, last)
            }
            7 => {
                let known = self.rng.u32(..count);
                let known = self.constant(I32, known);
                self.spill(known)
            }
            0 => self.builder.ins().urem_imm_u(number, i64::from(count)),
            1 => self.builder.ins().band_imm_u(number, mask),
            2 => {
                let byte = self.builder.ins().ireduce(I8, number);
                self.builder.ins().band_imm_u(byte, mask & 0x7f)
            }
            3 => {
                let choices = [self.rng.u32(..count), count - 1];
                let [x, y] = choices.map(|choice| self.constant(self.pointer, choice));
                let condition = self.condition();
                self.builder.ins().select(condition, x, y)
            }
            _ => {
                let high = self.builder.ins().band_imm_u(number, !mask);
                self.builder.ins().isub(number, high)
            }
        };
        self.resize(index, self.pointer)
    }

    pub(super) fn resize(&mut self, integer: Value, ty: Type) -> Value {
        match self.type_of(integer).bits().cmp(&ty.bits()) {
            Ordering::Less if self.rng.bool() => self.builder.ins().sextend(ty, integer),
            Ordering::Less => self.builder.ins().uextend(ty, integer),
            Ordering::Equal => integer,
            Ordering::Greater => self.builder.ins().ireduce(ty, integer),
        }
    }

    fn is_convertible(&self, ty: Type) -> bool {
        self.program.target.dialect.convertible.contains(&ty)
    }

    pub(super) fn value(&mut self, ty: Type) -> Value {
        let held = self.rng.choice(&self.held).copied();
        if let Some(held) = held.filter(|&held| self.type_of(held) == ty) {
            return held;
        }
        if !self.is_convertible(ty) || self.chance(5) {
            let offset = outside::CONSTANT + self.rng.u32(..outside::AREA - 16);
            return self.builder.ins().load(
                ty,
                MemFlagsData::new().with_notrap(),
                self.memory,
                offset as i32,
            );
        }
        if self.chance(25) {
            // All ones but a few are NaNs with a payload.
            let random = self.rng.i128(..);
            let bits = self.pick(&[
                0,
                1,
                -1,
                -2,
                random,
                random,
                random | random << 1 | random << 2,
            ]);
            return self.constant(ty, bits);
        }
        if ty.is_vector() {
            let [first, second] = [(); 2].map(|()| self.value(ty.lane_type()));
            let vector = self.builder.ins().splat(ty, first);
            return self.builder.ins().insertlane(
                vector,
                second,
                self.rng.u8(..ty.lane_count() as u8),
            );
        }
        let mut integer = self.number();
        if ty.bits() == 128 {
            let high = self.number();
            integer = self.builder.ins().iconcat(integer, high);
        }
        let integer = self.resize(integer, ty.as_int());
        self.bitcast(integer, ty)
    }

    fn bitcast(&mut self, value: Value, ty: Type) -> Value {
        let mut flags = MemFlagsData::new();
        if self.type_of(value) == ty {
            return value;
        } else if ty.is_vector() {
            flags.set_endianness(Endianness::Little);
        }
        self.builder.ins().bitcast(ty, flags, value)
    }

    /// Makes the function's result, or the outside memory, depend on `value`.
    pub(super) fn observe(&mut self, value: Value) {
        let ty = self.type_of(value);
        if !self.is_convertible(ty) || self.chance(if ty.is_vector() { 50 } else { 10 }) {
            let offset = self.rng.u32(outside::SHOWN..outside::AREA - 16);
            self.builder.ins().store(
                MemFlagsData::new().with_notrap(),
                value,
                self.memory,
                offset as i32,
            );
        } else if ty.is_vector() {
            let lane = self
                .builder
                .ins()
                .extractlane(value, self.rng.u8(..ty.lane_count() as u8));
            self.observe(lane);
        } else {
            let mut integer = self.bitcast(value, ty.as_int());
            if ty.bits() == 128 {
                let (low, high) = self.builder.ins().isplit(integer);
                self.mix(low);
                integer = high;
            } else if ty.bits() > 8 && self.chance(8) {
                integer = self.builder.ins().ireduce(I8, integer);
            }
            let integer = self.resize(integer, I64);
            self.mix(integer);
        }
    }

    /// Each step is a bijection of the hash, so no difference in one value is ever lost.
    fn mix(&mut self, number: Value) {
        let hash = self.builder.use_var(self.hash);
        let hash = self.builder.ins().imul_imm_u(hash, 0x0100_0193);
        let hash = self.builder.ins().iadd(hash, number);
        self.builder.def_var(self.hash, hash);
    }
}
