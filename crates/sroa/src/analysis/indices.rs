//! An address in a slot as a fixed offset plus some values.

use super::uses::fact::Fact;
use super::uses::table::Uses;
use cranelift_codegen::cursor::FuncCursor;
use cranelift_codegen::ir::{Function, InstBuilder, InstructionData, Opcode, Value};
use smallvec::SmallVec;

/// The most additions that are repeated to rebuild one address.
const MAX_INDICES: usize = 4;

pub struct Indexed {
    pub offset: i64,
    /// Each value, and whether it is added or subtracted.
    pub indices: SmallVec<[(Opcode, Value); MAX_INDICES]>,
}

impl Indexed {
    pub fn of(func: &Function, uses: &Uses, mut address: Value) -> Option<Self> {
        let mut indices = SmallVec::new();
        loop {
            if let Fact::Exact(_, offset) = uses.fact(func, address) {
                return Some(Self { offset, indices });
            }
            match func.dfg.insts[func.dfg.value_def(address).inst()?] {
                InstructionData::Binary {
                    opcode: opcode @ (Opcode::Iadd | Opcode::Isub),
                    args,
                } if indices.len() < MAX_INDICES => {
                    let is_first = uses.fact(func, args[0]).slot().is_some();
                    address = args[usize::from(!is_first)];
                    indices.push((opcode, args[usize::from(is_first)]));
                }
                _ => return None,
            }
        }
    }

    /// `start` plus the values.
    pub fn add_to(&self, pos: &mut FuncCursor, start: Value) -> Value {
        let step = |sum, &(opcode, index): &_| match opcode {
            Opcode::Iadd => pos.ins().iadd(sum, index),
            _ => pos.ins().isub(sum, index),
        };
        self.indices.iter().rev().fold(start, step)
    }
}
