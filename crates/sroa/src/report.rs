//! What the pass tells about its work.

use crate::named::named_enum;
use crate::pass::Pass;
use alloc::string::String;
use alloc::vec::Vec;
use core::ops::{AddAssign, Range};
use core::time::Duration;
use cranelift_codegen::ir::{FuncRef, Inst, SourceLoc, StackSlot, Type, ValueLabel};
use cranelift_codegen::verifier::VerifierErrors;

/// The result of the pass on one function.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Report {
    /// Counts, which are always kept.
    pub stats: Stats,
    /// One entry for each slot, in order, if [`Options::remarks`](crate::Options::remarks) is set.
    pub slots: Vec<SlotReport>,
    /// The copies of at least 16 bytes to or from a slot that remain, if
    /// [`Options::remarks`](crate::Options::remarks) is set.
    pub copies: Vec<CopyReport>,
    /// Where promoted bytes went, if
    /// [`Options::first_debug_label`](crate::Options::first_debug_label) is set.
    pub pieces: Vec<DebugPiece>,
    /// Whether the function is no longer as it came.
    pub is_changed: bool,
    /// The pass that made each change, in order, if
    /// [`Options::change_limit`](crate::Options::change_limit) is set.
    pub changes: Vec<Pass>,
    /// The function's text after the passes in
    /// [`Options::print_after`](crate::Options::print_after).
    pub listings: Vec<(Pass, String)>,
    /// The time of each run of a pass, if [`Sroa::clock`](crate::Sroa::clock) is set.
    pub times: Vec<(Pass, Duration)>,
    /// The pass after which [`Options::verify_each`](crate::Options::verify_each) found errors.
    /// No other pass has run since, and the function must not be compiled.
    pub broken_by: Option<(Pass, VerifierErrors)>,
}

/// Counts for one function; add them up for a program.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Slots that took frame space before the pass.
    pub slots_before: u64,
    /// Slots that still do.
    pub slots_after: u64,
    /// Bytes in slots before the pass.
    pub bytes_before: u64,
    /// Bytes in slots after it.
    pub bytes_after: u64,
    /// How many times the function was analysed.
    pub rounds: u64,
    /// Functions that were compiled from their input, since Cranelift failed on our output.
    pub fallbacks: u64,
    transforms: [u64; Transform::ALL.len()],
}

impl Stats {
    /// How often `transform` was applied.
    pub fn count(&self, transform: Transform) -> u64 {
        self.transforms[transform as usize]
    }

    pub(crate) fn record(&mut self, transform: Transform) {
        self.transforms[transform as usize] += 1;
    }
}

impl AddAssign<&Stats> for Stats {
    fn add_assign(&mut self, other: &Stats) {
        self.slots_before += other.slots_before;
        self.slots_after += other.slots_after;
        self.bytes_before += other.bytes_before;
        self.bytes_after += other.bytes_after;
        self.rounds += other.rounds;
        self.fallbacks += other.fallbacks;
        for (sum, count) in self.transforms.iter_mut().zip(other.transforms) {
            *sum += count;
        }
    }
}

named_enum! {
    /// Something that the pass does.
    Transform {
        Load = "load": "a load became an SSA value",
        Store = "store": "a store became an SSA definition",
        Copy = "copy": "a `memcpy` or `memmove` was taken apart",
        Fill = "fill": "a `memset` was taken apart",
        BlockParam = "block-param": "a partition became a block parameter",
        Extract = "extract": "bytes were taken out of a wider value",
        Combine = "combine": "narrower values were joined into an integer",
        Lanes = "lanes": "bytes moved through vector lanes",
        ByteSwap = "byte-swap": "a value changed its byte order",
        SplitLoad = "split-load": "a wide load from memory was cut into fields",
        FoldAddress = "fold-address": "a comparison or difference of addresses became a constant",
        Realign = "realign": "an address that is rounded up at run time became a fixed one",
        SelectAccess = "select-access": "an access through a chosen address became a `select`",
        BranchAccess = "branch-access": "an access through a chosen address became a branch",
        DeadStore = "dead-store": "a write to bytes that are never read was removed",
        ForwardSource = "forward-source": "a copied slot lives at the source or the destination of the copy",
        MergeSlots = "merge-slots": "two slots that a copy joined became one",
        TrimCopy = "trim-copy": "a long copy or fill lost the bytes that do not matter, or became a fill",
        Swap = "swap": "a swap through a slot goes through registers",
        ShiftLookup = "shift-lookup": "a lookup in a small table of constants became a shift",
        PartOfSlot = "part-of-slot": "part of a slot was promoted and the rest stayed",
        PartialEscape = "partial-escape": "a slot is in registers until its address escapes",
        WriteBack = "write-back": "a partition was stored for someone else to see",
        ReadBack = "read-back": "a partition was loaded after someone else wrote it",
        ShortCopy = "short-copy": "a short copy that stays in memory became loads and stores",
        ShortFill = "short-fill": "a short `memset` became stores",
        ShortCompare = "short-compare": "a short `memcmp` became loads",
        SmallTable = "small-table": "a `br_table` of a few entries became comparisons",
        JoinLanes = "join-lanes": "stores of fields that all get one operation became one of a vector",
        Unroll = "unroll": "a loop became a copy of its body for each trip",
        ShrinkSlot = "shrink-slot": "a slot shrank to the bytes in use",
        ShareSlot = "share-slot": "a slot shares the space of another",
    }
}

named_enum! {
    /// Why a slot stays in memory.
    Reason {
        Pinned = "pinned": "it is pinned",
        Keyed = "keyed": "it has a key, by which a debugger finds it",
        DebugTag = "debug-tag": "a debug tag names it",
        StackMap = "stack-map": "a stack map names it",
        Atomic = "atomic": "it has an atomic access",
        Volatile = "volatile": "it has an access that is volatile or has a user trap code",
        Fence = "fence": "a fence follows stores to it, which may wipe a secret",
        OutOfBounds = "out-of-bounds": "an access is out of bounds",
        NeighbourOverruns = "neighbour-overruns": "an access past another slot may land in its space",
        ReturnsTwice = "returns-twice": "the function makes a call that may return twice",
        FloatEnvironment = "float-environment": "the function computes with floats, and the module may change the floating-point environment",
        ThreadLocal = "thread-local": "the function takes the address of a thread's variable, and a call may come back on another thread",
        StackProbe = "stack-probe": "the frame is close to the size that needs a call of the stack probe",
        PassedToCall = "passed-to-call": "its address is passed to a call",
        AddressStored = "address-stored": "its address is stored in memory",
        AddressChosen = "address-chosen": "its address is merged with other values",
        AddressUsed = "address-used": "its address is used as a number",
        LentToCall = "lent-to-call": "a callee reads or writes it",
        RunTimeOffset = "run-time-offset": "it is accessed at an offset known only at run time",
        RunTimeLength = "run-time-length": "a copy or fill has a length known only at run time",
        UnsupportedType = "unsupported-type": "the target cannot take this type apart in registers",
        TooLarge = "too-large": "it is larger than the limit on slot size",
        TooManyPartitions = "too-many-partitions": "it needs more partitions than the limit",
        CheaperInMemory = "cheaper-in-memory": "copying it in memory is cheaper",
        TooManyValues = "too-many-values": "more values would be live than the registers and the frame can take",
        NotScalar = "not-scalar": "it is not one scalar, and only those are promoted in this mode",
        OverBudget = "over-budget": "promoting it would exceed the work budget",
        SlotLimit = "slot-limit": "it is past the bisection limit",
    }
}

named_enum! {
    /// Why the two ends of a copy are not one.
    CopyReason {
        Kept = "kept": "one side must stay where it is",
        Escapes = "escapes": "the address of the slot escapes",
        BothEscape = "both-escape": "both addresses are out at once, and could be compared",
        BothNeeded = "both-needed": "one side is read after the other was written",
        Overwritten = "overwritten": "the other side may be written while the slot is in use",
        SeenEarly = "seen-early": "another pointer or a callee may read the destination before the copy",
        SeenOnFailure = "seen-on-failure": "a trap or an exception could show the destination half written",
        NotOnEveryPath = "not-on-every-path": "on some path the slot is used and no copy follows",
        Alignment = "alignment": "the other side may be less aligned than the slot must be",
        AddressComesLate = "address-comes-late": "the other side's address is not known wherever the slot is used",
        PartOfSlot = "part-of-slot": "it moves too little of the slot",
        WithinSlot = "within-slot": "both its ends are in one slot",
        RunTimeOffset = "run-time-offset": "one side is at an offset known only at run time",
        OverBudget = "over-budget": "following it would exceed the work budget",
    }
}

/// A call that copies a constant length, and remains.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CopyReport {
    /// The source location of the call.
    pub srcloc: SourceLoc,
    /// How many bytes move, summed over all copies between the two places.
    pub bytes: u64,
    /// The source, if that is a slot.
    pub from: Option<StackSlot>,
    /// The destination, if that is a slot.
    pub to: Option<StackSlot>,
    /// Why it remains.
    pub reason: CopyReason,
    /// The source location of the instruction that is in the way, if one is.
    pub cause: SourceLoc,
}

named_enum! {
    /// What became of a slot or of a partition.
    Fate {
        Promoted = "promoted": "it lives in SSA values and takes no frame space",
        Removed = "removed": "it is never read, and is gone",
        Forwarded = "forwarded": "it lives in the memory that it was copied from or to",
        Partial = "partial": "some accesses became SSA values, and it keeps frame space",
        Memory = "memory": "it stays in memory",
    }
}

named_enum! {
    /// How an instruction uses a slot.
    SliceKind {
        Load = "load": "a load",
        Store = "store": "a store",
        CopyFrom = "copy-from": "the source of a copy",
        CopyTo = "copy-to": "the destination of a copy",
        Fill = "fill": "a `memset`",
        Lend = "lend": "an access that must go through memory",
        Escape = "escape": "the address escapes",
    }
}

/// The story of one slot.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SlotReport {
    /// The slot.
    pub slot: StackSlot,
    /// Its size before the pass.
    pub size: u32,
    /// What became of it.
    pub fate: Fate,
    /// Why it stays, if its fate is [`Fate::Partial`] or [`Fate::Memory`].
    pub remark: Option<Remark>,
    /// The source location of the instruction that keeps it there, which may be inlined code.
    pub srcloc: SourceLoc,
    /// How many of its loads, stores, copies and fills still go to memory.
    pub accesses_left: u32,
    /// Its uses.
    pub slices: Vec<Slice>,
    /// How it was cut, by rising offset. Empty if it was not cut.
    pub partitions: Vec<Partition>,
    /// The imports that get its address outside cold code, if nothing but calls let that out.
    pub imports: Vec<FuncRef>,
    /// The slot whose space it now shares.
    pub shares: Option<StackSlot>,
}

/// Why a slot stays in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Remark {
    /// The cause.
    pub reason: Reason,
    /// The instruction of the input that causes it; `None` if the declaration, an option or
    /// inlined code does.
    pub inst: Option<Inst>,
}

impl From<Reason> for Remark {
    fn from(reason: Reason) -> Self {
        Self { reason, inst: None }
    }
}

/// One use of a range of a slot's bytes.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Slice {
    /// The bytes.
    pub bytes: Range<u32>,
    /// How they are used.
    pub kind: SliceKind,
    /// The type in memory, for a load or store.
    pub ty: Option<Type>,
    /// The instruction of the input.
    pub inst: Inst,
}

/// A range of a slot's bytes that is promoted, or kept, as one.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Partition {
    /// The bytes.
    pub bytes: Range<u32>,
    /// The type that carries them in a register, unless they stay in memory.
    pub ty: Option<Type>,
    /// What became of them.
    pub fate: Fate,
}

/// A promoted range of a slot, for a DWARF piece.
///
/// The label's value, stored in the target's byte order, gives the bytes.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DebugPiece {
    /// The slot.
    pub slot: StackSlot,
    /// The bytes.
    pub bytes: Range<u32>,
    /// The type of the label's values.
    pub ty: Type,
    /// The key into the compiled code's `value_labels_ranges`.
    pub label: ValueLabel,
}
