//! Functions that may call each other.

use super::code::Code;
use super::decode::decode;
use super::symbols::{Symbols, symbol};
use cranelift_codegen::ir::{Block, Function};
use rustc_hash::FxHashMap;
use std::sync::{Arc, OnceLock};

/// Functions that verify, each of which is decoded when it first runs.
pub struct Program<'a> {
    pub(crate) functions: Vec<&'a Function>,
    pub(crate) symbols: Arc<Symbols>,
    codes: Vec<OnceLock<Code>>,
    /// By address. A name that is defined twice means neither function.
    defined: FxHashMap<u64, Option<usize>>,
}

impl<'a> Program<'a> {
    /// `symbols` must have been made from these functions, and maybe others.
    pub fn new(functions: impl IntoIterator<Item = &'a Function>, symbols: Arc<Symbols>) -> Self {
        let functions: Vec<_> = functions.into_iter().collect();
        let mut defined = FxHashMap::default();
        for (index, func) in functions.iter().enumerate() {
            let entry = defined.entry(symbols.address(&symbol(&func.name)));
            entry
                .and_modify(|twice| *twice = None)
                .or_insert(Some(index));
        }
        Self {
            codes: functions.iter().map(|_| OnceLock::new()).collect(),
            functions,
            symbols,
            defined,
        }
    }

    pub(crate) fn function_at(&self, address: u64) -> Option<usize> {
        *self.defined.get(&address)?
    }

    pub(super) fn code(&self, index: usize) -> &Code {
        self.codes[index].get_or_init(|| decode(self.functions[index], &self.symbols))
    }

    pub(crate) fn num_edges(&self, function: usize) -> usize {
        self.code(function).edges.len()
    }

    /// The block to which an edge of a function leads.
    pub(crate) fn target(&self, function: usize, edge: usize) -> Block {
        self.code(function).edges[edge].block
    }
}
