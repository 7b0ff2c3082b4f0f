//! The mechanism: Cranelift's inliner, and what it leaves undone.

use super::body::Body;
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::entity::EntityRef;
use cranelift_codegen::inline::{Inline, InlineCommand};
use cranelift_codegen::ir::{Block, ExternalName, FuncRef, Function, GlobalValue, GlobalValueData};
use cranelift_codegen::ir::{
    Inst, InstBuilder, MemFlags, Opcode, SourceLoc, StackSlot, Type, Value,
};
use cranelift_codegen::traversals::Dfs;
use cranelift_codegen::{Context, FxHashMap, FxHashSet};
use cranelift_sroa::end_life;
use std::borrow::Cow;

/// On so many edges of a `try_call`, the lives of its callee's slots are said to end.
const MAX_MARKED_EDGES: usize = 4;

/// Where the entities of one body start in the caller.
struct Inlined<'a> {
    body: Cow<'a, Function>,
    call: SourceLoc,
    first_global: usize,
    first_inst: usize,
    first_slot: usize,
    /// Where the caller goes on once the body has ended.
    sequels: Vec<Inst>,
}

struct Chosen<'a> {
    bodies: FxHashMap<Inst, &'a Body>,
    inlined: Vec<Inlined<'a>>,
    caller_has_regions: bool,
}

impl Inline for Chosen<'_> {
    fn inline(
        &mut self,
        caller: &Function,
        call: Inst,
        _: Opcode,
        _: FuncRef,
        _: &[Value],
    ) -> InlineCommand<'_> {
        let Some(body) = self.bodies.remove(&call) else {
            return InlineCommand::KeepCall;
        };
        let body = match has_regions(&body.func) || self.caller_has_regions {
            true => Cow::Owned(fenced(&body.func)),
            false => Cow::Borrowed(&body.func),
        };
        let inlined = self.inlined.push_mut(Inlined {
            body,
            call: caller.srcloc(call),
            first_global: caller.global_values.len(),
            first_inst: caller.dfg.num_insts(),
            first_slot: caller.sized_stack_slots.len(),
            sequels: sequels(caller, call),
        });
        InlineCommand::Inline {
            callee: Cow::Borrowed(&*inlined.body),
            visit_callee: false,
        }
    }
}

fn has_regions(func: &Function) -> bool {
    func.dfg.alias_regions.len() > 0
}

/// `body` with a fence on each way in and out, as the call was. Regions are a promise about one
/// function: its caller may reach the same memory through another region, or through none.
fn fenced(body: &Function) -> Function {
    let mut func = body.clone();
    let mut pos = FuncCursor::new(&mut func);
    for block in body.layout.blocks() {
        if body.layout.entry_block() == Some(block) {
            pos.goto_first_inst(block);
            pos.ins().sequence_point();
        }
        pos.goto_last_inst(block);
        if (pos.current_inst()).is_some_and(|last| body.dfg.insts[last].opcode() == Opcode::Return)
        {
            pos.ins().sequence_point();
        }
    }
    func
}

/// Replaces each call with its body.
pub fn apply(func: &mut Function, pointer: Type, mut calls: Vec<(Inst, &Body)>) {
    // A function holds 65,535 kinds of memory flags, and the passes refuse one that has a quarter
    // of that. Only regions make many kinds.
    let (mut flags_left, mut counted) = (u32::from(u16::MAX) / 4, FxHashSet::default());
    calls.retain(|&(_, body)| {
        if has_regions(&body.func) && counted.insert(std::ptr::from_ref(body)) {
            let is_used = |&n: &u32| {
                MemFlags::with_number(n)
                    .is_some_and(|flags| body.func.dfg.mem_flags.is_valid(flags))
            };
            flags_left = flags_left.saturating_sub((0..).take_while(is_used).count() as u32);
        }
        flags_left > 0 || !has_regions(&body.func)
    });
    let mut chosen = Chosen {
        bodies: calls.into_iter().collect(),
        inlined: Vec::new(),
        caller_has_regions: has_regions(func),
    };
    split_after_calls(func, &chosen);
    let mut ctx = Context::for_function(std::mem::replace(func, Function::new()));
    ctx.inline(&mut chosen)
        .expect("there is room for the memory flags");
    *func = ctx.func;
    let mut end = func.dfg.num_insts();
    for inlined in chosen.inlined.iter().rev() {
        rename_symbols(func, inlined);
        copy_srclocs(func, inlined, end);
        end = inlined.first_inst;
    }
    for inlined in &chosen.inlined {
        end_lives(func, pointer, inlined);
    }
}

/// The instructions that run first after `call`.
fn sequels(func: &Function, call: Inst) -> Vec<Inst> {
    let dfg = &func.dfg;
    let edges = dfg.insts[call].branch_destination(&dfg.jump_tables, &dfg.exception_tables);
    let starts = (edges.iter().take(MAX_MARKED_EDGES))
        .filter_map(|edge| func.layout.first_inst(edge.block(&dfg.value_lists)));
    starts.chain(func.layout.next_inst(call)).collect()
}

/// The slots of a body die with its call, whatever became of their addresses.
fn end_lives(func: &mut Function, pointer: Type, inlined: &Inlined) {
    for &sequel in &inlined.sequels {
        let mut pos = FuncCursor::new(func).at_inst(sequel);
        for slot in inlined.body.sized_stack_slots.keys() {
            let copy = StackSlot::new(inlined.first_slot + slot.index());
            end_life(pos.ins(), pointer, copy);
        }
    }
}

/// Cranelift moves the rest of the block at each call, which is quadratic in a block of many.
/// Going backwards, each instruction moves once.
fn split_after_calls(func: &mut Function, chosen: &Chosen) {
    let mut pos = FuncCursor::new(func);
    while let Some(block) = pos.prev_block() {
        let mut is_last_call = true;
        while let Some(inst) = pos.prev_inst() {
            if chosen.bodies.contains_key(&inst)
                && !std::mem::take(&mut is_last_call)
                && let Some(next) = pos.func.layout.next_inst(inst)
            {
                let rest = pos.func.dfg.make_block();
                pos.func.layout.split_block(rest, next);
                FuncCursor::new(pos.func)
                    .at_bottom(block)
                    .ins()
                    .jump(rest, &[]);
            }
        }
    }
}

/// The copies of a body's symbols still refer to the body's table of names.
fn rename_symbols(func: &mut Function, inlined: &Inlined) {
    for (global, data) in &inlined.body.global_values {
        if let GlobalValueData::Symbol {
            name: ExternalName::User(name),
            ..
        } = data
        {
            let own = func.declare_imported_user_function(
                inlined.body.params.user_named_funcs()[*name].clone(),
            );
            let copy = GlobalValue::new(inlined.first_global + global.index());
            if let GlobalValueData::Symbol { name, .. } = &mut func.global_values[copy] {
                *name = ExternalName::User(own);
            }
        }
    }
}

/// Gives each copied instruction the location that it had, or else that of the call.
fn copy_srclocs(func: &mut Function, inlined: &Inlined, end: usize) {
    let body = &*inlined.body;
    if inlined.call.is_default() && body.params.base_srcloc().is_default() {
        return;
    }
    // The copies were made last, and in this order.
    let mut search = Dfs::new();
    let insts = search
        .pre_order_iter(body)
        .flat_map(|block: Block| body.layout.block_insts(block));
    for (copy, inst) in (end - body.dfg.num_insts()..).zip(insts) {
        // Cranelift counts from a function's first location, and takes the one before for none.
        let copy = Inst::new(copy);
        for srcloc in [body.srcloc(inst), inlined.call] {
            if !srcloc.is_default() && func.srcloc(copy).is_default() {
                func.set_srcloc(copy, srcloc);
            }
        }
    }
}
