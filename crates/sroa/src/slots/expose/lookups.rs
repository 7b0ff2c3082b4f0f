//! A small table of constants is looked up with a shift, so that its slot has only fixed accesses.
//!
//! ```text
//! v2 = iadd v1, v0   ; v1 is ss0         v2 = load.i64 v1
//! v3 = load.i8 v2                   =>   v4 = ishl v0, 3
//!                                        v5 = ushr v2, v4
//!                                        v3 = ireduce.i8 v5
//! ```
//!
//! Of several words, `select` picks the right one. The words are loaded where the element was, so
//! this is right whatever is written when; `promote` then finds the constants. It pays only if they
//! are constants. The slot is then no longer indexed, so it happens once.

use crate::analysis::cache::Changed;
use crate::analysis::indices::Indexed;
use crate::analysis::uses::access::{Access, Kind};
use crate::analysis::uses::fact::Fact;
use crate::analysis::uses::table::{Scanned, Uses};
use crate::ir::constant::literal;
use crate::ir::edit::{before, replace_result};
use crate::ir::memory::{memory_type, plain_flags};
use crate::ir::target::int_type;
use crate::report::Transform;
use crate::slots::context::Context;
use crate::slots::copies::scope::may_move_bytes;
use alloc::vec::Vec;
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{
    DataFlowGraph, Endianness, Function, Inst, InstBuilder, InstructionData, MemFlagsData, Opcode,
    StackSlot, Type, Value, types,
};

const WORD: u32 = 8;
const LARGEST_TABLE: u32 = 8 * WORD;

/// How often a table is written and looked up, or `None` if it is no table.
type Traffic = Option<(f32, f32)>;

struct Lookup {
    slot: StackSlot,
    load: Inst,
    address: Indexed,
    element: Type,
}

pub fn shift_lookups(cx: &mut Context) -> Changed {
    let (func, setting) = (&mut *cx.func, cx.setting);
    let uses = cx.cache.scan(func, setting).uses;
    let is_table = |uses: &Uses, slot: StackSlot| {
        let slot_use = &uses.slots[slot];
        slot_use.is_indexed
            && slot_use.size <= LARGEST_TABLE.min(setting.options.max_slot_size)
            && slot_use.escape.is_none()
            && setting.options.keeps(slot, slot_use).is_none()
    };
    if uses.leads.unknowns.is_empty()
        || !uses.slots.keys().any(|slot| is_table(uses, slot))
        || uses.overrun.is_some()
        || setting.target.order != Endianness::Little
        || !may_move_bytes(func, setting.options)
    {
        return Changed::Nothing;
    }
    let (Scanned { graph, uses, .. }, flow) = cx.cache.all(func, setting);
    let mut traffic = SecondaryMap::<StackSlot, Traffic>::with_default(Some((0.0, 0.0)));
    let mut lookups = Vec::new();
    for node in graph.nodes() {
        for access in &uses.accesses[uses.in_node(node)] {
            let Some(slot) = access.slot.expand().filter(|&slot| is_table(uses, slot)) else {
                continue;
            };
            let frequency = flow.frequencies.of(node);
            traffic[slot] = traffic[slot].and_then(|(writes, reads)| match access.kind {
                Kind::Load | Kind::CopyFrom | Kind::Nothing => Some((writes, reads)),
                Kind::Store | Kind::Fill if is_constant(func, uses, access) => {
                    Some((writes + frequency, reads))
                }
                Kind::NocaptureRead => {
                    lookups.push(lookup(func, uses, slot, access.inst)?);
                    Some((writes, reads + frequency))
                }
                _ => None,
            });
        }
    }
    let mut changed = Changed::Nothing;
    for lookup in lookups {
        let words = uses.slots[lookup.slot].size.div_ceil(WORD);
        // Each word but the first costs a lookup about as much as a store costs.
        let pays = |(writes, reads): (f32, f32)| reads * (words - 1) as f32 <= writes;
        if traffic[lookup.slot].is_some_and(pays) && cx.limit.take() {
            cx.report.stats.record(Transform::ShiftLookup);
            func.sized_stack_slots[lookup.slot].size = words * WORD;
            replace(func, setting.target.pointer, &lookup, words);
            changed = Changed::Instructions;
        }
    }
    changed
}

fn is_constant(func: &Function, uses: &Uses, write: &Access) -> bool {
    let value = func.dfg.inst_args(write.inst)[usize::from(write.kind == Kind::Fill)];
    let source = func.dfg.value_def(value).inst();
    matches!(uses.fact(func, value), Fact::Const(_))
        || source.is_some_and(|inst| {
            let opcode = func.dfg.insts[inst].opcode();
            matches!(opcode, Opcode::F32const | Opcode::F64const | Opcode::Vconst)
        })
}

/// `inst`, if it loads a scalar that lies within one word of `slot`.
fn lookup(func: &Function, uses: &Uses, slot: StackSlot, inst: Inst) -> Option<Lookup> {
    let InstructionData::Load {
        opcode,
        arg,
        flags,
        offset,
    } = func.dfg.insts[inst]
    else {
        return None;
    };
    let ty = func.dfg.value_type(func.dfg.first_result(inst));
    let is_scalar = ty.is_int() && ty.bytes() <= WORD || [types::F32, types::F64].contains(&ty);
    let is_little = func.dfg.mem_flags[flags].explicit_endianness() != Some(Endianness::Big);
    let element = memory_type(opcode, ty).filter(|_| is_scalar && is_little)?;
    let mut address = Indexed::of(func, uses, arg)?;
    address.offset = address.offset.wrapping_add(offset.into());
    let zeros = element.bytes().ilog2();
    let is_aligned = address.offset.trailing_zeros() >= zeros
        && (address.indices.iter()).all(|&(_, index)| trailing_zeros(&func.dfg, index) >= zeros);
    (is_aligned || uses.slots[slot].size <= WORD).then_some(Lookup {
        slot,
        load: inst,
        address,
        element,
    })
}

/// How many low bits of `value` the instruction that makes it leaves zero.
fn trailing_zeros(dfg: &DataFlowGraph, mut value: Value) -> u32 {
    let source = |value| dfg.value_def(value).inst().map(|inst| dfg.insts[inst]);
    if let Some(InstructionData::Unary {
        opcode: Opcode::Uextend | Opcode::Sextend,
        arg,
    }) = source(value)
    {
        value = arg;
    }
    let Some(InstructionData::Binary { opcode, args }) = source(value) else {
        return 0;
    };
    match (opcode, args.map(|arg| literal(dfg, arg))) {
        (Opcode::Ishl, [_, Some(bits)]) => bits as u32 % dfg.value_type(value).bits(),
        (Opcode::Imul | Opcode::Band, [_, Some(bits)] | [Some(bits), _]) => bits.trailing_zeros(),
        _ => 0,
    }
}

fn replace(func: &mut Function, pointer: Type, lookup: &Lookup, words: u32) {
    let (load, element) = (lookup.load, lookup.element);
    let (opcode, ty) = (
        func.dfg.insts[load].opcode(),
        func.dfg.value_type(func.dfg.first_result(load)),
    );
    let region = func.dfg.insts[load].alias_region(&func.dfg);
    let flags = plain_flags().with_alias_region(region);
    let mut pos = before(func, load);
    let start = pos.ins().iconst(pointer, lookup.address.offset);
    let offset = lookup.address.add_to(&mut pos, start);
    let table = pos.ins().stack_addr(pointer, lookup.slot, 0);
    let mut word = pos.ins().load(types::I64, flags, table, 0);
    for start in (1..words).map(|index| index * WORD) {
        let next = pos.ins().load(types::I64, flags, table, start as i32);
        let is_before = pos
            .ins()
            .icmp_imm_u(IntCC::UnsignedLessThan, offset, i64::from(start));
        word = pos.ins().select(is_before, word, next);
    }
    let mut value = word;
    if element.bytes() < WORD {
        // A shift counts modulo the width.
        let bits = pos.ins().ishl_imm_u(offset, 3);
        value = pos.ins().ushr(word, bits);
        value = pos.ins().ireduce(int_type(element.bytes()), value);
    }
    value = match opcode {
        Opcode::Load if ty.is_float() => pos.ins().bitcast(ty, MemFlagsData::new(), value),
        Opcode::Load => value,
        Opcode::Sload8 | Opcode::Sload16 | Opcode::Sload32 => pos.ins().sextend(ty, value),
        _ => pos.ins().uextend(ty, value),
    };
    replace_result(func, load, value);
    func.layout.remove_inst(load);
}
