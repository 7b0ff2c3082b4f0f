//! A block that only one jump reaches is appended to the block of that jump.
//!
//! ```text
//!     jump block1(v0)
//! block1(v1: i32):        =>      v2 = ineg v0
//!     v2 = ineg v1
//! ```
//!
//! In reverse postorder, the host of a block is final when its turn comes, so each instruction
//! moves once.

use crate::analysis::cache::Changed;
use crate::ir::edges::{destinations, names_blocks};
use crate::ir::edit::alias;
use crate::slots::context::Context;
use cranelift_codegen::ir::{InstructionData, Opcode};
use smallvec::SmallVec;

pub fn merge_blocks(cx: &mut Context) -> Changed {
    let func = &mut *cx.func;
    if names_blocks(func) {
        return Changed::Nothing;
    }
    let graph = cx.cache.graph(func);
    cx.edges.begin(func, graph);
    let mut merged = false;
    for node in graph.nodes() {
        let &[edge] = graph.predecessors(node) else {
            continue;
        };
        let (block, jump) = (graph.block(node), graph.terminator(edge.node));
        let (
            InstructionData::Jump {
                opcode: Opcode::Jump,
                ..
            },
            Some(host),
        ) = (func.dfg.insts[jump], func.layout.inst_block(jump))
        else {
            continue;
        };
        let args = destinations(func, jump)[0].args(&func.dfg.value_lists);
        let args: SmallVec<[_; 8]> = args.filter_map(|arg| arg.as_value()).collect();
        let params = func.dfg.detach_block_params(block);
        for (index, arg) in args.into_iter().enumerate() {
            alias(func, params.as_slice(&func.dfg.value_lists)[index], arg);
        }
        func.layout.remove_inst(jump);
        while let Some(inst) = func.layout.first_inst(block) {
            func.layout.remove_inst(inst);
            func.layout.append_inst(inst, host);
        }
        if func.layout.is_cold(block) && func.layout.entry_block() != Some(host) {
            func.layout.set_cold(host);
        }
        func.layout.remove_block(block);
        merged = true;
    }
    Changed::Graph.when(merged)
}
