//! The shape of each slot: byte by byte, how loads and stores begin, end and overlap.
//!
//! What is stored flows forwards along copies and what is loaded flows backwards, so a temporary
//! that is only copied takes the shape of its neighbours.

use super::parts::{Input, Plan};
use crate::analysis::uses::access::{Access, Kind, NO_ACCESS};
use crate::analysis::uses::fact::{Fact, Role};
use crate::ir::target::is_raw;
use alloc::vec::Vec;
use core::cell::Cell;
use core::ops::Range;
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{StackSlot, Type};

/// Facts about a byte, and about the boundary just before it.
pub type Marks = u16;

// Of the boundary. An access is typed unless it only moves bytes, and can be cut for free.
pub const STORE_STARTS: Marks = 1 << 0;
pub const STORE_ENDS: Marks = 1 << 1;
pub const STORE_SPANS: Marks = 1 << 2;
pub const LOAD_STARTS: Marks = 1 << 3;
pub const LOAD_ENDS: Marks = 1 << 4;
pub const LOAD_SPANS: Marks = 1 << 5;
pub const VECTOR_SPANS: Marks = 1 << 6;
/// One word that goes to memory holds both sides.
pub const WORD_SPANS: Marks = 1 << 7;
/// An untyped access starts or ends here.
pub const SEAM: Marks = 1 << 8;

// Of the byte.
pub const STORED: Marks = 1 << 9;
pub const LOADED: Marks = 1 << 10;
pub const FLOAT: Marks = 1 << 11;
pub const INT: Marks = 1 << 12;
/// These two are exact, and do not flow.
pub const READ: Marks = 1 << 13;
pub const WRITTEN: Marks = 1 << 14;

const OF_BYTE: Marks = STORED | LOADED | FLOAT | INT;
const BOTH_WAYS: Marks = VECTOR_SPANS | SEAM | FLOAT | INT;
const FORWARDS: Marks = BOTH_WAYS | STORE_STARTS | STORE_ENDS | STORE_SPANS | STORED;
const BACKWARDS: Marks = BOTH_WAYS | LOAD_STARTS | LOAD_ENDS | LOAD_SPANS | WORD_SPANS | LOADED;

/// Copies are in program order, so one walk each way serves all but those in loops.
const SWEEPS: usize = 2;

/// The widest type with which a slot itself is accessed at one offset; the commonest of several.
#[derive(Clone, Copy, Default)]
pub struct Vote {
    pub ty: Type,
    lead: u16,
}

impl Vote {
    fn cast(&mut self, ty: Type) {
        if ty == self.ty {
            self.lead = self.lead.saturating_add(1);
        } else if ty.bytes() == self.ty.bytes() && self.lead > 0 {
            self.lead -= 1;
        } else if ty.bytes() >= self.ty.bytes() {
            *self = Self { ty, lead: 1 };
        }
    }
}

#[derive(Default)]
pub struct Shapes {
    starts: SecondaryMap<StackSlot, u32>,
    marks: Vec<Marks>,
    types: Vec<Vote>,
    /// Source, destination and length, as places in `marks`.
    copies: Vec<(usize, usize, usize)>,
}

impl Shapes {
    pub fn clear(&mut self) {
        self.marks.clear();
        self.types.clear();
        self.copies.clear();
    }

    pub fn add(&mut self, slot: StackSlot, size: u32) {
        self.starts[slot] = self.marks.len() as u32;
        // One more for the boundary at the end.
        let len = self.marks.len() + size as usize + 1;
        self.marks.resize(len, 0);
        self.types.resize(len, Vote::default());
    }

    pub fn of(&self, slot: StackSlot, size: u32) -> (&[Marks], &[Vote]) {
        let range = self.places(slot, 0..size);
        (&self.marks[range.clone()], &self.types[range])
    }

    fn places(&self, slot: StackSlot, bytes: Range<u32>) -> Range<usize> {
        let start = self.starts[slot] as usize;
        start + bytes.start as usize..start + bytes.end as usize
    }

    fn mark(&mut self, places: Range<usize>, each: Marks, [starts, spans, ends]: [Marks; 3]) {
        self.marks[places.start] |= each | starts;
        self.marks[places.end] |= ends;
        for marks in &mut self.marks[places.start + 1..places.end] {
            *marks |= each | spans;
        }
    }

    fn mark_typed(&mut self, places: Range<usize>, ty: Type, is_load: bool) {
        let class = if ty.lane_type().is_float() {
            FLOAT
        } else {
            INT
        };
        let vector = if ty.is_vector() { VECTOR_SPANS } else { 0 };
        self.types[places.start].cast(ty);
        if is_load {
            let edges = [LOAD_STARTS, LOAD_SPANS | vector, LOAD_ENDS];
            self.mark(places, READ | LOADED | class, edges);
        } else {
            let edges = [STORE_STARTS, STORE_SPANS | vector, STORE_ENDS];
            self.mark(places, WRITTEN | STORED | class, edges);
        }
    }

    fn mark_words(&mut self, places: Range<usize>) {
        for word in self.marks[places].chunks_mut(8) {
            for marks in &mut word[1..] {
                *marks |= WORD_SPANS;
            }
        }
    }

    fn spread(&mut self) {
        let marks = &mut self.marks[..];
        let mut flow = |from: usize, to: usize, len: usize, which: Marks| {
            let mut changes = marks[from] & which & OF_BYTE & !marks[to];
            marks[to] |= changes;
            let cells = Cell::from_mut(&mut *marks).as_slice_of_cells();
            let (sources, targets) = (&cells[from + 1..from + len], &cells[to + 1..to + len]);
            for (source, target) in sources.iter().zip(targets) {
                let new = source.get() & which;
                changes |= new & !target.get();
                target.set(target.get() | new);
            }
            changes
        };
        for _ in 0..SWEEPS {
            let mut changes = 0;
            for &(from, to, len) in &self.copies {
                changes |= flow(from, to, len, FORWARDS);
            }
            for &(from, to, len) in self.copies.iter().rev() {
                changes |= flow(to, from, len, BACKWARDS);
            }
            if changes == 0 {
                break;
            }
        }
    }
}

/// Whether a load or store does not care how its bytes are cut.
fn is_untyped(Input { func, uses, .. }: Input, access: &Access) -> bool {
    is_raw(access.ty)
        && matches!(
            uses.fact(func, access.value),
            Fact::Const(_)
                | Fact::Loaded {
                    role: Role::Moved,
                    ..
                }
        )
}

impl Plan {
    pub(super) fn find_shapes(&mut self, input: Input, shapes: &mut Shapes) {
        const SEAMS: [Marks; 3] = [SEAM, 0, SEAM];
        let accesses = &input.uses.accesses;
        let places = |shapes: &Shapes, index: usize| {
            let slot = self
                .tracked_slot(index, &accesses[index])
                .filter(|&slot| self.slots[slot].shaped)?;
            Some(shapes.places(slot, accesses[index].bytes()))
        };
        for (index, access) in accesses.iter().enumerate() {
            let own = places(shapes, index);
            if access.link != NO_ACCESS
                && access.kind != Kind::Escape
                && let Some(source) = places(shapes, access.link as usize)
            {
                match &own {
                    Some(own) => shapes.copies.push((source.start, own.start, own.len())),
                    None if self.accesses[index].dead => {}
                    None => shapes.mark_words(source),
                }
            }
            let Some(own) = own else { continue };
            match access.kind {
                Kind::Load | Kind::Store if !is_untyped(input, access) => {
                    shapes.mark_typed(own, access.ty, access.kind == Kind::Load);
                }
                Kind::Load => shapes.mark(own, READ | LOADED, SEAMS),
                Kind::Store => shapes.mark(own, WRITTEN | STORED, SEAMS),
                Kind::CopyFrom | Kind::NocaptureRead => shapes.mark(own, READ, SEAMS),
                Kind::CopyTo | Kind::Fill | Kind::NocaptureWrite => {
                    shapes.mark(own, WRITTEN, SEAMS)
                }
                Kind::ReadBack | Kind::Escape | Kind::Nothing => {}
            }
        }
        shapes.spread();
    }
}
