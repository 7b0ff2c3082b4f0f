//! What the scan makes of loads and stores.

use super::access::{Access, Cause, Kind, NO_ACCESS};
use super::fact::{Fact, Role};
use super::scan::Scan;
use crate::ir::memory::{is_volatile, memory_type};
use crate::report::Reason;
use core::ops::Range;
use cranelift_codegen::ir::{Inst, MemFlags, Opcode, StackSlot, Value};

impl Scan<'_> {
    #[inline]
    pub fn load(
        &mut self,
        inst: Inst,
        opcode: Opcode,
        address: Value,
        flags: MemFlags,
        offset: i64,
    ) {
        let (address, result) = (self.operand(address), self.func.dfg.first_result(inst));
        let mut access = NO_ACCESS;
        if let Some(slot) = address.slot() {
            self.uses.slots[slot].has_promises |= self.func.dfg.mem_flags[flags].readonly();
            let address = address.plus(offset, self.setting.target.pointer);
            let index = self.uses.accesses.len() as u32;
            let is_fixed = self
                .typed(inst, Kind::Load, address, opcode, result, flags)
                .is_some();
            if is_fixed {
                access = index;
            }
        }
        let role = Role::Unused;
        self.uses.facts[result] = Fact::Loaded { access, role };
    }

    #[inline]
    pub fn store(
        &mut self,
        inst: Inst,
        opcode: Opcode,
        [data, address]: [Value; 2],
        flags: MemFlags,
        offset: i64,
    ) {
        let plain = opcode == Opcode::Store && !is_volatile(self.func.dfg.mem_flags[flags]);
        let value = self.uses.resolve(self.func, data);
        let data = self.used(value, if plain { Role::Moved } else { Role::Computed });
        let mut address = self.operand(address);
        if address.slot().is_some() {
            address = address.plus(offset, self.setting.target.pointer);
        }
        let link = match data {
            Fact::Loaded { access, .. }
                if plain && self.uses.load_of(value).is_some_and(|load| load.is_plain) =>
            {
                access
            }
            _ => NO_ACCESS,
        };
        let escape = self.uses.accesses.len();
        self.escape(data, inst, Cause::Stored);
        if address.slot().is_none() {
            if link != NO_ACCESS {
                let ty = self.func.dfg.value_type(value);
                let order = self.func.dfg.mem_flags[flags].endianness(self.setting.target.order);
                let access = self.push(inst, Kind::Store, None, 0..ty.bytes());
                (access.ty, access.order, access.link) = (ty, order, link);
                (access.value, access.is_plain) = (value, true);
            }
        } else if let Some(access) = self.typed(inst, Kind::Store, address, opcode, value, flags) {
            access.link = link;
            let slot = access.slot.unwrap();
            if let Some(load) = self.uses.accesses.get(link as usize) {
                self.uses.moves.push((load.slot.unwrap(), slot));
            }
            if data.slot().is_some() {
                self.uses.accesses[escape].link = escape as u32 + 1;
            }
        }
    }

    /// Records a load or store of a slot, and gives the access if its offset is fixed.
    #[inline(always)]
    fn typed(
        &mut self,
        inst: Inst,
        kind: Kind,
        address: Fact,
        opcode: Opcode,
        value: Value,
        flags: MemFlags,
    ) -> Option<&mut Access> {
        let ty = self.func.dfg.value_type(value);
        let target = self.setting.target;
        let flags = self.func.dfg.mem_flags[flags];
        if flags.aligned() && ty.bytes() > target.pointer.bytes() {
            let slot = self.func.sized_stack_slots.get(address.slot()?);
            if slot.is_some_and(|slot| u32::from(slot.align_shift) < ty.bytes().ilog2()) {
                self.uses.slots[address.slot()?].is_overaligned = true;
            }
        }
        if is_volatile(flags) {
            self.keep(address.slot()?, inst, Reason::Volatile);
            return None;
        }
        let order = flags.endianness(target.order);
        let Some(ty) = memory_type(opcode, ty).filter(|&ty| target.can_split(ty, order)) else {
            self.keep(address.slot()?, inst, Reason::UnsupportedType);
            return None;
        };
        let len = i64::from(ty.bytes());
        if let Fact::Within(..) = address {
            let kind = if kind == Kind::Load {
                Kind::NocaptureRead
            } else {
                Kind::NocaptureWrite
            };
            let first = self.uses.accesses.len();
            self.nocapture(inst, kind, address, 0..len, Cause::Offset);
            self.read_back(first..self.uses.accesses.len());
            return None;
        }
        let (slot, bytes) = self.fixed(inst, address, len)?;
        let access = self.push(inst, kind, Some(slot), bytes);
        (access.ty, access.order, access.value) = (ty, order, value);
        access.is_plain = matches!(opcode, Opcode::Load | Opcode::Store);
        Some(access)
    }

    /// The `len` bytes at `address`, if it is fixed and they are in bounds.
    #[inline]
    pub fn fixed(
        &mut self,
        inst: Inst,
        address: Fact,
        len: i64,
    ) -> Option<(StackSlot, Range<u32>)> {
        let Fact::Exact(slot, offset) = address else {
            return None;
        };
        let size = i64::from(self.uses.slots[slot].size);
        if offset < 0 || len < 0 || len > size - offset {
            self.uses.overrun.get_or_insert(inst);
            self.keep(slot, inst, Reason::OutOfBounds);
            return None;
        }
        Some((slot, offset as u32..(offset + len) as u32))
    }

    /// Records that `inst` may touch the bytes at `reach` from `address`.
    pub fn nocapture(
        &mut self,
        inst: Inst,
        kind: Kind,
        address: Fact,
        reach: Range<i64>,
        cause: Cause,
    ) {
        let Some(slot) = address.slot().filter(|_| !reach.is_empty()) else {
            return;
        };
        let size = i64::from(self.uses.slots[slot].size);
        let (low, high) = address.bounds();
        let start = if low == i64::MIN {
            0
        } else {
            low.saturating_add(reach.start)
        };
        let end = if high == i64::MAX {
            size
        } else {
            high.saturating_add(reach.end)
        };
        let bytes = start.clamp(0, size) as u32..end.clamp(0, size) as u32;
        if bytes.is_empty() {
            self.keep(slot, inst, Reason::OutOfBounds);
        } else {
            self.push(inst, kind, Some(slot), bytes).cause = cause;
        }
    }

    /// Follows each `NocaptureWrite` among these accesses with a `ReadBack`.
    pub fn read_back(&mut self, accesses: Range<usize>) {
        for index in accesses {
            let access = self.uses.accesses[index];
            if access.kind == Kind::NocaptureWrite {
                self.uses.accesses.push(Access {
                    kind: Kind::ReadBack,
                    node: self.node,
                    ..access
                });
            }
        }
    }
}
