//! Chosen addresses: a `select` or block parameter that is one of a few fixed slot addresses, or
//! some other pointer.
//!
//! `web` finds the choices whose every use can be unfolded. `unfold` gives each a tag that tells
//! the candidates apart, and repeats each access for each candidate. The next round then sees only
//! fixed addresses.
//!
//! ```text
//! v3 = select v0, v1, v2   ; ss0, ss1        v5 = load.i32 v1
//! v4 = load.i32 v3                      =>   v6 = load.i32 v2
//!                                            v4 = select v0, v5, v6
//! ```
//!
//! An access runs for a candidate that was not chosen only if it is inside a slot that nobody else
//! can be writing; any other goes under a branch. The search ends since a choice gains at most four
//! candidates, and an unfolded choice has none.

pub mod choice;
mod unfold;
mod web;

use crate::analysis::cache::Changed;
use crate::ir::edges::names_blocks;
use crate::slots::context::Context;
use choice::Choices;

impl Choices {
    /// Unfolds what frees a slot. Also tells whether a choice is held in a slot, and so waits for promotion.
    pub fn run(&mut self, cx: &mut Context) -> (Changed, bool) {
        let input = cx.cache.scan(cx.func, cx.setting);
        self.is_held = false;
        if input.uses.leads.choices.is_empty()
            || names_blocks(cx.func)
            || input.options.promote_only
            || !self.find(cx.func, input)
        {
            return (Changed::Nothing, self.is_held);
        }
        cx.edges.begin(cx.func, input.graph);
        self.unfold(cx.func, input, cx.edges, &mut cx.report.stats);
        (Changed::Graph, self.is_held)
    }
}
