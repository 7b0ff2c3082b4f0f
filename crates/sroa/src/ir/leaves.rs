//! Functions of the C library and allocators that never call back, and what they do with pointers.
//!
//! An import counts only if it has the name and the parameters that the standard gives it. Names
//! that a language's runtime is likely to use for its own ends, such as `read`, are left out.

use super::libc::imported_name;
use crate::callees::{Callee, PointerUse, Summary};
use cranelift_codegen::ir::{AbiParam, ArgumentPurpose, FuncRef, Function, Type, types};

/// A letter for each parameter:
///
/// | letter | parameter |
/// | --- | --- |
/// | `i`, `f` | an integer, a float |
/// | `p` | a pointer that may be kept or returned |
/// | `r`, `w` | a pointer to bytes that are read, or read and written |
/// | `4`, `8` | a pointer to at most so many bytes that are written |
/// | `.` | any number of further arguments |
fn parameters(name: &[u8]) -> Option<&'static str> {
    Some(match str::from_utf8(name).ok()? {
        "malloc" | "putchar" | "abs" | "labs" | "llabs" | "toupper" | "tolower" | "srand"
        | "strerror" => "i",
        "calloc" | "aligned_alloc" => "ii",
        "realloc" => "pi",
        "free" | "fflush" | "fclose" | "fgetc" | "getc" | "getc_unlocked" => "p",
        "posix_memalign" => "8ii",
        "rand" | "getchar" | "__errno_location" | "__ctype_b_loc" | "localeconv" => "",
        "strlen" | "puts" | "atoi" | "atol" | "atoll" | "atof" | "getenv" | "strdup" => "r",
        "strnlen" | "strndup" => "ri",
        "strcmp" | "strcasecmp" | "strcoll" | "strspn" | "strcspn" | "fopen" | "fopen64" => "rr",
        "strncmp" | "strncasecmp" | "memcmp" | "bcmp" => "rri",
        "strcpy" | "stpcpy" | "strcat" | "strstr" | "strpbrk" => "pr",
        "strncpy" | "strncat" | "memcpy" | "memmove" => "pri",
        "strchr" | "strrchr" => "pi",
        "memchr" | "memrchr" | "memset" => "pii",
        "strtod" | "strtof" => "p8",
        "strtol" | "strtoll" | "strtoul" | "strtoull" => "p8i",
        "fputs" => "rp",
        "fputc" | "putc" | "ungetc" => "ip",
        "fwrite" => "riip",
        "fread" => "wiip",
        "printf" => "r.",
        "fprintf" => "pr.",
        "sprintf" => "wr.",
        "snprintf" => "wir.",
        "sscanf" => "rr.",
        "clock_gettime" => "iw",
        "frexp" | "frexpf" | "modff" => "f4",
        "modf" => "f8",
        "sincos" => "f88",
        "sincosf" => "f44",
        name if is_rust_allocator(name) => ".",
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
        | "floor" | "ceil" | "trunc" | "round" | "rint" | "nearbyint" => "f",
        "pow" | "atan2" | "fmod" | "remainder" | "hypot" | "fmin" | "fmax" | "copysign" => "ff",
        "fma" => "fff",
        "ldexp" | "scalbn" => "fi",
        _ => return None,
    })
}

/// A function of the table, as one signature calls it.
#[derive(Clone, Copy)]
pub struct Leaf(&'static [u8]);

impl Leaf {
    /// `known` is what the embedder says of `callee`.
    pub fn of(func: &Function, callee: FuncRef, known: Callee, pointer: Type) -> Option<Self> {
        let letters = parameters(imported_name(func, callee, known)?)?.as_bytes();
        let fixed = letters.strip_suffix(b".").unwrap_or(letters);
        let params = &func.dfg.signatures[func.dfg.ext_funcs[callee].signature].params;
        let fits = |(letter, param): (&u8, &AbiParam)| {
            param.purpose == ArgumentPurpose::Normal
                && match letter {
                    b'i' => [types::I32, pointer, types::I64].contains(&param.value_type),
                    b'f' => param.value_type.is_float(),
                    _ => param.value_type == pointer,
                }
        };
        let has_count =
            params.len() == fixed.len() || params.len() > fixed.len() && fixed != letters;
        (has_count && fixed.iter().zip(params).all(fits)).then_some(Self(fixed))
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
