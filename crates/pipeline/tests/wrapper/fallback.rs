//! The way back to the input.

use crate::support::*;
use cranelift_codegen::ir::{FuncRef, Function, UserFuncName};
use cranelift_codegen::{CodegenError, Context};
use cranelift_jit::JITModule;
use cranelift_module::{Linkage, Module, ModuleError};
use cranelift_sroa_pipeline::sroa::{Callee, Callees};
use cranelift_sroa_pipeline::{Compilation, Pipeline, SroaModule};

type Done = Vec<Compilation<u32, CodegenError>>;

/// Compiles a local callee and its exported caller, to the bytes of their slots.
fn compile(fall_back: bool, callees: &(dyn Callees + Sync), fault: fn() -> CodegenError) -> Done {
    let module = host_jit();
    let mut funcs = [SQUARE_IN_PLACE, LENDER].map(|text| parse(&module, text).func);
    funcs[1].name = UserFuncName::user(0, 1);
    let mut pipeline = Pipeline::new();
    (pipeline.inline, pipeline.fall_back) = (true, fall_back);
    pipeline.module.exports = Some([funcs[1].name.clone()].into_iter().collect());
    pipeline.compile_module(
        &funcs,
        module.isa(),
        callees,
        |index, ctx: &mut Context| match (index, slot_bytes(ctx)) {
            (1, 0) => Err(fault()),
            (_, bytes) => Ok(bytes),
        },
    )
}

#[track_caller]
fn assert_fell_back(done: &Done, cause: &str) {
    let outcome = &done[1].outcome;
    assert!(
        outcome.fallback.as_ref().unwrap().contains(cause),
        "{outcome:?}"
    );
    assert_eq!(outcome.report.stats.fallbacks, 1);
    assert!(matches!(done[1].result, Some(Ok(8))));
    // The input calls it, so it is needed after all.
    assert!(matches!(done[0].result, Some(Ok(0))));
}

#[test]
fn an_error_or_a_panic_on_our_output_compiles_the_input() {
    assert_fell_back(
        &compile(true, &(), || CodegenError::Unsupported("this".into())),
        "this",
    );
    assert_fell_back(
        &compile(true, &(), || panic!("in the backend")),
        "in the backend",
    );
}

#[test]
fn so_does_a_panic_in_our_passes() {
    struct Panics;
    impl Callees for Panics {
        fn describe(&self, _: &Function, _: FuncRef) -> Callee<'_> {
            panic!("in a pass")
        }
    }
    assert_fell_back(&compile(true, &Panics, || unreachable!()), "in a pass");
}

#[test]
fn without_the_fallback_the_error_stays() {
    let done = compile(false, &(), || CodegenError::CodeTooLarge);
    assert!(matches!(
        done[1].result,
        Some(Err(CodegenError::CodeTooLarge))
    ));
    assert!(done[1].outcome.fallback.is_none());
}

/// Defines a caller whose frame is so near Cranelift's limit that its callee's slot does not fit.
fn fill_a_frame<When>(module: &mut SroaModule<JITModule, When>) -> Result<(), ModuleError>
where
    SroaModule<JITModule, When>: Module,
{
    let with_slot = |slot: &str, call: &str| {
        format!(
            "function %f(i64) -> i64 {{
            ss0 = explicit_slot {slot}
            fn0 = colocated u0:0(i64) -> i64
        block0(v0: i64):
            v1 = stack_addr.i64 ss0
            v2 = iadd v1, v0
            store v0, v2
            {call}
            return v3
        }}"
        )
    };
    let callee = with_slot("512", "v4 = iadd v2, v0\n v3 = load.i64 v4");
    module.configure("inline always-inline=callee").unwrap();
    let id = declare_as(module, "callee", Linkage::Local, &callee);
    define_as(module, id, &callee);
    let caller = with_slot("0x3fff_ff00, key = 1", "v3 = call fn0(v0)");
    let id = declare_as(module, "caller", Linkage::Export, &caller);
    let mut ctx = parse(module, &caller);
    module.define_function(id, &mut ctx)
}

#[test]
fn both_modes_of_the_wrapper_fall_back_and_count_it() {
    let mut module = SroaModule::new(host_jit());
    fill_a_frame(&mut module).unwrap();
    assert_eq!(module.stats().fallbacks, 1);
    assert!(fill_a_frame(&mut strict(SroaModule::new(host_jit()))).is_err());

    let mut module = SroaModule::whole(host_jit());
    fill_a_frame(&mut module).unwrap();
    let done = module
        .finalize_only(&[], JITModule::finalize_definitions)
        .unwrap();
    assert_eq!(module.stats().fallbacks, 1);
    assert!(done.iter().all(|definition| definition.code.is_some()));

    let mut module = strict(SroaModule::whole(host_jit()));
    fill_a_frame(&mut module).unwrap();
    assert!(module.finalize(JITModule::finalize_definitions).is_err());
}
