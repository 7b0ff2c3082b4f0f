//! What a frontend can set.

use crate::pass::PassSet;
use alloc::string::String;
use alloc::vec::Vec;
use cranelift_codegen::ir::{StackSlot, ValueLabel};

pub(crate) const DEFAULT_MAX_SLOT_SIZE: u32 = 4096;

/// Settings of the pass. Start from [`Options::default`] and change fields.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Options {
    /// Slots of more bytes than this are not cut into partitions.
    pub max_slot_size: u32,
    /// Slots that would need more partitions than this stay in memory.
    pub max_partitions: u32,
    /// The cheapest tier: promote only slots that are always accessed whole and as one type.
    pub promote_only: bool,
    /// Keep a slot in registers until its address escapes.
    pub partial_escape: bool,
    /// Shrink the slots that remain, and let them share space.
    pub pack_frame: bool,
    /// Slots that stay exactly as they are, such as C's `volatile` locals.
    pub pinned: Vec<StackSlot>,
    /// The positions of parameters that alias nothing else: while the function runs, the bytes
    /// that it reaches through one are reached through no other pointer, by anybody.
    pub unaliased_params: Vec<usize>,
    /// The same of every `sret` parameter. Besides, nobody minds what its bytes hold if the function
    /// fails, or returns without writing them.
    pub unaliased_sret: bool,
    /// No indirect call reaches `setjmp` or its kin. Without this, a function is left alone if it
    /// makes one with such a signature to an unknown target. A batch finds it out for itself.
    pub indirect_calls_return_once: bool,
    /// No trap is turned into an exception. Without this, a callee that may trap is not inlined at a
    /// `try_call`, whose handlers would then miss it.
    pub traps_never_unwind: bool,
    /// Some code changes or tests the floating-point environment, so functions that compute with floats
    /// are left alone. It is found out by itself where the module names `fesetround` or its kin.
    pub changes_float_environment: bool,
    /// The symbols, or names such as `u0:7`, of more functions that may return twice.
    pub returns_twice: Vec<String>,
    /// How many instructions an ordinary call may add by being inlined, in place of the default.
    /// The thresholds of other calls change in proportion.
    pub inline_threshold: Option<u32>,
    /// Whether the function is to be inlined into its callers.
    pub inline_hint: InlineHint,
    /// Touch only the first so many slots of the function.
    pub slot_limit: Option<u32>,
    /// For bisection: make only the first so many changes, of whatever pass. At 0 the function is
    /// left as it is.
    pub change_limit: Option<u64>,
    /// Passes that do not run.
    pub disabled: PassSet,
    /// Passes after which the function is printed to [`Report::listings`](crate::Report::listings):
    /// after the first run of each, and after every run that changes it.
    pub print_after: PassSet,
    /// Run Cranelift's verifier after each pass that changes the function.
    pub verify_each: bool,
    /// Fill [`Report::slots`](crate::Report::slots).
    pub remarks: bool,
    /// Label each promoted byte range, counting up from this label, and fill
    /// [`Report::pieces`](crate::Report::pieces). Bytes without a label stay at their offset in
    /// their slot.
    pub first_debug_label: Option<ValueLabel>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            max_slot_size: DEFAULT_MAX_SLOT_SIZE,
            max_partitions: 128,
            promote_only: false,
            partial_escape: true,
            pack_frame: true,
            pinned: Vec::new(),
            unaliased_params: Vec::new(),
            unaliased_sret: false,
            indirect_calls_return_once: false,
            traps_never_unwind: false,
            changes_float_environment: false,
            returns_twice: Vec::new(),
            inline_threshold: None,
            inline_hint: InlineHint::Auto,
            slot_limit: None,
            change_limit: None,
            disabled: PassSet::default(),
            print_after: PassSet::default(),
            verify_each: false,
            remarks: false,
            first_debug_label: None,
        }
    }
}

/// What the author of a function says about inlining it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum InlineHint {
    /// The inliner weighs each call.
    #[default]
    Auto,
    /// It is inlined whatever it costs, wherever that is possible and the caller's bounds allow.
    Always,
    /// Its calls stay. They still get its summary.
    Never,
}
