//! Calls across which a slot holds what SSA values would not: those that may return twice, and
//! those that change the floating-point environment, which Cranelift moves operations across.

use super::cache::Cache;
use super::uses::callee::CallTarget;
use super::uses::table::Setting;
use crate::ir::constant::evaluate;
use crate::ir::libc::{Known, fits_setjmp};
use crate::report::{Reason, Remark};
use cranelift_codegen::entity::EntityRef;
use cranelift_codegen::ir::{Function, Inst, InstructionData};

/// How many instructions are looked through for the address that a call goes to.
const DEPTH: u32 = 4;

/// A reachable instruction that calls such a function, or takes its address.
pub fn special_call(func: &Function, cache: &mut Cache, setting: Setting) -> Option<Remark> {
    use InstructionData as Data;
    let dfg = &func.dfg;
    // Every call has a signature.
    (!dfg.signatures.is_empty()).then_some(())?;
    let of_callee = |callee| match setting.classify(func, callee) {
        Known::ReturnsTwice => Some(Reason::ReturnsTwice),
        Known::FloatEnvironment => Some(Reason::FloatEnvironment),
        _ => None,
    };
    let names_any = dfg
        .ext_funcs
        .keys()
        .any(|callee| of_callee(callee).is_some());
    let remarks = (0..dfg.num_insts()).map(Inst::new).filter_map(|inst| {
        let mut is_reached = || {
            (func.layout.inst_block(inst))
                .is_some_and(|block| cache.graph(func).node(block).is_some())
        };
        let reason = match dfg.insts[inst] {
            Data::Call { func_ref, .. }
            | Data::TryCall { func_ref, .. }
            | Data::FuncAddr { func_ref, .. }
                if names_any && is_reached() =>
            {
                of_callee(func_ref)
            }
            Data::CallIndirect { .. } | Data::TryCallIndirect { .. } if is_reached() => {
                of_pointer(func, setting, inst)
            }
            _ => None,
        };
        Some(Remark {
            reason: reason?,
            inst: Some(inst),
        })
    });
    remarks.min_by_key(|remark| remark.reason != Reason::ReturnsTwice)
}

/// A `func_addr` answers for itself, and an embedder that writes a bare address knows what is there.
fn of_pointer(func: &Function, setting: Setting, call: Inst) -> Option<Reason> {
    let target = CallTarget::of(func, call, |value| evaluate(&func.dfg, value, DEPTH))?;
    let CallTarget::Pointer(address, signature) = target else {
        return None;
    };
    let is_suspect = address.is_none()
        && !setting.options.indirect_calls_return_once
        && fits_setjmp(&func.dfg.signatures[signature], setting.target.pointer);
    let known = target.describe(func, setting);
    (is_suspect || known.returns_twice)
        .then_some(Reason::ReturnsTwice)
        .or(known
            .uses_float_environment
            .then_some(Reason::FloatEnvironment))
}
