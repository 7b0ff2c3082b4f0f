//! Loops whose trips can be counted, and some that only look so.

use super::Generator;
use cranelift_codegen::ir::condcodes::{CondCode, IntCC};
use cranelift_codegen::ir::types::*;
use cranelift_codegen::ir::{Block, InstBuilder, Value};

impl Generator<'_> {
    /// Runs over the bytes of an object, with a counter that may wrap on the way.
    pub(super) fn counted_loop(&mut self) {
        let place = self.place(None, true);
        let element = self.pick(&[I8, I8, I16, I32, I64]);
        let most = self.pick(&[2, 4, 4, 8, 70]);
        let room = self.shape(place).size / element.bytes();
        let trips = self.rng.u32(..=most.min(room));
        let ty = self.pick(&[I8, I16, I32, I64, I64]);
        let sign = 1i128 << (ty.bits() - 1);
        let first = self.pick(&[0, 0, 0, 1, -2, sign - 2]);
        let step = self.pick(&[1, 1, 1, -1]);
        let start = self.constant(ty, first);
        let end = self.constant(ty, first + step * i128::from(trips));
        let end = if self.chance(20) {
            self.spill(end)
        } else {
            end
        };
        let counter = self.builder.declare_var(ty);
        self.builder.def_var(counter, start);
        // Each trip swaps these.
        let carried = [(); 2].map(|()| {
            let (variable, value) = (self.builder.declare_var(I64), self.number());
            self.builder.def_var(variable, value);
            variable
        });
        let base = self.address(place, 0);

        let [head, body, latch, done] = [(); 4].map(|()| self.builder.create_block());
        let conds = match (first, step) {
            (0 | 1, 1) => &[IntCC::UnsignedLessThan, IntCC::SignedLessThan][..],
            (0 | 1, _) => &[IntCC::SignedGreaterThan],
            _ => &[IntCC::NotEqual],
        };
        let cond = self.pick(conds);
        let tests_first = trips == 0 || self.rng.bool();
        self.builder.ins().jump(head, &[]);
        self.builder.switch_to_block(head);
        let count = self.builder.use_var(counter);
        let seen = self.number();
        match tests_first {
            true => self.compare_and_branch(cond, [count, end], [body, done]),
            false => _ = self.builder.ins().jump(body, &[]),
        }

        self.builder.switch_to_block(body);
        self.scoped(|this| {
            let [x, y] = if step > 0 {
                [count, start]
            } else {
                [start, count]
            };
            let index = this.builder.ins().isub(x, y);
            let index = this.resize(index, this.pointer);
            let offset = (this.builder.ins()).imul_imm_u(index, i64::from(element.bytes()));
            let address = this.builder.ins().iadd(base, offset);
            let flags = this.region_flags(place).with_notrap();
            for _ in 0..this.rng.u8(1..=3) {
                match this.rng.u8(..8) {
                    0 | 1 => {
                        let value = this.value(element);
                        this.builder.ins().store(flags, value, address, 0);
                    }
                    2..5 => {
                        let value = this.builder.ins().load(element, flags, address, 0);
                        this.observe(value);
                    }
                    5 => {
                        let (condition, rest) = (this.condition(), this.builder.create_block());
                        let away = this.pick(&[latch, done]);
                        this.builder.ins().brif(condition, away, &[], rest, &[]);
                        this.builder.switch_to_block(rest);
                    }
                    6 => this.when(index, |this| this.observe(count)),
                    _ => this.statements(1..2),
                }
            }
        });
        self.builder.ins().jump(latch, &[]);

        self.builder.switch_to_block(latch);
        let [x, y] = carried.map(|variable| self.builder.use_var(variable));
        let next = self.builder.ins().iadd_imm_s(count, step as i64);
        let y = self.builder.ins().iadd_imm_s(y, self.rng.i64(0..2));
        self.builder.def_var(carried[0], y);
        self.builder.def_var(carried[1], x);
        self.builder.def_var(counter, next);
        match tests_first {
            true => _ = self.builder.ins().jump(head, &[]),
            false => self.compare_and_branch(cond, [next, end], [head, done]),
        }

        self.builder.switch_to_block(done);
        let last = self.builder.use_var(carried[0]);
        for value in [last, count, seen] {
            if self.chance(30) {
                self.observe(value);
            }
        }
        self.observe_place(place);
    }

    /// Goes to `then` if the comparison holds, in one of the ways to spell that.
    pub(super) fn compare_and_branch(
        &mut self,
        mut cond: IntCC,
        [mut x, mut y]: [Value; 2],
        [mut then, mut other]: [Block; 2],
    ) {
        if self.chance(30) {
            (cond, x, y) = (cond.swap_args(), y, x);
        }
        if self.chance(30) {
            (cond, then, other) = (cond.complement(), other, then);
        }
        let mut holds = self.builder.ins().icmp(cond, x, y);
        if self.chance(20) {
            holds = self.builder.ins().uextend(I32, holds);
        }
        if self.chance(20) {
            holds = self.builder.ins().icmp_imm_u(IntCC::Equal, holds, 0);
            (then, other) = (other, then);
        }
        self.builder.ins().brif(holds, then, &[], other, &[]);
    }
}
