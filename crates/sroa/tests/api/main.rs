//! What an embedder sees of the pass, and a filetest cannot show.

mod callees;
mod debug;
mod plans;
mod remarks;
mod reuse;
mod summaries;
mod support;
mod tables;
mod watched;
