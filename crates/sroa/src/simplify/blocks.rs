//! Clean-up after inlining, so that a callee is costed by what is left of it, and so that the
//! constants which promotion reveals decide branches.
//!
//! It leaves dead code, and slots of its own, for the next run of the pass.

use super::fold::Folder;
use super::thread::Threader;
use crate::analysis::graph::Graph;
use crate::ir::edges::destinations;
use crate::ir::edit::alias;
use crate::ir::target::Target;
use crate::slots::edges::EdgeEditor;
use cranelift_codegen::ir::{Function, InstructionData, Opcode};
use smallvec::SmallVec;

#[derive(Default)]
pub struct Simplifier {
    folder: Folder,
    threader: Threader,
}

impl Simplifier {
    /// Tells whether jumps were threaded, after which there may be more to do.
    pub fn run(
        &mut self,
        func: &mut Function,
        target: Target,
        graph: &mut Graph,
        edges: &mut EdgeEditor,
        thread: bool,
    ) -> bool {
        graph.compute(func);
        edges.begin(func, graph);
        if self.folder.run(func, target, graph, edges).is_none() {
            return false;
        }
        graph.compute(func);
        edges.begin(func, graph);
        if merge_blocks(func, graph) && thread {
            graph.compute(func);
            edges.begin(func, graph);
        }
        thread && self.threader.run(func, target, graph, edges)
    }
}

/// Appends each block that only one jump reaches to the block of that jump.
fn merge_blocks(func: &mut Function, graph: &Graph) -> bool {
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
    merged
}
