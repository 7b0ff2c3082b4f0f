//! Calls that copy, fill or compare a few words become loads and stores.
//!
//! ```text
//!                                   v2 = load.i8x16 notrap v1
//! call memcpy(v0, v1, 24)    =>     v3 = load.i64 notrap v1+16
//!                                   store notrap v2, v0
//!                                   store notrap v3, v0+16
//! ```
//!
//! They touch the bytes that the call did, and claim no alignment. The value of a `memcmp` is the C
//! library's to choose, so one is taken only if it is just tested for zero. Each is one walk, and
//! those tests take another.

use crate::analysis::cache::{Changed, Flow};
use crate::analysis::graph::Graph;
use crate::analysis::uses::table::Setting;
use crate::ir::address::split_offset;
use crate::ir::constant::{evaluate, literal};
use crate::ir::edit::replace_result;
use crate::ir::libc::{Known, classify, is_watched};
use crate::ir::memory::{LONGEST_INLINE_COPY, moves, plain_flags};
use crate::ir::walk::{insts, resolved};
use crate::report::Transform;
use crate::slots::context::Context;
use alloc::vec::Vec;
use core::iter::successors;
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::entity::{EntitySet, SecondaryMap};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{
    Block, FuncRef, Function, Inst, InstBuilder, InstructionData, Opcode, Type, Value, types,
};
use smallvec::SmallVec;

/// How many instructions are looked through for a length.
const DEPTH: u32 = 4;
const LONGEST_COMPARISON: u32 = 32;
/// In one function. Each takes Cranelift up to nine times as long as its call.
const MOST_COMPARISONS: usize = 256;

struct ShortCall {
    block: Block,
    inst: Inst,
    known: Known,
    len: u32,
}

/// Turns short copies and fills that stay in memory into moves, outside cold blocks.
pub fn expand_short_copies(cx: &mut Context) -> Changed {
    let mut calls = find(cx, &[Known::Copy, Known::Fill], LONGEST_INLINE_COPY);
    if !calls.is_empty() {
        let Flow {
            graph, frequencies, ..
        } = cx.cache.flow(cx.func);
        calls.retain(|call| {
            graph
                .node(call.block)
                .is_some_and(|it| !frequencies.is_cold(it))
        });
    }
    expand(cx, calls)
}

/// Turns short comparisons into loads: all of them if `takes_all`, or else those of slots.
pub fn expand_short_compares(cx: &mut Context, takes_all: bool) -> Changed {
    if !takes_all && !cx.has_slots() {
        return Changed::Nothing;
    }
    let mut calls = find(cx, &[Known::Compare], LONGEST_COMPARISON);
    if !calls.is_empty() {
        let (dfg, graph) = (&cx.func.dfg, cx.cache.graph(cx.func));
        let is_number = used_as_numbers(cx.func, graph);
        let is_in_slot = |&address: &Value| {
            let base = dfg.value_def(split_offset(dfg, address).0).inst();
            base.is_some_and(|it| dfg.insts[it].opcode() == Opcode::StackAddr)
        };
        calls.retain(|call| {
            matches!(*dfg.inst_results(call.inst), [result] if !is_number.contains(result))
                && (takes_all || dfg.inst_args(call.inst).iter().any(is_in_slot))
        });
        calls.truncate(MOST_COMPARISONS);
    }
    expand(cx, calls)
}

/// The calls of these `kinds` that take at most `longest` bytes, block by block and in order.
fn find(cx: &mut Context, kinds: &[Known], longest: u32) -> Vec<ShortCall> {
    let Setting {
        target,
        options,
        callees,
    } = cx.setting;
    let (func, dfg, mut calls) = (&*cx.func, &cx.func.dfg, Vec::new());
    // Elsewhere, unaligned accesses may be slower than the call.
    if !target.has_lanes || options.promote_only {
        return calls;
    }
    let mut wanted = SecondaryMap::<FuncRef, Option<Known>>::new();
    for (callee, data) in &dfg.ext_funcs {
        // Most fail this quicker test.
        if (dfg.signatures.get(data.signature)).is_none_or(|it| it.params.len() != 3) {
            continue;
        }
        let known = classify(func, callee, target.pointer, callees);
        if kinds.contains(&known) {
            wanted[callee] = Some(known);
        }
    }
    if wanted.is_empty() || cx.keeps_loads() {
        return calls;
    }
    let graph = cx.cache.graph(func);
    for block in graph.nodes().map(|node| graph.block(node)) {
        for inst in insts(func, block) {
            if let InstructionData::Call {
                opcode: Opcode::Call,
                func_ref,
                ..
            } = dfg.insts[inst]
                && let Some(known) = wanted[func_ref]
                && let Some(len) = evaluate(dfg, dfg.inst_args(inst)[2], DEPTH)
                && (1..=longest.into()).contains(&len)
                && !is_watched(func, inst)
            {
                calls.push(ShortCall {
                    block,
                    inst,
                    known,
                    len: len as u32,
                });
            }
        }
    }
    calls
}

/// The values of which some instruction asks more than whether they are zero.
fn used_as_numbers(func: &Function, graph: &Graph) -> EntitySet<Value> {
    let (dfg, mut numbers) = (&func.dfg, EntitySet::new());
    for inst in graph
        .nodes()
        .flat_map(|node| insts(func, graph.block(node)))
    {
        let tested = match dfg.insts[inst] {
            InstructionData::IntCompare {
                cond: IntCC::Equal | IntCC::NotEqual,
                args,
                ..
            } if args.iter().any(|&arg| literal(dfg, arg) == Some(0)) => 2,
            InstructionData::Brif { .. }
            | InstructionData::CondTrap { .. }
            | InstructionData::Ternary {
                opcode: Opcode::Select,
                ..
            } => 1,
            _ => 0,
        };
        numbers.extend(
            dfg.inst_values(inst)
                .skip(tested)
                .map(|it| resolved(dfg, it)),
        );
    }
    numbers
}

/// Cranelift renumbers a block whenever its middle gets crowded, so each is built again from its first
/// call on.
fn expand(cx: &mut Context, mut calls: Vec<ShortCall>) -> Changed {
    let func = &mut *cx.func;
    calls.retain(|_| cx.limit.take());
    for own in calls.chunk_by(|a, b| a.block == b.block) {
        let rest = successors(Some(own[0].inst), |&inst| func.layout.next_inst(inst));
        let rest: SmallVec<[_; 32]> = rest.collect();
        for &inst in &rest {
            func.layout.remove_inst(inst);
        }
        let (block, mut own) = (own[0].block, own.iter().peekable());
        for inst in rest {
            let Some(call) = own.next_if(|call| call.inst == inst) else {
                func.layout.append_inst(inst, block);
                continue;
            };
            let args = [0, 1].map(|index| func.dfg.inst_args(inst)[index]);
            let mut pos = FuncCursor::new(func).at_bottom(block);
            pos.use_srcloc(inst);
            let (result, transform) = match call.known {
                Known::Copy => (copy(&mut pos, args, call.len), Transform::ShortCopy),
                Known::Fill => (fill(&mut pos, args, call.len), Transform::ShortFill),
                _ => (compare(&mut pos, args, call.len), Transform::ShortCompare),
            };
            cx.report.stats.record(transform);
            if func.dfg.has_results(inst) {
                replace_result(func, inst, result);
            }
        }
    }
    Changed::Instructions.when(!calls.is_empty())
}

/// All loads come before all stores, since the two sides may overlap.
fn copy(pos: &mut FuncCursor, [to, from]: [Value; 2], len: u32) -> Value {
    let load = |(offset, ty)| {
        (
            pos.ins().load(ty, plain_flags(), from, offset as i32),
            offset as i32,
        )
    };
    let words: SmallVec<[_; 8]> = moves(len, 16).map(load).collect();
    for (word, offset) in words {
        pos.ins().store(plain_flags(), word, to, offset);
    }
    to
}

fn fill(pos: &mut FuncCursor, [to, value]: [Value; 2], len: u32) -> Value {
    let byte = resize(pos, value, types::I8);
    for (offset, ty) in moves(len, 16) {
        let word = if ty.is_vector() {
            pos.ins().splat(ty, byte)
        } else {
            let wide = resize(pos, byte, ty);
            pos.ins()
                .imul_imm_u(wide, 0x0101_0101_0101_0101 >> (64 - ty.bits()))
        };
        pos.ins().store(plain_flags(), word, to, offset as i32);
    }
    to
}

/// Gives 1 if the bytes differ, and 0 otherwise.
fn compare(pos: &mut FuncCursor, addresses: [Value; 2], len: u32) -> Value {
    let mut all = None;
    for (offset, ty) in moves(len, 8) {
        let [x, y] = addresses.map(|it| pos.ins().load(ty, plain_flags(), it, offset as i32));
        let bits = pos.ins().bxor(x, y);
        let bits = resize(pos, bits, types::I64);
        all = Some(all.map_or(bits, |all| pos.ins().bor(all, bits)));
    }
    let differs = pos
        .ins()
        .icmp_imm_u(IntCC::NotEqual, all.expect("the length is not 0"), 0);
    pos.ins().uextend(types::I32, differs)
}

fn resize(pos: &mut FuncCursor, value: Value, to: Type) -> Value {
    match pos.func.dfg.value_type(value) {
        from if from == to => value,
        from if from.bits() < to.bits() => pos.ins().uextend(to, value),
        _ => pos.ins().ireduce(to, value),
    }
}
