//! What the checker takes for a difference, and what it lets pass.

use cranelift_codegen::ir::Function;
use cranelift_codegen::isa::{self, OwnedTargetIsa};
use cranelift_codegen::{settings, verify_function};
use cranelift_sroa_check::machine::Fault;
use cranelift_sroa_check::{Checker, Constant, Diagnoser, Options, Pointer, Report, Rewritten};
use std::time::Duration;

fn target(name: &str) -> OwnedTargetIsa {
    let flags = settings::Flags::new(settings::builder());
    isa::lookup_by_name(name).unwrap().finish(flags).unwrap()
}

/// `v0` and `v1` are parameters, `v2` and `v3` point to slots of 16 bytes and `v4` to one of 32, and
/// `v5` is 16. A `|` stands for a new line, and `v9` is the result unless the body returns itself.
fn function(body: &str) -> Vec<Function> {
    let end = match body {
        _ if body.contains("return") => "",
        _ if body.contains("v9 =") => "return v9",
        _ => "return v5",
    };
    let body = body.replace('|', "\n");
    let text = format!(
        "function %f(i64, i64) -> i64 system_v {{
             ss0 = explicit_slot 16
             ss1 = explicit_slot 16
             ss2 = explicit_slot 32, align = 16
             gv0 = symbol %table
             sig0 = (i64) system_v
             fn0 = %unknown sig0
             fn1 = %Memcpy(i64, i64, i64) system_v
             fn2 = %memcmp(i64, i64, i64) -> i32 system_v
             fn3 = %by_value(i64 sarg(16)) system_v
             fn4 = %strlen(i64) -> i64 system_v
             fn5 = %posix_memalign(i64, i64, i64) -> i32 system_v
             region0 = 0 \"a\"
             region1 = 1 \"b\"
         block0(v0: i64, v1: i64):
             v2 = stack_addr.i64 ss0
             v3 = stack_addr.i64 ss1
             v4 = stack_addr.i64 ss2
             v5 = iconst.i64 16
             {body}
             {end}
         }}"
    );
    let functions = cranelift_reader::parse_functions(&text).unwrap();
    verify_function(&functions[0], &*target("x86_64")).unwrap();
    functions
}

fn check(before: &str, after: &str, options: &Options) -> Report {
    let (before, after) = (function(before), function(after));
    Checker::new(&before, &after, &*target("x86_64"), options).check_all()
}

#[track_caller]
fn agrees(before: &str, after: &str) {
    let report = check(before, after, &Options::default());
    assert!(report.differences.is_empty(), "{}", report.differences[0]);
    assert_eq!(report.compared, 1);
}

#[track_caller]
fn differs(before: &str, after: &str, message: &str) {
    agrees(before, before);
    let report = check(before, after, &Options::default());
    let found = report.differences.first().map(|found| &found.message);
    assert!(
        found.is_some_and(|found| found.contains(message)),
        "{found:?}"
    );
}

#[test]
fn results_and_outside_memory() {
    differs("v9 = iadd v0, v1", "v9 = bxor v0, v1", "result 0");
    differs("store v1, v0", "istore32 v1, v0", "in outside memory");
    differs("", "store notrap v1, v0", "has written");
    differs(
        "v9 = uload8.i64 notrap v0",
        "v6 = load.i64 notrap v0|v9 = uload8.i64 notrap v0",
        "not touched",
    );
    agrees("v6 = load.i64 notrap v0|store notrap v6, v0", "");
}

#[test]
fn the_output_may_be_more_defined_and_never_less() {
    let half = "istore32 v0, v2|v9 = load.i64 v2";
    agrees(half, "v6 = ireduce.i32 v0|v9 = sextend.i64 v6");
    differs("store v0, v2|v9 = load.i64 v2", half, "result 0");
    differs(
        "store v5, v2|store v5, v2+8|call fn1(v0, v2, v5)",
        "store v5, v2|call fn1(v0, v2, v5)",
        "unwritten",
    );
    // A bit-field in a word that is otherwise unwritten.
    let field = |bit| format!("v6 = load.i64 v2|v7 = {bit} v6, v5|v9 = band v7, v5");
    differs(&field("bor"), &field("band"), "result 0");
}

#[test]
fn pointer_parameters_sometimes_alias() {
    differs(
        "v9 = load.i64 notrap v0|store notrap v5, v1",
        "store notrap v5, v1|v9 = load.i64 notrap v0",
        "result 0",
    );
}

#[test]
fn an_unknown_callee_sees_and_changes_all_that_it_can_reach() {
    differs(
        "store v1, v2+8|call fn0(v2)",
        "call fn0(v2)",
        "byte 8 of ss0",
    );
    differs(
        "store v1, v3|store v3, v2|call fn0(v2)",
        "store v3, v2|call fn0(v2)",
        "of ss1",
    );
    differs(
        "store notrap v1, v0|call fn0(v5)",
        "call fn0(v5)|store notrap v1, v0",
        "outside memory",
    );
    differs(
        "call fn0(v2)|store v1, v2|call fn0(v5)|v9 = load.i64 v2",
        "call fn0(v2)|store v1, v2|call fn0(v5)|return v1",
        "result 0",
    );
    differs(
        "v9 = load.i64 notrap v0|call fn0(v5)",
        "call fn0(v5)|v9 = load.i64 notrap v0",
        "",
    );
    differs(
        "call fn0(v0)|call fn0(v1)",
        "call fn0(v1)|call fn0(v0)",
        "argument 0",
    );
    differs(
        "store v1, v2|call fn3(v2)",
        "store v0, v2|call fn3(v2)",
        "struct argument",
    );
    agrees(
        "call fn3(v2)|store v1, v2|call fn0(v5)|v9 = load.i64 v2",
        "call fn3(v3)|call fn0(v5)|return v1",
    );
}

#[test]
fn a_callee_of_the_c_library_only_borrows() {
    let length =
        "store v0, v2|store v1, v2+8|v6 = stack_addr.i64 ss0+8|v7 = call fn4(v6)|v9 = load.i64 v2";
    agrees(
        length,
        "store v1, v3+8|v6 = stack_addr.i64 ss1+8|v7 = call fn4(v6)|return v0",
    );
    differs(length, "v7 = call fn4(v3)|return v0", "from a lent pointer");
    let allocate = "store v0, v2|store v1, v2+8|v8 = call fn5(v2, v5, v5)";
    agrees(
        &format!("{allocate}|v9 = load.i64 v2+8"),
        "v8 = call fn5(v3, v5, v5)|return v1",
    );
    differs(
        &format!("{allocate}|v9 = load.i64 v2"),
        "v8 = call fn5(v3, v5, v5)|return v0",
        "result 0",
    );
}

#[test]
fn slots_are_compared_by_what_they_hold() {
    let two = "store v0, v2|store v1, v3|call fn0(v2)|call fn0(v3)";
    agrees(
        two,
        "v6 = iadd v4, v5|store v0, v6|store v1, v4|call fn0(v6)|call fn0(v4)",
    );
    agrees(
        "store v0, v2|call fn1(v3, v2, v5)|call fn0(v3)",
        "store v0, v2|call fn0(v2)",
    );
    differs(
        "call fn0(v2)|call fn0(v3)",
        "call fn0(v2)|call fn0(v2)",
        "share bytes",
    );
    differs(
        "call fn0(v2)|call fn0(v2)",
        "call fn0(v2)|call fn0(v3)",
        "does not point",
    );
    differs("call fn0(v4)", "call fn0(v2)", "32 live bytes");
    differs(
        "call fn0(v2)",
        "v6 = stack_addr.i64 ss2+4|call fn0(v6)",
        "not aligned",
    );
}

#[test]
fn an_address_can_be_cut_up_and_put_together() {
    let halves =
        "store v2, v3|v6 = uload32 v3|v7 = uload32 v3+4|v8 = iconst.i64 32|v10 = ishl v7, v8
                  v11 = bxor v10, v6|store v0, v11|v9 = load.i64 v2";
    differs(halves, "return v1", "result 0");
    agrees(halves, "return v0");
}

#[test]
fn traps_and_the_memory_at_a_trap() {
    differs("trapz v1, user1", "trapz v1, user2", "traps with user2");
    differs(
        "store notrap v5, v0|trapz v1, user1",
        "trapz v1, user1|store notrap v5, v0",
        "outside memory",
    );
    let nullable = "store v1, v2|v6 = iconst.i64 0|v7 = select v0, v2, v6";
    agrees(&format!("{nullable}|v9 = load.i64 notrap v7"), "return v1");
    differs(
        &format!("{nullable}|v9 = load.i64 v7"),
        "return v1",
        "where the input traps",
    );
    differs("v6 = udiv v0, v1", "", "where the input traps");
    differs("v6 = load.i64 v0", "", "where the input traps");
    differs(
        "v9 = load.i64 v0",
        "v9 = load.i64 notrap v0",
        "no trap code",
    );
    differs(
        "store user1 v5, v0|store user1 v1, v0",
        "store user1 v1, v0",
        "with user1",
    );
    differs(
        "v6 = load.i64 user1 v0",
        "v6 = load.i32 user1 v0",
        "loads 4 bytes",
    );
}

#[test]
fn flags_that_a_run_contradicts() {
    differs(
        "v9 = load.i64 notrap v0",
        "v9 = load.i64 notrap aligned v0",
        "alignment",
    );
    differs(
        "v6 = load.i64x2 v2",
        "v6 = load.i64x2 aligned v2",
        "alignment",
    );
    differs(
        "v6 = load.i64x2 aligned v2",
        "v6 = load.i64x2 aligned v4+8",
        "alignment",
    );
    let load = |flags| format!("v9 = load.i64 notrap {flags} v0|store notrap v1, v0");
    differs(&load(""), &load("readonly"), "`readonly`");
    let load = |flags| format!("v9 = load.i64 notrap {flags} v0|call fn0(v5)");
    differs(&load(""), &load("readonly"), "`readonly`");
    let guarded = |flags| {
        format!(
            "brif v0, block1, block2|block1:|v6 = load.i64 notrap readonly {flags} v0|return v6|block2:|return v5"
        )
    };
    differs(&guarded(""), &guarded("can_move"), "`can_move`");
    agrees(&guarded("can_move"), &guarded("can_move"));
    // The load moves just as far, however long the way to its address is.
    let steps: String = (100..140)
        .map(|step| format!("v{} = bor v{step}, v{step}|", step + 1))
        .collect();
    let far = |flags| {
        guarded(flags)
            .replace("v6 =", &format!("v100 = bor v0, v0|{steps}v6 ="))
            .replace(" v0|return", " v140|return")
            .replace("brif v0", "brif v1")
    };
    let near = guarded("can_move").replace("brif v0", "brif v1");
    agrees(&far("can_move"), &near);
    differs(&far(""), &far("can_move"), "`can_move`");
    differs(
        "store region0 v0, v2|store region1 v0, v3|store region0 v0, v2",
        "store region0 v0, v2|store region1 v0, v2|store region0 v0, v2",
        "alias regions",
    );
}

#[test]
fn exceptions_and_other_threads() {
    let caught = |value| {
        format!(
            "try_call fn0(v5), sig0, block1, [tag3: block2(exn0)]|block1:|return v5|block2(v6: i64):|return {value}"
        )
    };
    differs(&caught("v6"), &caught("v5"), "result 0");
    differs(
        "store notrap v5, v0|fence",
        "fence|store notrap v5, v0",
        "outside memory",
    );
}

#[test]
fn another_thread_may_be_using_a_slot_that_has_escaped() {
    let (escape, store_back) = ("store v0, v2|call fn0(v2)", "v6 = load.i64 v2|store v6, v2");
    let after = format!("{escape}|{store_back}|fence");
    differs(&format!("{escape}|fence"), &after, "has written byte 0");
    // No thread can count on a slot whose function returns without a word.
    agrees(escape, &format!("{escape}|{store_back}"));
}

#[test]
fn two_slots_have_two_addresses() {
    let before =
        function("v6 = isub v2, v3|v7 = iconst.i64 0|v8 = icmp eq v6, v7|v9 = uextend.i64 v8");
    let mut after = before.clone();
    after[0].sized_stack_slots.values_mut().next().unwrap().size = 0;
    let report = Checker::new(&before, &after, &*target("x86_64"), &Options::default()).check_all();
    assert!(report.differences[0].message.contains("is 0x1 and not 0x0"));
}

#[test]
fn only_the_sign_of_memcmp_counts() {
    let test = |cond, a, b| {
        format!(
            "v6 = call fn2({a}, {b}, v5)|v7 = iconst.i32 0|v8 = icmp {cond} v6, v7|v9 = uextend.i64 v8"
        )
    };
    agrees(&test("slt", "v0", "v1"), &test("sgt", "v1", "v0"));
    differs(
        &test("slt", "v0", "v1"),
        &test("slt", "v1", "v0"),
        "result 0",
    );
}

#[test]
fn the_interpreter_gives_other_instructions_their_meaning() {
    agrees("v9 = iabs v0", "v6 = ineg v0|v9 = smax v0, v6");
    differs("v9 = clz v0", "v9 = ctz v0", "result 0");
}

#[test]
fn inputs_are_steered_by_what_branches_compare() {
    let deep = |value| {
        format!(
            "v6 = iconst.i64 0x1234_5678_9abc|v7 = iadd v1, v5|v8 = icmp eq v7, v6|brif v8, block1, block3
             block1:|v10 = load.i64 notrap v0|v11 = load.i32 notrap v10+4|store v11, v2|v12 = load.i32 v2
             v13 = iconst.i32 0xfeed_beef|v14 = icmp ne v12, v13|brif v14, block3, block2
             block2:|return {value}|block3:|return v5"
        )
    };
    differs(&deep("v1"), &deep("v6"), "result 0");
}

#[test]
fn a_run_that_breaks_the_contract_or_never_ends_is_set_apart() {
    let options = Options::default();
    let report = check("v9 = load.i64 v2+12", "", &options);
    assert!(report.differences.is_empty() && report.compared == 0 && report.runs.undefined > 0);
    let fault = report.overruns.values().next();
    assert!(matches!(fault, Some(Fault::OutOfBounds { bytes, .. }) if *bytes == (12..20)));

    let endless = "jump block1|block1:|jump block1|block2:|return v5";
    let report = check(endless, "", &options);
    assert!(report.differences.is_empty() && report.compared == 0 && report.runs.endless > 0);
    differs("", endless, "runs on");
    differs("", "store v0, v2+16", "bytes 16..24 of ss0");
}

#[test]
fn constant_data_may_be_folded_once_it_is_known() {
    let before = "v6 = symbol_value.i64 gv0|v7 = load.i64 notrap v6+8|v9 = load.i64 notrap v7-4";
    differs(before, "", "result 0");
    let mut options = Options::default();
    let table = Constant {
        bytes: [16u64, 0].map(u64::to_le_bytes).concat(),
        pointers: vec![Pointer {
            offset: 8,
            symbol: "table".to_owned(),
            addend: 4,
        }],
    };
    options.constants.insert("table".to_owned(), table);
    let report = check(before, "", &options);
    assert!(report.differences.is_empty() && report.compared == 1);
}

#[test]
fn only_a_local_function_may_go() {
    let (before, isa, mut options) = (function(""), target("x86_64"), Options::default());
    let report = Checker::new(&before, &[], &*isa, &options).check_all();
    assert_eq!(report.differences.len(), 1);
    options.exports = Some(Default::default());
    let report = Checker::new(&before, &[], &*isa, &options).check_all();
    assert_eq!((report.differences.len(), report.changed), (0, 1));
}

#[test]
fn byte_order_and_the_width_of_pointers() {
    let text = |offset| {
        let text = format!(
            "function %f(i32) -> i32 {{
                 ss0 = explicit_slot 4
             block0(v0: i32):
                 v1 = stack_addr.i32 ss0
                 store v0, v1
                 v2 = {offset}
                 return v2
             }}"
        );
        cranelift_reader::parse_functions(&text).unwrap()
    };
    let (native, big) = (text("uload8.i32 v1+3"), text("load.i32 big v1"));
    let options = Options::default();
    for (name, is_big) in [("pulley32", false), ("pulley32be", true)] {
        let differences = |before: &[Function], after: &[Function]| {
            let report = Checker::new(before, after, &*target(name), &options).check_all();
            report.differences.len()
        };
        assert_eq!(differences(&big, &text("bor v0, v0")), usize::from(!is_big));
        assert_eq!(differences(&native, &text("uload8.i32 v1")), 1);
    }
}

#[test]
fn a_difference_is_blamed_on_its_pass_and_shrunk() {
    // The second of three changes turns each subtraction into an addition.
    let rewrite = |functions: &[Function], limit: Option<u64>| {
        let count = limit.unwrap_or(3).min(3) as usize;
        let mut text = functions[0].to_string();
        if count >= 2 {
            text = text.replace("isub", "iadd");
        }
        let changes = ["first", "second", "third"].map(|pass| (functions[0].name.clone(), pass));
        Some(Rewritten {
            functions: cranelift_reader::parse_functions(&text).ok()?,
            changes: changes[..count].to_vec(),
        })
    };
    let before = function(
        "store v0, v2|call fn0(v2)|brif v1, block1, block2
         block1:|v6 = load.i64 v2|v7 = isub v6, v1|store v7, v0|jump block2|block2:|return v5",
    );
    let (isa, options) = (target("x86_64"), Options::default());
    let after = rewrite(&before, None).unwrap().functions;
    let report = Checker::new(&before, &after, &*isa, &options).check_all();
    let input = &report.differences[0].input;
    let diagnoser = Diagnoser {
        isa: &*isa,
        options: &options,
        rewrite: &rewrite,
    };
    assert_eq!(diagnoser.blame(&before, input).unwrap().1, "second");
    let small = diagnoser.shrink(before, input, Duration::from_secs(600));
    let count = cranelift_sroa_check::reduce::instructions(&small[0]).count();
    assert!(
        count <= 6 && small[0].to_string().contains("isub"),
        "{}",
        small[0]
    );
}
