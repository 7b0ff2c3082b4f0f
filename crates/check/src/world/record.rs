//! The world as the first program finds it.

use super::coverage::Coverage;
use super::facts::Facts;
use super::lines::{Bytes, LINE, Lines, all};
use super::tape::Tape;
use super::trace::{Event, Kind, Trace, in_order, merge};
use crate::machine::{
    Access, Branch, Call, Cell, Exit, Fault, Layout, Machine, NULL_PAGE, Origin, Program, Site,
    Stack, Stop, Val, Values, World, mix,
};
use std::ops::Range;

pub struct Recorder<'a> {
    pub tape: Tape,
    pub coverage: Coverage,
    pub trace: Trace,
    /// Defined callees count as unknown in this run.
    pub hides_callees: bool,
    /// A callee has returned a pointer to a slot, which the program did not expect.
    pub has_misled: bool,
    program: &'a Program<'a>,
    pub(super) facts: &'a Facts,
    pub(super) layout: Layout,
    pub(super) memory: Lines,
    written: Vec<Range<u64>>,
    /// The objects whose addresses have got out, and the latest pointer to each.
    pub(super) escaped: Vec<(usize, u64)>,
    /// How many writes there had been when control last came back.
    pub(super) writes: usize,
    may_trap: bool,
    /// In how many of four calls the callee changes what it was not given.
    pub(super) malice: usize,
}

/// Names a place that asks for input, so that its uses can be learnt.
pub(super) fn asker(site: Site, detail: usize) -> u32 {
    mix(mix((site.function as u64) << 32 | u64::from(site.inst.as_u32())) ^ detail as u64) as u32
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

    pub(super) fn make_up(&mut self, asker: u32, len: usize, is_float: bool) -> Vec<Cell> {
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

    pub(super) fn take_written(&mut self) -> Vec<(u64, Vec<Cell>)> {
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
