//! The first test of each pass that moves bytes, which needs no scan.

use crate::ir::memory::LONGEST_INLINE_COPY;
use crate::options::Options;
use cranelift_codegen::ir::Function;

/// Whether the function has bytes in slots, and the options let them go elsewhere.
pub fn may_move_bytes(func: &Function, options: &Options) -> bool {
    may_move_more_than(0, func, options)
}

/// The same, for more bytes than are copied without a call.
pub fn may_move_long_runs(func: &Function, options: &Options) -> bool {
    may_move_more_than(LONGEST_INLINE_COPY, func, options)
}

pub fn may_move_more_than(bytes: u32, func: &Function, options: &Options) -> bool {
    !options.promote_only
        && options.first_debug_label.is_none()
        && (func.sized_stack_slots.values()).any(|data| data.size > bytes)
}
