//! Objects, and the rules for touching their bytes.

use super::value::{Address, Byte};
use crate::runtime::outside;
use std::ops::Range;

#[derive(Clone, Copy)]
pub(super) struct Cell {
    pub byte: Byte,
    /// The time of the last write.
    pub written: u32,
    /// The one alias region in which this byte is accessed, once that is settled.
    region: Option<Option<u32>>,
}

impl Cell {
    const fn new(byte: Byte) -> Self {
        Self {
            byte,
            written: 0,
            region: None,
        }
    }
}

struct Object {
    size: u32,
    align: u32,
    is_live: bool,
    /// Grows on demand, so that a huge slot costs only what is used of it.
    cells: Vec<Cell>,
}

/// The outside memory, and the slots of all calls so far.
pub(super) struct Memory {
    objects: Vec<Object>,
}

impl Memory {
    pub const OUTSIDE: Address = Address {
        object: 0,
        offset: 0,
        inverted: false,
    };

    pub fn new() -> Self {
        let cells =
            (0..outside::SIZE).map(|offset| Cell::new(Byte::Known(outside::initial(offset))));
        let outside = Object {
            size: outside::SIZE,
            align: 16,
            is_live: true,
            cells: cells.collect(),
        };
        Self {
            objects: vec![outside],
        }
    }

    /// The number of the next object.
    pub fn next_object(&self) -> u32 {
        self.objects.len() as u32
    }

    pub fn allocate(&mut self, size: u32, align: u32) -> Address {
        let object = self.next_object();
        self.objects.push(Object {
            size,
            align,
            is_live: true,
            cells: Vec::new(),
        });
        Address {
            object,
            ..Self::OUTSIDE
        }
    }

    pub fn free(&mut self, objects: Range<u32>) {
        for object in objects {
            self.objects[object as usize].is_live = false;
        }
    }

    /// Whether `len` bytes from `address` lie in a live object.
    pub fn contains(&self, address: Address, len: u32) -> bool {
        let object = &self.objects[address.object as usize];
        let end = i64::from(address.offset) + i64::from(len);
        object.is_live && !address.inverted && address.offset >= 0 && end <= object.size.into()
    }

    /// The alignment of the object that `address` points into.
    pub fn alignment(&self, address: Address) -> u32 {
        self.objects[address.object as usize].align
    }

    pub fn is_aligned(&self, address: Address, align: u32) -> bool {
        self.alignment(address) >= align && address.offset.cast_unsigned().is_multiple_of(align)
    }

    pub fn cells(&mut self, address: Address, len: u32) -> Option<&mut [Cell]> {
        if !self.contains(address, len) {
            return None;
        }
        let cells = &mut self.objects[address.object as usize].cells;
        let (start, end) = (
            address.offset as usize,
            address.offset as usize + len as usize,
        );
        if cells.len() < end {
            cells.resize(end, Cell::new(Byte::Unknown));
        }
        Some(&mut cells[start..end])
    }

    /// Settles the alias region of some bytes, unless one of them already has another.
    pub fn claim(&mut self, address: Address, len: u32, region: Option<u32>) -> Option<()> {
        let cells = self.cells(address, len)?;
        if cells
            .iter()
            .any(|cell| cell.region.is_some_and(|settled| settled != region))
        {
            return None;
        }
        cells.iter_mut().for_each(|cell| cell.region = Some(region));
        Some(())
    }

    pub fn read(&mut self, address: Address, len: u32) -> Option<Vec<Byte>> {
        Some(
            self.cells(address, len)?
                .iter()
                .map(|cell| cell.byte)
                .collect(),
        )
    }

    pub fn write(&mut self, address: Address, bytes: &[Byte], time: u32) -> Option<()> {
        for (cell, &byte) in self
            .cells(address, bytes.len() as u32)?
            .iter_mut()
            .zip(bytes)
        {
            cell.byte = byte;
            cell.written = time;
        }
        Some(())
    }

    /// The bytes of the outside memory that every right compilation agrees on.
    pub fn outside(&self) -> Vec<Option<u8>> {
        let known = |cell: &Cell| match cell.byte {
            Byte::Known(byte) => Some(byte),
            _ => None,
        };
        self.objects[0].cells.iter().map(known).collect()
    }
}
