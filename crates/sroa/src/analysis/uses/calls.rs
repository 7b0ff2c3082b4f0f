//! What the scan makes of calls.

use super::access::{Cause, Kind};
use super::callee::CallTarget;
use super::fact::Fact;
use super::scan::Scan;
use super::table::Fold;
use crate::callees::{PointerUse, Summary};
use crate::ir::libc::Known;
use crate::report::Reason;
use alloc::borrow::Cow;
use cranelift_codegen::ir::instructions::CallInfo;
use cranelift_codegen::ir::{ArgumentPurpose, DebugTag, FuncRef, Inst, Opcode, SigRef, Value};

impl<'a> Scan<'a> {
    pub fn call(&mut self, inst: Inst) {
        let dfg = &self.func.dfg;
        let data = &dfg.insts[inst];
        let (callee, signature, args) =
            match data.analyze_call(&dfg.value_lists, &dfg.exception_tables) {
                CallInfo::Direct(callee, args) | CallInfo::DirectWithSig(callee, _, args) => {
                    (Some(callee), dfg.ext_funcs[callee].signature, args)
                }
                CallInfo::Indirect(signature, args) => {
                    let target = self.operand(dfg.inst_args(inst)[0]);
                    self.escape(target, inst, Cause::Number);
                    (None, signature, args)
                }
                CallInfo::NotACall => return,
            };
        let mut known = callee.map_or(Known::Other, |callee| self.classify(callee));
        // A call that somebody watches must stay.
        if self.keep_mapped_slots(inst) {
            known = Known::Other;
        }
        if self.func.debug_tags.has(inst) {
            known = Known::Other;
            self.keep_tagged_slots(inst);
        }

        let first = self.uses.accesses.len();
        match (data.opcode(), known, args) {
            (Opcode::Call, Known::Copy | Known::Fill | Known::Compare, &[a, b, len]) => {
                self.memory_call(inst, known, [a, b], len);
            }
            _ => {
                self.uses.calls.unknown.push((self.node, inst));
                self.arguments(inst, signature, args);
            }
        }
        let borrows = first..self.uses.accesses.len();
        if !data.opcode().is_terminator() {
            return self.read_back(borrows);
        }
        let mut edges = self.graph.successors(self.node).iter();
        if edges.any(|edge| self.graph.predecessors(edge.node).len() > 1) {
            for access in &mut self.uses.accesses[borrows] {
                if let (Kind::NocaptureWrite, Some(slot)) = (access.kind, access.slot.expand()) {
                    let size = self.uses.slots[slot].size;
                    (access.kind, access.start, access.len) = (Kind::Escape, 0, size);
                    if self.uses.leads.crowded_calls.last() != Some(&self.node) {
                        self.uses.leads.crowded_calls.push(self.node);
                    }
                }
            }
        }
    }

    /// After a tail call there is no frame to lend.
    fn summary(&self, call: Inst) -> Option<Cow<'a, Summary>> {
        (!self.func.dfg.insts[call].opcode().is_return()).then_some(())?;
        let constant = |value| self.uses.fact(self.func, value).constant();
        CallTarget::of(self.func, call, constant)?.summary(self.func, self.setting)
    }

    /// Keeps the slots in the stack map of `safepoint`, and tells whether it has one.
    pub fn keep_mapped_slots(&mut self, safepoint: Inst) -> bool {
        let Some(entries) = self.func.dfg.user_stack_map_entries(safepoint) else {
            return false;
        };
        self.uses.calls.has_stack_maps = true;
        for entry in entries {
            self.keep(entry.slot, safepoint, Reason::StackMap);
        }
        true
    }

    fn classify(&mut self, callee: FuncRef) -> Known {
        *self.uses.known[callee].get_or_insert_with(|| self.setting.classify(self.func, callee))
    }

    pub fn keep_tagged_slots(&mut self, inst: Inst) {
        for tag in self.func.debug_tags.get(inst) {
            if let DebugTag::StackSlot(slot) = *tag {
                self.keep(slot, inst, Reason::DebugTag);
            }
        }
    }

    /// If the only way into this block is from a `try_call`, reads back what that call borrowed.
    pub fn read_back_after_try_call(&mut self) {
        if let [edge] = self.graph.predecessors(self.node) {
            let terminator = self.graph.terminator(edge.node);
            let accesses = self.uses.in_node(edge.node);
            let tail = self.uses.accesses[accesses.clone()].iter().rev();
            let count = tail.take_while(|access| access.inst == terminator).count();
            self.read_back(accesses.end - count..accesses.end);
        }
    }

    fn arguments(&mut self, inst: Inst, signature: SigRef, args: &[Value]) {
        let dfg = &self.func.dfg;
        let mut summary = None;
        for (index, &arg) in args.iter().enumerate() {
            let address = self.operand(arg);
            if address.slot().is_none() {
                continue;
            }
            if let ArgumentPurpose::StructArgument(size) =
                dfg.signatures[signature].params[index].purpose
            {
                if self.setting.target.copies_struct_arguments {
                    let reach = 0..size.into();
                    self.nocapture(inst, Kind::NocaptureRead, address, reach, Cause::Call);
                } else {
                    self.escape(address, inst, Cause::Call);
                }
                continue;
            }
            let summary = summary.get_or_insert_with(|| self.summary(inst));
            match summary.as_ref().and_then(|it| it.params.get(index)) {
                // Such a callee may still test the pointer, and no access keeps the slot's place.
                Some(PointerUse::Borrowed { reads, writes })
                    if reads.is_empty() && writes.is_empty() =>
                {
                    self.test_for_null(inst, address);
                }
                Some(PointerUse::Borrowed { reads, writes }) => {
                    self.nocapture(
                        inst,
                        Kind::NocaptureRead,
                        address,
                        reads.clone(),
                        Cause::Call,
                    );
                    self.nocapture(
                        inst,
                        Kind::NocaptureWrite,
                        address,
                        writes.clone(),
                        Cause::Call,
                    );
                }
                _ => self.escape(address, inst, Cause::Call),
            }
        }
    }

    fn memory_call(&mut self, inst: Inst, known: Known, args: [Value; 2], len_value: Value) {
        let (to, mut from) = (self.operand(args[0]), self.operand(args[1]));
        let len = self.operand(len_value);
        self.escape(len, inst, Cause::Number);
        if known == Known::Fill {
            self.escape(from, inst, Cause::Number);
            from = Fact::Unknown;
        }
        if let (&[result], Some(_)) = (self.func.dfg.inst_results(inst), to.slot())
            && known != Known::Compare
        {
            self.uses.facts[result] = to;
        }
        if to.slot().is_none() && from.slot().is_none() {
            return;
        }
        if let Some(slot) = to.slot().filter(|&slot| from.slot() == Some(slot)) {
            self.uses.slots[slot].copied_to_itself = true;
        }

        let write = if known == Known::Compare {
            Kind::NocaptureRead
        } else {
            Kind::NocaptureWrite
        };
        let sides = [(from, Kind::NocaptureRead), (to, write)];
        let Fact::Const(len) = len else {
            for (address, kind) in sides {
                self.uses
                    .leads
                    .unknowns
                    .extend(address.slot().map(|slot| (slot, len_value)));
                self.nocapture(inst, kind, address, 0..i64::MAX, Cause::Length);
            }
            return;
        };
        if len == 0 && known != Known::Compare {
            return self.uses.leads.folds.push(Fold::Nothing(inst));
        }
        let [from, to] = sides.map(|(address, kind)| {
            let fixed = self.fixed(inst, address, len);
            let reach = 0..if len < 0 { i64::MAX } else { len };
            if known == Known::Compare {
                self.nocapture(inst, kind, address, reach, Cause::Call);
                return None;
            }
            if fixed.is_none() {
                self.nocapture(inst, kind, address, reach, Cause::Offset);
            }
            fixed
        });
        if from.is_none() && to.is_none() {
            return;
        }
        let [from, to] = [from, to].map(|side| match side {
            Some((slot, bytes)) => (Some(slot), bytes),
            None => (None, 0..len as u32),
        });
        if known == Known::Fill {
            self.push(inst, Kind::Fill, to.0, to.1);
        } else {
            let link = self.uses.accesses.len() as u32;
            self.push(inst, Kind::CopyFrom, from.0, from.1);
            self.push(inst, Kind::CopyTo, to.0, to.1).link = link;
        }
    }
}
