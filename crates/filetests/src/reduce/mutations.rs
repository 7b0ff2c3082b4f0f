//! Ways to make a function smaller. They need not keep its meaning, nor keep it valid.

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::dominator_tree::DominatorTree;
use cranelift_codegen::flowgraph::ControlFlowGraph;
use cranelift_codegen::ir::immediates::{Ieee16, Ieee128};
use cranelift_codegen::ir::{
    Block, BlockArg, BlockCall, Function, Inst, InstBuilder, Opcode, TrapCode, Type, Value, types,
};
use std::collections::HashSet;

/// Changes a function at one instruction, or does nothing where it does not apply.
pub(super) type Mutation = fn(&mut Function, Inst);

pub(super) const MUTATIONS: [Mutation; 7] = [
    end_in_trap,
    |func, inst| take_edge(func, inst, <[_]>::first),
    |func, inst| take_edge(func, inst, <[_]>::last),
    replace_by_zeros,
    replace_by_operand,
    zero_block_params,
    merge_successor,
];

pub(super) fn insts(func: &Function) -> Vec<Inst> {
    let layout = &func.layout;
    layout
        .blocks()
        .flat_map(|b| layout.block_insts(b))
        .collect()
}

/// A measure that each mutation lowers, so that shrinking ends.
pub(super) fn size(func: &Function) -> usize {
    let weight = |&inst: &Inst| match func.dfg.insts[inst].opcode() {
        _ if is_constant(func, inst) => 1,
        Opcode::Trap => 1,
        Opcode::Jump => 2,
        _ => 3 + func.dfg.inst_results(inst).len(),
    };
    let params = func.layout.blocks().map(|b| func.dfg.num_block_params(b));
    insts(func).iter().map(weight).sum::<usize>() + 2 * params.sum::<usize>()
}

fn is_constant(func: &Function, inst: Inst) -> bool {
    use Opcode::{F16const, F32const, F64const, F128const, Iconst, Vconst};
    let opcode = func.dfg.insts[inst].opcode();
    matches!(
        opcode,
        Iconst | F16const | F32const | F64const | F128const | Vconst
    )
}

/// Removes the blocks and the constants that a mutation left unused.
pub(super) fn clean_up(func: &mut Function) {
    let tree = DominatorTree::with_function(func, &ControlFlowGraph::with_function(func));
    let blocks = func.layout.blocks();
    let unreachable: Vec<Block> = blocks.filter(|&b| !tree.is_reachable(b)).collect();
    for block in unreachable {
        while let Some(inst) = func.layout.first_inst(block) {
            func.layout.remove_inst(inst);
        }
        func.layout.remove_block(block);
    }

    func.dfg.resolve_all_aliases();
    let insts = insts(func);
    let used: HashSet<Value> = insts
        .iter()
        .flat_map(|&i| func.dfg.inst_values(i))
        .collect();
    for inst in insts {
        if is_constant(func, inst) && !used.contains(&func.dfg.first_result(inst)) {
            func.layout.remove_inst(inst);
        }
    }
}

fn end_in_trap(func: &mut Function, inst: Inst) {
    if func.dfg.insts[inst].opcode().is_terminator() {
        func.replace(inst).trap(TrapCode::unwrap_user(1));
    }
}

fn take_edge(func: &mut Function, inst: Inst, choose: fn(&[BlockCall]) -> Option<&BlockCall>) {
    if let Some(edge) = choose(edges(func, inst)) {
        let block = edge.block(&func.dfg.value_lists);
        let args: Vec<BlockArg> = edge.args(&func.dfg.value_lists).collect();
        if args.iter().all(|arg| arg.as_value().is_some()) {
            func.replace(inst).jump(block, &args);
        }
    }
}

fn edges(func: &Function, inst: Inst) -> &[BlockCall] {
    let dfg = &func.dfg;
    dfg.insts[inst].branch_destination(&dfg.jump_tables, &dfg.exception_tables)
}

fn replace_by_zeros(func: &mut Function, inst: Inst) {
    let results = func.dfg.inst_results(inst).to_vec();
    if func.dfg.insts[inst].opcode().is_terminator() || !have_zeros(func, &results) {
        return;
    }
    func.dfg.clear_results(inst);
    define_as_zeros(func, &results, inst);
    func.layout.remove_inst(inst);
}

/// Where constants would be folded, and the crash with them, an operand is not.
fn replace_by_operand(func: &mut Function, inst: Inst) {
    let dfg = &mut func.dfg;
    if let &[result] = dfg.inst_results(inst)
        && let Some(&operand) = (dfg.inst_args(inst).iter())
            .find(|&&operand| dfg.value_type(operand) == dfg.value_type(result))
        && dfg.resolve_aliases(operand) != result
    {
        dfg.clear_results(inst);
        dfg.change_to_alias(result, operand);
        func.layout.remove_inst(inst);
    }
}

/// Applies to the first instruction of a block other than the entry.
fn zero_block_params(func: &mut Function, inst: Inst) {
    let layout = &func.layout;
    let block = layout.inst_block(inst).expect("it is in the layout");
    let params = func.dfg.block_params(block).to_vec();
    let is_first = layout.first_inst(block) == Some(inst) && layout.entry_block() != Some(block);
    if !is_first || params.is_empty() || !have_zeros(func, &params) {
        return;
    }
    func.dfg.detach_block_params(block);
    define_as_zeros(func, &params, inst);
    for branch in insts(func) {
        let dfg = &mut func.dfg;
        let (tables, handlers) = (&mut dfg.jump_tables, &mut dfg.exception_tables);
        for edge in dfg.insts[branch].branch_destination_mut(tables, handlers) {
            if edge.block(&dfg.value_lists) == block {
                edge.clear(&mut dfg.value_lists);
            }
        }
    }
}

/// Applies to a `jump` that is the only way into its destination.
fn merge_successor(func: &mut Function, jump: Inst) {
    if func.dfg.insts[jump].opcode() != Opcode::Jump {
        return;
    }
    let lists = &func.dfg.value_lists;
    let edge = edges(func, jump)[0];
    let (block, next) = (func.layout.inst_block(jump), edge.block(lists));
    let branches = func
        .layout
        .blocks()
        .filter_map(|b| func.layout.last_inst(b));
    let all_edges = branches.flat_map(|branch| edges(func, branch));
    let ways_in = all_edges.filter(|edge| edge.block(lists) == next).count();
    let Some(block) = block.filter(|&block| block != next && ways_in == 1) else {
        return;
    };
    let args: Vec<Value> = edge.args(lists).filter_map(|arg| arg.as_value()).collect();
    let params = func.dfg.block_params(next).to_vec();
    func.dfg.detach_block_params(next);
    for (param, arg) in params.into_iter().zip(args) {
        func.dfg.change_to_alias(param, arg);
    }
    func.layout.remove_inst(jump);
    while let Some(inst) = func.layout.first_inst(next) {
        func.layout.remove_inst(inst);
        func.layout.append_inst(inst, block);
    }
    func.layout.remove_block(next);
}

fn have_zeros(func: &Function, values: &[Value]) -> bool {
    (values.iter()).all(|&value| !func.dfg.value_type(value).is_dynamic_vector())
}

/// Makes detached `values` aliases of constants, which go before `inst`.
fn define_as_zeros(func: &mut Function, values: &[Value], inst: Inst) {
    let mut pos = FuncCursor::new(func).at_inst(inst);
    for &value in values {
        let ty = pos.func.dfg.value_type(value);
        let zero = zero(&mut pos, ty);
        pos.func.dfg.change_to_alias(value, zero);
    }
}

fn zero(pos: &mut FuncCursor, ty: Type) -> Value {
    match ty {
        types::F16 => pos.ins().f16const(Ieee16::with_bits(0)),
        types::F32 => pos.ins().f32const(0.0),
        types::F64 => pos.ins().f64const(0.0),
        types::F128 => {
            let bits = pos.func.dfg.constants.insert(Ieee128::with_bits(0).into());
            pos.ins().f128const(bits)
        }
        types::I128 => {
            let low = pos.ins().iconst(types::I64, 0);
            pos.ins().uextend(ty, low)
        }
        _ if ty.is_vector() => {
            let bytes = vec![0; ty.bytes() as usize];
            let bytes = pos.func.dfg.constants.insert(bytes.into());
            pos.ins().vconst(ty, bytes)
        }
        _ => pos.ins().iconst(ty, 0),
    }
}
