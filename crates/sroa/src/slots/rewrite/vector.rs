//! Moving bytes through vector lanes, which keeps floats out of integer registers.

use super::content::{Piece, Source, positioned, slice, total_len};
use super::rewriter::Rewriter;
use crate::ir::target::{int_type, is_full_vector, vector_of};
use crate::report::Transform;
use cranelift_codegen::ir::{Endianness, InstBuilder, Type, Value, types};

impl Rewriter<'_> {
    pub(super) fn is_in_float_register(&self, piece: Piece) -> bool {
        let ty = self.source_type(piece.source);
        ty.is_some_and(|ty| ty.lane_type().is_float() && ty.lane_bits() >= 32 && ty != types::F128)
            && piece.offset.is_multiple_of(piece.len)
            && self.constant_bytes(piece).is_none()
    }

    /// Whether `pieces` are two halves that are best joined as lanes.
    pub(super) fn is_float_pair(&self, pieces: &[Piece]) -> bool {
        let [a, b] = *pieces else { return false };
        let is_float = |piece| self.is_in_float_register(piece);
        // Constants and memory go to either kind of register.
        let is_free = |piece: Piece| {
            matches!(piece.source, Source::Memory(_)) || self.constant_bytes(piece).is_some()
        };
        self.target.has_lanes
            && (a.len, b.len) == (4, 4)
            && (is_float(a) && (is_float(b) || is_free(b)) || is_free(a) && is_float(b))
    }

    /// `piece`, of a value of type `from`, as one lane of type `ty`, if it is one.
    pub(super) fn lane(
        &mut self,
        piece: Piece,
        from: Type,
        ty: Type,
        order: Endianness,
    ) -> Option<Value> {
        if !ty.is_lane() || ty == types::F16 || !piece.offset.is_multiple_of(ty.bytes()) {
            return None;
        }
        let reshape = self.target.can_reshape(order);
        let vector = if is_full_vector(from) && (reshape || from.lane_type() == ty) {
            self.source_value(piece.source)
        } else if (from, ty) == (types::F64, types::F32) && reshape && self.target.has_lanes {
            let pair = self.source_value(piece.source);
            self.pos.ins().splat(types::F64X2, pair)
        } else {
            return None;
        };
        self.record(Transform::Lanes);
        let vector = self.cast(vector, vector_of(ty));
        Some(
            self.pos
                .ins()
                .extractlane(vector, (piece.offset / ty.bytes()) as u8),
        )
    }

    /// `pieces` as a full vector: what is not in place in one of their vectors is inserted.
    pub(super) fn vector(&mut self, pieces: &[Piece], ty: Type, order: Endianness) -> Value {
        self.record(Transform::Lanes);
        if let [
            Piece {
                source: Source::Fill(_),
                len: 16,
                ..
            },
        ] = *pieces
            && self.target.can_reshape(order)
        {
            let byte = self.assemble(&slice(pieces, 0, 1), types::I8, order);
            let bytes = self.pos.ins().splat(types::I8X16, byte);
            return self.cast(bytes, ty);
        }
        let reshape = self.target.can_reshape(order);
        let in_place = positioned(pieces).filter(|&(position, piece)| {
            let from = self.source_type(piece.source);
            piece.offset == position
                && self.source_order(piece.source) == order
                && from.is_some_and(|from| from == ty || reshape && is_full_vector(from))
        });
        let base = in_place
            .max_by_key(|(_, piece)| piece.len)
            .map(|(_, piece)| piece.source);
        let is_base =
            |position, piece: Piece| Some(piece.source) == base && piece.offset == position;

        let mut lane = ty.lane_type();
        if reshape {
            let others = || positioned(pieces).filter(|&(at, piece)| !is_base(at, piece));
            let edges = others().fold(8, |edges, (at, piece)| edges | at | piece.len);
            let size = 1 << edges.trailing_zeros();
            let is_float = others().any(|(_, piece)| self.is_in_float_register(piece));
            lane = match size {
                4 if is_float || lane == types::F32 => types::F32,
                8 if is_float || lane == types::F64 => types::F64,
                _ => int_type(size),
            };
        }

        let (shape, size) = (vector_of(lane), lane.bytes());
        let mut vector = base.map(|source| {
            let value = self.source_value(source);
            self.cast(value, shape)
        });
        let mut splatted = None;
        // Lane 0 comes last, since replacing it is cheapest.
        for index in (0..total_len(pieces).div_ceil(size)).rev() {
            let bytes = slice(pieces, index * size, size);
            if matches!(bytes[..], [piece] if is_base(index * size, piece))
                || splatted.as_ref() == Some(&bytes)
            {
                continue;
            }
            let value = self.assemble(&bytes, lane, order);
            vector = Some(match vector {
                Some(vector) => self.pos.ins().insertlane(vector, value, index as u8),
                None => {
                    splatted = Some(bytes);
                    self.pos.ins().splat(shape, value)
                }
            });
        }
        self.cast(vector.expect("there is at least one piece"), ty)
    }
}
