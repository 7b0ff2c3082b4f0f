//! The finished functions that later ones may inline or lend slots to.

use super::facts::ModuleFacts;
use super::inline::body::Body;
use super::inline::decision::CallDecision;
use super::inline::size::{LARGEST_BODY, LARGEST_BULK, OPERANDS_PER_INST, Size};
use super::names::declared_names;
use super::names::{callee_name, direct_callee, full_name};
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{ArgumentExtension, ExtFuncData, ExternalName};
use cranelift_codegen::ir::{
    FuncRef, Function, GlobalValue, GlobalValueData, Signature, UserFuncName,
};
use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::{FxHashMap, FxHashSet};
use cranelift_sroa::calls::narrow_stack_arguments;
use cranelift_sroa::calls::{CallSite, CallSites, Profile};
use cranelift_sroa::{Callee, Callees, Effects, InlineHint, Options};
use std::cell::{LazyCell, RefCell};
use std::collections::VecDeque;

/// What a function counts for beside its instructions, so that tiny ones are bounded too.
const OVERHEAD: usize = 8;

pub struct Entry {
    pub signature: Signature,
    pub profile: Profile,
    pub size: u32,
    /// It gets code of its own even if all calls of it are inlined.
    pub is_emitted: bool,
    /// It may come to call a function that we do not know, or that is not finished.
    pub calls_out: bool,
    /// The function that has its one call, if nothing else can reach it.
    pub only_caller: Option<UserFuncName>,
    /// How many functions the library had taken in before it.
    serial: u64,
    /// Or why it is never inlined.
    pub body: Result<Box<Body>, CallDecision>,
}

impl Entry {
    /// Its body, if it has one, is yet to be given its function.
    pub fn new(
        func: &Function,
        isa: &dyn TargetIsa,
        mut profile: Profile,
        calls_out: bool,
        is_emitted: bool,
        only_caller: Option<UserFuncName>,
        options: &Options,
    ) -> Self {
        let size = Size::of(func, &profile.blocks);
        let scale = if options.inline_hint == InlineHint::Always {
            32
        } else if only_caller.is_some() {
            2
        } else {
            1
        };
        let body = if options.inline_hint == InlineHint::Never {
            Err(CallDecision::Never)
        } else if profile.returns_twice {
            Err(CallDecision::ReturnsTwice)
        } else if profile.stays_a_call {
            Err(CallDecision::Unsupported)
        } else if size.hot <= scale * LARGEST_BODY && size.bulk <= scale * LARGEST_BULK {
            let body = Body::new(func, &mut profile, &size, isa, options);
            body.map(Box::new).ok_or(CallDecision::Unsupported)
        } else {
            Err(CallDecision::TooCostly)
        };
        Self {
            signature: func.signature.clone(),
            profile,
            size: size.hot,
            is_emitted,
            calls_out,
            only_caller,
            serial: 0,
            body,
        }
    }

    fn weight(&self) -> usize {
        let held = |body: &Body| {
            body.func
                .dfg
                .num_values()
                .max(body.func.dfg.num_insts())
                .max(body.bulk as usize)
        };
        let bulk = self.body.as_deref().map_or(0, held);
        OVERHEAD + self.signature.params.len() / OPERANDS_PER_INST + bulk
    }
}

#[derive(Default)]
pub struct Library {
    entries: FxHashMap<UserFuncName, Box<Entry>>,
    oldest_first: VecDeque<UserFuncName>,
    weight: usize,
    taken_in: u64,
    /// What has been defined since the first linking, each with `taken_in` at the last before that.
    rebound: FxHashMap<UserFuncName, u64>,
    linked: u64,
    /// A copy is compiled before it is known which imports will be defined, so each may be.
    pub expects_rebinding: bool,
    /// Functions that are being worked on, or wait for one that is.
    pub unfinished: FxHashSet<UserFuncName>,
}

impl Library {
    pub fn insert(&mut self, name: UserFuncName, mut entry: Box<Entry>) {
        entry.serial = self.taken_in;
        self.taken_in += 1;
        self.weight += entry.weight();
        self.oldest_first.push_back(name.clone());
        self.weight -= self
            .entries
            .insert(name, entry)
            .map_or(0, |old| old.weight());
    }

    /// Notes that the functions so far may have been linked, and so are bound to what their imports
    /// are now.
    pub fn note_linking(&mut self) {
        self.linked = self.taken_in;
    }

    /// Notes that `name` is being defined. What was linked before has found another, or none.
    pub fn rebind(&mut self, name: UserFuncName) {
        if self.linked > 0 {
            self.rebound.insert(name, self.linked);
        }
    }

    /// `body`, unless a copy of it would be linked to something else than its function was.
    pub fn still_binds<'a>(&self, entry: &Entry, body: &'a Body) -> Result<&'a Body, CallDecision> {
        let is_rebound = |name| {
            let linked = full_name(&body.func, name).and_then(|name| self.rebound.get(&name));
            linked.is_some_and(|&linked| entry.serial < linked)
        };
        let names_import = || {
            let is_far = |data: &GlobalValueData| {
                matches!(
                    data,
                    GlobalValueData::Symbol {
                        colocated: false,
                        ..
                    }
                )
            };
            let is_import = |data: &ExtFuncData| {
                !data.colocated && !matches!(data.name, ExternalName::LibCall(_))
            };
            body.func.global_values.values().any(is_far)
                || body.func.dfg.ext_funcs.values().any(is_import)
        };
        let may_differ = entry.serial < self.linked
            && (self.expects_rebinding && names_import()
                || declared_names(&body.func).any(is_rebound));
        match may_differ {
            true => Err(CallDecision::Replaceable),
            false => Ok(body),
        }
    }

    /// Forgets the oldest functions, until at most so many instructions are left.
    pub fn shrink_to(&mut self, capacity: usize) {
        while self.weight > capacity
            && let Some(oldest) = self.oldest_first.pop_front()
        {
            self.weight -= self.entries.remove(&oldest).map_or(0, |old| old.weight());
        }
    }

    /// The function that has moved into the body of `name`.
    pub fn function(&self, name: &UserFuncName) -> Option<&Function> {
        Some(&self.entries.get(name)?.body.as_ref().ok()?.func)
    }

    /// Gives that back. It can then no longer be inlined.
    pub fn take_function(&mut self, name: &UserFuncName) -> Option<Function> {
        let body = &mut self.entries.get_mut(name)?.body;
        Some(
            std::mem::replace(body, Err(CallDecision::Unsupported))
                .ok()?
                .func,
        )
    }

    /// The signature of a finished function.
    pub fn signature(&self, name: &UserFuncName) -> Option<&Signature> {
        Some(&self.entries.get(name)?.signature)
    }

    /// The function that a call will run, or why that cannot be relied on. `None` if it is unknown.
    fn resolve(&self, func: &Function, callee: FuncRef, facts: &ModuleFacts) -> Resolved<'_> {
        let (data, name) = (&func.dfg.ext_funcs[callee], callee_name(func, callee)?);
        let is_bound =
            data.colocated || facts.bound.contains(&name) || facts.inline_only.contains(&name);
        let Some(entry) = self.entries.get(&name) else {
            let reason = if is_bound {
                CallDecision::Recursive
            } else {
                CallDecision::Replaceable
            };
            return self.unfinished.contains(&name).then_some(Err(reason));
        };
        Some(if !is_bound || data.patchable {
            Err(CallDecision::Replaceable)
        } else if !calls_as(&func.dfg.signatures[data.signature], &entry.signature) {
            Err(CallDecision::Unsupported)
        } else {
            Ok(entry)
        })
    }
}

type Resolved<'a> = Option<Result<&'a Entry, CallDecision>>;

/// The embedder's facts, and those of the library, as one function sees them.
pub struct WithLibrary<'a> {
    embedder: &'a dyn Callees,
    pub library: &'a Library,
    pub facts: &'a ModuleFacts,
    resolved: RefCell<SecondaryMap<FuncRef, Option<Resolved<'a>>>>,
}

impl<'a> WithLibrary<'a> {
    pub fn new(embedder: &'a dyn Callees, library: &'a Library, facts: &'a ModuleFacts) -> Self {
        let resolved = RefCell::default();
        Self {
            embedder,
            library,
            facts,
            resolved,
        }
    }

    /// See [`Library::resolve`]. Each name is looked up once.
    pub fn resolve(&self, func: &Function, callee: FuncRef) -> Resolved<'a> {
        *self.resolved.borrow_mut()[callee]
            .get_or_insert_with(|| self.library.resolve(func, callee, self.facts))
    }

    /// Adds the accesses of the callees to which `func` passes its parameters on. Once `func` is inlined,
    /// those calls get a slot and are likely to be inlined too.
    pub fn count_accesses_of_callees(&self, func: &Function, profile: &mut Profile) {
        for (param, call, operand) in std::mem::take(&mut profile.passed_on) {
            if let Some(Some(Ok(entry))) =
                direct_callee(func, call).map(|it| self.resolve(func, it))
                && entry.body.is_ok()
            {
                let own = &mut profile.promotable_accesses[param];
                *own =
                    (*own + entry.profile.promotable_accesses[operand]).min(LARGEST_BODY.max(*own));
            }
        }
    }

    /// Whether `func` makes a call that we cannot follow to its end, and so may recur.
    ///
    /// In a function that returns, a call before a trap reports a failure, unless it is of a pointer or
    /// is known to lead back. Elsewhere it may be the next step of a state machine.
    pub fn calls_out(&self, func: &Function, sites: &CallSites) -> bool {
        let returns = LazyCell::new(|| {
            let mut exits = func
                .layout
                .blocks()
                .filter_map(|it| func.layout.last_inst(it));
            exits.any(|it| func.dfg.insts[it].opcode().is_return())
        });
        let is_open = |site: &CallSite| match direct_callee(func, site.inst)
            .map(|callee| self.resolve(func, callee))
        {
            Some(Some(Ok(entry))) if !entry.calls_out => false,
            None | Some(Some(Err(CallDecision::Recursive))) => true,
            _ => !(site.is_last && *returns),
        };
        sites
            .calls
            .iter()
            .any(|site| site.may_call_back && is_open(site))
    }
}

impl Callees for WithLibrary<'_> {
    fn describe(&self, func: &Function, callee: FuncRef) -> Callee<'_> {
        let mut known = self.embedder.describe(func, callee);
        if let Some(entry) = self.resolve(func, callee) {
            known.defined = true;
            let entry = entry.ok();
            known.summary = known.summary.or(entry.map(|entry| &entry.profile.summary));
        }
        known
    }

    fn effects(&self, func: &Function, callee: FuncRef) -> Effects {
        let Some(Ok(entry)) = self.resolve(func, callee) else {
            return self.embedder.effects(func, callee);
        };
        let mut effects = match self.embedder.describe(func, callee).summary {
            Some(_) => self.embedder.effects(func, callee),
            None => entry.profile.effects,
        };
        effects.has_fence |= entry.profile.effects.has_fence;
        effects
    }

    fn is_constant(&self, func: &Function, symbol: GlobalValue) -> bool {
        let is_known = |name| self.facts.constants.contains_key(&name);
        matches!(&func.global_values[symbol], GlobalValueData::Symbol { name, tls: false, .. } if full_name(func, name).is_some_and(is_known))
            || self.embedder.is_constant(func, symbol)
    }

    fn describe_indirect(&self, address: Option<u64>, signature: &Signature) -> Callee<'_> {
        self.embedder.describe_indirect(address, signature)
    }
}

/// Whether a `call` has the signature of its `callee`, but for what `widen-arguments` has done to it.
fn calls_as(call: &Signature, callee: &Signature) -> bool {
    call == callee
        || call.params.len() == callee.params.len() && {
            let mut widened = callee.clone();
            narrow_stack_arguments(&mut widened)
                .for_each(|param| param.extension = ArgumentExtension::Uext);
            *call == widened
        }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_oldest_functions_are_forgotten() {
        let name = |index| UserFuncName::user(0, index);
        let mut library = Library::default();
        for index in 0..10 {
            let entry = Entry {
                signature: Function::new().signature.clone(),
                profile: Profile::default(),
                size: 0,
                is_emitted: true,
                calls_out: false,
                only_caller: None,
                serial: 0,
                body: Err(CallDecision::Unsupported),
            };
            library.insert(name(index), Box::new(entry));
        }
        library.shrink_to(4 * OVERHEAD);
        let kept = (0..10).filter(|&index| library.entries.contains_key(&name(index)));
        assert_eq!(Vec::from_iter(kept), [6, 7, 8, 9]);
    }
}
