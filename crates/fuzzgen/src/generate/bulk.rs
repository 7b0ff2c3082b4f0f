//! Plain bytes, more of them than a shape has: swaps, sparse slots and tables.

use super::Generator;
use super::places::{Base, Place};
use crate::runtime::outside;
use cranelift_codegen::ir::types::*;
use cranelift_codegen::ir::{
    InstBuilder, LibCall, MemFlagsData, StackSlotData, StackSlotKind, Value,
};

impl Generator<'_> {
    pub(super) fn bulk(&mut self) {
        match self.rng.u8(..3) {
            0 => self.swap(),
            1 => self.sparse(),
            _ => self.table(),
        }
    }

    fn bytes(&mut self, size: u32) -> Place {
        let data = StackSlotData::new(StackSlotKind::ExplicitSlot, size, self.pick(&[0, 3, 4]));
        Place::new(Base::Slot(self.builder.create_sized_stack_slot(data), 0), 0)
    }

    fn copy_bytes(&mut self, libcall: LibCall, to: Value, from: Value, len: u32) {
        let len = self.constant(self.pointer, len);
        self.call_libcall(libcall, [to, from, len]);
    }

    fn peek(&mut self, place: Place, offset: u32) {
        let address = self.address(place, offset.into());
        let byte = self
            .builder
            .ins()
            .load(I8, MemFlagsData::new().with_notrap(), address, 0);
        self.observe(byte);
    }

    fn poke(&mut self, place: Place, offset: u32, value: Value) {
        let address = self.address(place, offset.into());
        self.builder
            .ins()
            .store(MemFlagsData::new().with_notrap(), value, address, 0);
    }

    /// Two ranges of the outside memory, which may overlap, change places.
    fn swap(&mut self) {
        let (len, room) = (self.rng.u32(65..=300), outside::SHAPES * outside::AREA);
        let area = Place::outside(0);
        let first = self.rng.u32(..=room - 2 * len);
        let distance = if self.chance(75) {
            len
        } else {
            self.rng.u32(..len)
        };
        let [a, mut b] = [first, first + distance].map(|offset| self.address(area, offset.into()));
        if self.chance(30) {
            let index = self.index(room - first - distance - len + 1);
            b = self.builder.ins().iadd(b, index);
        }
        let slot = self.bytes(len);
        let spare = self.address(slot, 0);
        for (to, from) in [(spare, a), (a, b), (b, spare)] {
            let libcall = self.pick(&[LibCall::Memcpy, LibCall::Memmove]);
            let cut = u32::from(self.chance(3));
            self.copy_bytes(libcall, to, from, len - cut);
            if self.chance(5) {
                let place = self.pick(&[slot, area]);
                self.peek(place, first.min(len - 1));
            }
        }
    }

    /// A long slot with a few fills and stores is moved on, and a few of its bytes are read.
    fn sparse(&mut self) {
        let size = if self.rng.bool() {
            self.rng.u32(4097..6000)
        } else {
            self.rng.u32(130..900)
        };
        let mut slot = self.bytes(size);
        let mut written = vec![];
        for _ in 0..self.rng.u8(1..4) {
            for _ in 0..self.rng.u8(..4) {
                let condition = self.chance(20).then(|| self.condition());
                let mut write = |this: &mut Self| written.push(this.write_some(slot, size));
                match condition {
                    Some(condition) => self.when(condition, write),
                    None => write(self),
                }
            }
            if self.chance(20) {
                self.statements(1..2);
            }
            if let Some(&offset) = self.rng.choice(&written).filter(|_| self.chance(20)) {
                self.peek(slot, offset);
            }
            let next = self.bytes(size);
            let start = if self.chance(80) {
                0
            } else {
                self.rng.u32(..size / 2)
            };
            let [to, from] = [next, slot].map(|place| self.address(place, start.into()));
            self.copy_bytes(LibCall::Memcpy, to, from, size - start);
            slot = next;
        }
        for offset in written {
            self.peek(slot, offset);
        }
        if self.rng.bool() {
            let len = size.min(outside::SHAPES * outside::AREA);
            let [to, from] = [Place::outside(0), slot].map(|place| self.address(place, 0));
            self.copy_bytes(LibCall::Memcpy, to, from, len);
        }
    }

    /// Gives the offset of a byte that it writes.
    fn write_some(&mut self, slot: Place, size: u32) -> u32 {
        let anywhere = self.rng.u32(..size - 8);
        let start = self.pick(&[0, 0, 8, size - 8, anywhere]);
        if self.chance(60) {
            let ty = self.pick(&[I8, I32, I64]);
            let value = self.value(ty);
            self.poke(slot, start, value);
            return start;
        }
        let len = if self.chance(70) {
            size - start
        } else {
            self.rng.u32(1..=size - start)
        };
        let (to, byte) = (self.address(slot, start.into()), self.value(I32));
        self.copy_bytes(LibCall::Memset, to, byte, len);
        start + self.rng.u32(..len)
    }

    /// A few constants are stored and looked up. Some tables are written again in between.
    fn table(&mut self) {
        let ty = self.pick(&[I8, I8, I16, I32, I64]);
        let count = self.rng.u32(2..=(72 / ty.bytes()).min(20));
        let slot = self.bytes(count * ty.bytes());
        let set = |this: &mut Self, index: u32| {
            let bits = this.rng.i64(..);
            let value = if this.chance(98) {
                this.constant(ty, bits)
            } else {
                this.value(ty)
            };
            this.poke(slot, index * ty.bytes(), value);
        };
        (0..count).for_each(|index| set(self, index));
        for _ in 0..self.rng.u8(1..3) {
            let (start, index) = (self.address(slot, 0), self.index(count));
            let stride = if self.chance(90) { ty.bytes() } else { 1 };
            let offset = self.builder.ins().imul_imm_u(index, i64::from(stride));
            let address = self.builder.ins().iadd(start, offset);
            let flags = MemFlagsData::new().with_notrap();
            let element = match (ty, self.rng.u8(..3)) {
                (I8, 0) => self.builder.ins().sload8(I64, flags, address, 0),
                (I16, 0) => self.builder.ins().uload16(I32, flags, address, 0),
                (I32, 0) => self.builder.ins().load(F32, flags, address, 0),
                _ => self.builder.ins().load(ty, flags, address, 0),
            };
            self.observe(element);
            match self.rng.u8(..8) {
                0 => {
                    let value = self.constant(ty, 1);
                    self.builder.ins().store(flags, value, address, 0);
                }
                1 => {
                    let condition = self.condition();
                    self.when(condition, |this| set(this, count - 1));
                }
                _ => {}
            }
        }
    }
}
