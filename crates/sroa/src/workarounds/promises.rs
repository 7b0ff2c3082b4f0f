//! Cranelift 0.135 to 0.139 hoist a `can_move` load as far as its address allows.
//!
//! A frontend may count on the load of the address to keep it below a check. Once the address is a
//! value, nothing does, so the flag goes before the passes run:
//!
//! ```clif
//! v2 = load.i64 slot
//! v3 = load.i64 notrap readonly can_move v2   =>   v3 = load.i64 notrap readonly v0
//! ```
//!
//! A load that promises less is always right.

use crate::ir::memory::{all_flags, has_effects, without_promises};
use crate::version::with_flag;
use alloc::vec::Vec;
use cranelift_codegen::entity::EntitySet;
use cranelift_codegen::ir::function::FunctionStencil;
use cranelift_codegen::ir::{Function, Inst, InstructionData, MemFlags, MemFlagsData};

/// A `can_move` load may be safe only because its address comes from a load, a call or a block
/// parameter, which keeps it below a check. The flag stays where the address is known on entry.
/// Adds the flags that it replaces to `old`.
pub fn drop_dependent_can_move(func: &mut Function, old: &mut Vec<(Inst, MemFlags)>) {
    let FunctionStencil { dfg, layout, .. } = &mut func.stencil;
    if !all_flags(dfg).any(MemFlagsData::can_move) {
        return;
    }
    let mut known_on_entry = EntitySet::new();
    if let Some(entry) = layout.entry_block() {
        known_on_entry.extend(dfg.block_params(entry).iter().copied());
    }
    for inst in layout.blocks().flat_map(|block| layout.block_insts(block)) {
        let is_known = |&arg| known_on_entry.contains(dfg.resolve_aliases(arg));
        let has_known_args = dfg.inst_args(inst).iter().all(is_known);
        let is_pure = match &mut dfg.insts[inst] {
            InstructionData::Load { flags, .. } => {
                let data = dfg.mem_flags[*flags];
                if data.can_move() && !has_known_args {
                    let mut kept = without_promises(data);
                    if data.readonly() {
                        kept = with_flag(kept, "readonly");
                    }
                    old.push((inst, *flags));
                    // A function that has run out of flags is left alone.
                    *flags = dfg.mem_flags.insert(kept).unwrap_or(*flags);
                }
                data.can_move() && data.readonly() && data.notrap()
            }
            data => !has_effects(data.opcode()),
        };
        if is_pure && has_known_args {
            known_on_entry.extend(dfg.inst_results(inst).iter().copied());
        }
    }
}
