//! Calls across which a slot holds what SSA values would not.
//!
//! A call may return twice. And Cranelift takes two things for pure, and moves them across calls, that
//! a call may change: float operations, and `tls_value` if a fiber comes back on another thread.

use super::graph::Graph;
use super::uses::callee::CallTarget;
use super::uses::table::Setting;
use crate::ir::constant::evaluate;
use crate::ir::libc::{Known, fits_setjmp, names_float_environment};
use crate::ir::walk::{float_operation, insts};
use crate::report::{Reason, Remark};

use cranelift_codegen::ir::{Function, GlobalValueData, Inst, InstructionData, Opcode};

/// How many instructions are looked through for the address that a call goes to.
const DEPTH: u32 = 4;

/// Why the function must be left alone for its calls, if it must. `calls` are those that can be reached.
pub fn special_call(
    func: &Function,
    graph: &Graph,
    calls: &[Inst],
    setting: Setting,
) -> Option<Remark> {
    let remark = |reason, inst: Option<Inst>| inst.map(|_| Remark { reason, inst });
    let rounds = || {
        setting.options.changes_float_environment || names_float_environment(func, setting.callees)
    };
    remark(
        Reason::ReturnsTwice,
        call_that_returns_twice(func, graph, calls, setting),
    )
    .or_else(|| remark(Reason::ThreadLocal, thread_local_beside_call(func, setting)))
    .or_else(|| {
        remark(
            Reason::FloatEnvironment,
            rounds().then(|| float_operation(func))?,
        )
    })
}

/// A reachable instruction that calls such a function, or takes its address.
fn call_that_returns_twice(
    func: &Function,
    graph: &Graph,
    calls: &[Inst],
    setting: Setting,
) -> Option<Inst> {
    use InstructionData as Data;
    let returns_twice = |callee| setting.classify(func, callee) == Known::ReturnsTwice;
    let names_any = func.dfg.ext_funcs.keys().any(returns_twice);
    let is_suspect = |&inst: &Inst| match func.dfg.insts[inst] {
        Data::Call { func_ref, .. }
        | Data::TryCall { func_ref, .. }
        | Data::FuncAddr { func_ref, .. } => names_any && returns_twice(func_ref),
        Data::CallIndirect { .. } | Data::TryCallIndirect { .. } => {
            pointer_returns_twice(func, setting, inst)
        }
        _ => false,
    };
    match names_any {
        true => graph
            .nodes()
            .flat_map(|node| insts(func, graph.block(node)))
            .find(is_suspect),
        false => calls.iter().copied().find(is_suspect),
    }
}

/// A `func_addr` answers for itself, and an embedder that writes a bare address knows what is there.
fn pointer_returns_twice(func: &Function, setting: Setting, call: Inst) -> bool {
    let target = CallTarget::of(func, call, |value| evaluate(&func.dfg, value, DEPTH));
    let Some(target @ CallTarget::Pointer(address, signature)) = target else {
        return false;
    };
    let is_suspect = address.is_none()
        && !setting.options.indirect_calls_return_once
        && fits_setjmp(&func.dfg.signatures[signature], setting.target.pointer);
    is_suspect || target.describe(func, setting).returns_twice
}

/// A `tls_value`, if the function also runs code that may change the thread.
fn thread_local_beside_call(func: &Function, setting: Setting) -> Option<Inst> {
    let is_local = |data| matches!(data, &GlobalValueData::Symbol { tls: true, .. });
    func.global_values.values().find(|&it| is_local(it))?;
    let all = || func.layout.blocks().flat_map(|block| insts(func, block));
    all().find(|&inst| match func.dfg.insts[inst] {
        InstructionData::Call { func_ref, .. } => setting.classify(func, func_ref) == Known::Other,
        data => data.opcode().is_call() || data.opcode() == Opcode::StackSwitch,
    })?;
    all().find(|&inst| func.dfg.insts[inst].opcode() == Opcode::TlsValue)
}
