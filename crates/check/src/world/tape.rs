//! The input of a run: all that the world has made up, in the order in which it was needed.

use crate::machine::{Layout, Origin, Val, mask};
use fastrand::Rng;
use rustc_hash::FxHashSet;

/// Gives the bytes of a prefix again, and then makes up more.
pub struct Tape {
    pub bytes: Vec<u8>,
    pub position: usize,
    pub rng: Rng,
    layout: Layout,
    /// Who asked for each byte.
    askers: Vec<u32>,
    /// Those who have used what they got as an address, in any run.
    pointer_askers: FxHashSet<u32>,
    /// The latest pointers of this run.
    pointers: Vec<u64>,
    /// Small numbers reach more code, and large ones show more mistakes.
    large_percent: u8,
}

impl Tape {
    pub fn new(layout: Layout, rng: Rng) -> Self {
        Self {
            bytes: Vec::new(),
            position: 0,
            rng,
            layout,
            askers: Vec::new(),
            pointer_askers: FxHashSet::default(),
            pointers: Vec::new(),
            large_percent: 0,
        }
    }

    pub fn rewind(&mut self, prefix: Vec<u8>) {
        (self.bytes, self.position) = (prefix, 0);
        self.askers.clear();
        self.pointers.clear();
        self.large_percent = [5, 15, 40, 90][self.rng.usize(..4)];
    }

    /// A number below `count`, which is at most 256.
    pub fn choose(&mut self, count: usize) -> usize {
        self.take(0, 1, |tape| tape.rng.u64(..)).0 as usize % count
    }

    /// A value of `len` bytes, at most 16.
    pub fn value(&mut self, asker: u32, len: usize, is_float: bool) -> Val {
        if len > 8 {
            let [low, high] = [0, 1].map(|half| self.value(asker + half, len / 2, is_float));
            return low.insert(&high, 4 * len as u32, 4 * len as u32);
        }
        let is_pointer = len == self.layout.word() && self.pointer_askers.contains(&asker);
        let (bits, origin) = self.take(asker, len, |tape| match is_pointer {
            true if tape.rng.u8(..24) > 0 => tape.pointer(),
            _ => tape.number(len, is_float),
        });
        if is_pointer {
            self.pointers.push(bits);
        }
        Val::known(bits.into()).with_origin(origin)
    }

    /// What has this origin was used as an address.
    pub fn note_pointer(&mut self, origin: Origin) {
        if let Some((position, len)) = origin.as_bytes()
            && len == self.layout.word()
            && let Some(&asker) = self.askers.get(position)
        {
            self.pointer_askers.insert(asker);
        }
    }

    fn take(
        &mut self,
        asker: u32,
        len: usize,
        make: impl FnOnce(&mut Self) -> u64,
    ) -> (u64, Origin) {
        let (start, end) = (self.position, self.position + len);
        if self.bytes.len() < end {
            let bytes = make(self).to_le_bytes();
            self.bytes.truncate(start);
            self.bytes.extend(&bytes[..len]);
        }
        self.askers.resize(end, asker);
        self.position = end;
        let bytes = self.bytes[start..end].iter();
        let bits = bytes.rfold(0, |bits, &byte| bits << 8 | u64::from(byte));
        (bits, Origin::bytes(start, len))
    }

    fn pointer(&mut self) -> u64 {
        let rng = &mut self.rng;
        let recent = &self.pointers[self.pointers.len().saturating_sub(6)..];
        match (rng.u8(..32), rng.choice(recent)) {
            (0..3, Some(&other)) => other,
            (3..6, Some(&other)) => other.wrapping_add_signed(8 * rng.i64(-4..=8)),
            (kind, _) => {
                let place = match self.layout.pointer_bits {
                    64 => 1 << 44 | rng.u64(..1 << 40),
                    _ => 1 << 28 | rng.u64(..1 << 30),
                };
                place & if kind == 6 { !0 } else { !15 }
            }
        }
    }

    fn number(&mut self, len: usize, is_float: bool) -> u64 {
        let rng = &mut self.rng;
        if is_float && rng.u8(..8) > 0 {
            let number = match rng.u8(..4) {
                0 => f64::from(rng.i8(-2..=2)),
                _ => (rng.f64() - 0.3) * 8.0,
            };
            return match len {
                4 => (number as f32).to_bits().into(),
                _ => number.to_bits(),
            };
        }
        if rng.u8(..100) < self.large_percent {
            return rng.u64(..);
        }
        match rng.u8(..32) {
            0..8 => 0,
            8..13 => 1,
            13..23 => rng.u64(2..10),
            23..27 => rng.u64(..256),
            27 => u64::MAX,
            28 => (mask(8 * len as u32 - 1) as u64) + rng.u64(..2),
            _ if len == self.layout.word() => self.pointer(),
            _ => rng.u64(..4),
        }
    }
}
