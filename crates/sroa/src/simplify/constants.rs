//! A load of read-only data at a fixed place becomes what the data holds there.
//!
//! ```text
//! v0 = symbol_value.i64 gv0   ; a table of functions
//! v1 = load.i64 v0+24                           =>      v1 = func_addr.i64 fn0
//! call_indirect sig0, v1()                              call fn0()
//! ```
//!
//! The module says which data never changes. The load is inside that data, so it cannot trap. It
//! is one walk, in which a pointer is known before the loads through it.

use crate::analysis::cache::Changed;
use crate::ir::address::{split_offset, symbol};
use crate::ir::constant::{Constant, sign_extend};
use crate::ir::edit::before;
use crate::ir::memory::{is_volatile, memory_type};
use crate::ir::pool::number_constants_densely;
use crate::ir::target::{Target, is_full_vector};
use crate::slots::context::Context;
use core::ops::Range;
use cranelift_codegen::ir::immediates::{Ieee32, Ieee64};
use cranelift_codegen::ir::{
    Endianness, Function, GlobalValue, Inst, InstBuilder, InstructionData, Opcode, types,
};

/// Tells what the bytes at a symbol hold.
pub type Reader<'a> = &'a dyn Fn(&mut Function, GlobalValue, Range<i64>) -> Option<Constant>;

pub fn read_constants(cx: &mut Context, read: Reader) -> Changed {
    let (func, target) = (&mut *cx.func, cx.setting.target);
    if func.global_values.is_empty() {
        return Changed::Nothing;
    }
    let (graph, mut changed) = (cx.cache.graph(func), false);
    for node in graph.nodes() {
        let mut next = func.layout.first_inst(graph.block(node));
        while let Some(inst) = next.filter(|_| !cx.limit.is_reached()) {
            next = func.layout.next_inst(inst);
            if fold_load(func, target, inst, read).is_some() {
                changed = cx.limit.take();
            }
        }
    }
    Changed::Instructions.when(changed)
}

#[inline]
fn fold_load(func: &mut Function, target: Target, inst: Inst, read: Reader) -> Option<()> {
    let InstructionData::Load {
        opcode,
        arg,
        flags,
        offset,
    } = func.dfg.insts[inst]
    else {
        return None;
    };
    let (base, start) = split_offset(&func.dfg, arg);
    let symbol = symbol(&func.dfg, base)?;
    let (flags, ty) = (
        func.dfg.mem_flags[flags],
        func.dfg.value_type(func.dfg.first_result(inst)),
    );
    let is_vector = is_full_vector(ty) && opcode == Opcode::Load && target.has_lanes;
    let is_scalar = ty.is_int() || matches!(ty, types::F32 | types::F64);
    let order = flags.endianness(target.order);
    (!is_volatile(flags) && order == target.order && (is_scalar || is_vector)).then_some(())?;
    let (start, stored) = (start.checked_add(offset.into())?, memory_type(opcode, ty)?);
    let len = stored.bytes() as usize;
    match read(func, symbol, start..start.checked_add(len as i64)?)? {
        Constant::Bytes(bytes) if is_vector => {
            number_constants_densely(func);
            let constant = func.dfg.constants.insert(bytes[..].into());
            func.replace(inst).vconst(ty, constant);
        }
        Constant::Bytes(mut bytes) => {
            if order == Endianness::Big {
                bytes[..len].reverse();
            }
            let bits = u128::from_le_bytes(bytes) as i64;
            match (ty, opcode) {
                (types::I128, Opcode::Load) => {
                    let halves = [bits, (u128::from_le_bytes(bytes) >> 64) as i64];
                    let [low, high] =
                        halves.map(|half| before(func, inst).ins().iconst(types::I64, half));
                    func.replace(inst).iconcat(low, high)
                }
                (types::I128, _) => return None,
                (types::F32, _) => func.replace(inst).f32const(Ieee32::with_bits(bits as u32)),
                (types::F64, _) => func.replace(inst).f64const(Ieee64::with_bits(bits as u64)),
                (_, Opcode::Sload8 | Opcode::Sload16 | Opcode::Sload32) => {
                    func.replace(inst).iconst(ty, sign_extend(bits, stored))
                }
                _ => func.replace(inst).iconst(ty, bits),
            };
        }
        _ if (ty, opcode) != (target.pointer, Opcode::Load) => return None,
        Constant::Data(symbol, addend) => {
            let mut pos = before(func, inst);
            let (start, addend) = (
                pos.ins().symbol_value(ty, symbol),
                pos.ins().iconst(ty, addend),
            );
            func.replace(inst).iadd(start, addend);
        }
        Constant::Function(callee) => drop(func.replace(inst).func_addr(ty, callee)),
    }
    Some(())
}
