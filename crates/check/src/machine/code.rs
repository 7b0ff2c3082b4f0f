//! A function in the form that is quick to execute. A register is the number of a value.

use super::interpreted::Interpreted;
use cranelift_codegen::entity::PrimaryMap;
use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::types::*;
use cranelift_codegen::ir::{
    AtomicRmwOp, Block, BlockArg, Inst, MemFlagsData, Opcode, SigRef, StackSlot, TrapCode, Value,
};
use std::ops::Range;

#[derive(Default)]
pub struct Code {
    pub ops: Vec<(Op, Inst)>,
    pub edges: Vec<Edge>,
    pub slots: PrimaryMap<StackSlot, Placement>,
}

/// Where Cranelift puts a slot.
#[derive(Clone, Copy)]
pub struct Placement {
    pub offset: u64,
    /// The slot that has the same address, if this one is empty.
    pub shared: Option<StackSlot>,
}

pub struct Edge {
    pub block: Block,
    /// The index of the block's first operation.
    pub target: usize,
    pub moves: Vec<(Value, BlockArg)>,
}

/// The first field is the result, if there is one. Widths are in bits.
pub enum Op {
    Constant(Value, [u64; 2]),
    Symbol(Value, u64),
    /// What depends on the frame or on the place of the code.
    Unknown(Value, u32),
    Slot(Value, StackSlot, i32),
    /// The next address of the slot is that of a new object.
    EndLife(StackSlot),
    Binary(Value, Opcode, [Value; 2], u32),
    Not(Value, Value, u32),
    SignExtend(Value, Value, u32, u32),
    Compare(Value, IntCC, [Value; 2], u32),
    Float(Value, Opcode, [Value; 2], u32),
    FloatCompare(Value, FloatCC, [Value; 2], u32),
    Select(Value, [Value; 3], u32),
    /// Whole bytes, by their shift and width.
    Extract(Value, Value, u32, u32),
    Insert(Value, [Value; 2], u32, u32),
    Splat(Value, Value, u32, u32),
    /// Reverses the bytes in lanes of one number of bytes, and then in lanes of another.
    Swap(Value, Value, [u8; 2]),
    Interpreted(Box<Interpreted>),
    Load(Value, Memory),
    /// The earliest place for a `can_move` load.
    Speculate(Memory),
    Store(Value, Memory),
    Rmw(Value, AtomicRmwOp, Value, Memory),
    Cas(Value, [Value; 2], Memory),
    Fence,
    SequencePoint,
    GetPinned(Value),
    SetPinned(Value),
    /// Traps if the truth of the value is this.
    TrapIf(Value, bool, TrapCode),
    Trap(TrapCode),
    Jump(u32),
    /// The edge for zero follows the one that is given.
    Brif(Value, u32),
    /// The default edge is the first.
    Table(Value, Range<u32>),
    Call(Box<CallOp>),
    Return(Box<[Value]>),
    Unsupported,
}

/// The place and form of an access.
#[derive(Clone, Copy)]
pub struct Memory {
    pub base: Value,
    /// The position of `base` among the operands.
    pub operand: u8,
    pub offset: i32,
    pub stored: Type,
    pub register: Type,
    pub is_signed: bool,
    pub is_big_endian: bool,
    pub is_atomic: bool,
    pub flags: MemFlagsData,
    pub region: Option<u32>,
}

pub struct CallOp {
    pub callee: Callee,
    pub signature: SigRef,
    pub args: Vec<Value>,
    pub results: Vec<Value>,
    pub is_tail: bool,
    pub handlers: Option<Handlers>,
}

pub enum Callee {
    Direct(u64),
    /// Stays the C library's, whatever the program defines.
    Libcall(u64),
    Indirect(Value),
}

/// The edges of a `try_call`. One follows another for each tag, the default and the normal return.
pub struct Handlers {
    pub tags: Vec<u32>,
    pub edges: Range<u32>,
    pub has_default: bool,
}

impl Handlers {
    /// The position of the edge for an exception with this tag.
    pub fn catcher(&self, tag: u32) -> Option<usize> {
        let case = self.tags.iter().position(|&caught| caught == tag);
        case.or(self.has_default.then_some(self.tags.len()))
    }
}

/// The type that an access with this opcode has in memory, for this type in the register.
pub fn memory_type(opcode: Opcode, register: Type) -> Type {
    use Opcode::*;
    match opcode {
        Uload8 | Sload8 | Istore8 => I8,
        Uload16 | Sload16 | Istore16 => I16,
        Uload32 | Sload32 | Istore32 => I32,
        Uload8x8 | Sload8x8 => I8X8,
        Uload16x4 | Sload16x4 => I16X4,
        Uload32x2 | Sload32x2 => I32X2,
        _ => register,
    }
}
