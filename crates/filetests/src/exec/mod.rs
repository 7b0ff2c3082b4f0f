//! Calling the functions of a file: natively, on Pulley, under `qemu-user`, or in Cranelift's interpreter.

mod emulator;
mod executable;
mod host;
mod interpreter;
mod libcalls;
mod program;
mod trampoline;

pub use emulator::Emulator;
pub use executable::Executable;
pub use interpreter::Interpreter;
pub use program::{Failure, Program, Results};
