//! What joins the module `sroa` to the rest of the fork. `cargo xtask fork` copies this file in.

use crate::ir::{ExternalName, FuncRef, Function, UserExternalName};
use crate::isa::TargetIsa;
use crate::settings::OptLevel;
use crate::sroa::{Callee, Callees};
use crate::{CodegenResult, Context, timing};
use alloc::borrow::ToOwned;
use alloc::collections::BTreeMap;
use alloc::string::String;

/// The symbol of each callee of a function, and whether its module defines it.
pub(crate) type Symbols = BTreeMap<(u32, u32), (String, bool)>;

impl Function {
    /// Tells the pass the symbol behind `name`, and whether the module defines it.
    ///
    /// The fork of `cranelift-module` does so for every callee.
    pub fn name_callee(&mut self, name: &UserExternalName, symbol: &str, defined: bool) {
        let symbols = &mut self.params.callee_symbols;
        let entry = symbols.entry((name.namespace, name.index)).or_default();
        symbol.clone_into(&mut entry.0);
        entry.1 = defined;
    }
}

struct Named<'a>(&'a Symbols);

impl Callees for Named<'_> {
    fn describe(&self, func: &Function, callee: FuncRef) -> Callee<'_> {
        let mut known = Callee::default();
        if let ExternalName::User(name) = func.dfg.ext_funcs[callee].name
            && let Some(name) = func.params.user_named_funcs().get(name)
            && let Some((symbol, defined)) = self.0.get(&(name.namespace, name.index))
        {
            (known.name, known.defined) = (Some(symbol.as_str()), *defined);
        }
        known
    }
}

impl Context {
    /// Perform scalar replacement of aggregates on the function.
    pub fn replace_aggregates(&mut self, isa: &dyn TargetIsa) -> CodegenResult<()> {
        if self.func.sized_stack_slots.is_empty() {
            return Ok(());
        }
        let _tt = timing::sroa();
        self.verify_if(isa)?;
        let symbols = core::mem::take(&mut self.func.params.callee_symbols);
        self.sroa.run_with(&mut self.func, isa, &Named(&symbols));
        self.func.params.callee_symbols = symbols;
        self.cfg.clear();
        self.domtree.clear();
        self.loop_analysis.clear();
        self.verify_if(isa)
    }

    /// The first step of [`Context::optimize`].
    pub(crate) fn replace_aggregates_if_enabled(&mut self, isa: &dyn TargetIsa) -> CodegenResult<()> {
        match isa.flags().opt_level() {
            OptLevel::None => Ok(()),
            _ => self.replace_aggregates(isa),
        }
    }

    /// Extends `key` with all that the pass goes by, apart from the stencil and the target.
    #[cfg(feature = "incremental-cache")]
    pub(crate) fn extend_cache_key(&self, key: [u8; 32]) -> [u8; 32] {
        use sha2::Digest as _;
        let names = Named(&self.func.params.callee_symbols);
        let callees = self.func.dfg.ext_funcs.keys();
        let callees: alloc::vec::Vec<_> = callees.map(|it| names.describe(&self.func, it)).collect();
        let inputs = (include_str!("sroa/checksum"), &self.sroa.options, callees);
        let hasher = sha2::Sha256::new().chain_update(key);
        hasher.chain_update(alloc::format!("{inputs:?}")).finalize().into()
    }
}
