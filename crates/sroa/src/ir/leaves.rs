//! Functions of the C library and allocators that never call back, and what they do with pointers.
//!
//! An import counts only if it has the name and the whole signature that the standard gives it. Names
//! that a language's runtime is likely to use for its own ends, such as `read`, are left out.

use super::libc::imported_name;
use crate::callees::{Callee, PointerUse, Summary};
use cranelift_codegen::ir::{AbiParam, ArgumentPurpose, FuncRef, Function, Type, types};

/// A letter for each parameter, and after a `>` one for the result:
///
/// | letter | parameter or result |
/// | --- | --- |
/// | `i`, `l`, `f` | an `int`, an integer of a pointer's size or of 64 bits, a float |
/// | `s` | a float of 32 bits, where what is written depends on that |
/// | `p` | a pointer that may be kept or returned |
/// | `r`, `w` | a pointer to bytes that are read, or read and written |
/// | `4`, `8` | a pointer to at most so many bytes that are written |
/// | `.` | any number of others |
fn prototype(name: &[u8]) -> Option<&'static str> {
    Some(match str::from_utf8(name).ok()? {
        "putchar" | "abs" | "toupper" | "tolower" => "i>i",
        "labs" | "llabs" => "l>l",
        "srand" => "i>",
        "strerror" => "i>p",
        "malloc" => "l>p",
        "calloc" | "aligned_alloc" => "ll>p",
        "realloc" => "pl>p",
        "free" => "p>",
        "fflush" | "fclose" | "fgetc" | "getc" | "getc_unlocked" => "p>i",
        "posix_memalign" => "8ll>i",
        "rand" | "getchar" => ">i",
        "__errno_location" | "__ctype_b_loc" | "localeconv" => ">p",
        "strlen" | "atol" | "atoll" => "r>l",
        "puts" | "atoi" => "r>i",
        "atof" => "r>f",
        "getenv" | "strdup" => "r>p",
        "strnlen" | "strndup" => "rl>l",
        "strcmp" | "strcasecmp" | "strcoll" => "rr>i",
        "strspn" | "strcspn" | "fopen" | "fopen64" => "rr>l",
        "strncmp" | "strncasecmp" | "memcmp" | "bcmp" => "rrl>i",
        "strcpy" | "stpcpy" | "strcat" | "strstr" | "strpbrk" => "pr>p",
        "strncpy" | "strncat" | "memcpy" | "memmove" => "prl>p",
        "strchr" | "strrchr" => "pi>p",
        "memchr" | "memrchr" | "memset" => "pil>p",
        "strtod" | "strtof" => "p8>f",
        "strtol" | "strtoll" | "strtoul" | "strtoull" => "p8i>l",
        "fputs" => "rp>i",
        "fputc" | "putc" | "ungetc" => "ip>i",
        "fwrite" => "rllp>l",
        "fread" => "wllp>l",
        "printf" => "r.>i",
        "fprintf" => "pr.>i",
        "sprintf" => "wr.>i",
        "snprintf" => "wlr.>i",
        "sscanf" => "rr.>i",
        "clock_gettime" => "iw>i",
        "frexp" | "frexpf" => "f4>f",
        "modff" => "s4>s",
        "modf" => "f8>f",
        "sincos" => "f88>",
        "sincosf" => "s44>",
        name if is_rust_allocator(name) => ".>.",
        name => return arithmetic(name).or_else(|| arithmetic(name.strip_suffix('f')?)),
    })
}

/// Newer versions of rustc mangle these, which only puts something in front.
fn is_rust_allocator(name: &str) -> bool {
    name.rsplit_once("__rust_").is_some_and(|(_, rest)| {
        matches!(rest, "alloc" | "alloc_zeroed" | "realloc" | "dealloc")
            || rest.starts_with("no_alloc_shim_is_unstable")
    })
}

fn arithmetic(name: &str) -> Option<&'static str> {
    Some(match name {
        "sin" | "cos" | "tan" | "asin" | "acos" | "atan" | "sinh" | "cosh" | "tanh" | "exp"
        | "exp2" | "expm1" | "log" | "log2" | "log10" | "log1p" | "sqrt" | "cbrt" | "fabs"
        | "floor" | "ceil" | "trunc" | "round" | "rint" | "nearbyint" => "f>f",
        "pow" | "atan2" | "fmod" | "remainder" | "hypot" | "fmin" | "fmax" | "copysign" => "ff>f",
        "fma" => "fff>f",
        "ldexp" | "scalbn" => "fi>f",
        _ => return None,
    })
}

/// A function of the table, as one signature calls it.
#[derive(Clone, Copy)]
pub struct Leaf(&'static [u8]);

impl Leaf {
    /// `known` is what the embedder says of `callee`.
    pub fn of(func: &Function, callee: FuncRef, known: Callee, pointer: Type) -> Option<Self> {
        (!known.may_be_defined).then_some(())?;
        let (params, results) = prototype(imported_name(func, callee, known)?)?.split_once('>')?;
        let signature = func
            .dfg
            .signatures
            .get(func.dfg.ext_funcs[callee].signature)?;
        let fits = |(letter, param): (u8, &AbiParam)| {
            param.purpose == ArgumentPurpose::Normal
                && match letter {
                    b'i' => param.value_type == types::I32,
                    b'l' => [pointer, types::I64].contains(&param.value_type),
                    b'f' => param.value_type.is_float(),
                    b's' => param.value_type == types::F32,
                    _ => param.value_type == pointer,
                }
        };
        let all_fit = |letters: &str, params: &[AbiParam]| {
            let fixed = letters.trim_end_matches('.');
            (params.len() == fixed.len() || params.len() > fixed.len() && fixed != letters)
                && fixed.bytes().zip(params).all(fits)
        };
        (all_fit(params, &signature.params) && all_fit(results, &signature.returns))
            .then_some(Self(params.trim_end_matches('.').as_bytes()))
    }

    /// What it does with each parameter.
    pub fn summary(self) -> Summary {
        let pointer_use = |&letter: &u8| {
            let (reads, writes) = match letter {
                b'r' => (0..i64::MAX, PointerUse::NONE),
                b'w' => (0..i64::MAX, 0..i64::MAX),
                b'4' | b'8' => (PointerUse::NONE, 0..i64::from(letter - b'0')),
                _ => return PointerUse::Captured,
            };
            PointerUse::Borrowed { reads, writes }
        };
        Summary {
            params: self.0.iter().map(pointer_use).collect(),
        }
    }
}
