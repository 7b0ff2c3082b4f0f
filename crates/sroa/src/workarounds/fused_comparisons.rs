//! On x86-64, Cranelift 0.135 to 0.137 fuse any load into `cmpps` or `cmppd`, which need alignment.
//!
//! A vector that was copied to an aligned slot and compared from there is now read from the source
//! of the copy. The comparison is kept from seeing the load:
//!
//! ```clif
//! call memcpy(slot, v0, 16)            v4 = load.f32x4 v0
//! v2 = load.f32x4 aligned slot  =>     v2 = bitcast.f32x4 v4
//! v3 = fcmp lt v1, v2                  v3 = fcmp lt v1, v2
//! ```
//!
//! It is the load that is hidden, and not the operand, since the optimiser may yet find the load
//! behind other instructions. SSE can fuse an unaligned load into nothing else, so nothing is lost.

use super::sites::Sites;

use crate::ir::target::{Backend, Target};
use crate::version::VERSION;
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::{Function, InstBuilder, InstructionData, MemFlagsData, Opcode, types};

pub fn apply(func: &mut Function, target: Target, sites: &Sites) {
    if VERSION >= 138 || target.backend != Backend::X64 || !sites.compares_vectors {
        return;
    }
    for &inst in &sites.memory {
        let dfg = &mut func.dfg;
        if let InstructionData::Load {
            opcode: Opcode::Load,
            flags,
            ..
        } = dfg.insts[inst]
            && !dfg.mem_flags[flags].aligned()
            && let result = dfg.first_result(inst)
            && let ty @ (types::F32X4 | types::F64X2) = dfg.value_type(result)
        {
            let loaded = dfg.replace_result(result, ty);
            let mut after = FuncCursor::new(func).after_inst(inst);
            after.use_srcloc(inst);
            after
                .ins()
                .with_result(result)
                .bitcast(ty, MemFlagsData::new(), loaded);
        }
    }
}
