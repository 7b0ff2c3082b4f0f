//! The layouts of objects.

use super::style::Style;
use crate::runtime::outside;
use cranelift_codegen::ir::Type;
use fastrand::Rng;

#[derive(Clone, Copy)]
pub(super) struct Field {
    pub offset: u32,
    pub ty: Type,
    /// For a pointer, the index of the shape that it points to.
    pub pointee: Option<usize>,
}

/// A scalar, an array or a struct. Bytes outside its fields are padding, or are only copied.
#[derive(Clone)]
pub(super) struct Shape {
    pub fields: Vec<Field>,
    pub size: u32,
    pub align: u32,
}

impl Shape {
    /// A shape whose pointers point to `earlier` ones.
    pub fn random(rng: &mut Rng, style: &Style, earlier: &[Shape], pointer: Type) -> Self {
        if let Some(twin) = rng.choice(earlier).filter(|_| rng.u8(..4) == 0) {
            return twin.clone();
        }
        let count = match rng.u8(..16) {
            0..3 => 1,
            3..15 => rng.usize(2..=4),
            _ => rng.usize(5..=12),
        };
        let element = rng.choice(&style.types).filter(|_| rng.u8(..4) == 0);
        let is_packed = rng.u8(..8) == 0;
        let long_gap_before = (rng.u8(..6) == 0).then(|| rng.usize(..=count));

        let mut shape = Self {
            fields: Vec::new(),
            size: 0,
            align: 1,
        };
        for index in 0..=count {
            if long_gap_before == Some(index) {
                shape.size = (shape.size + rng.u32(24..160)).min(outside::AREA - 32);
            }
            if index == count || shape.size > outside::AREA - 32 {
                break;
            }
            let pointee = rng
                .choice(0..earlier.len())
                .filter(|_| style.pointer_fields && rng.bool());
            let ty = match pointee {
                Some(_) => pointer,
                None => *element.unwrap_or(&style.types[rng.usize(..style.types.len())]),
            };
            let align = if is_packed { 1 } else { ty.bytes() };
            let offset = shape.size.next_multiple_of(align);
            shape.fields.push(Field {
                offset,
                ty,
                pointee,
            });
            shape.size = offset + ty.bytes();
            shape.align = shape.align.max(align);
        }
        shape.size = shape.size.next_multiple_of(shape.align);
        shape
    }
}
