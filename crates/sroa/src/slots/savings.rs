//! What earlier rounds have done to the frame.

use cranelift_codegen::ir::StackSlotData;

#[derive(Clone, Copy, Default)]
pub struct Savings {
    /// The bytes of the slots that are gone, whose space spills may take.
    pub freed: u64,
    /// What the scalars among them may take as spills.
    pub spent: u64,
    /// It is known that no access is past its slot.
    pub is_in_bounds: bool,
}

impl Savings {
    /// Gives a slot no space.
    pub fn release(&mut self, data: &mut StackSlotData) {
        self.freed += u64::from(data.size).next_multiple_of(8);
        (data.size, data.align_shift) = (0, 0);
    }
}
