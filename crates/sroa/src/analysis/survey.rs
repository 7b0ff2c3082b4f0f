//! What an inliner needs to know of a function, from the same scan that the pass uses.

use super::cache::{Cache, Flow};
use super::termination::endless_loops;
use super::touches::Touches;
use super::uses::access::{Cause, Kind};
use super::uses::callee::CallTarget;
use super::uses::fact::Fact;
use super::uses::table::{PARAM_OFFSET, Scanned, Setting};
use crate::callees::{PointerUse, Summary};
use crate::effects::Effects;
use crate::ir::edges::names_blocks;
use crate::ir::memory::all_flags;
use crate::ir::range::widen;
use crate::version::has_stack_limit;
use alloc::vec::Vec;
use core::ops::Range;
use cranelift_codegen::entity::{EntityRef, EntitySet};
use cranelift_codegen::ir::{ArgumentPurpose, Function, Inst, Opcode, StackSlot};

/// An escape that is rarer than this leaves a slot in registers where it matters.
const RARE: f32 = 1.0 / 32.0;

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
    /// It has an access out of bounds, which may count on the layout of its frame.
    pub overruns: bool,
    /// It makes a call that may return twice.
    pub returns_twice: bool,
}

/// A function as a caller.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct CallSites {
    /// Its reachable calls, other than those of the C library's memory functions.
    pub calls: Vec<CallSite>,
    /// It names a block, which must then stay whole, or switches stacks, which Cranelift's inliner
    /// takes for a call that it does not know.
    pub is_rigid: bool,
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
    /// It is to come back, and its callee is not known to leave our code alone.
    pub may_call_back: bool,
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
    pub(crate) fn without_summary(func: &Function, cache: &mut Cache, setting: Setting) -> Self {
        let summary = Summary::default();
        Self {
            summary,
            effects: Effects::default(),
            ..Self::of(func, cache, setting)
        }
    }

    pub(crate) fn of(func: &Function, cache: &mut Cache, setting: Setting) -> Self {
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
                Kind::Store | Kind::CopyTo | Kind::Fill | Kind::LendWrite
            ) {
                widen(&mut writes[param], access.bytes());
            }
            let words = match access.kind {
                Kind::Load | Kind::Store => Some(1),
                Kind::CopyFrom | Kind::CopyTo | Kind::Fill => Some(access.len.div_ceil(8).min(4)),
                Kind::LendRead | Kind::LendWrite if access.cause != Cause::Call => None,
                Kind::Escape if !is_cold(access.inst) => None,
                _ => Some(0),
            };
            accesses[param] = accesses[param].zip(words).map(|(sum, words)| sum + words);
        }

        let returns_twice = uses.calls.returns_twice.is_some();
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
        Profile {
            effects,
            summary,
            promotable_accesses: accesses
                .into_iter()
                .map(Option::unwrap_or_default)
                .collect(),
            overruns: uses.overrun.is_some(),
            returns_twice,
        }
    }
}

impl CallSites {
    pub(crate) fn of(func: &Function, cache: &mut Cache, setting: Setting) -> Self {
        let (
            Scanned {
                graph,
                uses,
                options,
                ..
            },
            Flow { frequencies, .. },
        ) = cache.all(func, setting);

        let mut stuck = EntitySet::new();
        let mut lends = alloc::vec![0; uses.slots.len()];
        for node in graph.nodes() {
            for access in &uses.accesses[uses.in_node(node)] {
                let Some(slot) = access.slot.expand() else {
                    continue;
                };
                match access.kind {
                    Kind::LendRead | Kind::LendWrite if access.cause == Cause::Call => {
                        lends[slot.index()] += 1;
                    }
                    Kind::LendRead | Kind::LendWrite => stuck.extend([slot]),
                    Kind::Escape if frequencies.of(node) >= RARE => stuck.extend([slot]),
                    _ => {}
                }
            }
        }
        let argument = |&arg: &_| match uses.fact(func, arg) {
            Fact::Const(bits) => Argument::Const(bits),
            Fact::Exact(slot, _)
                if !stuck.contains(slot)
                    && uses.slots[slot].size <= options.max_slot_size
                    && options.keeps(slot, &uses.slots[slot]).is_none() =>
            {
                let lends = lends[slot.index()];
                Argument::Promotable {
                    accesses: (uses.slots[slot].mentions - lends) / lends.max(1),
                }
            }
            _ => Argument::Other,
        };
        let calls = uses.calls.unknown.iter().map(|&(node, inst)| CallSite {
            inst,
            frequency: frequencies.of(node),
            may_call_back: func.dfg.insts[graph.terminator(node)].opcode() != Opcode::Trap
                && !CallTarget::of(func, inst, |value| uses.fact(func, value).constant())
                    .is_some_and(|target| target.is_leaf(func, setting)),
            args: func.dfg.inst_args(inst).iter().map(argument).collect(),
        });
        let is_switch = |&inst: &Inst| func.dfg.insts[inst].opcode() == Opcode::StackSwitch;
        CallSites {
            calls: calls.collect(),
            has_readonly_loads: all_flags(&func.dfg).any(|flags| flags.readonly()),
            is_rigid: names_blocks(func) || uses.others().iter().any(is_switch),
            returns_twice: uses.calls.returns_twice.is_some(),
        }
    }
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
