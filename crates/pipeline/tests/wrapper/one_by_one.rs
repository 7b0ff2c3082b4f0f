//! `SroaModule` around the modules that Cranelift ships.

use crate::support::{call, define, object, parse, slot_bytes};
use cranelift_codegen::Context;
use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::ir::{StackSlot, UserStackMapEntry, types};
use cranelift_jit::{JITBuilder, JITModule};
use cranelift_module::{DataDescription, FuncId, Linkage, Module, default_libcall_names};
use cranelift_sroa_pipeline::SroaModule;
use cranelift_sroa_pipeline::sroa::{PointerUse, Reason, Summary};

const LOCAL: &str = "
    function %local(i64) -> i64 {
        ss0 = explicit_slot 8
    block0(v0: i64):
        v1 = stack_addr.i64 ss0
        store v0, v1
        jump block1
    block1:
        v2 = load.i64 v1
        return v2
    }";

/// Passes its argument through `fn0`, which is taken to be a copy.
const COPY: &str = "
    function %copy(i64) -> i64 {
        ss0 = explicit_slot 8
        ss1 = explicit_slot 8
        fn0 = u0:0(i64, i64, i64) -> i64
    block0(v0: i64):
        v1 = stack_addr.i64 ss0
        v2 = stack_addr.i64 ss1
        store v0, v1
        v3 = iconst.i64 8
        v4 = call fn0(v2, v1, v3)
        v5 = load.i64 v2
        return v5
    }";

fn jit() -> SroaModule<JITModule> {
    let mut builder = JITBuilder::new(default_libcall_names()).unwrap();
    builder.symbol("double", double as *const u8);
    let mut module = SroaModule::new(JITModule::new(builder));
    module.pipeline_mut().options.remarks = true;
    module.pipeline_mut().fall_back = false;
    module
}

extern "C" fn double(value: &mut i64) {
    *value *= 2;
}

/// Declares the `callees` of a function in order, which makes them `u0:0`, `u0:1` and so on.
fn declare(module: &mut impl Module, ctx: &Context, callees: &[(&str, Linkage)]) -> Vec<FuncId> {
    let dfg = &ctx.func.dfg;
    let pairs = callees.iter().zip(dfg.ext_funcs.values());
    pairs
        .map(|(&(name, linkage), callee)| {
            let signature = &dfg.signatures[callee.signature];
            module.declare_function(name, linkage, signature).unwrap()
        })
        .collect()
}

/// Why the first slot of the latest definition stayed in memory.
fn reason(module: &SroaModule<impl Module>) -> Option<Reason> {
    let slot = &module.last_outcome().unwrap().report.slots[0];
    slot.remark.map(|remark| remark.reason)
}

#[test]
fn both_ways_to_define_run_the_pass_and_add_to_the_counts() {
    let mut module = jit();
    let mut ctx = parse(&module, LOCAL);
    let first = define(&mut module, &mut ctx).unwrap();

    let mut ctx = parse(&module, LOCAL);
    let second = module
        .declare_anonymous_function(&ctx.func.signature)
        .unwrap();
    module
        .define_function_with_control_plane(second, &mut ctx, &mut ControlPlane::default())
        .unwrap();

    assert_eq!(module.stats().bytes_before, 16);
    assert_eq!(module.stats().bytes_after, 0);
    assert_eq!(module.last_outcome().unwrap().report.stats.bytes_before, 8);
    assert_eq!(call(&mut module, first, 3), 3);
    assert_eq!(call(&mut module, second, 4), 4);
}

#[test]
fn an_imported_copy_counts_as_the_libcall() {
    for name in ["memcpy", "memmove"] {
        let mut module = jit();
        let mut ctx = parse(&module, COPY);
        declare(&mut module, &ctx, &[(name, Linkage::Import)]);
        let id = define(&mut module, &mut ctx).unwrap();
        assert_eq!(slot_bytes(&ctx), 0, "{name}");
        assert_eq!(call(&mut module, id, 5), 5, "{name}");
    }
}

#[test]
fn a_memcpy_that_the_module_defines_is_an_ordinary_function() {
    for linkage in [Linkage::Local, Linkage::Export, Linkage::Preemptible] {
        let mut module = jit();
        let mut ctx = parse(&module, COPY);
        let memcpy = declare(&mut module, &ctx, &[("memcpy", linkage)])[0];
        let id = define(&mut module, &mut ctx).unwrap();
        let stores_the_length = "
            function %memcpy(i64, i64, i64) -> i64 {
            block0(v0: i64, v1: i64, v2: i64):
                store v2, v0
                return v0
            }";
        let mut ctx = parse(&module, stores_the_length);
        module.define_function(memcpy, &mut ctx).unwrap();
        assert_eq!(call(&mut module, id, 5), 8, "{linkage:?}");
    }
}

#[test]
fn setjmp_is_known_by_its_name() {
    let text = "
        function %f(i64) -> i64 {
            ss0 = explicit_slot 8
            fn0 = u0:0(i64) -> i32
        block0(v0: i64):
            v1 = stack_addr.i64 ss0
            store v0, v1
            v2 = call fn0(v0)
            v3 = load.i64 v1
            return v3
        }";
    for (name, linkage, expected) in [
        ("_setjmp", Linkage::Import, Some(Reason::ReturnsTwice)),
        ("_setjmp", Linkage::Preemptible, Some(Reason::ReturnsTwice)),
        ("puts", Linkage::Import, None),
    ] {
        let mut module = jit();
        let mut ctx = parse(&module, text);
        declare(&mut module, &ctx, &[(name, linkage)]);
        define(&mut module, &mut ctx).unwrap();
        assert_eq!(reason(&module), expected, "{name}, {linkage:?}");
    }
}

#[test]
fn a_summary_frees_what_a_runtime_function_does_not_touch() {
    let text = "
        function %f(i64) -> i64 {
            ss0 = explicit_slot 16, align = 8
            fn0 = u0:0(i64)
        block0(v0: i64):
            v1 = stack_addr.i64 ss0
            store v0, v1
            store v0, v1+8
            call fn0(v1)
            v2 = load.i64 v1
            v3 = load.i64 v1+8
            v4 = iadd v2, v3
            return v4
        }";
    for (summarised, bytes) in [(false, 16), (true, 8)] {
        let mut module = jit();
        let mut ctx = parse(&module, text);
        let double = declare(&mut module, &ctx, &[("double", Linkage::Import)])[0];
        if summarised {
            let params = vec![PointerUse::Borrowed {
                reads: 0..8,
                writes: 0..8,
            }];
            module.declare_summary(double, Summary { params });
        }
        let id = define(&mut module, &mut ctx).unwrap();
        assert_eq!(call(&mut module, id, 5), 15);
        assert_eq!(slot_bytes(&ctx), bytes);
    }
}

#[test]
fn a_callee_may_be_declared_after_its_caller_is_defined() {
    let mut module = jit();
    let mut ctx = parse(&module, &COPY.replace("u0:0", "u0:1"));
    let id = define(&mut module, &mut ctx).unwrap();
    declare(&mut module, &ctx, &[("memcpy", Linkage::Import)]);
    assert_eq!(call(&mut module, id, 5), 5);
}

#[test]
fn errors_are_those_of_the_wrapped_module() {
    let invalid = LOCAL.replace("return v2", "");
    let mut module = jit();
    let mut ctx = parse(&module, LOCAL);
    let defined = define(&mut module, &mut ctx).unwrap();
    let signature = ctx.func.signature.clone();
    let fresh = module.declare_anonymous_function(&signature).unwrap();
    let import = module
        .declare_function("import", Linkage::Import, &signature)
        .unwrap();

    for (id, text) in [
        (fresh, &*invalid),
        (defined, &*invalid),
        (defined, LOCAL),
        (import, LOCAL),
    ] {
        let (mut ours, mut theirs) = (parse(&module, text), parse(&module, text));
        let ours = module.define_function(id, &mut ours).unwrap_err();
        let theirs = (*module).define_function(id, &mut theirs).unwrap_err();
        assert_eq!(format!("{ours:?}"), format!("{theirs:?}"));
        assert!(module.last_outcome().is_none());
    }
    assert_eq!(module.stats().bytes_before, 8);
}

#[test]
fn analyses_that_the_embedder_computed_do_not_go_stale() {
    // The pass turns the store through the chosen address into a branch.
    let text = "
        function %f(i64) -> i64 {
            ss0 = explicit_slot 8
        block0(v0: i64):
            v1 = stack_addr.i64 ss0
            v2 = select v0, v0, v1
            v3 = iconst.i64 7
            store v3, v2
            jump block1
        block1:
            v4 = load.i64 v1
            return v4
        }";
    let mut module = jit();
    let mut ctx = parse(&module, text);
    ctx.flowgraph();
    let id = define(&mut module, &mut ctx).unwrap();
    assert_eq!(slot_bytes(&ctx), 0);
    assert_eq!(call(&mut module, id, 0), 7);
}

#[test]
fn stack_maps_and_unwind_information_are_in_the_context() {
    let mut module = jit();
    let mut ctx = parse(&module, COPY);
    let func = &mut ctx.func;
    let mut insts = func.layout.block_insts(func.layout.entry_block().unwrap());
    let safepoint = insts.find(|&inst| func.dfg.insts[inst].opcode().is_call());
    let entry = UserStackMapEntry {
        ty: types::I64,
        slot: StackSlot::from_u32(0),
        offset: 0,
    };
    func.dfg
        .append_user_stack_map_entry(safepoint.unwrap(), entry);
    declare(&mut module, &ctx, &[("collect", Linkage::Import)]);
    define(&mut module, &mut ctx).unwrap();

    assert_eq!(reason(&module), Some(Reason::StackMap));
    let code = ctx.compiled_code().unwrap();
    assert_eq!(code.buffer.user_stack_maps().len(), 1);
    assert!(code.create_unwind_info(module.isa()).unwrap().is_some());
}

#[test]
fn an_object_without_slots_is_the_same_byte_for_byte() {
    fn fill(module: &mut impl Module) {
        let text = "
            function %f(i64) -> i64 {
                fn0 = u0:0(i64) -> i64
            block0(v0: i64):
                v1 = call fn0(v0)
                return v1
            }";
        let mut ctx = parse(module, text);
        let raw = declare(module, &ctx, &[("raw", Linkage::Export)])[0];
        module.define_function_bytes(raw, 4, &[0; 4], &[]).unwrap();
        let func = define(module, &mut ctx).unwrap();

        let table = module
            .declare_data("table", Linkage::Export, false, false)
            .unwrap();
        let mut description = DataDescription::new();
        description.define(Box::new([0; 16]));
        let func = module.declare_func_in_data(func, &mut description);
        description.write_function_addr(0, func);
        let itself = module.declare_data_in_data(table, &mut description);
        description.write_data_addr(8, itself, 0);
        module.define_data(table, &description).unwrap();
    }

    let (mut plain, mut wrapped) = (object(), SroaModule::new(object()));
    fill(&mut plain);
    fill(&mut wrapped);
    let wrapped = wrapped.into_inner().finish().emit().unwrap();
    assert_eq!(wrapped, plain.finish().emit().unwrap());
}

#[test]
fn definitions_that_bypass_the_wrapper_are_listed() {
    let mut module = jit();
    let (mut first, mut second) = (parse(&module, LOCAL), parse(&module, LOCAL));
    define(&mut module, &mut first).unwrap();
    let bypassed = define(&mut *module, &mut second).unwrap();
    assert_eq!(Vec::from_iter(module.bypassed()), [bypassed]);
}
