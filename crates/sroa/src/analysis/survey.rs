//! What an inliner needs to know of a function, from the same scan that the pass uses.

use super::cache::{Cache, Flow};
use super::graph::Node;
use super::termination::endless_loops;
use super::touches::Touches;
use super::uses::access::NO_ACCESS;
use super::uses::access::{Cause, Kind, SlotUse};
use super::uses::callee::CallTarget;
use super::uses::fact::Fact;
use super::uses::table::Uses;
use super::uses::table::{PARAM_OFFSET, Scanned, Setting};
use crate::callees::{PointerUse, Summary};
use crate::effects::Effects;
use crate::ir::constant::evaluate;
use crate::ir::edges::names_blocks;
use crate::ir::libc::is_of_unwinder;
use crate::ir::memory::all_flags;
use crate::ir::range::widen;
use crate::ir::target::Target;
use crate::ir::walk::insts;
use crate::version::has_stack_limit;
use alloc::vec::Vec;
use core::ops::Range;
use cranelift_codegen::entity::EntityRef;
use cranelift_codegen::entity::EntitySet;
use cranelift_codegen::ir::{ArgumentPurpose, Block, Function, Inst, Opcode, StackSlot, Value};

/// An escape that is rarer than this leaves a slot in registers where it matters.
const RARE: f32 = 1.0 / 32.0;

/// How many instructions are looked through for a constant argument, where there is no scan.
const DEPTH: u32 = 2;

/// A function as a callee.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Profile {
    /// What it does with its parameters.
    pub summary: Summary,
    /// What it does besides.
    pub effects: Effects,
    /// For each parameter, the accesses that vanish if it points into a slot that is promoted.
    /// A use that defeats promotion cancels them.
    pub promotable_accesses: Vec<u32>,
    /// Each parameter that may be promoted and that warm code passes on, with the call and its operand.
    pub passed_on: Vec<(usize, Inst, usize)>,
    /// Its reachable blocks, in reverse postorder.
    pub blocks: Vec<Block>,
    /// The slots whose addresses its caller may get. A frontend may read those just after the call.
    pub outliving: EntitySet<StackSlot>,
    /// Its calls through which an exception may pass.
    pub unwinding_calls: EntitySet<Inst>,
    /// It hands exceptions on to the system's unwinder, whose tables have one landing pad for a call.
    pub resumes_unwinding: bool,
    /// It would not do the same inside a caller. For one, an access out of bounds may count on the
    /// layout of its frame.
    pub stays_a_call: bool,
    /// It makes a call that may return twice.
    pub returns_twice: bool,
}

/// A function as a caller.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct CallSites {
    /// Its reachable calls. Those of the C library's memory functions may be missing.
    pub calls: Vec<CallSite>,
    /// It names a block, which must then stay whole, or switches stacks.
    pub is_rigid: bool,
    /// The most bytes of slots that it may come to have, where more would need a new symbol.
    pub most_slot_bytes: Option<u64>,
    /// It says that some memory does not change until it returns.
    pub has_readonly_loads: bool,
    /// It makes a call that may return twice.
    pub returns_twice: bool,
}

/// One call.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct CallSite {
    /// The call.
    pub inst: Inst,
    /// A guess of how often it runs for each call of the function.
    pub frequency: f32,
    /// Its callee is not known to leave our code alone.
    pub may_call_back: bool,
    /// A trap follows it.
    pub is_last: bool,
    /// One for each operand.
    pub args: Vec<Argument>,
}

/// What is known of an argument.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Argument {
    /// An integer, sign-extended.
    Const(i64),
    /// A fixed address in a slot that only calls keep in memory.
    Promotable {
        /// The caller's own accesses to the slot, shared out among those calls.
        accesses: u32,
    },
    /// Anything else.
    Other,
}

impl Profile {
    /// What the inliner must know in any case. Every parameter counts as captured.
    pub(crate) fn without_summary(
        func: &Function,
        cache: &mut Cache,
        setting: Setting,
        returns_twice: bool,
    ) -> Self {
        let profile = Self::of(func, cache, setting, returns_twice);
        let effects = Effects {
            has_fence: profile.effects.has_fence,
            ..Effects::default()
        };
        Self {
            summary: Summary::default(),
            effects,
            ..profile
        }
    }

    /// Makes the summary hold of another compilation of the same function, which may still have the
    /// accesses that our passes have removed or narrowed. All that is left is which pointers it does not keep.
    pub fn allow_for_other_code(&mut self) {
        for param in &mut self.summary.params {
            if let PointerUse::Borrowed { reads, writes } = param {
                (*reads, *writes) = (PointerUse::ANY, PointerUse::ANY);
            }
        }
        self.effects = Effects {
            has_fence: self.effects.has_fence,
            ..Effects::default()
        };
    }

    pub(crate) fn of(
        func: &Function,
        cache: &mut Cache,
        setting: Setting,
        returns_twice: bool,
    ) -> Self {
        let Some(entry) = func.layout.entry_block() else {
            return Self::default();
        };
        let target = setting.target;
        let (
            uses,
            Flow {
                graph,
                dominators,
                frequencies,
            },
        ) = cache.scan_with_params(func, setting);
        let is_cold = |inst: Inst| {
            let node = graph.node(func.layout.pp_block(inst.into()));
            node.is_none_or(|node| frequencies.is_cold(node))
        };
        let first = func.sized_stack_slots.len();
        let params = func.dfg.block_params(entry);
        let mut writes = alloc::vec![0..0; params.len()];
        let mut accesses = alloc::vec![Some(0u32); params.len()];
        for access in &uses.accesses {
            let Some(param) = access
                .slot
                .expand()
                .and_then(|slot| slot.index().checked_sub(first))
            else {
                continue;
            };
            if matches!(
                access.kind,
                Kind::Store | Kind::CopyTo | Kind::Fill | Kind::NocaptureWrite
            ) {
                widen(&mut writes[param], access.bytes());
            }
            let words = match access.kind {
                Kind::Load | Kind::Store => Some(1),
                Kind::CopyFrom | Kind::CopyTo | Kind::Fill => Some(access.len.div_ceil(8).min(4)),
                Kind::NocaptureRead | Kind::NocaptureWrite if access.cause != Cause::Call => None,
                Kind::Escape if !is_cold(access.inst) => None,
                _ => Some(0),
            };
            accesses[param] = accesses[param].zip(words).map(|(sum, words)| sum + words);
        }

        // The prologue reads the limit through this one, with no instruction to show it.
        let limit_base = func
            .special_param(ArgumentPurpose::VMContext)
            .filter(|_| has_stack_limit(func));
        let pointer_use = |(index, &param): (usize, &_)| {
            let slot = &uses.slots[StackSlot::new(first + index)];
            let is_pointer = func.dfg.value_type(param) == target.pointer;
            let is_hidden = returns_twice || limit_base == Some(param);
            if is_hidden || !is_pointer || slot.escape.or(slot.kept).is_some() {
                return PointerUse::Captured;
            }
            PointerUse::Borrowed {
                reads: from_param(&slot.reads),
                writes: from_param(&writes[index]),
            }
        };
        let summary = Summary {
            params: params.iter().enumerate().map(pointer_use).collect(),
        };
        let mut effects = Touches {
            func,
            uses,
            setting,
        }
        .sum(&summary);
        effects.fails = effects.fails || endless_loops(func, graph, dominators).next().is_some();
        let mut passed_on = Vec::new();
        for &(_, call) in uses
            .calls
            .unknown
            .iter()
            .filter(|it| !frequencies.is_cold(it.0))
        {
            for (operand, &arg) in func.dfg.inst_args(call).iter().enumerate() {
                if let Fact::Exact(slot, _) = uses.fact(func, arg)
                    && let Some(param) = slot.index().checked_sub(first)
                    && accesses[param].is_some()
                {
                    passed_on.push((param, call, operand));
                }
            }
        }
        let (mut unwinding_calls, mut resumes_unwinding) = (EntitySet::new(), false);
        for &(_, call) in &uses.calls.unknown {
            if let Some(CallTarget::Named(callee)) = CallTarget::of(func, call, |_| None) {
                if !setting.callees.effects(func, callee).fails {
                    continue;
                }
                resumes_unwinding |= is_of_unwinder(func, callee, setting.callees);
            }
            unwinding_calls.insert(call);
        }
        Profile {
            passed_on,
            unwinding_calls,
            resumes_unwinding,
            effects,
            summary,
            promotable_accesses: accesses
                .into_iter()
                .map(Option::unwrap_or_default)
                .collect(),
            blocks: graph.nodes().map(|node| graph.block(node)).collect(),
            outliving: outliving_slots(func, uses, target),
            stays_a_call: uses.overrun.is_some(),
            returns_twice,
        }
    }
}

impl CallSites {
    pub(crate) fn of(func: &Function, cache: &mut Cache, setting: Setting) -> Self {
        let mut sites = CallSites {
            has_readonly_loads: all_flags(&func.dfg).any(|flags| flags.readonly()),
            is_rigid: names_blocks(func),
            ..Self::default()
        };
        if func.sized_stack_slots.values().any(|data| data.size > 0) {
            let (scanned, flow) = cache.all(func, setting);
            let (uses, slots) = (scanned.uses, promotable_slots(scanned, flow));
            let argument = |arg| match uses.fact(func, arg) {
                Fact::Const(bits) => Argument::Const(bits),
                Fact::Exact(slot, _) => slots[slot.index()],
                _ => Argument::Other,
            };
            for &(node, call) in &uses.calls.unknown {
                sites.add(func, flow, setting, (node, call), argument);
            }
            let is_switch = |&inst: &Inst| func.dfg.insts[inst].opcode() == Opcode::StackSwitch;
            sites.is_rigid |= uses.others().iter().any(is_switch);
            return sites;
        }
        // With no slots, no scan is needed.
        let flow = cache.flow(func);
        let argument =
            |arg| evaluate(&func.dfg, arg, DEPTH).map_or(Argument::Other, Argument::Const);
        for node in flow.graph.nodes() {
            for inst in insts(func, flow.graph.block(node)) {
                match func.dfg.insts[inst].opcode() {
                    Opcode::StackSwitch => sites.is_rigid = true,
                    opcode if opcode.is_call() => {
                        sites.add(func, flow, setting, (node, inst), argument)
                    }
                    _ => {}
                }
            }
        }
        sites
    }

    fn add(
        &mut self,
        func: &Function,
        flow: Flow,
        setting: Setting,
        (node, inst): (Node, Inst),
        argument: impl Fn(Value) -> Argument,
    ) {
        let constant = |value| match argument(value) {
            Argument::Const(bits) => Some(bits),
            _ => None,
        };
        self.calls.push(CallSite {
            inst,
            frequency: flow.frequencies.of(node),
            is_last: func.dfg.insts[flow.graph.terminator(node)].opcode() == Opcode::Trap,
            may_call_back: !CallTarget::of(func, inst, constant)
                .is_some_and(|it| it.is_leaf(func, setting)),
            args: func
                .dfg
                .inst_args(inst)
                .iter()
                .map(|&arg| argument(arg))
                .collect(),
        });
    }
}

/// A slot that only callees and other slots get to see is dead once the function returns, unless a
/// result may have come from one of those.
fn outliving_slots(func: &Function, uses: &Uses, target: Target) -> EntitySet<StackSlot> {
    let may_be_address = |&result: &Value| {
        func.dfg.value_type(result) == target.pointer
            && matches!(
                uses.fact(func, result),
                Fact::Unseen | Fact::Unknown | Fact::Loaded { .. }
            )
    };
    let mut exits = uses
        .others()
        .iter()
        .filter(|&&inst| func.dfg.insts[inst].opcode().is_return());
    let returns_any = exits.any(|&exit| func.dfg.inst_args(exit).iter().any(may_be_address));
    let mut slots = EntitySet::new();
    for access in uses.accesses.iter().filter(|it| it.kind == Kind::Escape) {
        if returns_any || access.cause != Cause::Call && access.link == NO_ACCESS {
            slots.extend(access.slot.expand());
        }
    }
    slots
}

/// What a fixed address in each slot is as an argument.
fn promotable_slots(Scanned { uses, options, .. }: Scanned, flow: Flow) -> Vec<Argument> {
    // How often each is lent to a call, unless something else keeps it in memory.
    let mut borrows = alloc::vec![Some(0); uses.slots.len()];
    for access in &uses.accesses {
        let Some(borrows) = access.slot.expand().map(|slot| &mut borrows[slot.index()]) else {
            continue;
        };
        match access.kind {
            Kind::NocaptureRead | Kind::NocaptureWrite if access.cause != Cause::Fence => {
                *borrows = borrows
                    .filter(|_| access.cause == Cause::Call)
                    .map(|it| it + 1);
            }
            Kind::Escape if flow.frequencies.of(access.node) >= RARE => *borrows = None,
            _ => {}
        }
    }
    let argument = |((slot, own), borrows): ((_, &SlotUse), Option<u32>)| match borrows {
        Some(borrows)
            if own.size <= options.max_slot_size && options.keeps(slot, own).is_none() =>
        {
            let accesses = (own.mentions - borrows) / borrows.max(1);
            Argument::Promotable { accesses }
        }
        _ => Argument::Other,
    };
    uses.slots.iter().zip(borrows).map(argument).collect()
}

/// Bytes of a followed parameter's slot as offsets from the parameter. Its ends stand for no end.
fn from_param(bytes: &Range<u32>) -> Range<i64> {
    let offset = |byte| match byte {
        0 => i64::MIN,
        _ if byte == 2 * PARAM_OFFSET => i64::MAX,
        _ => i64::from(byte) - i64::from(PARAM_OFFSET),
    };
    if bytes.is_empty() {
        PointerUse::NONE
    } else {
        offset(bytes.start)..offset(bytes.end)
    }
}
