//! The pipeline: its settings, and one function at a time.

use super::function::{Job, Outcome, Worker};
use super::own_options::OwnOptions;
use crate::calls::definitions::Definitions;
use crate::calls::facts::ModuleFacts;
use crate::calls::library::{Entry, Library};
use crate::calls::promises::Promise;
use cranelift_codegen::FxHashMap;
use cranelift_codegen::ir::{Function, StackSlot, UserFuncName};
use cranelift_codegen::isa::TargetIsa;
use cranelift_sroa::settings::Settings;
use cranelift_sroa::{Callees, InlineHint, Options};

/// How many instructions of earlier definitions are remembered. The oldest are forgotten.
pub(super) const LIBRARY_CAPACITY: usize = 1 << 19;

/// Our passes, in front of Cranelift's. Reuse one for many functions.
pub struct Pipeline {
    /// Whether SROA runs. Without it, the pipeline is stock Cranelift.
    pub sroa: bool,
    /// Whether calls are inlined and summarised where the callee's body is known: in
    /// [`Pipeline::prepare_batch`], [`Pipeline::prepare_module`] and a [`SroaModule`](crate::SroaModule).
    pub inline: bool,
    /// The settings of SROA. The two limits count down over the functions that pass through.
    pub options: Options,
    /// Whether [`Report::times`](cranelift_sroa::Report::times) is filled.
    pub time_passes: bool,
    /// Whether inlined code gets source locations and value labels of its own, which
    /// [`Outcome::inlining`] explains. Otherwise it keeps the callee's locations, and loses its labels.
    pub track_inlining: bool,
    /// The functions that are always or never inlined, by `Function::name`.
    pub inline_hints: FxHashMap<UserFuncName, InlineHint>,
    /// The slots that are pinned in one function, by `Function::name`.
    pub pins: FxHashMap<UserFuncName, Vec<StackSlot>>,
    /// Whether a function is compiled from its input if Cranelift fails or panics on our output.
    /// That is logged, and told in [`Outcome::fallback`].
    pub fall_back: bool,
    /// Whether a whole module is worked on by the threads of the current `rayon` pool. Without it, all
    /// is done on the calling thread, and no pool is started.
    pub parallel: bool,
    /// What is known of the module that the functions are in.
    pub module: ModuleFacts,
    /// What the options said of each held function when it was defined.
    pub(crate) as_defined: FxHashMap<UserFuncName, OwnOptions>,
    /// What earlier batches have finished, if later ones are to know it.
    pub(crate) earlier: Option<Library>,
    /// No later batch will look at what this one leaves there.
    pub(crate) is_last_batch: bool,
    pub(crate) definitions: Definitions,
    pub(super) worker: Worker,
}

impl Default for Pipeline {
    fn default() -> Self {
        Self {
            sroa: true,
            inline: false,
            options: Options::default(),
            time_passes: false,
            track_inlining: false,
            inline_hints: FxHashMap::default(),
            pins: FxHashMap::default(),
            fall_back: true,
            parallel: true,
            module: ModuleFacts::default(),
            as_defined: FxHashMap::default(),
            earlier: None,
            is_last_batch: false,
            definitions: Definitions::default(),
            worker: Worker::default(),
        }
    }
}

impl Pipeline {
    /// SROA with default options, then Cranelift.
    pub fn new() -> Self {
        Self::default()
    }

    /// Cranelift alone, for comparison.
    pub fn stock() -> Self {
        Self {
            sroa: false,
            ..Self::default()
        }
    }

    /// Takes over the settings that hold for every function.
    pub fn configure(&mut self, settings: &Settings) {
        self.sroa = settings.enabled.unwrap_or(self.sroa);
        (self.inline, self.fall_back) = (settings.inline, !settings.no_fallback);
        self.options.clone_from(&settings.options);
    }

    /// Takes over what `settings` say of `symbol`, and else what `promise` says, for the function
    /// whose `Function::name` is `name`.
    pub fn configure_function(
        &mut self,
        name: &UserFuncName,
        symbol: &str,
        settings: &Settings,
        promise: Option<&Promise>,
    ) {
        let mut hints = [settings.inline_hint(symbol)]
            .into_iter()
            .chain(promise.map(|it| it.inline));
        if let Some(hint) = hints.find(|&hint| hint != InlineHint::Auto) {
            self.inline_hints.insert(name.clone(), hint);
        }
        for slot in settings.pinned(symbol) {
            self.pins.entry(name.clone()).or_default().push(slot);
        }
    }

    /// Handing work to a pool of one thread only takes time.
    pub(crate) fn uses_threads(&self) -> bool {
        self.parallel && rayon::current_num_threads() > 1
    }

    /// Runs the passes that come before Cranelift's on `func`, which must verify.
    pub(super) fn prepare(
        &mut self,
        func: &mut Function,
        isa: &dyn TargetIsa,
        callees: &dyn Callees,
    ) -> Outcome {
        let mut outcome = Outcome::default();
        let mut job = self.job(func, &mut outcome);
        self.run(&mut job, isa, callees, None);
        outcome
    }

    /// As [`Pipeline::prepare`], for one of many functions that are defined one by one. Gives what
    /// the library is to hold of it once the definition has succeeded.
    pub(crate) fn prepare_definition(
        &mut self,
        name: &UserFuncName,
        func: &mut Function,
        isa: &dyn TargetIsa,
        callees: &dyn Callees,
        library: &mut Library,
    ) -> (Outcome, Option<Box<Entry>>) {
        let mut outcome = Outcome::default();
        self.definitions.learn(&[func], callees);
        let mut job = self.job(func, &mut outcome);
        library.shrink_to(LIBRARY_CAPACITY);
        library.unfinished.insert(name.clone());
        self.run(&mut job, isa, callees, self.inline.then_some(library));
        library.unfinished.remove(name);
        let entry = job.entry;
        (outcome, entry)
    }

    pub(super) fn job<'a>(&mut self, func: &'a mut Function, outcome: &'a mut Outcome) -> Job<'a> {
        let mut options = self.options.clone();
        if let Some(own) = self.as_defined.get(&func.name) {
            own.restore(&mut options);
        }
        options.changes_float_environment |= self.definitions.changes_float_environment;
        (options.pinned).extend(self.pins.get(&func.name).into_iter().flatten());
        if let Some(&hint) = self.inline_hints.get(&func.name) {
            options.inline_hint = hint;
        }
        if let Some(limit) = &mut self.options.slot_limit {
            *limit = limit.saturating_sub(func.sized_stack_slots.len() as u32);
        }
        let is_inline_only = self.module.inline_only.contains(&func.name);
        Job {
            func,
            is_inline_only,
            track_inlining: self.track_inlining,
            options,
            time_passes: self.time_passes,
            outcome,
            may_be_dropped: false,
            rest: None,
            entry: None,
            only_caller: None,
            calls: None,
        }
    }

    /// Does a job on this thread, with the changes that are left.
    pub(super) fn run(
        &mut self,
        job: &mut Job,
        isa: &dyn TargetIsa,
        callees: &dyn Callees,
        library: Option<&Library>,
    ) {
        if !self.sroa {
            return;
        }
        job.options.change_limit = self.options.change_limit;
        let counted = job.outcome.report.changes.len();
        job.run(
            &mut self.worker,
            isa,
            &self.definitions.with(callees),
            &self.module,
            library,
        );
        if let Some(limit) = &mut self.options.change_limit {
            *limit -= (job.outcome.report.changes.len() - counted) as u64;
        }
    }
}
