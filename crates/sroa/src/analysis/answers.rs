//! The embedder may have to look up a name for each question about a callee, so it is asked once.

use crate::callees::{Callee, Callees};
use crate::effects::Effects;
use core::cell::RefCell;
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{FuncRef, Function, GlobalValue, Signature};

/// What `source` has said of the callees of one function. The passes add callees, but change none.
pub struct Answers<'a> {
    source: &'a dyn Callees,
    callees: RefCell<SecondaryMap<FuncRef, Option<Callee<'a>>>>,
}

impl<'a> Answers<'a> {
    pub fn new(source: &'a dyn Callees, func: &Function) -> Self {
        let mut callees = SecondaryMap::new();
        callees.resize(func.dfg.ext_funcs.len());
        let callees = RefCell::new(callees);
        Self { source, callees }
    }
}

impl Callees for Answers<'_> {
    fn describe(&self, func: &Function, callee: FuncRef) -> Callee<'_> {
        *self.callees.borrow_mut()[callee].get_or_insert_with(|| self.source.describe(func, callee))
    }

    fn describe_indirect(&self, address: Option<u64>, signature: &Signature) -> Callee<'_> {
        self.source.describe_indirect(address, signature)
    }

    fn effects(&self, func: &Function, callee: FuncRef) -> Effects {
        self.source.effects(func, callee)
    }

    fn is_constant(&self, func: &Function, symbol: GlobalValue) -> bool {
        self.source.is_constant(func, symbol)
    }

    fn may_expose_returns_twice(&self) -> bool {
        self.source.may_expose_returns_twice()
    }
}
