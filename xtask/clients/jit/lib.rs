//! A JIT for any line of Cranelift, which gets the pass from the wrapper or from the fork.
//! `cargo xtask client` writes its manifest and tests it.

#![cfg(test)]

mod either;
#[cfg(feature = "fork")]
mod fork;
mod programs;
