//! The mark that ends the life of a slot.
//!
//! CLIF has no instruction for it, so it is a `stack_addr` that nothing uses, at an offset that no
//! backend takes. To Cranelift that is dead code. A pass may drop a mark, or copy it along with its
//! block, but must not move it.

use super::memory::has_effects;
use cranelift_codegen::ir::{Inst, InstBuilder, InstructionData, Opcode, StackSlot, Type};

const OFFSET: i32 = i32::MIN;

/// Says that the life of `slot` ends here, as that of a variable does at the end of its scope.
///
/// Its bytes may then read as anything, and no pointer to it that was made before is used again.
/// A later `stack_addr` starts a new life. The pass uses this to share the space of a slot whose
/// address has escaped, and removes the mark. Without the pass, the mark makes no code.
pub fn end_life<'f>(ins: impl InstBuilder<'f>, pointer: Type, slot: StackSlot) -> Inst {
    let (inst, _) = ins.StackAddr(Opcode::StackAddr, pointer, slot, OFFSET.into());
    inst
}

/// The slot whose life this instruction ends, if [`end_life`] has made it.
#[inline]
pub fn ended_slot(data: &InstructionData) -> Option<StackSlot> {
    match *data {
        InstructionData::StackAddr {
            stack_slot, offset, ..
        } if i32::from(offset) == OFFSET => Some(stack_slot),
        _ => None,
    }
}

/// Whether it matters where the instruction stands: it has effects, or it is a mark.
pub fn has_place(data: &InstructionData) -> bool {
    has_effects(data.opcode()) || ended_slot(data).is_some()
}
