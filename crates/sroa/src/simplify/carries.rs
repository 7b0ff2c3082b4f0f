//! A branch that only turns a carry into 0 or 1 cannot be predicted, and the comparison gives that
//! number itself.
//!
//! ```text
//! v2 = iadd v0, v1                          v2 = iadd v0, v1
//! v3 = icmp ult v2, v0               =>     v3 = icmp ult v2, v0
//! brif v3, block1(1), block1(0)             jump block1(uextend v3)
//! ```
//!
//! Other such branches stay: where one is predicted, a value would have to wait for its condition.

use crate::ir::constant::{is_small_int, literal};
use crate::ir::edit::before;
use crate::ir::walk::{insts, resolved};
use cranelift_codegen::ir::condcodes::{CondCode, IntCC};
use cranelift_codegen::ir::{
    BlockArg, BlockCall, DataFlowGraph, Function, Inst, InstBuilder, InstructionData, Opcode,
    Value, types,
};
use smallvec::SmallVec;

/// How many instructions a block on the way may have, and how many arguments its jump.
const MOST_INSTS: usize = 3;
const MOST_ARGUMENTS: usize = 16;

/// Gives `Some` if `branch` was such a one.
pub fn pass_carry(func: &mut Function, branch: Inst) -> Option<()> {
    let dfg = &func.dfg;
    let InstructionData::Brif {
        arg: carry, blocks, ..
    } = dfg.insts[branch]
    else {
        return None;
    };
    is_carry(dfg, carry).then_some(())?;
    let ([then, other], pool) = (
        blocks.map(|it| onward(func, it).unwrap_or(it)),
        &dfg.value_lists,
    );
    let target = then.block(pool);
    (target == other.block(pool) && then.len(pool) <= MOST_ARGUMENTS).then_some(())?;
    // Each argument, and if it is to be the carry, whether that is inverted.
    let merged = |(a, b): (BlockArg, BlockArg)| {
        let (a, b) = (resolved(dfg, a.as_value()?), resolved(dfg, b.as_value()?));
        match literal(dfg, a).zip(literal(dfg, b)) {
            _ if a == b => Some((a, None)),
            Some((1, 0)) => Some((a, Some(false))),
            Some((0, 1)) => Some((a, Some(true))),
            _ => None,
        }
    };
    let args: SmallVec<[_; 8]> = then
        .args(pool)
        .zip(other.args(pool))
        .map(merged)
        .collect::<Option<_>>()?;
    args.iter().find_map(|arg| arg.1)?;
    let mut pos = before(func, branch);
    let argument = |(value, is_inverted): (Value, Option<bool>)| {
        let bit = match is_inverted {
            None => return value.into(),
            Some(true) => pos.ins().bxor_imm_u(carry, 1),
            Some(false) => carry,
        };
        BlockArg::Value(match pos.func.dfg.value_type(value) {
            types::I8 => bit,
            ty => pos.ins().uextend(ty, bit),
        })
    };
    let args: SmallVec<[_; 8]> = args.into_iter().map(argument).collect();
    func.replace(branch).jump(target, &args);
    Some(())
}

/// Whether `value` says if a sum or a difference has wrapped round.
fn is_carry(dfg: &DataFlowGraph, value: Value) -> bool {
    let data = |value| dfg.value_def(value).inst().map(|inst| dfg.insts[inst]);
    let Some(InstructionData::IntCompare {
        cond, args: [x, y], ..
    }) = data(value)
    else {
        return false;
    };
    let comes_from = |result, operand| {
        matches!(data(result), Some(InstructionData::Binary { opcode: Opcode::Iadd | Opcode::Isub, args })
            if args.iter().any(|&it| resolved(dfg, it) == resolved(dfg, operand)) && args.iter().all(|&it| literal(dfg, it).is_none()))
    };
    let is_order =
        |cond: IntCC| matches!(cond, IntCC::UnsignedLessThan | IntCC::UnsignedGreaterThan);
    (is_order(cond) || is_order(cond.complement()))
        && is_small_int(dfg.value_type(x))
        && (comes_from(x, y) || comes_from(y, x))
}

/// Where `edge` goes next, if its target only makes constants and jumps.
fn onward(func: &Function, edge: BlockCall) -> Option<BlockCall> {
    let block = edge.block(&func.dfg.value_lists);
    let mut all = insts(func, block)
        .take(MOST_INSTS)
        .map(|it| func.dfg.insts[it]);
    match all.find(|it| it.opcode() != Opcode::Iconst)? {
        InstructionData::Jump { destination, .. } if func.dfg.num_block_params(block) == 0 => {
            Some(destination)
        }
        _ => None,
    }
}
