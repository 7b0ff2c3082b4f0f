//! What our passes did to a file, in the terms of its text. `--json` prints this as it is, and
//! `--explain` draws it.

use cranelift_codegen::entity::EntityRef;
use cranelift_codegen::ir::{Function, Inst, SourceLoc};
use cranelift_sroa::{
    CopyReason, CopyReport, Fate, Reason, SliceKind, SlotReport, Stats, Transform,
};
use cranelift_sroa_filetests::ClifFile;
use cranelift_sroa_pipeline::{CallReport, Outcome, rank_imports};
use serde::{Serialize, Serializer};
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

#[derive(Serialize)]
pub struct Facts {
    pub file: String,
    pub pass_seconds: f64,
    pub slots_before: u64,
    pub slots_after: u64,
    pub bytes_before: u64,
    pub bytes_after: u64,
    pub rounds: u64,
    pub functions_dropped: usize,
    pub transforms: BTreeMap<&'static str, u64>,
    /// The costliest first.
    pub reasons: Vec<ReasonCost>,
    /// The one whose body may free the most slots first.
    pub imports: Vec<Import>,
    pub functions: Vec<FunctionFacts>,
}

#[derive(Serialize)]
pub struct Import {
    pub name: String,
    pub slots: usize,
}

#[derive(Serialize)]
pub struct ReasonCost {
    pub reason: Named<Reason>,
    pub slots: u64,
    pub accesses: u64,
}

#[derive(Serialize)]
pub struct FunctionFacts {
    pub name: String,
    pub line: usize,
    /// It is local and no longer reached. Its slots are not listed.
    pub dropped: bool,
    pub slots: Vec<Slot>,
    pub calls: Vec<Call>,
    pub copies: Vec<KeptCopy>,
}

/// A copy that remains. A side is `None` unless it is a slot.
#[derive(Serialize)]
pub struct KeptCopy {
    pub line: Option<usize>,
    pub bytes: u64,
    pub from: Option<String>,
    pub to: Option<String>,
    pub reason: Named<CopyReason>,
    pub reason_line: Option<usize>,
}

/// A line is `None` where a pass created the thing, as the inliner does.
#[derive(Serialize)]
pub struct Slot {
    pub slot: String,
    pub line: Option<usize>,
    pub size: u32,
    pub fate: Named<Fate>,
    pub reason: Option<Named<Reason>>,
    /// The instruction that keeps the slot in memory, which may be in a callee that was inlined.
    pub reason_line: Option<usize>,
    pub accesses_left: u32,
    pub shares: Option<String>,
    pub slices: Vec<Slice>,
    pub partitions: Vec<Partition>,
}

#[derive(Serialize)]
pub struct Slice {
    #[serde(flatten)]
    pub bytes: Range<u32>,
    pub kind: Named<SliceKind>,
    #[serde(rename = "type")]
    pub ty: Option<String>,
    pub line: Option<usize>,
}

#[derive(Serialize)]
pub struct Partition {
    #[serde(flatten)]
    pub bytes: Range<u32>,
    #[serde(rename = "type")]
    pub ty: Option<String>,
    pub fate: Named<Fate>,
}

#[derive(Serialize)]
pub struct Call {
    pub callee: String,
    pub line: Option<usize>,
    pub cost: u32,
    pub savings: u32,
    pub threshold: u32,
    pub decision: &'static str,
}

/// A variant of one of the pass's enums, which JSON has by its name.
#[derive(Clone, Copy)]
pub struct Named<T> {
    pub value: T,
    pub name: &'static str,
}

impl<T: Copy> Named<T> {
    fn new(value: T, name: fn(T) -> &'static str) -> Self {
        let name = name(value);
        Self { value, name }
    }
}

impl<T> Serialize for Named<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name)
    }
}

/// The functions of `file` with its lines for source locations, which the passes hand on to the
/// instructions that they make or inline.
pub fn with_lines(file: &ClifFile) -> Vec<Function> {
    let mut functions = file.functions.clone();
    for (index, func) in functions.iter_mut().enumerate() {
        for inst in (0..func.dfg.num_insts()).map(Inst::new) {
            // Cranelift loses the location that is just below a function's first.
            let line = file.entity_line(index, inst).unwrap_or_default();
            func.set_srcloc(inst, SourceLoc::new(2 * line as u32));
        }
    }
    functions
}

fn line_of(srcloc: SourceLoc) -> Option<usize> {
    Some(srcloc.bits() as usize / 2).filter(|&line| !srcloc.is_default() && line > 0)
}

impl Facts {
    /// `outcomes` are those of the functions [`with_lines`], with remarks. Only the functions at
    /// the `chosen` indices count.
    pub fn gather(file: &ClifFile, outcomes: &[Outcome], chosen: &[usize], time: Duration) -> Self {
        let mut stats = Stats::default();
        let mut functions = Vec::new();
        for &index in chosen {
            let Outcome {
                report,
                calls,
                is_dropped,
                ..
            } = &outcomes[index];
            stats += &report.stats;
            let slots = report
                .slots
                .iter()
                .filter(|_| !is_dropped)
                .map(|slot| Slot::new(file, index, slot));
            functions.push(FunctionFacts {
                name: file.functions[index].name.to_string(),
                line: file.function_line(index),
                dropped: *is_dropped,
                // The reader fills gaps in the numbering with empty slots.
                slots: slots.filter(|s| s.size > 0 || s.line.is_some()).collect(),
                calls: calls.iter().map(Call::new).collect(),
                copies: (report.copies.iter().filter(|_| !is_dropped))
                    .map(KeptCopy::new)
                    .collect(),
            });
        }
        let imports = rank_imports(chosen.iter().map(|&index| &outcomes[index]));
        let transforms = Transform::ALL.iter().map(|&t| (t.name(), stats.count(t)));
        Self {
            file: file.source.name().to_owned(),
            pass_seconds: time.as_secs_f64(),
            slots_before: stats.slots_before,
            slots_after: stats.slots_after,
            bytes_before: stats.bytes_before,
            bytes_after: stats.bytes_after,
            rounds: stats.rounds,
            functions_dropped: functions.iter().filter(|func| func.dropped).count(),
            transforms: transforms.collect(),
            reasons: rank_reasons(&functions),
            imports: imports
                .into_iter()
                .map(|(name, slots)| Import {
                    name: name.to_string(),
                    slots,
                })
                .collect(),
            functions,
        }
    }
}

fn rank_reasons(functions: &[FunctionFacts]) -> Vec<ReasonCost> {
    let mut costs = BTreeMap::new();
    for slot in functions.iter().flat_map(|func| &func.slots) {
        if let Some(reason) = slot.reason {
            let cost = costs.entry(reason.value).or_insert(ReasonCost {
                reason,
                slots: 0,
                accesses: 0,
            });
            cost.slots += 1;
            cost.accesses += u64::from(slot.accesses_left);
        }
    }
    let mut ranked: Vec<ReasonCost> = costs.into_values().collect();
    ranked.sort_by_key(|cost| Reverse((cost.accesses, cost.slots)));
    ranked
}

impl Slot {
    fn new(file: &ClifFile, index: usize, report: &SlotReport) -> Self {
        let slices = report.slices.iter().map(|slice| Slice {
            bytes: slice.bytes.clone(),
            kind: Named::new(slice.kind, SliceKind::name),
            ty: slice.ty.map(|ty| ty.to_string()),
            line: file.entity_line(index, slice.inst),
        });
        let partitions = report.partitions.iter().map(|partition| Partition {
            bytes: partition.bytes.clone(),
            ty: partition.ty.map(|ty| ty.to_string()),
            fate: Named::new(partition.fate, Fate::name),
        });
        let remark = report.remark;
        Self {
            slot: report.slot.to_string(),
            line: file.entity_line(index, report.slot),
            size: report.size,
            fate: Named::new(report.fate, Fate::name),
            reason: remark.map(|remark| Named::new(remark.reason, Reason::name)),
            reason_line: remark.and_then(|remark| {
                line_of(report.srcloc).or_else(|| file.entity_line(index, remark.inst?))
            }),
            accesses_left: report.accesses_left,
            shares: report.shares.map(|slot| slot.to_string()),
            slices: slices.collect(),
            partitions: partitions.collect(),
        }
    }
}

impl KeptCopy {
    fn new(report: &CopyReport) -> Self {
        Self {
            line: line_of(report.srcloc),
            bytes: report.bytes,
            from: report.from.map(|slot| slot.to_string()),
            to: report.to.map(|slot| slot.to_string()),
            reason: Named::new(report.reason, CopyReason::name),
            reason_line: line_of(report.cause),
        }
    }
}

impl Call {
    fn new(report: &CallReport) -> Self {
        Self {
            callee: report.callee.to_string(),
            line: line_of(report.srcloc),
            cost: report.cost,
            savings: report.savings,
            threshold: report.threshold,
            decision: report.decision.name(),
        }
    }
}
