//! The policy: which calls are worth their code. All figures are in instructions.

use super::body::Body;
use super::decision::{CallDecision, CallReport};
use super::size::{call_weight, discounted, size, weight};
use crate::calls::library::{Entry, WithLibrary};
use crate::calls::names::{callee_name, direct_callee};
use cranelift_codegen::ir::{Function, Inst, UserFuncName};
use cranelift_codegen::{FxHashMap, FxHashSet};
use cranelift_sroa::Options;
use cranelift_sroa::calls::{
    Argument, CallSite, CallSites, Frames, destinations, float_operation, fold_inst, insts,
    resolved, taken_edge,
};
use std::cell::LazyCell;

/// A call that is rarer than this is inlined only if that makes the code smaller.
const COLD: f32 = 1.0 / 32.0;
/// A call that is more frequent than this is in a loop.
const HOT: f32 = 1.0;
const WARM_THRESHOLD: u32 = 22;
const HOT_THRESHOLD: u32 = 80;
/// A function up to this size is likely to be inlined itself.
const SMALL: u32 = 100;
/// A promoted access is worth more than its own instruction: the backend sees through it.
const ACCESS_BONUS: u32 = 3;
/// What each block after the first adds to the cost of a callee that stays where it is and frees no
/// slot. Blocks and calls take most of Cranelift's time, and make the saved call matter less.
const BLOCK_SURCHARGE: u32 = 2;
/// The same for each of its calls, and for those of a callee that stays and has slots of its own.
const CALL_SURCHARGE: u32 = 5;
/// No larger function takes in another just for being its only caller.
const LARGEST_MERGER: u32 = 3000;
/// What a caller may grow by, beside doubling.
const CODE_ALLOWANCE: u32 = 1500;
/// The part of its growth that a call is spared if half its cost is promoted accesses.
const PROMOTION_DISCOUNT: f32 = 0.75;
/// What a caller's frame may grow by, beside a quarter.
const FRAME_ALLOWANCE: u64 = 1024;
/// The same for one that may recur, and would pay at every level.
const RECURSIVE_FRAME_ALLOWANCE: u64 = 64;

/// The size of what is left of `body` once its constant arguments are folded, if that is at most `limit`.
fn folded_size(
    Body {
        func: body, blocks, ..
    }: &Body,
    args: &[Argument],
    limit: u32,
) -> Option<u32> {
    let dfg = &body.dfg;
    let (mut known, mut reached) = (FxHashMap::default(), FxHashSet::default());
    reached.insert(blocks[0]);
    for (&param, arg) in dfg.block_params(blocks[0]).iter().zip(args) {
        if let Argument::Const(bits) = *arg {
            known.insert(param, bits);
        }
    }
    let mut size = 0;
    for &block in blocks {
        if !reached.contains(&block) {
            continue;
        }
        let mut own = 0;
        for inst in insts(body, block) {
            let value_of = |value| known.get(&resolved(dfg, value)).copied();
            if dfg.insts[inst].opcode().is_branch() {
                let mut edges =
                    dfg.insts[inst].branch_destination(&dfg.jump_tables, &dfg.exception_tables);
                match taken_edge(dfg, inst, value_of) {
                    Some(taken) => edges = &edges[taken..=taken],
                    None => own += weight(body, inst),
                }
                reached.extend(edges.iter().map(|edge| edge.block(&dfg.value_lists)));
            } else if let Some(bits) = fold_inst(dfg, inst, value_of) {
                known.insert(dfg.first_result(inst), bits);
            } else {
                own += weight(body, inst);
            }
        }
        size += discounted(body, block, own);
        (size <= limit).then_some(())?;
    }
    Some(size)
}

struct Candidate<'a> {
    report: CallReport,
    body: Option<&'a Body>,
    frequency: f32,
    promoted: u32,
}

impl Candidate<'_> {
    fn growth(&self) -> u32 {
        self.report.cost.saturating_sub(self.report.savings)
    }
}

/// The body that can take the place of this call.
fn fitting_body<'a>(
    func: &Function,
    call: Inst,
    entry: &'a Entry,
    options: &Options,
) -> Result<&'a Body, CallDecision> {
    let body = entry.body.as_deref().map_err(|&reason| reason)?;
    let data = &func.dfg.insts[call];
    let fits = match data.exception_table() {
        Some(table) => {
            body.fits_under(&func.dfg.exception_tables[table])
                && (options.traps_never_unwind || !body.may_trap())
        }
        None => data.opcode().is_return() || !body.has_tail_call,
    };
    let is_plain = !func.debug_tags.has(call) && func.dfg.user_stack_map_entries(call).is_none();
    let may_round = options.changes_float_environment && float_operation(&body.func).is_some();
    (fits && is_plain && !may_round)
        .then_some(body)
        .ok_or(CallDecision::Unsupported)
}

fn assess<'a>(
    func: &Function,
    site: &CallSite,
    library: &WithLibrary<'a>,
    options: &Options,
    takes_only_calls: impl Fn() -> bool,
    is_first_round: bool,
) -> Option<Candidate<'a>> {
    let callee = direct_callee(func, site.inst)?;
    let entry = library.resolve(func, callee)?;
    let body = entry.and_then(|entry| fitting_body(func, site.inst, entry, options));
    let body = body.and_then(|body| library.library.still_binds(entry?, body));
    let mut cost = entry.map_or(0, |entry| entry.size);
    let mut savings = call_weight(func, site.inst);
    let mut promoted = 0;
    if let (Ok(entry), Ok(_)) = (entry, body) {
        for (arg, &inside) in site.args.iter().zip(&entry.profile.promotable_accesses) {
            if let (Argument::Promotable { accesses }, 1..) = (*arg, inside) {
                promoted += inside + accesses.min(inside);
            }
        }
    }
    savings += promoted;
    // Its one copy then moves here.
    if site.frequency >= COLD
        && entry.is_ok_and(|entry| entry.only_caller.as_ref() == Some(&func.name))
        && takes_only_calls()
    {
        savings += cost;
    }
    let stays = savings < cost && entry.is_ok_and(|entry| entry.is_emitted);
    let only_adds_code = stays && promoted == 0;
    if let (true, Ok(body)) = (stays, body) {
        if only_adds_code {
            cost += BLOCK_SURCHARGE * body.warm_blocks.saturating_sub(1);
        }
        // Its calls may keep as many of its own slots in memory as it frees here.
        if only_adds_code || body.frame_bytes > 0 {
            cost += CALL_SURCHARGE * body.warm_calls;
        }
    }
    let warm = options
        .inline_threshold
        .map_or(WARM_THRESHOLD, |own| own.min(1 << 20));
    let threshold = match site.frequency {
        ..COLD => 0,
        _ if only_adds_code && !is_first_round => 0,
        ..=HOT => warm + ACCESS_BONUS * promoted,
        _ => HOT_THRESHOLD * warm / WARM_THRESHOLD + ACCESS_BONUS * promoted,
    };
    if let Ok(body) = body
        && cost > savings + threshold
        && (site.args.iter()).any(|arg| matches!(arg, Argument::Const(_)))
        && let Some(left) = folded_size(body, &site.args, savings + threshold)
    {
        savings += cost.saturating_sub(left);
    }
    let decision = match body {
        Err(reason) => reason,
        Ok(body) if cost > savings + threshold && !body.is_always_inlined => {
            CallDecision::TooCostly
        }
        Ok(_) => CallDecision::Inlined,
    };
    // Only a report needs the name.
    let callee = match options.remarks {
        true => callee_name(func, callee)?,
        false => UserFuncName::default(),
    };
    let report = CallReport {
        inst: site.inst,
        srcloc: func.srcloc(site.inst),
        callee,
        cost,
        savings,
        threshold,
        decision,
    };
    Some(Candidate {
        report,
        body: body.ok(),
        frequency: site.frequency,
        promoted,
    })
}

/// A function that inlines others, over all rounds.
pub struct Caller {
    /// It makes a call that we cannot follow, and so may recur.
    pub calls_out: bool,
    /// The module has several calls of it, each of which may get a copy of what it inlines.
    is_shared: bool,
    /// Its slots as it came.
    stock_frame: u64,
    /// The space for the arguments of its own calls, from the first round on.
    stock_outgoing: Option<u64>,
    /// The most that a body which it has taken in spills.
    spills: u64,
    frames: Frames,
    /// What it may still grow by, from the first round on.
    code_left: Option<u32>,
}

impl Caller {
    pub fn new(func: &Function, frames: Frames, is_shared: bool) -> Self {
        Self {
            calls_out: true,
            is_shared,
            stock_frame: frames.slots(func),
            stock_outgoing: None,
            spills: 0,
            frames,
            code_left: None,
        }
    }

    /// Reports on each call of a known function, and gives the calls to inline.
    pub fn decide<'a>(
        &mut self,
        func: &Function,
        sites: &CallSites,
        library: &WithLibrary<'a>,
        options: &Options,
        may_change: &mut dyn FnMut() -> bool,
    ) -> (Vec<CallReport>, Vec<(Inst, &'a Body)>) {
        self.calls_out = library.calls_out(func, sites);
        let is_known = |site: &CallSite| {
            direct_callee(func, site.inst).is_some_and(|it| library.resolve(func, it).is_some())
        };
        if !sites.calls.iter().any(is_known) {
            return Default::default();
        }
        let own_size = LazyCell::new(|| size(func));
        // A small function is better off inlined into its own callers than taking in a large one.
        let takes_only_calls =
            || (!self.is_shared || *own_size > SMALL) && *own_size < LARGEST_MERGER;

        let mut all: Vec<_> = sites
            .calls
            .iter()
            .filter_map(|site| {
                assess(
                    func,
                    site,
                    library,
                    options,
                    takes_only_calls,
                    self.code_left.is_none(),
                )
            })
            .collect();
        let allowance = if self.calls_out {
            RECURSIVE_FRAME_ALLOWANCE
        } else {
            FRAME_ALLOWANCE
        };
        let most = sites.most_slot_bytes.unwrap_or(u64::MAX);
        let (frames, slots) = (self.frames, self.frames.slots(func));
        let mut outgoing = frames.outgoing(func, sites.calls.iter().map(|site| site.inst));
        let stock_frame = self.stock_frame + *self.stock_outgoing.get_or_insert(outgoing);
        let mut frame_left = most
            .min(stock_frame + stock_frame / 4 + allowance)
            .saturating_sub(slots + outgoing);
        let has_try_call = !func.dfg.exception_tables.is_empty();
        let has_large_frame = slots > RECURSIVE_FRAME_ALLOWANCE;
        let code_left = self
            .code_left
            .get_or_insert_with(|| own_size.saturating_add(CODE_ALLOWANCE));

        let mut best_first: Vec<_> = all
            .iter_mut()
            .filter(|call| call.report.decision == CallDecision::Inlined)
            .collect();
        best_first.sort_by(|a, b| {
            (a.growth() as f32 / a.frequency).total_cmp(&(b.growth() as f32 / b.frequency))
        });
        let mut chosen = Vec::new();
        for call in best_first {
            let Some(body) = call.body else { continue };
            // Each takes something, or calls that only break even could multiply without end.
            let mut growth = call.growth().max(call.report.cost / 4);
            // The slot is freed only if all such calls are inlined.
            let share = (2.0 * call.promoted as f32 / call.report.cost.max(1) as f32).min(1.0);
            growth -= (growth as f32 * share * PROMOTION_DISCOUNT) as u32;
            // Each call of the body gets a copy of each handler.
            let handlers = destinations(func, call.report.inst).len().saturating_sub(2) as u32;
            growth = growth.max(body.bulk / 32).saturating_add(
                handlers.saturating_mul(body.unwinding_calls.iter().count() as u32),
            );
            // A tail call frees the frame before the callee's own calls, which may recurse.
            let is_tail_call = func.dfg.insts[call.report.inst].opcode().is_return();
            let holds_frame = is_tail_call && body.has_returning_call && has_large_frame;
            let frame_growth = body.frame_bytes + body.outgoing_bytes.saturating_sub(outgoing);
            // The spills of several callees share their space.
            let saves =
                u64::from(!body.try_calls.is_empty() && !has_try_call) * frames.saved_registers();
            let spills = self.spills.max(body.spills(frames) + saves);
            if sites.returns_twice {
                call.report.decision = CallDecision::ReturnsTwice;
            } else if sites.is_rigid || is_tail_call && sites.has_readonly_loads {
                // `readonly` ends at a tail call, and the callee may then write.
                call.report.decision = CallDecision::Unsupported;
            } else if growth > *code_left && !body.is_always_inlined {
                call.report.decision = CallDecision::CodeGrowth;
            } else if frame_growth + spills > frame_left || holds_frame {
                call.report.decision = CallDecision::FrameGrowth;
            } else if !may_change() {
                call.report.decision = CallDecision::PastLimit;
            } else {
                *code_left = code_left.saturating_sub(growth);
                frame_left -= frame_growth;
                self.spills = spills;
                outgoing = outgoing.max(body.outgoing_bytes);
                chosen.push((call.report.inst, body));
            }
        }
        (all.into_iter().map(|call| call.report).collect(), chosen)
    }
}
