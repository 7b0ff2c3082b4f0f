//! Calls that may return twice, after which a slot holds what SSA values would not.

use super::cache::Cache;
use super::uses::callee::CallTarget;
use super::uses::table::Setting;
use crate::ir::constant::evaluate;
use crate::ir::libc::{Known, fits_setjmp};
use cranelift_codegen::entity::EntityRef;
use cranelift_codegen::ir::{Function, Inst, InstructionData};

/// How many instructions are looked through for the address that a call goes to.
const DEPTH: u32 = 4;

/// A reachable instruction that calls such a function, or takes its address.
pub fn returning_twice(func: &Function, cache: &mut Cache, setting: Setting) -> Option<Inst> {
    use InstructionData as Data;
    let dfg = &func.dfg;
    // Every call has a signature.
    (!dfg.signatures.is_empty()).then_some(())?;
    let mut is_reached = |inst| {
        (func.layout.inst_block(inst)).is_some_and(|block| cache.graph(func).node(block).is_some())
    };
    let is_twice = |callee| setting.classify(func, callee) == Known::ReturnsTwice;
    let names_any = dfg.ext_funcs.keys().any(is_twice);
    let mut insts = (0..dfg.num_insts()).map(Inst::new);
    insts.find(|&inst| match dfg.insts[inst] {
        Data::Call { func_ref, .. }
        | Data::TryCall { func_ref, .. }
        | Data::FuncAddr { func_ref, .. }
            if names_any =>
        {
            is_reached(inst) && is_twice(func_ref)
        }
        Data::CallIndirect { .. } | Data::TryCallIndirect { .. } => {
            is_reached(inst) && may_be_setjmp(func, setting, inst)
        }
        _ => false,
    })
}

/// A `func_addr` answers for itself, and an embedder that writes a bare address knows what is there.
fn may_be_setjmp(func: &Function, setting: Setting, call: Inst) -> bool {
    let target = CallTarget::of(func, call, |value| evaluate(&func.dfg, value, DEPTH));
    let Some(target @ CallTarget::Pointer(address, signature)) = target else {
        return false;
    };
    let is_suspect = address.is_none()
        && !setting.options.indirect_calls_return_once
        && fits_setjmp(&func.dfg.signatures[signature], setting.target.pointer);
    is_suspect || target.describe(func, setting).returns_twice
}
