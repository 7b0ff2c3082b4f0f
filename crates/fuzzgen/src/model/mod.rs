//! An interpreter for generated programs that notices everything undefined.
//!
//! The generator and the shrinker only aim at defined programs. This model runs a program on its
//! inputs and names each instruction that computes with a never-written byte or with the number
//! in an address, leaves its object, or breaks a promise in its flags. [`settle`] removes those.
//! Paths that the inputs do not take stay as they are, however wild: they are valid input too.

mod compute;
mod flow;
mod memory;
mod value;

use crate::case::Case;
use crate::edit::Edit;
use crate::target::Target;
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{Function, Inst, TrapCode, Value};
use memory::Memory;
use value::{Address, Val};

/// One removal can expose the next fault, but seldom this many times over.
const MAX_REPAIRS: usize = 12;

/// What one run of a program must do.
#[derive(Clone)]
pub(crate) struct Expected {
    pub result: u64,
    /// The outside memory, less the bytes that hold padding or parts of addresses.
    pub memory: Vec<Option<u8>>,
    /// The trap codes of its accesses to the outside memory.
    pub trap_codes: Vec<TrapCode>,
}

/// Makes `case` defined on its inputs, and says what it does on each. `None` if it runs too long.
pub(crate) fn settle(mut case: Case, target: &Target) -> Option<Case> {
    for _ in 0..MAX_REPAIRS {
        let mut machine = Machine {
            functions: &case.functions,
            target,
            memory: Memory::new(),
            time: 0,
            depth: 0,
            trap_codes: Vec::new(),
            repairs: Vec::new(),
        };
        let runs = case.inputs.iter().map(|&input| machine.run(input));
        let expected = runs.collect::<Option<Vec<_>>>()?;
        let repairs = machine.repairs;
        if repairs.is_empty() {
            return Some(Case { expected, ..case });
        }
        for (function, edit) in repairs {
            edit.apply(&mut case.functions[function]);
        }
    }
    None
}

struct Machine<'a> {
    functions: &'a [Function],
    target: &'a Target,
    memory: Memory,
    /// The instructions that this run has executed.
    time: u32,
    depth: u32,
    trap_codes: Vec<TrapCode>,
    /// A run goes on as if these had been applied, so that one run finds most faults.
    repairs: Vec<(usize, Edit)>,
}

/// Where a fault is mended.
#[derive(Clone, Copy)]
enum Owner {
    /// In the generated function with this index.
    Generated(usize),
    /// At the call by which a generated function entered a helper.
    Helper(usize, Inst),
}

struct Frame<'a> {
    func: &'a Function,
    owner: Owner,
    inst: Inst,
    values: SecondaryMap<Value, Val>,
    first_slot: u32,
    /// The `readonly` loads, whose bytes must not change while this frame lives.
    frozen: Vec<(Inst, Address, u32)>,
}

impl Frame<'_> {
    fn get(&self, value: Value) -> Val {
        self.values[self.func.dfg.resolve_aliases(value)].clone()
    }

    fn arg(&self, index: usize) -> Val {
        self.get(self.func.dfg.inst_args(self.inst)[index])
    }

    fn set_results(&mut self, results: impl IntoIterator<Item = Val>) {
        for (&value, result) in self.func.dfg.inst_results(self.inst).iter().zip(results) {
            self.values[value] = result;
        }
    }
}

impl Machine<'_> {
    fn repair(&mut self, frame: &Frame, edit: Edit) {
        let repair = match frame.owner {
            Owner::Generated(function) => (function, edit),
            Owner::Helper(function, call) => (function, Edit::Remove(call)),
        };
        if !self.repairs.contains(&repair) {
            self.repairs.push(repair);
        }
    }

    /// The current instruction is undefined, so it goes and its results become zero.
    fn reject(&mut self, frame: &mut Frame) {
        self.repair(frame, Edit::Remove(frame.inst));
        frame.set_results(std::iter::repeat(Val::default()));
    }

    /// An argument that must be a number, or else becomes zero.
    fn number(&mut self, frame: &Frame, index: usize) -> u128 {
        if let Val::Number(number) = frame.arg(index) {
            return number;
        }
        self.repair(frame, Edit::ZeroArgument(frame.inst, index));
        0
    }

    /// An argument that is tested against zero.
    fn condition(&mut self, frame: &Frame, index: usize) -> bool {
        match frame.arg(index) {
            Val::Address(address) if self.memory.contains(address, 0) => true,
            Val::Nonzero => true,
            _ => self.number(frame, index) != 0,
        }
    }
}
