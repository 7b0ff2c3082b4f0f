//! The mechanism: each block with chosen calls is built again, with their bodies in their places.
//!
//! ```text
//! v1 = call fn0(v0)   ; returns -x        v3 = ineg v0
//! v2 = iadd v1, v0                  =>    v2 = iadd v3, v0
//! ```
//!
//! A body's entry continues the block of the call, and the caller goes on in the body's exit if it
//! has just one. All is appended, so each instruction moves once and no block is renumbered.

use super::body::{Body, STRUCT_ALIGN_SHIFT};
use super::copy::{Copier, Maps};
use super::handlers::reached_past;
use super::origins::{Tracker, lost_srcloc};
use cranelift_codegen::FxHashSet;
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::entity::{EntityRef, SecondaryMap};
use cranelift_codegen::ir::instructions::InstructionMapper;
use cranelift_codegen::ir::*;
use cranelift_codegen::isa::{CallConv, TargetIsa};
use cranelift_sroa::calls::{Epochs, add_labels, labels_of};
use cranelift_sroa::calls::{copies_struct_arguments, insts, number_constants_densely};
use cranelift_sroa::end_life;
use smallvec::SmallVec;

/// On so many edges of a `try_call`, the lives of its callee's slots are said to end.
const MAX_MARKED_EDGES: usize = 4;

type Values = SmallVec<[Value; 8]>;

/// Replaces each call with its body.
pub fn apply(
    func: &mut Function,
    epochs: &mut Epochs,
    isa: &dyn TargetIsa,
    maps: &mut Maps,
    mut tracker: Option<&mut Tracker>,
    mut calls: Vec<(Inst, &Body)>,
) {
    // A function holds 65,535 kinds of memory flags, and the passes refuse one that has a quarter
    // of that. Only regions make many kinds.
    let (mut flags_left, mut counted) = (u32::from(u16::MAX) / 4, FxHashSet::default());
    calls.retain(|&(_, body)| {
        if body.has_regions && counted.insert(std::ptr::from_ref(body)) {
            let is_used = |&n: &u32| {
                MemFlags::with_number(n)
                    .is_some_and(|flags| body.func.dfg.mem_flags.is_valid(flags))
            };
            flags_left = flags_left.saturating_sub((0..).take_while(is_used).count() as u32);
        }
        flags_left > 0 || !body.has_regions
    });
    number_constants_densely(func);
    let mut bodies = SecondaryMap::<Inst, Option<&Body>>::new();
    let mut firsts = Vec::with_capacity(calls.len());
    for (call, body) in calls {
        bodies[call] = Some(body);
        firsts.extend(func.layout.inst_block(call).map(|block| (block, call)));
    }
    firsts.sort_unstable_by(|a, b| a.0.cmp(&b.0).then_with(|| func.layout.pp_cmp(a.1, b.1)));
    firsts.dedup_by_key(|first| first.0);

    maps.begin();
    let mut rest = Vec::new();
    for (mut block, first) in firsts {
        let is_cold = func.layout.is_cold(block);
        rest.extend(std::iter::successors(Some(first), |&it| {
            func.layout.next_inst(it)
        }));
        for &inst in &rest {
            func.layout.remove_inst(inst);
        }
        for inst in rest.drain(..) {
            let Some(body) = bodies[inst] else {
                func.layout.append_inst(inst, block);
                continue;
            };
            let splice = Splice {
                srcloc: func.srcloc(inst),
                copier: Copier::new(&body.func, func, maps),
                first_epoch: epochs.reserve(&body.epochs),
                epochs,
                tracker: tracker.as_deref_mut(),
                isa,
                body,
                call: inst,
                block,
                is_cold,
            };
            block = splice.run();
        }
    }
}

/// One body on its way into the caller.
struct Splice<'a> {
    copier: Copier<'a>,
    epochs: &'a mut Epochs,
    first_epoch: u32,
    tracker: Option<&'a mut Tracker>,
    isa: &'a dyn TargetIsa,
    body: &'a Body,
    /// It is no longer in the layout.
    call: Inst,
    srcloc: SourceLoc,
    /// The block that is being built.
    block: Block,
    is_cold: bool,
}

impl Splice<'_> {
    /// Gives the block in which the caller goes on.
    fn run(mut self) -> Block {
        let (body, source) = (self.body, self.copier.source);
        let first_slot = self.copier.func.sized_stack_slots.len();
        let is_tail_call = self.copier.func.dfg.insts[self.call].opcode().is_return();

        if let Some(tracker) = &mut self.tracker {
            tracker.begin(&source.name, self.srcloc);
        }
        self.pass_arguments();
        self.copier.maps.blocks.insert(body.blocks[0], self.block);
        let mut last = self.block;
        for &block in &body.blocks[1..] {
            let types = source.dfg.block_param_types(block);
            last = self.new_block(last, source.layout.is_cold(block), types);
            self.copier.maps.blocks.insert(block, last);
            let params = self.copier.func.dfg.block_params(last);
            for (&old, &new) in source.dfg.block_params(block).iter().zip(params) {
                self.copier.maps.values.insert(old, new);
            }
        }
        // The caller must not come to be cold by going on in a cold block.
        let goes_on = body
            .only_exit
            .is_some_and(|exit| !source.layout.is_cold(exit));
        let types = source.signature.returns.iter().map(|it| it.value_type);
        let join = (!goes_on && !is_tail_call).then(|| self.new_block(last, false, types));
        let mut sequel = join.map(|join| (join, self.copier.func.dfg.block_params(join).into()));

        for &block in &body.blocks {
            self.block = self.copier.map_block(block);
            for inst in insts(source, block) {
                if source.dfg.insts[inst].opcode() != Opcode::Return {
                    self.copy(inst);
                    continue;
                }

                let results = source.dfg.inst_args(inst).iter();
                let results: Values = results.map(|&it| self.copier.map_value(it)).collect();
                let leave = match join {
                    Some(join) => self.cursor().ins().jump(join, &block_args(&results)),
                    None if is_tail_call => self.cursor().ins().return_(&results),
                    None => {
                        sequel = Some((self.block, results));
                        continue;
                    }
                };
                self.locate(leave, source.srcloc(inst));
            }
        }
        self.copy_labels();
        if let Some((block, results)) = sequel {
            self.block = block;
            self.go_on(&results, first_slot);
        }
        self.block
    }

    fn cursor(&mut self) -> FuncCursor<'_> {
        (FuncCursor::new(self.copier.func).at_bottom(self.block)).with_srcloc(self.srcloc)
    }

    fn new_block(
        &mut self,
        after: Block,
        is_cold: bool,
        types: impl Iterator<Item = Type>,
    ) -> Block {
        let func = &mut *self.copier.func;
        let block = func.dfg.make_block();
        func.layout.insert_block_after(block, after);
        if is_cold || self.is_cold {
            func.layout.set_cold(block);
        }
        for ty in types {
            func.dfg.append_block_param(block, ty);
        }
        block
    }

    fn pass_arguments(&mut self) {
        let source = self.copier.source;
        let params = source.dfg.block_params(self.body.blocks[0]);
        for (index, (&param, abi)) in params.iter().zip(&source.signature.params).enumerate() {
            let dfg = &self.copier.func.dfg;
            let mut arg = dfg.resolve_aliases(dfg.inst_args(self.call)[index]);
            if let ArgumentPurpose::StructArgument(size) = abi.purpose
                && copies_struct_arguments(self.isa)
            {
                arg = self.copy_struct(arg, size);
            }
            self.copier.maps.values.insert(param, arg);
        }
    }

    /// A struct argument is the callee's own copy, which the call no longer makes.
    fn copy_struct(&mut self, original: Value, size: u32) -> Value {
        let (pointer, func) = (self.isa.pointer_type(), &mut *self.copier.func);
        let call_conv = CallConv::for_libcall(self.isa.flags(), self.isa.default_call_conv());
        let mut signature = Signature::new(call_conv);
        signature.params = vec![AbiParam::new(pointer); 3];
        signature.returns.push(AbiParam::new(pointer));
        let signature = func.import_signature(signature);
        let memcpy = func.import_function(ExtFuncData {
            name: ExternalName::LibCall(LibCall::Memcpy),
            signature,
            colocated: false,
            patchable: false,
        });
        let data = StackSlotData::new(StackSlotKind::ExplicitSlot, size, STRUCT_ALIGN_SHIFT);
        let slot = func.create_sized_stack_slot(data);
        let mut pos = self.cursor();
        let copy = pos.ins().stack_addr(pointer, slot, 0);
        let len = pos.ins().iconst(pointer, i64::from(size));
        pos.ins().call(memcpy, &[copy, original, len]);
        copy
    }

    #[inline]
    fn copy(&mut self, inst: Inst) {
        let source = self.copier.source;
        let data = source.dfg.insts[inst].map(&mut self.copier);
        let func = &mut *self.copier.func;
        let copy = func.dfg.make_inst(data);
        func.layout.append_inst(copy, self.block);
        (self.epochs).adopt(&self.body.epochs, self.first_epoch, inst, copy);
        self.locate(copy, source.srcloc(inst));
        if data.opcode().is_safepoint() {
            for entry in source.dfg.user_stack_map_entries(inst).unwrap_or_default() {
                let slot = self.copier.map_stack_slot(entry.slot);
                let entry = UserStackMapEntry {
                    slot,
                    ..entry.clone()
                };
                self.copier
                    .func
                    .dfg
                    .append_user_stack_map_entry(copy, entry);
            }
        }
        let (dfg, old) = (&mut self.copier.func.dfg, source.dfg.inst_results(inst));
        if data.opcode().is_call()
            && self.body.unwinding_calls.contains(inst)
            && let Some(outer) = dfg.insts[self.call].exception_table()
        {
            match data.exception_table() {
                Some(inner) => add_handlers(dfg, inner, outer),
                None => self.catch(copy, outer, old),
            }
        } else if !old.is_empty() {
            dfg.make_inst_results(copy, source.dfg.ctrl_typevar(inst));
            for (&old, &new) in old.iter().zip(dfg.inst_results(copy)) {
                self.copier.maps.values.insert(old, new);
            }
        }
    }

    /// Gives `inst` the location that it had, or else that of the call.
    #[inline]
    fn locate(&mut self, inst: Inst, own: SourceLoc) {
        let func = &mut *self.copier.func;
        if let Some(tracker) = &mut self.tracker {
            return func.set_srcloc(inst, tracker.srcloc(&self.body.inlining, own));
        }
        for srcloc in [self.srcloc, own] {
            if !srcloc.is_default() && srcloc != lost_srcloc(func) {
                func.set_srcloc(inst, srcloc);
            }
        }
    }

    /// Without a tracker they are dropped, since the caller may mean something else by them.
    fn copy_labels(&mut self) {
        let source = self.copier.source;
        let (Some(tracker), Some(all)) = (&mut self.tracker, &source.dfg.values_labels) else {
            return;
        };
        for &value in all.keys() {
            if let Some(copy) = self.copier.maps.values.get(value) {
                let starts = labels_of(source, value)
                    .into_iter()
                    .map(|start| ValueLabelStart {
                        from: RelSourceLoc::default(),
                        label: tracker.label(&self.body.inlining, start.label),
                    });
                add_labels(self.copier.func, copy, starts.collect());
            }
        }
    }

    /// Gives a copied call, whose `results` are the callee's, the handlers of the call that it is in.
    fn catch(&mut self, call: Inst, handlers: ExceptionTable, results: &[Value]) {
        let source = self.copier.source;
        let is_cold = self.copier.func.layout.is_cold(self.block);
        let types = results.iter().map(|&result| source.dfg.value_type(result));
        self.block = self.new_block(self.block, is_cold, types);
        let dfg = &mut self.copier.func.stencil.dfg;
        for (&old, &new) in results.iter().zip(dfg.block_params(self.block)) {
            self.copier.maps.values.insert(old, new);
        }
        let mut table = dfg.exception_tables[handlers].deep_clone(&mut dfg.value_lists);
        let args = (0..results.len() as u32).map(BlockArg::TryCallRet);
        *table.normal_return_mut() = BlockCall::new(self.block, args, &mut dfg.value_lists);
        let signature = dfg.call_signature(call).expect("it is a call");
        let table = ExceptionTableData::new(signature, *table.normal_return(), table.items());
        let exception = dfg.exception_tables.push(table);
        dfg.insts[call] = match dfg.insts[call] {
            InstructionData::Call { args, func_ref, .. } => InstructionData::TryCall {
                opcode: Opcode::TryCall,
                args,
                func_ref,
                exception,
            },
            InstructionData::CallIndirect { args, .. } => InstructionData::TryCallIndirect {
                opcode: Opcode::TryCallIndirect,
                args,
                exception,
            },
            _ => unreachable!("a body that has other calls fits no `try_call`"),
        };
    }

    /// Hands the results to the caller. The slots of a body die with its call, unless the caller may
    /// get their addresses.
    fn go_on(&mut self, results: &[Value], first_slot: usize) {
        let (pointer, call) = (self.isa.pointer_type(), self.call);
        let slots = (first_slot..self.copier.func.sized_stack_slots.len()).map(StackSlot::new);
        let outliving = self
            .body
            .outliving
            .iter()
            .filter_map(|it| self.copier.maps.slots.get(&it));
        let outliving = FxHashSet::from_iter(outliving.copied());
        let end_lives = |pos: &mut FuncCursor| {
            for slot in slots.clone().filter(|it| !outliving.contains(it)) {
                end_life(pos.ins(), pointer, slot);
            }
        };
        let mut pos = self.cursor();
        let dfg = &mut pos.func.dfg;
        let Some(table) = dfg.insts[call].exception_table() else {
            let old = Values::from_slice(dfg.inst_results(call));
            dfg.detach_inst_results(call);
            for (old, &new) in old.into_iter().zip(results) {
                dfg.change_to_alias(old, new);
            }
            return end_lives(&mut pos);
        };
        let (table, pool) = (&dfg.exception_tables[table], &dfg.value_lists);
        let returned = |arg| match arg {
            BlockArg::TryCallRet(index) => BlockArg::Value(results[index as usize]),
            _ => arg,
        };
        let args = Vec::from_iter(table.normal_return().args(pool).map(returned));
        let next = table.normal_return().block(pool);
        let targets = table.all_branches().iter().take(MAX_MARKED_EDGES);
        let targets = Vec::from_iter(targets.map(|edge| edge.block(pool)));
        pos.ins().jump(next, &args);
        for target in targets {
            pos.goto_first_inst(target);
            end_lives(&mut pos);
        }
    }
}

fn block_args(values: &[Value]) -> SmallVec<[BlockArg; 8]> {
    values.iter().copied().map(BlockArg::Value).collect()
}

/// Gives the table of a copied `try_call` the handlers of the call that it is in.
fn add_handlers(dfg: &mut DataFlowGraph, inner: ExceptionTable, outer: ExceptionTable) {
    let outer = dfg.exception_tables[outer].deep_clone(&mut dfg.value_lists);
    let table = &mut dfg.exception_tables[inner];
    let more = reached_past(table, &outer).expect("the policy has asked");
    *table = ExceptionTableData::new(
        table.signature(),
        *table.normal_return(),
        table.items().chain(more),
    );
}
