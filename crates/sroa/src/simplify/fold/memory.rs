//! The values that memory is known to hold since the last store. Cranelift finds them too late to
//! decide a branch, and not at all once the code is inlined.
//!
//! Only accesses that the input lets be merged are: see [`Epochs`].

use crate::analysis::epochs::Epochs;
use crate::analysis::graph::{Edge, Node};
use crate::ir::memory::Transfer;
use crate::ir::number::{Number, Term};
use alloc::vec::Vec;
use core::ops::Range;
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{DataFlowGraph, Opcode, Value};

/// The oldest are forgotten.
const REMEMBERED: usize = 16;

/// An access, and the address of its bytes.
type Known = (Transfer, Number);

#[derive(Default)]
pub struct Memory {
    current: Vec<Known>,
    /// What is known at the end of each block.
    saved: Vec<Known>,
    ends: SecondaryMap<Node, Range<usize>>,
}

impl Memory {
    pub fn reset(&mut self) {
        self.saved.clear();
        self.ends.clear();
    }

    /// Starts a block with what holds on all these edges.
    pub fn enter(&mut self, edges: &[Edge]) {
        self.current.clear();
        let at_end = |edge: &Edge| &self.saved[self.ends[edge.node].clone()];
        if let Some((first, others)) = edges.split_first() {
            self.current.extend_from_slice(at_end(first));
            for edge in others {
                let holds = |known: &Known| at_end(edge).iter().any(|it| it.0.inst == known.0.inst);
                self.current.retain(holds);
            }
        }
    }

    pub fn leave(&mut self, node: Node) {
        let start = self.saved.len();
        self.saved.extend_from_slice(&self.current);
        self.ends[node] = start..self.saved.len();
    }

    pub fn forget(&mut self) {
        self.current.clear();
    }

    /// The earlier value that `access` gives, if it is a load. `address` is its operand.
    pub fn visit(
        &mut self,
        dfg: &DataFlowGraph,
        epochs: &Epochs,
        access: Transfer,
        mut address: Number,
    ) -> Option<Value> {
        address.offset = address.offset.wrapping_add(access.offset.into());
        let form = |it: &Transfer| {
            let opcode = Some(dfg.insts[it.inst].opcode());
            let resizing = opcode.filter(|it| !matches!(it, Opcode::Load | Opcode::Store));
            (resizing, it.ty, it.flags.explicit_endianness())
        };
        let is_same = |(earlier, at): &&Known| {
            *at == address && form(earlier) == form(&access) && epochs.may_merge(earlier, &access)
        };
        if access.is_store {
            self.forget();
        } else if let Some((earlier, _)) = self.current.iter().find(is_same) {
            return Some(earlier.value);
        }
        // What becomes of a slot is for the plan to say.
        if !matches!(address.base, Term::Slot(_)) && epochs.has_record(access.inst) {
            if self.current.len() == REMEMBERED {
                self.current.remove(0);
            }
            self.current.push((access, address));
        }
        None
    }
}
