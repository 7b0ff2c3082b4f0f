//! The made-up world in which two programs are compared.
//!
//! The first program runs in a [`Recorder`], which makes up parameters, outside memory and the deeds
//! of unknown callees as they are needed, and writes a [`Trace`] of all that can be observed. The
//! second runs in a [`Replayer`], which gives it the same answers for as long as it shows the same.
//!
//! So the two need not have the same slots. An unknown callee works on the slots of the first
//! program that it can reach, and the pointers that it gets say where each lies in the second.

mod callee;
mod compare;
mod coverage;
mod facts;
mod lines;
mod record;
mod replay;
mod tape;
mod trace;

pub(crate) use coverage::{Comparison, Coverage, Visit};
pub(crate) use facts::Facts;
pub(crate) use record::Recorder;
pub(crate) use replay::{Mismatch, Replayer};
pub(crate) use tape::Tape;
