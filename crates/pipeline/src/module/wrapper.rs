//! The wrapper, and all that its two modes share.

use super::dump::Dump;
use super::symbols::is_libcall;
use super::symbols::{function_name, symbol};
use crate::calls::declared::Declared;
use crate::calls::declared::DeclaredCallees;
use crate::calls::library::Library;
use crate::calls::promises::{Promise, Promised, Promises};
use crate::driver::function::{Outcome, rank_imports};
use crate::driver::pipeline::Pipeline;
use crate::module_file::ModuleFile;
use cranelift_codegen::ir::{Function, Signature, UserFuncName};
use cranelift_codegen::{Context, FxHashSet};
use cranelift_module::{FuncId, Linkage, Module, ModuleError, ModuleResult};
use cranelift_sroa::calls::{returns_twice, uses_float_environment};
use cranelift_sroa::settings::{Settings, VARIABLE};
use cranelift_sroa::{InlineHint, Stats, Summary, text};
use std::ops::Deref;
use std::{env, io};

/// Wraps any [`Module`], and runs a [`Pipeline`] on each function that is defined through it.
///
/// [`SroaModule::new`] compiles each definition at once, as the wrapped module would. With
/// [`Pipeline::inline`], it may inline those that came before it. A
/// [`WholeModule`](crate::WholeModule) holds definitions and compiles them together, in any order.
///
/// Everything else is the wrapped module's. Its own methods, such as
/// `JITModule::finalize_definitions`, are reached by dereferencing, and those that consume it,
/// such as `ObjectModule::finish`, through `into_inner`.
///
/// The wrapper tells the pass the names of callees, and the contents of read-only data.
///
/// ```
/// use cranelift_codegen::settings::{self, Flags};
/// use cranelift_module::default_libcall_names;
/// use cranelift_object::{ObjectBuilder, ObjectModule};
/// use cranelift_sroa_pipeline::SroaModule;
///
/// let isa = cranelift_native::builder()?.finish(Flags::new(settings::builder()))?;
/// let builder = ObjectBuilder::new(isa, "example", default_libcall_names())?;
/// let module = SroaModule::new(ObjectModule::new(builder));
/// // Declare and define as with any module, then:
/// let object: Vec<u8> = module.into_inner().finish().emit()?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct SroaModule<M, When = OneByOne> {
    pub(super) inner: M,
    pub(super) pipeline: Pipeline,
    pub(super) known: Known,
    pub(super) mode: When,
    /// What words have set, beside what the pipeline holds.
    settings: Settings,
    dump: Option<Dump>,
    stats: Stats,
}

/// The mode of a [`SroaModule`] that compiles each definition at once.
pub struct OneByOne {
    pub(super) library: Library,
    pub(super) last_outcome: Option<Outcome>,
    /// The wrapped module has been borrowed mutably.
    pub(super) was_lent: bool,
}

/// When a wrapper compiles.
pub trait Mode: Sized {
    /// `compile` has the wrapped module define the function.
    fn define<M: Module>(
        module: &mut SroaModule<M, Self>,
        id: FuncId,
        ctx: &mut Context,
        compile: impl FnMut(&mut M, &mut Context) -> ModuleResult<()>,
    ) -> ModuleResult<()>;

    /// The finished functions that later ones may inline.
    fn library<M>(module: &mut SroaModule<M, Self>) -> &mut Library;

    /// Fails if one of these functions can no longer be used.
    fn may_refer_to<M: Module>(
        _: &SroaModule<M, Self>,
        _: impl Iterator<Item = FuncId>,
    ) -> ModuleResult<()> {
        Ok(())
    }
}

/// What has passed through the wrapper.
#[derive(Default)]
pub(super) struct Known {
    pub promises: Promises,
    /// The functions that may return twice, by their names or by promise.
    pub returns_twice: FxHashSet<FuncId>,
    /// The functions that have been given a definition, held or not.
    pub defined: FxHashSet<FuncId>,
    /// The functions that data refers to, or code that is already compiled, or that either may have
    /// before the module was wrapped.
    pub referred_to: FxHashSet<FuncId>,
    /// The functions that were only imports when some function came to refer to them.
    pub were_imports: FxHashSet<FuncId>,
    /// The functions and data that have been defined since the module was last linked.
    pub unlinked: Vec<UserFuncName>,
}

impl Known {
    /// What callers may know. A function that returns twice counts as the target of a pointer if
    /// `is_exposed` says so.
    pub fn callees<'a>(
        &'a self,
        declared: DeclaredCallees<'a>,
        is_exposed: impl Fn(FuncId) -> bool,
    ) -> Promised<'a, DeclaredCallees<'a>> {
        let declarations = declared.declarations;
        let mut callees = Promised::new(&self.promises, declared);
        for &id in self.returns_twice.iter().filter(|&&id| is_exposed(id)) {
            callees.expose(Some(&declarations.get_function_decl(id).signature));
        }
        callees
    }
}

/// The callees that a declaration is about.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum CallTarget {
    /// A function of the module, called directly or through `func_addr`.
    Function(FuncId),
    /// The target of a `call_indirect` whose operand is this constant.
    Address(u64),
    /// The target of every `call_indirect` with this signature, unless it is one of the above.
    Signature(Signature),
}

impl From<FuncId> for CallTarget {
    fn from(id: FuncId) -> Self {
        Self::Function(id)
    }
}

impl From<*const u8> for CallTarget {
    fn from(address: *const u8) -> Self {
        Self::Address(address.addr() as u64)
    }
}

impl From<Signature> for CallTarget {
    fn from(signature: Signature) -> Self {
        Self::Signature(signature)
    }
}

impl<M: Module, When> SroaModule<M, When> {
    pub(super) fn wrap(inner: M, pipeline: Pipeline, mode: When) -> Self {
        let mut module = Self {
            inner,
            pipeline,
            known: Known::default(),
            mode,
            settings: Settings::default(),
            dump: None,
            stats: Stats::default(),
        };
        let declared = module.inner.declarations().get_functions();
        (module.known.referred_to).extend(declared.map(|(id, _)| id));
        module.note_all_declarations();
        module
    }

    /// Applies the words of the environment variable `CRANELIFT_SROA`, if it is set, as
    /// [`SroaModule::configure`] does.
    pub fn with_environment(mut self) -> io::Result<Self> {
        if let Some(words) = env::var_os(VARIABLE) {
            self.configure(&words.to_string_lossy())
                .map_err(|error| io::Error::new(error.kind(), format!("{VARIABLE}: {error}")))?;
        }
        Ok(self)
    }

    /// Applies [words](cranelift_sroa::settings) such as `"max-slot-size=64 remarks"` on top of the
    /// pipeline's settings. It fails on a word that is no setting, or if a dump cannot be created.
    pub fn configure(&mut self, words: &str) -> io::Result<()> {
        let mut settings = self.settings.clone();
        settings.options = self.pipeline.options.clone();
        settings.enabled = Some(self.pipeline.sroa);
        (settings.inline, settings.no_fallback) = (self.pipeline.inline, !self.pipeline.fall_back);
        (settings.read(words))
            .map_err(|error| io::Error::new(io::ErrorKind::InvalidInput, error))?;
        if let Some(path) = settings.dump.take() {
            let dump = Dump::create(path.as_ref(), &self.inner)
                .map_err(|error| io::Error::new(error.kind(), format!("{path}: {error}")))?;
            self.dump = Some(dump);
        }
        self.pipeline.configure(&settings);
        self.settings = settings;
        self.note_all_declarations();
        Ok(())
    }

    /// The pipeline, to change its settings for what is compiled from now on.
    pub fn pipeline_mut(&mut self) -> &mut Pipeline {
        &mut self.pipeline
    }

    /// Promises what `target` does with its pointer parameters, so that slots which are lent to it
    /// can stay in registers in what is compiled from now on.
    ///
    /// Nothing checks the promise, and a false one gives wrong code.
    pub fn declare_summary(&mut self, target: impl Into<CallTarget>, summary: Summary) {
        self.promise(target.into()).summary = Some(summary);
    }

    /// Promises that `target` never calls a function of this module. The inliner spares the frame
    /// of a function that may recur, and any call that it cannot follow may.
    pub fn declare_leaf(&mut self, target: impl Into<CallTarget>) {
        self.promise(target.into()).is_leaf = true;
    }

    /// Says that `target` may return twice, as `setjmp` does, so that its callers are left alone.
    ///
    /// A call through a pointer counts if it has the signature of such a function. An address has
    /// none, so then all of them count, until a signature is declared too.
    pub fn declare_returns_twice(&mut self, target: impl Into<CallTarget>) {
        let target = target.into();
        if let CallTarget::Function(id) = target {
            self.known.returns_twice.insert(id);
        }
        self.promise(target).returns_twice = true;
    }

    /// Has `func` always or never inlined. Say so before it is compiled.
    pub fn set_inline_hint(&mut self, func: FuncId, hint: InlineHint) {
        self.promise(func.into()).inline = hint;
    }

    /// The counts of all functions that have been compiled.
    pub fn stats(&self) -> &Stats {
        &self.stats
    }

    fn promise(&mut self, target: CallTarget) -> &mut Promise {
        let promises = &mut self.known.promises;
        match target {
            CallTarget::Function(id) => promises.functions.entry(function_name(id)).or_default(),
            CallTarget::Address(address) => promises.addresses.entry(address).or_default(),
            CallTarget::Signature(own) => promises.signatures.entry(own.to_string()).or_default(),
        }
    }

    fn note_all_declarations(&mut self) {
        let ids = Vec::from_iter(self.inner.declarations().get_functions().map(|(id, _)| id));
        for id in ids {
            self.note_declaration(id);
        }
    }

    pub(super) fn note_declaration(&mut self, id: FuncId) {
        let replaceable = &mut self.pipeline.module.replaceable;
        match self.inner.declarations().get_function_decl(id).linkage {
            Linkage::Preemptible => replaceable.insert(function_name(id)),
            _ => replaceable.remove(&function_name(id)),
        };
        let symbol = symbol(self.inner.declarations(), id);
        self.pipeline.definitions.changes_float_environment |=
            uses_float_environment(symbol.as_bytes());
        if returns_twice(symbol.as_bytes()) || self.pipeline.options.returns_twice.contains(&symbol)
        {
            self.declare_returns_twice(id);
        }
    }

    /// Tells the pipeline what has been said of the function `id`, which it will know as `name`.
    pub(super) fn introduce(&mut self, id: FuncId, name: &UserFuncName) {
        let promise = self.known.promises.functions.get(&function_name(id));
        let symbol = symbol(self.inner.declarations(), id);
        (self.pipeline).configure_function(name, &symbol, &self.settings, promise);
    }

    /// Counts a function that has been compiled, and prints what words have asked for.
    pub(super) fn conclude(&mut self, id: FuncId, outcome: &Outcome) {
        self.stats += &outcome.report.stats;
        let declarations = self.inner.declarations();
        let name = || symbol(declarations, id);
        if self.settings.options.print_after != Default::default() {
            eprint!("{}", text::listings(&outcome.report));
        }
        if !self.settings.print_remarks {
            return;
        }
        let calls = outcome.calls.iter().map(|call| {
            let callee = Declared(declarations).func_id(&call.callee);
            let callee = callee.map_or(call.callee.to_string(), |id| symbol(declarations, id));
            format!("call {callee}: {}", call.decision)
        });
        let fallback = outcome
            .fallback
            .iter()
            .map(|cause| format!("fell back: {cause}"));
        let dropped = outcome.is_dropped.then(|| "dropped".to_owned());
        let lines = text::remarks(&outcome.report)
            .chain(calls)
            .chain(fallback)
            .chain(dropped);
        eprint!(
            "{}",
            String::from_iter(lines.map(|line| format!("{}: {line}\n", name())))
        );
    }

    /// Prints the imports whose bodies may free the most slots, if words have asked for remarks.
    pub(super) fn tell_imports<'a>(&self, outcomes: impl Iterator<Item = &'a Outcome>) {
        const MOST: usize = 10;
        if !self.settings.print_remarks {
            return;
        }
        let declarations = self.inner.declarations();
        for (name, slots) in rank_imports(outcomes).into_iter().take(MOST) {
            if let Some(id) = Declared(declarations).func_id(name) {
                let name = symbol(declarations, id);
                eprintln!("{name}: import: slots that its body may free: {slots}");
            }
        }
    }

    /// The error that the wrapped module would give for any definition of `id`.
    pub(super) fn refusal(&self, id: FuncId) -> ModuleResult<()> {
        let declaration = self.inner.declarations().get_function_decl(id);
        let name = || declaration.linkage_name(id).into_owned();
        if !declaration.linkage.is_definable() {
            Err(ModuleError::InvalidImportDefinition(name()))
        } else if self.known.defined.contains(&id) {
            Err(ModuleError::DuplicateDefinition(name()))
        } else {
            Ok(())
        }
    }

    pub(super) fn dump_function(&mut self, id: FuncId, func: &Function) {
        if let Some(dump) = &mut self.dump {
            dump.write_function(self.inner.declarations(), id, func);
        }
    }

    /// Whether only the functions that are compiled with `id` can call it, by its linkage.
    pub(super) fn is_local(&self, id: FuncId) -> bool {
        let declaration = self.inner.declarations().get_function_decl(id);
        declaration.linkage == Linkage::Local
            && !declaration.name.as_deref().is_some_and(is_libcall)
            && !self.known.referred_to.contains(&id)
    }

    /// Brings the dump's `--module` file up to date.
    pub(super) fn dump_facts(&self, is_local: impl Fn(FuncId) -> bool) {
        if let Some(dump) = &self.dump {
            let mut file = ModuleFile {
                facts: self.pipeline.module.clone(),
                promises: self.known.promises.clone(),
            };
            let exports = dump.functions.iter().filter(|&&id| !is_local(id));
            file.facts.exports = Some(exports.map(|&id| function_name(id)).collect());
            dump.write_facts(self.inner.declarations(), &file);
        }
    }
}

impl<M, When: Mode> SroaModule<M, When> {
    /// Notes that the wrapped module may now bind its imports, and put what follows far away.
    pub(super) fn note_linking(&mut self) {
        (self.pipeline.module.distant).extend(self.known.unlinked.drain(..));
        When::library(self).note_linking();
    }
}

impl<M, When> Deref for SroaModule<M, When> {
    type Target = M;

    fn deref(&self) -> &M {
        &self.inner
    }
}
