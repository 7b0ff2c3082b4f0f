//! Branches, calls and exceptions.

use super::memory::Memory;
use super::value::{Address, Byte, Val};
use super::{Expected, Frame, Machine, Owner};
use crate::edit::Edit;
use crate::runtime::{TAG, THROW, defined_name, imported_name};
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{
    ArgumentPurpose, BlockArg, BlockCall, ExceptionTableItem, ExternalName, FuncRef, Function,
    InstructionData, LibCall, Opcode,
};
use cranelift_codegen::isa::CallConv;

const MAX_STEPS: u32 = 20_000;
const MAX_DEPTH: u32 = 24;

/// How a call ends.
enum Exit {
    Return(Vec<Val>),
    /// An exception with this payload is on its way up.
    Throw(Val),
}

/// What follows an instruction.
enum Next {
    Continue,
    /// With the results or the payloads of a `try_call`.
    Branch(BlockCall, Vec<Val>),
    Exit(Exit),
}

impl<'a> Machine<'a> {
    /// Here and below, `None` means that the program traps or runs too long.
    pub(super) fn run(&mut self, input: [u64; 2]) -> Option<Expected> {
        if self.time > 0 {
            self.memory = Memory::new();
            self.time = 0;
        }
        let [a, b] = input.map(|number| Val::Number(number.into()));
        let args = vec![Val::Address(Memory::OUTSIDE), a, b];
        let Exit::Return(results) = self.activate(&self.functions[0], Owner::Generated(0), args)?
        else {
            return None;
        };
        let Val::Number(result) = results[0] else {
            return None;
        };
        Some(Expected {
            result: result as u64,
            memory: self.memory.outside(),
            trap_codes: std::mem::take(&mut self.trap_codes),
        })
    }

    fn activate(&mut self, func: &'a Function, owner: Owner, mut args: Vec<Val>) -> Option<Exit> {
        let start = self.time;
        let mut block = func.layout.entry_block()?;
        let mut frame = Frame {
            func,
            owner,
            inst: func.layout.first_inst(block)?,
            values: SecondaryMap::with_capacity(func.dfg.num_values()),
            first_slot: self.memory.next_object(),
            frozen: Vec::new(),
        };
        for slot in func.sized_stack_slots.values() {
            self.memory.allocate(slot.size, 1 << slot.align_shift);
        }

        self.depth += 1;
        let exit = 'blocks: loop {
            for (&param, arg) in func.dfg.block_params(block).iter().zip(args.drain(..)) {
                frame.values[param] = arg;
            }
            for inst in func.layout.block_insts(block) {
                self.time += 1;
                if self.time > MAX_STEPS || self.depth > MAX_DEPTH {
                    return None;
                }
                frame.inst = inst;
                match self.step(&mut frame)? {
                    Next::Continue => {}
                    Next::Exit(exit) => break 'blocks exit,
                    Next::Branch(edge, extra) => {
                        block = edge.block(&func.dfg.value_lists);
                        args.extend(edge.args(&func.dfg.value_lists).map(|arg| match arg {
                            BlockArg::Value(value) => frame.get(value),
                            BlockArg::TryCallRet(i) | BlockArg::TryCallExn(i) => {
                                extra.get(i as usize).cloned().unwrap_or_default()
                            }
                        }));
                    }
                }
            }
        };
        self.depth -= 1;

        for &(load, address, len) in &frame.frozen {
            let cells = self.memory.cells(address, len);
            if cells.is_none_or(|cells| cells.iter().any(|cell| cell.written > start)) {
                self.repair(&frame, Edit::Remove(load));
            }
        }
        self.free_slots(&frame);
        Some(exit)
    }

    fn free_slots(&mut self, frame: &Frame) {
        let count = frame.func.sized_stack_slots.len() as u32;
        self.memory.free(frame.first_slot..frame.first_slot + count);
    }

    fn step(&mut self, frame: &mut Frame<'a>) -> Option<Next> {
        let dfg = &frame.func.dfg;
        let data = &dfg.insts[frame.inst];
        let edge = match *data {
            InstructionData::Jump { destination, .. } => destination,
            InstructionData::Brif { blocks, .. } => blocks[usize::from(!self.condition(frame, 0))],
            InstructionData::BranchTable { table, .. } => {
                let table = &dfg.jump_tables[table];
                let case = table.as_slice().get(self.number(frame, 0) as usize);
                case.copied().unwrap_or(table.default_block())
            }
            _ if data.opcode() == Opcode::Return => {
                if self.depth == 1 {
                    return Some(Next::Exit(Exit::Return(vec![Val::Number(
                        self.number(frame, 0),
                    )])));
                }
                let results = dfg
                    .inst_args(frame.inst)
                    .iter()
                    .map(|&value| frame.get(value));
                return Some(Next::Exit(Exit::Return(results.collect())));
            }
            _ if data.opcode().is_call() => return self.call(frame),
            _ if data.opcode().is_terminator() => return None,
            _ => {
                match self.compute(frame) {
                    Some(results) => frame.set_results(results),
                    None => self.reject(frame),
                }
                return Some(Next::Continue);
            }
        };
        Some(Next::Branch(edge, Vec::new()))
    }

    fn call(&mut self, frame: &mut Frame<'a>) -> Option<Next> {
        let dfg = &frame.func.dfg;
        let data = &dfg.insts[frame.inst];
        let table = data
            .exception_table()
            .map(|table| &dfg.exception_tables[table]);
        let is_tail_call = data.opcode().is_return();
        if is_tail_call {
            self.free_slots(frame);
        }

        let results = match self.invoke(frame)? {
            Some(Exit::Return(results)) => Some(results),
            // The unwinder restores no registers, and only `tail` saves none across an exception.
            Some(Exit::Throw(_))
                if dfg.signatures[dfg.call_signature(frame.inst)?].call_conv != CallConv::Tail =>
            {
                None
            }
            Some(Exit::Throw(payload)) => {
                let handler = table
                    .into_iter()
                    .flat_map(|table| table.items())
                    .find_map(|item| match item {
                        ExceptionTableItem::Tag(tag, edge) if tag.as_u32() == TAG => Some(edge),
                        ExceptionTableItem::Default(edge) => Some(edge),
                        _ => None,
                    });
                match handler {
                    Some(edge) => return Some(Next::Branch(edge, vec![payload; 2])),
                    None if self.depth > 1 => return Some(Next::Exit(Exit::Throw(payload))),
                    None => None,
                }
            }
            None => None,
        };
        let results = results.unwrap_or_else(|| {
            self.reject(frame);
            vec![Val::default(); 2]
        });
        Some(match table {
            Some(table) => Next::Branch(*table.normal_return(), results),
            None if is_tail_call => Next::Exit(Exit::Return(results)),
            None => {
                frame.set_results(results);
                Next::Continue
            }
        })
    }

    /// Runs the callee of the current instruction. The inner `None` is a call that is undefined.
    fn invoke(&mut self, frame: &Frame<'a>) -> Option<Option<Exit>> {
        let dfg = &frame.func.dfg;
        let Some(callee) = callee(frame) else {
            return Some(None);
        };
        let name = &dfg.ext_funcs[callee].name;
        let args = dfg.inst_variable_args(frame.inst).iter();
        let mut args: Vec<Val> = args.map(|&value| frame.get(value)).collect();
        if *name == ExternalName::LibCall(LibCall::Memcmp) {
            return Some(
                self.compare_bytes(&args)
                    .map(|order| Exit::Return(vec![order])),
            );
        }
        if let Some(libcall) = memory_libcall(name) {
            let done = self.move_bytes(libcall, &args);
            return Some(done.map(|()| Exit::Return(vec![args.swap_remove(0)])));
        }

        let name = imported_name(name);
        if name == THROW.as_bytes() {
            return Some(Some(Exit::Throw(args.swap_remove(0))));
        }
        let generated = self
            .functions
            .iter()
            .position(|func| defined_name(func) == name);
        let (func, owner) = match (generated, self.target.runtime.helper(name), frame.owner) {
            (Some(index), ..) => (&self.functions[index], Owner::Generated(index)),
            (_, Some(helper), Owner::Generated(caller)) => {
                (helper, Owner::Helper(caller, frame.inst))
            }
            _ => return Some(None),
        };

        let first_copy = self.memory.next_object();
        for (arg, param) in args.iter_mut().zip(&func.signature.params) {
            if let ArgumentPurpose::StructArgument(size) = param.purpose {
                let copy = Val::Address(self.memory.allocate(size, 8));
                let source = std::mem::replace(arg, copy.clone());
                let args = [copy, source, Val::Number(size.into())];
                if self.move_bytes(LibCall::Memcpy, &args).is_none() {
                    return Some(None);
                }
            }
        }
        let copies = first_copy..self.memory.next_object();
        let exit = self.activate(func, owner, args)?;
        self.memory.free(copies);
        Some(Some(exit))
    }

    /// The result of `memcmp`.
    fn compare_bytes(&mut self, args: &[Val]) -> Option<Val> {
        let [Val::Address(a), Val::Address(b), Val::Number(len)] = args else {
            return None;
        };
        let len = u32::try_from(*len).ok()?;
        let (a, b) = (self.memory.read(*a, len)?, self.memory.read(*b, len)?);
        let is_known = a
            .iter()
            .chain(&b)
            .all(|byte| matches!(byte, Byte::Known(_)));
        is_known.then(|| if a == b { Val::Number(0) } else { Val::Nonzero })
    }

    fn move_bytes(&mut self, libcall: LibCall, args: &[Val]) -> Option<()> {
        let [Val::Address(to), from, Val::Number(len)] = args else {
            return None;
        };
        let len = u32::try_from(*len)
            .ok()
            .filter(|&len| self.memory.contains(*to, len))?;
        let overlaps =
            |from: &Address| from.object == to.object && from.offset.abs_diff(to.offset) < len;
        let bytes = match (libcall, from) {
            (LibCall::Memset, Val::Number(byte)) => vec![Byte::Known(*byte as u8); len as usize],
            (LibCall::Memcpy, Val::Address(from)) if overlaps(from) => return None,
            (LibCall::Memcpy | LibCall::Memmove, Val::Address(from)) => {
                self.memory.read(*from, len)?
            }
            _ => return None,
        };
        self.memory.write(*to, &bytes, self.time)
    }
}

/// An indirect call is defined only if its callee comes straight from `func_addr`.
fn callee(frame: &Frame) -> Option<FuncRef> {
    let dfg = &frame.func.dfg;
    let naming = match dfg.inst_fixed_args(frame.inst) {
        [address] => dfg.value_def(*address).inst()?,
        _ => frame.inst,
    };
    match dfg.insts[naming] {
        InstructionData::FuncAddr { func_ref, .. } => Some(func_ref),
        InstructionData::Call { func_ref, .. } | InstructionData::TryCall { func_ref, .. } => {
            (naming == frame.inst).then_some(func_ref)
        }
        _ => None,
    }
}

fn memory_libcall(name: &ExternalName) -> Option<LibCall> {
    match (name, imported_name(name)) {
        (ExternalName::LibCall(libcall), _) => Some(*libcall),
        (_, b"memcpy") => Some(LibCall::Memcpy),
        (_, b"memmove") => Some(LibCall::Memmove),
        (_, b"memset") => Some(LibCall::Memset),
        _ => None,
    }
}
