//! The world as the second program finds it.

use super::facts::Facts;
use super::lines::{Bytes, LINE, Lines, all};
use super::trace::{Base, Event, Kind, Patch, Trace, compare_known};
use crate::machine::{Access, Call, Cell, Exit, Machine, Site, Stack, Stop, Symbols, Val, World};
use rustc_hash::FxHashMap;
use std::ops::Range;

/// The first thing in which the second program differs.
pub struct Mismatch {
    /// What it does, as a sentence without its subject.
    pub message: String,
    /// The number of events that were alike.
    pub events: usize,
    pub site: Site,
}

pub struct Replayer<'a> {
    trace: &'a Trace,
    /// That of the first program, at its end.
    pub(super) first: &'a Stack,
    facts: &'a Facts,
    symbols: &'a Symbols,
    hides_callees: bool,
    /// The index of the next event.
    pub(super) next: usize,
    epoch: usize,
    /// What was written in this epoch.
    memory: Lines,
    pub(super) written: Vec<Range<u64>>,
    /// Where each escaped object of the first program lies in the second.
    pub(super) places: FxHashMap<usize, u64>,
    /// How many writes there had been when control last came back.
    pub(super) writes: usize,
    message: Option<String>,
}

impl<'a> Replayer<'a> {
    pub fn new(
        trace: &'a Trace,
        first: &'a Stack,
        facts: &'a Facts,
        symbols: &'a Symbols,
        hides_callees: bool,
    ) -> Self {
        Self {
            trace,
            first,
            facts,
            symbols,
            hides_callees,
            next: 0,
            epoch: 0,
            memory: Lines::default(),
            written: Vec::new(),
            places: FxHashMap::default(),
            writes: 0,
            message: None,
        }
    }

    pub fn run(mut self, machine: &mut Machine, index: usize) -> Result<(), Mismatch> {
        let args = self.trace.pass_args(&mut machine.stack);
        let end = args.and_then(|args| machine.run(&mut self, index, args));
        let verdict = match Kind::of_end(end) {
            Ok((kind, values)) => self
                .expect(&mut machine.stack, kind, &values, &[])
                .map(drop),
            Err(Stop::Fault(fault)) => Err(fault.to_string()),
            Err(Stop::Limit) => Err("runs on, long after the input has ended".to_owned()),
            Err(_) => self.message.take().map_or(Ok(()), Err),
        };
        verdict.map_err(|message| Mismatch {
            message,
            events: self.next,
            site: machine.site,
        })
    }

    fn halt(&mut self, message: String) -> Stop {
        self.message = Some(message);
        Stop::Halt
    }

    pub(super) fn place(&self, address: u64) -> String {
        match self.symbols.containing(address) {
            Some((name, 0)) => format!("%{name}"),
            Some((name, offset)) => format!("%{name}+{offset}"),
            None => format!("{address:#x}"),
        }
    }

    pub(super) fn describe(&self, kind: Kind) -> String {
        match kind {
            Kind::Call(callee) => format!("calls {}", self.place(callee)),
            Kind::Synchronize => "synchronizes with other threads".to_owned(),
            Kind::Access {
                address,
                len,
                is_write,
                code,
            } => {
                let verb = if is_write { "stores" } else { "loads" };
                format!("{verb} {len} bytes at {} with {code}", self.place(address))
            }
            Kind::Return => "returns".to_owned(),
            Kind::Throw(_) => "lets an exception out".to_owned(),
            Kind::Trap(code) => format!("traps with {code}"),
        }
    }

    pub(super) fn next_event(&self, kind: Kind) -> Result<&'a Event, String> {
        // The last event ends the run, so there always is one.
        let event = &self.trace.events[self.next];
        if event.kind == kind {
            return Ok(event);
        }
        let (actual, expected) = (self.describe(kind), self.describe(event.kind));
        Err(format!("{actual}, where the input {expected}"))
    }

    pub(super) fn locate(&self, patch: &Patch, args: &[Val]) -> u64 {
        let base = match patch.base {
            Base::Object(object) => self.places[&object],
            Base::Argument(index) => args[index].bits as u64,
        };
        (self.first.layout).wrap(base.wrapping_add_signed(patch.offset))
    }

    pub(super) fn outside(&self, start: u64, len: usize) -> Vec<Cell> {
        let mut cells = vec![Cell::UNKNOWN; len];
        for (chunk, offset) in cells.chunks_mut(LINE).zip((0..).step_by(LINE)) {
            self.fetch(start.wrapping_add(offset), chunk);
        }
        cells
    }

    /// Does what the other code did at this event.
    fn reply(&mut self, stack: &mut Stack, event: &Event, args: &[Val]) -> Result<Exit, Stop> {
        let mut exit = event.reply.exit.clone().ok_or(Stop::Halt)?;
        if event.reply.starts_epoch {
            self.memory.clear();
            self.epoch += 1;
            // So that a `readonly` load of them is found out.
            let epochs = &self.trace.epochs[self.epoch - 1..=self.epoch];
            let lines = epochs.iter().flat_map(Lines::starts);
            let changed = lines.filter(|&line| {
                let fixed = [&self.trace.frozen, &self.facts.constants];
                fixed
                    .iter()
                    .all(|lines| lines.missing(line, LINE) == all(LINE))
            });
            stack.writes.extend(changed.map(|line| (line, LINE as u32)));
        }
        for patch in &event.reply.writes {
            if stack
                .write(self.locate(patch, args), &patch.cells)
                .is_none()
            {
                return Err(
                    self.halt("lets a callee write outside the slot that it is lent".to_owned())
                );
            }
        }
        self.writes = stack.writes.len();
        let (Exit::Return(values) | Exit::Throw(_, values)) = &mut exit;
        for value in values {
            if let Some((index, address)) = self.first.pointee(value) {
                let offset = self.first.objects[index].offset(address);
                *value = stack.pointer(self.places[&index].wrapping_add_signed(offset));
            }
        }
        Ok(exit)
    }

    /// Gives the bytes that the first program has not touched.
    fn fetch(&self, address: u64, cells: &mut [Cell]) -> Bytes {
        let (epoch, lasting) = (&self.trace.epochs[self.epoch], &self.trace.lasting);
        [&self.memory, epoch, lasting, &self.facts.constants]
            .iter()
            .fold(all(cells.len()), |wanted, lines| {
                lines.read(address, cells, wanted)
            })
    }

    fn fetch_touched(
        &mut self,
        verb: &str,
        access: &Access,
        cells: &mut [Cell],
    ) -> Result<(), Stop> {
        for (chunk, address) in cells.chunks_mut(LINE).zip((access.address..).step_by(LINE)) {
            let untouched = self.fetch(address, chunk);
            if untouched != 0 {
                let place = self.place(address + u64::from(untouched.trailing_zeros()));
                let since = if self.epoch > 0 {
                    " since a callee changed memory"
                } else {
                    ""
                };
                return Err(self.halt(format!(
                    "{verb} {place}, which the input has not touched{since}"
                )));
            }
        }
        Ok(())
    }

    /// What comes before an access: it may trap, and it may be an event.
    fn begin(&mut self, access: &Access, stored: &[Cell]) -> Result<(), Stop> {
        let unmapped = &self.trace.unmapped;
        if self.next + 1 == self.trace.events.len()
            && access.address < unmapped.end
            && unmapped.start < access.address + access.len as u64
        {
            return Err(match access.flags.and_then(|flags| flags.trap_code()) {
                Some(code) => Stop::Trap(code),
                None => self.halt("has no trap code on an access that traps".to_owned()),
            });
        }
        if let Some(kind) = Kind::of_access(access) {
            let name = |offset| format!("{}, but byte {offset}", self.describe(kind));
            let compared = self.next_event(kind);
            let compared = compared.and_then(|event| compare_known(&event.bytes[0], stored, name));
            compared.map_err(|message| self.halt(message))?;
            self.next += 1;
        }
        Ok(())
    }
}

impl World for Replayer<'_> {
    fn read(&mut self, access: &Access, cells: &mut [Cell]) -> Result<(), Stop> {
        self.begin(access, &[])?;
        self.fetch_touched("reads", access, cells)
    }

    fn write(&mut self, access: &Access, cells: &[Cell]) -> Result<(), Stop> {
        self.begin(access, cells)?;
        for (chunk, address) in cells.chunks(LINE).zip((access.address..).step_by(LINE)) {
            self.memory.write(address, chunk, all(chunk.len()));
        }
        (self.written).push(access.address..access.address + access.len as u64);
        Ok(())
    }

    fn call(&mut self, stack: &mut Stack, call: &Call) -> Result<Exit, Stop> {
        let event = self.expect(stack, Kind::Call(call.callee), call.args, call.structs);
        let event = event.map_err(|message| self.halt(message))?;
        match self.reply(stack, event, call.args)? {
            Exit::Return(mut results) => {
                results.resize(call.signature.returns.len(), Val::default());
                Ok(Exit::Return(results))
            }
            exit => Ok(exit),
        }
    }

    fn executes_callees(&self) -> bool {
        !self.hides_callees
    }

    fn speculate(&mut self, access: &Access) -> Result<(), Stop> {
        let cells = &mut [Cell::UNKNOWN; LINE][..access.len];
        self.fetch_touched("claims `can_move`, which lets it read", access, cells)
    }

    fn synchronize(&mut self, stack: &mut Stack, _: Site) -> Result<(), Stop> {
        let event = self.expect(stack, Kind::Synchronize, &[], &[]);
        let event = event.map_err(|message| self.halt(message))?;
        self.reply(stack, event, &[]).map(drop)
    }
}
