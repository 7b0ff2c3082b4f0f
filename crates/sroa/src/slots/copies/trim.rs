//! A long copy moves only the bytes that were written and will be read, and fills those that were
//! filled. `promote` does the first for slots that it can cut; this works on ranges, at any size.
//!
//! ```text
//! call memset(v1, v2, 8192)   ; v1 is ss0         call memset(v1, v2, 1)
//! v3 = call malloc(8192)                    =>    v3 = call malloc(8192)
//! call memcpy(v3, v1, 8192)                       v4 = load.i8 v1
//!                                                 call memset(v3, v4, 8192)
//! ```
//!
//! The facts hold for a slot at all times, so control flow does not matter: a byte that nothing
//! writes is undefined, one that nothing reads may hold anything, and those that only fills of one
//! range write are all alike. They flow along the copies between slots, once in each direction.
//! A slot on a cycle of copies has none.

use super::overwritten::remove_overwritten_fills;
use super::scope::may_move_long_runs;
use crate::analysis::cache::Changed;
use crate::analysis::uses::access::{Access, Kind};
use crate::analysis::uses::table::{Scanned, Uses};
use crate::ir::edit::{before, plus, replace_result};
use crate::ir::libc::Known;
use crate::ir::memory::{LONGEST_INLINE_COPY, plain_flags};
use crate::ir::range::{overlap, widen};
use crate::ir::ranges::Ranges;
use crate::report::Transform;
use crate::slots::context::Context;
use alloc::vec::Vec;
use core::ops::Range;
use cranelift_codegen::cursor::FuncCursor;
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{
    FuncRef, Function, Inst, InstBuilder, InstructionData, StackSlot, types,
};

/// What a piece costs besides its bytes, in bytes.
const PIECE_COST: u64 = 16;

#[derive(Clone, Default)]
struct Contents {
    /// Its writes and its reads, as places among the accesses.
    writes: Vec<usize>,
    reads: Vec<usize>,
    /// The copies to it whose source is not yet known.
    waiting: u32,
    is_known: bool,
    /// The bytes that may hold anything.
    data: Ranges,
    /// Apart from `data`, these are all alike, thanks to calls of this function.
    fill: Option<(Range<u32>, FuncRef)>,
    needed: Ranges,
}

/// What a copy or fill comes to. Offsets count from its start.
#[derive(Default)]
struct Pieces {
    /// The bytes to fill, the function, and the byte of the source to fill them with.
    fill: Option<(Range<u32>, FuncRef, u32)>,
    /// The bytes for which the call itself is repeated.
    data: Ranges,
}

#[derive(Default)]
pub struct Trimmer {
    slots: SecondaryMap<StackSlot, Contents>,
    /// The source of a copy comes before its destination.
    order: Vec<StackSlot>,
    edits: Vec<(Inst, Pieces)>,
}

impl Trimmer {
    pub fn run(&mut self, cx: &mut Context) -> Changed {
        if !may_move_long_runs(cx.func, cx.setting.options) {
            return Changed::Nothing;
        }
        let changed = remove_overwritten_fills(cx);
        cx.cache.invalidate(cx.func, changed);
        changed.max(self.trim(cx))
    }

    fn trim(&mut self, cx: &mut Context) -> Changed {
        let (func, options) = (&mut *cx.func, cx.setting.options);
        let input = cx.cache.scan(func, cx.setting);
        let uses = input.uses;
        let is_lead = |access: &Access| {
            matches!(access.kind, Kind::Fill | Kind::CopyFrom | Kind::CopyTo)
                && access.len > LONGEST_INLINE_COPY
                && access.slot.expand().is_some_and(|slot| {
                    is_private(input, slot)
                        && (access.kind == Kind::Fill
                            || uses.slots[slot].size > options.max_slot_size)
                })
        };
        if uses.overrun.is_some() || !uses.accesses.iter().any(is_lead) {
            return Changed::Nothing;
        }
        self.list_accesses(input);
        self.find_contents(func, uses);
        self.edits.clear();
        // Each read is settled before the writes that feed it.
        for position in (0..self.order.len()).rev() {
            self.find_needs(func, input, self.order[position], &mut || cx.limit.take());
        }
        for (inst, pieces) in &self.edits {
            cx.report.stats.record(Transform::TrimCopy);
            replace(func, uses, *inst, pieces);
        }
        Changed::Instructions.when(!self.edits.is_empty())
    }

    fn list_accesses(&mut self, input: Scanned) {
        self.slots.clear();
        let private =
            |access: &Access| access.slot.expand().filter(|&slot| is_private(input, slot));
        for (index, access) in input.uses.accesses.iter().enumerate() {
            let Some(contents) = private(access).map(|slot| &mut self.slots[slot]) else {
                continue;
            };
            match access.kind {
                Kind::Load | Kind::NocaptureRead | Kind::CopyFrom => contents.reads.push(index),
                Kind::Store | Kind::NocaptureWrite | Kind::Fill | Kind::CopyTo => {
                    contents.writes.push(index)
                }
                _ => {}
            }
            let is_fed =
                access.kind == Kind::CopyTo && private(&input.uses.accesses[index - 1]).is_some();
            contents.waiting += u32::from(is_fed);
        }
        self.order.clear();
        let is_ready = |&slot: &StackSlot| is_private(input, slot) && self.slots[slot].waiting == 0;
        self.order.extend(input.uses.slots.keys().filter(is_ready));
    }

    /// A slot joins the order once, when the last of its sources is known.
    fn find_contents(&mut self, func: &Function, uses: &Uses) {
        let mut next = 0;
        while let Some(&slot) = self.order.get(next) {
            next += 1;
            let mut contents = core::mem::take(&mut self.slots[slot]);
            let writes = contents
                .writes
                .iter()
                .map(|&index| (&uses.accesses[index], self.pieces(func, uses, index)));
            let fill_of = |write: &Access, pieces: &Pieces| {
                let (bytes, callee, _) = pieces.fill.clone()?;
                Some((shift(bytes, write.start), callee))
            };
            let fills = writes
                .clone()
                .filter_map(|(write, pieces)| fill_of(write, &pieces));
            contents.fill = fills.max_by_key(|fill| fill.0.len());
            let filled = contents.fill.clone().map_or(0..0, |fill| fill.0);
            for (write, pieces) in writes {
                let fill = fill_of(write, &pieces).map_or(0..0, |fill| fill.0);
                if fill != filled {
                    contents.data.insert(fill);
                    contents.data.insert(overlap(&write.bytes(), &filled));
                }
                for bytes in pieces.data.all() {
                    contents.data.insert(shift(bytes.clone(), write.start));
                }
            }
            for &read in contents
                .reads
                .iter()
                .filter(|&&it| uses.accesses[it].kind == Kind::CopyFrom)
            {
                if let Some(to) = uses.accesses[read + 1].slot.expand()
                    && self.slots[to].waiting > 0
                {
                    self.slots[to].waiting -= 1;
                    self.order
                        .extend((self.slots[to].waiting == 0).then_some(to));
                }
            }
            contents.is_known = true;
            self.slots[slot] = contents;
        }
    }

    fn known(&self, access: &Access) -> Option<&Contents> {
        Some(&self.slots[access.slot.expand()?]).filter(|contents| contents.is_known)
    }

    /// What the access at `index` writes.
    fn pieces(&self, func: &Function, uses: &Uses, index: usize) -> Pieces {
        let (write, mut pieces) = (&uses.accesses[index], Pieces::default());
        let read = uses.accesses.get(write.link as usize);
        match (
            write.kind,
            read.and_then(|read| Some((read, self.known(read)?))),
        ) {
            (Kind::Fill, _) => pieces.fill = Some((0..write.len, callee(func, write.inst), 0)),
            (Kind::CopyTo, Some((read, source))) => {
                source
                    .data
                    .within(read.bytes())
                    .for_each(|bytes| pieces.data.insert(bytes));
                pieces.fill = source.fill.clone().and_then(|(bytes, callee)| {
                    let bytes = overlap(&bytes, &read.bytes());
                    let sample = source.data.first_gap(bytes.clone())? - read.start;
                    Some((
                        bytes.start - read.start..bytes.end - read.start,
                        callee,
                        sample,
                    ))
                });
            }
            _ => pieces.data.insert(0..write.len),
        }
        pieces
    }

    /// Settles the copies from `slot`, and the writes to it that no other slot will settle.
    fn find_needs(
        &mut self,
        func: &Function,
        input: Scanned,
        slot: StackSlot,
        may_change: &mut dyn FnMut() -> bool,
    ) {
        let accesses = &input.uses.accesses;
        for index in core::mem::take(&mut self.slots[slot].reads) {
            let read = &accesses[index];
            let is_copy = read.kind == Kind::CopyFrom;
            let Some(pieces) = is_copy
                .then(|| self.trimmed(func, input, index + 1))
                .flatten()
                .filter(|_| may_change())
            else {
                self.slots[slot].needed.insert(read.bytes());
                continue;
            };
            let sample = pieces.fill.as_ref().map(|fill| fill.2..fill.2 + 1);
            for bytes in pieces.data.all().iter().cloned().chain(sample) {
                self.slots[slot].needed.insert(shift(bytes, read.start));
            }
            self.edits.push((read.inst, pieces));
        }
        for index in core::mem::take(&mut self.slots[slot].writes) {
            let write = &accesses[index];
            if (write.kind == Kind::Fill
                || write.kind == Kind::CopyTo && self.known(&accesses[index - 1]).is_none())
                && let Some(pieces) = self.trimmed(func, input, index)
                && may_change()
            {
                self.edits.push((write.inst, pieces));
            }
        }
    }

    /// What is left of the copy or fill at `index`, if that saves at least half of its work.
    fn trimmed(&self, func: &Function, input: Scanned, index: usize) -> Option<Pieces> {
        let uses = input.uses;
        let write = &uses.accesses[index];
        let read = uses.accesses.get(write.link as usize);
        let mut slots = [Some(write), read]
            .into_iter()
            .filter_map(|access| access?.slot.expand());
        if write.len <= LONGEST_INLINE_COPY
            || slots.any(|slot| input.options.keeps(slot, &uses.slots[slot]).is_some())
        {
            return None;
        }
        let mut needed = Ranges::default();
        match self.known(write) {
            Some(to) => to
                .needed
                .within(write.bytes())
                .for_each(|bytes| needed.insert(bytes)),
            None => needed.insert(0..write.len),
        }
        let (whole, mut left) = (self.pieces(func, uses, index), Pieces::default());
        for bytes in whole.data.all() {
            needed
                .within(bytes.clone())
                .for_each(|part| left.data.insert(shift(part, bytes.start)));
        }
        if let Some((bytes, callee, sample)) = whole.fill {
            let parts = needed
                .within(bytes.clone())
                .map(|part| shift(part, bytes.start));
            if write.kind == Kind::Fill {
                parts.for_each(|part| left.data.insert(part));
            } else {
                let mut hull = 0..0;
                parts.for_each(|part| widen(&mut hull, part));
                left.fill = (!hull.is_empty()).then_some((hull, callee, sample));
            }
        }
        let cost = |bytes: &Range<u32>| u64::from(bytes.end - bytes.start) + PIECE_COST;
        let work: u64 = left.data.all().iter().map(cost).sum();
        (2 * work <= write.len.into()).then_some(left)
    }
}

fn is_private(input: Scanned, slot: StackSlot) -> bool {
    let slot_use = &input.uses.slots[slot];
    slot_use.escape.is_none()
        && !slot_use.copied_to_itself
        && input.options.keeps(slot, slot_use).is_none()
}

fn shift(bytes: Range<u32>, by: u32) -> Range<u32> {
    bytes.start + by..bytes.end + by
}

fn callee(func: &Function, call: Inst) -> FuncRef {
    match func.dfg.insts[call] {
        InstructionData::Call { func_ref, .. } => func_ref,
        _ => unreachable!("the scan takes only direct calls for copies and fills"),
    }
}

/// Repeats `call` for each piece of data, after the fill.
fn replace(func: &mut Function, uses: &Uses, call: Inst, pieces: &Pieces) {
    let (own, args) = (callee(func, call), func.dfg.inst_args(call));
    let (to, from, pointer) = (args[0], args[1], func.dfg.value_type(args[0]));
    let mut pos = before(func, call);
    let emit = |pos: &mut FuncCursor, callee, second, bytes: &Range<u32>| {
        let to = plus(pos, to, bytes.start.into());
        let len = pos
            .ins()
            .iconst(pointer, i64::from(bytes.end - bytes.start));
        pos.ins().call(callee, &[to, second, len]);
    };
    if let Some((bytes, memset, sample)) = &pieces.fill {
        let address = plus(&mut pos, from, (*sample).into());
        let mut byte = pos.ins().load(types::I8, plain_flags(), address, 0);
        let dfg = &pos.func.dfg;
        let ty = dfg.signatures[dfg.ext_funcs[*memset].signature].params[1].value_type;
        if ty != types::I8 {
            byte = pos.ins().uextend(ty, byte);
        }
        emit(&mut pos, *memset, byte, bytes);
    }
    for bytes in pieces.data.all() {
        let second = match uses.known(own) == Known::Fill {
            true => from,
            false => plus(&mut pos, from, bytes.start.into()),
        };
        emit(&mut pos, own, second, bytes);
    }
    if func.dfg.has_results(call) {
        replace_result(func, call, to);
    }
    func.layout.remove_inst(call);
}
