//! Each fault of Cranelift that has a workaround: that the versions said to have it do, that the others do
//! not, and that the workaround cures it. A failure on a new version means that a workaround can go.

use cranelift_codegen::Context;
use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::ir::{Function, Opcode};
use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::settings::{self, Configurable, Flags};
use cranelift_sroa::{Sroa, cranelift_line};
use cranelift_sroa_filetests::catch_panic;
use cranelift_sroa_filetests::target::Builder;

/// How a fault shows.
#[derive(Clone, Copy)]
enum Symptom {
    DoesNotCompile,
    /// The optimiser removes an instruction with this opcode.
    Drops(Opcode),
    /// The optimised function or the listing of its machine code has this text.
    Shows(&'static str),
}
use Symptom::*;

/// `body` has an address in `v0` and an `i64` in `v1`. `SLOT` stands for a copy to a slot, which
/// the pass removes and stock Cranelift is not given. Lines up to `last_line` have the fault.
#[track_caller]
fn check(last_line: u32, target: &str, symptom: Symptom, body: &str) {
    let function = |slot: &str| {
        let body = body.replace("SLOT", slot);
        let text = format!(
            "function %f(i64, i64) {{
                 ss0 = explicit_slot 8
                 ss1 = explicit_slot 8, key = 1
                 ss2 = explicit_slot 8, key = 2
                 fn0 = %Memcpy(i64, i64, i64)
                 region0 = 0 \"first\"
             block0(v0: i64, v1: i64):
                 v99 = stack_addr.i64 ss0
                 {body}
                 return
             }}"
        );
        let text = if body.contains("region0") {
            text
        } else {
            text.replace("region0 = 0 \"first\"", "")
        };
        cranelift_reader::parse_functions(&text).unwrap().remove(0)
    };
    let mut flags = settings::builder();
    flags.set("opt_level", "speed").unwrap();
    let isa = Builder::named(target, &Flags::new(flags))
        .unwrap()
        .finish()
        .unwrap();

    let stock = function("");
    cranelift_codegen::verify_function(&stock, &*isa).unwrap();
    let has_fault = shows(symptom, stock, &*isa);
    assert_eq!(
        has_fault,
        cranelift_line() <= last_line,
        "whether stock Cranelift has the fault"
    );
    let mut guarded = function("v98 = iconst.i64 8\n call fn0(v99, v1, v98)");
    assert!(Sroa::new().run(&mut guarded, &*isa).is_changed);
    assert!(
        !shows(symptom, guarded.clone(), &*isa),
        "the workaround fails:\n{guarded}"
    );
}

fn shows(symptom: Symptom, func: Function, isa: &dyn TargetIsa) -> bool {
    let count = |func: &Function, opcode| {
        let insts = func
            .layout
            .blocks()
            .flat_map(|block| func.layout.block_insts(block));
        insts
            .filter(|&inst| func.dfg.insts[inst].opcode() == opcode)
            .count()
    };
    let mut ctx = Context::for_function(func.clone());
    ctx.set_disasm(true);
    let listing = catch_panic(|| {
        ctx.compile(isa, &mut ControlPlane::default())
            .ok()?
            .vcode
            .clone()
    });
    match (symptom, listing.ok().flatten()) {
        (DoesNotCompile, listing) => listing.is_none(),
        (_, None) => panic!("this does not compile:\n{func}"),
        (Drops(opcode), _) => count(&ctx.func, opcode) < count(&func, opcode),
        (Shows(text), Some(listing)) => format!("{}{listing}", ctx.func).contains(text),
    }
}

#[test]
fn atomics() {
    let stores = "atomic_store v1, v0\n SLOT\n atomic_store v1, v0";
    check(137, "x86_64", Drops(Opcode::AtomicStore), stores);
    let loads = "jump block1
        block1:\n v2 = atomic_load.i64 v0\n SLOT\n v3 = atomic_load.i64 v0\n v4 = isub v2, v3
        brif v4, block1, block2
        block2:";
    check(135, "x86_64", Drops(Opcode::AtomicLoad), loads);
}

#[test]
fn exact_accesses() {
    let loads = "v2 = load.i64 user1 v0\n SLOT\n v3 = load.i64 user1 v0";
    check(139, "x86_64", Drops(Opcode::Load), loads);
    let stores = "store user1 v0, v0\n SLOT\n store user1 v1, v0";
    check(139, "x86_64", Drops(Opcode::Store), stores);
}

#[test]
fn idempotent_stores() {
    let body = "v2 = load.i64 v0\n SLOT\n v3 = iconst.i64 0\n v4 = bor v2, v3\n store v4, v0";
    check(139, "x86_64", Drops(Opcode::Store), body);
}

#[test]
fn polling() {
    let body = "store notrap v1, v0\n jump block1
        block1:\n v2 = load.i64 notrap v0\n SLOT\n brif v2, block2, block1
        block2:";
    check(139, "x86_64", Drops(Opcode::Load), body);
    let until_two_reads_differ = "jump block1
        block1:\n v2 = load.i64 notrap v0\n SLOT\n v3 = load.i64 notrap v0\n v4 = icmp eq v2, v3
        brif v4, block1, block2
        block2:";
    check(139, "x86_64", Drops(Opcode::Load), until_two_reads_differ);
}

#[test]
fn regions() {
    let body = "v2 = load.i64 v0\n store region0 v1, v0\n SLOT\n v3 = load.i64 v0\n store v3, v1";
    check(139, "x86_64", Drops(Opcode::Load), body);
}

#[test]
fn dead_stores() {
    let endless = "store notrap v0, v0\n SLOT\n brif v1, block1, block2
        block1:\n jump block1
        block2:\n store notrap v1, v0";
    check(137, "x86_64", Drops(Opcode::Store), endless);
    let behind_a_fence = endless.replace(
        " jump block1",
        " fence\n jump block3\n block3:\n jump block3",
    );
    check(138, "x86_64", Drops(Opcode::Store), &behind_a_fence);
    check(
        137,
        "x86_64",
        Drops(Opcode::Store),
        &endless.replace("notrap", "notrap region0"),
    );
}

#[test]
fn fused_comparisons() {
    let body = "v2 = load.f32x4 v1\n SLOT\n v3 = load.f32x4 notrap v0+4\n v4 = fcmp lt v2, v3\n store v4, v1";
    check(137, "x86_64", Shows("cmpltps 4(%rdi)"), body);
}

#[test]
fn far_offsets() {
    let body = "SLOT\n v2 = stack_addr.i64 ss2\n store v1, v2+0x7fff_ffff";
    check(137, "x86_64", DoesNotCompile, body);
    check(137, "aarch64", DoesNotCompile, body);
}

#[test]
fn small_vectors() {
    let of =
        |operation| format!("SLOT\n v2 = load.i32x2 v0\n v3 = {operation} v2, v2\n store v3, v1");
    check(136, "aarch64", DoesNotCompile, &of("isub"));
    check(139, "aarch64", DoesNotCompile, &of("icmp eq"));
}

#[test]
fn float_xor() {
    for ty in ["f16", "f128", "f16x8"] {
        let body = format!("SLOT\n v2 = load.{ty} v0\n v3 = bxor v2, v2\n store v3, v1");
        check(135, "x86_64", DoesNotCompile, &body);
    }
}

#[test]
fn float_minimum() {
    let body = "SLOT\n v2 = f16const 0x1.0p3\n v3 = f16const 0.0\n v4 = fmin v2, v3\n store v4, v0";
    check(
        137,
        "riscv64 has_zfh has_zfhmin",
        Shows("= 0x1.000p3\n    return"),
        body,
    );
}

#[test]
fn shift_amounts() {
    let negative = "SLOT\n v2 = load.i8 v0\n v3 = iconst.i64 -8\n v4 = ishl v2, v3\n v5 = sshr v4, v3\n store v5, v0";
    check(136, "x86_64", DoesNotCompile, negative);
    let wide = "SLOT\n v2 = load.i128 v0\n v3 = iconst.i64 1\n v4 = ishl v3, v2\n v5 = band v1, v4\n trapz v5, user1";
    check(137, "x86_64", DoesNotCompile, wide);
}

#[test]
fn pulley_idioms() {
    for body in [
        "v2 = load.i16 v0\n v3 = iconst.i32 3\n v4 = iconst.i32 13\n v5 = ishl v2, v3\n v6 = ushr v2, v4\n v9 = bor v5, v6",
        "v2 = load.i64x2 v0\n v3 = load.i64x2 v1\n v4 = icmp slt v2, v3\n v9 = bitselect v4, v2, v3",
        "v2 = load.i128 notrap v0\n v3 = load.i128 notrap v1\n v4 = iadd v2, v3\n v9 = isub v2, v4",
        "v2 = load.i32 v0\n v3 = bmask.i32 v2\n v9 = sextend.i128 v3",
    ] {
        check(
            139,
            "pulley64",
            DoesNotCompile,
            &format!("SLOT\n {body}\n store notrap v9, v1"),
        );
    }
}

#[test]
fn wide_selects() {
    let body = "SLOT\n v2 = load.i128 v0\n v3 = load.i128 v1\n v4 = icmp sgt v2, v3\n v5 = select v4, v2, v3\n store v5, v0";
    check(136, "x86_64", DoesNotCompile, body);
    check(135, "aarch64", DoesNotCompile, body);
}
