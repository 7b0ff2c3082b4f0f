//! Values and bytes that know whether a result may depend on them.

/// Marks the result of `memcmp` on bytes that differ, of which only the sign is specified.
const ORDER: u128 = 0xfe;

/// Marks the distance between two objects, which is anything but zero.
const NONZERO: u128 = 0xfc;

/// The low `bits` of a number.
pub fn mask(bits: u32) -> u128 {
    u128::MAX >> (128 - bits)
}

/// The low `bits` of `number`, read as signed.
pub fn signed(number: u128, bits: u32) -> i128 {
    (number << (128 - bits)) as i128 >> (128 - bits)
}

/// A hash in which every bit depends on every bit of `number`.
pub fn mix(number: u64) -> u64 {
    let product = u128::from(number ^ 0x243f_6a88_85a3_08d3) * 0x9e37_79b9_7f4a_7c15;
    let folded = u128::from(product as u64 ^ (product >> 64) as u64) * 0xd6e8_feb8_6659_fd93;
    folded as u64 ^ (folded >> 64) as u64
}

/// The part of a run's input that a value mostly comes from. It only steers the search.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Origin(u32);

impl Origin {
    const COMPARISON: u32 = 1 << 31;

    /// `len` bytes of the input, of which at most 8 count.
    pub(crate) fn bytes(position: usize, len: usize) -> Self {
        Self((position as u32) << 4 & !Self::COMPARISON | len.min(8) as u32)
    }

    /// The comparison with this number in the run.
    pub(crate) fn comparison(index: usize) -> Self {
        Self(Self::COMPARISON | index as u32)
    }

    pub(crate) fn is_some(self) -> bool {
        self.0 != 0
    }

    pub(crate) fn as_bytes(self) -> Option<(usize, usize)> {
        (self.is_some() && self.0 < Self::COMPARISON)
            .then_some((self.0 as usize >> 4, self.0 as usize & 15))
    }

    pub(crate) fn as_comparison(self) -> Option<usize> {
        (self.0 >= Self::COMPARISON).then_some((self.0 & !Self::COMPARISON) as usize)
    }

    pub(crate) fn or(self, other: Self) -> Self {
        if self.is_some() { self } else { other }
    }

    /// The origin of `len` bytes of the value, from the one at `offset`.
    pub(crate) fn part(self, offset: usize, len: usize) -> Self {
        match self.as_bytes() {
            Some((position, all)) if offset < all => {
                Self::bytes(position + offset, len.min(all - offset))
            }
            None if offset == 0 => self,
            _ => Self::default(),
        }
    }
}

/// One byte of memory.
#[derive(Clone, Copy, Debug)]
pub struct Cell {
    pub(crate) bits: u8,
    pub(crate) unknown: u8,
    pub(crate) mark: u8,
    pub(crate) origin: Origin,
}

impl Cell {
    /// A byte that was never written.
    pub const UNKNOWN: Self = Self {
        unknown: u8::MAX,
        ..Self::known(0)
    };

    /// A byte with this value.
    pub const fn known(bits: u8) -> Self {
        Self {
            bits,
            unknown: 0,
            mark: 0,
            origin: Origin(0),
        }
    }

    /// Its value, if all of it is known.
    pub fn number(self) -> Option<u8> {
        (self.unknown == 0).then_some(self.bits)
    }
}

/// The contents of a register, with lane 0 of a vector in the low bits.
///
/// An address is unknown as a number. It has the bits of the executor's own layout all the same,
/// and each of its bytes is marked with a byte of their hash. Marks move with the bytes, so an
/// address can be cut up and put together again, and nothing else passes for one.
#[derive(Clone, Copy, Debug, Default)]
pub struct Val {
    pub(crate) bits: u128,
    /// The bits that may differ from one right compilation to the next.
    pub(crate) unknown: u128,
    pub(crate) marks: u128,
    pub(crate) origin: Origin,
}

impl Val {
    /// A value with these bits, which are zero past the width of its type.
    pub fn known(bits: u128) -> Self {
        Self {
            bits,
            ..Self::default()
        }
    }

    /// Its bits, if all of them are known.
    pub fn number(&self) -> Option<u128> {
        (self.unknown == 0).then_some(self.bits)
    }

    pub(crate) fn unknown(bits: u32) -> Self {
        Self {
            unknown: mask(bits),
            ..Self::default()
        }
    }

    pub(crate) fn address(address: u64, bits: u32) -> Self {
        Self {
            bits: address.into(),
            marks: u128::from(mix(address) | 0x0101_0101_0101_0101) & mask(bits),
            ..Self::unknown(bits)
        }
    }

    /// The address that this is, if it is a whole one of `bits`.
    pub(crate) fn as_address(&self, bits: u32) -> Option<u64> {
        let address = self.bits as u64;
        (self.marks != 0 && self.marks == Self::address(address, bits).marks).then_some(address)
    }

    pub(crate) fn order(is_less: bool, bits: u32) -> Self {
        Self {
            bits: if is_less { mask(bits) } else { 1 },
            marks: ORDER,
            ..Self::unknown(bits)
        }
    }

    /// Whether this is an [order](Self::order) of `bits`, whose sign is that of its bits.
    pub(crate) fn is_order(&self, bits: u32) -> bool {
        self.marks == ORDER && self.unknown == mask(bits) && [1, mask(bits)].contains(&self.bits)
    }

    pub(crate) fn nonzero(bits: u32) -> Self {
        Self {
            marks: NONZERO,
            ..Self::order(false, bits)
        }
    }

    /// Whether this is an order or a [distance](Self::nonzero) that nothing has cut short.
    pub(crate) fn is_nonzero(&self, pointer_bits: u32) -> bool {
        let is_distance = self.marks == NONZERO && self.unknown == mask(pointer_bits);
        is_distance && self.bits == 1 || self.is_order((128 - self.unknown.leading_zeros()).max(1))
    }

    pub(crate) fn with_origin(self, origin: Origin) -> Self {
        Self { origin, ..self }
    }

    /// Applies a function that moves or clears whole bytes.
    pub(crate) fn move_bytes(&self, change: impl Fn(u128) -> u128) -> Self {
        Self {
            bits: change(self.bits),
            unknown: change(self.unknown),
            marks: change(self.marks),
            origin: self.origin,
        }
    }

    pub(crate) fn extract(&self, shift: u32, bits: u32) -> Self {
        let origin = self.origin.part(shift as usize / 8, bits as usize / 8);
        self.move_bytes(|plane| plane >> shift & mask(bits))
            .with_origin(origin)
    }

    pub(crate) fn insert(&self, part: &Self, shift: u32, bits: u32) -> Self {
        let merge = |whole: u128, part: u128| whole & !(mask(bits) << shift) | part << shift;
        Self {
            bits: merge(self.bits, part.bits),
            unknown: merge(self.unknown, part.unknown),
            marks: merge(self.marks, part.marks),
            origin: self.origin,
        }
    }

    pub(crate) fn sign_extend(&self, from: u32, to: u32) -> Self {
        let extend = |plane| signed(plane, from) as u128 & mask(to);
        Self {
            bits: extend(self.bits),
            unknown: extend(self.unknown),
            ..*self
        }
    }

    /// Reverses each run of `lane` bytes.
    pub(crate) fn swap_bytes(&self, lane: usize) -> Self {
        self.move_bytes(|plane| {
            let mut bytes = plane.to_le_bytes();
            bytes.chunks_mut(lane).for_each(<[u8]>::reverse);
            u128::from_le_bytes(bytes)
        })
    }

    /// The value of at most 16 bytes, the least significant first.
    pub(crate) fn gather(cells: &[Cell]) -> Self {
        let (mut bits, mut unknown, mut marks) = ([0; 16], [0; 16], [0; 16]);
        for (index, cell) in cells.iter().enumerate().take(16) {
            (bits[index], unknown[index], marks[index]) = (cell.bits, cell.unknown, cell.mark);
        }
        Self {
            bits: u128::from_le_bytes(bits),
            unknown: u128::from_le_bytes(unknown),
            marks: u128::from_le_bytes(marks),
            origin: cells[0].origin.part(0, cells.len()),
        }
    }

    /// The reverse of [`Self::gather`].
    pub(crate) fn scatter(&self, cells: &mut [Cell]) {
        let [bits, unknown, marks] = [self.bits, self.unknown, self.marks].map(u128::to_le_bytes);
        for (index, cell) in cells.iter_mut().enumerate().take(16) {
            *cell = Cell {
                bits: bits[index],
                unknown: unknown[index],
                mark: marks[index],
                origin: self.origin.part(index, 8),
            };
        }
    }
}
