//! Where pure values are computed.
//!
//! Cranelift's optimiser computes a pure value where an instruction with an effect first needs it,
//! hoists it out of loops, and merges it with an equal one. It knows neither frequencies nor
//! registers. The stores and loads of a slot told it the places, so once those are gone, we do:
//!
//! | Cranelift would | here | see |
//! | --- | --- | --- |
//! | sink a long chain to its last use, and spill its inputs | it is pinned where it stands | `chains` |
//! | compute an invariant on every trip round a loop | it is pinned before the loop | `loops` |
//! | hoist work that is rare, or that finds no register | an operand is read from a slot | `loops` |
//! | merge values across a call, and spill them | an operand is hidden | `repeats` |
//! | lay out the exit of a loop before its body | the test is turned round | `exits` |
//!
//! No value changes, so each of these is right wherever it is done.

mod chains;
mod cost;
mod exits;
mod loops;
mod repeats;

use crate::analysis::cache::Changed;
use crate::slots::context::Context;
use chains::Chains;
use loops::Loops;
use repeats::Repeats;

#[derive(Default)]
pub struct Placement {
    chains: Chains,
    loops: Loops,
    repeats: Repeats,
}

impl Placement {
    /// It may add loads and stores, so it comes before the fences.
    pub fn place_in_loops(&mut self, cx: &mut Context) {
        if cx.cache.graph(cx.func).has_cycles() {
            let flow = cx.cache.flow(cx.func);
            let changed = self
                .loops
                .place(cx.func, flow, cx.setting.target, cx.savings.freed);
            cx.cache
                .invalidate(cx.func, Changed::Instructions.when(changed));
        }
    }

    pub fn place_between_calls(&mut self, cx: &mut Context, has_calls: bool) {
        if has_calls {
            let (graph, dominators) = cx.cache.dominators(cx.func);
            self.repeats.keep_apart(cx.func, graph, dominators);
        }
        self.chains.pin_values(cx.func, cx.cache.graph(cx.func));
    }

    /// It swaps edges, so it comes last, where nobody needs the graph again.
    pub fn lay_out_loops(cx: &mut Context) {
        if cx.cache.graph(cx.func).has_cycles() {
            let flow = cx.cache.flow(cx.func);
            exits::turn_exits(cx.func, flow);
            cx.cache.invalidate(cx.func, Changed::Graph);
        }
    }
}
