//! What a callee wrote to a borrowed slot is read back at the top of each successor of its
//! `try_call`. That needs successors which nothing else reaches.
//!
//! ```text
//! try_call fn0(v1), sig0, block2, []   =>   try_call fn0(v1), sig0, block3, []
//!                                         block3:
//!                                           jump block2
//! ```
//!
//! A block that only jumps changes nothing. Its edge is then the only one to it, so no call is
//! split twice.

use crate::analysis::cache::Changed;
use crate::analysis::uses::table::Scanned;
use crate::slots::context::Context;

pub fn split_call_edges(cx: &mut Context) -> Changed {
    let Scanned {
        graph,
        uses,
        options,
        ..
    } = cx.cache.scan(cx.func, cx.setting);
    if uses.leads.crowded_calls.is_empty() || options.promote_only {
        return Changed::Nothing;
    }
    cx.edges.begin(cx.func, graph);
    for &node in &uses.leads.crowded_calls {
        cx.edges.isolate_successors(cx.func, graph, node);
    }
    Changed::Graph
}
