//! Edits for the passes that move the bytes of a slot into another slot.

use super::context::Context;
use crate::analysis::cache::Changed;
use crate::ir::edit::before;
use crate::ir::life::ended_slot;
use cranelift_codegen::entity::EntityRef;
use cranelift_codegen::ir::{Function, Inst, InstBuilder, StackSlot};

/// Makes `inst`, which gives an address, give that of `offset` in `slot`.
pub fn point_at(func: &mut Function, inst: Inst, slot: StackSlot, offset: i64) {
    let pointer = func.dfg.ctrl_typevar(inst);
    if let Ok(offset @ 0..) = i32::try_from(offset) {
        func.replace(inst).stack_addr(pointer, slot, offset);
    } else {
        // The backends take no negative offset here.
        let mut pos = before(func, inst);
        let start = pos.ins().stack_addr(pointer, slot, 0);
        let delta = pos.ins().iconst(pointer, offset);
        func.replace(inst).iadd(start, delta);
    }
}

/// Removes the marks that end lives, where `pack-frame` has not.
pub fn drop_life_ends(cx: &mut Context) -> Changed {
    let func = &mut *cx.func;
    let is_mark = |inst: Inst| {
        ended_slot(&func.dfg.insts[inst]).is_some() && func.layout.inst_block(inst).is_some()
    };
    if !(0..func.dfg.num_insts()).map(Inst::new).any(is_mark) {
        return Changed::Nothing;
    }
    let marks = &cx.cache.scan(func, cx.setting).uses.life_ends;
    for &mark in marks {
        func.layout.remove_inst(mark);
    }
    Changed::Instructions.when(!marks.is_empty())
}
