//! Carries out the moves that were decided.

use super::events::{Object, is_parameter};
use crate::analysis::indices::Indexed;
use crate::analysis::uses::access::Kind;
use crate::analysis::uses::table::{Scanned, Uses};
use crate::ir::edit::redirect_operand;
use crate::ir::edit::{before, plus, replace_result};
use crate::ir::life::ended_slot;
use crate::ir::memory::{relocated, weaken_flags};
use crate::slots::relocate::point_at;
use alloc::vec::Vec;
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{Function, Inst, InstructionData, StackSlot, Value};

#[derive(Default)]
pub struct Moves {
    /// The object in which each slot now lives, and what is added to its offsets.
    homes: SecondaryMap<StackSlot, Option<(Object, i64)>>,
    /// The slots in the order in which they moved.
    pub guests: Vec<StackSlot>,
    /// The copies that have nothing left to do.
    pub idle: Vec<Inst>,
}

impl Moves {
    pub fn clear(&mut self) {
        self.homes.clear();
        self.guests.clear();
        self.idle.clear();
    }

    pub fn add(&mut self, guest: StackSlot, host: Object, delta: i64) {
        debug_assert!(self.homes[guest].is_none() && host != Object::Slot(guest));
        self.homes[guest] = Some((host, delta));
        self.guests.push(guest);
    }

    pub fn home(&self, slot: StackSlot) -> Option<Object> {
        self.homes[slot].map(|home| home.0)
    }

    pub fn apply(&mut self, func: &mut Function, input: Scanned) {
        // A host that moved on did so after its guests came.
        for &guest in self.guests.iter().rev() {
            if let Some((Object::Slot(host), delta)) = self.homes[guest]
                && let Some((home, more)) = self.homes[host]
            {
                self.homes[guest] = Some((home, delta + more));
            }
        }

        for &inst in &self.idle {
            if func.dfg.has_results(inst) {
                replace_result(func, inst, func.dfg.inst_args(inst)[0]);
            }
            func.layout.remove_inst(inst);
        }
        for &mark in &input.uses.life_ends {
            if ended_slot(&func.dfg.insts[mark]).is_some_and(|slot| self.homes[slot].is_some()) {
                func.layout.remove_inst(mark);
            }
        }
        for access in &input.uses.accesses {
            let moved = |slot| Some((slot, self.homes[slot]?));
            let Some((slot, (home, _))) = access.slot.expand().and_then(moved) else {
                continue;
            };
            if matches!(access.kind, Kind::Nothing | Kind::ReadBack | Kind::Escape)
                || func.layout.inst_block(access.inst).is_none()
            {
                continue;
            }
            if let Object::Pointer(_) = home {
                self.rebuild_addresses(func, input.uses, access.inst, slot);
            }
            weaken_flags(&mut func.dfg, access.inst, relocated);
        }
        for &(inst, _) in input.uses.pure() {
            self.retarget(func, input.uses, inst);
        }
    }

    /// Whether the addresses of `slot` are all derived from `base`, and not made at each access.
    fn is_replaced(func: &Function, uses: &Uses, slot: StackSlot, base: Value) -> bool {
        is_parameter(func, base) && !uses.slots[slot].is_tested
    }

    fn retarget(&self, func: &mut Function, uses: &Uses, inst: Inst) {
        let InstructionData::StackAddr {
            stack_slot, offset, ..
        } = func.dfg.insts[inst]
        else {
            return;
        };
        let offset = |delta| i64::from(offset) + delta;
        match self.homes[stack_slot] {
            Some((Object::Slot(host), delta)) => point_at(func, inst, host, offset(delta)),
            Some((Object::Pointer(base), delta))
                if Self::is_replaced(func, uses, stack_slot, base) =>
            {
                let address = plus(&mut before(func, inst), base, offset(delta));
                replace_result(func, inst, address);
                func.layout.remove_inst(inst);
            }
            _ => {}
        }
    }

    fn rebuild_addresses(&self, func: &mut Function, uses: &Uses, inst: Inst, slot: StackSlot) {
        for operand in 0..func.dfg.inst_args(inst).len() {
            let old = func.dfg.inst_args(inst)[operand];
            if uses.fact(func, old).slot() != Some(slot) {
                continue;
            }
            // An opaque address is that of a callee which does nothing with it.
            let (Some((Object::Pointer(base), delta)), Some(indexed)) =
                (self.homes[slot], Indexed::of(func, uses, old))
            else {
                continue;
            };
            if Self::is_replaced(func, uses, slot, base) {
                continue;
            }
            let start = plus(
                &mut before(func, inst),
                base,
                indexed.offset.wrapping_add(delta),
            );
            let address = indexed.add_to(&mut before(func, inst), start);
            let is_in_slot = |&result: &Value| uses.fact(func, result).slot() == Some(slot);
            let is_returned = func.dfg.inst_results(inst).iter().any(is_in_slot);
            redirect_operand(func, inst, operand, address, is_returned);
        }
    }
}
