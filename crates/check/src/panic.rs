//! Panics as errors.

use anyhow::{Result, anyhow};
use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

thread_local! {
    static CATCHING: Cell<bool> = const { Cell::new(false) };
    static CAUGHT: Cell<String> = const { Cell::new(String::new()) };
}

/// Turns a panic in `work` into an error, and prints nothing.
///
/// Cranelift panics on some functions that parse, and on some that verify.
pub fn catch_panic<T>(work: impl FnOnce() -> T) -> Result<T> {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let print = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            if !CATCHING.get() {
                return print(info);
            }
            let place = info.location().map(|l| l.to_string()).unwrap_or_default();
            let message = info.payload_as_str().unwrap_or_default();
            CAUGHT.set(format!("internal error at {place}: {message}"));
        }));
    });
    let outer = CATCHING.replace(true);
    let result = panic::catch_unwind(AssertUnwindSafe(work));
    CATCHING.set(outer);
    result.map_err(|_| anyhow!(CAUGHT.take()))
}
