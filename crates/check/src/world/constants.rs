//! Read-only data whose contents are known.

use super::lines::{LINE, Lines, all};
use crate::machine::{Cell, Symbols};
use cranelift_codegen::ir::Endianness;
use std::collections::BTreeMap;

/// The contents of a data symbol that nothing writes.
#[derive(Clone, Debug, Default)]
pub struct Constant {
    /// Its bytes.
    pub bytes: Vec<u8>,
    /// The addresses that the linker writes over them.
    pub pointers: Vec<Pointer>,
}

/// An address in a [`Constant`].
#[derive(Clone, Debug)]
pub struct Pointer {
    /// Where it lies.
    pub offset: usize,
    /// What it points into.
    pub symbol: String,
    /// How far.
    pub addend: i64,
}

/// Constants as they lie in memory.
#[derive(Default)]
pub(crate) struct ConstantData(pub Lines);

impl ConstantData {
    pub fn link(constants: &BTreeMap<String, Constant>, symbols: &mut Symbols) -> Self {
        let (layout, mut lines) = (symbols.layout, Lines::default());
        let mut write = |start: u64, bytes: &[u8]| {
            for (chunk, address) in bytes.chunks(LINE).zip((start..).step_by(LINE)) {
                let cells: Vec<Cell> = chunk.iter().copied().map(Cell::known).collect();
                lines.write(address, &cells, all(cells.len()));
            }
        };
        for (name, constant) in constants {
            let start = symbols.add(name.clone());
            write(start, &constant.bytes);
            for pointer in &constant.pointers {
                let target = symbols.add(pointer.symbol.clone());
                let mut bytes = target.wrapping_add_signed(pointer.addend).to_le_bytes();
                let bytes = &mut bytes[..layout.word()];
                if layout.order == Endianness::Big {
                    bytes.reverse();
                }
                write(start + pointer.offset as u64, bytes);
            }
        }
        Self(lines)
    }
}
