//! Cranelift 0.135 to 0.139 drop a store of the value that was just loaded, though it may trap.
//!
//! That is how a runtime finds out whether a page can be written. A store to a slot between the two
//! kept Cranelift from seeing it:
//!
//! ```clif
//! v1 = load.i64 v0                 v1 = load.i64 v0
//! store v1, slot            =>     sequence_point
//! v2 = load.i64 slot               store v1, v0
//! store v2, v0
//! ```
//!
//! A fence before every store would keep `*p += 1` from being one instruction on x86-64. So the
//! stored value is computed from arbitrary numbers for its inputs. If algebra can make it the loaded
//! value, it is that number for any inputs. A match by chance only costs a fence.

use super::barriers::fence_before;
use super::sites::Sites;
use crate::analysis::graph::Graph;
use crate::ir::constant::{fold_binary, fold_inst, sign_extend};
use cranelift_codegen::ir::{Function, Inst, InstructionData, Opcode, Value, ValueDef, types};

/// How many instructions deep a value is computed.
const DEPTH: u32 = 5;

pub fn guard(func: &mut Function, graph: &Graph, sites: &Sites) {
    for &store in &sites.trapping_stores {
        if may_be_idempotent(func, graph, store) {
            fence_before(func, store);
        }
    }
}

pub fn may_be_idempotent(func: &Function, graph: &Graph, store: Inst) -> bool {
    let InstructionData::Store {
        opcode: Opcode::Store,
        args: [value, address],
        offset,
        ..
    } = func.dfg.insts[store]
    else {
        return false;
    };
    let samples = Samples { func, graph };
    let held = samples.memory(address, offset.into());
    samples.value(value, DEPTH, true) == sign_extend(held, func.dfg.value_type(value))
}

struct Samples<'a> {
    func: &'a Function,
    graph: &'a Graph,
}

impl Samples<'_> {
    fn memory(&self, address: Value, offset: i64) -> i64 {
        scramble(self.value(address, DEPTH, false).wrapping_add(offset))
    }

    /// Loads that are not followed to their addresses count as equal if their offsets are.
    fn value(&self, value: Value, depth: u32, follows_loads: bool) -> i64 {
        use InstructionData as Data;
        let dfg = &self.func.dfg;
        let (value, ty) = (dfg.resolve_aliases(value), dfg.value_type(value));
        let operand = |arg| {
            depth
                .checked_sub(1)
                .map(|depth| self.value(arg, depth, follows_loads))
        };
        let sample = match dfg.value_def(value) {
            ValueDef::Result(inst, _) => match dfg.insts[inst] {
                Data::Load { arg, offset, .. } if follows_loads => {
                    Some(self.memory(arg, offset.into()))
                }
                Data::Load { offset, .. } => Some(scramble(offset.into())),
                Data::StackAddr {
                    stack_slot, offset, ..
                } => Some(scramble(!i64::from(stack_slot.as_u32())).wrapping_add(offset.into())),
                Data::Unary {
                    opcode: Opcode::Fneg,
                    arg,
                } => operand(arg).map(|bits| !bits),
                Data::Unary {
                    opcode: Opcode::Uextend | Opcode::Sextend,
                    arg,
                } if ty.bits() > 64 => operand(arg),
                Data::Binary { opcode, args } if ty.bits() > 64 => (operand(args[0])
                    .zip(operand(args[1])))
                .and_then(|(x, y)| fold_binary(opcode, x, y, types::I64)),
                _ => fold_inst(dfg, inst, operand),
            },
            // A parameter that always gets one value is replaced by it.
            ValueDef::Param(block, index) => (self.graph.node(block))
                .and_then(|node| self.graph.predecessors(node).first())
                .and_then(|&edge| operand(self.graph.argument(edge, index)?)),
            ValueDef::Union(..) => None,
        };
        sign_extend(
            sample.unwrap_or_else(|| scramble(i64::from(value.as_u32()) << 32)),
            ty,
        )
    }
}

fn scramble(number: i64) -> i64 {
    let product = (number ^ 0x5851_f42d_4c95_7f2d).wrapping_mul(0x2545_f491_4f6c_dd1d);
    product ^ (product >> 29)
}
