//! Building a value of any type from pieces, by the cheapest way that fits.

use super::content::{Piece, Pieces, Source, append, positioned, slice, total_len};
use super::rewriter::Rewriter;
use crate::ir::target::{int_type, is_full_vector};
use crate::ir::trace::narrowest;
use crate::report::Transform;
use crate::slots::phis::PhiId;
use cranelift_codegen::ir::immediates::{Ieee32, Ieee64};
use cranelift_codegen::ir::{Endianness, InstBuilder, InstructionData, MemFlagsData, Opcode};
use cranelift_codegen::ir::{Type, Value, types};

impl Rewriter<'_> {
    /// What a load of `ty` in `order` gives from `pieces`. If they are shorter than `ty`, the
    /// rest of the value may be anything.
    pub(super) fn assemble(&mut self, pieces: &[Piece], ty: Type, order: Endianness) -> Value {
        let mut pieces = Pieces::from_slice(pieces);
        for piece in &mut pieces {
            *piece = self.unpacked(*piece);
        }
        let pieces = &pieces[..];
        if let [piece] = *pieces
            && piece.offset == 0
            && self.source_type(piece.source) == Some(ty)
            && (self.source_order(piece.source) == order || ty.lane_bits() == 8)
        {
            return self.source_value(piece.source);
        }
        if let Some(value) = self.constant(pieces, ty, order) {
            return value;
        }
        if let [piece] = *pieces
            && piece.len == ty.bytes()
            && let Some(value) = self.convert(piece, ty, order)
        {
            return value;
        }
        if is_full_vector(ty) {
            return self.vector(pieces, ty, order);
        }
        if ty == types::F64 && order == self.target.order && self.is_float_pair(pieces) {
            let lanes = self.vector(pieces, types::F64X2, order);
            return self.pos.ins().extractlane(lanes, 0);
        }
        let bits = if ty.bytes() == 16 {
            let first = self.assemble(&slice(pieces, 0, 8), types::I64, order);
            let second = self.assemble(&slice(pieces, 8, 8), types::I64, order);
            match order {
                Endianness::Little => self.pos.ins().iconcat(first, second),
                Endianness::Big => self.pos.ins().iconcat(second, first),
            }
        } else {
            self.integer(pieces, int_type(ty.bytes()), order)
        };
        self.cast(bits, ty)
    }

    /// The same bytes, from the field that they were packed from if they are part of a scalar.
    fn unpacked(&self, piece: Piece) -> Piece {
        match (piece.source, self.source_type(piece.source)) {
            (Source::Value(value, order), Some(ty))
                if ty.is_lane() && piece.len < ty.bytes() && self.target.can_reshape(order) =>
            {
                let (value, offset) = narrowest(&self.func().dfg, value, piece.offset, piece.len);
                Piece {
                    source: Source::Value(value, order),
                    offset,
                    ..piece
                }
            }
            _ => piece,
        }
    }

    /// One piece as a value of its own size, if no integer arithmetic is needed for that.
    fn convert(&mut self, piece: Piece, ty: Type, order: Endianness) -> Option<Value> {
        if let Source::Memory(read) = piece.source {
            return (order == self.target.order).then(|| self.load_from(read, piece.offset, ty));
        }
        let from = self.source_type(piece.source)?;
        if self.source_order(piece.source) != order {
            return None;
        }
        if from.bytes() == ty.bytes() {
            // Only some backends move 16 bytes between a vector and a pair of registers.
            let same_kind = ty.bytes() < 16 || from.is_vector() == ty.is_vector();
            let fits = from.lane_count() == ty.lane_count() || self.target.can_reshape(order);
            return (same_kind && fits).then(|| {
                let value = self.source_value(piece.source);
                self.cast(value, ty)
            });
        }
        self.lane(piece, from, ty, order)
    }

    /// Reinterprets `value`. The lane count may change only where the target can reshape.
    pub(super) fn cast(&mut self, value: Value, ty: Type) -> Value {
        let from = self.func().dfg.value_type(value);
        if from == ty {
            return value;
        }
        let mut flags = MemFlagsData::new();
        if from.lane_count() != ty.lane_count() {
            flags.set_endianness(Endianness::Little);
        }
        self.pos.ins().bitcast(ty, flags, value)
    }

    fn constant(&mut self, pieces: &[Piece], ty: Type, order: Endianness) -> Option<Value> {
        let mut bytes = [0; 16];
        for (position, piece) in positioned(pieces) {
            let constant = self.constant_bytes(piece)?;
            bytes[position as usize..][..piece.len as usize]
                .copy_from_slice(&constant[..piece.len as usize]);
        }
        if order == Endianness::Big {
            let lanes = bytes[..ty.bytes() as usize].chunks_mut(ty.lane_type().bytes() as usize);
            lanes.for_each(<[u8]>::reverse);
        }
        let bits = u128::from_le_bytes(bytes);
        Some(match ty {
            types::F32 => self.pos.ins().f32const(Ieee32::with_bits(bits as u32)),
            types::F64 => self.pos.ins().f64const(Ieee64::with_bits(bits as u64)),
            _ if ty.is_int() && ty.bytes() <= 8 => self.pos.ins().iconst(ty, bits as i64),
            _ if is_full_vector(ty) => {
                let constant = self.pos.func.dfg.constants.insert(bytes[..].into());
                self.pos.ins().vconst(ty, constant)
            }
            _ => return None,
        })
    }

    /// The bytes of a piece of at most 16, if they are known.
    pub(super) fn constant_bytes(&self, piece: Piece) -> Option<[u8; 16]> {
        let bits_of = |value| {
            let dfg = &self.func().dfg;
            match dfg.insts[dfg.value_def(value).inst()?] {
                InstructionData::UnaryImm {
                    opcode: Opcode::Iconst,
                    imm,
                } => Some(imm.bits() as u64),
                InstructionData::UnaryIeee32 { imm, .. } => Some(imm.bits().into()),
                InstructionData::UnaryIeee64 { imm, .. } => Some(imm.bits()),
                _ => None,
            }
        };
        match piece.source {
            Source::Undefined => Some([0; 16]),
            Source::Fill(value) => Some([bits_of(value)? as u8; 16]),
            Source::Value(value, order) => {
                let mut bytes = u128::from(bits_of(value)?).to_le_bytes();
                if order == Endianness::Big {
                    bytes[..self.func().dfg.value_type(value).bytes() as usize].reverse();
                }
                bytes.rotate_left(piece.offset as usize);
                Some(bytes)
            }
            Source::Memory(_) | Source::Phi(_) => None,
        }
    }

    /// The result of a promoted load, which may extend what it reads.
    pub(super) fn loaded(
        &mut self,
        opcode: Opcode,
        pieces: &[Piece],
        ty: Type,
        order: Endianness,
    ) -> Value {
        use Opcode::*;
        if opcode == Load {
            return self.assemble(pieces, ty, order);
        }
        let signed = matches!(
            opcode,
            Sload8 | Sload16 | Sload32 | Sload8x8 | Sload16x4 | Sload32x2
        );
        if let Some(narrow) = ty.split_lanes().filter(|_| ty.is_vector()) {
            let lanes = self.assemble(pieces, narrow, order);
            let ins = self.pos.ins();
            return if signed {
                ins.swiden_low(lanes)
            } else {
                ins.uwiden_low(lanes)
            };
        }
        let narrow = int_type(total_len(pieces));
        let value = self.assemble(pieces, narrow, order);
        match signed {
            _ if narrow == ty => value,
            true => self.pos.ins().sextend(ty, value),
            false => self.pos.ins().uextend(ty, value),
        }
    }

    /// The content of a partition in its carrier, with zero in the bytes that it does not have.
    pub(super) fn carried(&mut self, pieces: &[Piece], carrier: Type) -> Value {
        let mut padded = Pieces::from_slice(pieces);
        if !matches!(
            pieces,
            [Piece {
                source: Source::Phi(_),
                offset: 0,
                ..
            }]
        ) {
            append(
                &mut padded,
                Piece::new(Source::Undefined, carrier.bytes() - total_len(pieces)),
            );
        }
        self.assemble(&padded, carrier, self.target.order)
    }

    /// The type of the value behind a source, if there is one.
    pub(super) fn source_type(&self, source: Source) -> Option<Type> {
        match source {
            Source::Value(value, _) => Some(self.func().dfg.value_type(value)),
            Source::Phi(phi) => Some(self.plan.parts[self.phis.all[phi].part].carrier),
            Source::Undefined | Source::Fill(_) | Source::Memory(_) => None,
        }
    }

    pub(super) fn source_order(&self, source: Source) -> Endianness {
        match source {
            Source::Value(_, order) => order,
            _ => self.target.order,
        }
    }

    /// The value behind a source that has a type.
    pub(super) fn source_value(&mut self, source: Source) -> Value {
        match source {
            Source::Value(value, _) => value,
            Source::Phi(phi) => self.param(phi),
            _ => unreachable!("only values and phis have a type"),
        }
    }

    /// The parameter of a phi. The walk gives it its arguments.
    fn param(&mut self, phi: PhiId) -> Value {
        if let Some(param) = self.scratch.params[phi].expand() {
            return param;
        }
        self.record(Transform::BlockParam);
        let data = &self.phis.all[phi];
        let (block, ty) = (
            self.graph.block(data.node),
            self.plan.parts[data.part].carrier,
        );
        let param = self.pos.func.dfg.append_block_param(block, ty);
        self.scratch.params[phi] = param.into();
        self.scratch.made.push(phi);
        param
    }
}
