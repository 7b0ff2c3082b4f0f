//! Cranelift numbers the instructions of a block, and numbers all of them again whenever some place
//! gets crowded. Rewriting a very long block would so take quadratic time.
//!
//! ```text
//! store v0, v1            store v0, v1
//! v2 = load.i8 v1    =>   jump block1
//!                     block1:
//!                         v2 = load.i8 v1
//! ```
//!
//! The jump falls through and takes no code. The new blocks are short, so none is split again.

use crate::analysis::cache::Changed;
use crate::analysis::uses::table::Scanned;
use crate::ir::edges::names_blocks;
use crate::slots::context::Context;
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::InstBuilder;

/// In accesses to slots: the block that is split, and the blocks that it becomes.
const LONG: usize = 1024;
const SHORT: usize = 128;

pub fn split_long_blocks(cx: &mut Context) -> Changed {
    let Scanned { graph, uses, .. } = cx.cache.scan(cx.func, cx.setting);
    if uses.accesses.len() <= LONG || names_blocks(cx.func) {
        return Changed::Nothing;
    }
    let mut changed = Changed::Nothing;
    for node in graph
        .nodes()
        .filter(|&node| uses.in_node(node).len() > LONG)
    {
        let (block, mut last) = (graph.block(node), graph.terminator(node));
        // From the end, so that each instruction moves once.
        for access in uses.accesses[uses.in_node(node)]
            .iter()
            .skip(SHORT)
            .step_by(SHORT)
            .rev()
        {
            // The first access may belong to a `try_call` of the block before.
            if access.inst == last || cx.func.layout.inst_block(access.inst) != Some(block) {
                continue;
            }
            let rest = cx.func.dfg.make_block();
            cx.func.layout.split_block(rest, access.inst);
            if cx.func.layout.is_cold(block) {
                cx.func.layout.set_cold(rest);
            }
            FuncCursor::new(cx.func)
                .at_bottom(block)
                .ins()
                .jump(rest, &[]);
            (last, changed) = (access.inst, Changed::Graph);
        }
    }
    changed
}
