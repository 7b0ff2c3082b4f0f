//! Loads, stores and atomic operations.

use super::arithmetic::{binary, tracked_binary};
use super::code::Memory;
use super::state::Machine;
use super::value::{Cell, Val, mask, mix};
use super::world::{Access, Fault, Stop, World};
use cranelift_codegen::ir::{
    ArgumentPurpose, AtomicRmwOp, Endianness, Function, GlobalValueData, Opcode, TrapCode,
};

impl Machine<'_> {
    /// An access without flags through `pointer`, which is the operand at `index`.
    pub(super) fn locate(
        &mut self,
        pointer: &Val,
        index: usize,
        offset: i64,
        len: usize,
    ) -> Result<Access, Fault> {
        let stack = &self.stack;
        let base = pointer.bits as u64;
        let address = stack.layout.wrap(base.wrapping_add_signed(offset));
        self.culprit = pointer.origin;
        let owner = match pointer.unknown {
            0 if !stack.is_in_region(address) => None,
            0 if stack.tracks => return Err(Fault::BadAddress),
            0 => Some(stack.owner(address).ok_or(Fault::BadAddress)?),
            _ => Some(stack.pointee(pointer).ok_or(Fault::Unknown(index))?.0),
        };
        if let Some(owner) = owner {
            let object = &stack.objects[owner];
            if !object.is_live {
                return Err(Fault::Dangling);
            }
            if stack.owner(address) != Some(owner) || !stack.has_space(address, len as u64) {
                let start = object.offset(address);
                return Err(Fault::OutOfBounds {
                    slot: object.name(),
                    size: object.size,
                    bytes: start..start.saturating_add_unsigned(len as u64),
                });
            }
        } else if (address.checked_add(len as u64)).is_none_or(|end| stack.layout.wrap(end) != end)
        {
            return Err(Fault::BadAddress);
        }
        Ok(Access {
            site: self.site,
            address,
            len,
            is_write: false,
            flags: None,
            region: None,
            origin: pointer.origin,
            is_float: false,
        })
    }

    /// The access of a load or store, if it keeps the promise of alignment.
    fn locate_operand(&mut self, memory: &Memory) -> Result<Access, Fault> {
        let (pointer, len) = (*self.get(memory.base), memory.stored.bytes() as usize);
        let mut access = self.locate(&pointer, memory.operand.into(), memory.offset.into(), len)?;
        if (memory.flags.aligned() || memory.is_atomic) && !self.is_aligned(&access) {
            return Err(Fault::Misaligned);
        }
        (access.flags, access.region) = (Some(memory.flags), memory.region);
        access.is_float = memory.register.is_float();
        Ok(access)
    }

    fn is_aligned(&mut self, access: &Access) -> bool {
        let len = access.len as u64;
        let Some(object) = self
            .stack
            .owner(access.address)
            .map(|i| &self.stack.objects[i])
        else {
            return access.address.is_multiple_of(len);
        };
        if u64::from(object.align) >= len {
            return access.address.is_multiple_of(len);
        }
        self.trusts_frame |= self.stack.tracks;
        let offset = object.slot.map_or(0, |(function, slot)| {
            self.program.code(function).slots[slot].offset
        });
        self.trusts_frame
            && offset
                .wrapping_add_signed(object.offset(access.address))
                .is_multiple_of(len)
    }

    pub(super) fn read(
        &mut self,
        world: &mut impl World,
        access: &Access,
        cells: &mut [Cell],
    ) -> Result<(), Stop> {
        self.claim(access)?;
        world.admit(access)?;
        if !self.stack.is_in_region(access.address) {
            return world.read(access, cells);
        }
        let source = self.stack.cells(access.address, access.len);
        cells.copy_from_slice(source.ok_or(Stop::Limit)?);
        Ok(())
    }

    pub(super) fn write(
        &mut self,
        world: &mut impl World,
        mut access: Access,
        cells: &[Cell],
    ) -> Result<(), Stop> {
        access.is_write = true;
        self.claim(&access)?;
        world.admit(&access)?;
        if self.stack.is_in_region(access.address) {
            return self.stack.write(access.address, cells).ok_or(Stop::Limit);
        }
        self.stack.writes.push((access.address, access.len as u32));
        world.write(&access, cells)
    }

    /// As [`Self::locate_operand`], and other threads have their turn before an atomic access.
    fn begin(&mut self, world: &mut impl World, memory: &Memory) -> Result<Access, Stop> {
        let access = self.locate_operand(memory)?;
        if memory.is_atomic && !self.stack.is_in_region(access.address) {
            world.synchronize(&mut self.stack, self.site)?;
        }
        Ok(access)
    }

    /// Between two fences, Cranelift takes accesses in different alias regions for unrelated. That shows
    /// once a byte is accessed in its first region again.
    fn claim(&mut self, access: &Access) -> Result<(), Fault> {
        let Some(region) = access.region else {
            return Ok(());
        };
        for byte in (access.address..).take(access.len) {
            let claim = self.regions.entry(byte).or_insert((region, false, false));
            let (first, is_written, is_mixed) = claim;
            *is_written |= access.is_write;
            *is_mixed |= *first != region && *is_written;
            if *first == region && *is_mixed {
                return Err(Fault::MixedRegions);
            }
        }
        Ok(())
    }

    pub(super) fn forget_regions(&mut self) {
        if !self.regions.is_empty() {
            self.regions.clear();
        }
    }

    pub(super) fn load(&mut self, world: &mut impl World, memory: &Memory) -> Result<Val, Stop> {
        let access = self.begin(world, memory)?;
        let cells = &mut [Cell::UNKNOWN; 16][..access.len];
        self.read(world, &access, cells)?;
        if memory.flags.readonly() {
            let load = (self.site, access.address, access.len as u32);
            let mut recent = self.readonly[self.frame.readonly..].iter().rev().take(8);
            if recent.all(|&other| other != load) {
                self.readonly.push(load);
            }
        }
        let mut value = self.value_of(cells, &access);
        if memory.is_big_endian {
            value = value.swap_bytes(memory.stored.lane_type().bytes() as usize);
        }
        Ok(match memory.stored == memory.register {
            true => value,
            false => widen(&value, memory),
        })
    }

    #[inline]
    fn value_of(&self, cells: &[Cell], access: &Access) -> Val {
        let mut value = Val::gather(cells);
        if value.unknown != 0 && !self.stack.tracks {
            let noise = |index| mix(self.noise ^ access.address.wrapping_add(index)) as u8;
            let noise = u128::from_le_bytes(std::array::from_fn(|index| noise(index as u64)));
            value = Val::known(value.bits & !value.unknown | noise & value.unknown);
        }
        value
    }

    pub(super) fn store(
        &mut self,
        world: &mut impl World,
        memory: &Memory,
        value: Val,
    ) -> Result<(), Stop> {
        let access = self.begin(world, memory)?;
        self.put(world, memory, access, value)
    }

    fn put(
        &mut self,
        world: &mut impl World,
        memory: &Memory,
        access: Access,
        mut value: Val,
    ) -> Result<(), Stop> {
        if memory.is_big_endian {
            value = value.swap_bytes(memory.stored.lane_type().bytes() as usize);
        }
        let cells = &mut [Cell::UNKNOWN; 16][..access.len];
        value.scatter(cells);
        self.write(world, access, cells)
    }

    /// Gives the old value.
    pub(super) fn modify(
        &mut self,
        world: &mut impl World,
        memory: &Memory,
        op: AtomicRmwOp,
        operand: Val,
    ) -> Result<Val, Stop> {
        let (old, bits) = (self.load(world, memory)?, memory.stored.bits());
        let opcode = match op {
            AtomicRmwOp::Xchg => None,
            AtomicRmwOp::Add => Some(Opcode::Iadd),
            AtomicRmwOp::Sub => Some(Opcode::Isub),
            AtomicRmwOp::And | AtomicRmwOp::Nand => Some(Opcode::Band),
            AtomicRmwOp::Or => Some(Opcode::Bor),
            AtomicRmwOp::Xor => Some(Opcode::Bxor),
            AtomicRmwOp::Umin => Some(Opcode::Umin),
            AtomicRmwOp::Umax => Some(Opcode::Umax),
            AtomicRmwOp::Smin => Some(Opcode::Smin),
            AtomicRmwOp::Smax => Some(Opcode::Smax),
        };
        let new = opcode.map_or(Some(operand), |opcode| {
            match old.unknown | operand.unknown {
                0 => binary(opcode, old.bits, operand.bits, bits)
                    .ok()
                    .map(Val::known),
                _ => tracked_binary(&self.stack, opcode, &old, &operand, bits),
            }
        });
        let mut new = new.expect("no atomic operation traps");
        if op == AtomicRmwOp::Nand {
            new.bits ^= mask(bits);
        }
        let access = self.locate_operand(memory)?;
        self.put(world, memory, access, new)?;
        Ok(old)
    }

    /// Gives the old value.
    pub(super) fn compare_and_swap(
        &mut self,
        world: &mut impl World,
        memory: &Memory,
        [expected, new]: [Val; 2],
    ) -> Result<Val, Stop> {
        let old = self.load(world, memory)?;
        if old.number().ok_or(Fault::Unknown(0))? == self.number(world, &expected, 1)? {
            let access = self.locate_operand(memory)?;
            self.put(world, memory, access, new)?;
        }
        Ok(old)
    }

    /// Any address in the stack is safe to read.
    pub(super) fn speculate(
        &mut self,
        world: &mut impl World,
        memory: &Memory,
    ) -> Result<(), Stop> {
        match self.locate_operand(memory) {
            Ok(access) if !self.stack.is_in_region(access.address) => world.speculate(&access),
            _ => Ok(()),
        }
    }

    /// The prologue loads the stack limit. The stack pointer counts as the middle of the address
    /// space.
    pub(super) fn check_stack_limit(
        &mut self,
        world: &mut impl World,
        func: &Function,
    ) -> Result<(), Stop> {
        let mut offsets = Vec::new();
        let mut next = func.stack_limit;
        while let Some(&GlobalValueData::Load { base, offset, .. }) =
            next.map(|global| &func.global_values[global])
        {
            offsets.push(offset.into());
            next = Some(base);
        }
        let context = (!offsets.is_empty()).then(|| func.special_param(ArgumentPurpose::VMContext));
        let Some(context) = context.flatten() else {
            return Ok(());
        };
        let (mut value, layout) = (*self.get(context), self.stack.layout);
        for offset in offsets.into_iter().rev() {
            let access = self.locate(&value, 0, offset, layout.word())?;
            let cells = &mut [Cell::UNKNOWN; 8][..access.len];
            self.read(world, &access, cells)?;
            value = self.value_of(cells, &access);
            if layout.order == Endianness::Big {
                value = value.swap_bytes(access.len);
            }
        }
        match self.number(world, &value, 0)? >> (layout.pointer_bits - 1) {
            0 => Ok(()),
            _ => Err(Stop::Trap(TrapCode::STACK_OVERFLOW)),
        }
    }

    /// Checks that nothing has written what the current call has loaded as `readonly`.
    pub(super) fn check_readonly(&mut self, world: &mut impl World) -> Result<(), Stop> {
        let site = self.site;
        while self.readonly.len() > self.frame.readonly
            && let Some((load, address, len)) = self.readonly.pop()
        {
            let overlaps = |&(start, written): &(u64, u32)| {
                start < address + u64::from(len) && address < start + u64::from(written)
            };
            if self.stack.writes[self.frame.writes..].iter().any(overlaps) {
                self.site = load;
                self.raise(world, Fault::NotReadonly)?;
            }
        }
        self.site = site;
        Ok(())
    }
}

fn widen(value: &Val, memory: &Memory) -> Val {
    let (from, to) = (memory.stored.lane_bits(), memory.register.lane_bits());
    let wide = (0..memory.stored.lane_count()).fold(Val::default(), |wide, lane| {
        let mut narrow = value.extract(lane * from, from);
        if memory.is_signed {
            narrow = narrow.sign_extend(from, to);
        }
        wide.insert(&narrow, lane * to, to)
    });
    wide.with_origin(value.origin)
}
