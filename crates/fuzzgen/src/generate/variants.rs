//! Enums in registers: paths that each make a variant meet, and a branch on the tag parts them.

use super::Generator;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{I8, I16, I32, I64};
use cranelift_codegen::ir::{Block, InstBuilder, JumpTableData, Type, Value};

impl Generator<'_> {
    pub(super) fn match_variant(&mut self) {
        let tag_type = self.pick(&[I8, I16, I32, I64]);
        let payload_type = self.pick(&self.program.style.types);
        let (mut tag, mut payload) = self.variant(tag_type, payload_type);
        // The second match also takes values from the blocks of the first.
        for _ in 0..self.rng.u8(1..=2) {
            if self.chance(30) {
                self.statements(1..2);
            }
            let arms: Vec<_> = (0..self.rng.u8(2..=5))
                .map(|_| self.builder.create_block())
                .collect();
            self.branch_on_tag(tag, &arms);
            let join = self.builder.create_block();
            for arm in arms {
                self.builder.switch_to_block(arm);
                if self.rng.bool() {
                    self.observe(payload);
                    self.statements(0..2);
                }
                let (new_tag, new_payload) = (self.tag(tag_type), self.value(payload_type));
                let args = [
                    self.pick(&[tag, new_tag]),
                    self.pick(&[payload, new_payload]),
                ];
                self.builder.ins().jump(join, &args.map(Into::into));
            }
            let old = payload;
            (tag, payload) = self.enter_join(join, tag_type, payload_type);
            if self.chance(30) {
                self.observe(old);
            }
        }
        self.observe(tag);
        self.observe(payload);
    }

    fn variant(&mut self, tag_type: Type, payload_type: Type) -> (Value, Value) {
        let join = self.builder.create_block();
        for left in (0..self.rng.u8(2..=3)).rev() {
            let args = [self.tag(tag_type), self.value(payload_type)].map(Into::into);
            if left == 0 {
                self.builder.ins().jump(join, &args);
            } else {
                let (condition, next) = (self.condition(), self.builder.create_block());
                self.builder.ins().brif(condition, join, &args, next, &[]);
                self.builder.switch_to_block(next);
            }
        }
        self.enter_join(join, tag_type, payload_type)
    }

    fn enter_join(&mut self, join: Block, tag_type: Type, payload_type: Type) -> (Value, Value) {
        let params = [tag_type, payload_type].map(|ty| self.builder.append_block_param(join, ty));
        self.builder.switch_to_block(join);
        params.into()
    }

    /// A small number, which is mostly a constant or a choice of two.
    fn tag(&mut self, ty: Type) -> Value {
        let [x, y] = [(); 2].map(|()| {
            let number = self.rng.i8(-1..5);
            self.constant(ty, number)
        });
        match self.rng.u8(..8) {
            0 => {
                let index = self.index(4);
                self.resize(index, ty)
            }
            1 | 2 => {
                let condition = self.condition();
                self.builder.ins().select(condition, x, y)
            }
            _ => x,
        }
    }

    fn branch_on_tag(&mut self, mut tag: Value, arms: &[Block]) {
        if self.chance(25) {
            tag = self.builder.ins().iadd_imm_s(tag, self.rng.i64(-2..2));
        }
        if arms.len() == 2 || self.chance(15) {
            let (cond, limit) = (self.pick(IntCC::all()), self.rng.i64(0..4));
            tag = self.builder.ins().icmp_imm_u(cond, tag, limit);
        }
        if arms.len() == 2 && self.chance(70) {
            self.builder.ins().brif(tag, arms[0], &[], arms[1], &[]);
            return;
        }
        let index = self.resize(tag, I32);
        let dfg = &mut self.builder.func.dfg;
        let calls: Vec<_> = arms.iter().map(|&arm| dfg.block_call(arm, &[])).collect();
        let table = JumpTableData::new(calls[0], &calls[1..]);
        let table = self.builder.create_jump_table(table);
        self.builder.ins().br_table(index, table);
    }
}
