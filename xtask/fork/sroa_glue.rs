//! What joins the module `sroa` to the rest of the fork. `cargo xtask fork` copies this file in.

use crate::ir::{ExternalName, FuncRef, Function, UserExternalName};
use crate::isa::TargetIsa;
use crate::machinst::CompiledCodeStencil;
use crate::settings::OptLevel;
use crate::sroa::settings::VARIABLE;
use crate::sroa::{Callee, Callees, Report};
use crate::{CodegenError, CodegenResult, Context, timing};
use alloc::collections::BTreeMap;
use alloc::string::String;
use cranelift_control::ControlPlane;

/// What a `Module` knows of the names in one function.
#[derive(Clone, Default, PartialEq)]
#[cfg_attr(
    feature = "enable-serde",
    derive(serde_derive::Serialize, serde_derive::Deserialize)
)]
pub(crate) struct Symbols {
    /// The function itself.
    pub own: Option<UserExternalName>,
    /// By namespace and index: the symbol, and whether the module defines it.
    entries: BTreeMap<(u32, u32), (String, bool)>,
}

impl Symbols {
    pub fn get(&self, name: &UserExternalName) -> Option<&str> {
        Some(&self.entries.get(&(name.namespace, name.index))?.0)
    }
}

impl Callees for Symbols {
    fn describe(&self, func: &Function, callee: FuncRef) -> Callee<'_> {
        let mut known = Callee::default();
        if let ExternalName::User(name) = func.dfg.ext_funcs[callee].name
            && let Some(name) = func.params.user_named_funcs().get(name)
            && let Some((symbol, defined)) = self.entries.get(&(name.namespace, name.index))
        {
            (known.name, known.defined) = (Some(symbol.as_str()), *defined);
            known.may_be_defined = true;
        }
        known
    }
}

impl Function {
    /// Tells the pass the symbol behind `name`, and whether the module defines it.
    ///
    /// The fork of `cranelift-module` does so for all that the function refers to.
    pub fn name_symbol(&mut self, name: &UserExternalName, symbol: &str, defined: bool) {
        let entries = &mut self.params.symbols.entries;
        let entry = entries.entry((name.namespace, name.index)).or_default();
        entry.0.replace_range(.., symbol);
        entry.1 = defined;
    }

    /// Tells the pass which name this function has in its module, for remarks and dumps.
    pub fn name_self(&mut self, name: UserExternalName) {
        self.params.symbols.own = Some(name);
    }
}

/// Which try at compiling a function is under way.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Attempt {
    #[default]
    None,
    WithThePass,
    Without,
}

impl Context {
    /// Calls [`Context::compile_stencil`], and again on the input if that fails. Gives `None`
    /// inside those calls, and where the pass has nothing to do.
    pub(crate) fn compile_with_fallback(
        &mut self,
        isa: &dyn TargetIsa,
        ctrl_plane: &mut ControlPlane,
    ) -> Option<CodegenResult<CompiledCodeStencil>> {
        if self.sroa_attempt != Attempt::None
            || self.func.sized_stack_slots.is_empty()
            || !self.falls_back(isa)
        {
            return None;
        }
        let input = self.func.clone();
        self.sroa_attempt = Attempt::WithThePass;
        let mut compile = || match self.compile_stencil(isa, ctrl_plane) {
            // A dump that cannot be written is no fault of the output.
            Err(CodegenError::Unsupported(text)) if text.starts_with(VARIABLE) => {
                Some(Err(CodegenError::Unsupported(text)))
            }
            result => result.ok().map(Ok),
        };
        #[cfg(feature = "std")]
        let code =
            std::panic::catch_unwind(core::panic::AssertUnwindSafe(&mut compile)).unwrap_or(None);
        #[cfg(not(feature = "std"))]
        let code = compile();

        let result = code.unwrap_or_else(|| {
            log::warn!(
                "{} is compiled without scalar replacement of aggregates",
                input.name
            );
            // A panic may have spoiled any working memory.
            let mut fresh = Self::for_function(input);
            fresh.sroa.options = self.sroa.options.clone();
            (fresh.want_disasm, fresh.sroa_attempt) = (self.want_disasm, Attempt::Without);
            self.sroa_attempt = Attempt::None;
            let result = fresh.compile_stencil(isa, ctrl_plane);
            *self = fresh;
            result
        });
        self.sroa_attempt = Attempt::None;
        Some(result)
    }

    fn falls_back(&self, isa: &dyn TargetIsa) -> bool {
        let optimizes = isa.flags().opt_level() != OptLevel::None;
        #[cfg(feature = "std")]
        if let Some(words) = crate::sroa_environment::words() {
            let settings = crate::sroa_environment::settings(words, &self.sroa.options, &self.func);
            return settings.is_ok_and(|it| {
                it.enabled.unwrap_or(optimizes) && !it.no_fallback && !it.options.verify_each
            });
        }
        optimizes && !self.sroa.options.verify_each
    }

    /// Perform scalar replacement of aggregates on the function.
    pub fn replace_aggregates(&mut self, isa: &dyn TargetIsa) -> CodegenResult<()> {
        self.run_sroa(isa).map(drop)
    }

    /// The first step of [`Context::optimize`].
    pub(crate) fn replace_aggregates_if_enabled(
        &mut self,
        isa: &dyn TargetIsa,
    ) -> CodegenResult<()> {
        if self.sroa_attempt == Attempt::Without {
            return Ok(());
        }
        let optimizes = isa.flags().opt_level() != OptLevel::None;
        #[cfg(feature = "std")]
        if let Some(words) = crate::sroa_environment::words() {
            use crate::sroa_environment::{conclude, dump, settings};
            let settings = settings(words, &self.sroa.options, &self.func)?;
            dump(&settings, &self.func, isa)?;
            if settings.enabled.unwrap_or(optimizes) {
                let own = core::mem::replace(&mut self.sroa.options, settings.options.clone());
                let report = self.run_sroa(isa);
                self.sroa.options = own;
                conclude(&settings, &self.func, &report?);
            }
            return Ok(());
        }
        if optimizes {
            self.replace_aggregates(isa)
        } else {
            Ok(())
        }
    }

    fn run_sroa(&mut self, isa: &dyn TargetIsa) -> CodegenResult<Report> {
        if self.func.sized_stack_slots.is_empty() {
            return Ok(Report::default());
        }
        let _tt = timing::sroa();
        self.verify_if(isa)?;
        let symbols = core::mem::take(&mut self.func.params.symbols);
        let mut report = self.sroa.run_with(&mut self.func, isa, &symbols);
        self.func.params.symbols = symbols;
        self.cfg.clear();
        self.domtree.clear();
        self.loop_analysis.clear();
        if let Some((_, errors)) = report.broken_by.take() {
            return Err(errors.into());
        }
        self.verify_if(isa)?;
        Ok(report)
    }

    /// Extends `key` with all that the pass goes by, apart from the stencil and the target.
    #[cfg(feature = "incremental-cache")]
    pub(crate) fn extend_cache_key(&self, key: [u8; 32]) -> [u8; 32] {
        use sha2::Digest as _;
        let symbols = &self.func.params.symbols;
        let describe = |callee| symbols.describe(&self.func, callee);
        let callees = alloc::vec::Vec::from_iter(self.func.dfg.ext_funcs.keys().map(describe));
        let inputs = (include_str!("sroa/checksum"), &self.sroa.options, callees);
        // A word may be about one function alone.
        #[cfg(feature = "std")]
        let inputs = (
            inputs,
            crate::sroa_environment::words().map(|words| (words, &symbols.own)),
        );
        let hasher = sha2::Sha256::new().chain_update(key);
        hasher
            .chain_update(alloc::format!("{inputs:?}"))
            .finalize()
            .into()
    }
}
