//! The options that speak of one function, and that an embedder sets anew before each definition.

use cranelift_codegen::ir::{StackSlot, ValueLabel};
use cranelift_sroa::{InlineHint, Options};

/// Those of [`Options`] that a held function keeps until it is compiled.
#[derive(Clone)]
pub struct OwnOptions {
    pinned: Vec<StackSlot>,
    unaliased_params: Vec<usize>,
    unaliased_sret: bool,
    inline_hint: InlineHint,
    first_debug_label: Option<ValueLabel>,
}

impl OwnOptions {
    pub fn of(options: &Options) -> Self {
        Self {
            pinned: options.pinned.clone(),
            unaliased_params: options.unaliased_params.clone(),
            unaliased_sret: options.unaliased_sret,
            inline_hint: options.inline_hint,
            first_debug_label: options.first_debug_label,
        }
    }

    pub fn restore(&self, options: &mut Options) {
        options.pinned.clone_from(&self.pinned);
        options.unaliased_params.clone_from(&self.unaliased_params);
        options.unaliased_sret = self.unaliased_sret;
        options.inline_hint = self.inline_hint;
        options.first_debug_label = self.first_debug_label;
    }
}
