//! What the inliner tells about each call.

use cranelift_codegen::ir::{Inst, SourceLoc, UserFuncName};
use std::fmt;

/// The inliner's account of one call to a function whose body it knows.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CallReport {
    /// The call, in the caller.
    pub inst: Inst,
    /// Its source location, which tells where it is if it came with inlined code.
    pub srcloc: SourceLoc,
    /// The function that it calls.
    pub callee: UserFuncName,
    /// The instructions that the callee's body would add.
    pub cost: u32,
    /// The instructions that would vanish: the call, promoted accesses and folded code.
    pub savings: u32,
    /// How far the cost may exceed the savings at this call.
    pub threshold: u32,
    /// What was done.
    pub decision: CallDecision,
}

/// Whether a call was inlined, and if not, why.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum CallDecision {
    /// The call was replaced by the callee's body.
    Inlined,
    /// The cost exceeds the savings by more than the threshold.
    TooCostly,
    /// The caller has grown as much as it may.
    CodeGrowth,
    /// The caller's frame would grow too much.
    FrameGrowth,
    /// The callee is not finished, since it calls the caller.
    Recursive,
    /// The linker or the embedder may replace the callee.
    Replaceable,
    /// The caller or the callee makes a call that may return twice.
    ReturnsTwice,
    /// The callee needs its own frame or does not match the call, or the caller cannot take it.
    Unsupported,
    /// It is past the bisection limit.
    PastLimit,
    /// The callee is declared never to be inlined.
    Never,
}

impl CallDecision {
    /// Every variant.
    pub const ALL: &[Self] = &[
        Self::Inlined,
        Self::TooCostly,
        Self::CodeGrowth,
        Self::FrameGrowth,
        Self::Recursive,
        Self::Replaceable,
        Self::ReturnsTwice,
        Self::Unsupported,
        Self::PastLimit,
        Self::Never,
    ];

    /// A short name for tables and JSON.
    pub fn name(self) -> &'static str {
        match self {
            Self::Inlined => "inlined",
            Self::TooCostly => "too-costly",
            Self::CodeGrowth => "code-growth",
            Self::FrameGrowth => "frame-growth",
            Self::Recursive => "recursive",
            Self::Replaceable => "replaceable",
            Self::ReturnsTwice => "returns-twice",
            Self::Unsupported => "unsupported",
            Self::PastLimit => "past-limit",
            Self::Never => "never",
        }
    }
}

impl fmt::Display for CallDecision {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}
