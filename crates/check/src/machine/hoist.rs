//! How far up Cranelift may move a `can_move` load.

use cranelift_codegen::dominator_tree::DominatorTree;
use cranelift_codegen::flowgraph::ControlFlowGraph;
use cranelift_codegen::ir::{Function, Inst, InstructionData, ValueDef};
use rustc_hash::{FxHashMap, FxHashSet};

/// What may run right before each instruction, though it stands later: loads from other blocks,
/// and what computes their addresses. Each comes once, and after its operands.
pub fn hoisted(func: &Function) -> FxHashMap<Inst, Vec<Inst>> {
    let (dfg, layout) = (&func.dfg, &func.layout);
    let mut hoisted = FxHashMap::<_, Vec<_>>::default();
    let insts = |block| layout.block_insts(block);
    if !(layout.blocks().flat_map(insts)).any(|inst| can_move(func, inst)) {
        return hoisted;
    }
    let domtree = DominatorTree::with_function(func, &ControlFlowGraph::with_function(func));
    let blocks = domtree.cfg_postorder().iter().rev();
    let movable: Vec<_> = (blocks.flat_map(|&block| insts(block)))
        .filter(|&inst| is_pure(func, inst) || can_move(func, inst))
        .collect();

    let mut places = FxHashMap::default();
    for &inst in &movable {
        places.extend(earliest(func, &domtree, &places, inst).map(|place| (inst, place)));
    }

    let mut operands = FxHashSet::<Inst>::default();
    for inst in movable.into_iter().rev() {
        let Some(&place) = places.get(&inst) else {
            continue;
        };
        let moves = match is_pure(func, inst) {
            true => operands.contains(&inst),
            false => layout.inst_block(place) != layout.inst_block(inst),
        };
        if moves {
            operands
                .extend((dfg.inst_args(inst).iter()).filter_map(|&it| dfg.value_def(it).inst()));
            hoisted.entry(place).or_default().push(inst);
        }
    }
    hoisted.values_mut().for_each(|insts| insts.reverse());
    hoisted
}

pub fn can_move(func: &Function, inst: Inst) -> bool {
    let InstructionData::Load { flags, .. } = func.dfg.insts[inst] else {
        return false;
    };
    let flags = func.dfg.mem_flags[flags];
    flags.can_move() && flags.readonly() && flags.notrap()
}

/// The first instruction before which all operands of `inst` can be had, given the `places` of
/// those that move too.
fn earliest(
    func: &Function,
    domtree: &DominatorTree,
    places: &FxHashMap<Inst, Inst>,
    inst: Inst,
) -> Option<Inst> {
    let layout = &func.layout;
    let mut place = layout.first_inst(layout.entry_block()?)?;
    for &operand in func.dfg.inst_args(inst) {
        let available = match func.dfg.value_def(operand) {
            ValueDef::Result(inst, _) if is_pure(func, inst) => *places.get(&inst)?,
            ValueDef::Result(inst, _) => layout.next_inst(inst)?,
            ValueDef::Param(block, _) => layout.first_inst(block)?,
            ValueDef::Union(..) => return None,
        };
        if domtree.dominates(place, available, layout) {
            place = available;
        }
    }
    Some(place)
}

fn is_pure(func: &Function, inst: Inst) -> bool {
    let opcode = func.dfg.insts[inst].opcode();
    !(opcode.can_load()
        || opcode.can_store()
        || opcode.can_trap()
        || opcode.is_call()
        || opcode.other_side_effects())
}
