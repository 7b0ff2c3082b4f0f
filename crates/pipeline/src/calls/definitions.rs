//! What the definitions that pass through a pipeline say of each other, with or without the inliner.

use super::facts::ModuleFacts;
use super::names::callee_name;
use cranelift_codegen::FxHashSet;
use cranelift_codegen::ir::{FuncRef, Function, GlobalValue, Signature, UserFuncName};
use cranelift_sroa::calls::{names_float_environment, uses_float_environment};
use cranelift_sroa::{Callee, Callees, Effects};

#[derive(Default)]
pub struct Definitions {
    /// The functions that have a symbol for a name. None of them is the C library's.
    symbols: FxHashSet<UserFuncName>,
    /// Something names `fesetround` or its kin. Any function may then run in another environment.
    pub changes_float_environment: bool,
}

impl Definitions {
    pub fn learn(&mut self, funcs: &[&Function], embedder: &dyn Callees) {
        let symbols = funcs.iter().filter(|it| it.name.get_user().is_none());
        self.symbols.extend(symbols.map(|func| func.name.clone()));
        self.changes_float_environment |= funcs
            .iter()
            .any(|func| names_float_environment(func, embedder));
    }

    /// Looks at the pointers in constant data. A `Module` has declared what those point to.
    pub fn learn_pointers(&mut self, facts: &ModuleFacts) {
        let mut pointers = facts.constants.values().flat_map(|data| &data.pointers);
        self.changes_float_environment |= pointers.any(
            |it| matches!(&it.symbol, UserFuncName::Testcase(name) if uses_float_environment(name.raw())),
        );
    }

    /// The embedder's facts, and these.
    pub fn with<'a>(&'a self, embedder: &'a dyn Callees) -> WithDefinitions<'a> {
        WithDefinitions {
            embedder,
            definitions: self,
        }
    }
}

pub struct WithDefinitions<'a> {
    embedder: &'a dyn Callees,
    definitions: &'a Definitions,
}

impl Callees for WithDefinitions<'_> {
    fn describe(&self, func: &Function, callee: FuncRef) -> Callee<'_> {
        let mut known = self.embedder.describe(func, callee);
        let symbols = &self.definitions.symbols;
        known.defined |= !symbols.is_empty()
            && callee_name(func, callee).is_some_and(|name| symbols.contains(&name));
        known
    }

    fn describe_indirect(&self, address: Option<u64>, signature: &Signature) -> Callee<'_> {
        self.embedder.describe_indirect(address, signature)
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
