//! Cranelift 0.135 to 0.139 merge and drop accesses that have a user trap code.
//!
//! Such a code is how a frontend asks for exact memory traffic where there is no `volatile`. The
//! stores and calls around each access kept it apart from the others, and a fence does so now:
//!
//! ```clif
//!                                  sequence_point
//! v1 = load.i32 user1 v0           v1 = load.i32 user1 v0
//! store v1, slot            =>     sequence_point
//! v2 = load.i32 user1 v0           v2 = load.i32 user1 v0
//! ```
//!
//! After a fence, a load is not taken for an earlier value, and a store is neither idempotent nor
//! the end of an earlier one. An access that repeats the one before it in the input, with nothing
//! between them, gets no fence: Cranelift merges or fuses those two without the passes as well.

use super::barriers::fence_before;
use super::idempotent_stores::may_be_idempotent;
use super::sites::{Sites, is_fence};
use crate::analysis::graph::Graph;
use crate::ir::memory::{all_flags, is_exact};
use alloc::vec::Vec;
use cranelift_codegen::ir::immediates::Offset32;
use cranelift_codegen::ir::{Function, Inst, InstructionData, MemFlags, Opcode, Type, Value};
use smallvec::SmallVec;

/// How many accesses back a repetition is looked for.
const WINDOW: usize = 8;

/// The exact accesses of the input that Cranelift merges or fuses with an earlier one, in order, and
/// whether that is a load.
#[derive(Default)]
pub struct Repetitions(Vec<(Inst, bool)>);

impl Repetitions {
    /// Looks at `func` before any pass has.
    pub fn compute(&mut self, func: &Function) {
        self.0.clear();
        if !all_flags(&func.dfg).any(is_exact) {
            return;
        }
        let dfg = &func.dfg;
        for block in func.layout.blocks() {
            // The last store, and the loads since.
            let mut recent = SmallVec::<[Place; WINDOW]>::new();
            let mut follows_load = false;
            for inst in func.layout.block_insts(block) {
                let opcode = dfg.insts[inst].opcode();
                let Some(place) = place(func, inst) else {
                    if is_fence(opcode) {
                        recent.clear();
                    }
                    continue;
                };
                let repeats = match opcode.can_store() {
                    true => recent.last() == Some(&place),
                    false => recent.contains(&place),
                };
                if repeats && is_exact(dfg.mem_flags[place.2]) {
                    self.0.push((inst, follows_load));
                }
                if opcode.can_store() || recent.len() == WINDOW {
                    recent.clear();
                }
                recent.push(place);
                follows_load = opcode.can_load();
            }
        }
        self.0.sort_unstable();
    }
}

pub fn guard(func: &mut Function, graph: &Graph, sites: &Sites, repetitions: &Repetitions) {
    for &inst in &sites.exact_accesses {
        let has = |follows_load| repetitions.0.binary_search(&(inst, follows_load)).is_ok();
        let is_left_alone = has(false) || has(true) && !may_be_idempotent(func, graph, inst);
        if !is_left_alone {
            fence_before(func, inst);
        }
    }
}

/// An address, an offset, flags, a type, and the opcode if it extends or truncates.
type Place = (Value, Offset32, MemFlags, Type, Option<Opcode>);

fn place(func: &Function, inst: Inst) -> Option<Place> {
    let dfg = &func.dfg;
    let (opcode, value, address, offset, flags) = match dfg.insts[inst] {
        InstructionData::Load {
            opcode,
            arg,
            offset,
            flags,
        } => (opcode, dfg.first_result(inst), arg, offset, flags),
        InstructionData::Store {
            opcode,
            args,
            offset,
            flags,
        } => (opcode, args[0], args[1], offset, flags),
        _ => return None,
    };
    let resizing = Some(opcode).filter(|opcode| !matches!(opcode, Opcode::Load | Opcode::Store));
    Some((
        dfg.resolve_aliases(address),
        offset,
        flags,
        dfg.value_type(value),
        resizing,
    ))
}
