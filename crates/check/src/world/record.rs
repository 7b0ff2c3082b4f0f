//! The world as the first program finds it.

use super::coverage::Coverage;
use super::facts::Facts;
use super::lines::{Bytes, LINE, Lines, all};
use super::tape::Tape;
use super::trace::{
    Base, Event, Kind, Patch, Reply, Trace, cells_of, in_order, marked_words, merge,
};
use crate::machine::{
    Access, Branch, Call, Cell, Exit, Fault, Layout, Machine, NULL_PAGE, Origin, Program, Site,
    Stack, Stop, Val, Values, World, mix,
};
use cranelift_sroa::{PointerUse, Summary};
use std::ops::Range;

/// The call with this number does not return.
const MAX_EVENTS: usize = 100;

/// How much of an object a callee writes, from where its pointer points.
const REACH: u64 = 192;

/// The tag of an exception that no table names.
const FOREIGN_TAG: u32 = u32::MAX - 1;

pub struct Recorder<'a> {
    pub tape: Tape,
    pub coverage: Coverage,
    pub trace: Trace,
    /// Defined callees count as unknown in this run.
    pub hides_callees: bool,
    /// A callee has returned a pointer to a slot, which the program did not expect.
    pub has_misled: bool,
    program: &'a Program<'a>,
    facts: &'a Facts,
    layout: Layout,
    memory: Lines,
    written: Vec<Range<u64>>,
    /// The objects whose addresses have got out, and the latest pointer to each.
    escaped: Vec<(usize, u64)>,
    /// How many writes there had been when control last came back.
    writes: usize,
    may_trap: bool,
    /// In how many of four calls the callee changes what it was not given.
    malice: usize,
}

fn asker(site: Site, detail: usize) -> u32 {
    mix(mix((site.function as u64) << 32 | u64::from(site.inst.as_u32())) ^ detail as u64) as u32
}

/// The part of `range`, which counts from `offset`, that lies in the first `len` bytes of an object.
fn clip(range: &Range<i64>, offset: i64, len: usize) -> Range<usize> {
    let clip = |end: i64| end.saturating_add(offset).clamp(0, len as i64) as usize;
    clip(range.start).min(clip(range.end))..clip(range.end)
}

impl<'a> Recorder<'a> {
    pub fn new(program: &'a Program<'a>, facts: &'a Facts, tape: Tape) -> Self {
        Self {
            tape,
            coverage: Coverage::new(program.functions.len()),
            trace: Trace::default(),
            hides_callees: false,
            has_misled: false,
            program,
            facts,
            layout: program.symbols.layout,
            memory: Lines::default(),
            written: Vec::new(),
            escaped: Vec::new(),
            writes: 0,
            may_trap: false,
            malice: 0,
        }
    }

    /// Runs the function at `index` on an input that starts with `prefix`.
    ///
    /// If the run stops short, the trace ends with the last callee, which need not have returned.
    pub fn run(
        &mut self,
        machine: &mut Machine,
        index: usize,
        prefix: Vec<u8>,
        may_hide_callees: bool,
    ) -> Result<(), Stop> {
        self.tape.rewind(prefix);
        self.coverage.start_run();
        self.trace = Trace::default();
        self.trace.epochs.push(Lines::default());
        self.memory.clear();
        self.written.clear();
        self.escaped.clear();
        (self.has_misled, self.writes) = (false, 0);
        self.hides_callees = self.tape.choose(3) > 0 && may_hide_callees;
        self.may_trap = self.tape.choose(6) == 0;
        self.malice = [0, 0, 1, 4][self.tape.choose(4)];

        self.make_up_args(index)?;
        let args = self.trace.pass_args(&mut machine.stack)?;
        let end = machine.run(self, index, args);
        match Kind::of_end(end) {
            Ok((kind, values)) => {
                let mut event = Event::new(machine.site, kind, values, Vec::new());
                event.written = self.take_written();
                event.resting = self.resting(&machine.stack);
                self.trace.events.push(event);
                Ok(())
            }
            Err(stop) => {
                let events = &mut self.trace.events;
                let last = events.iter().rposition(|event| event.kind.yields());
                // This promise covers all of a call, and so the part before the last callee.
                let last = last.filter(|_| !matches!(stop, Stop::Fault(Fault::NotReadonly)));
                events.truncate(last.map_or(0, |last| last + 1));
                if let Some(last) = events.last_mut() {
                    last.reply.exit = None;
                }
                self.trace.unmapped = 0..0;
                Err(stop)
            }
        }
    }

    fn make_up_args(&mut self, index: usize) -> Result<(), Stop> {
        let params = &self.program.functions[index].signature.params;
        for (position, param) in params.iter().enumerate() {
            let (asker, ty) = (mix(position as u64) as u32, param.value_type);
            let mut value = Val::default();
            match self.layout.copied_size(param) {
                Some(size) if size > 1 << 16 => return Err(Stop::Limit),
                Some(size) => {
                    let cells = self.make_up(asker, size as usize, false);
                    self.trace.structs.push((position, cells));
                }
                None if !(1..=16).contains(&ty.bytes()) => return Err(Fault::Unsupported.into()),
                None => value = self.tape.value(asker, ty.bytes() as usize, ty.is_float()),
            }
            self.trace.args.push(value);
        }
        Ok(())
    }

    fn make_up(&mut self, asker: u32, len: usize, is_float: bool) -> Vec<Cell> {
        let mut cells = vec![Cell::UNKNOWN; len];
        self.fill(asker, &mut cells, is_float);
        cells
    }

    fn fill(&mut self, asker: u32, cells: &mut [Cell], is_float: bool) {
        let word = if is_float { 8 } else { self.layout.word() };
        for (chunk, asker) in cells.chunks_mut(word).zip(u64::from(asker)..) {
            let value = self.tape.value(asker as u32, chunk.len(), is_float);
            in_order(value, chunk.len(), self.layout).scatter(chunk);
        }
    }

    fn take_written(&mut self) -> Vec<(u64, Vec<Cell>)> {
        merge(&mut self.written);
        let contents = |range: Range<u64>| {
            let mut cells = vec![Cell::UNKNOWN; (range.end - range.start) as usize];
            for (chunk, address) in cells.chunks_mut(LINE).zip(range.clone().step_by(LINE)) {
                self.memory.read(address, chunk, all(chunk.len()));
            }
            (range.start, cells)
        };
        self.written.drain(..).map(contents).collect()
    }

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
    fn yield_to(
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

    fn make_up_exit(&mut self, stack: &Stack, call: &Call) -> Result<Exit, Stop> {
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

    /// What comes before an access: it may trap, and it may be an event.
    fn begin(&mut self, access: &Access, stored: &[Cell]) -> Result<(), Stop> {
        let code = access.flags.and_then(|flags| flags.trap_code());
        let is_untouched =
            |lines: &&Lines| lines.missing(access.address, access.len) == all(access.len);
        let is_unmapped = access.address < NULL_PAGE
            || code.is_some()
                && self.may_trap
                && [&self.memory, &self.trace.frozen, &self.facts.constants]
                    .iter()
                    .all(is_untouched)
                && self.tape.choose(4) == 0;
        if is_unmapped {
            self.tape.note_pointer(access.origin);
            self.trace.unmapped = access.address..access.address + access.len as u64;
            return Err(code.map_or(Fault::BadAddress.into(), Stop::Trap));
        }
        if let Some(kind) = Kind::of_access(access) {
            let event = Event::new(access.site, kind, Values::new(), vec![stored.to_vec()]);
            self.trace.events.push(event);
        }
        Ok(())
    }

    fn epoch(&mut self) -> &mut Lines {
        self.trace.epochs.last_mut().expect("a run starts one")
    }

    fn fetch(&mut self, access: &Access, cells: &mut [Cell]) -> Result<(), Stop> {
        for (chunk, address) in cells.chunks_mut(LINE).zip((access.address..).step_by(LINE)) {
            let absent = self.memory.read(address, chunk, all(chunk.len()));
            let absent = self.facts.constants.read(address, chunk, absent);
            if absent != 0 {
                self.tape.note_pointer(access.origin);
                let blank = self.trace.frozen.read(address, chunk, absent);
                self.fill_blanks(access, address, chunk, blank);
                self.memory.write(address, chunk, absent);
                self.epoch().write(address, chunk, absent);
            }
        }
        let Some(flags) = access.flags.filter(|flags| flags.readonly()) else {
            return Ok(());
        };
        if flags.can_move() {
            (self.trace.lasting).write(access.address, cells, all(cells.len()));
        }
        self.freeze(access.address, cells)
    }

    fn fill_blanks(&mut self, access: &Access, address: u64, cells: &mut [Cell], blank: Bytes) {
        if blank != 0 {
            let new = &mut [Cell::UNKNOWN; LINE][..cells.len()];
            let asker = asker(access.site, (address - access.address) as usize);
            self.fill(asker, new, access.is_float);
            for index in (0..cells.len()).filter(|index| blank >> index & 1 != 0) {
                cells[index] = new[index];
            }
        }
    }

    /// A callee must not have changed these bytes before, and none will after.
    fn freeze(&mut self, address: u64, cells: &[Cell]) -> Result<(), Stop> {
        let new = self.trace.frozen.write(address, cells, all(cells.len()));
        let earlier = &self.trace.epochs[..self.trace.epochs.len() - 1];
        let has_touched = |epoch: &Lines| new & !epoch.missing(address, cells.len()) != 0;
        match new != 0 && earlier.iter().any(has_touched) {
            true => Err(Fault::NotReadonly.into()),
            false => Ok(()),
        }
    }
}

impl World for Recorder<'_> {
    fn read(&mut self, access: &Access, cells: &mut [Cell]) -> Result<(), Stop> {
        self.begin(access, &[])?;
        self.fetch(access, cells)
    }

    fn write(&mut self, access: &Access, cells: &[Cell]) -> Result<(), Stop> {
        self.begin(access, cells)?;
        for (chunk, address) in cells.chunks(LINE).zip((access.address..).step_by(LINE)) {
            let absent = self.memory.write(address, chunk, all(chunk.len()));
            if absent != 0 {
                if self.facts.constants.missing(address, chunk.len()) != all(chunk.len()) {
                    return Err(Fault::BadAddress.into());
                }
                self.tape.note_pointer(access.origin);
                let unseen = &[Cell::UNKNOWN; LINE][..chunk.len()];
                self.epoch().write(address, unseen, absent);
            }
        }
        (self.written).push(access.address..access.address + access.len as u64);
        Ok(())
    }

    fn call(&mut self, stack: &mut Stack, call: &Call) -> Result<Exit, Stop> {
        let (kind, structs) = (Kind::Call(call.callee), call.structs.to_vec());
        let event = Event::new(call.site, kind, Values::from_slice(call.args), structs);
        self.yield_to(stack, event, self.facts.summary(call), |this, stack| {
            this.make_up_exit(stack, call)
        })
    }

    fn executes_callees(&self) -> bool {
        !self.hides_callees
    }

    fn speculate(&mut self, access: &Access) -> Result<(), Stop> {
        if access.address < NULL_PAGE {
            return Err(Fault::BadAddress.into());
        }
        self.fetch(access, &mut [Cell::UNKNOWN; LINE][..access.len])
    }

    fn synchronize(&mut self, stack: &mut Stack, site: Site) -> Result<(), Stop> {
        let event = Event::new(site, Kind::Synchronize, Values::new(), Vec::new());
        let resume = |_: &mut Self, _: &Stack| Ok(Exit::Return(Values::new()));
        self.yield_to(stack, event, None, resume).map(drop)
    }

    #[inline]
    fn compare(&mut self, operands: [&Val; 2], bits: u32) -> Origin {
        self.coverage.compare(operands, bits)
    }

    #[inline]
    fn branch(&mut self, branch: Branch) {
        (self.coverage).branch(branch, self.tape.position, self.trace.events.len());
    }

    fn enter(&mut self, function: usize, _: Site) {
        (self.coverage).enter(self.program, function, self.trace.events.len());
    }
}
