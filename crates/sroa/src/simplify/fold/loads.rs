//! The values that memory is known to hold. Cranelift forgets them all at any store, and finds
//! them too late to decide a branch.
//!
//! Nothing is known at the head of a loop, so a loop that waits for memory still reads it.

use crate::analysis::graph::{Edge, Node};
use crate::ir::number::{Number, Term};
use crate::ir::range::indices;
use alloc::vec::Vec;
use core::ops::Range;
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{Endianness, Opcode, Type, Value};

/// The oldest are forgotten.
const REMEMBERED: usize = 16;

/// What a load would read, and how.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Location {
    pub address: Number,
    pub len: u32,
    pub opcode: Opcode,
    pub ty: Type,
    pub order: Endianness,
}

impl Location {
    fn may_overlap(&self, other: &Self) -> bool {
        let (a, b) = (self.address, other.address);
        // Addresses may have 32 bits.
        let distance = b.offset.wrapping_sub(a.offset) as u32;
        a.base != b.base || distance < self.len || distance.wrapping_neg() < other.len
    }
}

#[derive(Default)]
pub struct Loads {
    current: Vec<(Location, Value)>,
    /// What is known at the end of each block.
    saved: Vec<(Location, Value)>,
    ends: SecondaryMap<Node, Range<u32>>,
}

impl Loads {
    pub fn reset(&mut self) {
        self.saved.clear();
        self.ends.clear();
    }

    /// Starts a block with what holds on all these edges.
    pub fn enter(&mut self, edges: &[Edge]) {
        self.current.clear();
        let at_end = |edge: &Edge| &self.saved[indices(&self.ends[edge.node])];
        if let Some((first, others)) = edges.split_first() {
            self.current.extend_from_slice(at_end(first));
            for edge in others {
                self.current.retain(|known| at_end(edge).contains(known));
            }
        }
    }

    pub fn leave(&mut self, node: Node) {
        let start = self.saved.len() as u32;
        self.saved.extend_from_slice(&self.current);
        self.ends[node] = start..self.saved.len() as u32;
    }

    pub fn forget(&mut self) {
        self.current.clear();
    }

    /// An earlier value that a load gives. If there is none, later loads get `result`.
    pub fn load(&mut self, location: Location, result: Value) -> Option<Value> {
        let earlier = self
            .current
            .iter()
            .find(|known| known.0 == location)
            .map(|known| known.1);
        if earlier.is_none() {
            self.remember(location, result);
        }
        earlier
    }

    pub fn store(&mut self, location: Location, value: Value) {
        self.current.retain(|known| !known.0.may_overlap(&location));
        if location.opcode == Opcode::Store {
            self.remember(
                Location {
                    opcode: Opcode::Load,
                    ..location
                },
                value,
            );
        }
    }

    fn remember(&mut self, location: Location, value: Value) {
        // What becomes of a slot is for the plan to say.
        if matches!(location.address.base, Term::Slot(_)) {
            return;
        }
        if self.current.len() == REMEMBERED {
            self.current.remove(0);
        }
        self.current.push((location, value));
    }
}
