//! Changes that simplify a function and keep it valid, and need not keep its meaning.

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::immediates::{Ieee16, Ieee32, Ieee64};
use cranelift_codegen::ir::types::*;
use cranelift_codegen::ir::{
    BlockArg, Endianness, Function, Inst, InstBuilder, MemFlagsData, Value,
};

/// A change at one instruction.
#[derive(Clone, Copy, PartialEq)]
#[non_exhaustive]
pub enum Edit {
    /// The results become zero. A `try_call` takes its normal edge, and a tail call returns.
    Remove(Inst),
    /// A branch becomes a return of zeros.
    Return(Inst),
    /// The argument with this index becomes zero.
    ZeroArgument(Inst, usize),
    /// The first result becomes the argument with this index, which has its type.
    Bypass(Inst, usize),
    /// A branch always takes the edge with this index.
    TakeEdge(Inst, usize),
    /// An access keeps its byte order, and promises only that it does not trap.
    PlainFlags(Inst),
}

impl Edit {
    pub(super) fn inst(self) -> Inst {
        let (Self::Remove(inst)
        | Self::Return(inst)
        | Self::ZeroArgument(inst, _)
        | Self::Bypass(inst, _)
        | Self::TakeEdge(inst, _)
        | Self::PlainFlags(inst)) = self;
        inst
    }

    /// Does nothing if the instruction has been removed, or has a dynamic vector, which has no zero.
    pub fn apply(self, func: &mut Function) {
        let (inst, dfg) = (self.inst(), &func.dfg);
        let values = dfg
            .inst_values(inst)
            .chain(dfg.inst_results(inst).iter().copied());
        let returns = func
            .signature
            .returns
            .iter()
            .map(|result| result.value_type);
        let has_dynamic =
            (values.map(|value| dfg.value_type(value)).chain(returns)).any(Type::is_dynamic_vector);
        if func.layout.inst_block(inst).is_none() || has_dynamic {
            return;
        }
        let mut pos = FuncCursor::new(func).at_inst(inst);
        let dfg = &pos.func.dfg;
        let data = dfg.insts[inst];
        let edges = data
            .branch_destination(&dfg.jump_tables, &dfg.exception_tables)
            .len();
        match self {
            Self::Remove(_) if edges > 0 => take_edge(&mut pos, inst, edges - 1),
            Self::Remove(_) | Self::Return(_) if data.opcode().is_terminator() => {
                let returns = pos.func.signature.returns.clone();
                let zeros: Vec<_> = returns
                    .iter()
                    .map(|r| constant(&mut pos, r.value_type, 0))
                    .collect();
                pos.ins().return_(&zeros);
                pos.remove_inst();
            }
            Self::Return(_) => {}
            Self::Remove(_) => remove(&mut pos, inst, None),
            Self::Bypass(_, index) => {
                let arg = dfg.inst_args(inst)[index];
                remove(&mut pos, inst, Some(arg));
            }
            Self::TakeEdge(_, index) if index < edges => take_edge(&mut pos, inst, index),
            Self::TakeEdge(..) => {}
            Self::ZeroArgument(_, index) => {
                let ty = dfg.value_type(dfg.inst_args(inst)[index]);
                let zero = constant(&mut pos, ty, 0);
                pos.func.dfg.inst_args_mut(inst)[index] = zero;
            }
            Self::PlainFlags(_) => {
                let mut plain = MemFlagsData::new().with_notrap();
                if let Some(order) = data
                    .memflags_data(dfg)
                    .and_then(|f| f.explicit_endianness())
                {
                    plain.set_endianness(order);
                }
                let dfg = &mut pos.func.dfg;
                if let Some(flags) = dfg.insts[inst].memflags_mut() {
                    *flags = dfg.mem_flags.insert_unchecked(plain);
                }
            }
        }
    }
}

fn remove(pos: &mut FuncCursor, inst: Inst, mut first_result: Option<Value>) {
    let results = pos.func.dfg.inst_results(inst).to_vec();
    pos.func.dfg.clear_results(inst);
    for result in results {
        let ty = pos.func.dfg.value_type(result);
        let replacement = first_result.take().unwrap_or_else(|| constant(pos, ty, 0));
        pos.func.dfg.change_to_alias(result, replacement);
    }
    pos.remove_inst();
}

fn take_edge(pos: &mut FuncCursor, inst: Inst, index: usize) {
    let dfg = &pos.func.dfg;
    let edge = dfg.insts[inst].branch_destination(&dfg.jump_tables, &dfg.exception_tables)[index];
    let block = edge.block(&dfg.value_lists);
    let types: Vec<Type> = dfg.block_param_types(block).collect();
    let mut args: Vec<BlockArg> = edge.args(&dfg.value_lists).collect();
    for (arg, ty) in args.iter_mut().zip(types) {
        if arg.as_value().is_none() {
            *arg = constant(pos, ty, 0).into();
        }
    }
    pos.ins().jump(block, &args);
    pos.remove_inst();
}

/// A constant of any type, from the low bits of `bits`.
pub fn constant(pos: &mut FuncCursor, ty: Type, bits: u128) -> Value {
    match ty {
        I8 | I16 | I32 | I64 => {
            let mask = u64::MAX >> (64 - ty.bits());
            pos.ins().iconst(ty, (bits as u64 & mask).cast_signed())
        }
        I128 => {
            let [low, high] = [bits, bits >> 64].map(|half| constant(pos, I64, half));
            pos.ins().iconcat(low, high)
        }
        F16 => pos.ins().f16const(Ieee16::with_bits(bits as u16)),
        F32 => pos.ins().f32const(Ieee32::with_bits(bits as u32)),
        F64 => pos.ins().f64const(Ieee64::with_bits(bits as u64)),
        // Not every backend has `vconst` for small vectors.
        _ if ty.bits() < 128 => {
            let integer = Type::int(ty.bits() as u16).expect("a power of two");
            let integer = constant(pos, integer, bits);
            pos.ins().bitcast(
                ty,
                MemFlagsData::new().with_endianness(Endianness::Little),
                integer,
            )
        }
        _ => {
            let bytes = &bits.to_le_bytes()[..];
            let handle = pos.func.dfg.constants.insert(bytes.into());
            if ty == F128 {
                pos.ins().f128const(handle)
            } else {
                pos.ins().vconst(ty, handle)
            }
        }
    }
}

/// The instructions of `func`, in the order of its layout.
pub fn instructions(func: &Function) -> impl Iterator<Item = Inst> {
    func.layout
        .blocks()
        .flat_map(|block| func.layout.block_insts(block))
}
