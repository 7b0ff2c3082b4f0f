//! The types of the language, and their layout in memory.

use cranelift_codegen::ir::{self, types};
use std::rc::Rc;

/// A type, with its layout.
pub type Type = Rc<TypeData>;

#[derive(Debug, PartialEq)]
pub struct TypeData {
    pub kind: Kind,
    pub size: u32,
    pub align: u32,
    /// The machine values that make up a value, or `None` if it holds an array, which can only
    /// live in memory.
    pub parts: Option<Vec<Part>>,
}

#[derive(Debug, PartialEq)]
pub enum Kind {
    /// A number or a `bool`.
    Scalar(ir::Type),
    Reference(Type),
    /// A struct or a tuple. The fields of a tuple are named by their positions.
    Record(Vec<Member>),
    /// A tagged union: a [`TAG`] at offset 0, and a tuple for each variant.
    Enum(Vec<Member>),
    Array(Type, u32),
}

/// A field of a record, or the payload of a variant.
#[derive(Debug, PartialEq)]
pub struct Member {
    pub name: String,
    pub ty: Type,
    pub offset: u32,
}

/// One machine value inside a value of the language.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Part {
    pub offset: u32,
    pub ty: ir::Type,
}

/// The machine type of the number of a variant.
pub const TAG: ir::Type = types::I32;
/// The machine type of a `bool`.
pub const BOOL: ir::Type = types::I8;
/// The machine type of every integer and of a reference.
pub const WORD: ir::Type = types::I64;

impl TypeData {
    pub fn scalar(ty: ir::Type) -> Type {
        Self::single(Kind::Scalar(ty), ty)
    }

    pub fn reference(target: Type) -> Type {
        Self::single(Kind::Reference(target), WORD)
    }

    pub fn unit() -> Type {
        Self::tuple([])
    }

    pub fn tuple(elements: impl IntoIterator<Item = Type>) -> Type {
        Self::record((0..).map(|index: u32| index.to_string()).zip(elements))
    }

    /// Lays the fields out in order, as C does.
    pub fn record(fields: impl IntoIterator<Item = (String, Type)>) -> Type {
        let mut end = 0u32;
        let mut parts = Some(Vec::new());
        let mut members = Vec::new();
        for (name, ty) in fields {
            let offset = end.next_multiple_of(ty.align);
            end = offset + ty.size;
            parts = (parts.zip(ty.parts_at(offset))).map(|(before, own)| [before, own].concat());
            members.push(Member { name, ty, offset });
        }
        Self::compound(Kind::Record, members, parts, 0)
    }

    /// Puts each payload at the first offset where its parts overlap only parts of their own size.
    /// A part that variants see as different types is an integer.
    ///
    /// Returns `None` if a payload holds an array.
    pub fn tagged_union(variants: impl IntoIterator<Item = (String, Type)>) -> Option<Type> {
        let mut parts = vec![Part { offset: 0, ty: TAG }];
        let mut members = Vec::new();
        for (name, ty) in variants {
            let mut offset = TAG.bytes().next_multiple_of(ty.align);
            let clashes = |own: &Part| parts.iter().any(|other| own.straddles(*other));
            while ty.parts_at(offset)?.iter().any(clashes) {
                offset += ty.align;
            }
            for own in ty.parts_at(offset)? {
                match parts.iter_mut().find(|other| other.offset == own.offset) {
                    Some(other) if other.ty != own.ty => other.ty = own.ty.as_int(),
                    Some(_) => {}
                    None => parts.push(own),
                }
            }
            members.push(Member { name, ty, offset });
        }
        let header = TAG.bytes();
        Some(Self::compound(Kind::Enum, members, Some(parts), header))
    }

    /// Returns `None` if the array would be larger than a megabyte, which is too much for a stack.
    pub fn array(element: Type, length: u32) -> Option<Type> {
        let size = element.size.checked_mul(length)?;
        (size <= 1 << 20).then(|| {
            Rc::new(Self {
                size,
                align: element.align,
                kind: Kind::Array(element, length),
                parts: None,
            })
        })
    }

    /// Whether a value is one machine value, and no aggregate.
    pub fn is_single(&self) -> bool {
        matches!(self.kind, Kind::Scalar(_) | Kind::Reference(_))
    }

    /// The fields of a record, or the variants of an enum.
    pub fn members(&self) -> &[Member] {
        match &self.kind {
            Kind::Record(members) | Kind::Enum(members) => members,
            _ => &[],
        }
    }

    fn single(kind: Kind, ty: ir::Type) -> Type {
        Rc::new(Self {
            kind,
            size: ty.bytes(),
            align: ty.bytes(),
            parts: Some(vec![Part { offset: 0, ty }]),
        })
    }

    /// A type that is large and aligned enough for its `members`, and for `header` bytes.
    fn compound(
        kind: fn(Vec<Member>) -> Kind,
        members: Vec<Member>,
        parts: Option<Vec<Part>>,
        header: u32,
    ) -> Type {
        let aligns = members.iter().map(|member| member.ty.align);
        let align = aligns.fold(header.max(1), u32::max);
        let ends = members.iter().map(|member| member.offset + member.ty.size);
        Rc::new(Self {
            size: ends.fold(header, u32::max).next_multiple_of(align),
            align,
            kind: kind(members),
            parts,
        })
    }

    fn parts_at(&self, base: u32) -> Option<Vec<Part>> {
        let shift = |part: &Part| Part {
            offset: base + part.offset,
            ty: part.ty,
        };
        Some(self.parts.as_ref()?.iter().map(shift).collect())
    }
}

impl Part {
    /// Whether the two share some of their bytes, but not all.
    fn straddles(self, other: Part) -> bool {
        let bytes = |part: Part| part.offset..part.offset + part.ty.bytes();
        let (a, b) = (bytes(self), bytes(other));
        a != b && a.start < b.end && b.start < a.end
    }
}
