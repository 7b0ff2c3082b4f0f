//! Copies of blocks, for threading and unrolling.
//!
//! A value of a copied block has several definitions. Where it is used outside the region that is
//! copied as one, it is passed on through a new slot, and `promote` restores the SSA form.

use crate::analysis::graph::{Graph, Node};
use crate::ir::edges::{destinations, names_blocks};
use crate::ir::edit::copy_srcloc;

use crate::ir::life::has_place;
use crate::ir::memory::plain_flags;
use crate::ir::target::Target;
use crate::ir::walk::resolved;
use crate::options::Options;
use crate::slots::edges::EdgeEditor;
use alloc::vec::Vec;
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{
    Block, Function, Inst, InstBuilder, InstructionData, StackSlot, StackSlotData, StackSlotKind,
    Value, ValueDef,
};
use cranelift_codegen::packed_option::PackedOption;
use smallvec::SmallVec;

#[derive(Default)]
pub struct Duplicator {
    regions: SecondaryMap<Node, PackedOption<Node>>,
    /// The region of each value that a copied block defines.
    homes: SecondaryMap<Value, PackedOption<Node>>,
    slots: SecondaryMap<Value, PackedOption<StackSlot>>,
    demoted: Vec<Value>,
    /// The latest copy of each value.
    renamed: SecondaryMap<Value, PackedOption<Value>>,
}

/// Whether the blocks of `func` may be copied at all.
pub fn may_duplicate(func: &mut Function, options: &Options) -> bool {
    // The new slots must be free to be promoted, and are no business of a debugger.
    options.slot_limit.is_none()
        && options.first_debug_label.is_none()
        && !names_blocks(func)
        // A function holds only so many different memory flags.
        && func.dfg.mem_flags.insert(plain_flags()).is_ok()
}

impl Duplicator {
    /// Passes each value that leaves its region through a slot. `blocks` gives each block that is to
    /// be copied, and any block that stands for its region.
    pub fn prepare(
        &mut self,
        func: &mut Function,
        target: Target,
        graph: &Graph,
        edges: &mut EdgeEditor,
        blocks: impl Iterator<Item = (Node, Node)>,
    ) {
        self.regions.clear();
        self.homes.clear();
        self.slots.clear();
        self.demoted.clear();
        self.renamed.clear();
        let end_of_entry = graph.terminator(Node::default());
        for (node, region) in blocks {
            if self.regions[node].is_some() {
                continue;
            }
            self.regions[node] = region.into();
            let block = graph.block(node);
            for &param in func.dfg.block_params(block) {
                self.homes[param] = region.into();
            }
            let mut next = func.layout.first_inst(block);
            while let Some(inst) = next {
                next = func.layout.next_inst(inst);
                // Constants and addresses need no slot: they can be made earlier. Anywhere but at
                // the end of a block, Cranelift would renumber it again and again.
                if func.dfg.inst_args(inst).is_empty() && !has_place(&func.dfg.insts[inst]) {
                    func.layout.remove_inst(inst);
                    func.layout.insert_inst(inst, end_of_entry);
                    continue;
                }
                for &result in func.dfg.inst_results(inst) {
                    self.homes[result] = region.into();
                }
            }
        }

        for node in graph.nodes() {
            let region = self.regions[node].expand();
            let passes_values =
                (graph.successors(node).iter()).any(|edge| graph.has_params(edge.node));
            let mut next = func.layout.first_inst(graph.block(node));
            while let Some(inst) = next {
                next = func.layout.next_inst(inst);
                let is_foreign = |value| {
                    self.homes[resolved(&func.dfg, value)]
                        .expand()
                        .is_some_and(|home| Some(home) != region)
                };
                let has_foreign = match func.dfg.insts[inst] {
                    InstructionData::UnaryImm { .. } | InstructionData::StackAddr { .. } => false,
                    ref data
                        if !passes_values && data.exception_table().is_none() || next.is_some() =>
                    {
                        func.dfg.inst_args(inst).iter().copied().any(is_foreign)
                    }
                    _ => func.dfg.inst_values(inst).any(is_foreign),
                };
                if has_foreign {
                    if next.is_none() {
                        edges.own(func, graph, node);
                    }
                    self.reload_operands(func, target, inst, region);
                }
            }
        }
        for &value in &self.demoted {
            let mut pos = FuncCursor::new(func);
            match pos.func.dfg.value_def(value) {
                ValueDef::Result(inst, _) => pos.goto_after_inst(inst),
                def => pos.goto_first_inst(def.unwrap_block()),
            }
            let address = pos
                .ins()
                .stack_addr(target.pointer, self.slots[value].unwrap(), 0);
            pos.ins().store(plain_flags(), value, address, 0);
        }
    }

    fn reload_operands(
        &mut self,
        func: &mut Function,
        target: Target,
        inst: Inst,
        region: Option<Node>,
    ) {
        let mut operands: SmallVec<[_; 8]> = func.dfg.inst_values(inst).collect();
        let mut pos = FuncCursor::new(func).at_inst(inst);
        for operand in &mut operands {
            let value = pos.func.dfg.resolve_aliases(*operand);
            if self.homes[value]
                .expand()
                .is_none_or(|home| Some(home) == region)
            {
                continue;
            }
            let ty = pos.func.dfg.value_type(value);
            if self.slots[value].is_none() {
                let data = StackSlotData::new(StackSlotKind::ExplicitSlot, ty.bytes(), 0);
                self.slots[value] = pos.func.create_sized_stack_slot(data).into();
                self.demoted.push(value);
            }
            let address = pos
                .ins()
                .stack_addr(target.pointer, self.slots[value].unwrap(), 0);
            *operand = pos.ins().load(ty, plain_flags(), address, 0);
        }
        let mut operands = operands.into_iter();
        func.dfg
            .map_inst_values(inst, |value| operands.next().unwrap_or(value));
    }

    /// Appends to `copy` all of `block` but its terminator, with `args` for its parameters.
    pub fn copy_body(&mut self, func: &mut Function, block: Block, args: &[Value], copy: Block) {
        for (&param, &arg) in func.dfg.block_params(block).iter().zip(args) {
            self.renamed[param] = arg.into();
        }
        let mut next = func.layout.first_inst(block);
        while let Some(inst) = next {
            next = func.layout.next_inst(inst);
            if next.is_none() {
                break;
            }
            let clone = func.dfg.clone_inst(inst);
            func.layout.append_inst(clone, copy);
            copy_srcloc(func, inst, clone);
            for index in 0..func.dfg.inst_args(clone).len() {
                let arg = self.new_name(func, func.dfg.inst_args(clone)[index]);
                func.dfg.inst_args_mut(clone)[index] = arg;
            }
            for (&old, &new) in func
                .dfg
                .inst_results(inst)
                .iter()
                .zip(func.dfg.inst_results(clone))
            {
                self.renamed[old] = new.into();
            }
        }
    }

    /// The target of an edge of `branch`, and its arguments in the latest copy.
    pub fn edge(
        &self,
        func: &Function,
        branch: Inst,
        position: usize,
    ) -> (Block, SmallVec<[Value; 8]>) {
        let (call, pool) = (destinations(func, branch)[position], &func.dfg.value_lists);
        let values = call.args(pool).filter_map(|arg| arg.as_value());
        (
            call.block(pool),
            values.map(|value| self.new_name(func, value)).collect(),
        )
    }

    pub fn new_name(&self, func: &Function, value: Value) -> Value {
        self.renamed[resolved(&func.dfg, value)]
            .expand()
            .unwrap_or(value)
    }
}

/// A block that is in no layout yet, with parameters like those of `block`.
pub fn block_like(func: &mut Function, block: Block) -> Block {
    let copy = func.dfg.make_block();
    for index in 0..func.dfg.num_block_params(block) {
        let ty = func.dfg.value_type(func.dfg.block_params(block)[index]);
        func.dfg.append_block_param(copy, ty);
    }
    copy
}
