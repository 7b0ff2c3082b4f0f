//! Guards against faults of Cranelift that the input's slots happened to hide, a file for each.
//!
//! Guards are not passes: they cannot be turned off, and run whenever a pass has changed the
//! function.

mod alignment;
mod fences;
mod promises;
mod wide_selects;

use crate::slots::context::Context;
use alignment::declare_alignment;
use alloc::vec::Vec;
use cranelift_codegen::ir::{Function, Inst, MemFlags, Opcode, StackSlot};
use fences::{Fences, fence_if_needed};
use promises::drop_dependent_can_move;
use wide_selects::split_wide_select;

#[derive(Default)]
pub struct Guards {
    fences: Fences,
    old_flags: Vec<(Inst, MemFlags)>,
    old_alignments: Vec<(StackSlot, u8)>,
}

impl Guards {
    /// Guards what only the input can show. Neither change outdates what a pass reads of the scan.
    pub fn before_passes(&mut self, cx: &mut Context) {
        self.old_flags.clear();
        self.old_alignments.clear();
        drop_dependent_can_move(cx.func, &mut self.old_flags);
        let input = cx.cache.scan(cx.func, cx.setting);
        declare_alignment(cx.func, input, &mut self.old_alignments);
    }

    /// Takes back [`Guards::before_passes`], in a function that no pass has changed.
    pub fn undo(&self, func: &mut Function) {
        for &(inst, old) in &self.old_flags {
            if let Some(flags) = func.dfg.insts[inst].memflags_mut() {
                *flags = old;
            }
        }
        for &(slot, old) in &self.old_alignments {
            func.sized_stack_slots[slot].align_shift = old;
        }
    }

    pub fn after_passes(&mut self, cx: &mut Context) {
        let func = &mut *cx.func;
        let graph = cx.cache.graph(func);
        for node in graph.nodes() {
            let mut next = func.layout.first_inst(graph.block(node));
            while let Some(inst) = next {
                next = func.layout.next_inst(inst);
                if func.dfg.insts[inst].opcode() == Opcode::Select {
                    split_wide_select(func, inst);
                }
                fence_if_needed(func, inst);
            }
        }
        self.fences.insert(func, graph);
    }
}
