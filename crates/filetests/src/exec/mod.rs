//! Calling the functions of a file: natively, on Pulley, or in Cranelift's interpreter.

mod executable;
mod host;
mod interpreter;
mod libcalls;
mod trampoline;

pub use executable::Executable;
pub use interpreter::Interpreter;
