//! What an unknown callee sees of the first program, and what it does to it.

use super::lines::Lines;
use super::record::{Recorder, asker};
use super::trace::{Base, Event, Patch, Reply, cells_of, marked_words};
use crate::machine::{Call, Cell, Exit, Fault, Site, Stack, Stop, Values};
use cranelift_sroa::{PointerUse, Summary};
use std::ops::Range;

/// The call with this number does not return.
const MAX_EVENTS: usize = 100;

/// How much of an object a callee writes, from where its pointer points.
const REACH: u64 = 192;

/// The tag of an exception that no table names.
const FOREIGN_TAG: u32 = u32::MAX - 1;

/// The part of `range`, which counts from `offset`, that lies in the first `len` bytes of an object.
fn clip(range: &Range<i64>, offset: i64, len: usize) -> Range<usize> {
    let clip = |end: i64| end.saturating_add(offset).clamp(0, len as i64) as usize;
    clip(range.start).min(clip(range.end))..clip(range.end)
}

impl Recorder<'_> {
    fn resting(&self, stack: &Stack) -> Vec<(usize, Vec<bool>)> {
        let live = (self.escaped.iter()).filter(|&&(object, _)| stack.objects[object].is_live);
        let is_known = |object| stack.contents(object).iter().map(|cell| cell.unknown == 0);
        let mut resting =
            Vec::from_iter(live.map(|&(object, _)| (object, is_known(object).collect::<Vec<_>>())));
        for (object, bytes) in &mut resting {
            for written in stack.writes_to(stack.objects[*object].start, bytes.len(), self.writes) {
                bytes[written].fill(false);
            }
        }
        resting
    }

    /// Lets other code see all that it can reach, and change it. `end` says how it comes back.
    pub(super) fn yield_to(
        &mut self,
        stack: &mut Stack,
        mut event: Event,
        summary: Option<&Summary>,
        end: impl FnOnce(&mut Self, &Stack) -> Result<Exit, Stop>,
    ) -> Result<Exit, Stop> {
        self.escaped
            .retain(|&(object, _)| stack.objects[object].is_live);
        event.resting = self.resting(stack);
        let mut given = Vec::new();
        let mut writable = Vec::new();
        for (index, value) in event.values.iter().enumerate() {
            let pointer_use = summary.and_then(|summary| summary.params.get(index));
            match (pointer_use, stack.pointee(value)) {
                (Some(PointerUse::Borrowed { reads, writes }), Some((object, address))) => {
                    let offset = stack.objects[object].offset(address);
                    let (base, contents) = (Base::Argument(index), stack.contents(object));
                    let known = contents
                        .iter()
                        .rposition(|cell| cell.unknown != u8::MAX || cell.mark != 0);
                    let read = clip(reads, offset, known.map_or(0, |last| last + 1));
                    event.lent.push(Patch {
                        base,
                        offset: read.start as i64 - offset,
                        cells: contents[read].to_vec(),
                    });
                    let written = clip(writes, offset, stack.objects[object].size as usize);
                    writable.push((base, address, written.start as i64 - offset, written.len()));
                }
                _ if value.marks == 0 => {}
                _ => given.extend(self.escape(stack, &cells_of(value, self.layout))),
            }
        }
        event.written = self.take_written();
        let lent = event.lent.iter().map(|patch| &patch.cells);
        for cells in lent
            .chain(&event.bytes)
            .chain(event.written.iter().map(|w| &w.1))
        {
            self.escape(stack, cells);
        }
        while let Some(&(object, _)) = self.escaped.get(event.reachable.len()) {
            let cells = stack.contents(object).to_vec();
            self.escape(stack, &cells);
            event.reachable.push((object, cells));
        }

        let mut exit = Err(Stop::Limit);
        if self.trace.events.len() + 1 < MAX_EVENTS {
            event.reply = self.meddle(stack, event.site, &given);
            for (base, address, offset, len) in writable {
                let len = len.min(REACH as usize);
                let patches =
                    self.scribble(stack, asker(event.site, 0), base, address, offset, len);
                event.reply.writes.extend(patches);
            }
            exit = end(self, stack);
            event.reply.exit = exit.clone().ok();
        }
        self.writes = stack.writes.len();
        self.trace.events.push(event);
        exit
    }

    /// Notes the live objects that `cells` point to, and gives them.
    fn escape(&mut self, stack: &Stack, cells: &[Cell]) -> Vec<usize> {
        let pointees =
            marked_words(cells, self.layout).filter_map(|(_, word)| stack.pointee(&word));
        let live = pointees.filter(|&(object, _)| stack.objects[object].is_live);
        live.map(|(object, address)| {
            match self.escaped.iter_mut().find(|known| known.0 == object) {
                Some(known) => known.1 = address,
                None => self.escaped.push((object, address)),
            }
            object
        })
        .collect()
    }

    fn meddle(&mut self, stack: &mut Stack, site: Site, given: &[usize]) -> Reply {
        let mut reply = Reply {
            starts_epoch: self.tape.choose(4) < self.malice,
            ..Reply::default()
        };
        if reply.starts_epoch {
            self.memory.clear();
            self.trace.epochs.push(Lines::default());
        }
        for (object, pointer) in self.escaped.clone() {
            let position = given.iter().position(|&other| other == object);
            if position.is_none() && !reply.starts_epoch {
                continue;
            }
            let (start, size) = (
                stack.objects[object].start,
                stack.objects[object].size.into(),
            );
            let from = match self.tape.choose(8) {
                _ if size <= REACH => 0,
                0 => (size - 1) / 8 * self.tape.choose(256) as u64 / 255 * 8,
                _ => pointer.saturating_sub(start).min(size),
            };
            let asker = asker(site, position.map_or(0, |position| position + 1) << 8);
            let (base, len) = (Base::Object(object), (size - from).min(REACH) as usize);
            (reply.writes).extend(self.scribble(stack, asker, base, start, from as i64, len));
        }
        reply
    }

    /// Writes to `len` bytes at `offset` from `base`, which lies at `address`.
    fn scribble(
        &mut self,
        stack: &mut Stack,
        asker: u32,
        base: Base,
        address: u64,
        mut offset: i64,
        len: usize,
    ) -> Vec<Patch> {
        // Most callees fill in a result, and leave alone what they were told.
        let overwrites = self.tape.choose(4) < self.malice.max(1);
        let is_blank = |cell: &Cell| overwrites || cell.unknown != 0 && cell.mark == 0;
        let old = stack.cells(address.wrapping_add_signed(offset), len);
        let Some(old) = old
            .filter(|old| old.iter().any(is_blank))
            .map(|old| old.to_vec())
        else {
            return Vec::new();
        };
        let (mut new, mut patches) = (self.make_up(asker, len, false), Vec::new());
        for run in old.chunk_by(|a, b| is_blank(a) == is_blank(b)) {
            let cells: Vec<Cell> = new.drain(..run.len()).collect();
            if is_blank(&run[0]) {
                stack.write(address.wrapping_add_signed(offset), &cells);
                patches.push(Patch {
                    base,
                    offset,
                    cells,
                });
            }
            offset += run.len() as i64;
        }
        patches
    }

    pub(super) fn make_up_exit(&mut self, stack: &Stack, call: &Call) -> Result<Exit, Stop> {
        if self.tape.choose(if call.tags.is_some() { 3 } else { 64 }) == 1 {
            let tags = call.tags.unwrap_or_default();
            let tag = tags.get(self.tape.choose(tags.len() + 1));
            let word = self.layout.word();
            let payloads = [0, 1].map(|i| self.tape.value(asker(call.site, !i), word, false));
            return Ok(Exit::Throw(*tag.unwrap_or(&FOREIGN_TAG), payloads.into()));
        }
        let mut results = Values::new();
        for (index, result) in call.signature.returns.iter().enumerate() {
            let (ty, len) = (result.value_type, result.value_type.bytes() as usize);
            if !(1..=16).contains(&len) {
                return Err(Fault::Unsupported.into());
            }
            let may_be_kept = ty.is_int() && len == self.layout.word() && !self.escaped.is_empty();
            results.push(if may_be_kept && self.tape.choose(16) == 1 {
                self.has_misled = true;
                stack.pointer(self.escaped[self.tape.choose(self.escaped.len())].1)
            } else {
                (self.tape).value(asker(call.site, index), len, ty.is_float())
            });
        }
        Ok(Exit::Return(results))
    }
}
