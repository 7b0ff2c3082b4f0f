//! A JIT that knows nothing of the pass, but for the test of its options.

#![cfg(test)]

use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::{CodegenError, Context, timing};
use cranelift_jit::{JITBuilder, JITModule};
use cranelift_module::{Linkage, Module, default_libcall_names};

/// Doubles its argument, by way of two slots.
const DOUBLE: &str = "
    function %double(i64) -> i64 {
        ss0 = explicit_slot 16
        ss1 = explicit_slot 8
    block0(v0: i64):
        v1 = stack_addr.i64 ss0
        v2 = stack_addr.i64 ss1
        store v0, v1+8
        store v0, v2
        jump block1
    block1:
        v3 = load.i64 v1+8
        v4 = load.i64 v2
        v5 = iadd v3, v4
        return v5
    }";

fn jit(opt_level: &str) -> JITModule {
    let flags = [("opt_level", opt_level)];
    JITModule::new(JITBuilder::with_flags(&flags, default_libcall_names()).unwrap())
}

fn parse(module: &JITModule, text: &str) -> Context {
    let mut func = cranelift_reader::parse_functions(text).unwrap().remove(0);
    func.signature.call_conv = module.isa().default_call_conv();
    for signature in func.dfg.signatures.values_mut() {
        signature.call_conv = module.isa().default_call_conv();
    }
    Context::for_function(func)
}

/// Compiles and calls the function, and gives its result and the sizes of its slots.
fn run(mut module: JITModule, mut ctx: Context, argument: i64) -> (i64, Vec<u32>) {
    let id = module.declare_anonymous_function(&ctx.func.signature);
    let id = id.unwrap();
    module.define_function(id, &mut ctx).unwrap();
    module.finalize_definitions().unwrap();
    let code = module.get_finalized_function(id);
    // SAFETY: every function here has this signature.
    let code: extern "C" fn(i64) -> i64 = unsafe { std::mem::transmute(code) };
    let slots = ctx.func.sized_stack_slots.values();
    (code(argument), slots.map(|slot| slot.size).collect())
}

#[test]
fn slots_disappear_unless_nothing_is_optimised() {
    for (opt_level, sizes) in [
        ("speed", [0, 0]),
        ("speed_and_size", [0, 0]),
        ("none", [16, 8]),
    ] {
        let module = jit(opt_level);
        let mut ctx = parse(&module, DOUBLE);
        ctx.flowgraph();
        assert_eq!(run(module, ctx, 21), (42, sizes.into()), "{opt_level}");
    }
}

#[test]
fn a_key_pins_a_slot() {
    let module = jit("speed");
    let ctx = parse(&module, &DOUBLE.replace("slot 16", "slot 16, key = 1"));
    assert_eq!(run(module, ctx, 21), (42, vec![16, 0]));
}

#[test]
fn the_options_are_in_the_context() {
    let module = jit("speed");
    let mut ctx = parse(&module, DOUBLE);
    ctx.sroa.options.slot_limit = Some(1);
    assert_eq!(run(module, ctx, 21), (42, vec![0, 8]));
}

#[test]
#[cfg(unix)]
fn a_store_between_setjmp_and_longjmp_is_kept() {
    let text = "
        function %jump(i64) -> i64 {
            ss0 = explicit_slot 8
            ss1 = explicit_slot 1024, align = 16
            fn0 = u0:0(i64) -> i32
            fn1 = u0:1(i64, i32)
        block0(v0: i64):
            v1 = stack_addr.i64 ss0
            v2 = iconst.i64 1
            store v2, v1
            v3 = stack_addr.i64 ss1
            v4 = call fn0(v3)
            brif v4, block2, block1
        block1:
            store v0, v1
            v5 = iconst.i32 1
            call fn1(v3, v5)
            trap user1
        block2:
            v6 = stack_addr.i64 ss0
            v7 = load.i64 v6
            return v7
        }";
    let mut module = jit("speed");
    let ctx = parse(&module, text);
    let signatures = ctx.func.dfg.signatures.values();
    for (name, signature) in ["_setjmp", "_longjmp"].into_iter().zip(signatures) {
        let declared = module.declare_function(name, Linkage::Import, signature);
        declared.unwrap();
    }
    assert_eq!(run(module, ctx, 7), (7, vec![8, 1024]));
}

#[test]
fn the_pass_has_its_own_line_in_the_timings() {
    let module = jit("speed");
    let long = DOUBLE.replace("store v0, v2", &"store v0, v2\n".repeat(5000));
    let ctx = parse(&module, &long);
    run(module, ctx, 0);
    let report = timing::take_current().to_string();
    assert!(report.contains("Scalar replacement"), "{report}");
}

#[test]
fn an_invalid_function_gets_the_error_of_the_verifier() {
    let module = jit("speed");
    let mut ctx = parse(&module, &DOUBLE.replace("jump block1", ""));
    let result = ctx.optimize(module.isa(), &mut ControlPlane::default());
    assert!(matches!(result, Err(CodegenError::Verifier(_))));
}

#[test]
fn a_context_still_crosses_threads() {
    fn is_send<T: Send>() {}
    is_send::<Context>();
}
