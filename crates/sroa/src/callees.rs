//! What the embedder knows about the functions that a function calls.

use crate::effects::Effects;
use alloc::vec::Vec;
use core::ops::Range;
use cranelift_codegen::ir::{FuncRef, Function, GlobalValue, Signature};

/// A source of facts about callees, for [`Sroa::run_with`](crate::Sroa::run_with).
pub trait Callees {
    /// What is known of `callee`, as `func` refers to it.
    fn describe(&self, func: &Function, callee: FuncRef) -> Callee<'_>;

    /// What is known of the target of an indirect call with this signature. `address` is the
    /// target, if that is a constant.
    fn describe_indirect(&self, address: Option<u64>, signature: &Signature) -> Callee<'_> {
        let _ = (address, signature);
        Callee::default()
    }

    /// What `callee` does besides. It counts only along with a [`Summary`].
    fn effects(&self, func: &Function, callee: FuncRef) -> Effects {
        let _ = (func, callee);
        Effects::default()
    }

    /// Whether `symbol`, as `func` refers to it, is data that never changes.
    fn is_constant(&self, func: &Function, symbol: GlobalValue) -> bool {
        let _ = (func, symbol);
        false
    }

    /// Whether the address of `setjmp` or its kin may be around though no function in sight takes
    /// it: in data, or from code that is compiled at another time.
    fn may_expose_returns_twice(&self) -> bool {
        false
    }
}

/// Knows nothing beyond the names that CLIF itself carries.
impl Callees for () {
    fn describe(&self, _: &Function, _: FuncRef) -> Callee<'_> {
        Callee::default()
    }
}

/// Facts about one callee. The default knows nothing.
#[derive(Clone, Copy, Debug, Default)]
pub struct Callee<'a> {
    /// Its symbol, by which `memcpy`, `setjmp` and their kin are recognised.
    pub name: Option<&'a str>,
    /// The embedder compiles it, so it is no function of the C library, whatever its name.
    pub defined: bool,
    /// The embedder may yet come to define it. Then only `memcpy` and its kin go by their names.
    pub may_be_defined: bool,
    /// What it does with the pointers that it is given.
    pub summary: Option<&'a Summary>,
    /// It may return twice, as `setjmp` does, whatever its name.
    pub returns_twice: bool,
    /// It never calls the code that is being compiled, so a call of it is no step of a recursion.
    pub is_leaf: bool,
}

/// What a function does with each of its parameters, if that parameter is a pointer.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Summary {
    /// One entry for each parameter. Missing entries count as captured.
    pub params: Vec<PointerUse>,
}

/// What a function does with one pointer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PointerUse {
    /// Anything: the pointer may be kept, returned or examined as a number.
    Captured,
    /// The pointer is only dereferenced or tested for null, and only until the call ends.
    ///
    /// Ranges are in bytes from the pointer; [`PointerUse::ANY`] stands for "somewhere".
    Borrowed {
        /// The bytes that may be read.
        reads: Range<i64>,
        /// The bytes that may be written.
        writes: Range<i64>,
    },
}

impl PointerUse {
    /// Every byte of the object that the pointer points into.
    pub const ANY: Range<i64> = i64::MIN..i64::MAX;
    /// No byte.
    pub const NONE: Range<i64> = 0..0;
}
