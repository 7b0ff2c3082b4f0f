//! A function that was parsed may number its constants with gaps, and the pool does not expect that.

use cranelift_codegen::entity::EntityRef;
use cranelift_codegen::ir::function::FunctionStencil;
use cranelift_codegen::ir::{ConstantPool, Function, InstructionData};

/// Makes it safe to add constants. The pool gives a new one its own length for a number, which a
/// parsed function may use.
pub fn number_constants_densely(func: &mut Function) {
    let pool = &func.dfg.constants;
    if pool.iter().all(|(handle, _)| handle.index() < pool.len()) {
        return;
    }
    let old = core::mem::replace(&mut func.dfg.constants, ConstantPool::new());
    let FunctionStencil { dfg, layout, .. } = &mut func.stencil;
    for inst in layout.blocks().flat_map(|block| layout.block_insts(block)) {
        if let InstructionData::UnaryConst {
            constant_handle, ..
        } = &mut dfg.insts[inst]
        {
            *constant_handle = dfg.constants.insert(old.get(*constant_handle).clone());
        }
    }
}
