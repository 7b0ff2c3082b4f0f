//! What is known of the world: read-only data, and what some callees do with pointers.

use super::lines::{LINE, Lines, all};
use crate::machine::{Cell, Symbols, imported_symbol, symbol};
use cranelift_codegen::ir::{Endianness, Function, Type};
use cranelift_sroa::calls::Leaf;
use cranelift_sroa::{Callee, Summary};
use rustc_hash::FxHashMap;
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

/// The facts, by address.
pub(crate) struct Facts {
    pub constants: Lines,
    pub summaries: FxHashMap<u64, Summary>,
}

impl Facts {
    /// The functions of the C library that `functions` call are summarised as the pass has them.
    pub fn link(
        constants: &BTreeMap<String, Constant>,
        declared: &BTreeMap<String, Summary>,
        functions: &[Function],
        symbols: &mut Symbols,
    ) -> Self {
        let pointer =
            Type::int(symbols.layout.pointer_bits as u16).expect("a pointer is an integer");
        let mut summaries = FxHashMap::default();
        for func in functions {
            for (callee, data) in &func.dfg.ext_funcs {
                if let Some(leaf) = Leaf::of(func, callee, Callee::default(), pointer) {
                    let address = symbols.address(&imported_symbol(func, &data.name));
                    summaries.entry(address).or_insert_with(|| leaf.summary());
                }
            }
        }
        for func in functions {
            summaries.remove(&symbols.address(&symbol(&func.name)));
        }
        for (name, summary) in declared {
            summaries.insert(symbols.add(name.clone()), summary.clone());
        }
        Self {
            constants: Self::lay_out(constants, symbols),
            summaries,
        }
    }

    fn lay_out(constants: &BTreeMap<String, Constant>, symbols: &mut Symbols) -> Lines {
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
        lines
    }
}
