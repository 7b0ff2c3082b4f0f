//! A value that is computed before a call and again after it becomes one, which the call spills. While
//! its operand came from a slot, the two were apart.
//!
//! ```text
//! v2 = rotl v0, v1                v2 = rotl v0, v1
//! call fn0(v2)             =>     call fn0(v2)
//! v3 = rotl v0, v1                v4 = bitcast.i64 v0   ; takes no code
//!                                 v3 = rotl v4, v1
//! ```
//!
//! A few are let through, for the registers that a call saves. All versions need this.

use super::cost::{WORTH_A_SPILL, pure_result};
use crate::analysis::dominators::Dominators;
use crate::analysis::graph::{Graph, Node};
use crate::ir::constant::literal;
use crate::ir::walk::resolved;
use crate::workarounds::barriers::hide_operand_as;
use cranelift_codegen::FxHashMap;
use cranelift_codegen::ir::{Function, InstructionData, Opcode, Value};

const TOLERATED: u32 = 2;

/// An operation, the operand that can be hidden, and the other operand or its constant.
type Key = (Opcode, Value, Result<i64, Value>);

#[derive(Clone, Copy)]
struct Seen {
    node: Node,
    /// How many calls came before it, and how often it had been hidden then.
    calls: u32,
    disguise: u32,
}

#[derive(Default)]
pub struct Repeats(FxHashMap<Key, Seen>);

impl Repeats {
    pub fn keep_apart(&mut self, func: &mut Function, graph: &Graph, dominators: &Dominators) {
        // Clearing a table takes as long as it is large.
        self.0.clear();
        self.0.shrink_to(func.dfg.num_insts());
        let (mut calls, mut merged) = (0, 0);
        for node in graph.nodes() {
            let mut next = func.layout.first_inst(graph.block(node));
            while let Some(inst) = next {
                next = func.layout.next_inst(inst);
                let dfg = &func.dfg;
                let (opcode, args) = match dfg.insts[inst] {
                    InstructionData::Unary { opcode, arg } => (opcode, [arg; 2]),
                    InstructionData::Binary { opcode, args } => (opcode, args),
                    ref data => {
                        calls += u32::from(data.opcode().is_call());
                        continue;
                    }
                };
                if !matches!(pure_result(dfg, inst), Some((_, 1..WORTH_A_SPILL))) {
                    continue;
                }
                let index = usize::from(literal(dfg, args[0]).is_some());
                let [own, other] = [index, 1 - index].map(|it| resolved(dfg, args[it]));
                if index == 1 && literal(dfg, own).is_some() {
                    continue;
                }
                let key = (opcode, own, literal(dfg, other).ok_or(other));
                let seen = self.0.entry(key).or_insert(Seen {
                    node,
                    calls,
                    disguise: 0,
                });
                if seen.calls != calls && dominators.dominates(seen.node, node) {
                    merged += 1;
                    seen.disguise += u32::from(merged > TOLERATED);
                } else if seen.disguise == 0 {
                    seen.node = node;
                }
                seen.calls = calls;
                hide_operand_as(
                    func,
                    inst,
                    index.min(func.dfg.inst_args(inst).len() - 1),
                    seen.disguise,
                );
            }
        }
    }
}
