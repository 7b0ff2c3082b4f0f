//! A secret is wiped by stores that nothing reads, and then a `fence`.
//!
//! So a fence reads whatever a slot has ever had to show in memory. The stores to a slot that
//! escapes all stay anyway, and a slot that is wholly in registers leaves nothing to wipe.

use super::access::{Cause, Kind};
use super::callee::CallTarget;
use super::table::{Setting, Uses};
use crate::ir::range::widen;
use alloc::vec::Vec;
use core::ops::Range;
use cranelift_codegen::entity::{EntitySet, SecondaryMap};
use cranelift_codegen::ir::{Function, Inst, Opcode, StackSlot, Value};

/// What one scan has found for the next.
#[derive(Default)]
pub struct Wipes {
    pub fences: EntitySet<Inst>,
    /// The lent bytes of each slot that the function writes itself.
    pub lent: Vec<(StackSlot, Range<u32>)>,
    /// A read of each at each fence would take quadratic time, so the slots stay as they are.
    pub are_too_many: bool,
}

impl Wipes {
    pub fn find(func: &Function, uses: &Uses, setting: Setting) -> Option<Self> {
        let is_lend = |kind| matches!(kind, Kind::NocaptureRead | Kind::NocaptureWrite);
        uses.accesses.iter().find(|it| is_lend(it.kind))?;
        let all = Vec::from_iter(fences(func, uses, setting));
        all.first()?;
        let mut slots = SecondaryMap::<StackSlot, (Range<u32>, bool)>::new();
        for access in &uses.accesses {
            if let Some(slot) = access.slot.expand() {
                let (lent, is_written) = &mut slots[slot];
                if is_lend(access.kind) {
                    widen(lent, access.bytes());
                }
                *is_written |= matches!(access.kind, Kind::Store | Kind::Fill | Kind::CopyTo)
                    || access.kind == Kind::NocaptureWrite && access.cause != Cause::Call;
            }
        }
        let lent = (func.sized_stack_slots.keys())
            .filter(|&slot| slots[slot].1 && !slots[slot].0.is_empty())
            .map(|slot| (slot, slots[slot].0.clone()));
        let mut wipes = Self {
            lent: lent.collect(),
            ..Self::default()
        };
        wipes.are_too_many = all.len() * wipes.lent.len() > 4 * func.dfg.num_insts();
        wipes.fences.extend(all);
        Some(wipes).filter(|it| !it.lent.is_empty())
    }
}

/// The fences of the function, and its calls of functions that are known to have one or may be one.
pub fn fences(func: &Function, uses: &Uses, setting: Setting) -> impl Iterator<Item = Inst> {
    let has_fence = move |&call: &Inst| match CallTarget::of(func, call, |_| None) {
        Some(CallTarget::Named(callee)) if setting.callees.effects(func, callee).has_fence => true,
        Some(target) => {
            target.summary(func, setting).is_none() && is_only_barrier(func, call, setting)
        }
        None => false,
    };
    let calls = uses.calls.unknown.iter().map(|&(_, call)| call);
    uses.fences.iter().copied().chain(calls.filter(has_fence))
}

/// Whether `call` takes no pointer, gives nothing and comes back, as one of `compiler_fence` does.
fn is_only_barrier(func: &Function, call: Inst, setting: Setting) -> bool {
    let dfg = &func.dfg;
    let is_pointer = |&arg: &Value| dfg.value_type(arg) == setting.target.pointer;
    !dfg.has_results(call)
        && !dfg.inst_variable_args(call).iter().any(is_pointer)
        && (func.layout.next_inst(call)).is_none_or(|it| dfg.insts[it].opcode() != Opcode::Trap)
}
