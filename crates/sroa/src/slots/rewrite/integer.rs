//! Building an integer from pieces with shifts and masks.

use super::content::{Piece, Source, positioned};
use super::rewriter::Rewriter;
use crate::ir::target::{int_type, is_full_vector, vector_of};
use crate::report::Transform;
use cranelift_codegen::ir::{Endianness, InstBuilder, Type, Value, types};
use smallvec::SmallVec;

/// An integer of at most 64 bits that holds some bytes of a source.
struct Word {
    value: Value,
    /// Where in the source it starts.
    start: u32,
}

/// The low `bytes` bytes.
fn mask(bytes: u32) -> u64 {
    u64::MAX >> (64 - 8 * bytes)
}

/// How many less significant bytes lie beside `len` bytes at `offset` of a word of `size`.
fn significance(offset: u32, len: u32, size: u32, order: Endianness) -> u32 {
    match order {
        Endianness::Little => offset,
        Endianness::Big => size - offset - len,
    }
}

impl Rewriter<'_> {
    /// `pieces` as an integer of at most 64 bits.
    pub(super) fn integer(&mut self, pieces: &[Piece], ty: Type, order: Endianness) -> Value {
        let size = ty.bytes();
        let mut constant = 0;
        // Values whose bytes are in their final place, and the mask that each still needs.
        let mut terms = SmallVec::<[(Value, Option<u64>); 4]>::new();
        for (mut position, mut piece) in positioned(pieces) {
            if let Some(bytes) = self.constant_bytes(piece) {
                for (offset, &byte) in (position..).zip(&bytes[..piece.len as usize]) {
                    constant |= u64::from(byte) << (8 * significance(offset, 1, size, order));
                }
                continue;
            }
            while piece.len > 0 {
                let word = self.word(piece, order);
                let word_size = self.func().dfg.value_type(word.value).bytes();
                let offset = piece.offset - word.start;
                let len = piece.len.min(word_size - offset);
                let from = significance(offset, len, word_size, order);
                let to = significance(position, len, size, order);
                if len < word_size {
                    self.record(Transform::Extract);
                }
                if from == to && word_size == size && len < size {
                    let bits = mask(len) << (8 * to);
                    match terms.iter_mut().find(|term| term.0 == word.value) {
                        Some((_, Some(kept))) => *kept |= bits,
                        _ => terms.push((word.value, Some(bits))),
                    }
                } else {
                    terms.push((self.shift(word.value, ty, from, to, len), None));
                }
                piece = piece.slice(len, piece.len - len);
                position += len;
            }
        }
        if constant != 0 || terms.is_empty() {
            terms.push((self.pos.ins().iconst(ty, constant as i64), None));
        }
        if terms.len() > 1 {
            self.record(Transform::Combine);
        }
        let mut result = None;
        for (mut value, kept) in terms {
            if let Some(kept) = kept {
                value = self.pos.ins().band_imm_u(value, kept as i64);
            }
            result = Some(result.map_or(value, |sum| self.pos.ins().bor(sum, value)));
        }
        result.expect("there is at least the constant")
    }

    /// An integer of type `ty` that is zero but for `len` bytes of `word`, moved `from` `to`.
    fn shift(&mut self, mut word: Value, ty: Type, from: u32, to: u32, len: u32) -> Value {
        let size = self.func().dfg.value_type(word).bytes();
        if from > 0 {
            word = self.pos.ins().ushr_imm_u(word, i64::from(8 * from));
        }
        word = self.resize(word, ty);
        if from + len < size && to + len < ty.bytes() {
            word = self.pos.ins().band_imm_u(word, mask(len) as i64);
        }
        if to > 0 {
            word = self.pos.ins().ishl_imm_u(word, i64::from(8 * to));
        }
        word
    }

    pub(super) fn resize(&mut self, value: Value, ty: Type) -> Value {
        let from = self.func().dfg.value_type(value);
        match from.bytes().cmp(&ty.bytes()) {
            core::cmp::Ordering::Less => self.pos.ins().uextend(ty, value),
            core::cmp::Ordering::Equal => value,
            core::cmp::Ordering::Greater => self.pos.ins().ireduce(ty, value),
        }
    }

    /// A word that holds the first byte of `piece`, and as many more as it can, in `order`.
    fn word(&mut self, piece: Piece, order: Endianness) -> Word {
        let mut word = match (piece.source, self.source_type(piece.source)) {
            (Source::Fill(byte), _) => return self.repeated(byte, int_type(piece.len)),
            (Source::Memory(read), _) => {
                // The load may cover more than the piece, but no more than the input read.
                let room = self.scratch.contents.reads[read].len;
                let size = piece.len.next_power_of_two().min(1 << room.ilog2());
                let aligned = piece.offset - piece.offset % size;
                let holds_all = aligned + size >= piece.offset + piece.len;
                let start = if holds_all { aligned } else { piece.offset }.min(room - size);
                Word {
                    value: self.load_from(read, start, int_type(size)),
                    start,
                }
            }
            (_, Some(ty)) if is_full_vector(ty) => self.vector_word(piece, ty),
            (_, Some(ty)) if ty.bytes() == 16 => {
                let value = self.source_value(piece.source);
                let value = self.cast(value, types::I128);
                let (low, high) = self.pos.ins().isplit(value);
                let start = piece.offset & 8;
                let is_low = significance(start, 8, 16, self.source_order(piece.source)) == 0;
                Word {
                    value: if is_low { low } else { high },
                    start,
                }
            }
            (_, ty) => {
                let value = self.source_value(piece.source);
                let ty = int_type(ty.map_or(0, Type::bytes));
                Word {
                    value: self.cast(value, ty),
                    start: 0,
                }
            }
        };
        if self.source_order(piece.source) != order
            && self.func().dfg.value_type(word.value) != types::I8
        {
            self.record(Transform::ByteSwap);
            word.value = self.pos.ins().bswap(word.value);
        }
        word
    }

    fn repeated(&mut self, byte: Value, ty: Type) -> Word {
        let mut value = self.resize(byte, types::I8);
        if ty != types::I8 {
            value = self.pos.ins().uextend(ty, value);
            value = self
                .pos
                .ins()
                .imul_imm_u(value, (mask(ty.bytes()) / 0xff) as i64);
        }
        Word { value, start: 0 }
    }

    fn vector_word(&mut self, piece: Piece, ty: Type) -> Word {
        self.record(Transform::Lanes);
        let mut value = self.source_value(piece.source);
        let mut lane = ty.lane_type();
        if self.target.can_reshape(self.source_order(piece.source)) {
            let last = piece.offset + piece.len - 1;
            let size = [1, 2, 4]
                .into_iter()
                .find(|size| piece.offset / size == last / size);
            lane = int_type(size.unwrap_or(8));
            value = self.cast(value, vector_of(lane));
        }
        let index = piece.offset / lane.bytes();
        let value = self.pos.ins().extractlane(value, index as u8);
        Word {
            value: self.cast(value, int_type(lane.bytes())),
            start: index * lane.bytes(),
        }
    }
}
