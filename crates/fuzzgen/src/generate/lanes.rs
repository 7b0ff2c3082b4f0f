//! SIMD spelt as one scalar operation for each lane, now and then with a flaw.

use super::Generator;
use crate::runtime::outside;
use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::types::*;
use cranelift_codegen::ir::{
    InstBuilder, LibCall, MemFlagsData, Opcode, StackSlot, StackSlotData, StackSlotKind, Value,
};
use cranelift_sroa::end_life;

const VECTOR_BYTES: u32 = 16;
/// An operand may start at any lane of its first vector.
const SLOT_BYTES: u32 = 2 * VECTOR_BYTES;

#[derive(Clone, Copy)]
enum Operand {
    Splat(Value),
    Memory(Value, i32),
}

fn flags() -> MemFlagsData {
    MemFlagsData::new().with_notrap()
}

impl Generator<'_> {
    pub(super) fn lanes(&mut self) {
        use Opcode::*;
        let lane = self.pick(&[I8, I16, I32, I32, I64, F32, F64]);
        let [source, result] = [(); 2].map(|()| self.vector_slot());
        let operands = [(); 2].map(|()| self.operand(lane, [source, result]));
        let opcodes = match lane.is_int() {
            true => &[Iadd, Isub, Imul, Band, Bor, Bxor, Icmp, Icmp][..],
            false => &[Fadd, Fsub, Fmul, Fdiv],
        };
        let (opcode, cond) = (self.pick(opcodes), self.pick(IntCC::all()));
        let count = VECTOR_BYTES / lane.bytes();
        let (flawed, stores_last) = (self.rng.u32(..4 * count), self.rng.bool());
        let mut pending = Vec::new();
        for index in 0..count {
            let (mut opcode, mut cond, mut from) = (opcode, cond, index);
            match self.rng.u8(..5) {
                _ if index != flawed => {}
                0 => opcode = self.pick(opcodes),
                1 => cond = self.pick(IntCC::all()),
                2 => from = self.rng.u32(..count),
                3 => self.overwrite(operands[0], lane),
                _ => self.statements(1..2),
            }
            let [x, y] = operands.map(|operand| self.lane(operand, lane, from));
            let value = if opcode == Icmp {
                let holds = self.builder.ins().icmp(cond, x, y);
                self.builder.ins().bmask(lane, holds)
            } else {
                let (inst, dfg) = self.builder.ins().Binary(opcode, lane, x, y);
                dfg.first_result(inst)
            };
            pending.push((value, (index * lane.bytes()) as i32));
            if index + 1 == count && self.chance(20) {
                end_life(self.builder.ins(), self.pointer, source);
            }
            if index + 1 == count || !stores_last {
                for (value, offset) in pending.drain(..) {
                    let address = self.builder.ins().stack_addr(self.pointer, result, 0);
                    self.builder.ins().store(flags(), value, address, offset);
                }
            }
        }
        self.observe_lanes(result, lane);
    }

    /// A slot that is filled from the outside memory, with no store of a single lane.
    fn vector_slot(&mut self) -> StackSlot {
        let data = StackSlotData::new(StackSlotKind::ExplicitSlot, SLOT_BYTES, 4);
        let slot = self.builder.create_sized_stack_slot(data);
        let to = self.builder.ins().stack_addr(self.pointer, slot, 0);
        let start = outside::CONSTANT + self.rng.u32(..=outside::AREA - SLOT_BYTES);
        let from = self.builder.ins().iadd_imm_u(self.memory, i64::from(start));
        let len = self.constant(self.pointer, SLOT_BYTES);
        self.call_libcall(LibCall::Memcpy, [to, from, len]);
        slot
    }

    fn operand(&mut self, lane: Type, [source, result]: [StackSlot; 2]) -> Operand {
        let skipped = self.pick(&[0, 0, lane.bytes(), VECTOR_BYTES]) as i32;
        let slot = match self.rng.u8(..8) {
            0 | 1 => return Operand::Splat(self.value(lane)),
            2 | 3 => return Operand::Memory(self.memory, outside::SHOWN as i32 + skipped),
            4 => result,
            _ => source,
        };
        let address = self.builder.ins().stack_addr(self.pointer, slot, 0);
        Operand::Memory(address, skipped)
    }

    fn lane(&mut self, operand: Operand, lane: Type, index: u32) -> Value {
        match operand {
            Operand::Splat(value) => value,
            Operand::Memory(base, start) => {
                let offset = start + (index * lane.bytes()) as i32;
                self.builder.ins().load(lane, flags(), base, offset)
            }
        }
    }

    fn overwrite(&mut self, operand: Operand, lane: Type) {
        if let Operand::Memory(base, start) = operand {
            let value = self.value(lane);
            self.builder.ins().store(flags(), value, base, start);
        }
    }

    /// Observes the mask of the signs, or each lane, or a copy of all.
    fn observe_lanes(&mut self, slot: StackSlot, lane: Type) {
        let address = self.builder.ins().stack_addr(self.pointer, slot, 0);
        let lanes = 0..VECTOR_BYTES / lane.bytes();
        match self.rng.u8(..3) {
            // Which NaN an operation gives is not specified.
            _ if lane.is_float() => {
                for index in lanes {
                    let value = self.lane(Operand::Memory(address, 0), lane, index);
                    let is_number = self.builder.ins().fcmp(FloatCC::Ordered, value, value);
                    self.when(is_number, |this| this.observe(value));
                }
            }
            0 => {
                let ty = self.pick(&[I8, I16, I32, I64]);
                let mut mask = self.constant(ty, 0);
                for index in lanes.rev() {
                    let value = self.lane(Operand::Memory(address, 0), lane, index);
                    let top = lane.bits() - 1 - u32::from(self.chance(2));
                    let sign = self.builder.ins().ushr_imm_u(value, i64::from(top));
                    let sign = match ty.bits() > lane.bits() {
                        true => self.builder.ins().uextend(ty, sign),
                        false => self.resize(sign, ty),
                    };
                    let moved = self.builder.ins().ishl_imm_u(mask, 1);
                    mask = self.builder.ins().bor(moved, sign);
                }
                self.observe(mask);
            }
            1 => {
                for index in lanes {
                    let value = self.lane(Operand::Memory(address, 0), lane, index);
                    self.observe(value);
                }
            }
            _ => {
                let start = outside::SHOWN + self.rng.u32(..64);
                let to = self.builder.ins().iadd_imm_u(self.memory, i64::from(start));
                let len = self.constant(self.pointer, VECTOR_BYTES);
                self.call_libcall(LibCall::Memcpy, [to, address, len]);
            }
        }
    }
}
