//! The walk that follows the content of each partition through the accesses.

use super::content::{
    Address, Base, Piece, Pieces, Point, Run, Source, append, append_slice, slice,
};
use super::rewriter::Rewriter;
use crate::analysis::dominators::Dominators;
use crate::analysis::graph::Node;
use crate::analysis::uses::access::{Access, Kind};
use crate::analysis::uses::fact::Role;
use crate::ir::memory::LONGEST_INLINE_COPY;
use crate::ir::memory::is_removable;
use crate::ir::range::overlap;
use crate::ir::target::is_raw;
use crate::report::Transform;
use crate::slots::phis::Part;
use crate::slots::plan::parts::{Home, Parts};
use core::ops::Range;
use cranelift_codegen::ir::{Endianness, Inst, InstructionData, MemFlagsData, Opcode, Value};
use smallvec::{SmallVec, smallvec};

impl Rewriter<'_> {
    pub(super) fn rename(&mut self, dominators: &Dominators) {
        let (plan, graph) = (self.plan, self.graph);
        for &node in dominators.preorder() {
            self.scratch.current.enter(node, dominators.parent(node));
            for phi in self.phis.in_node(node) {
                let part = self.phis.all[phi].part;
                let piece = Piece::new(Source::Phi(phi), plan.parts[part].bytes.len() as u32);
                self.define(part, &[piece], Point::Top(graph.block(node)));
            }
            self.rename_accesses(node);
            let first = plan.handovers.partition_point(|&(at, _)| at < node);
            for &(_, slot) in plan.handovers[first..]
                .iter()
                .take_while(|&&(at, _)| at == node)
            {
                self.write_back(plan.slots[slot].parts, graph.terminator(node));
            }
            let scratch = &mut *self.scratch;
            (scratch.current).leave(graph, self.phis, &mut scratch.incoming);
        }
    }

    fn rename_accesses(&mut self, node: Node) {
        // The instruction that a copy became last, after which its destination can be read back.
        let mut copied = None;
        for index in self.uses.in_node(node) {
            let (access, plan) = (&self.uses.accesses[index], self.plan.accesses[index]);
            let inst = access.inst;
            match access.kind {
                _ if plan.dead => {
                    if !self.scratch.retired[inst] {
                        self.record(Transform::DeadStore);
                        self.retire(inst);
                    }
                }
                Kind::Store => self.store(access, plan.parts),
                Kind::CopyTo => {
                    let next = self.func().layout.next_inst(inst);
                    self.copy(index - 1, index);
                    copied = next
                        .and_then(|next| self.func().layout.prev_inst(next))
                        .map(|last| (inst, last));
                }
                _ if plan.parts.is_empty() => {}
                Kind::Load => self.load(access, plan.parts),
                Kind::Fill => self.fill(access, plan.parts),
                Kind::NocaptureRead | Kind::NocaptureWrite => self.write_back(plan.parts, inst),
                Kind::Escape => {
                    self.record(Transform::PartialEscape);
                    self.write_back(plan.parts, inst);
                }
                Kind::ReadBack => {
                    let point = match copied {
                        Some((copy, last)) if copy == inst => Point::After(last),
                        _ if self.func().dfg.insts[inst].opcode().is_terminator() => {
                            Point::Top(self.graph.block(node))
                        }
                        _ => Point::After(inst),
                    };
                    self.read_back(plan.parts, point, Home::has_values);
                }
                Kind::CopyFrom | Kind::Nothing => {}
            }
        }
    }

    /// The partition that `access` covers exactly, as most do, if that is in a register.
    #[inline]
    fn whole_register(&self, access: &Access, parts: Parts) -> Option<Part> {
        let part = parts.iter().next()?;
        let data = &self.plan.parts[part];
        (data.home == Home::Register && data.bytes == access.bytes()).then_some(part)
    }

    fn load(&mut self, access: &Access, parts: Parts) {
        self.record(Transform::Load);
        let mut run = self
            .whole_register(access, parts)
            .map_or(Run::default(), |part| self.scratch.current.get(part));
        if run.is_empty() {
            let pieces = self.gather(access, parts, Home::has_values);
            run = self.scratch.contents.save(&pieces);
        }
        self.scratch.pending[access.value] = run;
        self.scratch.retired[access.inst] = true;
    }

    fn store(&mut self, access: &Access, parts: Parts) {
        let inst = access.inst;
        if let (Some(part), Some(mut run)) =
            (self.whole_register(access, parts), self.moved_run(access))
            && self.scratch.labels[part].is_none()
        {
            self.record(Transform::Store);
            self.scratch.retired[inst] = true;
            run.in_memory = false;
            return self.scratch.current.set(part, run);
        }
        let stays = self.plan.all(parts, Home::has_memory);
        if parts.is_empty() && self.scratch.pending[access.value].is_empty() {
            return;
        }
        let pieces = self.stored_pieces(access, parts);
        self.scatter(access, parts, &pieces);
        if stays {
            return self.retype_store(access, &pieces);
        }
        self.record(Transform::Store);
        if self.plan.all(parts, |home| !home.has_memory()) {
            self.scratch.retired[inst] = true;
        } else {
            self.write_memory_parts(access, parts, &pieces);
        }
    }

    /// The bytes that a store writes.
    fn stored_pieces(&mut self, access: &Access, parts: Parts) -> Pieces {
        let (value, order, len) = (access.value, access.order, access.len);
        if let Some(run) = self.moved_run(access) {
            return Pieces::from_slice(self.scratch.contents.get(run));
        }
        let source = self
            .moved_memory(access, parts)
            .unwrap_or(Source::Value(value, order));
        // A truncating store takes the low bytes.
        let offset = match order {
            Endianness::Little => 0,
            Endianness::Big => self.func().dfg.value_type(value).bytes() - len,
        };
        smallvec![Piece {
            source,
            offset,
            len
        }]
    }

    /// If a store writes just what a promoted load read: those bytes.
    #[inline]
    fn moved_run(&self, store: &Access) -> Option<Run> {
        let load = self.uses.accesses.get(store.link as usize)?;
        Some(self.scratch.pending[store.value])
            .filter(|run| !run.is_empty() && load.order == store.order)
    }

    /// If a store writes what a load that stays has read only for that, and the bytes are wanted in
    /// another shape: the memory that was loaded, from which each field can be loaded by itself.
    fn moved_memory(&mut self, store: &Access, parts: Parts) -> Option<Source> {
        let (value, ty) = (store.value, store.ty);
        let first = &self.plan.parts[parts.iter().next()?];
        if self.uses.role(value) != Some(Role::Moved)
            || (first.carrier, &first.bytes) == (ty, &store.bytes())
            || !(is_raw(ty) && store.is_plain && self.scratch.pending[value].is_empty())
        {
            return None;
        }
        let dfg = &self.func().dfg;
        let load = dfg.value_def(value).inst()?;
        let InstructionData::Load {
            opcode: Opcode::Load,
            arg,
            flags,
            offset,
        } = dfg.insts[load]
        else {
            return None;
        };
        let (flags, native) = (dfg.mem_flags[flags], self.target.order);
        // Another thread could write between the parts. Only the floats of a copy gain enough.
        let is_watched = !self.uses.is_unwatched(self.func(), self.setting, arg);
        let may_tear = !is_watched
            || self.epochs.is_of_copy(load)
                && parts.iter().any(|it| !self.plan.parts[it].carrier.is_int());
        if [flags.endianness(native), store.order] != [native; 2]
            || !may_tear
            || !self.is_splittable(arg, flags)
        {
            return None;
        }
        let address = Address {
            base: Base::Value(arg),
            offset: offset.into(),
            flags,
        };
        let read = self
            .scratch
            .contents
            .read(Point::Before(load), address, store.len, is_watched);
        if !is_watched {
            self.scratch.contents.reads[read].loads.push((0, ty, value));
        }
        Some(Source::Memory(read))
    }

    /// Whether a load may be narrowed, or dropped if nothing uses it.
    pub(super) fn is_splittable(&self, address: Value, flags: MemFlagsData) -> bool {
        let slot = self.uses.fact(self.func(), address).slot();
        is_removable(flags) && slot.is_none_or(|slot| self.plan.slots[slot].editable)
    }

    /// Whether `access` is the source of a copy, and another thread may write there.
    fn is_watched(&self, access: &Access) -> bool {
        let source = || self.func().dfg.inst_args(access.inst)[1];
        access.kind == Kind::CopyFrom
            && !self.uses.is_unwatched(self.func(), self.setting, source())
    }

    fn copy(&mut self, source: usize, destination: usize) {
        let (from, to) = (
            &self.uses.accesses[source],
            &self.uses.accesses[destination],
        );
        let from_parts = self.plan.accesses[source].parts;
        let to_parts = self.plan.accesses[destination].parts;
        if from_parts.is_empty() && to_parts.is_empty() {
            return;
        }
        let stays = self.plan.all(from_parts, Home::has_memory)
            && self.plan.all(to_parts, Home::has_memory);
        let next = self.func().layout.next_inst(to.inst);
        let values = self.gather(from, from_parts, Home::has_values);
        // A long copy that takes what it can from memory can stay one call.
        let is_long = to.len > LONGEST_INLINE_COPY;
        if !stays {
            self.record(Transform::Copy);
            let bytes = if is_long {
                self.gather(from, from_parts, |home| home == Home::Register)
            } else {
                values.clone()
            };
            self.write_memory_parts(to, to_parts, &bytes);
        }
        self.scatter(to, to_parts, &values);
        // What is mirrored must be what the call has copied, and not a second look at the source.
        if (stays || is_long)
            && from_parts.is_empty()
            && self.is_watched(from)
            && let Some(last) = next.and_then(|next| self.func().layout.prev_inst(next))
        {
            self.read_back(to_parts, Point::After(last), |home| home == Home::Mirrored);
        }
    }

    fn fill(&mut self, access: &Access, parts: Parts) {
        let byte = self.func().dfg.inst_args(access.inst)[1];
        let pieces = [Piece::new(Source::Fill(byte), access.len)];
        self.scatter(access, parts, &pieces);
        if !self.plan.all(parts, Home::has_memory) {
            self.record(Transform::Fill);
            self.write_memory_parts(access, parts, &pieces);
        }
    }

    /// The bytes that `access` reads, taken from memory where the home is not `in_values`.
    fn gather(
        &mut self,
        access: &Access,
        parts: Parts,
        in_values: impl Fn(Home) -> bool,
    ) -> Pieces {
        let mut pieces = Pieces::new();
        let is_memory = |home| home != Home::Empty && !in_values(home);
        let mut offset = access.start;
        if parts.is_empty() || !self.plan.all(parts, |home| !is_memory(home)) {
            for bytes in self.runs(access, parts, is_memory) {
                self.append_values(&mut pieces, parts, offset..bytes.start);
                let address = self.address_of(access).plus(bytes.start - access.start);
                let len = bytes.end - bytes.start;
                let is_watched = self.is_watched(access);
                let read = self.scratch.contents.read(
                    Point::Before(access.inst),
                    address,
                    len,
                    is_watched,
                );
                pieces.push(Piece::new(Source::Memory(read), len));
                offset = bytes.end;
            }
        }
        self.append_values(&mut pieces, parts, offset..access.bytes().end);
        pieces
    }

    fn append_values(&self, pieces: &mut Pieces, parts: Parts, bytes: Range<u32>) {
        for part in parts.iter() {
            let own = &self.plan.parts[part].bytes;
            let common = overlap(own, &bytes);
            if !common.is_empty() {
                self.append_content(
                    pieces,
                    part,
                    common.start - own.start..common.end - own.start,
                );
            }
        }
    }

    fn append_content(&self, pieces: &mut Pieces, part: Part, bytes: Range<u32>) {
        let (run, len) = (self.scratch.current.get(part), bytes.end - bytes.start);
        if run.is_empty() {
            append(pieces, Piece::new(Source::Undefined, len));
        } else {
            append_slice(pieces, self.scratch.contents.get(run), bytes.start, len);
        }
    }

    /// The longest runs of the bytes of `access` whose homes pass `test`.
    fn runs(
        &self,
        access: &Access,
        parts: Parts,
        test: impl Fn(Home) -> bool,
    ) -> SmallVec<[Range<u32>; 2]> {
        if parts.is_empty() {
            return smallvec![access.bytes()];
        }
        let mut runs = SmallVec::<[Range<u32>; 2]>::new();
        for part in parts
            .iter()
            .map(|part| &self.plan.parts[part])
            .filter(|p| test(p.home))
        {
            let bytes = overlap(&part.bytes, &access.bytes());
            match runs.last_mut() {
                Some(last) if last.end == bytes.start => last.end = bytes.end,
                _ => runs.push(bytes),
            }
        }
        runs
    }

    /// Makes `pieces` the content of the bytes that `access` writes.
    fn scatter(&mut self, access: &Access, parts: Parts, pieces: &[Piece]) {
        for part in parts.iter() {
            let data = &self.plan.parts[part];
            if !data.home.has_values() {
                continue;
            }
            let (own, point) = (&data.bytes, Point::Before(access.inst));
            if *own == access.bytes() {
                self.define(part, pieces, point);
                continue;
            }
            let common = overlap(own, &access.bytes());
            let mut content = Pieces::new();
            self.append_content(&mut content, part, 0..common.start - own.start);
            append_slice(
                &mut content,
                pieces,
                common.start - access.start,
                common.len() as u32,
            );
            self.append_content(&mut content, part, common.end - own.start..own.len() as u32);
            self.define(part, &content, point);
        }
    }

    /// Replaces the instruction of `access` with writes of the bytes that memory must hold.
    fn write_memory_parts(&mut self, access: &Access, parts: Parts, pieces: &[Piece]) {
        self.goto(Point::After(access.inst));
        for bytes in self.runs(access, parts, Home::has_memory) {
            let start = bytes.start - access.start;
            let pieces = slice(pieces, start, bytes.len() as u32);
            self.write(
                &pieces,
                self.address_of(access).plus(start),
                Some(access.inst),
            );
        }
        self.retire(access.inst);
    }

    /// Stores those of `parts` that memory does not hold yet, just before `inst`.
    fn write_back(&mut self, parts: Parts, inst: Inst) {
        let mut pieces = Pieces::new();
        let mut start = None;
        self.goto(Point::Before(inst));
        for part in parts.iter() {
            let (data, run) = (&self.plan.parts[part], self.scratch.current.get(part));
            if data.home == Home::Register && !run.in_memory && !run.is_empty() {
                self.record(Transform::WriteBack);
                start.get_or_insert(self.slot_address(part));
                self.append_content(&mut pieces, part, 0..data.bytes.len() as u32);
                let mut stored = run;
                stored.in_memory = true;
                self.scratch.current.set(part, stored);
            } else if let Some(address) = start.take() {
                self.write(&core::mem::take(&mut pieces), address, None);
            }
        }
        if let Some(address) = start {
            self.write(&pieces, address, None);
        }
    }

    /// All come from one read, so that a wide load of several can stay one.
    fn read_back(&mut self, parts: Parts, point: Point, is_wanted: fn(Home) -> bool) {
        let plan = self.plan;
        let parts = parts
            .iter()
            .filter(|&part| is_wanted(plan.parts[part].home));
        let (Some(first), Some(last)) = (parts.clone().next(), parts.clone().last()) else {
            return;
        };
        let (start, end) = (plan.parts[first].bytes.start, plan.parts[last].bytes.end);
        let address = self.slot_address(first);
        let read = self
            .scratch
            .contents
            .read(point, address, end - start, false);
        for part in parts {
            self.record(Transform::ReadBack);
            let bytes = &plan.parts[part].bytes;
            let all = Piece::new(Source::Memory(read), end - start);
            let piece = all.slice(bytes.start - start, bytes.len() as u32);
            let mut run = self.scratch.contents.save(&[piece]);
            run.in_memory = true;
            self.scratch.current.set(part, run);
        }
    }

    fn define(&mut self, part: Part, pieces: &[Piece], point: Point) {
        let run = match self.scratch.labels[part].expand() {
            Some(label) => self.labelled(part, pieces, point, label),
            None => self.scratch.contents.save(pieces),
        };
        self.scratch.current.set(part, run);
    }
}
