//! How far up Cranelift may move a `can_move` load.

use cranelift_codegen::dominator_tree::DominatorTree;
use cranelift_codegen::flowgraph::ControlFlowGraph;
use cranelift_codegen::ir::{Function, Inst, InstructionData, ValueDef};
use rustc_hash::FxHashMap;

/// The most instructions that are followed from one load.
const MAX_CHAIN: usize = 16;

/// A load, and the instructions that compute its address and would move with it, in order.
pub struct Hoisted {
    pub chain: Vec<Inst>,
    pub load: Inst,
}

/// The loads that may run right before each instruction, though they stand in a later block.
pub fn hoisted_loads(func: &Function) -> FxHashMap<Inst, Vec<Hoisted>> {
    let layout = &func.layout;
    let mut places = FxHashMap::<_, Vec<_>>::default();
    let mut domtree = None;
    for block in layout.blocks() {
        for load in layout.block_insts(block).filter(|&i| can_move(func, i)) {
            let domtree = domtree.get_or_insert_with(|| {
                DominatorTree::with_function(func, &ControlFlowGraph::with_function(func))
            });
            if domtree.is_reachable(block)
                && let Some((place, chain)) = earliest(func, domtree, load)
                && layout.inst_block(place) != Some(block)
            {
                places
                    .entry(place)
                    .or_default()
                    .push(Hoisted { chain, load });
            }
        }
    }
    places
}

fn can_move(func: &Function, inst: Inst) -> bool {
    let InstructionData::Load { flags, .. } = func.dfg.insts[inst] else {
        return false;
    };
    let flags = func.dfg.mem_flags[flags];
    flags.can_move() && flags.readonly() && flags.notrap()
}

fn earliest(func: &Function, domtree: &DominatorTree, load: Inst) -> Option<(Inst, Vec<Inst>)> {
    let (dfg, layout) = (&func.dfg, &func.layout);
    let mut place = layout.first_inst(layout.entry_block()?)?;
    let mut chain = Vec::new();
    let mut operands = dfg.inst_args(load).to_vec();
    while let Some(operand) = operands.pop() {
        let available = match dfg.value_def(dfg.resolve_aliases(operand)) {
            ValueDef::Result(inst, _) if chain.len() < MAX_CHAIN && is_pure(func, inst) => {
                chain.push(inst);
                operands.extend(dfg.inst_args(inst));
                continue;
            }
            ValueDef::Result(inst, _) => layout.next_inst(inst)?,
            ValueDef::Param(block, _) => layout.first_inst(block)?,
            ValueDef::Union(..) => return None,
        };
        if domtree.dominates(place, available, layout) {
            place = available;
        }
    }
    chain.reverse();
    Some((place, chain))
}

fn is_pure(func: &Function, inst: Inst) -> bool {
    let opcode = func.dfg.insts[inst].opcode();
    !(opcode.can_load()
        || opcode.can_store()
        || opcode.can_trap()
        || opcode.is_call()
        || opcode.other_side_effects())
}
