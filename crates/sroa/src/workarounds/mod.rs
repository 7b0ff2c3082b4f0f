//! Guards against faults of Cranelift that the input's slots happened to hide, a file for each.
//!
//! Guards are not passes: they cannot be turned off, and run whenever a pass has changed the
//! function. `sites` and `loops` find the places for them, and `barriers` has their tools. The
//! tests in `crates/filetests/tests/workarounds.rs` fail once Cranelift no longer needs one.

mod alignment;
mod atomics;
mod barriers;
mod dead_stores;
mod exact_accesses;
mod far_offsets;
mod float_minimum;
mod float_xor;
mod fused_comparisons;
mod idempotent_stores;
mod loops;
mod polling;
mod promises;
mod pulley_idioms;
mod regions;
mod shift_amounts;
mod sinking;
mod sites;
mod small_vectors;
mod wide_selects;

use crate::slots::context::Context;
use alignment::declare_alignment;
use alloc::vec::Vec;
use cranelift_codegen::ir::{Function, Inst, MemFlags, Opcode, StackSlot};
use dead_stores::LastStores;
use exact_accesses::Repetitions;
use loops::Loops;
use promises::drop_dependent_can_move;
use regions::Regions;
use sinking::Sinking;
use sites::Sites;

/// What only the input of one function can show.
#[derive(Default)]
pub struct Notes {
    repetitions: Repetitions,
    regions: Regions,
    old_flags: Vec<(Inst, MemFlags)>,
    old_alignments: Vec<(StackSlot, u8)>,
}

/// The working memory of the guards.
#[derive(Default)]
pub struct Guards {
    sites: Sites,
    loops: Loops,
    last_stores: LastStores,
    sinking: Sinking,
}

impl Notes {
    /// It outdates nothing that a pass reads of the scan.
    pub fn before_passes(&mut self, cx: &mut Context) {
        self.repetitions.compute(cx.func);
        drop_dependent_can_move(cx.func, &mut self.old_flags);
        self.regions.note_epochs(cx);
    }

    /// Guards the layout of the frame, before any slot that stays can move.
    pub fn before_slots_move(&mut self, cx: &mut Context) {
        let input = cx.cache.scan(cx.func, cx.setting);
        declare_alignment(
            cx.func,
            input,
            &mut self.old_alignments,
            &mut self.old_flags,
        );
    }

    /// Takes back those two, in a function that no pass has changed.
    pub fn undo(&self, func: &mut Function) {
        for &(inst, old) in self.old_flags.iter().rev() {
            if let Some(flags) = func.dfg.insts[inst].memflags_mut() {
                *flags = old;
            }
        }
        for &(slot, old) in &self.old_alignments {
            func.sized_stack_slots[slot].align_shift = old;
        }
    }
}

impl Guards {
    /// No guard changes the graph.
    pub fn after_passes(&mut self, cx: &mut Context, notes: &mut Notes) {
        let (func, target) = (&mut *cx.func, cx.setting.target);
        let graph = cx.cache.graph(func);
        self.sites.compute(func, graph);
        self.loops.compute(func, graph, &self.sites);
        let (sites, loops) = (&self.sites, &self.loops);

        // The stores and calls that vanished were fences to alias analysis.
        atomics::guard(func, sites);
        exact_accesses::guard(func, graph, sites, &notes.repetitions);
        idempotent_stores::guard(func, graph, sites);
        polling::guard(func, graph, loops);
        dead_stores::guard(func, graph, sites, loops, &mut self.last_stores);
        notes.regions.guard(func, graph);

        // The loads that vanished kept the optimiser and the backends from matching.
        fused_comparisons::guard(func, target, graph, sites);
        far_offsets::guard(func, sites);
        for &inst in &sites.operations {
            let opcode = func.dfg.insts[inst].opcode();
            let operand = func.dfg.inst_args(inst)[usize::from(opcode == Opcode::Select)];
            let ty = func.dfg.value_type(operand);
            small_vectors::guard(func, inst, opcode, ty);
            float_xor::guard(func, inst, opcode, ty);
            float_minimum::guard(func, target, inst, opcode, ty);
            shift_amounts::guard(func, target, inst, opcode, ty);
            pulley_idioms::guard(func, target, inst, opcode, ty);
            wide_selects::guard(func, target, inst, opcode, ty);
        }
        self.sinking.pin_values(func, graph);
    }
}
