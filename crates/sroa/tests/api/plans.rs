//! Cuts and homes that decide speed alone, so that no comparison of results can check them.

use crate::support::*;
use cranelift_codegen::ir::{Function, Opcode, Type, types};
use cranelift_sroa::{Fate, Pass, Reason, SlotReport};

/// A function with one slot at v1, and other memory at v0.
fn with_slot(size: u32, body: &str) -> Function {
    parse(&format!(
        "function %plan(i64, i32) system_v {{
            ss0 = explicit_slot {size}
            fn0 = %Memcpy(i64, i64, i64) -> i64 system_v
            fn1 = %Memcmp(i64, i64, i64) -> i32 system_v

        block0(v0: i64, v2: i32):
            v1 = stack_addr.i64 ss0
            v4 = iconst.i64 {size}
            {body}
            return
        }}"
    ))
}

fn plan(func: &mut Function) -> SlotReport {
    let mut options = with_remarks();
    options.disabled.insert(Pass::ElideCopies);
    run(func, options).slots.remove(0)
}

/// Loads a value and uses it, so that the load is no mere copy.
fn consume(ty: Type, offset: u32) -> String {
    let (loaded, sum) = (100 + 2 * offset, 101 + 2 * offset);
    format!(
        "v{loaded} = load.{ty} notrap v1+{offset}
        v{sum} = iadd v{loaded}, v{loaded}
        store v{sum}, v0\n"
    )
}

fn carriers(size: u32, body: &str) -> Vec<Type> {
    let partitions = plan(&mut with_slot(size, body)).partitions;
    partitions.iter().filter_map(|part| part.ty).collect()
}

#[test]
fn a_word_is_carried_whole_only_if_it_is_also_stored_whole() {
    let by_field = "store notrap v2, v1 \n store notrap v2, v1+4\n";
    let loaded_whole = consume(types::I64, 0);
    assert_eq!(
        carriers(8, &format!("{by_field}{loaded_whole}")),
        [types::I32; 2]
    );
    let also_whole = format!("store notrap v0, v1 \n store notrap v2, v1+4 \n {loaded_whole}");
    assert_eq!(carriers(8, &also_whole), [types::I64]);
}

#[test]
fn stored_fields_are_cut_apart_though_they_are_copied_out_as_one_word() {
    let body = "store notrap v2, v1 \n store notrap v2, v1+4 \n v5 = call fn0(v0, v1, v4)";
    assert_eq!(carriers(8, body), [types::I32; 2]);
}

#[test]
fn a_long_copy_is_taken_apart_if_every_word_is_loaded() {
    let loads: String = (0..16).map(|n| consume(types::I64, 8 * n)).collect();
    let body = format!("v5 = call fn0(v1, v0, v4) \n store v4, v0 \n {loads}");
    assert_eq!(carriers(128, &body), [types::I64; 16]);
}

#[test]
fn a_long_copy_is_taken_apart_if_every_word_is_stored() {
    let stores: String = (0..16)
        .map(|n| format!("store notrap v4, v1+{}\n", 8 * n))
        .collect();
    let body = format!("{stores} v5 = call fn0(v0, v1, v4)");
    assert_eq!(carriers(128, &body), [types::I64; 16]);
}

#[test]
fn long_copies_stay_if_they_outweigh_the_loads() {
    let loads: String = (0..32).map(|n| consume(types::I64, 8 * n)).collect();
    let copies: String = (1..=4)
        .map(|n| format!("v2{n} = call fn0(v1, v0, v4)\n"))
        .collect();
    let input = with_slot(256, &format!("{copies}{loads}"));
    let report = plan(&mut input.clone());
    assert_eq!(report.fate, Fate::Memory);
    let remark = report.remark.unwrap();
    assert_eq!(remark.reason, Reason::CheaperInMemory);
    assert_eq!(remark.inst, Some(find(&input, Opcode::Call)[0]));
}

#[test]
fn the_first_long_copy_is_blamed_for_the_bulk() {
    let body = "
        store notrap v2, v1
        @1 v5 = call fn0(v1, v0, v4)
        store v4, v0
        @2 v6 = call fn0(v0, v1, v4)";
    let input = with_slot(512, body);
    let remark = plan(&mut input.clone()).remark.unwrap();
    assert_eq!(remark.reason, Reason::CheaperInMemory);
    assert_eq!(input.srcloc(remark.inst.unwrap()).bits(), 1);
}

#[test]
fn only_a_slot_that_is_too_long_to_promote_is_forwarded() {
    let body = "v5 = call fn0(v1, v0, v4) \n store notrap v2, v1+8 \n v6 = call fn0(v0, v1, v4)";
    let fates = [64, 256].map(|size| run(&mut with_slot(size, body), with_remarks()).slots[0].fate);
    assert_eq!(fates, [Fate::Promoted, Fate::Forwarded]);
}

#[test]
fn words_are_not_written_back_in_a_loop_that_only_lends_them() {
    let stores: String = (0..4)
        .map(|n| format!("store notrap v0, v1+{}\n", 8 * n))
        .collect();
    let body = format!(
        "{stores}
            jump block1
        block1:
            v5 = call fn1(v1, v0, v4)
            v6 = icmp sgt v5, v2
            brif v6, block1, block2
        block2:"
    );
    let mut func = with_slot(32, &body);
    let report = plan(&mut func);
    assert_eq!(effects(&func, block(0)), [Opcode::Store; 4]);
    assert_eq!(effects(&func, block(1)), [Opcode::Call]);
    // The call is no access of this function's.
    assert_eq!(report.accesses_left, 4);
}

#[test]
fn words_are_not_read_back_in_a_loop_that_only_overwrites_them() {
    let loads: String = (0..4).map(|n| consume(types::I64, 8 * n)).collect();
    let body = format!(
        "   jump block1
        block1:
            v5 = call fn0(v1, v0, v0)
            brif v2, block1, block2
        block2:
            {loads}"
    );
    let mut func = with_slot(32, &body);
    plan(&mut func);
    assert_eq!(effects(&func, block(1)), [Opcode::Call]);
}

#[test]
fn words_are_read_back_once_for_two_copies() {
    let copy_out = |result| format!("v{result} = call fn0(v0, v1, v4)\n");
    let body = format!(
        "v5 = call fn0(v1, v0, v0) \n {}{}",
        copy_out(6),
        copy_out(7)
    );
    assert_eq!(plan(&mut with_slot(32, &body)).fate, Fate::Partial);
}

#[test]
fn a_slot_whose_tag_would_pass_two_gibibytes_is_not_chosen() {
    let chosen_size = |last: usize| {
        let mut text = String::from("function %many(i64, i8) -> i64 system_v {\n");
        text.extend((0..=last).map(|n| format!("ss{n} = explicit_slot 8\n")));
        text += &format!(
            "block0(v0: i64, v1: i8):
                v2 = stack_addr.i64 ss{last}
                store notrap v0, v2
                v3 = select v1, v2, v0
                v4 = load.i64 v3
                return v4
            }}"
        );
        let mut func = parse(&text);
        plan(&mut func);
        sizes(&func).iter().sum::<u32>()
    };
    assert_eq!([16_381, 16_383].map(chosen_size), [0, 8]);
}
