//! Removes dead code, and the additions that an access can do by itself.
//!
//! ```text
//! v1 = iconst.i64 8
//! v2 = iadd v0, v1
//! v3 = load.i32 v2          =>      v3 = load.i32 v0+8
//! v4 = ineg v3                      return v3
//! return v3
//! ```
//!
//! Cranelift's optimiser takes as long over a dead value as over a live one, and keeps dead
//! parameters. It also gets its operands with no aliases.
//!
//! The walk goes backwards, so it meets all uses of a value before its definition, except for those
//! on back edges. A worklist catches up with these, and takes each value once.

use super::context::Context;
use crate::analysis::cache::Changed;
use crate::analysis::graph::{Graph, Node};
use crate::ir::constant::literal;
use crate::ir::edges::contexts;
use crate::ir::edit::resolve_operands;
use crate::ir::life::ended_slot;
use crate::ir::memory::{has_effects, is_removable, is_volatile};
use crate::ir::walk::resolved;
use alloc::vec::Vec;
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::immediates::Offset32;
use cranelift_codegen::ir::{
    DataFlowGraph, Function, Inst, InstructionData, MemFlags, Opcode, Type, Value,
};

/// Every backend takes an offset below this.
const NEAR: i64 = 1 << 15;
/// How many additions one access takes over.
const DEPTH: u32 = 4;

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Need {
    #[default]
    Unused,
    /// Only dead code uses it.
    Idle,
    Live,
}

#[derive(Default)]
pub struct Dce {
    needs: SecondaryMap<Value, Need>,
    /// What was dead when the walk met it.
    suspects: Vec<(Inst, Value)>,
    worklist: Vec<Value>,
    pointer: Type,
    keeps_loads: bool,
    is_changed: bool,
}

impl Dce {
    /// The `orphans` have just lost a use.
    pub fn run(&mut self, cx: &mut Context, orphans: &[Value]) -> Changed {
        self.pointer = cx.setting.target.pointer;
        self.keeps_loads = cx.keeps_loads();
        let func = &mut *cx.func;
        let graph = cx.cache.graph(func);
        cx.edges.begin(func, graph);
        self.is_changed = false;
        self.needs.clear();
        self.needs.resize(func.dfg.num_values());
        for &value in orphans {
            self.needs[resolved(&func.dfg, value)] = Need::Idle;
        }
        for node in graph.nodes().rev() {
            self.pass_arguments(&func.dfg, graph, node);
            let mut next = Some(graph.terminator(node));
            while let Some(inst) = next {
                next = func.layout.prev_inst(inst);
                self.visit(func, inst);
            }
            if graph.has_params(node) && graph.is_header(node) {
                self.catch_up(&func.dfg, graph, node);
            }
        }
        for (inst, result) in self.suspects.drain(..) {
            if self.needs[result] != Need::Live {
                func.layout.remove_inst(inst);
                self.is_changed = true;
            }
        }
        let is_live = |param| self.needs[param] == Need::Live;
        self.is_changed |= cx.edges.retain_params(func, graph, is_live);
        Changed::Instructions.when(self.is_changed)
    }

    #[inline]
    fn demand(&mut self, value: Value, need: Need) {
        let own = &mut self.needs[value];
        *own = need.max(*own);
    }

    #[inline]
    fn pass_arguments(&mut self, dfg: &DataFlowGraph, graph: &Graph, node: Node) {
        for &edge in graph.successors(node) {
            if !graph.has_params(edge.node) {
                continue;
            }
            let params = dfg.block_params(graph.block(edge.node));
            for (arg, &param) in graph.passed(edge).iter().zip(params) {
                if let Some(arg) = arg.expand() {
                    self.demand(resolved(dfg, arg), self.needs[param].max(Need::Idle));
                }
            }
        }
    }

    #[inline(always)]
    fn visit(&mut self, func: &mut Function, inst: Inst) {
        use InstructionData as Data;
        let dfg = &mut func.stencil.dfg;
        match dfg.insts[inst] {
            Data::Jump { .. } => {}
            Data::UnaryImm { .. } => drop(self.need_of(dfg, inst)),
            Data::NullAry {
                opcode: Opcode::Nop,
            } => {
                func.layout.remove_inst(inst);
                self.is_changed = true;
            }
            Data::StackAddr { stack_slot, .. } => {
                let is_mark = ended_slot(&dfg.insts[inst]).is_some();
                if !is_mark || func.stencil.sized_stack_slots[stack_slot].size == 0 {
                    self.need_of(dfg, inst);
                }
            }
            Data::Load {
                opcode,
                arg,
                flags,
                offset,
            } => {
                let result = dfg.first_result(inst);
                let mut need = Need::Live;
                // A load that never had a use is there for a reason of its own.
                if self.needs[result] == Need::Idle
                    && is_removable(dfg.mem_flags[flags])
                    && !self.keeps_loads
                {
                    self.suspects.push((inst, result));
                    need = Need::Idle;
                }
                let (arg, offset) = self.address(dfg, arg, offset, flags);
                dfg.insts[inst] = Data::Load {
                    opcode,
                    arg,
                    flags,
                    offset,
                };
                self.demand(arg, need);
            }
            Data::Store {
                opcode,
                args,
                flags,
                offset,
            } => {
                let (address, offset) = self.address(dfg, args[1], offset, flags);
                let args = [resolved(dfg, args[0]), address];
                dfg.insts[inst] = Data::Store {
                    opcode,
                    args,
                    flags,
                    offset,
                };
                (self.needs[args[0]], self.needs[address]) = (Need::Live, Need::Live);
            }
            Data::Brif { .. } => self.operands(dfg, inst, Need::Live),
            Data::IntCompare { .. } => {
                let need = self.need_of(dfg, inst);
                self.operands(dfg, inst, need);
            }
            Data::TryCall { exception, .. } | Data::TryCallIndirect { exception, .. } => {
                for context in contexts(dfg, exception) {
                    self.demand(dfg.resolve_aliases(context), Need::Live);
                }
                self.operands(dfg, inst, Need::Live);
            }
            ref data => {
                let need = match has_effects(data.opcode()) {
                    true => Need::Live,
                    false => self.need_of(dfg, inst),
                };
                self.operands(dfg, inst, need);
            }
        }
    }

    /// What an instruction with no effect makes of its operands.
    #[inline(always)]
    fn need_of(&mut self, dfg: &DataFlowGraph, inst: Inst) -> Need {
        match *dfg.inst_results(inst) {
            [result] if self.needs[result] != Need::Live => {
                self.suspects.push((inst, result));
                Need::Idle
            }
            _ => Need::Live,
        }
    }

    #[inline(always)]
    fn operands(&mut self, dfg: &mut DataFlowGraph, inst: Inst, need: Need) {
        resolve_operands(dfg, inst, |arg| self.demand(arg, need));
    }

    /// Gives what a load or store is to have for its address and its offset.
    #[inline(always)]
    fn address(
        &mut self,
        dfg: &DataFlowGraph,
        mut base: Value,
        mut offset: Offset32,
        flags: MemFlags,
    ) -> (Value, Offset32) {
        base = resolved(dfg, base);
        for _ in 0..DEPTH {
            if let Some(add) = dfg.value_def(base).inst()
                && let InstructionData::Binary {
                    opcode: Opcode::Iadd,
                    args,
                } = dfg.insts[add]
                && let Some(delta @ 0..NEAR) = literal(dfg, args[1])
                && let sum @ 0..NEAR = i64::from(offset) + delta
                && dfg.value_type(base) == self.pointer
                && !is_volatile(dfg.mem_flags[flags])
            {
                (base, offset) = (resolved(dfg, args[0]), (sum as i32).into());
                self.is_changed = true;
            } else {
                break;
            }
        }
        (base, offset)
    }

    /// The parameters of `node` have met all their uses, and its back edges were passed too early.
    fn catch_up(&mut self, dfg: &DataFlowGraph, graph: &Graph, node: Node) {
        let back_edges = graph.entries_and_back_edges(node).1;
        for (index, &param) in dfg.block_params(graph.block(node)).iter().enumerate() {
            if self.needs[param] == Need::Live {
                let args = back_edges.iter().map(|&edge| graph.argument(edge, index));
                self.worklist.extend(args.flatten());
            }
        }
        while let Some(value) = self.worklist.pop() {
            let value = dfg.resolve_aliases(value);
            if core::mem::replace(&mut self.needs[value], Need::Live) != Need::Live {
                graph.push_sources(dfg, value, &mut self.worklist);
            }
        }
    }
}
