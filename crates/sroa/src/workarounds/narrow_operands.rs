//! A narrow argument or result with no `uext` or `sext` has whatever upper bits its register holds.
//!
//! Frontends that forget the attribute work with C all the same, because a load from a slot fills
//! the whole register. Such an operand is now extended as that load did, in a way that the optimiser
//! cannot undo:
//!
//! ```clif
//! v2 = iadd.i8 v0, v1              v2 = iadd.i8 v0, v1
//! store v2, slot                   v4 = uextend.i64 v2
//! v3 = load.i8 slot         =>     v5 = bitcast.i64 v4
//! call fn0(v3)                     v3 = ireduce.i8 v5
//!                                  call fn0(v3)
//! ```
//!
//! An operand that the input computed in place is left as it is. This holds for all versions.

use super::barriers::hide_operand;
use crate::analysis::graph::Graph;
use crate::ir::edit::before;
use crate::ir::target::{Backend, Target};
use crate::ir::walk::resolved;
use alloc::vec::Vec;

use cranelift_codegen::ir::{
    AbiParam, ArgumentExtension, Function, Inst, InstBuilder, Opcode, Value, ValueDef, types,
};
use cranelift_codegen::isa::CallConv;
use smallvec::{SmallVec, smallvec};

/// How many values, and how many edges of each, are looked at for where an operand comes from.
const MOST_SOURCES: usize = 16;

type Sources = SmallVec<[Value; MOST_SOURCES]>;

/// An instruction, and the place of one of its operands.
type Operand = (Inst, usize);

#[derive(Default)]
pub struct NarrowOperands {
    /// Those of the input that no load has extended, in order.
    computed: Vec<Computed>,
}

#[derive(Clone, Copy)]
struct Computed {
    operand: Operand,
    value: Value,
    is_result: bool,
    /// It is a parameter or a result whose signature extends it, and not as a load would.
    is_extended_otherwise: bool,
}

impl NarrowOperands {
    /// Looks at `func` before any pass has.
    pub fn note(&mut self, func: &Function, graph: &Graph, calls: &[Inst], target: Target) {
        self.computed.clear();
        for_each_unextended(func, graph, calls, target, |operand, value| {
            let is_result = opcode_of(func, value).is_some_and(Opcode::is_call);
            let is_loaded = |&source: &Value| {
                opcode_of(func, source).is_some_and(|it| it == Opcode::Load || it.is_call())
            };
            // A choice stays the same value even if what it chooses from does not.
            if is_result
                || sources(func, graph, value).is_some_and(|all| !all.iter().any(is_loaded))
            {
                let other = if loads_sign(target) {
                    ArgumentExtension::Uext
                } else {
                    ArgumentExtension::Sext
                };
                self.computed.push(Computed {
                    operand,
                    value,
                    is_result,
                    is_extended_otherwise: extension_of(func, value, target) == Some(other),
                });
            }
        });
        self.computed.sort_unstable_by_key(|it| it.operand);
    }

    /// The calls that are handed a wider value as it stands. A copy of one would lose those bits.
    pub fn calls_with_wide_values(&self, func: &Function) -> impl Iterator<Item = Inst> {
        let is_cut = |value| {
            func.dfg.value_type(value).bits() < 32
                && opcode_of(func, value) == Some(Opcode::Ireduce)
        };
        (self.computed.iter()).filter_map(move |it| {
            (it.is_extended_otherwise || is_cut(it.value)).then_some(it.operand.0)
        })
    }

    pub fn extend(&self, func: &mut Function, graph: &Graph, calls: &[Inst], target: Target) {
        let mut changed = SmallVec::<[_; 8]>::new();
        for_each_unextended(func, graph, calls, target, |operand, value| {
            let found = self
                .computed
                .binary_search_by_key(&operand, |it| it.operand);
            let old = found.ok().map(|index| self.computed[index]);
            // The result of a callee that was inlined may have come from a load.
            let is_as_it_was = old.is_some_and(|old| {
                value
                    == if old.is_result {
                        old.value
                    } else {
                        resolved(&func.dfg, old.value)
                    }
            });
            let is_signed = loads_sign(target) != old.is_some_and(|it| it.is_extended_otherwise);
            changed.extend((!is_as_it_was).then_some((operand, is_signed)));
        });
        for ((inst, index), is_signed) in changed {
            let value = func.dfg.inst_args(inst)[index];
            let (ty, mut pos) = (func.dfg.value_type(value), before(func, inst));
            let wide = if is_signed {
                pos.ins().sextend(types::I64, value)
            } else {
                pos.ins().uextend(types::I64, value)
            };
            let narrow = pos.ins().ireduce(ty, wide);
            hide_operand(func, func.dfg.value_def(narrow).unwrap_inst(), 0);
            func.dfg.inst_args_mut(inst)[index] = narrow;
        }
    }
}

/// Visits the narrow arguments and results that neither the signature nor their source
/// extends.
fn for_each_unextended(
    func: &Function,
    graph: &Graph,
    calls: &[Inst],
    target: Target,
    mut visit: impl FnMut(Operand, Value),
) {
    let widest = match target.backend {
        Backend::X64 | Backend::Aarch64 | Backend::Riscv64 => types::I32,
        Backend::S390x | Backend::Pulley => types::I16,
    };
    let is_narrow = |param: &AbiParam| {
        param.extension == ArgumentExtension::None
            && [types::I8, types::I16, widest].contains(&param.value_type)
    };
    let dfg = &func.dfg;
    let returns = (graph.nodes().map(|node| graph.terminator(node)))
        .filter(|&inst| dfg.insts[inst].opcode() == Opcode::Return);
    let narrow_returns = func
        .signature
        .returns
        .iter()
        .any(is_narrow)
        .then_some(returns);
    for inst in calls
        .iter()
        .copied()
        .chain(narrow_returns.into_iter().flatten())
    {
        let params = match dfg.call_signature(inst) {
            Some(signature) => &dfg.signatures[signature].params,
            None => &func.signature.returns,
        };
        let args = dfg.inst_args(inst).iter().enumerate();
        for ((index, &arg), param) in args.skip(dfg.inst_fixed_args(inst).len()).zip(params) {
            if is_narrow(param) && !is_extended(func, graph, target, arg) {
                visit((inst, index), resolved(dfg, arg));
            }
        }
    }
}

/// Whether the register of `value` surely holds what a load of it would.
fn is_extended(func: &Function, graph: &Graph, target: Target, value: Value) -> bool {
    // There, every instruction on 32 bits clears the rest.
    let is_whole = func.dfg.value_type(value) == types::I32 && target.backend != Backend::Riscv64;
    let is_clean = |&source: &Value| match opcode_of(func, source) {
        Some(Opcode::Load | Opcode::Iconst) => true,
        opcode => is_whole && opcode != Some(Opcode::Ireduce),
    };
    sources(func, graph, value).is_some_and(|all| all.iter().all(is_clean))
}

/// The values of which `value` is one, by way of `select`s and block parameters, if they are few.
fn sources(func: &Function, graph: &Graph, value: Value) -> Option<Sources> {
    let dfg = &func.dfg;
    let (mut seen, mut leaves): (Sources, _) = (smallvec![resolved(dfg, value)], Sources::new());
    for next in 0..MOST_SOURCES {
        let Some(&source) = seen.get(next) else {
            return Some(leaves);
        };
        let mut add = |choice: Value| {
            let choice = resolved(dfg, choice);
            seen.extend((!seen.contains(&choice)).then_some(choice));
            (seen.len() <= MOST_SOURCES).then_some(())
        };
        match dfg.value_def(source) {
            ValueDef::Param(block, index) if Some(block) != func.layout.entry_block() => {
                let edges = graph.predecessors(graph.node(block)?);
                (edges.len() <= MOST_SOURCES).then_some(())?;
                for &edge in edges {
                    add(graph.argument(edge, index)?)?;
                }
            }
            ValueDef::Result(inst, _) if dfg.insts[inst].opcode() == Opcode::Select => {
                dfg.inst_args(inst)[1..]
                    .iter()
                    .try_for_each(|&arg| add(arg))?;
            }
            _ => leaves.push(source),
        }
    }
    None
}

fn opcode_of(func: &Function, value: Value) -> Option<Opcode> {
    Some(func.dfg.insts[func.dfg.value_def(value).inst()?].opcode())
}

/// Whether a plain load extends the sign of a narrow value.
fn loads_sign(target: Target) -> bool {
    target.backend == Backend::Riscv64
}

/// What its signature does to `value`, if that is a parameter of the function or the result of a call.
fn extension_of(func: &Function, value: Value, target: Target) -> Option<ArgumentExtension> {
    let (call_conv, param) = match func.dfg.value_def(value) {
        ValueDef::Param(block, index) if Some(block) == func.layout.entry_block() => {
            (func.signature.call_conv, func.signature.params.get(index)?)
        }
        ValueDef::Result(inst, index) => {
            let signature = &func.dfg.signatures[func.dfg.call_signature(inst)?];
            (signature.call_conv, signature.returns.get(index)?)
        }
        _ => return None,
    };
    // On AArch64, only Apple's convention heeds the attribute.
    (target.backend != Backend::Aarch64 || call_conv == CallConv::AppleAarch64)
        .then_some(param.extension)
}
