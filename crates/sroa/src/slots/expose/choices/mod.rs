//! Chosen addresses: a `select` or block parameter that is one of a few fixed slot addresses, or
//! some other pointer.
//!
//! `web` finds the choices whose every use can be unfolded. `unfold` gives each a tag that tells
//! the candidates apart, and repeats each access for each candidate. The next round then sees only
//! fixed addresses.

pub mod choice;
mod unfold;
mod web;

use crate::analysis::uses::table::Scanned;
use crate::report::Stats;
use crate::slots::edges::EdgeEditor;
use choice::Choices;
use cranelift_codegen::ir::Function;

impl Choices {
    /// Unfolds what frees a slot, and tells whether there was any.
    pub fn run(
        &mut self,
        func: &mut Function,
        input: Scanned,
        edges: &mut EdgeEditor,
        stats: &mut Stats,
    ) -> bool {
        self.is_held = false;
        if input.uses.choices.is_empty() || input.uses.names_blocks || !self.find(func, input) {
            return false;
        }
        edges.begin(func, input.graph);
        self.unfold(func, input, edges, stats);
        true
    }
}
