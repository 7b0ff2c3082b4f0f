//! Instructions that repeat or undo the one that gives their operand.

use crate::ir::constant::literal;
use crate::ir::target::Target;
use crate::ir::trace::narrowest;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{DataFlowGraph, Function, Inst, InstructionData, Opcode, Value, types};

/// An earlier value that `result`, of `inst`, always equals.
#[inline]
pub fn same_value(dfg: &DataFlowGraph, target: Target, inst: Inst, result: Value) -> Option<Value> {
    let opcode = dfg.insts[inst].opcode();
    if !matches!(
        opcode,
        Opcode::Extractlane | Opcode::Ireduce | Opcode::Bitcast
    ) || !target.can_reshape(target.order)
    {
        return None;
    }
    let ty = Some(dfg.value_type(result)).filter(|ty| ty.is_lane())?;
    let (value, _) = narrowest(dfg, result, 0, ty.bytes());
    (value != result && dfg.value_type(value) == ty).then_some(value)
}

/// The halves that `value` was put together from.
pub fn halves(dfg: &DataFlowGraph, value: Value) -> Option<[Value; 2]> {
    match dfg.insts[dfg.value_def(value).inst()?] {
        InstructionData::Binary {
            opcode: Opcode::Iconcat,
            args,
        } => Some(args),
        _ => None,
    }
}

/// The result of a test for equality of two wide constants.
#[inline]
pub fn wide_equality(dfg: &DataFlowGraph, inst: Inst) -> Option<i64> {
    let InstructionData::IntCompare {
        cond: cond @ (IntCC::Equal | IntCC::NotEqual),
        args,
        ..
    } = dfg.insts[inst]
    else {
        return None;
    };
    (dfg.value_type(args[0]) == types::I128).then_some(())?;
    let constant = |value| {
        let [low, high] = halves(dfg, value)?;
        literal(dfg, low).zip(literal(dfg, high))
    };
    Some(((constant(args[0])? == constant(args[1])?) == (cond == IntCC::Equal)).into())
}

/// Makes a call of the address of a function a call of that function, and tells whether it was one.
pub fn call_directly(func: &mut Function, inst: Inst) -> bool {
    let dfg = &mut func.stencil.dfg;
    let Some(mut direct) = direct_call(dfg, inst) else {
        return false;
    };
    if let InstructionData::Call { args, .. } | InstructionData::TryCall { args, .. } = &mut direct
    {
        *args = args.deep_clone(&mut dfg.value_lists);
        args.remove(0, &mut dfg.value_lists);
    }
    dfg.insts[inst] = direct;
    true
}

/// A call of the function whose address `inst` calls. It still has that address for an argument.
fn direct_call(dfg: &DataFlowGraph, inst: Inst) -> Option<InstructionData> {
    let (InstructionData::CallIndirect { args, .. }
    | InstructionData::TryCallIndirect { args, .. }) = dfg.insts[inst]
    else {
        return None;
    };
    let InstructionData::FuncAddr { func_ref, .. } =
        dfg.insts[dfg.value_def(dfg.inst_args(inst)[0]).inst()?]
    else {
        return None;
    };
    let callee = &dfg.ext_funcs[func_ref];
    (!callee.patchable
        && dfg.signatures[callee.signature] == dfg.signatures[dfg.call_signature(inst)?])
    .then_some(())?;
    let opcode = match dfg.insts[inst] {
        InstructionData::TryCallIndirect { exception, .. } => {
            return Some(InstructionData::TryCall {
                opcode: Opcode::TryCall,
                args,
                func_ref,
                exception,
            });
        }
        data if data.opcode().is_return() => Opcode::ReturnCall,
        _ => Opcode::Call,
    };
    Some(InstructionData::Call {
        opcode,
        args,
        func_ref,
    })
}
