//! What holds through the wrapper and through the fork alike.

use crate::programs::{across_a_call, double, function, import, jit, jump_back, plain, run};
use cranelift_codegen::ir::types::{I8, I64};
use cranelift_codegen::ir::{InstBuilder, StackSlotKey, TrapCode};

#[test]
fn slots_disappear() {
    let mut module = jit("speed");
    let mut ctx = double(&mut module);
    ctx.flowgraph();
    assert_eq!(run(module, &mut ctx, 21), (42, vec![0, 0]));
}

#[test]
fn a_key_pins_a_slot() {
    let mut module = jit("speed");
    let mut ctx = double(&mut module);
    let first = ctx.func.sized_stack_slots.values_mut().next();
    first.unwrap().key = Some(StackSlotKey::new(1));
    assert_eq!(run(module, &mut ctx, 21), (42, vec![16, 0]));
}

#[test]
#[cfg(unix)]
fn an_import_with_the_signature_of_vfork_is_known_not_to_be_it() {
    let mut module = jit("speed");
    let mut ctx = across_a_call(&mut module, "getpid");
    assert_eq!(run(module, &mut ctx, 7), (7, vec![0]));
}

#[test]
#[cfg(unix)]
fn setjmp_is_known_whatever_its_signature() {
    let mut module = jit("speed");
    let mut ctx = jump_back(&mut module);
    assert_eq!(run(module, &mut ctx, 7), (7, vec![8, 1024]));
}

#[test]
fn an_imported_memcpy_is_a_copy() {
    let mut module = jit("speed");
    let mut ctx = function(&mut module, [8, 8], |module, pos, argument, [from, to]| {
        let memcpy = import(module, pos.func, "memcpy", &[I64; 3], &[I64]);
        pos.ins().store(plain(), argument, from, 0);
        let len = pos.ins().iconst(I64, 8);
        pos.ins().call(memcpy, &[to, from, len]);
        pos.ins().load(I64, plain(), to, 0)
    });
    assert_eq!(run(module, &mut ctx, 7), (7, vec![0, 0]));
}

/// Lines before 0.138 have no `volatile`, and a user trap code stands for it.
#[test]
fn volatile_accesses_all_stay_at_their_width() {
    let mut volatile = plain();
    if volatile.set_by_name("volatile") != Ok(true) {
        volatile = plain().with_trap_code(Some(TrapCode::unwrap_user(1)));
    }
    let mut module = jit("speed");
    let mut ctx = function(&mut module, [8, 8], |_, pos, device, [local, copy]| {
        pos.ins().store(volatile, device, local, 0);
        pos.ins().store(plain(), device, copy, 0);
        pos.ins().load(I64, volatile, local, 0);
        for _ in 0..2 {
            let word = pos.ins().load(I64, volatile, device, 0);
            pos.ins().store(plain(), word, copy, 0);
        }
        let byte = pos.ins().load(I8, plain(), copy, 1);
        pos.ins().uextend(I64, byte)
    });
    let device = 0x0202_0202_0202_0202_i64;
    assert_eq!(
        run(module, &mut ctx, &raw const device as i64),
        (2, vec![8, 0])
    );

    let (layout, dfg) = (&ctx.func.layout, &ctx.func.dfg);
    let insts = layout.blocks().flat_map(|block| layout.block_insts(block));
    let accesses = insts.filter(|&inst| dfg.insts[inst].memflags_data(dfg) == Some(volatile));
    let types: Vec<_> = accesses.map(|inst| dfg.ctrl_typevar(inst)).collect();
    assert_eq!(types, [I64; 4]);
}
