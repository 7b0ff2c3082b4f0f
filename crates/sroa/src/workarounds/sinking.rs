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
//! nothing uses the results, it takes no code. One sweep follows the registers that sinking would
//! cost, and pins values where that is more than a few. Every version from 0.135 on needs this.

use crate::analysis::graph::Graph;
use crate::ir::memory::has_effects;
use alloc::vec::Vec;
use core::ops::Range;
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{Function, Inst, InstBuilder, MemFlagsData, Value};
use cranelift_codegen::packed_option::PackedOption;

/// How many registers sinking may cost, and how many across a call.
const TOLERATED: u32 = 5;
const TOLERATED_AT_CALLS: u32 = 2;

#[derive(Clone, Copy, Default)]
struct State {
    /// The uses that the sweep has not come to.
    uses_left: u32,
    /// The instruction, if it is pure and nothing has needed it yet.
    pending: PackedOption<Inst>,
    is_constant: bool,
    /// It has several pure users. The first to be computed leaves it live for the others.
    is_shared: bool,
    /// The values that are live only because this one is still to be computed.
    held: u32,
    /// The latest pure user, which keeps this value live until it is computed.
    holder: PackedOption<Value>,
}

impl State {
    /// The registers that computing the value now would free.
    fn excess(self) -> u32 {
        self.held.saturating_sub(1)
    }
}

#[derive(Default)]
pub struct Sinking {
    states: SecondaryMap<Value, State>,
    /// Each reachable instruction, and where its operands end.
    insts: Vec<(Inst, u32)>,
    operands: Vec<Value>,
    /// The sum over all values.
    excess: u32,
    /// The pure values since the last pins.
    deferred: Vec<Value>,
    stack: Vec<Value>,
}

impl Sinking {
    pub fn pin_values(&mut self, func: &mut Function, graph: &Graph) {
        self.list_operands(func, graph);
        self.excess = 0;
        self.deferred.clear();
        let mut start = 0;
        for index in 0..self.insts.len() {
            let (inst, end) = self.insts[index];
            let operands = start..end as usize;
            start = operands.end;
            let opcode = func.dfg.insts[inst].opcode();
            if let (&[result], false) = (func.dfg.inst_results(inst), has_effects(opcode)) {
                self.defer(inst, result, operands);
            } else {
                for place in operands.clone() {
                    self.force(func, self.operands[place]);
                }
                for place in operands {
                    self.count_use(self.operands[place]);
                }
            }
            if self.excess
                > if opcode.is_call() {
                    TOLERATED_AT_CALLS
                } else {
                    TOLERATED
                }
            {
                self.catch_up(func);
            }
        }
    }

    fn defer(&mut self, inst: Inst, result: Value, operands: Range<usize>) {
        let mut is_constant = true;
        self.states[result].pending = inst.into();
        for place in operands {
            let state = &mut self.states[self.operands[place]];
            is_constant &= state.is_constant;
            state.is_shared |= state.holder.expand().is_some_and(|other| other != result);
            state.holder = result.into();
            self.count_use(self.operands[place]);
        }
        self.states[result].is_constant = is_constant;
        self.deferred.extend((!is_constant).then_some(result));
    }

    /// Pins, in their order, the pending values for whose sake others are live.
    fn catch_up(&mut self, func: &mut Function) {
        for place in 0..self.deferred.len() {
            let value = self.deferred[place];
            let State {
                pending,
                uses_left: 1..,
                ..
            } = self.states[value]
            else {
                continue;
            };
            let Some(inst) = pending.expand() else {
                continue;
            };
            let is_spent = |&arg: &Value| {
                let state = self.states[func.dfg.resolve_aliases(arg)];
                state.uses_left == 0 && !state.is_constant
            };
            if func.dfg.inst_args(inst).iter().any(is_spent) {
                pin(func, inst, value);
                self.force(func, value);
            }
        }
        self.deferred.clear();
    }

    fn list_operands(&mut self, func: &Function, graph: &Graph) {
        self.states.clear();
        self.states.resize(func.dfg.num_values());
        self.insts.clear();
        self.operands.clear();
        for node in graph.nodes() {
            for inst in func.layout.block_insts(graph.block(node)) {
                let mut note = |value| {
                    let value = func.dfg.resolve_aliases(value);
                    self.states[value].uses_left += 1;
                    self.operands.push(value);
                };
                if inst == graph.terminator(node) {
                    func.dfg.inst_values(inst).for_each(note);
                } else {
                    func.dfg.inst_args(inst).iter().for_each(|&arg| note(arg));
                }
                self.insts.push((inst, self.operands.len() as u32));
            }
        }
    }

    /// After its last use, what `value` takes is charged to whatever pending value still needs it.
    fn count_use(&mut self, value: Value) {
        self.states[value].uses_left -= 1;
        let state = self.states[value];
        if state.uses_left > 0 || state.is_constant {
            return;
        }
        let taken = if state.pending.is_some() {
            state.held + u32::from(state.is_shared)
        } else {
            1
        };
        self.set_held(value, 0);
        // A holder comes after what it holds, so this ends. Shortcuts keep long chains linear.
        let mut next = state.holder.expand();
        while let Some(holder) = next.filter(|&holder| self.states[holder].pending.is_some()) {
            if self.states[holder].uses_left > 0 {
                return self.set_held(holder, self.states[holder].held + taken);
            }
            next = self.states[holder].holder.expand();
            if let Some(beyond) = next.and_then(|next| {
                Some(self.states[next])
                    .filter(|it| it.uses_left == 0)?
                    .holder
                    .expand()
            }) {
                self.states[holder].holder = beyond.into();
            }
        }
    }

    fn set_held(&mut self, value: Value, held: u32) {
        let state = &mut self.states[value];
        let before = state.excess();
        state.held = held;
        self.excess = self.excess - before + state.excess();
    }

    /// Marks `value` as computed, with all that it is computed from. That is once for each value.
    fn force(&mut self, func: &Function, value: Value) {
        if self.states[value].pending.is_none() {
            return;
        }
        self.stack.push(value);
        while let Some(value) = self.stack.pop() {
            if let Some(inst) = self.states[value].pending.take() {
                self.set_held(value, 0);
                let args = func.dfg.inst_args(inst).iter();
                self.stack
                    .extend(args.map(|&arg| func.dfg.resolve_aliases(arg)));
            }
        }
    }
}

/// Makes Cranelift compute `value` right after `inst`, which defines it.
fn pin(func: &mut Function, inst: Inst, mut value: Value) {
    let mut pos = FuncCursor::new(func).after_inst(inst);
    pos.use_srcloc(inst);
    let ty = pos.func.dfg.value_type(value);
    if ty.is_dynamic_vector() {
        return;
    } else if ty.is_vector() {
        value = pos.ins().vany_true(value);
    } else if ty.is_float() {
        value = pos.ins().bitcast(ty.as_int(), MemFlagsData::new(), value);
    }
    pos.ins().uadd_overflow(value, value);
}
