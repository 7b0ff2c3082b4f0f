//! A branch whose two ways only choose a value becomes a `select`, which cannot be mispredicted.
//!
//! ```text
//!     brif v0, block1, block2(v1)
//! block1:                                v3 = iadd v1, v2
//!     v3 = iadd v1, v2          =>       v4 = select v0, v3, v1
//!     jump block2(v3)                    jump block2(v4)
//! ```
//!
//! What the two ways compute has no effect and cannot trap, so it may run on both. It is one sweep,
//! from the last block to the first, so that inner choices go first.

use crate::analysis::cache::Changed;
use crate::analysis::graph::Graph;
use crate::ir::constant::is_small_int;
use crate::ir::edges::names_blocks;
use crate::ir::edit::before;
use crate::slots::context::Context;
use cranelift_codegen::ir::{
    Block, BlockArg, BlockCall, Function, Inst, InstBuilder, InstructionData, Opcode, Value,
};
use smallvec::SmallVec;

/// The most instructions that run though their way is not taken, with the new `select`s.
const MAX_COST: usize = 4;
/// No longer block is looked at.
const MAX_LENGTH: usize = 10;

/// One way of a branch, up to where the other may meet it.
struct Way {
    /// A block that only this way leads through, and what that costs.
    through: Option<Block>,
    cost: usize,
    end: BlockCall,
}

pub fn form_selects(cx: &mut Context) -> Changed {
    let func = &mut *cx.func;
    if names_blocks(func) {
        return Changed::Nothing;
    }
    let graph = cx.cache.graph(func);
    cx.edges.begin(func, graph);
    let mut changed = false;
    for node in graph.nodes().rev() {
        let branch = graph.terminator(node);
        if let InstructionData::Brif { arg, blocks, .. } = func.dfg.insts[branch]
            && let [Some(then), Some(other)] = blocks.map(|call| way(func, graph, call))
            && is_worth_it(func, &then, &other)
            && cx.limit.take()
        {
            choose(func, branch, arg, [then, other]);
            changed = true;
        }
    }
    Changed::Graph.when(changed)
}

fn way(func: &Function, graph: &Graph, call: BlockCall) -> Option<Way> {
    let (dfg, block) = (&func.dfg, call.block(&func.dfg.value_lists));
    (!func.layout.is_cold(block)).then_some(())?;
    if graph.predecessors(graph.node(block)?).len() > 1 {
        return Some(Way {
            through: None,
            cost: 0,
            end: call,
        });
    }
    (dfg.num_block_params(block) == 0).then_some(())?;
    let mut cost = 0;
    for inst in func.layout.block_insts(block).take(MAX_LENGTH) {
        use Opcode::*;
        cost += match dfg.insts[inst] {
            InstructionData::Jump {
                destination: end, ..
            } => {
                return Some(Way {
                    through: Some(block),
                    cost,
                    end,
                });
            }
            data => match data.opcode() {
                Iconst | Ireduce => 0,
                Iadd | Isub | Ineg | Band | Bor | Bxor | Bnot | Ishl | Ushr | Sshr | Uextend
                | Sextend | Icmp | Select => {
                    dfg.value_type(dfg.first_result(inst)).bytes().div_ceil(8) as usize
                }
                _ => return None,
            },
        };
    }
    None
}

/// The arguments of the two ways, pair by pair.
fn pairs(func: &Function, then: &Way, other: &Way) -> SmallVec<[[Value; 2]; 8]> {
    let [then, other] = [then, other].map(|way| {
        let values = way
            .end
            .args(&func.dfg.value_lists)
            .filter_map(|arg| arg.as_value());
        values.map(|value| func.dfg.resolve_aliases(value))
    });
    then.zip(other).map(Into::into).collect()
}

fn is_worth_it(func: &Function, then: &Way, other: &Way) -> bool {
    let (dfg, pool) = (&func.dfg, &func.dfg.value_lists);
    if then.end.block(pool) != other.end.block(pool) {
        return false;
    }
    // The backends choose anything but a word of integers with a branch.
    let cost = |[x, y]: [Value; 2]| match dfg.value_type(x) {
        _ if x == y => 0,
        ty if is_small_int(ty) => 1,
        _ => MAX_COST + 1,
    };
    then.cost
        + other.cost
        + pairs(func, then, other)
            .into_iter()
            .map(cost)
            .sum::<usize>()
        <= MAX_COST
}

fn choose(func: &mut Function, branch: Inst, condition: Value, ways: [Way; 2]) {
    let (join, pairs) = (
        ways[0].end.block(&func.dfg.value_lists),
        pairs(func, &ways[0], &ways[1]),
    );
    for block in ways.iter().filter_map(|way| way.through) {
        while let Some(inst) = func.layout.first_inst(block) {
            func.layout.remove_inst(inst);
            if func.dfg.insts[inst].opcode() != Opcode::Jump {
                func.layout.insert_inst(inst, branch);
            }
        }
        func.layout.remove_block(block);
    }
    let mut pos = before(func, branch);
    let mut chosen = |[x, y]: [Value; 2]| {
        if x == y {
            x
        } else {
            pos.ins().select(condition, x, y)
        }
    };
    let args: SmallVec<[_; 8]> = pairs
        .into_iter()
        .map(|pair| BlockArg::Value(chosen(pair)))
        .collect();
    func.replace(branch).jump(join, &args);
}
