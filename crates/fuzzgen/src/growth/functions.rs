//! Shapes of one function.
//!
//! Values are numbered by gluing a digit to the index of a step: step 12 owns `v120` to `v129`.
//! Steps count from 1, so that `v0` to `v9` and `block0` to `block2` are free for the rest.

use super::{Entry, each};

pub(super) const SHAPES: &[Entry] = &[
    ("fields in one slot", fields),
    ("copies in a chain", copy_chain),
    (
        "copies along blocks that are laid out backwards",
        backward_chain,
    ),
    ("additions to an address", address_chain),
    ("selects of addresses in a chain", select_chain),
    ("slots that point to the next", pointer_chain),
    ("diamonds over one struct", diamonds),
    (
        "diamonds, each with a slot that lives to the end",
        diamonds_with_slots,
    ),
    ("cases of an interpreter with 64 registers", |cases| {
        interpreter(cases, 64)
    }),
    (
        "cases of an interpreter with a register for 10 cases",
        |cases| interpreter(cases, cases.div_ceil(10)),
    ),
    ("nested loops", nested_loops),
    ("slots that meet at one join", one_join),
    ("copies of 256 MiB", huge_copies),
    ("short copies in one block", short_copies),
    ("escaping slots", escaping_slots),
    ("indexed slots with short lives", indexed_slots),
    ("bytes put into a word in one block", byte_inserts),
    ("copies of a struct of bytes in one block", copies_out),
    ("slots that are live across as many branches", live_slots),
    ("tables that may leave for one exit", early_exits),
    ("results of calls that are summed in a slot", summed_results),
    ("instructions before as wide a table in a loop", wide_table),
    (
        "calls that take a byte from as many edges",
        byte_from_many_edges,
    ),
];

/// `v0` is a number, and `v1` points outside. `fn0` is `memcpy`, and `fn1` is unknown.
fn function(slots: &str, body: &str) -> String {
    format!(
        "function %f(i64, i64) -> i64 {{
             {slots}
             fn0 = %Memcpy(i64, i64, i64)
             fn1 = %unknown(i64)
         block0(v0: i64, v1: i64):
             {body}
         }}"
    )
}

/// The names of the blocks that a step owns. The reader allows no gaps as wide as those of values.
fn blocks(step: u32) -> [String; 3] {
    [0, 1, 2].map(|index| format!("block{}", 3 * step + index))
}

/// `ss0` to `ss{last}`.
fn slots(last: u32, size: u32) -> String {
    each(0..=last, |i| format!("ss{i} = explicit_slot {size}"))
}

/// Defines `v{i}0` as the address of `ss{i}` for `i` in `1..=n`, and stores `v0` there.
fn initialize(n: u32) -> String {
    each(1..=n, |i| {
        format!(
            "v{i}0 = stack_addr.i64 ss{i}
             store notrap v0, v{i}0"
        )
    })
}

/// Stores what is at each `v{i}0` to the outside, and returns.
fn read_all(n: u32) -> String {
    each(1..=n, |i| {
        format!(
            "v{i}9 = load.i64 notrap v{i}0
             store v{i}9, v1"
        )
    }) + "return v0"
}

fn fields(n: u32) -> String {
    let writes = each(1..=n, |i| {
        format!(
            "v{i}0 = stack_addr.i64 ss0+{}
             v{i}1 = iconst.i64 {i}
             store notrap v{i}1, v{i}0",
            8 * (i - 1)
        )
    });
    let body = format!(
        "{writes} brif v0, block1, block2
         block1:
         store notrap v0, v10
         jump block2
         block2:\n"
    );
    function(&slots(0, 8 * n), &(body + &read_all(n)))
}

fn backward_chain(n: u32) -> String {
    let step = |i: u32| {
        format!(
            "block{i}:
             v{i}0 = load.i64 notrap v{}
             store notrap v{i}0, v{}
             jump block{}",
            2 + i % 2,
            3 - i % 2,
            i + 1
        )
    };
    let start = "v2 = stack_addr.i64 ss0
                 v3 = stack_addr.i64 ss1
                 store notrap v0, v3
                 jump block1\n";
    let end = format!("block{}:\n return v{n}0", n + 1);
    function(
        &slots(1, 8),
        &(start.to_owned() + &each((1..=n).rev(), step) + &end),
    )
}

fn copy_chain(n: u32) -> String {
    let copies = each(2..=n, |i| {
        format!(
            "v{i}0 = stack_addr.i64 ss{i}
             call fn0(v{i}0, v{}0, v2)",
            i - 1
        )
    });
    let body = format!(
        "v2 = iconst.i64 24
         v10 = stack_addr.i64 ss1
         call fn0(v10, v1, v2)
         store notrap v0, v10+8
         {copies}
         v3 = load.i32 notrap v{n}0+4
         store v3, v1
         v4 = load.i64 notrap v{n}0+8
         return v4"
    );
    function(&slots(n, 24), &body)
}

/// Each step makes `v{i}0` from the address before it, and the last one is read.
fn chain_from_slot(n: u32, step: impl Fn(u32) -> String) -> String {
    let body = format!(
        "v2 = iconst.i64 8
         v3 = iconst.i64 -8
         v4 = stack_addr.i64 ss0
         store notrap v1, v4
         {} {} v5 = load.i64 notrap v{n}0
         return v5",
        initialize(1),
        each(2..=n, step),
    );
    function(&slots(1, 16), &body)
}

fn address_chain(n: u32) -> String {
    chain_from_slot(n, |i| {
        format!(
            "v{i}0 = iadd v{}0, v{}
             store notrap v0, v{i}0",
            i - 1,
            2 + i % 2
        )
    })
}

fn select_chain(n: u32) -> String {
    chain_from_slot(n, |i| {
        format!(
            "v{i}1 = load.i8 v1
             v{i}0 = select v{i}1, v{}0, v4
             v{i}2 = load.i64 notrap v{i}0
             store v{i}2, v1",
            i - 1
        )
    })
}

fn pointer_chain(n: u32) -> String {
    let links = each(1..n, |i| format!("store notrap v{}0, v{i}0", i + 1));
    let walk = each(2..=n, |i| format!("v{i}1 = load.i64 notrap v{}1", i - 1));
    function(
        &slots(n, 8),
        &format!(
            "{}{links} v11 = load.i64 notrap v10
             {walk} return v{n}1",
            initialize(n)
        ),
    )
}

/// Adds to the `i64` at `address` on one side of a branch.
fn diamond(i: u32, address: &str) -> String {
    let [first, second, third] = blocks(i);
    format!(
        "v{i}1 = load.i8 v1
         brif v{i}1, {first}, {second}
         {first}:
         v{i}2 = load.i64 notrap {address}
         v{i}3 = iadd v{i}2, v0
         store notrap v{i}3, {address}
         jump {third}
         {second}:
         jump {third}
         {third}:"
    )
}

fn diamonds(n: u32) -> String {
    let writes = each(0..8, |field| format!("store notrap v0, v2+{}", 8 * field));
    let steps = each(1..=n, |i| diamond(i, &format!("v2+{}", 8 * (i % 8))));
    let body = format!(
        "v2 = stack_addr.i64 ss0
         {writes}{steps} v3 = iconst.i64 64
         call fn0(v1, v2, v3)
         return v0"
    );
    function(&slots(0, 64), &body)
}

fn diamonds_with_slots(n: u32) -> String {
    let steps = each(1..=n, |i| diamond(i, &format!("v{i}0")));
    function(&slots(n, 8), &(initialize(n) + &steps + &read_all(n)))
}

fn interpreter(cases: u32, registers: u32) -> String {
    let table = each(1..=cases, |i| blocks(i)[0].clone() + ",");
    let bodies = each(1..=cases, |i| {
        let (from, to) = (i % registers + 1, i * 7 % registers + 1);
        let [first, ..] = blocks(i);
        format!(
            "{first}:
             v{i}1 = load.i64 notrap v{from}0
             v{i}2 = iadd v{i}1, v0
             store notrap v{i}2, v{to}0
             jump block1"
        )
    });
    let body = format!(
        "{} jump block1
         block1:
         v2 = load.i32 v1
         br_table v2, block2, [{table} block2]
         {bodies} block2:
         {}",
        initialize(registers),
        read_all(registers),
    );
    function(&slots(registers, 8), &body)
}

/// Each loop has its counter in a slot, and the innermost adds to a sum.
fn nested_loops(n: u32) -> String {
    let heads = each(1..=n, |i| {
        let [first, ..] = blocks(i);
        format!(
            "v{i}0 = stack_addr.i64 ss{i}
             store notrap v0, v{i}0
             jump {first}
             {first}:"
        )
    });
    let latches = each((1..=n).rev(), |i| {
        let [first, second, _] = blocks(i);
        format!(
            "v{i}1 = load.i64 notrap v{i}0
             v{i}2 = iadd v{i}1, v1
             store notrap v{i}2, v{i}0
             brif v{i}2, {first}, {second}
             {second}:"
        )
    });
    let body = format!(
        "v2 = stack_addr.i64 ss0
         store notrap v0, v2
         {heads}
         v3 = load.i64 notrap v2
         v4 = iadd v3, v0
         store notrap v4, v2
         {latches} v5 = load.i64 notrap v2
         return v5"
    );
    function(&slots(n, 8), &body)
}

/// Every slot needs a parameter of the same block.
fn one_join(n: u32) -> String {
    let writes = each(1..=n, |i| format!("store notrap v1, v{i}0"));
    let body = format!(
        "{} brif v0, block1, block2
         block1:
         {writes} jump block2
         block2:
         {}",
        initialize(n),
        read_all(n)
    );
    function(&slots(n, 8), &body)
}

fn huge_copies(n: u32) -> String {
    let copies = each(1..=n, |i| {
        let (to, from) = (3 + i % 2, 4 - i % 2);
        format!(
            "call fn0(v{to}, v{from}, v2)
             v{i}0 = load.i64 notrap v{to}+{}
             store notrap v{i}0, v{to}+{}",
            4096 * i,
            4096 * i + 64
        )
    });
    let body = format!(
        "v2 = iconst.i64 0x1000_0000
         v3 = stack_addr.i64 ss0
         v4 = stack_addr.i64 ss1
         call fn0(v3, v1, v2)
         {copies} call fn0(v1, v3, v2)
         return v0"
    );
    function(&slots(1, 1 << 28), &body)
}

fn escaping_slots(n: u32) -> String {
    let calls = each(1..=n, |i| {
        let [first, second, _] = blocks(i);
        format!(
            "brif v0, {first}, {second}
             {first}:
             call fn1(v{i}0)
             jump {second}
             {second}:"
        )
    });
    function(&slots(n, 8), &(initialize(n) + &calls + &read_all(n)))
}

fn indexed_slots(n: u32) -> String {
    let steps = each(1..=n, |i| {
        let [first, ..] = blocks(i);
        format!(
            "v{i}0 = stack_addr.i64 ss{i}
             store notrap v0, v{i}0
             v{i}1 = iadd v{i}0, v0
             v{i}2 = load.i8 notrap v{i}1
             store v{i}2, v1
             brif v{i}2, {first}, block1
             {first}:"
        )
    });
    function(
        &slots(n, 8),
        &(steps
            + "jump block1
               block1:
               return v0"),
    )
}

/// Each is of outside memory, and becomes 14 moves.
fn short_copies(n: u32) -> String {
    let copies = each(1..=n, |_| "call fn0(v1, v0, v2)".into());
    let body = format!(
        "{}v2 = iconst.i64 63\n{copies}{}",
        initialize(1),
        read_all(1)
    );
    function(&slots(1, 8), &body)
}

fn byte_inserts(n: u32) -> String {
    let steps = each(2..=n, |i| {
        format!(
            "v{i}0 = load.i64 notrap v10
             v{i}1 = imul v{i}0, v0
             istore8 notrap v{i}1, v10+{}",
            i % 8
        )
    });
    function(&slots(1, 8), &(initialize(1) + &steps + &read_all(1)))
}

/// Each step changes one of 64 bytes, and copies all of them out.
fn copies_out(n: u32) -> String {
    let steps = each(1..=n + 64, |i| {
        let copy = if i > 64 { "call fn0(v1, v2, v3)" } else { "" };
        format!(
            "v{i}0 = load.i8 v1+{i}
             store notrap v{i}0, v2+{}
             {copy}",
            i % 64
        )
    });
    let body = format!("v2 = stack_addr.i64 ss0\nv3 = iconst.i64 64\n{steps} return v0");
    function(&slots(0, 64), &body)
}

fn live_slots(n: u32) -> String {
    let writes = each(1..=n, |i| {
        format!(
            "v{i}0 = stack_addr.i64 ss{i}
             v{i}1 = load.i64 v1+{}
             store notrap v{i}1, v{i}0",
            8 * i
        )
    });
    let branches = each(1..=n, |i| {
        let [first, second, _] = blocks(i);
        format!(
            "v{i}2 = load.i8 v1+{i}
             brif v{i}2, {first}, {second}
         {first}:
             store v0, v1
             jump {second}
         {second}:"
        )
    });
    function(&slots(n, 8), &(writes + &branches + &read_all(n)))
}

fn early_exits(n: u32) -> String {
    let tables = each(2..=n, |i| {
        let [next, ..] = blocks(i);
        format!(
            "v{i}0 = load.i32 v1+{}
             br_table v{i}0, block1, [{next}, block1, {next}]
         {next}:
             store notrap v{i}0, v10",
            4 * i
        )
    });
    let body = initialize(1) + &tables + "jump block1\nblock1:\n" + &read_all(1);
    function(&slots(1, 8), &body)
}

fn summed_results(n: u32) -> String {
    let steps = each(2..=n, |i| {
        format!(
            "call fn1(v1)
             v{i}0 = load.i64 v1
             v{i}1 = load.i64 notrap v10
             v{i}2 = iadd v{i}1, v{i}0
             store notrap v{i}2, v10"
        )
    });
    function(&slots(1, 8), &(initialize(1) + &steps + &read_all(1)))
}

fn wide_table(n: u32) -> String {
    let body = format!(
        "{}
         v2 = ireduce.i32 v0
         jump block1(v2)
     block1(v11: i32):
         {}
         br_table v{last}1, block2, [{}block3]
     block3:
         jump block1(v{last}1)
     block2:
         return v0",
        initialize(1),
        each(2..=n + 1, |i| format!("v{i}1 = rotl v{}1, v0", i - 1)),
        "block3, ".repeat(n as usize),
        last = n + 1,
    );
    function(&slots(1, 8), &body)
}

fn byte_from_many_edges(n: u32) -> String {
    let body = format!(
        "{}
         v2 = load.i8 v1
         v3 = ireduce.i32 v0
         br_table v3, block1(v2), [{}block1(v2)]
     block1(v4: i8):
         {}
         return v0",
        initialize(1),
        "block1(v2), ".repeat(n as usize),
        each(1..=n, |_| "call fn2(v4)".to_owned()),
    );
    function(&format!("{}\nfn2 = %takes_byte(i8)", slots(1, 8)), &body)
}
