//! Mark and sweep. Promoted loads and block parameters are built as the marking reaches them, so
//! the SSA form is pruned, dead cycles included.

use super::content::{Piece, Pieces, Point, Run, Source};
use super::rewriter::Rewriter;
use crate::analysis::graph::Node;
use crate::analysis::uses::fact::Role;
use crate::ir::edges::contexts;
use crate::ir::edit::alias;
use crate::ir::life::ended_slot;
use crate::ir::memory::has_effects;
use crate::slots::phis::PhiId;
use cranelift_codegen::entity::EntityRef;
use cranelift_codegen::ir::{Inst, InstructionData, Opcode};
use cranelift_codegen::ir::{Type, Value};

impl Rewriter<'_> {
    pub(super) fn sweep(&mut self) {
        let (scratch, uses) = (&mut *self.scratch, self.uses);
        let values = self.pos.func.dfg.num_values();
        scratch.removable.clear();
        scratch.live.clear();
        scratch.live.resize(values);
        scratch.definitions.clear();
        scratch.definitions.resize(values);
        for &(inst, result) in uses.pure() {
            scratch.definitions[result] = inst.into();
        }
        for &inst in uses.others() {
            if !self.scratch.retired[inst] {
                self.classify(inst);
            }
        }
        let renamed = self.func().dfg.num_insts();
        for inst in (self.scratch.first_new..renamed).map(Inst::new) {
            self.classify(inst);
        }
        self.mark();
        for inst in (renamed..self.func().dfg.num_insts()).map(Inst::new) {
            if let &[result] = self.func().dfg.inst_results(inst) {
                self.scratch.removable.push((inst, result));
            }
        }

        let (scratch, layout) = (&*self.scratch, &mut self.pos.func.layout);
        for &(inst, result) in uses.pure().iter().chain(&scratch.removable) {
            if !scratch.live[result] {
                layout.remove_inst(inst);
            }
        }
        for &inst in uses.others().iter().filter(|&&inst| scratch.retired[inst]) {
            layout.remove_inst(inst);
        }
        let is_live = |param| self.scratch.live[param];
        self.edges.retain_params(self.pos.func, self.graph, is_live);
    }

    /// Notes that `inst` goes unless its result is used, or marks what it uses.
    #[inline(always)]
    fn classify(&mut self, inst: Inst) {
        let dfg = &self.pos.func.dfg;
        let data = &dfg.insts[inst];
        match *data {
            InstructionData::Jump { .. } => return,
            InstructionData::NullAry {
                opcode: Opcode::Nop,
            } => return self.scratch.retired[inst] = true,
            InstructionData::Load { arg, flags, .. } => {
                // A load that never had a use is there for a reason of its own.
                let result = dfg.first_result(inst);
                if self.uses.role(result) != Some(Role::Unused)
                    && self.is_splittable(arg, dfg.mem_flags[flags])
                {
                    return self.scratch.removable.push((inst, result));
                }
            }
            InstructionData::TryCall { exception, .. }
            | InstructionData::TryCallIndirect { exception, .. } => {
                self.scratch.worklist.extend(contexts(dfg, exception));
            }
            _ if ended_slot(data)
                .is_some_and(|slot| self.func().sized_stack_slots[slot].size > 0) => {}
            _ if has_effects(data.opcode()) => {}
            _ => {
                if let &[result] = dfg.inst_results(inst) {
                    return self.scratch.removable.push((inst, result));
                }
            }
        }
        self.scratch
            .worklist
            .extend(dfg.inst_args(inst).iter().copied());
    }

    /// Each value is marked once, and each phi connected once.
    fn mark(&mut self) {
        let mut connected = 0;
        loop {
            while let Some(value) = self.scratch.worklist.pop() {
                if !core::mem::replace(&mut self.scratch.live[value], true) {
                    self.mark_operands(value);
                }
            }
            let Some(&phi) = self.scratch.made.get(connected) else {
                return;
            };
            connected += 1;
            self.connect(phi);
        }
    }

    #[inline]
    fn mark_operands(&mut self, value: Value) {
        let (dfg, scratch) = (&self.pos.func.dfg, &mut *self.scratch);
        if let Some(inst) = scratch.definitions[value].expand() {
            return scratch.worklist.extend(dfg.inst_args(inst).iter().copied());
        }
        if !scratch.pending[value].is_empty() {
            return self.build_load(value);
        }
        // One step at a time, since the alias may be of a load that is already built.
        if let Some(original) = dfg.value_alias_dest_for_serialization(value) {
            return scratch.worklist.push(original);
        }
        self.graph.push_sources(dfg, value, &mut scratch.worklist);
    }

    fn build_load(&mut self, result: Value) {
        let run = self.scratch.pending[result];
        let load = self
            .uses
            .load_of(result)
            .expect("only loads of slots are pending");
        let value = match *self.scratch.contents.get(run) {
            // Most loads read just what one store wrote.
            [
                Piece {
                    source: Source::Value(value, order),
                    offset: 0,
                    ..
                },
            ] if load.is_plain
                && (order, self.func().dfg.value_type(value)) == (load.order, load.ty) =>
            {
                value
            }
            ref pieces => {
                let (dfg, pieces) = (&self.func().dfg, Pieces::from_slice(pieces));
                let (opcode, ty) = (dfg.insts[load.inst].opcode(), dfg.value_type(result));
                self.goto(Point::Before(load.inst));
                self.loaded(opcode, &pieces, ty, load.order)
            }
        };
        self.pos.func.dfg.detach_inst_results(load.inst);
        alias(self.pos.func, result, value);
        self.scratch.worklist.push(value);
    }

    /// Passes an argument for a new parameter on every edge into its block.
    fn connect(&mut self, phi: PhiId) {
        let data = &self.phis.all[phi];
        let carrier = self.plan.parts[data.part].carrier;
        for (place, &edge) in (data.first_edge..).zip(self.graph.predecessors(data.node)) {
            let run = self.scratch.incoming[place as usize];
            let value = self.argument(run, carrier, edge.node);
            self.scratch.worklist.push(value);
            self.edges
                .edit(self.pos.func, self.graph, edge, |call, pool| {
                    call.append_argument(value, pool);
                });
        }
    }

    fn argument(&mut self, run: Run, carrier: Type, from: Node) -> Value {
        let pieces = Pieces::from_slice(self.scratch.contents.get(run));
        if pieces.iter().any(|piece| piece.source != Source::Undefined) {
            self.goto(Point::Before(self.graph.terminator(from)));
            return self.carried(&pieces, carrier);
        }
        // One zero for all edges lets Cranelift see that a parameter is constant.
        if let Some(&(_, zero)) = self.scratch.zeros.iter().find(|zero| zero.0 == carrier) {
            return zero;
        }
        self.goto(Point::Top(self.graph.block(Node::default())));
        let zero = self.carried(&[Piece::new(Source::Undefined, carrier.bytes())], carrier);
        self.scratch.zeros.push((carrier, zero));
        zero
    }
}
