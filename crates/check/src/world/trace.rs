//! What a run has shown, and what the world answered.

use super::lines::Lines;
use crate::machine::{Access, Cell, Exit, Layout, Site, Stack, Stop, Val, Values};
use cranelift_codegen::ir::{Endianness, TrapCode};
use std::ops::Range;

#[derive(Default)]
pub struct Trace {
    /// The parameters, with zero for each struct that is passed as a copy.
    pub args: Values,
    /// The position and bytes of those structs.
    pub structs: Vec<(usize, Vec<Cell>)>,
    pub events: Vec<Event>,
    /// The outside bytes that the run touched, as it found them. A callee that changes outside
    /// memory starts a new epoch, in which it is all made up anew.
    pub epochs: Vec<Lines>,
    /// The bytes that were loaded as `readonly`, which no callee changes.
    pub frozen: Lines,
    /// Those of them that were `can_move` too, which no callee unmaps either.
    pub lasting: Lines,
    /// The access that trapped, if one did.
    pub unmapped: Range<u64>,
}

impl Trace {
    /// The parameters, with the structs among them copied to `stack`.
    pub fn pass_args(&self, stack: &mut Stack) -> Result<Values, Stop> {
        let mut args = self.args.clone();
        for (position, cells) in &self.structs {
            args[*position] = stack.allocate_copy(cells).ok_or(Stop::Limit)?;
        }
        Ok(args)
    }
}

/// A moment at which the world can see something.
pub struct Event {
    pub site: Site,
    pub kind: Kind,
    /// Arguments, results or payloads.
    pub values: Values,
    /// Struct arguments, or what an access stores.
    pub bytes: Vec<Vec<Cell>>,
    /// The outside memory that was written since the last event that shows memory.
    pub written: Vec<(u64, Vec<Cell>)>,
    /// The objects that the world can reach, each after a pointer to it, and their bytes.
    pub reachable: Vec<(usize, Vec<Cell>)>,
    /// The objects that had escaped already, and which of their bytes have a value that was left
    /// alone since. Another thread may be using those, if the function has not ended.
    pub resting: Vec<(usize, Vec<bool>)>,
    /// What the callee may read through the pointers that it only borrows.
    pub lent: Vec<Patch>,
    pub reply: Reply,
}

impl Event {
    /// One that shows no memory yet.
    pub fn new(site: Site, kind: Kind, values: Values, bytes: Vec<Vec<Cell>>) -> Self {
        Self {
            site,
            kind,
            values,
            bytes,
            written: Vec::new(),
            reachable: Vec::new(),
            resting: Vec::new(),
            lent: Vec::new(),
            reply: Reply::default(),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Call(u64),
    Synchronize,
    /// An access to outside memory with a user trap code.
    Access {
        address: u64,
        len: usize,
        is_write: bool,
        code: TrapCode,
    },
    Return,
    Throw(u32),
    Trap(TrapCode),
}

impl Kind {
    /// The event that an access to outside memory is, if it is one.
    pub fn of_access(access: &Access) -> Option<Self> {
        let code = access.flags?.trap_code()?;
        (!TrapCode::non_user_traps().contains(&code)).then_some(Self::Access {
            address: access.address,
            len: access.len,
            is_write: access.is_write,
            code,
        })
    }

    /// The event that ends a run, and its values. Otherwise, why it has none.
    pub fn of_end(end: Result<Exit, Stop>) -> Result<(Self, Values), Stop> {
        match end {
            Ok(Exit::Return(results)) => Ok((Self::Return, results)),
            Ok(Exit::Throw(tag, payloads)) => Ok((Self::Throw(tag), payloads)),
            Err(Stop::Trap(code)) => Ok((Self::Trap(code), Values::new())),
            Err(stop) => Err(stop),
        }
    }

    /// Whether other code runs now, and so may never give control back.
    pub fn yields(self) -> bool {
        matches!(self, Self::Call(_) | Self::Synchronize)
    }
}

#[derive(Default)]
pub struct Reply {
    pub starts_epoch: bool,
    pub writes: Vec<Patch>,
    /// `None` if control never comes back.
    pub exit: Option<Exit>,
}

/// Bytes of a slot, in terms that hold for both programs.
pub struct Patch {
    pub base: Base,
    pub offset: i64,
    pub cells: Vec<Cell>,
}

#[derive(Clone, Copy)]
pub enum Base {
    /// The start of an object that has escaped.
    Object(usize),
    /// The argument with this index.
    Argument(usize),
}

/// Sorts ranges, and joins those that meet.
pub fn merge(ranges: &mut Vec<Range<u64>>) {
    ranges.sort_unstable_by_key(|range| range.start);
    ranges.dedup_by(|next, last| {
        let meets = next.start <= last.end;
        if meets {
            last.end = last.end.max(next.end);
        }
        meets
    });
}

/// The bytes of a value, in which each word is in the order of memory.
pub fn cells_of(value: &Val, layout: Layout) -> [Cell; 16] {
    let mut cells = [Cell::UNKNOWN; 16];
    in_order(*value, layout.word(), layout).scatter(&mut cells);
    cells
}

/// Turns a value of `len` bytes into its form in memory, or back.
pub fn in_order(value: Val, len: usize, layout: Layout) -> Val {
    match layout.order {
        Endianness::Little => value,
        Endianness::Big => value.swap_bytes(len),
    }
}

/// The offset and value of each word of `cells` that may be an address.
pub fn marked_words(cells: &[Cell], layout: Layout) -> impl Iterator<Item = (usize, Val)> {
    let words = cells.windows(layout.word()).enumerate();
    words
        .filter(|(_, word)| word[0].mark != 0)
        .map(move |(offset, word)| (offset, in_order(Val::gather(word), word.len(), layout)))
}

/// Fails at the first byte of `new` that lacks a known bit of `old`. `name` names it by its offset.
pub fn compare_known(
    old: &[Cell],
    new: &[Cell],
    name: impl Fn(usize) -> String,
) -> Result<(), String> {
    let differs =
        |(old, new): (&Cell, &Cell)| (old.bits ^ new.bits | new.unknown) & !old.unknown != 0;
    let Some(offset) = old.iter().zip(new).position(differs) else {
        return Ok(());
    };
    let actual = (new[offset].number()).map_or("unwritten".to_owned(), |byte| format!("{byte:#x}"));
    Err(format!(
        "{} is {actual} and not {:#x}",
        name(offset),
        old[offset].bits
    ))
}
