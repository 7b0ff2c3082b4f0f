//! The reference executor.
//!
//! A [`Machine`] runs the functions of a [`Program`] and owns their stack slots. All else, which is
//! the memory outside the slots and the callees that the program does not define, belongs to a
//! [`World`].
//!
//! It has two modes. When it *tracks*, bytes that were never written and the addresses of slots have
//! no value: each [`Val`] knows which of its bits are the same under every right compilation, and a
//! run stops with a [`Fault`] when its course would depend on any other. Otherwise it is one such
//! compilation, and an unkind one: never-written bytes read as noise, and a slot is aligned no
//! further than it must be.

mod access;
mod arithmetic;
mod calls;
mod code;
mod compute;
mod decode;
mod hoist;
mod interpreted;
mod program;
mod run;
mod stack;
mod state;
mod symbols;
mod value;
mod world;

pub use code::memory_type;
pub use program::Program;
pub use stack::Stack;
pub use state::{Limits, Machine};
pub use symbols::{Layout, Symbols, symbol};
pub use value::{Cell, Origin, Val};
pub use world::{Access, Branch, Call, Exit, Fault, Site, Stop, Values, World};

pub(crate) use symbols::{NULL_PAGE, imported_symbol};
pub(crate) use value::{mask, mix, signed};
