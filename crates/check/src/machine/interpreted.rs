//! Instructions that only compute, and whose meaning comes from `cranelift-interpreter`.

use super::value::{mask, mix};
use crate::panic::catch_panic;
use cranelift_codegen::data_value::DataValue;
use cranelift_codegen::ir::{
    Function, Inst, InstructionData, Opcode, TrapCode, Type, Value, types,
};
use cranelift_interpreter::instruction::DfgInstructionContext;
use cranelift_interpreter::interpreter::InterpreterState;
use cranelift_interpreter::state::State;
use cranelift_interpreter::step::{ControlFlow, CraneliftTrap, step};
use smallvec::SmallVec;

type Numbers = SmallVec<[u128; 3]>;

/// One instruction, in a function of its own so that the interpreter's frame is small.
pub struct Interpreted {
    pub args: Vec<Value>,
    pub results: Vec<(Value, Type)>,
    pub can_trap: bool,
    func: Function,
    inst: Inst,
}

impl Interpreted {
    pub fn new(source: &Function, inst: Inst) -> Self {
        let dfg = &source.dfg;
        let args: Vec<Value> = (dfg.inst_args(inst).iter())
            .map(|&arg| dfg.resolve_aliases(arg))
            .collect();
        let mut func = Function::new();
        let block = func.dfg.make_block();
        let params: Vec<Value> = (args.iter())
            .map(|&arg| func.dfg.append_block_param(block, dfg.value_type(arg)))
            .collect();
        let mut data = dfg.insts[inst];
        if let InstructionData::Shuffle { imm, .. } = &mut data {
            *imm = func.dfg.immediates.push(dfg.immediates[*imm].clone());
        }
        let copy = func.dfg.make_inst(data);
        func.dfg.inst_args_mut(copy).copy_from_slice(&params);
        func.dfg.make_inst_results(copy, dfg.ctrl_typevar(inst));
        Self {
            args,
            results: (dfg.inst_results(inst).iter())
                .map(|&result| (result, dfg.value_type(result)))
                .collect(),
            can_trap: data.opcode().can_trap(),
            func,
            inst: copy,
        }
    }

    /// What the interpreter lacks is some function of the operands, which serves to compare runs.
    pub fn evaluate(&self, args: &[u128]) -> Result<Numbers, TrapCode> {
        let results = catch_panic(|| self.step(args)).ok().flatten();
        let results = results.unwrap_or_else(|| {
            let opcode = self.func.dfg.insts[self.inst].opcode() as u64;
            let halves = args
                .iter()
                .flat_map(|&arg| [arg as u64, (arg >> 64) as u64]);
            let hash = halves.fold(opcode, |hash, half| mix(hash ^ half));
            let hash = u128::from(hash) << 64 | u128::from(mix(hash));
            Ok(self.results.iter().map(|_| hash).collect())
        })?;
        let opcode = self.func.dfg.insts[self.inst].opcode();
        let fit = |(bits, &(_, ty)): (u128, &(Value, Type))| match opcode {
            Opcode::Fadd | Opcode::Fsub | Opcode::Fmul | Opcode::Fdiv => with_one_nan(bits, ty),
            _ => bits,
        } & mask(ty.bits());
        Ok(results.into_iter().zip(&self.results).map(fit).collect())
    }

    fn step(&self, args: &[u128]) -> Option<Result<Numbers, TrapCode>> {
        let dfg = &self.func.dfg;
        let mut state = InterpreterState::default();
        state.push_frame(&self.func);
        for (&param, bits) in dfg.inst_args(self.inst).iter().zip(args) {
            let value = DataValue::read_from_slice_le(&bits.to_le_bytes(), dfg.value_type(param));
            state.current_frame_mut().set(param, value);
        }
        let bits = |value: &DataValue| {
            let mut bytes = [0; 16];
            value.write_to_slice_le(&mut bytes);
            u128::from_le_bytes(bytes)
        };
        match step(&mut state, DfgInstructionContext::new(self.inst, dfg)).ok()? {
            ControlFlow::Assign(values) => Some(Ok(values.iter().map(bits).collect())),
            ControlFlow::Trap(CraneliftTrap::User(code)) => Some(Err(code)),
            _ => None,
        }
    }
}

/// Each lane that is a NaN becomes the one that scalar arithmetic gives.
fn with_one_nan(bits: u128, ty: Type) -> u128 {
    let width = ty.lane_bits();
    (0..ty.bits())
        .step_by(width as usize)
        .fold(0, |all, start| {
            let lane = bits >> start & mask(width);
            let lane = match ty.lane_type() {
                types::F32 if f32::from_bits(lane as u32).is_nan() => f32::NAN.to_bits().into(),
                types::F64 if f64::from_bits(lane as u64).is_nan() => f64::NAN.to_bits().into(),
                _ => lane,
            };
            all | lane << start
        })
}
