//! Vectors that are taken apart lane by lane, only to be put together again.

use crate::ir::constant::{is_small_int, literal};
use crate::ir::edit::before;
use crate::ir::target::{Target, is_full_vector};
use crate::ir::trace::earliest;
use cranelift_codegen::ir::{
    DataFlowGraph, Endianness, Function, Inst, InstBuilder, InstructionData, MemFlagsData, Opcode,
    Value, types,
};
use smallvec::{SmallVec, smallvec};

/// The most instructions between the lanes of a vector and the mask of their signs.
const MAX_STEPS: usize = 64;

/// Makes `inst` use a whole vector, if it rebuilds one or gathers its signs. Tells whether it did.
pub fn use_whole_vector(func: &mut Function, target: Target, inst: Inst, result: Value) -> bool {
    let (dfg, ty) = (&func.dfg, func.dfg.value_type(result));
    match dfg.insts[inst].opcode() {
        Opcode::Insertlane if target.has_lanes && is_full_vector(ty) => {
            let (vector, start) = earliest(dfg, result, 0, 8);
            if vector == result
                || !is_full_vector(dfg.value_type(vector))
                || start != 0
                || earliest(dfg, result, 8, 8) != (vector, 8)
            {
                return false;
            }
            let flags = MemFlagsData::new().with_endianness(Endianness::Little);
            func.replace(inst).bitcast(ty, flags, vector);
        }
        Opcode::Bor if target.has_lanes && is_small_int(ty) => {
            let Some(vector) = signs_of(dfg, inst, result) else {
                return false;
            };
            if ty.bits() >= 32 {
                func.replace(inst).vhigh_bits(ty, vector);
            } else {
                let signs = before(func, inst).ins().vhigh_bits(types::I32, vector);
                func.replace(inst).ireduce(ty, signs);
            }
        }
        _ => return false,
    }
    true
}

/// The vector of which `mask` has the sign of each lane, in the bit of that number.
fn signs_of(dfg: &DataFlowGraph, inst: Inst, mask: Value) -> Option<Value> {
    dfg.inst_args(inst).iter().find_map(|&arg| sign(dfg, arg))?;
    let (bits, mut vector, mut lanes) = (dfg.value_type(mask).bits(), None, 0u32);
    let mut terms: SmallVec<[(Value, u32); 8]> = smallvec![(mask, 0)];
    for _ in 0..MAX_STEPS {
        let Some((term, shift)) = terms.pop() else {
            return vector
                .filter(|&vector| lanes.count_ones() == dfg.value_type(vector).lane_count());
        };
        match dfg.insts[dfg.value_def(term).inst()?] {
            InstructionData::Binary {
                opcode: Opcode::Bor,
                args,
            } => terms.extend(args.map(|arg| (arg, shift))),
            InstructionData::Binary {
                opcode: Opcode::Ishl,
                args,
            } => {
                terms.push((args[0], shift + literal(dfg, args[1])? as u32 % bits));
            }
            _ if literal(dfg, term) == Some(0) => {}
            _ => {
                let (source, lane) = sign(dfg, term)?;
                (*vector.get_or_insert(source) == source && lane == shift && shift < bits)
                    .then_some(())?;
                lanes |= 1 << lane;
            }
        }
    }
    None
}

/// The vector and the lane whose sign `value` is, as 0 or 1.
fn sign(dfg: &DataFlowGraph, mut value: Value) -> Option<(Value, u32)> {
    let definition = |value| Some(dfg.insts[dfg.value_def(value).inst()?]);
    if let InstructionData::Unary {
        opcode: Opcode::Uextend,
        arg,
    } = definition(value)?
    {
        value = arg;
    }
    let InstructionData::Binary {
        opcode: Opcode::Ushr,
        args,
    } = definition(value)?
    else {
        return None;
    };
    let InstructionData::BinaryImm8 {
        opcode: Opcode::Extractlane,
        arg,
        imm,
    } = definition(args[0])?
    else {
        return None;
    };
    let (vector, top) = (dfg.resolve_aliases(arg), dfg.value_type(value).bits() - 1);
    (is_full_vector(dfg.value_type(vector)) && literal(dfg, args[1]) == Some(top.into()))
        .then_some((vector, imm.into()))
}
