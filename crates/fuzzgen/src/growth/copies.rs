//! Shapes for the passes that remove copies and pack the frame. Values are numbered as in
//! `functions`.

use super::{Entry, each};

pub(super) const SHAPES: &[Entry] = &[
    ("indexed slots that are moved along a chain", moved_along),
    ("temporaries that are moved to one variable", moved_to_one),
    ("results that are built and copied out", built_and_copied),
    ("updates that go out and back in a loop", out_and_back),
    ("copies that are read after all others", read_late),
    ("swaps in one block", swaps),
    ("huge slots of which a word is moved along", sparse_chain),
    ("small tables of constants", tables),
    ("slots of many sizes whose lives overlap", staggered_lives),
];

/// `v0` is a number, `v1` points outside, and `v2` is `len`. Each step has a slot of `size(step)`
/// bytes, with its address in `v{i}0`, and an element of it in `v{i}1`.
fn function(n: u32, size: impl Fn(u32) -> u32, len: u32, body: &str) -> String {
    let slots = each(0..=n, |i| format!("ss{i} = explicit_slot {}", size(i)));
    format!(
        "function %f(i64, i64) -> i64 {{
             {slots}
             fn0 = %Memcpy(i64, i64, i64)
         block0(v0: i64, v1: i64):
             v2 = iconst.i64 {len}
             v3 = stack_addr.i64 ss0
             {body}
             return v0
         }}"
    )
}

fn address(i: u32) -> String {
    format!("v{i}0 = stack_addr.i64 ss{i} \n v{i}1 = iadd v{i}0, v0 \n")
}

fn moved_along(n: u32) -> String {
    let steps = each(1..=n, |i| {
        let from = if i == 1 {
            "v3".into()
        } else {
            format!("v{}0", i - 1)
        };
        address(i) + &format!("call fn0(v{i}0, {from}, v2) \n store notrap v0, v{i}1")
    });
    let end = format!("v4 = load.i64 notrap v{n}0 \n store v4, v1");
    function(n, |_| 256, 256, &(steps + &end))
}

fn moved_to_one(n: u32) -> String {
    let steps = each(1..=n, |i| {
        address(i)
            + &format!(
                "store notrap v0, v{i}1
                 call fn0(v3, v{i}0, v2)
                 v{i}2 = load.i64 notrap v4
                 store v{i}2, v1"
            )
    });
    function(n, |_| 256, 256, &format!("v4 = iadd v3, v0 \n {steps}"))
}

fn built_and_copied(n: u32) -> String {
    let steps = each(1..=n, |i| {
        address(i) + &format!("store notrap v0, v{i}1 \n call fn0(v1, v{i}0, v2)")
    });
    function(n, |_| 256, 256, &steps)
}

fn out_and_back(n: u32) -> String {
    let steps = each(1..=n, |i| {
        address(i)
            + &format!(
                "call fn0(v{i}0, v1, v2)
                 store notrap v0, v{i}1
                 call fn0(v1, v{i}0, v2)
                 brif v0, block1, block{0}
                 block{0}:",
                i + 1
            )
    });
    function(
        n,
        |_| 256,
        256,
        &format!("jump block1 \n block1: \n {steps}"),
    )
}

fn read_late(n: u32) -> String {
    let copies = each(1..=n, |i| address(i) + &format!("call fn0(v{i}0, v1, v2)"));
    let reads = each(1..=n, |i| {
        format!("v{i}2 = load.i64 notrap v{i}1 \n trapz v{i}2, user1")
    });
    function(n, |_| 256, 256, &(copies + &reads))
}

fn swaps(n: u32) -> String {
    let step = "call fn0(v3, v1, v2) \n call fn0(v1, v4, v2) \n call fn0(v4, v3, v2)";
    let steps = each(1..=n, |_| step.into());
    function(0, |_| 512, 512, &format!("v4 = iadd v1, v2 \n {steps}"))
}

fn sparse_chain(n: u32) -> String {
    let steps = each(2..=n, |i| {
        address(i) + &format!("call fn0(v{i}0, v{}0, v2)", i - 1)
    });
    let body = format!(
        "{} store notrap v0, v10+8000 \n {steps} call fn0(v1, v{n}0, v2)",
        address(1)
    );
    function(n, |_| 8192, 8192, &body)
}

fn tables(n: u32) -> String {
    let steps = each(1..=n, |i| {
        address(i)
            + &format!(
                "v{i}2 = iconst.i64 {i}
                 store notrap v{i}2, v{i}0
                 v{i}3 = load.i8 notrap v{i}1
                 store v{i}3, v1+{i}"
            )
    });
    function(n, |_| 8, 0, &steps)
}

fn staggered_lives(n: u32) -> String {
    const OVERLAP: u32 = 50;
    let steps = each(1..=n, |i| {
        let old = i.saturating_sub(OVERLAP).max(1);
        address(i)
            + &format!(
                "store notrap v0, v{i}1 \n v{i}2 = load.i64 notrap v{old}1 \n store v{i}2, v1"
            )
    });
    function(n, |i| 72 + 8 * (i % 23), 0, &steps)
}
