//! All that differs between the versions of Cranelift, 0.135 to 0.139.
//!
//! The version comes from Cranelift itself and not from a feature, so this also holds in the fork. A
//! workaround in `workarounds` says for itself which versions need it.

use cranelift_codegen::ir::{FuncRef, Function, MemFlagsData};

/// The version in use: 135 for 0.135.
pub const VERSION: u32 = {
    let mut digits = cranelift_codegen::VERSION.as_bytes().split_at("0.".len()).1;
    let mut version = 0;
    while let [digit @ b'0'..=b'9', rest @ ..] = digits {
        (version, digits) = (version * 10 + (*digit - b'0') as u32, rest);
    }
    version
};

/// From 0.139 on, "no region" is a region of its own, and a store with none orders nothing else.
pub const PLAIN_STORES_ARE_FENCES: bool = VERSION < 139;

/// The version of Cranelift that this crate was built for: 135 for 0.135.
pub const fn cranelift_line() -> u32 {
    VERSION
}

/// The flag is new in 0.138.
#[inline]
pub fn has_volatile_flag(flags: MemFlagsData) -> bool {
    VERSION >= 138 && with_flag(flags, "volatile") == flags
}

/// `flags` with `aligned`, `readonly`, `can_move` or `volatile` set. From 0.138 on, the methods for
/// that take an argument.
#[inline]
pub fn with_flag(mut flags: MemFlagsData, name: &str) -> MemFlagsData {
    let is_known = flags.set_by_name(name);
    debug_assert!(is_known == Ok(true) || VERSION < 138, "{name}");
    flags
}

/// Whether the prologue checks the stack. The field is an `Option` before 0.139.
pub fn has_stack_limit(func: &Function) -> bool {
    func.stack_limit != Default::default()
}

/// The function that the prologue goes to if the stack is full, which 0.139 allows.
pub fn stack_limit_handler(func: &Function) -> Option<FuncRef> {
    // Where the type has a method of its own, that goes first.
    #[allow(dead_code, reason = "0.139 has its own")]
    trait NoHandler {
        fn handler(&self) -> Option<FuncRef> {
            None
        }
    }
    impl<T> NoHandler for Option<T> {}
    func.stack_limit.handler()
}
