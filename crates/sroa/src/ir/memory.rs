//! Loads, stores and their flags.

use super::target::int_type;
use crate::version::{has_volatile_flag, with_flag};
use cranelift_codegen::ir::{DataFlowGraph, MemFlags, MemFlagsData, Opcode, TrapCode, Type, types};
use cranelift_codegen::ir::{Inst, InstructionData, Value};

/// Runs of more bytes than this that are only ever copied are left to `memcpy`.
pub const LONGEST_INLINE_COPY: u32 = 64;

/// The type in memory of a load or store whose value has type `ty`.
pub fn memory_type(opcode: Opcode, ty: Type) -> Option<Type> {
    use Opcode::*;
    Some(match opcode {
        Load | Store => ty,
        Uload8 | Sload8 | Istore8 => types::I8,
        Uload16 | Sload16 | Istore16 => types::I16,
        Uload32 | Sload32 | Istore32 => types::I32,
        Uload8x8 | Sload8x8 | Uload16x4 | Sload16x4 | Uload32x2 | Sload32x2 => types::I64,
        _ => return None,
    })
}

/// `flags`, less what they say of one address: `aligned`, `readonly` and `can_move`.
pub fn without_promises(flags: MemFlagsData) -> MemFlagsData {
    let mut plain = MemFlagsData::new()
        .with_trap_code(flags.trap_code())
        .with_alias_region(flags.alias_region());
    if has_volatile_flag(flags) {
        plain = with_flag(plain, "volatile");
    }
    flags
        .explicit_endianness()
        .map_or(plain, |order| plain.with_endianness(order))
}

/// Whether an access must reach machine code as it is written: it is `volatile`, or has a user trap
/// code. No pass may remove, repeat, split, merge or move it, even if it is to a slot.
#[inline]
pub fn is_volatile(flags: MemFlagsData) -> bool {
    let is_user = |code: TrapCode| !TrapCode::non_user_traps().contains(&code);
    flags.trap_code().is_some_and(is_user) || has_volatile_flag(flags)
}

/// Whether a load has no effect but its result, so that it may be narrowed, repeated or dropped.
#[inline]
pub fn is_removable(flags: MemFlagsData) -> bool {
    flags.notrap() && !has_volatile_flag(flags)
}

/// All flags that the function has, which are few. Some may be out of use.
pub fn all_flags(dfg: &DataFlowGraph) -> impl Iterator<Item = MemFlagsData> {
    let all = (0..).map_while(MemFlags::with_number);
    all.take_while(|&flags| dfg.mem_flags.is_valid(flags))
        .map(|flags| dfg.mem_flags[flags])
}

/// The offsets and types of the loads and stores that move `len` bytes on a target with lanes,
/// at most `widest` at a time.
pub fn moves(len: u32, widest: u32) -> impl Iterator<Item = (u32, Type)> {
    let at = move |offset: u32| match (len - offset).min(widest) {
        0 => None,
        16.. => Some((offset, types::I8X16)),
        rest => Some((offset, int_type(1 << rest.ilog2()))),
    };
    core::iter::successors(at(0), move |&(offset, ty)| at(offset + ty.bytes()))
}

/// The flags of an access that the pass makes.
pub fn plain_flags() -> MemFlagsData {
    MemFlagsData::new().with_notrap()
}

/// Whether an instruction does more than compute its results from its operands.
#[inline]
pub fn has_effects(opcode: Opcode) -> bool {
    use Opcode::*;
    // The commonest take one test.
    !matches!(
        opcode,
        Iadd | Isub | Imul | Icmp | Band | Bor | Uextend | Sextend | Ireduce
    ) && (opcode.is_call()
        || opcode.is_terminator()
        || opcode.can_load()
        || opcode.can_store()
        || opcode.can_trap()
        || opcode.other_side_effects())
}

/// Whether Cranelift forgets all that it knows of memory at `inst`.
#[inline]
pub fn is_fence(dfg: &DataFlowGraph, inst: Inst) -> bool {
    use Opcode::*;
    match dfg.insts[inst] {
        InstructionData::Load { flags, .. } | InstructionData::Store { flags, .. } => {
            has_volatile_flag(dfg.mem_flags[flags])
        }
        InstructionData::UnaryImm { .. }
        | InstructionData::StackAddr { .. }
        | InstructionData::Binary { .. }
        | InstructionData::Unary { .. } => false,
        ref data => {
            let opcode = data.opcode();
            opcode.is_call()
                || matches!(
                    opcode,
                    SequencePoint
                        | Fence
                        | Debugtrap
                        | AtomicLoad
                        | AtomicStore
                        | AtomicRmw
                        | AtomicCas
                )
        }
    }
}

/// A load or store that is neither atomic nor `volatile`.
#[derive(Clone, Copy)]
pub struct Transfer {
    pub inst: Inst,
    pub is_store: bool,
    /// What it gives or takes, and the type of that.
    pub value: Value,
    pub ty: Type,
    pub address: Value,
    pub offset: i32,
    pub flags: MemFlagsData,
}

impl Transfer {
    #[inline(always)]
    pub fn of(dfg: &DataFlowGraph, inst: Inst) -> Option<Self> {
        let (is_store, [value, address], offset, flags) = match dfg.insts[inst] {
            InstructionData::Load {
                arg, offset, flags, ..
            } => (false, [dfg.first_result(inst), arg], offset, flags),
            InstructionData::Store {
                args,
                offset,
                flags,
                ..
            } => (true, args, offset, flags),
            _ => return None,
        };
        let flags = dfg.mem_flags[flags];
        (!has_volatile_flag(flags)).then(|| Self {
            inst,
            is_store,
            value,
            ty: dfg.value_type(value),
            address,
            offset: offset.into(),
            flags,
        })
    }

    /// Whether Cranelift takes it for pure, and may hoist it.
    #[inline]
    pub fn is_movable(&self, dfg: &DataFlowGraph) -> bool {
        let flags = self.flags;
        flags.can_move()
            && flags.readonly()
            && flags.notrap()
            && dfg.insts[self.inst].opcode() == Opcode::Load
    }
}

/// Makes the flags of `inst`, if it has any, say no more than `weaken` leaves of them.
pub fn weaken_flags(
    dfg: &mut DataFlowGraph,
    inst: Inst,
    weaken: impl FnOnce(MemFlagsData) -> MemFlagsData,
) {
    if let Some(flags) = dfg.insts[inst].memflags_mut() {
        // A function that is short of flags is left alone.
        *flags = dfg
            .mem_flags
            .insert_unchecked(weaken(dfg.mem_flags[*flags]));
    }
}

/// The flags of an access that is sent to other bytes, which are there whenever it runs.
pub fn relocated(flags: MemFlagsData) -> MemFlagsData {
    without_promises(flags)
        .with_alias_region(None)
        .with_notrap()
}
