//! Sparse memory.

use crate::machine::Cell;
use rustc_hash::FxHashMap;

/// The bytes in a line, which is also the most that is read or written at once.
pub const LINE: usize = 16;

/// A set of the bytes of one read or write, with the first in the lowest bit.
pub type Bytes = u32;

pub fn all(len: usize) -> Bytes {
    (1 << len) - 1
}

#[derive(Default)]
pub struct Lines(FxHashMap<u64, Line>);

struct Line {
    cells: [Cell; LINE],
    present: u16,
}

/// The number of each line that some bytes lie in, the first of them there, and their indices.
fn spans(address: u64, len: usize) -> impl Iterator<Item = (u64, usize, std::ops::Range<usize>)> {
    let (line, offset) = (address / LINE as u64, address as usize % LINE);
    let split = len.min(LINE - offset);
    [(line, offset, 0..split), (line + 1, 0, split..len)]
        .into_iter()
        .filter(|(.., indices)| !indices.is_empty())
}

impl Lines {
    /// Fills those of the `wanted` cells that are here, and gives the others.
    pub fn read(&self, address: u64, cells: &mut [Cell], mut wanted: Bytes) -> Bytes {
        for (line, offset, indices) in spans(address, cells.len()) {
            let Some(line) = (wanted != 0).then(|| self.0.get(&line)).flatten() else {
                continue;
            };
            for (index, offset) in indices.zip(offset..) {
                if wanted >> index & Bytes::from(line.present >> offset) & 1 != 0 {
                    cells[index] = line.cells[offset];
                    wanted ^= 1 << index;
                }
            }
        }
        wanted
    }

    /// Writes the `chosen` cells, and gives those of them that were not here.
    pub fn write(&mut self, address: u64, cells: &[Cell], chosen: Bytes) -> Bytes {
        let mut new = 0;
        for (line, offset, indices) in spans(address, cells.len()).filter(|_| chosen != 0) {
            let line = self.0.entry(line).or_insert(Line {
                cells: [Cell::UNKNOWN; LINE],
                present: 0,
            });
            for (index, offset) in indices.zip(offset..).filter(|(i, _)| chosen >> i & 1 != 0) {
                new |= Bytes::from(!line.present >> offset & 1) << index;
                line.cells[offset] = cells[index];
                line.present |= 1 << offset;
            }
        }
        new
    }

    /// Those of `len` bytes that are not here.
    pub fn missing(&self, address: u64, len: usize) -> Bytes {
        self.read(address, &mut [Cell::UNKNOWN; LINE][..len], all(len))
    }

    /// The address of each line that has any byte.
    pub fn starts(&self) -> impl Iterator<Item = u64> {
        self.0.keys().map(|line| line * LINE as u64)
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }
}
