//! What the embedder has declared about the functions that its code calls.

use super::names::{callee_name, full_name};
use cranelift_codegen::ir::{
    FuncRef, Function, GlobalValue, GlobalValueData, InstructionData, Signature, UserFuncName,
};
use cranelift_codegen::{FxHashMap, FxHashSet};
use cranelift_sroa::calls::returns_twice;
use cranelift_sroa::{Callee, Callees, Effects, InlineHint, Summary};

/// What is declared of one callee. Nothing checks it, and a false promise gives wrong code.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Promise {
    /// What it does with the pointers that it is given.
    pub summary: Option<Summary>,
    /// It may return twice, as `setjmp` does.
    pub returns_twice: bool,

    /// It never calls the code that is being compiled.
    pub is_leaf: bool,
    /// Whether it is to be inlined, if its body is known.
    pub inline: InlineHint,
}

impl Promise {
    fn add_to<'a>(&'a self, known: &mut Callee<'a>) {
        known.summary = self.summary.as_ref().or(known.summary);
        known.returns_twice |= self.returns_twice;
        known.is_leaf |= self.is_leaf;
    }
}

/// Promises by callee.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Promises {
    /// For direct calls, and calls through `func_addr`.
    pub functions: FxHashMap<UserFuncName, Promise>,
    /// For indirect calls of a constant. These come before those by signature.
    pub addresses: FxHashMap<u64, Promise>,
    /// For other indirect calls, by the text of their signature, such as `(i64) -> i32 system_v`.
    pub signatures: FxHashMap<String, Promise>,
}

/// [`Callees`] that add [`Promises`] to the facts of others.
pub struct Promised<'a, C> {
    promises: &'a Promises,
    base: C,
    /// The address of a function that returns twice is around.
    is_exposed: bool,
    /// The signatures of those functions.
    suspects: FxHashSet<Signature>,
    /// One is known by its address alone.
    is_any_suspect: bool,
}

impl<'a, C: Callees> Promised<'a, C> {
    /// What `base` knows, and `promises`.
    pub fn new(promises: &'a Promises, base: C) -> Self {
        let by_address = promises.addresses.values().any(|it| it.returns_twice);
        let by_signature = promises.signatures.values().any(|it| it.returns_twice);
        Self {
            promises,
            base,
            is_exposed: by_address || by_signature,
            suspects: FxHashSet::default(),
            is_any_suspect: by_address && !by_signature,
        }
    }

    /// Notes that a pointer may lead to a function that returns twice: one with this signature, if
    /// that is known, or with one of those of `setjmp` and its kin.
    pub fn expose(&mut self, signature: Option<&Signature>) {
        self.is_exposed = true;
        self.suspects.extend(signature.cloned());
    }

    /// Does [`Promised::expose`] for each function that returns twice and whose address `func`
    /// takes.
    pub fn expose_addresses_in(&mut self, func: &Function) {
        for data in func.global_values.values() {
            if let GlobalValueData::Symbol { name, .. } = data
                && full_name(func, name).is_some_and(|name| self.returns_twice(&name))
            {
                self.expose(None);
            }
        }
        let is_twice = |&callee: &FuncRef| {
            callee_name(func, callee).is_some_and(|name| self.returns_twice(&name))
        };
        let twice = FxHashSet::from_iter(func.dfg.ext_funcs.keys().filter(is_twice));
        let blocks = func.layout.blocks().take_while(|_| !twice.is_empty());
        for inst in blocks.flat_map(|block| func.layout.block_insts(block)) {
            if let InstructionData::FuncAddr { func_ref, .. } = func.dfg.insts[inst]
                && twice.contains(&func_ref)
            {
                let signature = func.dfg.ext_funcs[func_ref].signature;
                self.expose(Some(&func.dfg.signatures[signature]));
            }
        }
    }

    /// Whether the function `name` is promised to return twice, or is named as one that does.
    pub fn returns_twice(&self, name: &UserFuncName) -> bool {
        let promise = self.promises.functions.get(name);
        promise.is_some_and(|promise| promise.returns_twice)
            || matches!(name, UserFuncName::Testcase(name) if returns_twice(name.raw()))
    }
}

impl<C: Callees> Callees for Promised<'_, C> {
    fn describe(&self, func: &Function, callee: FuncRef) -> Callee<'_> {
        let mut known = self.base.describe(func, callee);
        if !self.promises.functions.is_empty()
            && let Some(name) = callee_name(func, callee)
            && let Some(promise) = self.promises.functions.get(&name)
        {
            promise.add_to(&mut known);
        }
        known
    }

    fn effects(&self, func: &Function, callee: FuncRef) -> Effects {
        self.base.effects(func, callee)
    }

    fn is_constant(&self, func: &Function, symbol: GlobalValue) -> bool {
        self.base.is_constant(func, symbol)
    }

    fn describe_indirect(&self, address: Option<u64>, signature: &Signature) -> Callee<'_> {
        let mut known = self.base.describe_indirect(address, signature);
        let Promises {
            addresses,
            signatures,
            ..
        } = self.promises;
        if let Some(promise) = address.and_then(|address| addresses.get(&address)) {
            promise.add_to(&mut known);
        } else if !signatures.is_empty()
            && let Some(promise) = signatures.get(&signature.to_string())
        {
            promise.add_to(&mut known);
        }
        known.returns_twice |=
            address.is_none() && (self.is_any_suspect || self.suspects.contains(signature));
        known
    }

    fn may_expose_returns_twice(&self) -> bool {
        self.is_exposed || self.base.may_expose_returns_twice()
    }
}
