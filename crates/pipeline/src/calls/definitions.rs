//! What the definitions that pass through a pipeline say of each other, with or without the inliner.

use super::facts::ModuleFacts;
use super::names::callee_name;
use cranelift_codegen::ir::{
    ExternalName, FuncRef, Function, GlobalValue, InstructionData, Signature, UserFuncName,
};
use cranelift_codegen::{FxHashMap, FxHashSet};
use cranelift_sroa::calls::{insts, uses_float_environment};
use cranelift_sroa::{Callee, Callees, Effects};

#[derive(Default)]
pub struct Definitions {
    /// The functions that have a symbol for a name. None of them is the C library's.
    symbols: FxHashSet<UserFuncName>,
    /// Those whose calls may come to `fesetround` or its kin.
    float_users: FxHashSet<UserFuncName>,
    /// So may a call through a pointer.
    are_floats_exposed: bool,
}

impl Definitions {
    pub fn learn(&mut self, funcs: &[&Function], embedder: &dyn Callees, facts: &ModuleFacts) {
        let symbols = funcs.iter().filter(|it| it.name.get_user().is_none());
        self.symbols.extend(symbols.map(|func| func.name.clone()));
        self.spread_float_users(funcs, embedder);
        if !self.are_floats_exposed && self.exposes_float_user(funcs, embedder, facts) {
            self.are_floats_exposed = true;
            self.spread_float_users(funcs, embedder);
        }
    }

    /// The embedder's facts, and these.
    pub fn with<'a>(&'a self, embedder: &'a dyn Callees) -> WithDefinitions<'a> {
        WithDefinitions {
            embedder,
            definitions: self,
        }
    }

    fn is_float_user(&self, func: &Function, callee: FuncRef, embedder: &dyn Callees) -> bool {
        let callees = self.with(embedder);
        let known = callees.describe(func, callee);
        let symbol = match &func.dfg.ext_funcs[callee].name {
            ExternalName::TestCase(name) => Some(name.raw()),
            _ => known.name.map(str::as_bytes),
        };
        known.uses_float_environment || symbol.is_some_and(uses_float_environment)
    }

    fn spread_float_users(&mut self, funcs: &[&Function], embedder: &dyn Callees) {
        let is_user = |func: &&&Function| {
            let is_indirect = |data: InstructionData| {
                matches!(
                    data,
                    InstructionData::CallIndirect { .. } | InstructionData::TryCallIndirect { .. }
                )
            };
            (func.dfg.ext_funcs.keys()).any(|callee| self.is_float_user(func, callee, embedder))
                || self.are_floats_exposed && instructions(func).any(is_indirect)
        };
        let mut found = Vec::from_iter(funcs.iter().filter(is_user).map(|func| &func.name));
        if found.is_empty() {
            return;
        }
        let mut callers = FxHashMap::<_, Vec<_>>::default();
        for func in funcs {
            for callee in func.dfg.ext_funcs.keys() {
                callers
                    .entry(callee_name(func, callee))
                    .or_default()
                    .push(&func.name);
            }
        }
        while let Some(name) = found.pop() {
            self.float_users.insert(name.clone());
            found.extend(callers.remove(&Some(name.clone())).unwrap_or_default());
        }
    }

    fn exposes_float_user(
        &self,
        funcs: &[&Function],
        embedder: &dyn Callees,
        facts: &ModuleFacts,
    ) -> bool {
        let takes_address = |func: &&Function| {
            self.float_users.contains(&func.name)
                && instructions(func).any(|data| {
                    matches!(data, InstructionData::FuncAddr { func_ref, .. } if self.is_float_user(func, func_ref, embedder))
                })
        };
        let mut pointers = facts.constants.values().flat_map(|data| &data.pointers);
        !self.float_users.is_empty()
            && (funcs.iter().any(takes_address)
                || pointers.any(|it| self.float_users.contains(&it.symbol)))
    }
}

fn instructions(func: &Function) -> impl Iterator<Item = InstructionData> {
    let all = func.layout.blocks().flat_map(|block| insts(func, block));
    all.map(|inst| func.dfg.insts[inst])
}

pub struct WithDefinitions<'a> {
    embedder: &'a dyn Callees,
    definitions: &'a Definitions,
}

impl Callees for WithDefinitions<'_> {
    fn describe(&self, func: &Function, callee: FuncRef) -> Callee<'_> {
        let mut known = self.embedder.describe(func, callee);
        let Definitions {
            symbols,
            float_users,
            ..
        } = self.definitions;
        if !(symbols.is_empty() && float_users.is_empty())
            && let Some(name) = callee_name(func, callee)
        {
            known.defined |= symbols.contains(&name);
            known.uses_float_environment |= float_users.contains(&name);
        }
        known
    }

    fn describe_indirect(&self, address: Option<u64>, signature: &Signature) -> Callee<'_> {
        let mut known = self.embedder.describe_indirect(address, signature);
        known.uses_float_environment |= self.definitions.are_floats_exposed;
        known
    }

    fn effects(&self, func: &Function, callee: FuncRef) -> Effects {
        self.embedder.effects(func, callee)
    }

    fn is_constant(&self, func: &Function, symbol: GlobalValue) -> bool {
        self.embedder.is_constant(func, symbol)
    }

    fn may_expose_returns_twice(&self) -> bool {
        self.embedder.may_expose_returns_twice()
    }
}
