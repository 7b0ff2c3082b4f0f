//! The world as the second program finds it.

use super::facts::Facts;
use super::lines::{Bytes, LINE, Lines, all};
use super::trace::{Base, Event, Kind, Patch, Trace, cells_of, in_order, marked_words, merge};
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
    first: &'a Stack,
    facts: &'a Facts,
    symbols: &'a Symbols,
    hides_callees: bool,
    /// The index of the next event.
    next: usize,
    epoch: usize,
    /// What was written in this epoch.
    memory: Lines,
    written: Vec<Range<u64>>,
    /// Where each escaped object of the first program lies in the second.
    places: FxHashMap<usize, u64>,
    /// How many writes there had been when control last came back.
    writes: usize,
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

    fn place(&self, address: u64) -> String {
        match self.symbols.containing(address) {
            Some((name, 0)) => format!("%{name}"),
            Some((name, offset)) => format!("%{name}+{offset}"),
            None => format!("{address:#x}"),
        }
    }

    fn describe(&self, kind: Kind) -> String {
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

    fn next_event(&self, kind: Kind) -> Result<&'a Event, String> {
        // The last event ends the run, so there always is one.
        let event = &self.trace.events[self.next];
        if event.kind == kind {
            return Ok(event);
        }
        let (actual, expected) = (self.describe(kind), self.describe(event.kind));
        Err(format!("{actual}, where the input {expected}"))
    }

    /// Compares all that the next event shows.
    fn expect(
        &mut self,
        stack: &mut Stack,
        kind: Kind,
        values: &[Val],
        structs: &[Vec<Cell>],
    ) -> Result<&'a Event, String> {
        let event = self.next_event(kind)?;
        let compared = (self.compare_operands(event, values, structs))
            .and_then(|()| self.compare_lent(stack, event, values))
            .and_then(|()| self.compare_outside(event))
            .and_then(|()| self.compare_slots(stack, event))
            .and_then(|()| self.compare_resting(stack, event));
        compared.map_err(|detail| format!("{}, but {detail}", self.describe(kind)))?;
        self.next += 1;
        Ok(event)
    }

    fn compare_operands(
        &mut self,
        event: &Event,
        values: &[Val],
        structs: &[Vec<Cell>],
    ) -> Result<(), String> {
        let sizes = |structs: &[Vec<Cell>]| structs.iter().map(Vec::len).collect::<Vec<_>>();
        if values.len() != event.values.len() || sizes(structs) != sizes(&event.bytes) {
            return Err("with another signature".to_owned());
        }
        let noun = match event.kind {
            Kind::Call(_) => "argument",
            Kind::Return => "result",
            _ => "payload",
        };
        for (index, (old, new)) in event.values.iter().zip(values).enumerate() {
            if (old.bits ^ new.bits) & !old.unknown != 0 {
                let [new, old] = [new, old].map(|value| value.bits & !old.unknown);
                return Err(format!("{noun} {index} is {new:#x} and not {old:#x}"));
            }
            if old.marks != 0 {
                let [old, new] = [old, new].map(|value| cells_of(value, self.first.layout));
                self.compare_cells(event, &old, &new, |_| format!("{noun} {index}"))?;
            }
        }
        for (index, (old, new)) in event.bytes.iter().zip(structs).enumerate() {
            let name = |offset| format!("byte {offset} of struct argument {index}");
            self.compare_cells(event, old, new, name)?;
        }
        Ok(())
    }

    fn locate(&self, patch: &Patch, args: &[Val]) -> u64 {
        let base = match patch.base {
            Base::Object(object) => self.places[&object],
            Base::Argument(index) => args[index].bits as u64,
        };
        (self.first.layout).wrap(base.wrapping_add_signed(patch.offset))
    }

    /// What is only read may as well be read where it was copied from.
    fn compare_lent(
        &mut self,
        stack: &mut Stack,
        event: &Event,
        args: &[Val],
    ) -> Result<(), String> {
        for patch in event.lent.iter().filter(|patch| !patch.cells.is_empty()) {
            let (start, len) = (self.locate(patch, args), patch.cells.len());
            let new = match stack.cells(start, len) {
                Some(cells) => cells.to_vec(),
                None => self.outside(start, len),
            };
            let name =
                |offset| format!("byte {} from a lent pointer", patch.offset + offset as i64);
            self.compare_cells(event, &patch.cells, &new, name)?;
        }
        Ok(())
    }

    fn outside(&self, start: u64, len: usize) -> Vec<Cell> {
        let mut cells = vec![Cell::UNKNOWN; len];
        for (chunk, offset) in cells.chunks_mut(LINE).zip((0..).step_by(LINE)) {
            self.fetch(start.wrapping_add(offset), chunk);
        }
        cells
    }

    fn compare_outside(&mut self, event: &Event) -> Result<(), String> {
        merge(&mut self.written);
        for range in std::mem::take(&mut self.written) {
            let after = event.written.partition_point(|old| old.0 <= range.start);
            let old = after.checked_sub(1).map(|index| &event.written[index]);
            let end = old.map_or(0, |(start, cells)| start + cells.len() as u64);
            if end < range.end {
                let place = self.place(end.max(range.start));
                return Err(format!("has written to {place}, which the input has not"));
            }
        }
        for (start, old) in &event.written {
            let new = self.outside(*start, old.len());
            let place = self.place(*start);
            let name = |offset| format!("byte {offset} from {place} in outside memory");
            self.compare_cells(event, old, &new, name)?;
        }
        Ok(())
    }

    fn compare_slots(&mut self, stack: &mut Stack, event: &Event) -> Result<(), String> {
        let mut extents = Vec::new();
        for (index, old) in &event.reachable {
            let (object, start) = (&self.first.objects[*index], self.places[index]);
            let (name, size) = (object.name(), u64::from(object.size));
            if size > 0 && !stack.has_space(start, size) {
                return Err(format!(
                    "the pointer to {name} is not one to {size} live bytes"
                ));
            }
            let owner = stack.owner(start).map(|owner| &stack.objects[owner]);
            let is_aligned = start.is_multiple_of(object.align.into());
            if !(is_aligned && owner.is_some_and(|new| new.align >= object.align)) {
                return Err(format!("{name} is not aligned to {} bytes", object.align));
            }
            let new = stack.cells(start, old.len()).unwrap_or_default();
            self.compare_cells(event, old, new, |offset| format!("byte {offset} of {name}"))?;
            extents.extend((size > 0).then_some((start, start + size, *index)));
        }
        extents.sort_unstable();
        match extents.windows(2).find(|pair| pair[1].0 < pair[0].1) {
            Some(pair) => {
                let [a, b] = [pair[0].2, pair[1].2].map(|index| self.first.objects[index].name());
                Err(format!("{a} and {b} have both escaped, and share bytes"))
            }
            None => Ok(()),
        }
    }

    fn compare_resting(&self, stack: &Stack, event: &Event) -> Result<(), String> {
        for (object, is_resting) in &event.resting {
            let writes = stack.writes_to(self.places[object], is_resting.len(), self.writes);
            if let Some(offset) = writes.flatten().find(|&offset| is_resting[offset]) {
                let name = self.first.objects[*object].name();
                return Err(format!(
                    "has written byte {offset} of {name}, which has escaped, and the input has not"
                ));
            }
        }
        Ok(())
    }

    /// The known bits must be the same, and a pointer must agree with all others to its object.
    fn compare_cells(
        &mut self,
        event: &Event,
        old: &[Cell],
        new: &[Cell],
        name: impl Fn(usize) -> String,
    ) -> Result<(), String> {
        compare_known(old, new, &name)?;
        let layout = self.first.layout;
        for (offset, word) in marked_words(old, layout) {
            let Some((index, address)) = self.first.pointee(&word) else {
                continue;
            };
            if event.reachable.iter().all(|(object, _)| *object != index) {
                continue;
            }
            let object = &self.first.objects[index];
            let new = new.get(offset..offset + layout.word());
            let new = new.and_then(|new| in_order(Val::gather(new), new.len(), layout).number());
            let start = new.map(|new| (new as u64).wrapping_sub(object.offset(address) as u64));
            let start = start.map(|start| layout.wrap(start));
            if start.is_none_or(|start| *self.places.entry(index).or_insert(start) != start) {
                let (name, object) = (name(offset), object.name());
                return Err(format!("{name} does not point to where {object} is"));
            }
        }
        Ok(())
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

fn compare_known(old: &[Cell], new: &[Cell], name: impl Fn(usize) -> String) -> Result<(), String> {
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
