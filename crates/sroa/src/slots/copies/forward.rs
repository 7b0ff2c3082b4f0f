//! A slot that would stay in memory, and is written once by a copy, is read from the source of
//! that copy instead, if the source cannot change in between.
//!
//! ```text
//! call memcpy(v1, v0, 256)   ; v1 is ss0
//! v3 = iadd v1, v2                           =>   v3 = iadd v0, v2
//! v4 = load.i8 v3                                 v4 = load.i8 v3
//! ```
//!
//! Every path back from each read must reach the copy before anything that may write the source.
//! That search visits a block once for each slot, and has a budget. A slot is forwarded once.

use crate::analysis::budget::Budget;
use crate::analysis::cache::Changed;
use crate::analysis::graph::Node;
use crate::analysis::uses::access::{Access, Cause, Kind};
use crate::analysis::uses::fact::Fact;
use crate::analysis::uses::table::{Scanned, Uses};
use crate::ir::edit::{before, replace_result};
use crate::ir::libc::Known;
use crate::ir::memory::{LONGEST_INLINE_COPY, without_promises};
use crate::report::{Fate, Transform};
use crate::slots::context::Context;
use alloc::vec::Vec;
use core::cmp::min_by;
use core::ops::Range;
use cranelift_codegen::entity::{EntityRef, EntitySet, SecondaryMap};
use cranelift_codegen::ir::{ArgumentPurpose, ExtFuncData, ExternalName, Function, Inst};
use cranelift_codegen::ir::{InstBuilder, InstructionData, LibCall, Opcode};
use cranelift_codegen::ir::{StackSlot, Value};
use cranelift_codegen::packed_option::PackedOption;
use smallvec::SmallVec;

/// The most additions that are repeated to rebuild one address.
const MAX_INDICES: usize = 4;

/// Where the bytes of a slot came from.
struct Origin {
    /// The first and the last instruction of the copy.
    start: Inst,
    copy: Inst,
    /// Byte `n` of the slot came from `base + offset + n`.
    base: Value,
    offset: i64,
    bytes: Range<u32>,
    /// The source is `readonly`.
    is_constant: bool,
    /// It is `can_move` too, so no call can unmap it.
    is_lasting: bool,
}

impl Origin {
    /// Checks that the source is still there when the copy ends.
    fn check_copy(&self, func: &Function, input: Scanned, budget: &mut Budget) -> Option<()> {
        let mut inst = self.start;
        while inst != self.copy {
            budget.spend(1)?;
            self.survives(func, input, inst).then_some(())?;
            inst = func.layout.next_inst(inst)?;
        }
        Some(())
    }

    fn survives(&self, func: &Function, input: Scanned, inst: Inst) -> bool {
        let only_writes = || {
            matches!(func.dfg.insts[inst], InstructionData::Store { .. })
                || copy_destination(func, input, inst).is_some()
        };
        self.is_lasting
            || self.is_constant && only_writes()
            || !may_write(func, input, inst, input.uses.fact(func, self.base).slot())
    }
}

/// An operand that points into the slot: a fixed offset plus some indices.
struct Reader {
    inst: Inst,
    operand: usize,
    offset: i64,
    indices: SmallVec<[Value; MAX_INDICES]>,
}

#[derive(Default)]
pub struct Forwarder {
    /// The accesses of slots that may qualify, sorted by slot.
    accesses: Vec<(StackSlot, u32)>,
    /// Slots whose accesses have changed since the scan.
    stale: EntitySet<StackSlot>,
    readers: Vec<Reader>,
    searched: SecondaryMap<Node, PackedOption<StackSlot>>,
    stack: Vec<Inst>,
}

impl Forwarder {
    pub fn run(&mut self, cx: &mut Context) -> Changed {
        let input = cx.cache.scan(cx.func, cx.setting);
        let func = &mut *cx.func;
        let Scanned { uses, options, .. } = input;
        let qualifies = |slot: StackSlot| {
            let slot_use = &uses.slots[slot];
            !options.promote_only
                && (slot_use.lend.is_some() || slot_use.size > LONGEST_INLINE_COPY)
                && slot_use.escape.is_none()
                && slot_use.writes > 0
                && slot_use.is_only_copied_to
                && !slot_use.reads.is_empty()
                && !slot_use.copied_to_itself
                && options.keeps(slot, slot_use).is_none()
        };
        // A collector may move the source, and the new accesses would be in no alias region.
        if uses.calls.has_stack_maps
            || func.dfg.alias_regions.len() > 0
            || options.first_debug_label.is_some()
            || !uses.slots.keys().any(qualifies)
        {
            return Changed::Nothing;
        }
        let mut accesses = core::mem::take(&mut self.accesses);
        accesses.clear();
        for (index, access) in (0..).zip(&uses.accesses) {
            let slot = access.slot.expand().filter(|&slot| qualifies(slot));
            accesses.extend(
                slot.filter(|_| access.kind != Kind::Nothing)
                    .map(|slot| (slot, index)),
            );
        }
        accesses.sort_unstable();
        self.stale.clear();
        self.searched.clear();
        let mut budget = Budget::new(func);
        let mut changed = Changed::Nothing;
        for group in accesses.chunk_by(|a, b| a.0 == b.0) {
            let accesses = group
                .iter()
                .map(|&(_, index)| &uses.accesses[index as usize]);
            if self
                .try_slot(func, input, group[0].0, accesses, &mut budget)
                .is_some()
            {
                changed = Changed::Instructions;
                cx.report.stats.record(Transform::ForwardSource);
                if let Some(slot) = cx.report.slots.get_mut(group[0].0.index()) {
                    (slot.fate, slot.remark) = (Fate::Forwarded, None);
                }
                // The limit was not reached when the pass began.
                cx.limit.take();
                if cx.limit.is_reached() {
                    break;
                }
            }
        }
        self.accesses = accesses;
        changed
    }

    fn try_slot<'a>(
        &mut self,
        func: &mut Function,
        input: Scanned,
        slot: StackSlot,
        accesses: impl Iterator<Item = &'a Access> + Clone,
        budget: &mut Budget,
    ) -> Option<()> {
        let is_write = |access: &&Access| matches!(access.kind, Kind::Store | Kind::CopyTo);
        if self.stale.contains(slot) {
            return None;
        }
        let origin = origin(func, input, accesses.clone().filter(is_write))?;
        let source = input.uses.fact(func, origin.base).slot();
        let reads = &input.uses.slots[slot].reads;
        if reads.start < origin.bytes.start
            || reads.end > origin.bytes.end
            || source.is_some_and(|source| {
                self.stale.contains(source)
                    || input
                        .options
                        .keeps(source, &input.uses.slots[source])
                        .is_some()
            })
        {
            return None;
        }
        origin.check_copy(func, input, budget)?;
        self.readers.clear();
        for access in accesses.clone().filter(|access| !is_write(access)) {
            if self
                .readers
                .last()
                .is_none_or(|last| last.inst != access.inst)
            {
                self.find_readers(func, input, slot, &origin, access)?;
                self.check_path(func, input, slot, &origin, access.inst, budget)?;
            }
        }

        self.stale.insert(slot);
        self.stale.extend(source);
        for reader in &self.readers {
            self.stale
                .extend(copy_destination(func, input, reader.inst).and_then(Fact::slot));
            redirect(func, input, reader, &origin);
        }
        for access in accesses.filter(is_write) {
            if func.dfg.has_results(access.inst) {
                replace_result(func, access.inst, func.dfg.inst_args(access.inst)[0]);
            }
            func.layout.remove_inst(access.inst);
        }
        Some(())
    }

    fn find_readers(
        &mut self,
        func: &Function,
        input: Scanned,
        slot: StackSlot,
        origin: &Origin,
        access: &Access,
    ) -> Option<()> {
        let (dfg, inst) = (&func.dfg, access.inst);
        // A tail call writes its arguments over the function's own, which may be the source.
        (!dfg.insts[inst].opcode().is_return()).then_some(())?;
        let args = dfg.inst_args(inst);
        for (operand, &arg) in args.iter().enumerate() {
            if input.uses.fact(func, arg).slot() != Some(slot) {
                continue;
            }
            // A callee might write the source as it reads the copy, or count on its alignment.
            if let Some(signature) = dfg
                .call_signature(inst)
                .filter(|_| access.cause == Cause::Call)
            {
                let params = &dfg.signatures[signature].params;
                let param = params[(operand + params.len()).checked_sub(args.len())?];
                let ArgumentPurpose::StructArgument(size) = param.purpose else {
                    return None;
                };
                // The size is rounded up to a word, which a slot has room for.
                let end = input
                    .uses
                    .fact(func, arg)
                    .bounds()
                    .1
                    .checked_add(size.into())?;
                (end <= origin.bytes.end.into()).then_some(())?;
            }
            let (mut address, mut indices) = (arg, SmallVec::new());
            let offset = loop {
                if let Fact::Exact(_, offset) = input.uses.fact(func, address) {
                    break offset;
                }
                match dfg.insts[dfg.value_def(address).inst()?] {
                    InstructionData::Binary {
                        opcode: Opcode::Iadd,
                        args,
                    } if indices.len() < MAX_INDICES => {
                        let first = input.uses.fact(func, args[0]).slot().is_some();
                        address = args[usize::from(!first)];
                        indices.push(args[usize::from(first)]);
                    }
                    _ => return None,
                }
            };
            self.readers.push(Reader {
                inst,
                operand,
                offset,
                indices,
            });
        }
        Some(())
    }

    /// Checks that every path to `read` passes the copy, and then leaves the source alone.
    fn check_path(
        &mut self,
        func: &Function,
        input: Scanned,
        slot: StackSlot,
        origin: &Origin,
        read: Inst,
        budget: &mut Budget,
    ) -> Option<()> {
        self.stack.clear();
        let mut inst = read;
        loop {
            budget.spend(1)?;
            match func.layout.prev_inst(inst) {
                Some(previous) => self.stack.push(previous),
                None => {
                    let node = input.graph.node(func.layout.inst_block(inst)?)?;
                    (node != Node::default()).then_some(())?;
                    budget.spend(input.graph.predecessors(node).len())?;
                    for edge in input.graph.predecessors(node) {
                        if core::mem::replace(&mut self.searched[edge.node], slot.into())
                            != slot.into()
                        {
                            self.stack.push(input.graph.terminator(edge.node));
                        }
                    }
                }
            }
            inst = loop {
                match self.stack.pop() {
                    None => return Some(()),
                    Some(inst) if inst == origin.copy => {}
                    Some(inst) if !origin.survives(func, input, inst) => return None,
                    Some(inst) => break inst,
                }
            };
        }
    }
}

/// The one copy that these writes are: a call, or adjacent moves from read-only memory.
fn origin<'a>(
    func: &Function,
    input: Scanned,
    mut writes: impl Iterator<Item = &'a Access>,
) -> Option<Origin> {
    let dfg = &func.dfg;
    let of_write = |write: &Access| {
        let (args, start) = (dfg.inst_args(write.inst), i64::from(write.start));
        let read = match write.kind {
            Kind::CopyTo => write.inst,
            _ => dfg.value_def(args[0]).inst()?,
        };
        (func.layout.inst_block(read) == func.layout.inst_block(write.inst)).then_some(())?;
        let (base, offset, is_constant, is_lasting) = match write.kind {
            Kind::CopyTo => (args[1], 0, false, false),
            _ => match dfg.insts[read] {
                InstructionData::Load {
                    opcode: Opcode::Load,
                    arg,
                    flags,
                    offset,
                } if dfg.mem_flags[flags].readonly()
                    && dfg.mem_flags[flags].notrap()
                    && dfg.mem_flags[flags].endianness(input.target.order) == write.order
                    && input.uses.fact(func, arg).slot().is_none() =>
                {
                    (arg, offset.into(), true, dfg.mem_flags[flags].can_move())
                }
                _ => return None,
            },
        };
        let base = dfg.resolve_aliases(base);
        Some(Origin {
            start: read,
            copy: write.inst,
            base,
            offset: offset - start,
            bytes: write.bytes(),
            is_constant,
            is_lasting,
        })
    };
    let first = of_write(writes.next()?)?;
    writes.try_fold(first, |sum, write| {
        let next = of_write(write)?;
        let continues = sum.is_constant
            && next.is_constant
            && (sum.base, sum.offset, sum.bytes.end) == (next.base, next.offset, next.bytes.start)
            && func.layout.inst_block(sum.copy) == func.layout.inst_block(next.copy);
        continues.then(|| Origin {
            start: min_by(sum.start, next.start, |&a, &b| func.layout.pp_cmp(a, b)),
            bytes: sum.bytes.start..next.bytes.end,
            is_lasting: sum.is_lasting && next.is_lasting,
            ..next
        })
    })
}

/// What a call of `memcpy`, `memmove` or `memset` writes to.
fn copy_destination(func: &Function, input: Scanned, inst: Inst) -> Option<Fact> {
    let InstructionData::Call { func_ref, .. } = func.dfg.insts[inst] else {
        return None;
    };
    matches!(input.uses.known(func_ref), Known::Copy | Known::Fill)
        .then(|| input.uses.fact(func, func.dfg.inst_args(inst)[0]))
}

/// Whether writing to `to` may change `source`, which is a slot or else any shared memory.
fn may_overlap(uses: &Uses, to: Option<StackSlot>, source: Option<StackSlot>) -> bool {
    let is_shared = |slot: StackSlot| uses.slots[slot].escape.or(uses.slots[slot].kept).is_some();
    to == source || to.is_none_or(is_shared) && source.is_none_or(is_shared)
}

fn may_write(func: &Function, input: Scanned, inst: Inst, source: Option<StackSlot>) -> bool {
    let slot_of = |value| input.uses.fact(func, value).slot();
    let opcode = func.dfg.insts[inst].opcode();
    if let InstructionData::Store { args, .. } = func.dfg.insts[inst] {
        may_overlap(input.uses, slot_of(args[1]), source)
    } else if let Some(to) = copy_destination(func, input, inst) {
        may_overlap(input.uses, to.slot(), source)
    } else {
        (opcode.is_call() || opcode.can_store() || opcode.other_side_effects())
            && (may_overlap(input.uses, None, source)
                || func
                    .dfg
                    .inst_args(inst)
                    .iter()
                    .any(|&arg| slot_of(arg) == source))
    }
}

fn redirect(func: &mut Function, input: Scanned, reader: &Reader, origin: &Origin) {
    let (inst, source) = (reader.inst, input.uses.fact(func, origin.base).slot());
    let destination = copy_destination(func, input, inst);
    let mut pos = before(func, inst);
    let mut address = match origin.offset.wrapping_add(reader.offset) {
        0 => origin.base,
        offset => pos.ins().iadd_imm_s(origin.base, offset),
    };
    for &index in reader.indices.iter().rev() {
        address = pos.ins().iadd(address, index);
    }
    let dfg = &mut func.stencil.dfg;
    dfg.inst_args_mut(inst)[reader.operand] = address;
    match &mut dfg.insts[inst] {
        // The source may be less aligned than the slot, and may change after the read.
        InstructionData::Load { flags, .. } => {
            let plain = without_promises(dfg.mem_flags[*flags]).with_notrap();
            *flags = dfg.mem_flags.insert_unchecked(plain);
        }
        InstructionData::Call { func_ref, .. }
            if destination.is_some_and(|to| may_overlap(input.uses, to.slot(), source)) =>
        {
            let name = ExternalName::LibCall(LibCall::Memmove);
            let signature = dfg.ext_funcs[*func_ref].signature;
            *func_ref = dfg.ext_funcs.push(ExtFuncData {
                name,
                signature,
                colocated: false,
                patchable: false,
            });
        }
        _ => {}
    }
}
