//! The finished functions that later ones may inline or lend slots to.

use super::inline::body::Body;
use super::inline::decision::CallDecision;
use super::inline::size::{LARGEST_BODY, LARGEST_BULK, OPERANDS_PER_INST, bulk, size};
use super::names::callee_name;
use cranelift_codegen::ir::{FuncRef, Function, Signature, UserFuncName};
use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::{FxHashMap, FxHashSet};
use cranelift_sroa::inlining::Profile;
use cranelift_sroa::{Callee, Callees, Options};
use std::collections::VecDeque;

/// Past so many instructions, the oldest functions are forgotten.
const CAPACITY: usize = 1 << 19;
/// What a function counts for beside its instructions, so that tiny ones are bounded too.
const OVERHEAD: usize = 8;

pub struct Entry {
    pub signature: Signature,
    pub profile: Profile,
    pub size: u32,
    /// Or why it is never inlined.
    pub body: Result<Box<Body>, CallDecision>,
}

impl Entry {
    pub fn new(func: &Function, isa: &dyn TargetIsa, profile: Profile, options: &Options) -> Self {
        let size = size(func);
        let body = if profile.returns_twice {
            Err(CallDecision::ReturnsTwice)
        } else if profile.overruns {
            Err(CallDecision::Unsupported)
        } else if size > LARGEST_BODY || bulk(func) > LARGEST_BULK {
            Err(CallDecision::TooCostly)
        } else {
            let body = Body::new(func, isa, options);
            body.map(Box::new).ok_or(CallDecision::Unsupported)
        };
        Self {
            signature: func.signature.clone(),
            profile,
            size,
            body,
        }
    }

    fn weight(&self) -> usize {
        let bulk = self.body.as_ref().map_or(0, |body| body.bulk as usize);
        OVERHEAD + self.signature.params.len() / OPERANDS_PER_INST + bulk
    }
}

#[derive(Default)]
pub struct Library {
    entries: FxHashMap<UserFuncName, Entry>,
    oldest_first: VecDeque<UserFuncName>,
    weight: usize,
    /// Functions that are being worked on, or wait for one that is.
    pub unfinished: FxHashSet<UserFuncName>,
}

impl Library {
    pub fn insert(&mut self, name: UserFuncName, entry: Entry) {
        self.weight += entry.weight();
        self.oldest_first.push_back(name.clone());
        self.weight -= self
            .entries
            .insert(name, entry)
            .map_or(0, |old| old.weight());
        while self.weight > CAPACITY
            && let Some(oldest) = self.oldest_first.pop_front()
        {
            self.weight -= self.entries.remove(&oldest).map_or(0, |old| old.weight());
        }
    }

    /// The function that a call will run, or why that cannot be relied on. `None` if it is unknown.
    pub fn resolve(
        &self,
        func: &Function,
        callee: FuncRef,
    ) -> Option<Result<&Entry, CallDecision>> {
        let (data, name) = (&func.dfg.ext_funcs[callee], callee_name(func, callee)?);
        let Some(entry) = self.entries.get(&name) else {
            let reason = if data.colocated {
                CallDecision::Recursive
            } else {
                CallDecision::Replaceable
            };
            return self.unfinished.contains(&name).then_some(Err(reason));
        };
        Some(if !data.colocated || data.patchable {
            Err(CallDecision::Replaceable)
        } else if func.dfg.signatures[data.signature] != entry.signature {
            Err(CallDecision::Unsupported)
        } else {
            Ok(entry)
        })
    }
}

/// The embedder's facts, and those of the library.
#[derive(Clone, Copy)]
pub struct WithLibrary<'a> {
    pub embedder: &'a dyn Callees,
    pub library: &'a Library,
    /// Whether to tell the library's summaries, or only which functions it has.
    pub summaries: bool,
}

impl Callees for WithLibrary<'_> {
    fn describe(&self, func: &Function, callee: FuncRef) -> Callee<'_> {
        let mut known = self.embedder.describe(func, callee);
        if let Some(entry) = self.library.resolve(func, callee) {
            known.defined = true;
            let entry = entry.ok().filter(|_| self.summaries);
            known.summary = known.summary.or(entry.map(|entry| &entry.profile.summary));
        }
        known
    }
}
