//! The accesses to outside memory that are left after Cranelift's optimiser, in the order of a run.
//!
//! Results cannot show a lost access, since the fuzzer has no device and no second thread.

use crate::finding::{Finding, Symptom};
use crate::never_worse::compiled;
use crate::runtime::outside;
use crate::target::Target;
use cranelift_codegen::ir::Function;
use cranelift_sroa_check::machine::{
    Access, Call, Cell, Exit, Fault, Layout, Limits, Machine, Program, Site, Stack, Stop, Symbols,
    Val, World,
};
use std::ops::Range;
use std::sync::Arc;

const LIMITS: Limits = Limits {
    steps: 100_000,
    depth: 24,
};

/// One load or store.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Event {
    pub is_write: bool,
    pub offset: u64,
    pub len: usize,
}

/// What one run does to outside memory, but for `memcpy` and its kin.
#[derive(Default)]
pub(crate) struct Traffic {
    pub all: Vec<Event>,
    /// Those that no pass may drop: the stores and the loads that may trap, unless they repeat a load
    /// with no store or call in between.
    pub required: Vec<Event>,
    outside: Range<u64>,
    /// The loads since the last store or call.
    recent: Vec<u64>,
}

/// Functions as Cranelift's optimiser leaves them, ready to run.
pub(crate) struct Optimized(Vec<Function>);

impl Optimized {
    pub fn new(functions: &[Function], target: &Target) -> Result<Self, Finding> {
        let optimize = |func| Ok(compiled(func, target)?.func);
        functions
            .iter()
            .map(optimize)
            .collect::<Result<_, _>>()
            .map(Self)
    }

    /// Calls the first function with `size` bytes of outside memory, and then `numbers`. Gives `None`
    /// if the executor cannot follow it to its return.
    pub fn run(&self, target: &Target, size: u32, numbers: &[u64]) -> Option<Traffic> {
        let symbols = Symbols::new(Layout::of(target.isa(false)), self.0.iter());
        let program = Program::new(self.0.iter(), Arc::new(symbols));
        let mut machine = Machine::new(&program, true);
        machine.reset(LIMITS, 0);
        let start = machine.stack.allocate(size, 16, None)?;
        for (cell, offset) in machine
            .stack
            .cells(start, size as usize)?
            .iter_mut()
            .zip(0..)
        {
            *cell = Cell::known(outside::initial(offset));
        }
        let numbers = numbers.iter().map(|&number| Val::known(number.into()));
        let args = [machine.stack.pointer(start)]
            .into_iter()
            .chain(numbers)
            .collect();
        let mut traffic = Traffic {
            outside: start..start + u64::from(size),
            ..Traffic::default()
        };
        matches!(machine.run(&mut traffic, 0, args), Ok(Exit::Return(_))).then_some(traffic)
    }
}

impl Traffic {
    /// Fails unless this run has all that is required of `stock`'s, in the same order.
    pub fn keeps(&self, stock: &Self) -> Result<(), Finding> {
        let mut ours = self.all.iter();
        match stock
            .required
            .iter()
            .position(|event| !ours.any(|it| it == event))
        {
            Some(index) => Err(Symptom::LostAccess.with(format!(
                "number {index} of {:?} is not in {:?}",
                stock.required, self.all
            ))),
            None => Ok(()),
        }
    }
}

impl World for Traffic {
    fn read(&mut self, _: &Access, _: &mut [Cell]) -> Result<(), Stop> {
        Err(Fault::BadAddress.into())
    }

    fn write(&mut self, _: &Access, _: &[Cell]) -> Result<(), Stop> {
        Err(Fault::BadAddress.into())
    }

    fn call(&mut self, _: &mut Stack, _: &Call) -> Result<Exit, Stop> {
        Err(Fault::BadCall.into())
    }

    fn admit(&mut self, access: &Access) -> Result<(), Fault> {
        if let Some(flags) = access
            .flags
            .filter(|_| self.outside.contains(&access.address))
        {
            let event = Event {
                is_write: access.is_write,
                offset: access.address - self.outside.start,
                len: access.len,
            };
            self.all.push(event);
            if (access.is_write || !flags.notrap()) && !self.recent.contains(&access.address) {
                self.required.push(event);
            }
            self.recent.push(access.address);
        }
        if access.is_write {
            self.recent.clear();
        }
        Ok(())
    }

    fn enter(&mut self, _: usize, _: Site) {
        self.recent.clear();
    }
}
