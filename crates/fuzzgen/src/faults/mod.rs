//! Small programs that work on stock Cranelift only because of what the passes remove.
//!
//! They do things that no model predicts, such as waiting for a device or returning twice. So stock
//! Cranelift is the measure, as it is for the filetests.

mod algebra;
mod calls;
mod check;
mod memory;
mod provenance;
mod text;
mod volatile;

pub(crate) use check::{check_seeds, reproduce};
