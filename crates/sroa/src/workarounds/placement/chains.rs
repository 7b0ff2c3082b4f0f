//! Cranelift's optimiser computes a pure value only where an instruction with an effect needs it.
//! A store to a slot was such an instruction. Without it, a whole chain sinks to its last use, and
//! all its inputs stay live until there: a sum of the results of 24 calls takes 24 spill slots.
//!
//! ```text
//! v3 = call fn0()                 v3 = call fn0()
//! v4 = iadd v2, v3        =>      v4 = iadd v2, v3
//!                                 v8, v9 = uadd_overflow v4, v4   ; never used
//! v5 = call fn0()                 v5 = call fn0()
//! ```
//!
//! An instruction with two results keeps its place, so its operand is computed before it. Since
//! nothing uses the results, it takes no code. One walk follows the registers that sinking would
//! cost, and pins values where that is more than a few. Every version from 0.135 on needs this.

use crate::analysis::graph::Graph;
use crate::ir::memory::has_effects;
use crate::ir::walk::resolved;
use crate::workarounds::barriers::pin_after;
use alloc::vec::Vec;

use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{Function, Inst, InstructionData, Value};

/// How many registers sinking may cost, and how many across a call.
const TOLERATED: u32 = 8;
const TOLERATED_AT_CALLS: u32 = 3;

/// What a value stands for in registers, until an instruction takes that over by using it.
#[derive(Clone, Copy, Default)]
enum Weight {
    /// The walk has not defined it, so it is an alias, a parameter or the result of an effect.
    #[default]
    Unseen,
    Constant,
    /// It is computed from so many values, and nothing has used it yet.
    Inputs(u16),
}

#[derive(Default)]
pub struct Chains {
    weights: SecondaryMap<Value, Weight>,
    /// The registers that computing all unused values would free, and the values that may free any.
    excess: u32,
    heavy: Vec<(Inst, Value)>,
}

impl Chains {
    pub fn pin_values(&mut self, func: &mut Function, graph: &Graph) {
        self.weights.clear();
        self.weights.resize(func.dfg.num_values());
        self.excess = 0;
        self.heavy.clear();
        for node in graph.nodes() {
            let mut next = func.layout.first_inst(graph.block(node));
            while let Some(inst) = next {
                next = func.layout.next_inst(inst);
                let tolerated = self.visit(func, inst, next.is_none());
                if self.excess > tolerated {
                    self.catch_up(func);
                }
            }
        }
    }

    /// Gives the excess that is tolerated after `inst`.
    #[inline(always)]
    fn visit(&mut self, func: &Function, inst: Inst, is_last: bool) -> u32 {
        use InstructionData as Data;
        let dfg = &func.dfg;
        let (opcode, inputs) = match dfg.insts[inst] {
            Data::UnaryImm { .. } | Data::StackAddr { .. } => {
                self.weights[dfg.first_result(inst)] = Weight::Constant;
                return u32::MAX;
            }
            Data::Unary { opcode, arg } => (opcode, self.take(func, arg)),
            Data::Binary { opcode, args } | Data::IntCompare { opcode, args, .. } => {
                (opcode, self.take(func, args[0]) + self.take(func, args[1]))
            }
            ref data if self.excess == 0 && has_effects(data.opcode()) => return u32::MAX,
            ref data if is_last => {
                let mut inputs = 0;
                dfg.inst_values(inst)
                    .for_each(|arg| inputs += self.take(func, arg));
                (data.opcode(), inputs)
            }
            ref data => {
                let args = data.arguments(&dfg.value_lists).iter();
                (data.opcode(), args.map(|&arg| self.take(func, arg)).sum())
            }
        };
        if has_effects(opcode) {
            return if opcode.is_call() {
                TOLERATED_AT_CALLS
            } else {
                TOLERATED
            };
        }
        if let &[result] = dfg.inst_results(inst) {
            self.weights[result] = match inputs {
                0 => Weight::Constant,
                // The excess is never far past what is tolerated.
                _ => Weight::Inputs(inputs as u16),
            };
            if inputs > 1 {
                self.excess += inputs - 1;
                self.heavy.push((inst, result));
            }
        }
        2 * TOLERATED
    }

    /// The registers that an operand stands for. To any later use it stands for one.
    #[inline(always)]
    fn take(&mut self, func: &Function, mut value: Value) -> u32 {
        if let Weight::Unseen = self.weights[value] {
            value = resolved(&func.dfg, value);
        }
        match self.weights[value] {
            Weight::Constant => 0,
            Weight::Inputs(inputs @ 2..) => {
                self.weights[value] = Weight::Inputs(1);
                self.excess -= u32::from(inputs) - 1;
                inputs.into()
            }
            Weight::Unseen | Weight::Inputs(_) => 1,
        }
    }

    fn catch_up(&mut self, func: &mut Function) {
        for (inst, value) in self.heavy.drain(..) {
            if let Weight::Inputs(2..) =
                core::mem::replace(&mut self.weights[value], Weight::Inputs(1))
            {
                pin_after(func, inst, value);
            }
        }
        self.excess = 0;
    }
}
