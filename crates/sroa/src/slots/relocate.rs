//! Edits for the passes that move the bytes of a slot into another slot.

use super::context::Context;
use super::edges::EdgeEditor;
use crate::analysis::cache::Changed;
use crate::analysis::uses::table::Scanned;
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
    let input = cx.cache.scan(func, cx.setting);
    remove_marks(func, cx.edges, input);
    Changed::Instructions.when(!input.uses.life_ends.is_empty())
}

/// Removes the marks, and with them the code that is never reached, which may use their results.
pub fn remove_marks(func: &mut Function, edges: &mut EdgeEditor, input: Scanned) {
    if !input.uses.life_ends.is_empty() {
        edges.begin(func, input.graph);
    }
    for &mark in &input.uses.life_ends {
        func.layout.remove_inst(mark);
    }
}
