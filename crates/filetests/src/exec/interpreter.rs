//! Functions in `cranelift-interpreter`.
//!
//! It lacks a few things that frontends and the pass rely on, so each function is first rewritten
//! to do without them.

use super::libcalls;
use crate::{catch_panic, in_function};
use anyhow::{Result, bail, ensure};
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::data_value::DataValue;
use cranelift_codegen::ir::{
    BlockArg, Endianness, ExceptionTable, Function, Inst, InstBuilder, InstructionData,
    MemFlagsData, Opcode, StackSlotData, StackSlotKind, Value, types,
};
use cranelift_interpreter::environment::FunctionStore;
use cranelift_interpreter::interpreter::{self, InterpreterError, InterpreterState};
use cranelift_interpreter::step::{ControlFlow, StepError};
use std::collections::HashSet;

/// The alignment of the widest access.
const SLOT_ALIGN: u32 = 16;

/// The functions of a file, ready for Cranelift's interpreter, with Cranelift's libcalls.
pub struct Interpreter {
    functions: Vec<Function>,
}

impl Interpreter {
    /// Takes `functions`, which must verify.
    pub fn new(mut functions: Vec<Function>) -> Result<Self> {
        libcalls::supply(&mut functions)?;
        let mut names = HashSet::new();
        for (index, func) in functions.iter_mut().enumerate() {
            in_function(index, &func.name.clone(), || {
                let is_new = names.insert(func.name.clone());
                ensure!(is_new, "another function has the same name");
                replace_missing_insts(func);
                pad_slots(func);
                Ok(())
            })?;
        }
        Ok(Self { functions })
    }

    /// Calls the function at `index`. A trap is an error.
    pub fn call(&self, index: usize, args: &[DataValue]) -> Result<Vec<DataValue>> {
        let mut functions = FunctionStore::default();
        for func in &self.functions {
            functions.add(func.name.to_string(), func);
        }
        let state = InterpreterState {
            functions,
            // The stack starts at address 0, which no slot may have.
            stack: vec![0; SLOT_ALIGN as usize],
            frame_offset: SLOT_ALIGN as usize,
            ..InterpreterState::default()
        };
        let name = self.functions[index].name.to_string();
        match catch_panic(|| interpreter::Interpreter::new(state).call_by_name(&name, args))? {
            Ok(ControlFlow::Return(results)) => Ok(results.into_vec()),
            Ok(ControlFlow::Trap(trap)) => bail!("the code trapped: {trap}"),
            Ok(other) => bail!("the interpreter stopped at {other:?}"),
            Err(InterpreterError::StepError(StepError::UnknownFunction(callee))) => {
                bail!("the interpreter cannot call {callee}, which the file does not define")
            }
            Err(error) => Err(error.into()),
        }
    }
}

/// The interpreter lays slots end to end whatever their alignment, and refuses the address just
/// past one.
fn pad_slots(func: &mut Function) {
    for slot in func.sized_stack_slots.values_mut() {
        slot.size = (slot.size + 1).next_multiple_of(SLOT_ALIGN);
    }
}

fn replace_missing_insts(func: &mut Function) {
    let layout = &func.layout;
    let insts: Vec<Inst> = layout
        .blocks()
        .flat_map(|b| layout.block_insts(b))
        .collect();
    for inst in insts {
        let mut pos = FuncCursor::new(func).at_inst(inst);
        let args = pos.func.dfg.inst_args(inst).to_vec();
        match pos.func.dfg.insts[inst] {
            InstructionData::TryCall {
                func_ref,
                exception,
                ..
            } => {
                let call = pos.ins().call(func_ref, &args);
                jump_to_normal_return(pos.func, inst, call, exception);
            }
            InstructionData::TryCallIndirect { exception, .. } => {
                let signature = pos.func.dfg.exception_tables[exception].signature();
                let call = pos.ins().call_indirect(signature, args[0], &args[1..]);
                jump_to_normal_return(pos.func, inst, call, exception);
            }
            data if data.opcode() == Opcode::SequencePoint => {
                pos.remove_inst();
            }
            data if data.opcode() == Opcode::Bitcast => bitcast_in_memory(pos, inst, args[0]),
            InstructionData::Load { .. } | InstructionData::Store { .. } => {
                add_negative_offset(&mut pos, inst);
                widen_after_load(pos, inst);
            }
            _ => {}
        }
    }
}

/// Nothing can throw in the interpreter, so a `try_call` always returns.
fn jump_to_normal_return(func: &mut Function, try_call: Inst, call: Inst, table: ExceptionTable) {
    let dfg = &func.dfg;
    let edge = *dfg.exception_tables[table].normal_return();
    let args: Vec<BlockArg> = (edge.args(&dfg.value_lists))
        .map(|arg| match arg {
            BlockArg::TryCallRet(index) => dfg.inst_results(call)[index as usize].into(),
            other => other,
        })
        .collect();
    let block = edge.block(&dfg.value_lists);
    func.replace(try_call).jump(block, &args);
}

/// The interpreter takes the offset of a load or store as unsigned.
fn add_negative_offset(pos: &mut FuncCursor, access: Inst) {
    let mut data = pos.func.dfg.insts[access];
    if let InstructionData::Load {
        arg: base, offset, ..
    }
    | InstructionData::Store {
        args: [_, base],
        offset,
        ..
    } = &mut data
        && i64::from(*offset) < 0
    {
        let ty = pos.func.dfg.value_type(*base);
        let distance = pos.ins().iconst(ty, -i64::from(*offset));
        *base = pos.ins().isub(*base, distance);
        *offset = 0.into();
        pos.func.dfg.insts[access] = data;
    }
}

/// The interpreter lacks the loads that widen the lanes of a vector.
fn widen_after_load(mut pos: FuncCursor, load: Inst) {
    let InstructionData::Load {
        opcode,
        arg,
        flags,
        offset,
    } = pos.func.dfg.insts[load]
    else {
        return;
    };
    let (narrow, widen) = match opcode {
        Opcode::Uload8x8 => (types::I8X16, Opcode::UwidenLow),
        Opcode::Sload8x8 => (types::I8X16, Opcode::SwidenLow),
        Opcode::Uload16x4 => (types::I16X8, Opcode::UwidenLow),
        Opcode::Sload16x4 => (types::I16X8, Opcode::SwidenLow),
        Opcode::Uload32x2 => (types::I32X4, Opcode::UwidenLow),
        Opcode::Sload32x2 => (types::I32X4, Opcode::SwidenLow),
        _ => return,
    };
    let (flags, lane_type) = (pos.func.dfg.mem_flags[flags], narrow.lane_type());
    let zero = pos.ins().iconst(lane_type, 0);
    let mut vector = pos.ins().splat(narrow, zero);
    for lane in 0..narrow.lane_count() as u8 / 2 {
        let offset = i32::from(offset) + i32::from(lane) * lane_type.bytes() as i32;
        let value = pos.ins().load(lane_type, flags, arg, offset);
        vector = pos.ins().insertlane(vector, value, lane);
    }
    pos.func.replace(load).Unary(widen, narrow, vector);
}

/// The interpreter cannot cast between a vector and a scalar, but it can store one and load the
/// other.
fn bitcast_in_memory(mut pos: FuncCursor, bitcast: Inst, value: Value) {
    let dfg = &pos.func.dfg;
    let to = dfg.value_type(dfg.first_result(bitcast));
    if dfg.value_type(value).is_vector() == to.is_vector() {
        return;
    }
    let slot = StackSlotData::new(StackSlotKind::ExplicitSlot, to.bytes(), 0);
    let slot = pos.func.create_sized_stack_slot(slot);
    let flags = pos.func.dfg.insts[bitcast].memflags();
    let order = flags.and_then(|flags| pos.func.dfg.mem_flags[flags].explicit_endianness());
    let flags = MemFlagsData::new().with_endianness(order.unwrap_or(Endianness::Little));
    let address = pos.ins().stack_addr(types::I64, slot, 0);
    pos.ins().store(flags, value, address, 0);
    pos.func.replace(bitcast).load(to, flags, address, 0);
}
