//! Mark and sweep. Promoted loads and block parameters are built as the marking reaches them, so
//! the SSA form is pruned, dead cycles included.

use super::Rewriter;
use super::content::{Piece, Pieces, Point, Run, Source};
use crate::graph::Node;
use crate::plan::MergeId;
use crate::uses::fact::Role;
use cranelift_codegen::entity::EntityRef;
use cranelift_codegen::ir::{BlockCall, ExceptionTableItem, Inst, InstructionData, Opcode};
use cranelift_codegen::ir::{Type, Value, ValueDef};
use smallvec::SmallVec;

impl Rewriter<'_> {
    pub(super) fn sweep(&mut self) {
        self.scratch.live.clear();
        self.scratch.removable.clear();
        let first_new = self.func().dfg.num_insts();
        for node in self.graph.nodes() {
            let mut next = self.func().layout.first_inst(self.graph.block(node));
            while let Some(inst) = next {
                next = self.func().layout.next_inst(inst);
                self.classify(inst);
            }
        }
        self.mark();
        for inst in (first_new..self.func().dfg.num_insts()).map(Inst::new) {
            if let &[result] = self.func().dfg.inst_results(inst) {
                self.scratch.removable.push((inst, result));
            }
        }

        let (scratch, layout) = (&*self.scratch, &mut self.pos.func.layout);
        for &(inst, result) in &scratch.removable {
            if !scratch.live.contains(result) {
                layout.remove_inst(inst);
            }
        }
        for inst in scratch.anchors.iter() {
            layout.remove_inst(inst);
        }
        for node in self.graph.nodes().skip(1) {
            self.remove_dead_params(node);
        }
    }

    /// Notes that `inst` goes unless its result is used, or marks what it uses.
    #[inline]
    fn classify(&mut self, inst: Inst) {
        let dfg = &self.pos.func.dfg;
        let data = &dfg.insts[inst];
        let opcode = data.opcode();
        match (data, dfg.inst_results(inst)) {
            // A load that never had a use is there for a reason of its own.
            (&InstructionData::Load { arg, flags, .. }, &[result])
                if !self.scratch.pending[result].is_empty()
                    || self.uses.role(result) != Some(Role::Unused)
                        && self.is_splittable(arg, dfg.mem_flags[flags]) =>
            {
                return self.scratch.removable.push((inst, result));
            }
            (_, &[result]) if !has_effects(opcode) => {
                return self.scratch.removable.push((inst, result));
            }
            _ if opcode == Opcode::Nop => {
                self.scratch.anchors.insert(inst);
                return;
            }
            _ if self.scratch.anchors.contains(inst) => return,
            _ => {}
        }
        self.scratch
            .worklist
            .extend(dfg.inst_args(inst).iter().copied());
        if let Some(table) = data.exception_table() {
            for item in dfg.exception_tables[table].items() {
                if let ExceptionTableItem::Context(context) = item {
                    self.scratch.worklist.push(context);
                }
            }
        }
    }

    fn mark(&mut self) {
        let mut connected = 0;
        loop {
            while let Some(&merge) = self.scratch.made.get(connected) {
                connected += 1;
                self.connect(merge);
            }
            let Some(value) = self.scratch.worklist.pop() else {
                return;
            };
            let dfg = &self.pos.func.dfg;
            let value = dfg.resolve_aliases(value);
            if self.scratch.live.contains(value) {
                continue;
            }
            match dfg.value_def(value) {
                ValueDef::Result(inst, _) if !self.scratch.pending[value].is_empty() => {
                    self.build_load(inst, value);
                    continue;
                }
                ValueDef::Result(inst, _) => {
                    self.scratch
                        .worklist
                        .extend(dfg.inst_args(inst).iter().copied());
                }
                ValueDef::Param(block, index) => {
                    let node = self.graph.node(block).unwrap_or_default();
                    let edges = self.graph.predecessors(node).iter();
                    let args = edges.filter_map(|&e| self.graph.argument(e, index));
                    self.scratch.worklist.extend(args);
                }
                ValueDef::Union(..) => {}
            }
            self.scratch.live.insert(value);
        }
    }

    fn build_load(&mut self, inst: Inst, result: Value) {
        let dfg = &self.func().dfg;
        let (opcode, ty) = (dfg.insts[inst].opcode(), dfg.value_type(result));
        let flags = dfg.insts[inst]
            .memflags_data(dfg)
            .expect("loads have flags");
        let pieces = Pieces::from_slice(self.scratch.contents.get(self.scratch.pending[result]));
        self.goto(Point::Before(inst));
        let value = self.loaded(opcode, &pieces, ty, flags.endianness(self.target.order));
        super::replace_result(self.pos.func, inst, value);
        self.scratch.worklist.push(value);
    }

    /// Passes an argument for a new parameter on every edge into its block.
    fn connect(&mut self, merge: MergeId) {
        let data = &self.plan.merges.all[merge];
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

    fn remove_dead_params(&mut self, node: Node) {
        let (block, live) = (self.graph.block(node), &self.scratch.live);
        let dfg = &mut self.pos.func.dfg;
        if dfg
            .block_params(block)
            .iter()
            .all(|&param| live.contains(param))
        {
            return;
        }
        let params = SmallVec::<[Value; 8]>::from_slice(dfg.block_params(block));
        dfg.detach_block_params(block);
        for &param in params.iter().filter(|&&param| live.contains(param)) {
            dfg.attach_block_param(block, param);
        }
        for &edge in self.graph.predecessors(node) {
            self.edges
                .edit(self.pos.func, self.graph, edge, |call, pool| {
                    let args = call.args(pool).zip(&params);
                    let kept: SmallVec<[_; 8]> = args
                        .filter_map(|(arg, &param)| live.contains(param).then_some(arg))
                        .collect();
                    *call = BlockCall::new(block, kept, pool);
                });
        }
    }
}

#[inline]
pub fn has_effects(opcode: Opcode) -> bool {
    opcode.is_call()
        || opcode.is_terminator()
        || opcode.can_load()
        || opcode.can_store()
        || opcode.can_trap()
        || opcode.other_side_effects()
}
