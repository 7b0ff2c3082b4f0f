//! From a function to its [`Code`].

use super::code::{CallOp, Callee, Code, Edge, Handlers, Memory, Op, Placement, memory_type};
use super::hoist::{can_move, hoisted};
use super::interpreted::Interpreted;
use super::symbols::{Symbols, imported_symbol};
use super::value::mask;
use cranelift_codegen::entity::{PrimaryMap, SecondaryMap};
use cranelift_codegen::ir::{
    BlockArg, BlockCall, Endianness, ExceptionTable, ExceptionTableItem, ExternalName, FuncRef,
    Function, GlobalValueData, Inst, InstructionData, Opcode, StackSlot, Type, Value, types,
};
use cranelift_sroa::ended_slot;
use smallvec::SmallVec;
use std::ops::Range;

pub fn decode(func: &Function, symbols: &Symbols) -> Code {
    let mut decoder = Decoder {
        func,
        symbols,
        code: Code::default(),
    };
    let hoisted = hoisted(func);
    let mut starts = SecondaryMap::new();
    for block in func.layout.blocks() {
        starts[block] = decoder.code.ops.len();
        for inst in func.layout.block_insts(block) {
            for &early in hoisted.get(&inst).into_iter().flatten() {
                if can_move(func, early) {
                    let op = Op::Speculate(decoder.memory(early, 0));
                    decoder.code.ops.push((op, early));
                } else {
                    // Its result is not live here, so it does no harm to compute it early.
                    decoder.add(early);
                }
            }
            decoder.add(inst);
        }
    }
    for edge in &mut decoder.code.edges {
        edge.target = starts[edge.block];
    }
    decoder.code.slots = place_slots(func, symbols.layout.word() as u64);
    decoder.code
}

fn place_slots(func: &Function, word: u64) -> PrimaryMap<StackSlot, Placement> {
    let (mut placements, mut end) = (PrimaryMap::<StackSlot, Placement>::new(), 0u64);
    for data in func.sized_stack_slots.values() {
        let offset = end.next_multiple_of(word.max(1 << data.align_shift.min(31)));
        end = offset + u64::from(data.size);
        placements.push(Placement {
            offset,
            shared: None,
        });
    }
    let mut next = None;
    for (slot, data) in func.sized_stack_slots.iter().rev() {
        let fits = |&next: &StackSlot| {
            let is_aligned = func.sized_stack_slots[next]
                .align_shift
                .max(word.ilog2() as u8)
                >= data.align_shift;
            is_aligned && placements[next].offset == placements[slot].offset
        };
        match data.size {
            0 => placements[slot].shared = next.filter(fits),
            _ => next = Some(slot),
        }
    }
    placements
}

struct Decoder<'a> {
    func: &'a Function,
    symbols: &'a Symbols,
    code: Code,
}

impl Decoder<'_> {
    fn add(&mut self, inst: Inst) {
        let dfg = &self.func.dfg;
        let mut values = dfg.inst_args(inst).iter().chain(dfg.inst_results(inst));
        let is_too_wide = |ty: Type| ty.is_dynamic_vector() || ty.bits() > 128;
        let op = match dfg.insts[inst].opcode() {
            Opcode::Nop | Opcode::Debugtrap => return,
            _ if values.any(|&value| is_too_wide(dfg.value_type(value))) => Op::Unsupported,
            Opcode::Isplit => {
                let (whole, halves) = (self.args(inst)[0], dfg.inst_results(inst));
                let bits = dfg.value_type(halves[0]).bits();
                let low = Op::Extract(halves[0], whole, 0, bits);
                self.code.ops.push((low, inst));
                Op::Extract(halves[1], whole, bits, bits)
            }
            opcode if opcode.is_call() => self.call(inst),
            _ if dfg.has_results(inst) => self.computation(inst),
            _ => self.effect(inst),
        };
        self.code.ops.push((op, inst));
    }

    fn args(&self, inst: Inst) -> SmallVec<[Value; 4]> {
        let dfg = &self.func.dfg;
        let args = dfg.inst_args(inst).iter();
        args.map(|&arg| dfg.resolve_aliases(arg)).collect()
    }

    /// An instruction with no result.
    fn effect(&mut self, inst: Inst) -> Op {
        let (dfg, args) = (&self.func.dfg, self.args(inst));
        let data = &dfg.insts[inst];
        let calls = data.branch_destination(&dfg.jump_tables, &dfg.exception_tables);
        let edges = self.edges(calls.iter().copied());
        match (data.opcode(), data.trap_code()) {
            (Opcode::Jump, _) => Op::Jump(edges.start),
            (Opcode::Brif, _) => Op::Brif(args[0], edges.start),
            (Opcode::BrTable, _) => Op::Table(args[0], edges),
            (Opcode::Return, _) => Op::Return(args[..].into()),
            (Opcode::Trap, Some(code)) => Op::Trap(code),
            (Opcode::Trapz, Some(code)) => Op::TrapIf(args[0], false, code),
            (Opcode::Trapnz, Some(code)) => Op::TrapIf(args[0], true, code),
            (Opcode::SequencePoint, _) => Op::SequencePoint,
            (Opcode::Fence, _) => Op::Fence,
            (Opcode::SetPinnedReg, _) => Op::SetPinned(args[0]),
            _ if data.memflags().is_some() => Op::Store(args[0], self.memory(inst, 1)),
            _ => Op::Unsupported,
        }
    }

    fn computation(&self, inst: Inst) -> Op {
        use InstructionData as Data;
        let (dfg, args) = (&self.func.dfg, self.args(inst));
        let result = dfg.first_result(inst);
        let ty = dfg.value_type(result);
        let from = args.first().map_or(ty, |&arg| dfg.value_type(arg));
        let pair = || [args[0], args[1]];
        let constant = |bits: u128| {
            let bits = bits & mask(ty.bits());
            Op::Constant(result, [bits as u64, (bits >> 64) as u64])
        };
        match dfg.insts[inst] {
            Data::UnaryImm { imm, .. } => constant(imm.bits() as u128),
            Data::UnaryIeee16 { imm, .. } => constant(imm.bits().into()),
            Data::UnaryIeee32 { imm, .. } => constant(imm.bits().into()),
            Data::UnaryIeee64 { imm, .. } => constant(imm.bits().into()),
            Data::UnaryConst {
                constant_handle, ..
            } => {
                let bytes = dfg.constants.get(constant_handle).iter();
                constant(bytes.rfold(0, |bits, &byte| bits << 8 | u128::from(byte)))
            }
            _ if let Some(slot) = ended_slot(&self.func.dfg.insts[inst]) => Op::EndLife(slot),
            Data::StackAddr {
                stack_slot, offset, ..
            } => Op::Slot(result, stack_slot, offset.into()),
            Data::FuncAddr { func_ref, .. } => Op::Symbol(result, self.address(func_ref)),
            Data::UnaryGlobalValue { global_value, .. } => {
                match &self.func.global_values[global_value] {
                    GlobalValueData::Symbol { name, offset, .. } => {
                        let address = self.symbols.address(&imported_symbol(self.func, name));
                        let address = address.wrapping_add_signed(offset.bits());
                        Op::Symbol(result, self.symbols.layout.wrap(address))
                    }
                    _ => Op::Unsupported,
                }
            }
            Data::Load { .. } => Op::Load(result, self.memory(inst, 0)),
            Data::AtomicRmw { op, .. } => Op::Rmw(result, op, args[1], self.memory(inst, 0)),
            Data::AtomicCas { .. } => Op::Cas(result, [args[1], args[2]], self.memory(inst, 0)),
            Data::IntCompare { cond, .. } if from.is_int() => {
                Op::Compare(result, cond, pair(), from.bits())
            }
            Data::FloatCompare { cond, .. } if matches!(from, types::F32 | types::F64) => {
                Op::FloatCompare(result, cond, pair(), from.bits())
            }
            Data::BinaryImm8 {
                opcode: Opcode::Extractlane,
                imm,
                ..
            } => Op::Extract(result, args[0], u32::from(imm) * ty.bits(), ty.bits()),
            Data::TernaryImm8 { imm, .. } => {
                let bits = ty.lane_bits();
                Op::Insert(result, pair(), u32::from(imm) * bits, bits)
            }
            data => self.by_opcode(inst, data.opcode(), &args, [from, ty]),
        }
    }

    fn by_opcode(&self, inst: Inst, opcode: Opcode, args: &[Value], [from, ty]: [Type; 2]) -> Op {
        use Opcode::*;
        let dfg = &self.func.dfg;
        let (result, bits) = (dfg.first_result(inst), ty.bits());
        let pair = || [args[0], args[1]];
        let order = dfg.insts[inst].memflags_data(dfg);
        let is_big_endian = order.and_then(|f| f.explicit_endianness()) == Some(Endianness::Big);
        let lane = |ty: Type| ty.lane_type().bytes() as u8;
        match opcode {
            AtomicLoad => Op::Load(result, self.memory(inst, 0)),
            Bitcast if is_big_endian => Op::Swap(result, args[0], [lane(from), lane(ty)]),
            Bswap => Op::Swap(result, args[0], [lane(ty), 1]),
            Bitcast | Ireduce | Uextend | ScalarToVector => Op::Extract(result, args[0], 0, bits),
            Sextend => Op::SignExtend(result, args[0], from.bits(), bits),
            Iconcat => Op::Insert(result, pair(), from.bits(), from.bits()),
            Splat => Op::Splat(result, args[0], from.bits(), bits),
            Select | SelectSpectreGuard => Op::Select(result, [args[0], args[1], args[2]], bits),
            Bnot => Op::Not(result, args[0], bits),
            Band | Bor | Bxor => Op::Binary(result, opcode, pair(), bits),
            Iadd | Isub | Imul | Udiv | Urem | Sdiv | Srem | Umin | Umax | Smin | Smax | Ishl
            | Ushr | Sshr | Rotl | Rotr
                if ty.is_int() =>
            {
                Op::Binary(result, opcode, pair(), bits)
            }
            Ineg | Bmask if ty.is_int() => Op::Binary(result, opcode, [args[0]; 2], bits),
            Fadd | Fsub | Fmul | Fdiv if matches!(ty, types::F32 | types::F64) => {
                Op::Float(result, opcode, pair(), bits)
            }
            GetPinnedReg => Op::GetPinned(result),
            GetFramePointer | GetStackPointer | GetReturnAddress | GetExceptionHandlerAddress => {
                Op::Unknown(result, bits)
            }
            DynamicStackAddr | StackSwitch => Op::Unsupported,
            _ => Op::Interpreted(Box::new(Interpreted::new(self.func, inst))),
        }
    }

    /// The access of an instruction whose address is the operand with this index.
    fn memory(&self, inst: Inst, operand: u8) -> Memory {
        use Opcode::*;
        let (dfg, args) = (&self.func.dfg, self.args(inst));
        let data = &dfg.insts[inst];
        let flags = data.memflags_data(dfg).expect("an access has flags");
        let register = dfg.value_type(*dfg.inst_results(inst).first().unwrap_or(&args[0]));
        Memory {
            base: args[usize::from(operand)],
            operand,
            offset: data.load_store_offset().unwrap_or(0),
            stored: memory_type(data.opcode(), register),
            register,
            is_signed: matches!(
                data.opcode(),
                Sload8 | Sload16 | Sload32 | Sload8x8 | Sload16x4 | Sload32x2
            ),
            is_big_endian: flags.endianness(self.symbols.layout.order) == Endianness::Big,
            is_atomic: data.load_store_offset().is_none(),
            flags,
            region: (flags.alias_region()).map(|region| dfg.alias_regions[region].user_id),
        }
    }

    fn address(&self, callee: FuncRef) -> u64 {
        let name = &self.func.dfg.ext_funcs[callee].name;
        self.symbols.address(&imported_symbol(self.func, name))
    }

    fn call(&mut self, inst: Inst) -> Op {
        let (dfg, mut args) = (&self.func.dfg, self.args(inst).to_vec());
        let data = &dfg.insts[inst];
        let Some(signature) = dfg.call_signature(inst) else {
            return Op::Unsupported;
        };
        let callee = match *data {
            InstructionData::Call { func_ref, .. } | InstructionData::TryCall { func_ref, .. } => {
                match dfg.ext_funcs[func_ref].name {
                    ExternalName::LibCall(_) => Callee::Libcall(self.address(func_ref)),
                    _ => Callee::Direct(self.address(func_ref)),
                }
            }
            _ => Callee::Indirect(args.remove(0)),
        };
        Op::Call(Box::new(CallOp {
            callee,
            signature,
            args,
            results: dfg.inst_results(inst).to_vec(),
            is_tail: data.opcode().is_return(),
            handlers: data.exception_table().map(|table| self.handlers(table)),
        }))
    }

    fn handlers(&mut self, table: ExceptionTable) -> Handlers {
        let table = &self.func.dfg.exception_tables[table];
        let (mut tags, mut calls) = (Vec::new(), Vec::new());
        for item in table.items() {
            match item {
                ExceptionTableItem::Tag(tag, call) => {
                    tags.push(tag.as_u32());
                    calls.push(call);
                }
                ExceptionTableItem::Default(call) => {
                    calls.push(call);
                    break;
                }
                ExceptionTableItem::Context(_) => {}
            }
        }
        Handlers {
            has_default: calls.len() > tags.len(),
            edges: self.edges(calls.into_iter().chain([*table.normal_return()])),
            tags,
        }
    }

    fn edges(&mut self, calls: impl Iterator<Item = BlockCall>) -> Range<u32> {
        let dfg = &self.func.dfg;
        let start = self.code.edges.len() as u32;
        for call in calls {
            let block = call.block(&dfg.value_lists);
            let args = (call.args(&dfg.value_lists)).map(|arg| match arg {
                BlockArg::Value(value) => BlockArg::Value(dfg.resolve_aliases(value)),
                other => other,
            });
            self.code.edges.push(Edge {
                block,
                target: 0,
                moves: dfg.block_params(block).iter().copied().zip(args).collect(),
            });
        }
        start..self.code.edges.len() as u32
    }
}
