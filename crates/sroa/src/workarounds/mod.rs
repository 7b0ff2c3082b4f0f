//! Workarounds for faults of Cranelift that the input's slots happened to hide, a file for each.
//!
//! Workarounds are not passes: they cannot be turned off, and run whenever a pass has changed the
//! function. `sites` finds the places for them, and `barriers` has their tools. The
//! tests in `crates/filetests/tests/workarounds.rs` fail once Cranelift no longer needs one.

mod alignment;
mod barriers;
mod far_offsets;
mod fences;
mod float_minimum;
mod float_xor;
mod fused_comparisons;
mod narrow_operands;
mod placement;
mod promises;
mod pulley_idioms;
mod shift_amounts;
mod sites;
mod small_vectors;

mod wide_selects;

use crate::analysis::uses::callee::CallTarget;
use crate::slots::context::Context;
use alignment::declare_alignment;
use alloc::vec::Vec;
use cranelift_codegen::ir::{Function, Inst, MemFlags, Opcode, StackSlot};
use fences::Fences;
use narrow_operands::NarrowOperands;
use placement::Placement;
use promises::Promises;
use sites::Sites;

/// What only the input of one function can show.
#[derive(Default)]
pub struct Notes {
    promises: Promises,
    narrow_operands: NarrowOperands,
    old_flags: Vec<(Inst, MemFlags)>,
    old_alignments: Vec<(StackSlot, u8)>,
}

/// The working memory of the workarounds.
#[derive(Default)]
pub struct Workarounds {
    /// Those of the input that can be reached.
    pub calls: Vec<Inst>,
    sites: Sites,
    fences: Fences,
    placement: Placement,
}

impl Notes {
    /// Whether the workarounds can protect the function only as itself, and not inside a caller.
    pub fn forbid_inlining(&self, cx: &Context) -> bool {
        let func = &*cx.func;
        let mut calls = self.narrow_operands.calls_with_wide_values(func);
        calls.any(|call| {
            let target = CallTarget::of(func, call, |_| None);
            matches!(target, Some(it @ CallTarget::Named(_)) if !it.describe(func, cx.setting).defined)
        })
    }

    /// Protects the layout of the frame, before any slot that stays can move.
    pub fn before_slots_move(&mut self, cx: &mut Context) {
        let input = cx.cache.scan(cx.func, cx.setting);
        declare_alignment(
            cx.func,
            input,
            &mut self.old_alignments,
            &mut self.old_flags,
        );
    }

    /// Takes that back, in a function that no pass has changed.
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

impl Workarounds {
    pub fn before_passes(&mut self, cx: &mut Context, notes: &mut Notes) {
        let graph = cx.cache.graph(cx.func);
        cx.epochs.compute(cx.func, graph, &mut self.calls);
        notes.promises.note(cx.func, graph);
        (notes.narrow_operands).note(cx.func, graph, &self.calls, cx.setting.target);
    }

    /// Only the last of them changes the graph.
    pub fn after_passes(&mut self, cx: &mut Context, notes: &mut Notes) {
        self.placement.place_in_loops(cx);
        let (func, target) = (&mut *cx.func, cx.setting.target);
        let graph = cx.cache.graph(func);
        self.sites.compute(func, graph);
        let sites = &self.sites;
        notes.promises.prove_or_drop(func, graph);
        self.fences.restore(func, graph, sites, &cx.epochs);
        notes
            .narrow_operands
            .extend(func, graph, &sites.calls, target);

        // The loads that vanished kept the optimiser and the backends from matching.
        fused_comparisons::apply(func, target, sites);
        far_offsets::apply(func, sites);
        for &inst in &sites.operations {
            let opcode = func.dfg.insts[inst].opcode();
            let operand = func.dfg.inst_args(inst)[usize::from(opcode == Opcode::Select)];
            let ty = func.dfg.value_type(operand);
            small_vectors::apply(func, inst, opcode, ty);
            float_xor::apply(func, inst, opcode, ty);
            float_minimum::apply(func, target, inst, opcode, ty);
            shift_amounts::apply(func, target, inst, opcode, ty);
            pulley_idioms::apply(func, target, inst, opcode, ty);
            wide_selects::apply(func, target, inst, opcode, ty);
        }
        self.placement
            .place_between_calls(cx, !sites.calls.is_empty());
        Placement::lay_out_loops(cx);
    }
}
