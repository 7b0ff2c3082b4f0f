//! The loads, stores and calls that the rewrite itself makes.

use super::content::{
    Address, Base, Piece, Pieces, Point, ReadId, Source, positioned, slice, total_len,
};
use super::rewriter::Rewriter;
use crate::analysis::uses::access::{Access, Kind};
use crate::ir::libc::Known;
use crate::ir::memory::{LONGEST_INLINE_COPY, plain_flags};
use crate::ir::target::{int_type, is_full_vector};
use crate::report::Transform;
use crate::slots::phis::Part;
use crate::version::with_flag;
use core::ops::Range;
use cranelift_codegen::ir::{Inst, InstBuilder, InstructionData};
use cranelift_codegen::ir::{Type, Value, types};

impl Rewriter<'_> {
    pub(super) fn slot_address(&self, part: Part) -> Address {
        let data = &self.plan.parts[part];
        let (base, offset) = (Base::Slot(data.slot), data.bytes.start.into());
        Address {
            base,
            offset,
            flags: plain_flags(),
        }
    }

    /// Where the bytes of `access` start in memory.
    pub(super) fn address_of(&self, access: &Access) -> Address {
        if let Some(slot) = access.slot.expand() {
            let (base, offset) = (Base::Slot(slot), access.start.into());
            return Address {
                base,
                offset,
                flags: plain_flags(),
            };
        }
        let args = self.func().dfg.inst_args(access.inst);
        let base = Base::Value(args[usize::from(access.kind == Kind::CopyFrom)]);
        Address {
            base,
            offset: 0,
            flags: plain_flags(),
        }
    }

    fn operands(&mut self, address: Address) -> (Value, i32) {
        let pointer = self.target.pointer;
        match (address.base, i32::try_from(address.offset)) {
            (Base::Slot(slot), Ok(offset)) => (self.pos.ins().stack_addr(pointer, slot, offset), 0),
            (Base::Value(base), Ok(offset)) => (base, offset),
            (base, Err(_)) => {
                let base = match base {
                    Base::Slot(slot) => self.pos.ins().stack_addr(pointer, slot, 0),
                    Base::Value(base) => base,
                };
                (self.pos.ins().iadd_imm_s(base, address.offset), 0)
            }
        }
    }

    fn pointer(&mut self, address: Address) -> Value {
        match self.operands(address) {
            (base, 0) => base,
            (base, offset) => self.pos.ins().iadd_imm_s(base, i64::from(offset)),
        }
    }

    /// The value of type `ty` at `offset` of what was read, in the target's byte order.
    pub(super) fn load_from(&mut self, read: ReadId, offset: u32, ty: Type) -> Value {
        let data = &self.scratch.contents.reads[read];
        if let Some(load) = data
            .loads
            .iter()
            .find(|load| (load.0, load.1) == (offset, ty))
        {
            return load.2;
        }
        let bytes = offset..offset + ty.bytes();
        let overlaps =
            |it: &(u32, Type, Value)| it.0 < bytes.end && bytes.start < it.0 + it.1.bytes();
        if data.is_watched && data.loads.iter().any(overlaps) {
            return self.complete_loads(read, bytes, ty);
        }
        let (point, address) = (data.point, data.address.plus(offset));
        let mut flags = plain_flags().with_alias_region(address.flags.alias_region());
        if address.flags.readonly() {
            flags = with_flag(flags, "readonly");
        }
        if matches!(point, Point::Before(inst) if self.func().dfg.insts[inst].opcode().can_load()) {
            self.record(Transform::SplitLoad);
        }
        let value = self.at(point, |this| {
            let (base, offset) = this.operands(address);
            this.pos.ins().load(ty, flags, base, offset)
        });
        self.epochs
            .note_copy(self.pos.func.dfg.value_def(value).unwrap_inst());
        self.scratch.contents.reads[read]
            .loads
            .push((offset, ty, value));
        value
    }

    /// Takes from earlier loads the bytes that they have. A second look might find others, and then a
    /// field that was checked would differ from the copy that is passed on.
    fn complete_loads(&mut self, read: ReadId, mut bytes: Range<u32>, ty: Type) -> Value {
        let (mut pieces, order) = (Pieces::new(), self.target.order);
        while !bytes.is_empty() {
            let loads = self.scratch.contents.reads[read].loads.iter().copied();
            let ahead = loads.filter(|it| bytes.start < it.0 + it.1.bytes());
            let (start, ty, value) = match ahead.min_by_key(|it| it.0) {
                Some(load) if load.0 <= bytes.start => load,
                next => {
                    let gap = next.map_or(bytes.end, |it| it.0.min(bytes.end)) - bytes.start;
                    let word = int_type(1 << gap.min(8).ilog2());
                    (bytes.start, word, self.load_from(read, bytes.start, word))
                }
            };
            let len = bytes.end.min(start + ty.bytes()) - bytes.start;
            pieces.push(
                Piece::new(Source::Value(value, order), ty.bytes()).slice(bytes.start - start, len),
            );
            bytes.start += len;
        }
        self.assemble(&pieces, ty, order)
    }

    /// Stores `pieces` a word at a time, so that a later wide load does not stall on them.
    /// Long runs that `call` itself was to copy or fill are left to a shorter call.
    pub(super) fn write(&mut self, pieces: &[Piece], address: Address, call: Option<Inst>) {
        let mut written = 0;
        for (position, piece) in positioned(pieces).filter(|(_, p)| p.len > LONGEST_INLINE_COPY) {
            if piece.source == Source::Undefined
                || call.is_some_and(|call| self.repeat_call(call, piece, address.plus(position)))
            {
                self.write_words(
                    &slice(pieces, written, position - written),
                    address.plus(written),
                );
                written = position + piece.len;
            }
        }
        let rest = slice(pieces, written, total_len(pieces) - written);
        self.write_words(&rest, address.plus(written));
    }

    fn repeat_call(&mut self, call: Inst, piece: Piece, to: Address) -> bool {
        let InstructionData::Call { func_ref, .. } = self.func().dfg.insts[call] else {
            return false;
        };
        let second = self.func().dfg.inst_args(call)[1];
        let is_fill = self.uses.known(func_ref) == Known::Fill;
        let second = match piece.source {
            Source::Fill(_) if is_fill => second,
            Source::Memory(read)
                if self.scratch.contents.reads[read].point == Point::Before(call) =>
            {
                self.pointer(self.scratch.contents.reads[read].address.plus(piece.offset))
            }
            _ => return false,
        };
        let to = self.pointer(to);
        let len = self
            .pos
            .ins()
            .iconst(self.target.pointer, i64::from(piece.len));
        self.pos.ins().call(func_ref, &[to, second, len]);
        true
    }

    fn write_words(&mut self, pieces: &[Piece], address: Address) {
        let (mut position, total) = (0, total_len(pieces));
        while position < total {
            let ahead = slice(pieces, position, 16);
            let ty = self.word_type(&ahead);
            let word = slice(&ahead, 0, ty.bytes());
            if word.iter().any(|piece| piece.source != Source::Undefined) {
                let value = self.assemble(&word, ty, self.target.order);
                let (base, offset) = self.operands(address.plus(position));
                self.pos.ins().store(address.flags, value, base, offset);
            }
            position += ty.bytes();
        }
    }

    /// The type of the next store, given up to 16 of the bytes that are still to be stored.
    fn word_type(&self, ahead: &[Piece]) -> Type {
        if let [
            Piece {
                source,
                offset: 0,
                len: 16,
            },
        ] = *ahead
            && let Some(ty) = self.source_type(source).filter(|&ty| is_full_vector(ty))
        {
            return ty;
        }
        if let [piece @ Piece { len: 16, .. }] = *ahead
            && self.target.has_lanes
            && matches!(piece.source, Source::Memory(_) | Source::Fill(_))
        {
            return types::I8X16;
        }
        // Do not cut a value in two that the next store can take whole.
        let mut room = total_len(ahead).min(8);
        for (position, piece) in positioned(ahead).skip(1) {
            let is_whole = self
                .source_type(piece.source)
                .is_some_and(|ty| ty.bytes() == piece.len);
            if is_whole && position < room && room < position + piece.len {
                room = position;
            }
        }
        let len = 1 << room.ilog2();
        self.float_type(&slice(ahead, 0, len))
            .unwrap_or(int_type(len))
    }

    /// The float type that holds `pieces`, if that keeps them out of integer registers.
    fn float_type(&self, pieces: &[Piece]) -> Option<Type> {
        match *pieces {
            [piece] if self.is_in_float_register(piece) => match piece.len {
                4 => Some(types::F32),
                8 => Some(types::F64),
                _ => None,
            },
            _ => self.is_float_pair(pieces).then_some(types::F64),
        }
    }

    /// Lets an integer store that stays take floats without moving them to an integer register.
    pub(super) fn retype_store(&mut self, access: &Access, pieces: &[Piece]) {
        let inst = access.inst;
        if access.is_plain
            && access.ty.is_int()
            && access.order == self.target.order
            && let Some(ty) = self.float_type(pieces)
        {
            self.goto(Point::Before(inst));
            let value = self.assemble(pieces, ty, access.order);
            self.pos.func.dfg.inst_args_mut(inst)[0] = value;
        }
    }
}
