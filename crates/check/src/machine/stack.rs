//! Stack slots, and the copies that calls make of struct arguments.

use super::symbols::Layout;
use super::value::{Cell, Val};
use cranelift_codegen::ir::StackSlot;
use std::ops::Range;

/// No access needs more alignment, and no frame has more.
const MAX_ALIGN: u32 = 16;

/// One slot of one call.
pub(crate) struct Object {
    pub start: u64,
    /// As declared.
    pub size: u32,
    pub align: u32,
    pub is_live: bool,
    /// With the index of its function. `None` for a struct argument.
    pub slot: Option<(usize, StackSlot)>,
    /// Its bytes so far, so that a huge slot costs only what is used of it.
    cells: Range<usize>,
}

impl Object {
    pub fn offset(&self, address: u64) -> i64 {
        address.wrapping_sub(self.start) as i64
    }

    /// Whether it is live, and `len` bytes from `address` lie in its declared size.
    pub fn contains(&self, address: u64, len: u64) -> bool {
        let end = address.wrapping_sub(self.start).checked_add(len);
        self.is_live && end.is_some_and(|end| end <= self.size.into())
    }

    pub fn name(&self) -> String {
        (self.slot).map_or("a struct argument".to_owned(), |(_, slot)| slot.to_string())
    }
}

/// The objects of all calls so far. They lie far apart, and no address is used twice in a run.
pub struct Stack {
    pub(crate) layout: Layout,
    pub(crate) tracks: bool,
    pub(crate) objects: Vec<Object>,
    /// The object of each unit of the address space.
    owners: Vec<u32>,
    cells: Vec<Cell>,
    /// The address and length of each write to a slot or to outside memory.
    pub(crate) writes: Vec<(u64, u32)>,
}

impl Stack {
    pub(crate) fn new(layout: Layout, tracks: bool) -> Self {
        Self {
            layout,
            tracks,
            objects: Vec::new(),
            owners: Vec::new(),
            cells: Vec::new(),
            writes: Vec::new(),
        }
    }

    pub(crate) fn clear(&mut self) {
        self.objects.clear();
        self.owners.clear();
        self.cells.clear();
        self.writes.clear();
    }

    /// The address of a new object, unless the address space is full.
    pub fn allocate(
        &mut self,
        size: u32,
        align: u32,
        slot: Option<(usize, StackSlot)>,
    ) -> Option<u64> {
        let (region, shift) = self.layout.stack();
        let align = align.clamp(self.layout.word() as u32, MAX_ALIGN);
        // With bits set all over, as a real address has.
        let margin = 0x6a5a_5a5a_5a5a_5a5a >> (64 - shift) & !31;
        let start =
            region.start + ((self.owners.len() as u64) << shift) + margin + u64::from(align);
        let end = start + u64::from(size) + margin;
        if end >= region.end {
            return None;
        }
        let units = ((end - region.start) >> shift) as usize + 1;
        self.owners.resize(units, self.objects.len() as u32);
        self.objects.push(Object {
            start,
            size,
            align,
            is_live: true,
            slot,
            cells: 0..0,
        });
        Some(start)
    }

    /// A pointer to a new struct argument with these bytes.
    pub(crate) fn allocate_copy(&mut self, cells: &[Cell]) -> Option<Val> {
        let copy = self.allocate(cells.len() as u32, 8, None)?;
        self.write(copy, cells)?;
        Some(self.pointer(copy))
    }

    pub(crate) fn free(&mut self, address: u64) {
        if let Some(index) = self.owner(address) {
            self.objects[index].is_live = false;
        }
    }

    /// The value of an address in an object.
    pub fn pointer(&self, address: u64) -> Val {
        match self.tracks {
            true => Val::address(address, self.layout.pointer_bits),
            false => Val::known(address.into()),
        }
    }

    pub(crate) fn is_in_region(&self, address: u64) -> bool {
        self.layout.stack().0.contains(&address)
    }

    /// The index of the object that `address` is in or near.
    pub(crate) fn owner(&self, address: u64) -> Option<usize> {
        let (region, shift) = self.layout.stack();
        let unit = address.checked_sub(region.start)? >> shift;
        Some(*self.owners.get(unit as usize)? as usize)
    }

    /// The object that a tracked value points into or near, and the address.
    pub(crate) fn pointee(&self, value: &Val) -> Option<(usize, u64)> {
        let address = value.as_address(self.layout.pointer_bits)?;
        Some((self.owner(address)?, address))
    }

    /// Whether `len` bytes from `address` lie in the space of a live object, which Cranelift rounds
    /// up to a word.
    pub(crate) fn has_space(&self, address: u64, len: u64) -> bool {
        self.owner(address).is_some_and(|index| {
            let object = &self.objects[index];
            let space = u64::from(object.size).next_multiple_of(self.layout.word() as u64);
            let end = address.wrapping_sub(object.start).checked_add(len);
            object.is_live && end.is_some_and(|end| end <= space)
        })
    }

    /// The bytes at `address`, unless they leave their object or the run has used too many.
    pub fn cells(&mut self, address: u64, len: usize) -> Option<&mut [Cell]> {
        if !self.has_space(address, len as u64) {
            return None;
        }
        let index = self.owner(address)?;
        let object = &mut self.objects[index];
        let offset = object.offset(address) as usize;
        if object.cells.len() < offset + len {
            let space = (object.size as usize).next_multiple_of(8);
            let wanted = (2 * (offset + len)).max(64).min(space);
            // Slots that are packed into one take more, and must not run out first.
            let limit = if self.tracks { 1 << 22 } else { 1 << 25 };
            let start = self.cells.len();
            if start + wanted > limit {
                return None;
            }
            self.cells.extend_from_within(object.cells.clone());
            self.cells.resize(start + wanted, Cell::UNKNOWN);
            object.cells = start..start + wanted;
        }
        Some(&mut self.cells[object.cells.start + offset..][..len])
    }

    /// The bytes of an object as far as any was used, within its declared size.
    pub(crate) fn contents(&self, index: usize) -> &[Cell] {
        let object = &self.objects[index];
        &self.cells[object.cells.clone()][..object.cells.len().min(object.size as usize)]
    }

    /// The offsets of what was written of `len` bytes at `start`, from the write with index `since`.
    pub(crate) fn writes_to(
        &self,
        start: u64,
        len: usize,
        since: usize,
    ) -> impl Iterator<Item = Range<usize>> {
        let offset = move |address: u64| address.saturating_sub(start).min(len as u64) as usize;
        (self.writes[since..].iter())
            .map(move |&(address, len)| offset(address)..offset(address + u64::from(len)))
            .filter(|range| !range.is_empty())
    }

    pub(crate) fn write(&mut self, address: u64, cells: &[Cell]) -> Option<()> {
        self.cells(address, cells.len())?.copy_from_slice(cells);
        self.writes.push((address, cells.len() as u32));
        Some(())
    }
}
