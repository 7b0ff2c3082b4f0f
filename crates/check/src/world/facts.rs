//! What is known of the world: read-only data, and what some callees do with pointers.

use super::lines::{LINE, Lines, all};
use crate::machine::{Call, Cell, Symbols, imported_symbol, symbol};
use crate::options::{Constant, Options};
use cranelift_codegen::ir::{Endianness, Function, Type};
use cranelift_sroa::calls::Leaf;
use cranelift_sroa::{Callee, Summary};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;

/// The facts, by address.
pub(crate) struct Facts {
    pub constants: Lines,
    summaries: FxHashMap<u64, Summary>,
    by_signature: BTreeMap<String, Summary>,
}

impl Facts {
    /// The functions of the C library that `functions` call are summarised as the pass has them.
    pub fn link(options: &Options, functions: &[Function], symbols: &mut Symbols) -> Self {
        let pointer =
            Type::int(symbols.layout.pointer_bits as u16).expect("a pointer is an integer");
        let mut summaries = FxHashMap::from_iter(options.summaries_by_address.clone());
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
        for (name, summary) in &options.summaries {
            summaries.insert(symbols.add(name.clone()), summary.clone());
        }
        Self {
            constants: Self::lay_out(&options.constants, symbols),
            by_signature: options.summaries_by_signature.clone(),
            summaries,
        }
    }

    pub fn summary(&self, call: &Call) -> Option<&Summary> {
        self.summaries.get(&call.callee).or_else(|| {
            let applies = call.is_indirect && !self.by_signature.is_empty();
            applies.then(|| self.by_signature.get(&call.signature.to_string()))?
        })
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
