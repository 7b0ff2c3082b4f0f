//! What newer lines of Cranelift add to CLIF. An older line gets the nearest thing that it has.
//! `cargo xtask line` runs these on the newer ones.

use cranelift_codegen::ir::{Function, UserStackMapEntry, types};
use cranelift_codegen::settings::{self, Flags};
use cranelift_sroa::{Sroa, cranelift_line};
use cranelift_sroa_filetests::{PassOptions, Source, prepare, target};

/// The last function of `text`, after the inliner and the passes.
fn rewritten(text: &str) -> Function {
    let source = Source::new("test", &format!("target x86_64\n{text}"));
    let mut file = source.parse().unwrap();
    let isa = target::of_file(&file).unwrap();
    let mut options = PassOptions::default();
    options.settings.inline = true;
    prepare(&mut file.functions, &*isa, &options).unwrap();
    file.functions.pop().unwrap()
}

#[test]
fn no_pass_touches_a_volatile_access() {
    let volatile = if cranelift_line() >= 138 {
        "notrap volatile"
    } else {
        "user1"
    };
    let text = "
        function %read(i64) -> i64 {
        block0(v0: i64):
            v1 = load.i64 VOLATILE v0
            return v1
        }

        function %f(i64, i8) -> i8 {
            ss0 = explicit_slot 256
            ss1 = explicit_slot 256
            ss2 = explicit_slot 8
            ss3 = explicit_slot 8
            fn0 = colocated %read(i64) -> i64
            fn1 = %Memcpy(i64, i64, i64)

        block0(v0: i64, v1: i8):
            v2 = stack_addr.i64 ss0
            v3 = stack_addr.i64 ss1
            v4 = stack_addr.i64 ss2
            v5 = stack_addr.i64 ss3
            ; A result that nobody uses.
            v6 = call fn0(v0)
            ; A slot that is only a copy.
            v7 = iconst.i64 256
            call fn1(v2, v0, v7)
            v8 = load.i64 VOLATILE v2+8
            ; A word that is only moved, and of which one byte is read.
            v9 = load.i64 VOLATILE v0+16
            store notrap v9, v3
            v10 = load.i8 notrap v3+1
            ; A word that is put together from two halves.
            istore32 notrap v7, v3+8
            istore32 notrap v8, v3+12
            v11 = load.i64 notrap v3+8
            store VOLATILE v11, v0+24
            ; A chosen address, and a store that nobody reads.
            v12 = select v1, v4, v5
            store VOLATILE v7, v12
            return v10
        }";
    let func = rewritten(&text.replace("VOLATILE", volatile));
    let is_marked = |&inst: &_| func.dfg.display_inst(inst).to_string().contains(volatile);
    let insts = func
        .layout
        .blocks()
        .flat_map(|block| func.layout.block_insts(block));
    let accesses = insts.filter(is_marked).map(|inst| {
        format!(
            "{}.{}",
            func.dfg.insts[inst].opcode(),
            func.dfg.ctrl_typevar(inst)
        )
    });
    let expected = "load.i64 load.i64 load.i64 store.i64 store.i64";
    assert_eq!(Vec::from_iter(accesses).join(" "), expected, "{func}");
}

#[test]
fn any_safepoint_keeps_the_slots_of_its_stack_map() {
    let mut func = cranelift_reader::parse_functions(&format!(
        "function %f(i64) {{
            ss0 = explicit_slot 8
            fn0 = %collect(i64) -> i64
        block0(v0: i64):
            v1 = stack_addr.i64 ss0
            store notrap v0, v1
            v2 = {}
            return
        }}",
        if cranelift_line() >= 138 {
            "interrupt_poll v0, v0, user1"
        } else {
            "call fn0(v0)"
        }
    ))
    .unwrap()
    .remove(0);
    let entry = func.layout.entry_block().unwrap();
    let safepoint = func.layout.block_insts(entry).nth(2).unwrap();
    let slot = func.sized_stack_slots.keys().next().unwrap();
    let root = UserStackMapEntry {
        ty: types::I64,
        slot,
        offset: 0,
    };
    func.dfg.append_user_stack_map_entry(safepoint, root);

    let isa = target::Builder::named("x86_64", &Flags::new(settings::builder())).unwrap();
    assert!(
        !Sroa::new()
            .run(&mut func, &*isa.finish().unwrap())
            .is_changed,
        "{func}"
    );
}
