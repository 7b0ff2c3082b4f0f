//! What a check can be told.

use cranelift_sroa::Summary;
use std::collections::{BTreeMap, BTreeSet};

/// Settings of a check. Start from [`Options::default`] and change fields.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// Decides all inputs.
    pub seed: u64,
    /// A factor on the time that each function gets.
    pub effort: f64,
    /// Each function was rewritten with no look at the others. Most runs then take every callee
    /// for unknown, which reaches more code and asks more of the caller.
    pub rewritten_apart: bool,
    /// The symbols that can be reached from outside, if not all can. Any other function may be gone
    /// or have a new signature.
    pub exports: Option<BTreeSet<String>>,
    /// The read-only data, by symbol.
    pub constants: BTreeMap<String, Constant>,
    /// What callees that are not defined do with pointers, by symbol, as the pass was told.
    pub summaries: BTreeMap<String, Summary>,
    /// The same for indirect calls of a constant.
    pub summaries_by_address: BTreeMap<u64, Summary>,
    /// The same for indirect calls of anything else, by the text of their signature.
    pub summaries_by_signature: BTreeMap<String, Summary>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            seed: 0,
            effort: 1.0,
            rewritten_apart: false,
            exports: None,
            constants: BTreeMap::new(),
            summaries: BTreeMap::new(),
            summaries_by_address: BTreeMap::new(),
            summaries_by_signature: BTreeMap::new(),
        }
    }
}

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
