//! Which callees are taken for the C library's, by their names and signatures.

use crate::support::*;
use cranelift_codegen::ir::{FuncRef, Function};
use cranelift_sroa::{Callee, Callees, Pass, Reason, Summary};

/// Says the same of every callee.
struct Every<'a>(Callee<'a>);

impl Callees for Every<'_> {
    fn describe(&self, _: &Function, _: FuncRef) -> Callee<'_> {
        self.0
    }
}

fn named(name: &str) -> Callee<'_> {
    Callee {
        name: Some(name),
        ..Callee::default()
    }
}

/// Why a slot stays in a function that declares fn0 so, and calls it with `args`. v1 is the slot.
fn reason(declaration: &str, args: &str, callee: Callee) -> Option<Reason> {
    let result = if declaration.contains("->") {
        "v5 ="
    } else {
        ""
    };
    let mut func = parse(&format!(
        "function %caller(i64, i32) -> i64 system_v {{
            ss0 = explicit_slot 8
            fn0 = {declaration} system_v

        block0(v0: i64, v4: i32):
            v1 = stack_addr.i64 ss0
            v2 = iconst.i64 8
            store notrap v0, v1
            {result} call fn0({args})
            v3 = load.i64 notrap v1
            return v3
        }}"
    ));
    let mut options = with_remarks();
    options.disabled.insert(Pass::ShortCompares);
    reasons(&run_with(&mut func, options, &Every(callee)))[0]
}

const COPY: &str = "u0:1(i64, i64, i64) -> i64";
const COPY_ARGS: &str = "v1, v0, v2";
const PASSED: Option<Reason> = Some(Reason::PassedToCall);
const TWICE: Option<Reason> = Some(Reason::ReturnsTwice);

#[test]
fn memory_functions_are_known_by_name() {
    for name in ["memcpy", "memmove", "memset"] {
        assert_eq!(reason(COPY, COPY_ARGS, named(name)), None, "{name}");
    }
    for name in ["memcmp", "bcmp"] {
        let reason = reason("u0:1(i64, i64, i64) -> i32", COPY_ARGS, named(name));
        assert_eq!(reason, Some(Reason::LentToCall), "{name}");
    }
    assert_eq!(reason(COPY, COPY_ARGS, named("mempcpy")), PASSED);
    assert_eq!(reason(COPY, COPY_ARGS, Callee::default()), PASSED);
}

#[test]
fn the_name_in_the_function_counts_unless_the_embedder_gives_another() {
    let declaration = "%memcpy(i64, i64, i64) -> i64";
    assert_eq!(reason(declaration, COPY_ARGS, Callee::default()), None);
    assert_eq!(reason(declaration, COPY_ARGS, named("other")), PASSED);
}

#[test]
fn the_embedders_own_memcpy_is_not_the_librarys() {
    let defined = Callee {
        defined: true,
        ..named("memcpy")
    };
    assert_eq!(reason(COPY, COPY_ARGS, defined), PASSED);
    let colocated = format!("colocated {COPY}");
    assert_eq!(reason(&colocated, COPY_ARGS, named("memcpy")), PASSED);
}

#[test]
fn a_memcpy_of_another_signature_is_unknown() {
    for (declaration, args) in [
        ("u0:1(i64, i64) -> i64", "v1, v0"),
        ("u0:1(i64, i64, i32) -> i64", "v1, v0, v4"),
        ("u0:1(i64, i32, i64) -> i64", "v1, v4, v2"),
        ("u0:1(i64, i64, i64) -> i32", COPY_ARGS),
    ] {
        let reason = reason(declaration, args, named("memcpy"));
        assert_eq!(reason, PASSED, "{declaration}");
    }
}

#[test]
fn the_setjmp_family_is_known_by_name() {
    let reason = |name| reason("colocated u0:1(i64) -> i32", "v0", named(name));
    for name in ["setjmp", "_setjmp", "__sigsetjmp", "getcontext", "vfork"] {
        assert_eq!(reason(name), TWICE, "{name}");
    }
    for name in ["puts", "longjmp", "setjmp_count", "fork"] {
        assert_eq!(reason(name), None, "{name}");
    }
}

#[test]
fn an_import_without_a_name_is_judged_by_its_signature() {
    for (declaration, args, expected) in [
        ("u0:1() -> i32", "", TWICE),
        ("u0:1(i64) -> i32", "v0", TWICE),
        ("u0:1(i64, i32) -> i32", "v0, v4", TWICE),
        ("u0:1(i64, i64) -> i32", "v0, v0", TWICE),
        ("u0:1(i32) -> i32", "v4", None),
        ("u0:1(i64) -> i64", "v0", None),
        ("u0:1(i64)", "v0", None),
        ("colocated u0:1(i64) -> i32", "v0", None),
    ] {
        let reason = reason(declaration, args, Callee::default());
        assert_eq!(reason, expected, "{declaration}");
    }
}

#[test]
fn a_callee_that_the_embedder_knows_returns_once() {
    let summary = Summary::default();
    let summarised = Callee {
        summary: Some(&summary),
        ..Callee::default()
    };
    let defined = Callee {
        defined: true,
        ..Callee::default()
    };
    for callee in [summarised, defined] {
        assert_eq!(reason("u0:1(i64) -> i32", "v0", callee), None);
    }
}
