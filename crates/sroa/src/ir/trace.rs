//! Where some bytes of a value came from, through the instructions that pack and unpack fields.
//!
//! An earlier round, or a callee before it was inlined, may have packed fields that are now wanted
//! apart again. Offsets count from the least significant byte, and from lane 0.

use super::constant::literal;
use cranelift_codegen::ir::{DataFlowGraph, Endianness, InstructionData, Opcode, Value};

/// How many instructions are looked at.
const FUEL: u32 = 16;

#[derive(Clone, Copy)]
enum Origin {
    Zero,
    At(Value, u32),
}

/// The narrowest value found to hold `len` bytes at `offset` of `value`, and their offset in it.
/// Only for little-endian targets.
pub fn narrowest(dfg: &DataFlowGraph, value: Value, offset: u32, len: u32) -> (Value, u32) {
    match origin(dfg, value, offset, len, &mut { FUEL }) {
        Origin::At(value, offset) => (value, offset),
        Origin::Zero => (value, offset),
    }
}

/// The first value that is found to hold `len` bytes at `offset` of `value`, and their offset in it.
pub fn earliest(dfg: &DataFlowGraph, mut value: Value, mut offset: u32, len: u32) -> (Value, u32) {
    let mut fuel = FUEL;
    while fuel > 0 && !dfg.value_type(value).is_dynamic_vector() {
        fuel -= 1;
        let Some(Origin::At(next, at)) = step(dfg, value, offset, len, &mut fuel) else {
            break;
        };
        (value, offset) = (dfg.resolve_aliases(next), at);
    }
    (value, offset)
}

fn origin(
    dfg: &DataFlowGraph,
    mut value: Value,
    mut offset: u32,
    len: u32,
    fuel: &mut u32,
) -> Origin {
    let mut best = (value, offset);
    while *fuel > 0 {
        *fuel -= 1;
        match step(dfg, value, offset, len, fuel) {
            None => break,
            Some(Origin::Zero) => return Origin::Zero,
            Some(Origin::At(next, at)) => (value, offset) = (dfg.resolve_aliases(next), at),
        }
        let (ty, least) = (dfg.value_type(value), dfg.value_type(best.0).bytes());
        if ty.is_dynamic_vector() {
            break;
        }
        if ty.is_lane() && ty.bytes() <= least {
            best = (value, offset);
        }
    }
    Origin::At(best.0, best.1)
}

fn step(
    dfg: &DataFlowGraph,
    value: Value,
    offset: u32,
    len: u32,
    fuel: &mut u32,
) -> Option<Origin> {
    let inst = dfg.value_def(value).inst()?;
    let (ty, args, end) = (dfg.value_type(value), dfg.inst_args(inst), offset + len);
    let size = |value| dfg.value_type(value).bytes();
    // The bytes, if `value` holds the whole of `part` at `start`.
    let inside = |part, start| {
        (start <= offset && end <= start + size(part)).then(|| Origin::At(part, offset - start))
    };
    let is_small_int = ty.is_int() && ty.bytes() <= 8;
    let shift = || {
        let bits = literal(dfg, args[1])? as u32 % ty.bits();
        bits.is_multiple_of(8).then_some(bits / 8)
    };
    let field = |bits: i64| (bits as u64 >> (8 * offset)) << (64 - 8 * len);
    match (dfg.insts[inst], dfg.insts[inst].opcode()) {
        (InstructionData::UnaryImm { imm, .. }, _) => {
            (field(imm.bits()) == 0).then_some(Origin::Zero)
        }
        (_, Opcode::Uextend) if offset >= size(args[0]) => Some(Origin::Zero),
        (_, Opcode::Uextend | Opcode::Ireduce) => inside(args[0], 0),
        (_, Opcode::Ishl) if is_small_int && end <= shift()? => Some(Origin::Zero),
        (_, Opcode::Ishl) if is_small_int => inside(args[0], shift()?),
        (_, Opcode::Ushr) if is_small_int => {
            (end + shift()? <= ty.bytes()).then_some(Origin::At(args[0], offset + shift()?))
        }
        (_, Opcode::Band) if is_small_int => match literal(dfg, args[1])? {
            mask if field(mask) == 0 => Some(Origin::Zero),
            mask => (field(!mask) == 0).then_some(Origin::At(args[0], offset)),
        },
        (_, Opcode::Bor) if is_small_int => {
            let second = origin(dfg, args[1], offset, len, fuel);
            match (origin(dfg, args[0], offset, len, fuel), second) {
                (Origin::Zero, other) | (other, Origin::Zero) => Some(other),
                _ => None,
            }
        }
        (_, Opcode::Iconcat) => inside(args[0], 0).or(inside(args[1], size(args[0]))),
        (InstructionData::LoadNoOffset { flags, .. }, Opcode::Bitcast) => {
            let is_big = dfg.mem_flags[flags].explicit_endianness() == Some(Endianness::Big);
            inside(args[0], 0).filter(|_| !is_big)
        }
        (_, Opcode::Splat) => inside(args[0], offset - offset % size(args[0])),
        (InstructionData::BinaryImm8 { imm, .. }, Opcode::Extractlane) => {
            Some(Origin::At(args[0], offset + u32::from(imm) * ty.bytes()))
        }
        (InstructionData::TernaryImm8 { imm, .. }, Opcode::Insertlane) => {
            let start = u32::from(imm) * size(args[1]);
            let is_beside = end <= start || start + size(args[1]) <= offset;
            inside(args[1], start).or(is_beside.then_some(Origin::At(args[0], offset)))
        }
        _ => None,
    }
}
