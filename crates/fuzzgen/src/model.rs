//! Says what a generated program must do, and removes from it whatever is undefined.
//!
//! The generator and the shrinker only aim at defined programs. The reference executor runs a
//! program on its inputs and names each instruction that computes with a never-written byte or with
//! the number in an address, leaves its object, or breaks a promise in its flags. [`settle`] removes
//! those. Paths that the inputs do not take stay as they are, however wild: they are valid input too.

use crate::case::Case;
use crate::data::place_data;
use crate::runtime::{DELIBERATE_TRAP, TAG, THROW, defined_name, outside};
use crate::target::Target;
use cranelift_codegen::ir::{Function, Signature, TrapCode};
use cranelift_codegen::isa::CallConv;
use cranelift_sroa_check::machine::{
    Access, Call, Cell, Exit, Fault, Layout, Limits, Machine, Program, Site, Stack, Stop, Symbols,
    Val, World,
};
use cranelift_sroa_check::reduce::Edit;
use rustc_hash::{FxHashMap, FxHashSet};
use std::sync::Arc;

/// One removal can expose the next fault, but seldom this many times over.
const MAX_REPAIRS: usize = 12;

const LIMITS: Limits = Limits {
    steps: 30_000,
    depth: 24,
};

/// What one run of a program must do.
#[derive(Clone)]
pub(crate) struct Expected {
    /// `None` if it traps.
    pub result: Option<u64>,
    /// The outside memory, less the bytes that hold padding or parts of addresses.
    pub memory: Vec<Option<u8>>,
    /// The trap codes of its accesses to the outside memory.
    pub trap_codes: Vec<TrapCode>,
}

/// Makes `case` defined on its inputs, and says what it does on each. `None` if it runs too long.
pub(crate) fn settle(mut case: Case, target: &Target) -> Option<Case> {
    for _ in 0..MAX_REPAIRS {
        let helpers = target.runtime.helpers().iter();
        let helpers = helpers.filter(|helper| defined_name(helper) != THROW.as_bytes());
        let placed = place_data(&case.functions, &case.facts, target.isa(false));
        let functions = placed.iter().chain(helpers);
        let symbols = Symbols::new(Layout::of(target.isa(false)), functions.clone());
        let symbols = Arc::new(symbols);
        let program = Program::new(functions, symbols.clone());
        let mut machine = Machine::new(&program, true);
        let mut model = Model {
            functions: &placed,
            symbols: &symbols,
            target,
            outside: 0,
            helper_call: machine.site,
            regions: FxHashMap::default(),
            drafts: &case.functions,
            data: FxHashSet::default(),
            touched: FxHashSet::default(),
            trap_codes: Vec::new(),
            repairs: Vec::new(),
        };
        let runs = (case.inputs.iter()).map(|&input| model.run(&mut machine, input));
        let expected = runs.collect::<Option<Vec<_>>>()?;
        let repairs = model.repairs;
        if repairs.is_empty() {
            return Some(Case { expected, ..case });
        }
        for (function, edit) in repairs {
            edit.apply(&mut case.functions[function]);
        }
    }
    None
}

/// A world with nothing in it. The outside memory is an object, so that its address is unknown.
struct Model<'a> {
    /// The generated ones, which the helpers follow in the program.
    functions: &'a [Function],
    /// The same, without the instructions that build their data.
    drafts: &'a [Function],
    symbols: &'a Symbols,
    target: &'a Target,
    outside: u64,
    /// The latest call of a helper, at which the faults of that helper are mended.
    helper_call: Site,
    /// The one alias region in which each byte is accessed.
    regions: FxHashMap<u64, Option<u32>>,
    /// The bytes of read-only data.
    data: FxHashSet<u64>,
    /// The bytes that this run has read or written.
    touched: FxHashSet<u64>,
    trap_codes: Vec<TrapCode>,
    /// A run goes on as if these had been applied, so that one run finds most faults.
    repairs: Vec<(usize, Edit)>,
}

impl Model<'_> {
    fn run(&mut self, machine: &mut Machine, input: [u64; 2]) -> Option<Expected> {
        machine.reset(LIMITS, 0);
        self.regions.clear();
        self.data.clear();
        self.touched.clear();
        let size = outside::SIZE as usize;
        self.outside = machine.stack.allocate(outside::SIZE, 16, None)?;
        for (cell, offset) in machine.stack.cells(self.outside, size)?.iter_mut().zip(0..) {
            *cell = Cell::known(outside::initial(offset));
        }

        let [a, b] = input.map(|number| Val::known(number.into()));
        let args = [machine.stack.pointer(self.outside), a, b];
        let result = match machine.run(self, 0, args[..].into()) {
            Ok(Exit::Return(results)) => Some(results[0].number().unwrap_or_else(|| {
                self.forgive(&Fault::Unknown(0).into(), machine.site);
                0
            }) as u64),
            Err(Stop::Trap(_)) if self.target.dialect.traps => None,
            _ => return None,
        };
        let memory = machine.stack.cells(self.outside, size)?;
        Some(Expected {
            result,
            memory: memory.iter().map(|cell| cell.number()).collect(),
            trap_codes: std::mem::take(&mut self.trap_codes),
        })
    }
}

impl World for Model<'_> {
    const IS_STRICT: bool = true;

    fn read(&mut self, _: &Access, _: &mut [Cell]) -> Result<(), Stop> {
        Err(Fault::BadAddress.into())
    }

    fn write(&mut self, _: &Access, _: &[Cell]) -> Result<(), Stop> {
        Err(Fault::BadAddress.into())
    }

    fn call(&mut self, _: &mut Stack, call: &Call) -> Result<Exit, Stop> {
        match self.symbols.name(call.callee) {
            Some(THROW) => Ok(Exit::Throw(TAG, [call.args[0]; 2].into())),
            _ => Err(Fault::BadCall.into()),
        }
    }

    /// The unwinder restores no registers, and only `tail` saves none across an exception.
    fn may_unwind(&self, signature: &Signature, ends_run: bool) -> bool {
        signature.call_conv == CallConv::Tail && !ends_run
    }

    fn admit(&mut self, access: &Access) -> Result<(), Fault> {
        let bytes = access.address..access.address + access.len as u64;
        let own = self.drafts.get(access.site.function);
        if own.is_some_and(|func| !func.dfg.inst_is_valid(access.site.inst)) {
            self.data.extend(bytes.clone());
        } else if access.is_write && bytes.clone().any(|byte| self.data.contains(&byte)) {
            return Err(Fault::BadAddress);
        }
        let is_repeated = self.touched.contains(&access.address);
        self.touched.extend(bytes.clone());

        let is_generated = own.is_some();
        let Some(flags) = access.flags.filter(|_| is_generated) else {
            return Ok(());
        };
        let offset = access.address.wrapping_sub(self.outside);
        let is_constant = (outside::CONSTANT.into()..outside::SIZE.into()).contains(&offset);
        let has_regions = |func: &Function| func.dfg.alias_regions.len() > 0;
        if (access.is_write || !is_constant) && self.functions.iter().any(has_regions) {
            let mut settled = bytes.clone().filter_map(|byte| self.regions.get(&byte));
            if settled.any(|&region| region != access.region) {
                return Err(Fault::MixedRegions);
            }
            self.regions.extend(bytes.map(|byte| (byte, access.region)));
        }
        if offset < outside::SIZE.into() {
            // A load that repeats an access cannot trap, and may go unless its code is a user's.
            let may_go = is_repeated && !access.is_write;
            let stays = |code: &TrapCode| !may_go || !TrapCode::non_user_traps().contains(code);
            self.trap_codes.extend(flags.trap_code().filter(stays));
        }
        Ok(())
    }

    fn enter(&mut self, _: usize, from: Site) {
        if from.function < self.functions.len() {
            self.helper_call = from;
        }
    }

    fn forgive(&mut self, stop: &Stop, site: Site) -> bool {
        let is_plain = |func: &Function| {
            let opcode = func.dfg.insts[site.inst].opcode();
            !(opcode.can_load() || opcode.can_store() || opcode.is_call())
        };
        let repair = match (stop, self.functions.get(site.function)) {
            (Stop::Limit | Stop::Halt | Stop::Trap(DELIBERATE_TRAP), _) => return false,
            (_, None) => (
                self.helper_call.function,
                Edit::Remove(self.helper_call.inst),
            ),
            (&Stop::Fault(Fault::Unknown(index)), Some(func)) if is_plain(func) => {
                (site.function, Edit::ZeroArgument(site.inst, index))
            }
            _ => (site.function, Edit::Remove(site.inst)),
        };
        if !self.repairs.contains(&repair) {
            self.repairs.push(repair);
        }
        true
    }
}
