//! Tests and loads that repeat, as they do after inlining, and others that only nearly do.

use super::Generator;
use super::places::{Base, Place};
use super::style::Route;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::*;
use cranelift_codegen::ir::{InstBuilder, Opcode, Value};

impl Generator<'_> {
    /// Nested comparisons among a few related numbers, so that the outer may decide the inner.
    pub(super) fn repeat_tests(&mut self) {
        let ty = self.pick(&[I8, I8, I16, I32, I64]);
        let sign = 1i128 << (ty.bits() - 1);
        let mut numbers = Vec::new();
        for _ in 0..2 {
            let number = self.number();
            numbers.push(self.resize(number, ty));
            let edge = self.pick(&[0, 0, 1, 2, 3, 7, -1, -2, sign, sign - 1]);
            numbers.push(self.constant(ty, edge));
        }
        if self.rng.bool() {
            numbers[0] = self.builder.ins().band_imm_u(numbers[0], 3);
        }
        self.nest_tests(&mut numbers, 3);
    }

    fn nest_tests(&mut self, numbers: &mut Vec<Value>, depth: u32) {
        let known = numbers.len();
        while self.chance(40) {
            let derived = self.derive(numbers);
            numbers.push(derived);
        }
        let operands = [(); 2].map(|()| self.pick(numbers));
        let cond = self.pick(IntCC::all());
        let [then, other, join] = [(); 3].map(|()| self.builder.create_block());
        let chosen = self
            .builder
            .append_block_param(join, self.type_of(numbers[0]));
        self.compare_and_branch(cond, operands, [then, other]);
        for arm in [then, other] {
            self.builder.switch_to_block(arm);
            let mut own = numbers.clone();
            if depth > 0 && self.chance(55) {
                own.extend(operands.repeat(2));
                self.nest_tests(&mut own, depth - 1);
            }
            let value = match self.rng.bool() {
                true => self.derive(&own),
                false => self.pick(&own),
            };
            self.builder.ins().jump(join, &[value.into()]);
        }
        self.builder.switch_to_block(join);
        self.observe(chosen);
        numbers.truncate(known);
        numbers.push(chosen);
    }

    /// A number whose range follows from those of `numbers`.
    fn derive(&mut self, numbers: &[Value]) -> Value {
        use Opcode::*;
        let [x, y] = [(); 2].map(|()| self.pick(numbers));
        let ty = self.type_of(x);
        match self.rng.u8(..8) {
            0 => {
                let other = self.pick(&[I8, I16, I32, I64]);
                let resized = self.resize(x, other);
                self.resize(resized, ty)
            }
            1 => {
                let cond = self.pick(IntCC::all());
                let holds = self.builder.ins().icmp(cond, x, y);
                self.resize(holds, ty)
            }
            2 => {
                let condition = self.pick(numbers);
                self.choose(Route::Select, condition, [x, y])
            }
            _ => {
                let opcode = self.pick(&[
                    Iadd, Iadd, Isub, Isub, Imul, Band, Bor, Bxor, Ishl, Ushr, Udiv, Urem, Umin,
                    Umax,
                ]);
                let (inst, dfg) = self.builder.ins().Binary(opcode, ty, x, y);
                dfg.first_result(inst)
            }
        }
    }

    /// Reads a field again and again, between writes that may or may not reach it.
    pub(super) fn repeat_loads(&mut self) {
        let place = match self.rng.bool() {
            true => Place::outside(self.any_shape()),
            false => self.place(None, true),
        };
        let place = Place::new(Base::Value(self.address(place, 0)), place.shape);
        let field = self.field(place);
        let (offset, access) = self.access(place, field, Opcode::Load);
        for _ in 0..self.rng.u8(2..5) {
            let value = self.load(place, offset, access);
            self.observe(value);
            let meddle = |this: &mut Self| {
                let other = this.field(place);
                match this.rng.u8(..6) {
                    0 => this.store_field(place, field),
                    1 | 2 => this.store_field(place, other),
                    3 => {
                        let alias = this.place(Some(place.shape), true);
                        this.store_field(alias, field);
                    }
                    4 => this.statements(1..2),
                    _ => {}
                }
            };
            match self.rng.u8(..3) {
                0 if [I8, I16, I32, I64].contains(&access.register) => self.when(value, meddle),
                1 => {
                    let condition = self.condition();
                    self.when(condition, meddle);
                }
                _ => meddle(self),
            }
        }
    }
}
