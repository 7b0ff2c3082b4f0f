//! Cranelift 0.135 to 0.139 hoist a `can_move` load as far as its address allows.
//!
//! The flag was true of the address as the input computed it: a clamp, or the load of a pointer, may
//! be all that made it safe, or kept it below a check. So it stays only on a load whose address
//! comes from the function's parameters by the same instructions as it did:
//!
//! ```clif
//! v2 = load.i64 slot
//! v3 = load.i64 notrap readonly can_move v2   =>   v3 = load.i64 notrap readonly v0
//! ```
//!
//! A load that promises less is always right.

use crate::analysis::graph::Graph;
use crate::ir::memory::weaken_flags;
use crate::ir::memory::{Transfer, all_flags, has_effects, without_promises};
use crate::ir::walk::{insts, resolved};
use crate::version::with_flag;
use alloc::vec::Vec;
use cranelift_codegen::FxHashMap;
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{Function, Inst, InstructionData, MemFlagsData, Type, Value};

/// The values that are known on entry, numbered by how they are computed.
#[derive(Default)]
pub struct Promises {
    /// An instruction whose operands are such numbers, and its own number.
    numbers: FxHashMap<(InstructionData, Type), Value>,
    /// Each `can_move` load of the input, with its number. Sorted.
    in_input: Vec<(Inst, Option<Value>)>,
}

impl Promises {
    /// Looks at `func` before any pass has.
    pub fn note(&mut self, func: &Function, graph: &Graph) {
        self.in_input = self.movable_loads(func, graph);
        self.in_input.sort_unstable();
    }

    pub fn prove_or_drop(&mut self, func: &mut Function, graph: &Graph) {
        for (load, number) in self.movable_loads(func, graph) {
            if number.is_none() || self.in_input.binary_search(&(load, number)).is_err() {
                weaken_flags(&mut func.dfg, load, |flags| match flags.readonly() {
                    true => with_flag(without_promises(flags), "readonly"),
                    false => without_promises(flags),
                });
            }
        }
    }

    fn movable_loads(&mut self, func: &Function, graph: &Graph) -> Vec<(Inst, Option<Value>)> {
        let (dfg, mut loads) = (&func.dfg, Vec::new());
        let Some(entry) = func.layout.entry_block() else {
            return loads;
        };
        if !all_flags(dfg).any(MemFlagsData::can_move) {
            return loads;
        }
        let mut known = SecondaryMap::<Value, Option<Value>>::new();
        for &param in dfg.block_params(entry) {
            known[param] = Some(param);
        }
        for inst in graph.nodes().flat_map(|it| insts(func, graph.block(it))) {
            let access = Transfer::of(dfg, inst).filter(|it| !it.is_store);
            let mut data = dfg.insts[inst];
            let mut number = None;
            if let &[result] = dfg.inst_results(inst)
                && access.map_or(!has_effects(data.opcode()), |it| it.is_movable(dfg))
                && (dfg.inst_args(inst).iter()).all(|&arg| known[resolved(dfg, arg)].is_some())
            {
                // What has one result and no effect keeps its operands in itself.
                for arg in data.arguments_mut(&mut Default::default()) {
                    *arg = known[resolved(dfg, *arg)].unwrap_or(*arg);
                }
                let key = (data, dfg.value_type(result));
                number = Some(*self.numbers.entry(key).or_insert(result));
                known[result] = number;
            }
            if access.is_some_and(|it| it.flags.can_move()) {
                loads.push((inst, number));
            }
        }
        loads
    }
}
