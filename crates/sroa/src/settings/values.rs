//! What words can set.

use crate::options::{InlineHint, Options};
use crate::pass::PassSet;
use alloc::collections::BTreeMap;
use alloc::string::String;
use alloc::vec::Vec;
use core::fmt;
use cranelift_codegen::ir::StackSlot;

/// [`Options`], and the settings that are up to whoever runs the passes.
///
/// A function is named by its symbol, without `%`, or as `u0:7`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Settings {
    /// The options of the passes.
    pub options: Options,
    /// `off`, or `on`, which also holds at `opt_level=none`. `None` leaves it to the embedder.
    pub enabled: Option<bool>,
    /// Calls are inlined and summarised.
    pub inline: bool,
    /// An error or panic of Cranelift on our output is final, and the input is not tried.
    pub no_fallback: bool,
    /// The functions that are always or never inlined.
    pub inline_hints: BTreeMap<String, InlineHint>,
    /// The slots to put in [`Options::pinned`].
    pub pins: Vec<Pin>,
    /// What became of each slot and call goes to standard error.
    pub print_remarks: bool,
    /// The file to which the input is written, as [`text`](crate::text) that `clif-util` reads.
    pub dump: Option<String>,
    /// What `disable` and `only` have named so far.
    pub(super) disable: PassSet,
    pub(super) only: PassSet,
}

impl Settings {
    /// What was said about inlining the function `name`.
    pub fn inline_hint(&self, name: &str) -> InlineHint {
        self.inline_hints.get(name).copied().unwrap_or_default()
    }

    /// The slots that are pinned in the function `name`. It need not have them all.
    pub fn pinned(&self, name: &str) -> impl Iterator<Item = StackSlot> {
        let pins = self.pins.iter().filter(move |pin| pin.is_for(name));
        pins.map(|pin| pin.slot)
    }
}

/// A slot that is to stay as it is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pin {
    /// Its function, or `None` for every function.
    pub function: Option<String>,
    /// The slot.
    pub slot: StackSlot,
}

impl Pin {
    /// Whether it holds for the function `name`.
    pub fn is_for(&self, name: &str) -> bool {
        self.function.as_ref().is_none_or(|own| own == name)
    }
}

/// A word that is no setting, or a value that does not fit its setting.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SettingsError(pub(super) String);

impl fmt::Display for SettingsError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl core::error::Error for SettingsError {}
