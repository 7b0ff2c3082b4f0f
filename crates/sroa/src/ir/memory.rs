//! Loads, stores and their flags.

use cranelift_codegen::ir::{MemFlagsData, Opcode, Type, types};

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
    let plain = MemFlagsData::new()
        .with_trap_code(flags.trap_code())
        .with_alias_region(flags.alias_region());
    flags
        .explicit_endianness()
        .map_or(plain, |order| plain.with_endianness(order))
}

/// The flags of an access that the pass makes.
pub fn plain_flags() -> MemFlagsData {
    MemFlagsData::new().with_notrap()
}

/// Whether an instruction does more than compute its results from its operands.
#[inline]
pub fn has_effects(opcode: Opcode) -> bool {
    opcode.is_call()
        || opcode.is_terminator()
        || opcode.can_load()
        || opcode.can_store()
        || opcode.can_trap()
        || opcode.other_side_effects()
}
