//! What can go wrong with one test.

use cranelift_sroa_filetests::Failure;
use serde::{Deserialize, Serialize};
use std::fmt::{self, Display};

/// A kind of failure. The shrinker keeps it the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Symptom {
    /// The generator is at fault.
    InvalidInput,
    /// The pass panics.
    Panic,
    /// Its output does not verify.
    InvalidOutput,
    /// Two runs of it differ.
    Nondeterministic,
    /// It changes a slot that it must leave alone.
    TouchedSlot,
    /// It removes an access to outside memory that may trap.
    LostTrap,
    /// An access that somebody may watch is gone, merged or new in the optimised code.
    LostAccess,
    /// Its output names a function or data that the input does not.
    NewSymbol,
    /// A frame grows by more than a quarter and 64 bytes.
    LargerFrame,
    /// A slot stays that nothing holds back.
    LeftSlot,
    /// The checker finds a difference.
    Difference,
    /// Cranelift cannot compile its output.
    DoesNotCompile,
    /// The result, the outside memory or the order of calls differs.
    WrongOutcome,
    /// The pass or its output crashes or hangs.
    Crash,
    /// Cranelift cannot compile the input, so the test says nothing about the pass.
    StockDoesNotCompile,
    /// Cranelift's code for the input crashes or disagrees with the model: the same.
    StockIsWrong,
}

impl Symptom {
    /// Whether this shows without the pass, so that the test is skipped.
    pub fn is_stock(self) -> bool {
        matches!(self, Self::StockDoesNotCompile | Self::StockIsWrong)
    }

    pub(crate) fn with(self, detail: impl Display) -> Finding {
        Finding {
            symptom: self,
            detail: format!("{detail:#}"),
        }
    }
}

impl Display for Symptom {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::InvalidInput => "the generated input does not verify",
            Self::Panic => "the pass panics",
            Self::InvalidOutput => "the pass's output does not verify",
            Self::Nondeterministic => "two runs of the pass differ",
            Self::TouchedSlot => "the pass changes a slot that must stay",
            Self::LostTrap => "the pass removes an access that may trap",
            Self::LostAccess => "the pass changes the accesses that reach machine code",
            Self::NewSymbol => "the pass's output needs a new symbol",
            Self::LargerFrame => "the pass makes a frame much larger",
            Self::LeftSlot => "the pass leaves a slot that it can promote",
            Self::Difference => "the checker finds a difference",
            Self::DoesNotCompile => "the pass's output does not compile",
            Self::WrongOutcome => "the pass changes the outcome",
            Self::Crash => "the pass or its output crashes or hangs",
            Self::StockDoesNotCompile => "stock Cranelift does not compile the input",
            Self::StockIsWrong => "stock Cranelift's code does not do as expected",
        })
    }
}

/// One failure.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Finding {
    /// Its kind.
    pub symptom: Symptom,
    /// The message or the difference.
    pub detail: String,
}

impl Finding {
    /// The same failure, seen in code that the pass has not touched.
    pub(crate) fn in_stock(self) -> Self {
        match self.symptom {
            Symptom::DoesNotCompile => Symptom::StockDoesNotCompile.with(self.detail),
            _ => Symptom::StockIsWrong.with(self.detail),
        }
    }
}

impl From<Failure> for Finding {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::DoesNotCompile(error) => Symptom::DoesNotCompile.with(error),
            Failure::Crash(end) => Symptom::Crash.with(end),
        }
    }
}

impl Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}: {}", self.symptom, self.detail.trim_end())
    }
}
