//! The functions that the host supplies to native code, beside those of the C library.

use cranelift_jit::JITModule;
use std::cell::Cell;
use std::{process, ptr};
use wasmtime_unwinder::{Frame, Handler, UnwindHost};

/// The float libcalls are here because the process need not have loaded the C math library.
pub(super) fn symbols() -> Vec<(&'static str, *const u8)> {
    macro_rules! float {
        ($ty:ident::$method:ident($($arg:ident),*)) => {{
            extern "C" fn libcall($($arg: $ty),*) -> $ty {
                $ty::$method($($arg),*)
            }
            libcall as *const u8
        }};
    }
    vec![
        ("ceilf", float!(f32::ceil(x))),
        ("ceil", float!(f64::ceil(x))),
        ("floorf", float!(f32::floor(x))),
        ("floor", float!(f64::floor(x))),
        ("truncf", float!(f32::trunc(x))),
        ("trunc", float!(f64::trunc(x))),
        ("nearbyintf", float!(f32::round_ties_even(x))),
        ("nearbyint", float!(f64::round_ties_even(x))),
        ("fmaf", float!(f32::mul_add(x, y, z))),
        ("fma", float!(f64::mul_add(x, y, z))),
        ("__cranelift_throw", throw as *const u8),
        #[cfg(target_arch = "x86_64")]
        ("__cranelift_x86_pshufb", x86::pshufb as *const u8),
    ]
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::__m128i;
    use std::mem::transmute;

    #[expect(improper_ctypes_definitions, reason = "C passes vectors so too")]
    pub(super) extern "C" fn pshufb(bytes: __m128i, indices: __m128i) -> __m128i {
        // SAFETY: any 16 bytes are a vector, and the reverse.
        let [bytes, indices] =
            unsafe { transmute::<[__m128i; 2], [[u8; 16]; 2]>([bytes, indices]) };
        let picked = indices.map(|index| match index {
            0..0x80 => bytes[usize::from(index % 16)],
            _ => 0,
        });
        // SAFETY: as above.
        unsafe { transmute::<[u8; 16], __m128i>(picked) }
    }
}

thread_local! {
    static RUNNING: Cell<*const JITModule> = const { Cell::new(ptr::null()) };
}

/// Lets code that `call` runs throw to the exception handlers of `module`.
pub(super) fn with_handlers_of(module: &JITModule, call: impl FnOnce()) {
    let outer = RUNNING.replace(module);
    call();
    RUNNING.set(outer);
}

/// Walks the frames from `exit_fp` up to `entry_fp`, and resumes at the first handler for `tag`.
unsafe extern "C" fn throw(
    entry_fp: usize,
    exit_fp: usize,
    exit_pc: usize,
    tag: u32,
    payload1: usize,
    payload2: usize,
) -> ! {
    // SAFETY: compiled code only runs within `with_handlers_of`, which borrows the module.
    let module = unsafe { &*RUNNING.get() };
    let handler_in = |frame: &Frame| {
        let (start, table) = module.lookup_wasmtime_exception_data(frame.pc())?;
        let (frame_size, mut handlers) = table.lookup_pc(u32::try_from(frame.pc() - start).ok()?);
        let handler = handlers.find(|handler| handler.tag.is_none_or(|caught| caught == tag))?;
        let sp = frame.fp() - frame_size? as usize;
        Some((start + handler.handler_offset as usize, sp))
    };
    // SAFETY: the test answers for its frame pointers. The frames that are skipped are this one,
    // which has nothing to drop, and those of compiled code.
    unsafe {
        match Handler::find(&UnwindHost, handler_in, exit_pc, exit_fp, entry_fp) {
            Some(handler) => handler.resume_tailcc(payload1, payload2),
            None => {
                eprintln!("no handler catches the exception with tag {tag}");
                process::abort()
            }
        }
    }
}
