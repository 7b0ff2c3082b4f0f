//! What an embedder declares of callees, above all of those that it calls through pointers.

use crate::support::*;
use cranelift_codegen::ir::Signature;
use cranelift_jit::JITModule;
use cranelift_module::{DataDescription, FuncId, Linkage, Module};
use cranelift_sroa_pipeline::sroa::{PointerUse, Reason, Summary};
use cranelift_sroa_pipeline::{CallTarget, Outcome, SroaModule};

extern "C" fn double(value: &mut i64) -> i64 {
    *value *= 2;
    0
}

/// Lends half of a slot to what `target` defines as `v9`, a function with the signature `result`.
fn caller(target: &str, result: &str) -> String {
    let callee = if target.contains("fn0") {
        "fn0 = u0:0 sig0"
    } else {
        ""
    };
    format!(
        "function %f(i64) -> i64 {{
            ss0 = explicit_slot 16, align = 8
            sig0 = (i64) -> {result}
            {callee}
        block0(v0: i64):
            v1 = stack_addr.i64 ss0
            store v0, v1
            store v0, v1+8
            v9 = {target}
            v8 = call_indirect sig0, v9(v1)
            v2 = load.i64 v1
            v3 = load.i64 v1+8
            v4 = iadd v2, v3
            return v4
        }}"
    )
}

const UNKNOWN: &str = "load.i64 v0";

fn signature(module: &impl Module, result: &str) -> Signature {
    let ctx = parse(module, &caller(UNKNOWN, result));
    ctx.func.dfg.signatures.values().next().unwrap().clone()
}

fn is_left_alone(outcome: &Outcome) -> bool {
    outcome.report.slots[0].remark.unwrap().reason == Reason::ReturnsTwice
}

fn one_by_one(module: &mut SroaModule<JITModule>, text: &str) -> (FuncId, Outcome) {
    let mut ctx = parse(module, text);
    let id = define(module, &mut ctx).unwrap();
    (id, module.last_outcome().unwrap().clone())
}

#[test]
fn a_summary_by_address_or_by_signature_frees_the_rest_of_a_slot() {
    let address = double as *const u8;
    let text = caller(&format!("iconst.i64 {}", address.addr()), "i64");
    let summary = Summary {
        params: vec![PointerUse::Borrowed {
            reads: 0..8,
            writes: 0..8,
        }],
    };
    let [right, wrong] = ["i64", "i8"].map(|result| signature(&host_jit(), result));
    for (target, bytes) in [
        (CallTarget::from(address), 8),
        (CallTarget::from(address.wrapping_add(1)), 16),
        (right.into(), 8),
        (wrong.into(), 16),
    ] {
        let mut module = strict(SroaModule::new(host_jit()));
        module.declare_summary(target.clone(), summary.clone());
        let (id, outcome) = one_by_one(&mut module, &text);
        assert_eq!(outcome.report.stats.bytes_after, bytes, "{target:?}");
        assert_eq!(call(&mut module, id, 5), 15);
    }
}

#[test]
fn an_anonymous_function_can_be_declared_to_return_twice() {
    for is_declared in [false, true] {
        let mut module = strict(SroaModule::new(host_jit()));
        let id = module
            .declare_anonymous_function(&signature(&module, "i64"))
            .unwrap();
        if is_declared {
            module.declare_returns_twice(id);
        }
        let direct =
            caller("func_addr.i64 fn0", "i64").replace("call_indirect sig0, v9", "call fn0");
        for text in [
            direct,
            caller("func_addr.i64 fn0", "i64"),
            caller(UNKNOWN, "i64"),
        ] {
            assert_eq!(
                is_left_alone(&one_by_one(&mut module, &text).1),
                is_declared,
                "{text}"
            );
        }
        assert!(!is_left_alone(
            &one_by_one(&mut module, &caller(UNKNOWN, "i8")).1
        ));
    }
}

#[test]
fn an_address_that_returns_twice_has_any_signature_until_one_is_declared() {
    let mut module = strict(SroaModule::new(host_jit()));
    module.declare_returns_twice(CallTarget::Address(64));
    let left_alone = |module: &mut _| {
        let calls = [
            ("iconst.i64 64", "i8"),
            ("iconst.i64 72", "i8"),
            (UNKNOWN, "i8"),
            (UNKNOWN, "i64"),
        ];
        calls.map(|(target, result)| is_left_alone(&one_by_one(module, &caller(target, result)).1))
    };
    assert_eq!(left_alone(&mut module), [true, false, true, true]);
    module.declare_returns_twice(signature(&module, "i64"));
    assert_eq!(left_alone(&mut module), [true, false, false, true]);
}

#[test]
fn a_setjmp_in_data_makes_calls_through_pointers_suspect() {
    for result in ["i32", "i64"] {
        for is_in_data in [false, true] {
            let mut module = strict(SroaModule::whole(host_jit()));
            let setjmp = module
                .declare_function("_setjmp", Linkage::Import, &signature(&module, result))
                .unwrap();
            let text = caller(UNKNOWN, result);
            let id = declare_as(&mut module, "f", Linkage::Export, &text);
            define_as(&mut module, id, &text);
            if is_in_data {
                let mut table = DataDescription::new();
                table.define_zeroinit(8);
                let setjmp = module.declare_func_in_data(setjmp, &mut table);
                table.write_function_addr(0, setjmp);
                let id = module.declare_anonymous_data(true, false).unwrap();
                module.define_data(id, &table).unwrap();
            }
            let done = module.finalize_only(&[], |_| Ok(())).unwrap();
            assert_eq!(is_left_alone(&done[0].outcome), is_in_data, "{result}");
        }
    }
}

#[test]
fn a_module_that_may_grow_trusts_no_pointer_that_could_be_setjmp() {
    for is_trusted in [false, true] {
        let mut module = strict(SroaModule::whole(host_jit()));
        module.pipeline_mut().options.indirect_calls_return_once = is_trusted;
        let mut ctx = parse(&module, &caller(UNKNOWN, "i32"));
        define(&mut module, &mut ctx).unwrap();
        let done = module.finalize(JITModule::finalize_definitions).unwrap();
        assert_eq!(is_left_alone(&done[0].outcome), !is_trusted);
    }
}
