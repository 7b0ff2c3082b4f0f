//! The story of each slot, gathered round by round when the options ask for it.

use super::plan::parts::{Home, Plan};
use crate::analysis::uses::access::{Cause, Kind};
use crate::analysis::uses::callee::CallTarget;
use crate::analysis::uses::table::{Setting, Uses};
use crate::ir::range::overlap;
use crate::report::{Fate, Partition, Reason, Remark, Slice, SliceKind, SlotReport};
use alloc::vec::Vec;
use cranelift_codegen::entity::{EntityRef, EntitySet};
use cranelift_codegen::ir::{Function, Inst, SourceLoc, Type, types};

#[derive(Default)]
pub struct Remarks {
    /// Instructions from this number on were made by the pass.
    first_new: usize,
    first_inlined: Option<usize>,
    /// Instructions whose slices are already listed.
    listed: EntitySet<Inst>,
}

impl Remarks {
    pub fn begin(&mut self, func: &Function) {
        self.first_new = func.dfg.num_insts();
        self.first_inlined = None;
        self.listed.clear();
    }

    /// Starts a report for each slot that has none.
    pub fn note_slots(&self, func: &Function, reports: &mut Vec<SlotReport>) {
        let slots = func.sized_stack_slots.iter().skip(reports.len());
        reports.extend(slots.map(|(slot, data)| SlotReport {
            slot,
            size: data.size,
            fate: Fate::Memory,
            remark: None,
            srcloc: SourceLoc::default(),
            accesses_left: 0,
            slices: Vec::new(),
            partitions: Vec::new(),
            imports: Vec::new(),
            shares: None,
        }));
    }

    /// Instructions from now on may be inlined ones, and stand for none of the input's.
    pub fn note_inlining(&mut self, func: &Function) {
        self.first_inlined.get_or_insert(func.dfg.num_insts());
    }

    /// The instruction of the input that `inst` is, or was put in front of.
    fn of_input(&self, func: &Function, inst: Inst) -> Option<Inst> {
        const SEARCH: usize = 256;
        if self
            .first_inlined
            .is_some_and(|first| inst.index() >= first)
        {
            return None;
        }
        let following = core::iter::successors(Some(inst), |&inst| func.layout.next_inst(inst));
        let found = following
            .take(SEARCH)
            .find(|inst| inst.index() < self.first_new)?;
        (func.srcloc(found) == func.srcloc(inst)).then_some(found)
    }

    /// Lists the uses that no earlier scan has shown. Escapes come and go, so they are replaced.
    pub fn note_uses(&mut self, uses: &Uses, reports: &mut [SlotReport]) {
        for report in reports.iter_mut() {
            report
                .slices
                .retain(|slice| slice.kind != SliceKind::Escape);
        }
        for accesses in uses.accesses.chunk_by(|a, b| a.inst == b.inst) {
            let inst = accesses[0].inst;
            for access in accesses.iter().filter(|_| inst.index() < self.first_new) {
                let kind = match access.kind {
                    Kind::Load => SliceKind::Load,
                    Kind::Store => SliceKind::Store,
                    Kind::CopyFrom => SliceKind::CopyFrom,
                    Kind::CopyTo => SliceKind::CopyTo,
                    Kind::Fill => SliceKind::Fill,
                    Kind::NocaptureRead | Kind::NocaptureWrite => SliceKind::Lend,
                    Kind::Escape => SliceKind::Escape,
                    Kind::ReadBack | Kind::Nothing => continue,
                };
                let Some(slot) = access.slot.expand() else {
                    continue;
                };
                let ty = Some(access.ty).filter(|&ty| ty != types::INVALID);
                let slice = Slice {
                    bytes: overlap(&access.bytes(), &(0..uses.slots[slot].declared_size)),
                    kind,
                    ty,
                    inst,
                };
                let slices = &mut reports[slot.index()].slices;
                let is_new = kind == SliceKind::Escape || !self.listed.contains(inst);
                if is_new && !slice.bytes.is_empty() && slices.last() != Some(&slice) {
                    slices.push(slice);
                }
            }
            if accesses
                .iter()
                .any(|a| a.slot.is_some() && !matches!(a.kind, Kind::Escape | Kind::Nothing))
            {
                self.listed.insert(inst);
            }
        }
    }

    /// Lists the imports that keep each slot in memory.
    pub fn note_imports(
        &self,
        func: &Function,
        uses: &Uses,
        setting: Setting,
        reports: &mut [SlotReport],
    ) {
        reports.iter_mut().for_each(|report| report.imports.clear());
        let mut is_lost = EntitySet::new();
        for access in uses.accesses.iter().filter(|it| it.kind == Kind::Escape) {
            let slot = access.slot.unwrap();
            match CallTarget::of(func, access.inst, |_| None) {
                _ if func.is_effectively_cold(func.layout.pp_block(access.inst.into())) => {}
                Some(CallTarget::Named(callee))
                    if !setting.callees.describe(func, callee).defined =>
                {
                    reports[slot.index()].imports.push(callee)
                }
                _ => _ = is_lost.insert(slot),
            }
        }
        for report in reports {
            report.imports.retain(|_| !is_lost.contains(report.slot));
            report.imports.sort_unstable();
            report.imports.dedup();
        }
    }

    /// Records what the plan, which is not carried out yet, does with each slot.
    pub fn note_plan(&self, func: &Function, uses: &Uses, plan: &Plan, reports: &mut [SlotReport]) {
        for report in reports.iter_mut() {
            report.accesses_left = 0;
        }
        for (index, access) in uses.accesses.iter().enumerate() {
            let Some(slot) = access.slot.expand() else {
                continue;
            };
            let (report, planned) = (&mut reports[slot.index()], plan.accesses[index]);
            if report.fate == Fate::Memory && (planned.dead || !planned.parts.is_empty()) {
                report.fate = Fate::Partial;
            }
            let is_left = match access.kind {
                Kind::Escape | Kind::ReadBack | Kind::Nothing => false,
                Kind::NocaptureRead | Kind::NocaptureWrite => {
                    !planned.dead && access.cause != Cause::Call
                }
                Kind::Load if !planned.parts.is_empty() => {
                    !plan.all(planned.parts, |home| home != Home::Memory)
                }
                _ => !plan.is_promoted(index),
            };
            report.accesses_left += u32::from(is_left);
        }
        for report in reports.iter_mut() {
            let slot = &plan.slots[report.slot];
            if matches!(
                report.fate,
                Fate::Promoted | Fate::Removed | Fate::Forwarded
            ) {
                continue;
            }
            let is_gone = slot.editable && slot.in_use.is_empty();
            if !slot.parts.is_empty() {
                report.partitions.clear();
                report.partitions.extend(slot.parts.iter().map(|part| {
                    let data = &plan.parts[part];
                    let is_shared = !overlap(&data.bytes, &slot.in_use).is_empty();
                    let fate = match data.home {
                        Home::Register if !is_shared => Fate::Promoted,
                        Home::Empty if !is_shared => Fate::Removed,
                        Home::Register | Home::Mirrored => Fate::Partial,
                        Home::Memory | Home::Empty => Fate::Memory,
                    };
                    let ty = data.home.has_values().then_some(data.carrier);
                    Partition {
                        bytes: overlap(&data.bytes, &(0..report.size)),
                        ty,
                        fate,
                    }
                }));
                report
                    .partitions
                    .retain(|partition| !partition.bytes.is_empty());
            }
            if is_gone {
                let is_read =
                    |slice: &Slice| matches!(slice.kind, SliceKind::Load | SliceKind::CopyFrom);
                let is_read = !slot.parts.is_empty() || report.slices.iter().any(is_read);
                report.fate = if is_read {
                    Fate::Promoted
                } else {
                    Fate::Removed
                };
            }
            let remark = slot.remark.unwrap_or(Remark {
                reason: Reason::CheaperInMemory,
                inst: None,
            });
            report.srcloc = (remark.inst).map_or_else(SourceLoc::default, |inst| func.srcloc(inst));
            let inst = remark.inst.and_then(|inst| self.of_input(func, inst));
            report.remark = (!is_gone).then_some(Remark { inst, ..remark });
        }
    }
}

/// A slot is gone, and was read as these `fields` alone, each with its offset.
pub fn note_fields(report: &mut SlotReport, fields: impl Iterator<Item = (u32, Type)>) {
    let partition = |bytes, ty: Option<Type>| Partition {
        bytes,
        ty,
        fate: ty.map_or(Fate::Removed, |_| Fate::Promoted),
    };
    (report.remark, report.accesses_left) = (None, 0);
    let (mut partitions, mut end) = (Vec::new(), 0);
    for (start, ty) in fields {
        partitions.push(partition(end..start, None));
        end = start + ty.bytes();
        partitions.push(partition(start..end, Some(ty)));
    }
    let is_read = |slice: &Slice| matches!(slice.kind, SliceKind::Load | SliceKind::CopyFrom);
    report.fate = match end > 0 || report.slices.iter().any(is_read) {
        true => Fate::Promoted,
        false => Fate::Removed,
    };
    if end > 0 {
        partitions.push(partition(end..report.size, None));
        partitions.retain(|partition| !partition.bytes.is_empty());
        report.partitions = partitions;
    }
}

/// Every slot keeps its space, since an access out of bounds may land there.
pub fn note_overrun(uses: &Uses, reports: &mut [SlotReport]) {
    for report in reports
        .iter_mut()
        .filter(|report| report.remark.is_none() && report.size > 0)
    {
        report.fate = Fate::Partial;
        report.remark = Some(Remark {
            reason: Reason::NeighbourOverruns,
            inst: uses.overrun,
        });
    }
}
