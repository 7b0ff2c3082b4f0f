//! What the executor asks of its surroundings, and how a run can end.

use super::stack::Stack;
use super::value::{Cell, Origin, Val};
use cranelift_codegen::ir::{Inst, MemFlagsData, Signature, TrapCode};
use smallvec::SmallVec;
use std::fmt;
use std::ops::Range;

/// The arguments or results of a call.
pub type Values = SmallVec<[Val; 2]>;

/// An instruction of a program.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Site {
    /// The index of its function.
    pub function: usize,
    /// The instruction.
    pub inst: Inst,
}

/// How a call ends.
#[derive(Clone, Debug)]
pub enum Exit {
    /// With these results.
    Return(Values),
    /// With an exception that has this tag and these payloads.
    Throw(u32, Values),
}

/// Why a run ends before its first call does.
#[derive(Clone, Debug)]
pub enum Stop {
    /// The program traps.
    Trap(TrapCode),
    /// It does what has no defined meaning.
    Fault(Fault),
    /// It has used up its steps, its depth of calls or its memory.
    Limit,
    /// The world has ended it.
    Halt,
}

/// What a program must not do.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fault {
    /// The operand with this index decides something, and is not known.
    Unknown(usize),
    /// An access leaves its slot.
    OutOfBounds {
        /// The slot, as in `ss1`.
        slot: String,
        /// Its size.
        size: u32,
        /// The bytes that are accessed.
        bytes: Range<i64>,
    },
    /// An access through a pointer to a slot whose function has returned.
    Dangling,
    /// An access to memory that is not there, or a write to constant data.
    BadAddress,
    /// An access that is `aligned` or atomic, and not aligned.
    Misaligned,
    /// A `readonly` load of bytes that change while its function runs.
    NotReadonly,
    /// Two alias regions for one byte.
    MixedRegions,
    /// A `memcpy` between ranges that overlap.
    Overlap,
    /// A call with the wrong signature, or an exception that cannot pass it.
    BadCall,
    /// An instruction that the executor lacks.
    Unsupported,
}

impl From<Fault> for Stop {
    fn from(fault: Fault) -> Self {
        Self::Fault(fault)
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::OutOfBounds { slot, size, bytes } => {
                return write!(f, "accesses bytes {bytes:?} of {slot}, which has {size}");
            }
            Self::Unknown(_) => "depends on a byte that was never written, or on a slot's address",
            Self::Dangling => "accesses a slot of a function that has returned",
            Self::BadAddress => "accesses memory that is not there, or writes constant data",
            Self::Misaligned => "claims an alignment that the address does not have",
            Self::NotReadonly => "claims `readonly` for bytes that change",
            Self::MixedRegions => "accesses a byte in two alias regions",
            Self::Overlap => "copies between ranges that overlap with `memcpy`",
            Self::BadCall => "calls a function with the wrong signature",
            Self::Unsupported => "uses dynamic vectors or switches stacks",
        })
    }
}

/// One read or write.
#[derive(Clone, Copy)]
pub struct Access {
    /// The instruction.
    pub site: Site,
    /// The first byte.
    pub address: u64,
    /// The number of bytes.
    pub len: usize,
    /// Whether it writes.
    pub is_write: bool,
    /// `None` in `memcpy` and its kin.
    pub flags: Option<MemFlagsData>,
    /// The `user_id` of its alias region.
    pub region: Option<u32>,
    pub(crate) origin: Origin,
    pub(crate) is_float: bool,
}

/// A call of a function that is not executed.
pub struct Call<'a> {
    /// The instruction.
    pub site: Site,
    /// The address of the callee.
    pub callee: u64,
    /// Whether that is an operand.
    pub is_indirect: bool,
    /// As the caller has it.
    pub signature: &'a Signature,
    /// Zero for a struct argument that the call copies.
    pub args: &'a [Val],
    /// The bytes of each of those.
    pub structs: &'a [Vec<Cell>],
    /// The tags of the nearest `try_call` that is under way, if any is.
    pub tags: Option<&'a [u32]>,
}

/// A branch that has chosen its edge.
pub struct Branch {
    pub(crate) function: usize,
    /// The edges of the instruction, numbered within the function.
    pub(crate) edges: Range<u32>,
    pub(crate) taken: u32,
    pub(crate) is_table: bool,
    pub(crate) value: u64,
    pub(crate) origin: Origin,
}

/// The surroundings of a program.
pub trait World {
    /// Whether it is a fault to compute with an unknown operand, and not only to decide by one.
    /// The addresses of symbols are then unknown too.
    const IS_STRICT: bool = false;

    /// Reads memory outside the stack.
    fn read(&mut self, access: &Access, cells: &mut [Cell]) -> Result<(), Stop>;

    /// Writes memory outside the stack.
    fn write(&mut self, access: &Access, cells: &[Cell]) -> Result<(), Stop>;

    /// Stands in for a callee.
    fn call(&mut self, stack: &mut Stack, call: &Call) -> Result<Exit, Stop>;

    /// Whether the callees that the program defines are executed.
    fn executes_callees(&self) -> bool {
        true
    }

    /// Sees each access, to the stack or not, before it happens.
    fn admit(&mut self, _access: &Access) -> Result<(), Fault> {
        Ok(())
    }

    /// Cranelift may move a `can_move` load to here, outside the stack.
    fn speculate(&mut self, _access: &Access) -> Result<(), Stop> {
        Ok(())
    }

    /// A fence or an atomic access to outside memory, at which other threads look and write.
    fn synchronize(&mut self, _stack: &mut Stack, _site: Site) -> Result<(), Stop> {
        Ok(())
    }

    /// Whether an exception may pass a call with this signature, which may end the run.
    fn may_unwind(&self, _signature: &Signature, _ends_run: bool) -> bool {
        true
    }

    /// Whether the run goes on after a stop at `site`. An unknown
    /// operand then counts as zero; any other instruction does nothing, and gives zeros.
    fn forgive(&mut self, _stop: &Stop, _site: Site) -> bool {
        false
    }

    /// Sees each comparison of `bits` that depends on the input, and gives its result's origin.
    fn compare(&mut self, _operands: [&Val; 2], _bits: u32) -> Origin {
        Origin::default()
    }

    /// Sees each branch.
    fn branch(&mut self, _branch: Branch) {}

    /// Sees each function as it starts, and the call that it comes from.
    fn enter(&mut self, _function: usize, _from: Site) {}
}
