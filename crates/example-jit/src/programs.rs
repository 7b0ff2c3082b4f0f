//! The example programs. Each is compiled by the JIT from its text, and by rustc as a module.

/// A program of the language, and the same program as plain Rust.
pub struct Program {
    /// The name of its file.
    pub name: &'static str,
    /// Its text.
    pub source: &'static str,
    /// Its `main`, compiled by rustc.
    pub native: fn(i64) -> i64,
    /// An argument that keeps it busy for some tens of milliseconds.
    pub bench_size: i64,
}

macro_rules! program {
    ($name:ident, $bench_size:literal) => {
        Program {
            name: stringify!($name),
            source: include_str!(concat!("../programs/", stringify!($name), ".rs")),
            native: $name::main,
            bench_size: $bench_size,
        }
    };
}

/// Vector maths, a particle simulation, an iterator pipeline and an interpreter.
pub const PROGRAMS: [Program; 4] = [
    program!(vectors, 500_000),
    program!(particles, 5_000),
    program!(iterators, 3_000_000),
    program!(interpreter, 1_000_000),
];

#[path = "../programs/interpreter.rs"]
mod interpreter;
#[path = "../programs/iterators.rs"]
mod iterators;
#[expect(clippy::needless_range_loop, reason = "the language has no iterators")]
#[path = "../programs/particles.rs"]
mod particles;
#[path = "../programs/vectors.rs"]
mod vectors;
