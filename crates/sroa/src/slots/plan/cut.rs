//! Partitions: where each slot is cut, and what type carries each piece.

use super::parts::{Home, Input, PartData, Parts, Plan};
use super::shape::{
    FLOAT, INT, LOAD_ENDS, LOAD_SPANS, LOAD_STARTS, LOADED, Marks, READ, SEAM, STORE_ENDS,
    STORE_SPANS, STORE_STARTS, STORED, Shapes, VECTOR_SPANS, Vote, WORD_SPANS, WRITTEN,
};
use crate::analysis::budget::Budget;
use crate::analysis::uses::access::Kind;
use crate::ir::memory::LONGEST_INLINE_COPY;
use crate::ir::range::{indices, overlap, widen};
use crate::ir::target::int_type;
use crate::report::{Reason, Remark};
use core::ops::Range;
use cranelift_codegen::ir::{StackSlot, Type, types};

/// How many bytes of a shape one step of the budget pays for.
const BYTES_PER_STEP: u32 = 4;

const TYPED_EDGES: Marks = STORE_STARTS | STORE_ENDS | LOAD_STARTS | LOAD_ENDS;
const BOUNDARY: Marks = SEAM | TYPED_EDGES;
const OF_CLASS: Marks = READ | WRITTEN | STORED | LOADED;

/// What a run of bytes needs.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Class {
    Empty,
    /// No load or store is known to care about them.
    Raw,
    Fields,
}

struct Shape<'a> {
    marks: &'a [Marks],
    types: &'a [Vote],
    /// Holds for every byte.
    always: Marks,
    debugging: bool,
}

impl Shape<'_> {
    fn class(&self, offset: u32) -> Class {
        let marks = self.marks[offset as usize] | self.always;
        if marks & (READ | WRITTEN) != READ | WRITTEN {
            Class::Empty
        } else if marks & (STORED | LOADED) == 0 {
            Class::Raw
        } else {
            Class::Fields
        }
    }

    /// The end of the run that starts `bytes`: the first `stop`, which is asked only at boundaries
    /// and where the class may change.
    fn run_end(&self, bytes: Range<u32>, stop: impl Fn(u32) -> bool) -> u32 {
        let pairs = self.marks[indices(&bytes)].array_windows();
        let is_end = |&(offset, &[before, here]): &(u32, &[Marks; 2])| {
            (before ^ here) & OF_CLASS | here & BOUNDARY != 0 && stop(offset)
        };
        let end = (bytes.start + 1..).zip(pairs).find(is_end);
        end.map_or(bytes.end, |(offset, _)| offset)
    }

    /// From the first long run of raw bytes to the last, so that one copy stays one call.
    fn bulk(&self) -> Range<u32> {
        let size = self.marks.len() as u32;
        let (mut bulk, mut start) = (0..0, 0);
        while size - start > LONGEST_INLINE_COPY {
            let class = self.class(start);
            let end = self.run_end(start..size, |offset| self.class(offset) != class);
            if class == Class::Raw && end - start > LONGEST_INLINE_COPY {
                widen(&mut bulk, start..end);
            }
            start = end;
        }
        bulk
    }

    /// Whether the bytes on the two sides of `offset` are better off in different registers.
    fn wants_cut(&self, offset: u32) -> bool {
        let (before, here) = (self.marks[offset as usize - 1], self.marks[offset as usize]);
        let has = |marks: Marks| here & marks != 0;
        if !has(BOUNDARY) || has(VECTOR_SPANS) {
            return false;
        }
        let between_fields = before & (FLOAT | INT) != 0 && has(FLOAT | INT);
        if has(STORE_SPANS | LOAD_SPANS) {
            // Taking a field out of a carrier is cheap; putting one in is not. But a value that
            // is stored whole and wanted whole must not be taken apart in between.
            let is_struct = offset.is_multiple_of(4)
                && has(STORE_STARTS | LOAD_STARTS)
                && has(STORE_ENDS | LOAD_ENDS);
            let wanted_whole = has(LOAD_SPANS) || has(WORD_SPANS) && !is_struct;
            // Floats that are each updated in place are packed only to be passed in and out.
            // With integers, the same accesses are those of an enum's variants.
            let is_updated = here & TYPED_EDGES == TYPED_EDGES && (before | here) & INT == 0;
            is_updated || has(STORE_STARTS | STORE_ENDS) && !(has(STORE_SPANS) && wanted_whole)
        } else {
            // A tag and its padding travel as one word.
            !has(WORD_SPANS) || between_fields || (before | here) & FLOAT != 0
        }
    }

    /// The first partition of `bytes`, which no boundary cuts: its length and carrier.
    fn carrier(&self, bytes: Range<u32>) -> (u32, Type) {
        let start = bytes.start as usize;
        let (room, own) = (bytes.end - bytes.start, self.types[start].ty);
        if room >= 16 {
            // A label cannot follow a pair of registers.
            if own.bytes() == 16 && (own.is_vector() || own == types::F128 && !self.debugging) {
                return (16, own);
            }
            if self.marks[start + 1] & self.marks[start + 8] & VECTOR_SPANS != 0 {
                return (16, types::I64X2);
            }
        }
        let len = if room <= 8 || own.bytes() >= 8 {
            room.min(8)
        } else {
            8 - bytes.start % 8
        };
        let marks = self.marks[start..][..len as usize]
            .iter()
            .fold(0, |all, marks| all | marks);
        let carrier = match len {
            _ if own.bytes() == len => own,
            4 if marks & FLOAT != 0 => types::F32,
            8 if marks & (FLOAT | INT) == FLOAT => types::F64,
            _ => int_type(len),
        };
        (len, carrier)
    }
}

impl Plan {
    pub(super) fn cut(&mut self, input: Input, shapes: &mut Shapes) {
        let Input { uses, options, .. } = input;
        let needs_shapes = !options.promote_only && self.choose_shaped_slots(input);
        if needs_shapes {
            shapes.clear();
            let mut budget = Budget::new(input.func);
            for (slot, slot_use) in &uses.slots {
                if !self.slots[slot].shaped {
                    continue;
                }
                match budget.spend((slot_use.size / BYTES_PER_STEP) as usize) {
                    Some(()) => shapes.add(slot, slot_use.size),
                    None => self.refuse(slot, Remark::from(Reason::OverBudget)),
                }
            }
            self.find_shapes(input, shapes);
        }

        for (slot, slot_use) in &uses.slots {
            if !self.slots[slot].open {
                continue;
            }
            let start = self.parts.len() as u32;
            if self.slots[slot].shaped {
                self.cut_by_shape(input, shapes, slot);
            } else {
                let (bytes, carrier) = (0..slot_use.size, slot_use.ty);
                self.parts.push(PartData {
                    slot,
                    bytes,
                    carrier,
                    home: Home::Register,
                });
            }
            let parts = Parts {
                start,
                end: self.parts.len() as u32,
            };
            self.slots[slot].parts = parts;
            let values = parts
                .iter()
                .filter(|&part| self.parts[part].home.has_values());
            let inst = slot_use.irregular.expand();
            if values.count() > options.max_partitions as usize {
                self.refuse(slot, Remark::from(Reason::TooManyPartitions));
            } else if !self.all(parts, |home| !home.has_memory()) {
                let remark = Remark {
                    inst,
                    reason: Reason::CheaperInMemory,
                };
                let remark = *self.slots[slot].remark.get_or_insert(remark);
                // Pieces of an overlapping copy in memory would overwrite each other's source.
                if slot_use.copied_to_itself || self.all(parts, |home| home == Home::Memory) {
                    self.refuse(slot, remark);
                }
            }
        }
        if options.remarks {
            self.blame_long_copies(input);
        }
    }

    /// Most slots are scalars, which need a shape only if they are copied to or from other slots
    /// that have one. Tells whether any slot does.
    fn choose_shaped_slots(&mut self, Input { uses, options, .. }: Input) -> bool {
        let mut any = false;
        for (slot, slot_use) in &uses.slots {
            let is_register_pair = options.first_debug_label.is_some() && slot_use.size == 16;
            let plan = &mut self.slots[slot];
            plan.shaped = plan.open && (slot_use.irregular.is_some() || is_register_pair);
            any |= plan.shaped;
        }
        let moves = uses.moves.iter().filter(|_| any);
        for &(from, to) in moves.clone().chain(moves.rev()) {
            let shaped = self.slots[from].shaped || self.slots[to].shaped;
            for slot in [from, to] {
                self.slots[slot].shaped = shaped && self.slots[slot].open;
            }
        }
        any
    }

    fn cut_by_shape(
        &mut self,
        Input { uses, options, .. }: Input,
        shapes: &Shapes,
        slot: StackSlot,
    ) {
        let (slot_use, plan) = (&uses.slots[slot], &self.slots[slot]);
        let debugging = options.first_debug_label.is_some();
        let (marks, types) = shapes.of(slot, slot_use.size);
        let always = if debugging || slot_use.escape.is_some() {
            READ
        } else {
            0
        };
        let shape = Shape {
            marks,
            types,
            always,
            debugging,
        };
        let mut bulk = shape.bulk();
        let mut mirrored = 0..0;
        match plan.shared_home {
            Home::Memory => widen(&mut bulk, plan.shared.clone()),
            Home::Mirrored => mirrored = plan.shared.clone(),
            _ => {}
        }
        let fields_in_bulk = if debugging || plan.shared_home == Home::Memory {
            Home::Memory
        } else {
            Home::Mirrored
        };

        let mut start = 0;
        while start < slot_use.size {
            let class = shape.class(start);
            let home = match class {
                Class::Fields if bulk.contains(&start) => fields_in_bulk,
                _ if bulk.contains(&start) => Home::Memory,
                Class::Empty => Home::Empty,
                _ => Home::Register,
            };
            let limit = [bulk.start, bulk.end].into_iter().find(|&at| at > start);
            let end = shape.run_end(start..limit.unwrap_or(slot_use.size), |offset| {
                let next = shape.class(offset);
                let both_in_registers = home == Home::Register && next != Class::Empty;
                next != class && !both_in_registers || home.has_values() && shape.wants_cut(offset)
            });
            while start < end {
                let (len, carrier) = match home {
                    Home::Memory | Home::Empty => (end - start, types::INVALID),
                    _ => shape.carrier(start..end),
                };
                let bytes = start..start + len;
                let is_mirrored = home == Home::Register && !overlap(&mirrored, &bytes).is_empty();
                let home = if is_mirrored { Home::Mirrored } else { home };
                self.parts.push(PartData {
                    slot,
                    bytes,
                    carrier,
                    home,
                });
                start += len;
            }
        }
    }

    /// Points each remark about a slot's bulk at the first long copy of it.
    fn blame_long_copies(&mut self, Input { uses, .. }: Input) {
        for access in uses.accesses.iter().rev() {
            if let Some(slot) = access.slot.expand()
                && let Some(remark) = &mut self.slots[slot].remark
                && remark.reason == Reason::CheaperInMemory
                && matches!(access.kind, Kind::CopyFrom | Kind::CopyTo | Kind::Fill)
                && access.len > LONGEST_INLINE_COPY
            {
                remark.inst = Some(access.inst);
            }
        }
    }
}
