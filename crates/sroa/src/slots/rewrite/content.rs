//! The contents of bytes, as runs of pieces that name where the bytes came from.
//!
//! Stores and copies only move pieces about. No instruction is made until a live value needs the
//! bytes, and then it is made from their first source, however many slots they went through.

use crate::slots::phis::PhiId;
use alloc::vec::Vec;
use cranelift_codegen::entity::{PrimaryMap, entity_impl};
use cranelift_codegen::ir::{Block, Endianness, Inst, MemFlagsData, StackSlot, Type, Value};
use smallvec::SmallVec;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Source {
    /// Bytes that were never written. They read as zero.
    Undefined,
    /// What storing the value in this byte order gives.
    Value(Value, Endianness),
    /// The low byte of the value, over and over.
    Fill(Value),
    /// Memory, as it was at one point.
    Memory(ReadId),
    /// What storing a block parameter, which may not exist yet, gives.
    Phi(PhiId),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Piece {
    pub source: Source,
    /// Where in the source the bytes start.
    pub offset: u32,
    pub len: u32,
}

pub type Pieces = SmallVec<[Piece; 4]>;

impl Piece {
    pub fn new(source: Source, len: u32) -> Self {
        Self {
            source,
            offset: 0,
            len,
        }
    }

    pub fn slice(self, start: u32, len: u32) -> Self {
        let offset = if self.is_uniform() {
            0
        } else {
            self.offset + start
        };
        Self {
            offset,
            len,
            ..self
        }
    }

    fn is_uniform(self) -> bool {
        matches!(self.source, Source::Undefined | Source::Fill(_))
    }
}

/// Appends `piece`, joining it to the last one if it continues that.
pub fn append(pieces: &mut Pieces, piece: Piece) {
    match pieces.last_mut() {
        _ if piece.len == 0 => {}
        Some(last)
            if last.source == piece.source
                && (piece.is_uniform() || last.offset + last.len == piece.offset) =>
        {
            last.len += piece.len;
        }
        _ => pieces.push(piece),
    }
}

/// Appends the `len` bytes at `start` of `from`.
pub fn append_slice(pieces: &mut Pieces, from: &[Piece], mut start: u32, mut len: u32) {
    for piece in from {
        if len == 0 {
            break;
        }
        if start < piece.len {
            let taken = len.min(piece.len - start);
            append(pieces, piece.slice(start, taken));
            len -= taken;
        }
        start = start.saturating_sub(piece.len);
    }
}

pub fn slice(from: &[Piece], start: u32, len: u32) -> Pieces {
    let mut pieces = Pieces::new();
    append_slice(&mut pieces, from, start, len);
    pieces
}

/// Each piece with its distance from the start of the first.
pub fn positioned(pieces: &[Piece]) -> impl Iterator<Item = (u32, Piece)> {
    pieces.iter().scan(0, |position, &piece| {
        *position += piece.len;
        Some((*position - piece.len, piece))
    })
}

pub fn total_len(pieces: &[Piece]) -> u32 {
    pieces.iter().map(|piece| piece.len).sum()
}

/// Pieces that were saved in [`Contents`]. The default has none.
#[derive(Clone, Copy, Default)]
pub struct Run {
    start: u32,
    count: u16,
    /// The slot's memory holds these bytes too.
    pub in_memory: bool,
}

impl Run {
    pub fn is_empty(self) -> bool {
        self.count == 0
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Point {
    Before(Inst),
    After(Inst),
    Top(Block),
}

#[derive(Clone, Copy)]
pub enum Base {
    Value(Value),
    Slot(StackSlot),
}

/// A place in memory.
#[derive(Clone, Copy)]
pub struct Address {
    pub base: Base,
    pub offset: i64,
    pub flags: MemFlagsData,
}

impl Address {
    pub fn plus(self, offset: u32) -> Self {
        Self {
            offset: self.offset + i64::from(offset),
            ..self
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct ReadId(u32);
entity_impl!(ReadId);

/// Bytes that the input read at one point, of which any part may be loaded there.
pub struct Read {
    pub point: Point,
    pub address: Address,
    pub len: u32,
    /// Another thread may write them, so each is loaded at most once.
    pub is_watched: bool,
    /// The loads so far, by offset and type.
    pub loads: SmallVec<[(u32, Type, Value); 2]>,
}

#[derive(Default)]
pub struct Contents {
    pieces: Vec<Piece>,
    pub reads: PrimaryMap<ReadId, Read>,
}

impl Contents {
    pub fn clear(&mut self) {
        self.pieces.clear();
        self.reads.clear();
    }

    /// Saves the pieces of at most one register.
    pub fn save(&mut self, pieces: &[Piece]) -> Run {
        let start = self.pieces.len() as u32;
        self.pieces.extend(pieces.iter().copied());
        Run {
            start,
            count: pieces.len() as u16,
            in_memory: false,
        }
    }

    pub fn get(&self, run: Run) -> &[Piece] {
        &self.pieces[run.start as usize..][..run.count.into()]
    }

    pub fn read(&mut self, point: Point, address: Address, len: u32, is_watched: bool) -> ReadId {
        self.reads.push(Read {
            is_watched,
            point,
            address,
            len,
            loads: SmallVec::new(),
        })
    }
}
