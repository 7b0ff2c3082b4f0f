//! Shapes of many functions, or of many calls.

use super::{Entry, each};

pub(super) const SHAPES: &[Entry] = &[
    ("calls in a chain", |n| chain(n, "call", false)),
    ("calls in a ring", |n| chain(n, "call", true)),
    ("tail calls in a chain", |n| chain(n, "return_call", false)),
    ("functions that call the next twice", doubling),
    ("`try_call`s in a chain", try_calls),
    ("structs passed and returned in a chain", structs),
    ("tags that are tested where paths meet", tags),
    ("many edges into one cold block", cold_edges),
    ("callees that each bring an import", imports),
    ("calls with aliasing arguments", |n| {
        call_sites(
            n,
            "v2 = load.i64 v1
             store v2, v0+8",
        )
    }),
    ("calls that capture a pointer", |n| {
        call_sites(
            n,
            "v2 = load.i64 v1
             store v0, v2",
        )
    }),
];

/// `%f0` to `%f{n}`, of which all but the last have `body` and call the next as `fn0`. The root
/// gives `%f0` a slot. The last function reads the slot, or closes a ring.
fn module(n: u32, is_ring: bool, body: &str) -> String {
    let function = |name: &str, next: u32, body: &str| {
        format!(
            "function %{name}(i64, i64) -> i64 tail {{
                 ss0 = explicit_slot 16
                 sig0 = (i64, i64) -> i64 tail
                 fn0 = colocated %f{next} sig0
             block0(v0: i64, v1: i64):
                 {body}
             }}"
        )
    };
    let root = "v2 = stack_addr.i64 ss0
                store notrap v1, v2
                v3 = call fn0(v2, v1)
                return v3";
    let last = if is_ring {
        body
    } else {
        "v2 = load.i64 v0
         return v2"
    };
    function("root", 0, root)
        + &each(0..n, |i| function(&format!("f{i}"), i + 1, body))
        + &function(&format!("f{n}"), 0, last)
}

fn chain(n: u32, opcode: &str, is_ring: bool) -> String {
    let call = match opcode {
        "call" => {
            "v4 = call fn0(v0, v3)
             return v4"
        }
        _ => "return_call fn0(v0, v3)",
    };
    module(
        n,
        is_ring,
        &format!(
            "v2 = load.i64 v0
             v3 = imul v2, v1
             store v3, v0
             {call}"
        ),
    )
}

fn doubling(n: u32) -> String {
    module(
        n,
        false,
        "v2 = stack_addr.i64 ss0
         v3 = call fn0(v0, v1)
         store notrap v3, v2
         v4 = call fn0(v2, v3)
         v5 = imul v3, v4
         return v5",
    )
}

fn try_calls(n: u32) -> String {
    let body = "v2 = stack_addr.i64 ss0
                v3 = load.i64 v0
                store notrap v3, v2
                try_call fn0(v2, v1), sig0, block1(ret0), [ default: block1(exn0) ]
                block1(v4: i64):
                v5 = load.i64 notrap v2
                v6 = imul v4, v5
                return v6";
    module(n, false, body)
}

fn imports(n: u32) -> String {
    let callee = |i| {
        format!(
            "function %f{i}(i64) -> i64 {{
                 ss0 = explicit_slot 8
                 fn0 = %import{i}(i64) -> i64
             block0(v0: i64):
                 v1 = stack_addr.i64 ss0
                 store notrap v0, v1
                 v2 = load.i64 notrap v1
                 v3 = call fn0(v2)
                 return v3
             }}"
        )
    };
    let declarations = each(0..n, |i| format!("fn{i} = colocated %f{i}(i64) -> i64"));
    let calls = each(0..n, |i| format!("v{} = call fn{i}(v{i})", i + 1));
    each(0..n, callee)
        + &format!(
            "function %root(i64) -> i64 {{ {declarations} block0(v0: i64): {calls} return v{n} }}"
        )
}

fn structs(n: u32) -> String {
    each(0..n, |i| {
        format!(
            "function %f{i}(i64 sret, i64 sarg(16)) system_v {{
                 ss0 = explicit_slot 16
                 ss1 = explicit_slot 16
                 fn0 = colocated %f{}(i64 sret, i64 sarg(16)) system_v
             block0(v0: i64, v1: i64):
                 v2 = stack_addr.i64 ss0
                 v3 = stack_addr.i64 ss1
                 v4 = load.i64 v1
                 v5 = load.i64 v1+8
                 store notrap v5, v2
                 store notrap v4, v2+8
                 call fn0(v3, v2)
                 v6 = load.i64 notrap v3
                 v7 = imul v6, v4
                 store v7, v0
                 store v5, v0+8
                 return
             }}",
            i + 1
        )
    })
}

/// One caller lends each of its slots, as both arguments, to a callee with `body`.
fn call_sites(n: u32, body: &str) -> String {
    let slots = each(1..=n, |i| format!("ss{i} = explicit_slot 16"));
    let calls = each(1..=n, |i| {
        format!(
            "v{i}0 = stack_addr.i64 ss{i}
             store notrap v0, v{i}0
             call fn0(v{i}0, v{i}0)
             v{i}1 = load.i64 notrap v{i}0+8
             store v{i}1, v0"
        )
    });
    format!(
        "function %callee(i64, i64) {{
         block0(v0: i64, v1: i64):
             {body}
             return
         }}
         function %caller(i64) {{
             {slots}
             fn0 = colocated %callee(i64, i64)
         block0(v0: i64):
             {calls}
             return
         }}"
    )
}

/// Each join is threaded, and has constants that later blocks use.
fn tags(n: u32) -> String {
    let steps = each(1..=n, |i| {
        let [start, join, arm, next] = [0, 1, 2, 3].map(|index| 3 * i + index);
        let constants = each(1..8, |k| format!("v{i}{k} = iconst.i64 {k}"));
        let stores = each(1..8, |k| format!("store v{i}{k}, v1"));
        format!(
            "block{start}:
                 brif v0, block{join}(v3), block{join}(v1)
             block{join}(v{i}0: i64):
                 {constants}
                 brif v{i}0, block{arm}, block{next}
             block{arm}:
                 {stores}
                 jump block{next}"
        )
    });
    format!(
        "function %f(i64, i64) {{
             ss0 = explicit_slot 8
         block0(v0: i64, v1: i64):
             v2 = stack_addr.i64 ss0
             v3 = iconst.i64 1
             store notrap v3, v2
             jump block3
         {steps}
         block{}:
             return
         }}",
        3 * n + 3
    )
}

/// Only the last edge of the table shows that it has a way that is not cold.
fn cold_edges(n: u32) -> String {
    let edges = "block3, ".repeat(n as usize);
    format!(
        "function %root(i64, i32) {{
             ss0 = explicit_slot 8
             fn0 = %report(i64)
         block0(v0: i64, v1: i32):
             v2 = stack_addr.i64 ss0
             store notrap v0, v2
             brif v0, block1, block2
         block1 cold:
             jump block3
         block2:
             br_table v1, block3, [{edges}block4]
         block3 cold:
             call fn0(v2)
             return
         block4:
             return
         }}"
    )
}
