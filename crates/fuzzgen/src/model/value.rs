//! Values and bytes that know whether a result may depend on them.

use std::rc::Rc;

/// A place in one object. It has no numeric value.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Address {
    pub object: u32,
    pub offset: i32,
    /// Its bits have been inverted, and must be inverted again before any other use.
    pub inverted: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Byte {
    Known(u8),
    /// The byte of an address that has this significance.
    OfAddress(Address, u8),
    Unknown,
}

/// The bytes of a register from the least significant, which is in lane 0 of a vector.
pub(super) type Bytes = [Byte; 16];

#[derive(Clone)]
pub(super) enum Val {
    Number(u128),
    Address(Address),
    /// An unspecified number that is good only as a condition.
    Nonzero,
    /// Anything else. It can be moved around and cut, but nothing is computed from it.
    Opaque(Rc<Bytes>),
}

impl Default for Val {
    fn default() -> Self {
        Self::Number(0)
    }
}

impl Val {
    pub fn from_bytes(bytes: &[Byte], pointer_bytes: usize) -> Self {
        let number = bytes.iter().rev().try_fold(0, |number, byte| match byte {
            Byte::Known(byte) => Some(number << 8 | u128::from(*byte)),
            _ => None,
        });
        if let Some(number) = number {
            return Self::Number(number);
        }
        if let Byte::OfAddress(address, _) = bytes[0]
            && *bytes == Self::Address(address).bytes()[..pointer_bytes]
        {
            return Self::Address(address);
        }
        let mut padded = [Byte::Unknown; 16];
        padded[..bytes.len()].copy_from_slice(bytes);
        Self::Opaque(Rc::new(padded))
    }

    /// Those past the width of the value's type mean nothing.
    pub fn bytes(&self) -> Bytes {
        match self {
            Self::Number(number) => number.to_le_bytes().map(Byte::Known),
            Self::Address(address) => std::array::from_fn(|i| Byte::OfAddress(*address, i as u8)),
            Self::Nonzero => [Byte::Unknown; 16],
            Self::Opaque(bytes) => **bytes,
        }
    }
}

/// The low `bits` of `number`.
pub(super) fn truncate(number: u128, bits: u32) -> u128 {
    number & (u128::MAX >> (128 - bits))
}

/// The low `bits` of `number`, read as signed.
pub(super) fn signed(number: u128, bits: u32) -> i128 {
    (number << (128 - bits)) as i128 >> (128 - bits)
}
