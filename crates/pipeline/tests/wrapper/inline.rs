//! The inliner, through `SroaModule` and `Pipeline::prepare_batch`. Its decisions on single calls
//! are tested in `filetests/inline`.

use crate::support::{SQUARE_IN_PLACE, call, define, parse, slot_bytes};
use cranelift_codegen::ir::{AliasRegionData, Function, Inst, MemFlagsData, Opcode, StackSlot};
use cranelift_codegen::isa::OwnedTargetIsa;
use cranelift_codegen::settings::{self, Flags};
use cranelift_codegen::verify_function;
use cranelift_jit::{JITBuilder, JITModule};
use cranelift_module::{
    DataDescription, FuncId, Linkage, Module, ModuleError, default_libcall_names,
};
use cranelift_reader::parse_functions;
use cranelift_sroa::Pass;
use cranelift_sroa_pipeline::CallDecision::{self, *};
use cranelift_sroa_pipeline::{Outcome, Pipeline, SroaModule};

const SQUARE: &str = "
    function u0:1(i64) -> i64 {
        ss0 = explicit_slot 8
        fn0 = colocated u0:0(i64)
    block0(v0: i64):
        v1 = stack_addr.i64 ss0
        store v0, v1
        call fn0(v1)
        v2 = load.i64 v1
        return v2
    }";

fn pipeline() -> Pipeline {
    let mut pipeline = Pipeline::new();
    pipeline.inline = true;
    pipeline.fall_back = false;
    pipeline.options.remarks = true;
    pipeline
}

extern "C" fn negate(value: &mut i64) {
    *value = -*value;
}

fn jit() -> SroaModule<JITModule> {
    let mut builder = JITBuilder::new(default_libcall_names()).unwrap();
    builder.symbol("negate", negate as *const u8);
    SroaModule::with_pipeline(JITModule::new(builder), pipeline())
}

fn define_text(module: &mut SroaModule<JITModule>, text: &str) -> FuncId {
    let mut ctx = parse(module, text);
    define(module, &mut ctx).unwrap()
}

/// Declares `u0:0`, which `SQUARE` calls.
fn declare_callee(module: &mut impl Module, name: &str, linkage: Linkage) -> FuncId {
    let signature = parse(module, SQUARE_IN_PLACE).func.signature.clone();
    module.declare_function(name, linkage, &signature).unwrap()
}

fn decisions(outcome: &Outcome) -> Vec<CallDecision> {
    outcome.calls.iter().map(|call| call.decision).collect()
}

fn last_decisions(module: &SroaModule<JITModule>) -> Vec<CallDecision> {
    decisions(module.last_outcome().unwrap())
}

fn isa() -> OwnedTargetIsa {
    let flags = Flags::new(settings::builder());
    cranelift_native::builder().unwrap().finish(flags).unwrap()
}

/// Prepares the functions, which must verify before and after.
fn prepare(mut pipeline: Pipeline, funcs: &mut [Function]) -> Vec<Outcome> {
    let isa = isa();
    let verify = |func: &Function| verify_function(func, &*isa).unwrap();
    funcs.iter().for_each(verify);
    let outcomes = pipeline.prepare_batch(funcs, &*isa, &());
    funcs.iter().for_each(verify);
    outcomes
}

fn batch(texts: &[&str]) -> (Vec<Function>, Vec<Outcome>) {
    let mut funcs = parse_functions(&texts.join("\n")).unwrap();
    let outcomes = prepare(pipeline(), &mut funcs);
    (funcs, outcomes)
}

fn insts(func: &Function) -> impl Iterator<Item = Inst> {
    (func.layout.blocks()).flat_map(|block| func.layout.block_insts(block))
}

fn count(func: &Function, opcode: Opcode) -> usize {
    let is_it = |&inst: &Inst| func.dfg.insts[inst].opcode() == opcode;
    insts(func).filter(is_it).count()
}

fn locations(func: &Function) -> Vec<u32> {
    insts(func).map(|inst| func.srcloc(inst).bits()).collect()
}

fn list(len: u32, separator: &str, item: impl Fn(u32) -> String) -> String {
    (0..len).map(item).collect::<Vec<_>>().join(separator)
}

#[test]
fn a_module_inlines_an_earlier_definition_if_asked_to() {
    for (inline, expected, bytes) in [(true, &[Inlined][..], 0), (false, &[], 8)] {
        let mut module = jit();
        module.pipeline_mut().inline = inline;
        define_text(&mut module, SQUARE_IN_PLACE);
        let mut ctx = parse(&module, SQUARE);
        let square = define(&mut module, &mut ctx).unwrap();
        assert_eq!(last_decisions(&module), expected);
        assert_eq!(slot_bytes(&ctx), bytes);
        assert_eq!(call(&mut module, square, 7), 49);
    }
}

#[test]
fn a_later_definition_is_called() {
    let mut module = jit();
    let callee = declare_callee(&mut module, "callee", Linkage::Local);
    let square = define_text(&mut module, SQUARE);
    assert_eq!(last_decisions(&module), []);
    let mut ctx = parse(&module, SQUARE_IN_PLACE);
    module.define_function(callee, &mut ctx).unwrap();
    assert_eq!(call(&mut module, square, 7), 49);
}

#[test]
fn a_preemptible_definition_is_neither_inlined_nor_summarised() {
    use Linkage::*;
    for linkage in [Local, Hidden, Export, Preemptible] {
        let mut module = jit();
        let callee = declare_callee(&mut module, "callee", linkage);
        let mut ctx = parse(&module, SQUARE_IN_PLACE);
        module.define_function(callee, &mut ctx).unwrap();

        // The reference is `colocated` all the same, and half of the slot is not the callee's.
        let mut ctx = parse(&module, &SQUARE.replace("slot 8", "slot 16"));
        let square = define(&mut module, &mut ctx).unwrap();
        let bytes = if linkage == Preemptible { 16 } else { 0 };
        assert_eq!(slot_bytes(&ctx), bytes, "{linkage:?}");
        assert_eq!(call(&mut module, square, 7), 49);
    }
}

#[test]
fn an_import_is_called_even_after_an_attempt_to_define_it() {
    let mut module = jit();
    let import = declare_callee(&mut module, "negate", Linkage::Import);
    let mut ctx = parse(&module, SQUARE_IN_PLACE);
    let error = module.define_function(import, &mut ctx).unwrap_err();
    assert!(matches!(error, ModuleError::InvalidImportDefinition(_)));

    let caller = define_text(&mut module, &SQUARE.replace("colocated", ""));
    assert_eq!(last_decisions(&module), []);
    assert_eq!(call(&mut module, caller, 7), -7);
}

#[test]
fn a_second_definition_is_refused_and_never_inlined() {
    for first_is_known in [true, false] {
        let mut module = jit();
        module.pipeline_mut().inline = first_is_known;
        let callee = define_text(&mut module, SQUARE_IN_PLACE);
        module.pipeline_mut().inline = true;
        let mut ctx = parse(&module, &SQUARE_IN_PLACE.replace("imul", "iadd"));
        let error = module.define_function(callee, &mut ctx).unwrap_err();
        assert!(matches!(error, ModuleError::DuplicateDefinition(_)));

        let square = define_text(&mut module, SQUARE);
        assert_eq!(last_decisions(&module) == [Inlined], first_is_known);
        assert_eq!(call(&mut module, square, 7), 49);
    }
}

#[test]
fn a_module_knows_a_definition_by_its_id_and_not_its_name() {
    let mut module = jit();
    define_text(&mut module, &SQUARE_IN_PLACE.replace("u0:0", "u0:1"));
    let doubles = SQUARE_IN_PLACE.replace("imul", "iadd");
    define_text(&mut module, &doubles);
    let square = define_text(&mut module, SQUARE);
    assert_eq!(last_decisions(&module), [Inlined]);
    assert_eq!(call(&mut module, square, 7), 49);
}

#[test]
fn a_definition_does_not_inline_itself() {
    let mut module = jit();
    let sum = define_text(
        &mut module,
        "function %sum(i64) -> i64 {
            fn0 = colocated u0:0(i64) -> i64
        block0(v0: i64):
            brif v0, block1, block2(v0)
        block1:
            v1 = iconst.i64 1
            v2 = isub v0, v1
            v3 = call fn0(v2)
            v4 = iadd v0, v3
            jump block2(v4)
        block2(v5: i64):
            return v5
        }",
    );
    assert_eq!(last_decisions(&module), [Recursive]);
    assert_eq!(call(&mut module, sum, 4), 10);
}

#[test]
fn inlined_code_refers_to_its_own_data() {
    let mut module = jit();
    for value in [100i64, 3] {
        let data = module.declare_anonymous_data(false, false).unwrap();
        let mut description = DataDescription::new();
        description.define(Box::new(value.to_ne_bytes()));
        module.define_data(data, &description).unwrap();
    }
    // Each function has a table of names, and each symbol is the first in its own.
    define_text(
        &mut module,
        "function %hundred() -> i64 {
            gv0 = symbol u1:0
        block0:
            v0 = symbol_value.i64 gv0
            v1 = load.i64 v0
            return v1
        }",
    );
    let caller = define_text(
        &mut module,
        "function %caller(i64) -> i64 {
            gv0 = symbol u1:1
            fn0 = colocated u0:0() -> i64
        block0(v0: i64):
            v1 = symbol_value.i64 gv0
            v2 = load.i64 v1
            v3 = call fn0()
            v4 = call fn0()
            v5 = iadd v3, v4
            v6 = isub v5, v2
            return v6
        }",
    );
    assert_eq!(last_decisions(&module), [Inlined, Inlined]);
    assert_eq!(call(&mut module, caller, 0), 197);
}

#[test]
fn a_batch_gives_the_same_in_any_order() {
    let (funcs, outcomes) = batch(&[SQUARE_IN_PLACE, SQUARE]);
    let (reversed, reversed_outcomes) = batch(&[SQUARE, SQUARE_IN_PLACE]);
    assert_eq!(decisions(&outcomes[1]), [Inlined]);
    assert_eq!(outcomes[1].calls, reversed_outcomes[0].calls);
    assert_eq!(outcomes[1].report.stats.bytes_after, 0);
    assert_eq!(funcs[0].to_string(), reversed[1].to_string());
    assert_eq!(funcs[1].to_string(), reversed[0].to_string());
}

#[test]
fn a_batch_forgets_the_one_before() {
    let mut pipeline = pipeline();
    let mut last = |texts: &[&str]| {
        let mut funcs = parse_functions(&texts.join("\n")).unwrap();
        let outcomes = pipeline.prepare_batch(&mut funcs, &*isa(), &());
        decisions(outcomes.last().unwrap())
    };
    assert_eq!(last(&[SQUARE_IN_PLACE, SQUARE]), [Inlined]);
    assert_eq!(last(&[SQUARE]), []);
}

#[test]
fn a_name_that_a_batch_defines_twice_is_unknown() {
    let (funcs, outcomes) = batch(&[SQUARE_IN_PLACE, SQUARE, SQUARE_IN_PLACE]);
    assert_eq!(decisions(&outcomes[1]), []);
    assert_eq!(count(&funcs[1], Opcode::Call), 1);
}

#[test]
fn a_function_without_blocks_is_not_inlined() {
    let (_, outcomes) = batch(&["function u0:0(i64) {\n}", SQUARE]);
    assert_eq!(decisions(&outcomes[1]), [Unsupported]);
}

#[test]
fn a_pinned_slot_keeps_its_function_out_of_line() {
    let caller = "
        function u0:2(i64) -> i64 {
            fn0 = colocated u0:1(i64) -> i64
        block0(v0: i64):
            v1 = call fn0(v0)
            return v1
        }";
    let mut funcs = parse_functions(&[SQUARE_IN_PLACE, SQUARE, caller].join("\n")).unwrap();
    let mut pipeline = pipeline();
    pipeline.options.pinned.push(StackSlot::from_u32(0));
    let outcomes = prepare(pipeline, &mut funcs);
    assert_eq!(outcomes[1].report.stats.bytes_after, 8);
    assert_eq!(decisions(&outcomes[2]), [Unsupported]);
}

#[test]
fn inlined_code_keeps_its_locations_or_takes_that_of_the_call() {
    let callee = SQUARE_IN_PLACE.replace("v2 = imul", "@0010 v2 = imul");
    let caller = "
        function u0:1(i64) {
            fn0 = colocated u0:0(i64)
        block0(v0: i64):
            @0020 call fn0(v0)
            @0030 call fn0(v0)
            @0040 return
        }";
    let (funcs, _) = batch(&[&callee, caller]);
    // Each copy keeps its load and its store. The fences between them are no inlined code.
    let func = &funcs[1];
    let code = insts(func).filter(|&inst| func.dfg.insts[inst].opcode() != Opcode::SequencePoint);
    let locations = Vec::from_iter(code.map(|inst| func.srcloc(inst).bits()));
    assert_eq!(locations, [0x20, 0x10, 0x20, 0x30, 0x10, 0x30, 0x40]);
}

#[test]
fn no_location_is_lost_to_the_way_cranelift_stores_them() {
    let (funcs, _) = batch(&["
        function %callee(i64) {
        block0(v0: i64):
            @0001 v1 = iconst.i64 0
            @0011 store v0, v0
            @0010 store v0, v0+8
            @001f store v0, v0+16
            return
        }

        function %caller(i64) {
            fn0 = colocated %callee(i64)
        block0(v0: i64):
            @0020 call fn0(v0)
            @0030 return
        }"]);
    assert_eq!(locations(&funcs[1]), [0x11, 0x10, 0x20, 0x30]);
}

#[test]
fn a_memcpy_that_the_batch_defines_is_an_ordinary_function() {
    let (funcs, outcomes) = batch(&["
        function %memcpy(i64, i64, i64) -> i64 {
        block0(v0: i64, v1: i64, v2: i64):
            store v2, v0
            return v0
        }

        function %caller(i64) -> i64 {
            ss0 = explicit_slot 8
            fn0 = %memcpy(i64, i64, i64) -> i64
        block0(v0: i64):
            v1 = stack_addr.i64 ss0
            v2 = iconst.i64 8
            v3 = call fn0(v1, v0, v2)
            v4 = load.i64 v1
            return v4
        }"]);
    assert_eq!(decisions(&outcomes[1]), [Replaceable]);
    assert_eq!(count(&funcs[1], Opcode::Call), 1);
}

/// The pass, which would leave such a caller alone, must make room for the callee's constant.
#[test]
fn a_callee_of_the_batch_is_not_taken_for_setjmp() {
    let (_, outcomes) = batch(&["
        function u0:0(i64) -> i32 {
        block0(v0: i64):
            v1 = vconst.i32x4 [1 2 3 4]
            store v1, v0
            v2 = ireduce.i32 v0
            return v2
        }

        function u0:1(i64) -> i32x4 {
            const1 = 0x00000008_00000007_00000006_00000005
            fn0 = u0:0(i64) -> i32
            fn1 = colocated u0:0(i64) -> i32
        block0(v0: i64):
            v1 = call fn0(v0)
            v2 = call fn1(v0)
            v3 = vconst.i32x4 const1
            return v3
        }"]);
    assert_eq!(decisions(&outcomes[1]), [Replaceable, Inlined]);
}

/// Or a chain of functions that each call the next twice would double at every step.
#[test]
fn instructions_that_cost_nothing_are_bounded_too() {
    for (pairs, expected) in [(100, Inlined), (1500, TooCostly)] {
        let casts = list(pairs, "\n", |i| {
            let [value, low, high, next] = [0, 1, 2, 3].map(|step| 3 * i + step);
            format!("v{low}, v{high} = isplit v{value}\nv{next} = iconcat v{high}, v{low}")
        });
        let text = format!(
            "function %casts(i128) -> i128 {{
            block0(v0: i128):
                {casts}
                return v{}
            }}

            function %caller(i128) -> i128 {{
                fn0 = colocated %casts(i128) -> i128
            block0(v0: i128):
                v1 = call fn0(v0)
                return v1
            }}",
            3 * pairs
        );
        let outcomes = prepare(without(Pass::Fold), &mut parse_functions(&text).unwrap());
        assert_eq!(decisions(&outcomes[1]), [expected]);
    }
}

/// `edges` edges bring a constant to a branch, which passes `width` values on.
fn funnel(edges: u32, width: u32) -> Function {
    let entries = list(edges, ", ", |_| "block1(v2)".into());
    let [first, second] = ["v0", "v1"].map(|value| list(width, ", ", |_| value.into()));
    let params = list(width, ", ", |i| format!("v{}: i32", 10 + i));
    let stores = list(width, "\n", |i| format!("store v{}, v3", 10 + i));
    let text = format!(
        "function %funnel(i32, i32, i64) {{
        block0(v0: i32, v1: i32, v3: i64):
            v2 = iconst.i32 1
            br_table v0, block1(v1), [{entries}]
        block1(v4: i32):
            brif v4, block2({first}), block2({second})
        block2({params}):
            {stores}
            return
        }}"
    );
    parse_functions(&text).unwrap().remove(0)
}

#[test]
fn threading_does_not_multiply_edges_by_arguments() {
    for (width, jumps) in [(2, 200), (200, 0)] {
        let mut funcs = [funnel(200, width)];
        prepare(without(Pass::Unroll), &mut funcs);
        assert_eq!(count(&funcs[0], Opcode::Jump), jumps);
    }
}

#[test]
fn a_function_with_no_room_for_memory_flags_is_not_threaded() {
    let text = "
        function %f(i32, i32) -> i32 {
        block0(v0: i32, v1: i32):
            v2 = iconst.i32 1
            brif v0, block1(v2), block1(v1)
        block1(v3: i32):
            v4 = imul v1, v1
            brif v3, block2, block3
        block2:
            return v4
        block3:
            return v0
        }";
    for (is_full, products) in [(false, 2), (true, 1)] {
        let mut funcs = parse_functions(text).unwrap();
        let dfg = &mut funcs[0].dfg;
        for user_id in (0..1 << 15).filter(|_| is_full) {
            let region = dfg.alias_regions.insert(AliasRegionData {
                user_id,
                description: "region".into(),
            });
            let flags = MemFlagsData::new().with_alias_region(Some(region));
            for flags in [flags, flags.with_aligned()] {
                // The last does not fit.
                let _ = dfg.mem_flags.insert(flags);
            }
        }
        prepare(pipeline(), &mut funcs);
        assert_eq!(count(&funcs[0], Opcode::Imul), products);
    }
}

#[test]
fn calls_that_take_one_slot_share_the_savings_of_its_accesses() {
    let savings = |text: &str| batch(&[SQUARE_IN_PLACE, text]).1[1].calls[0].savings;
    let twice = SQUARE.replace("call fn0(v1)", "call fn0(v1) \n call fn0(v1)");
    assert!(savings(&twice) < savings(SQUARE));
}

fn without(pass: Pass) -> Pipeline {
    let mut pipeline = pipeline();
    pipeline.options.disabled.insert(pass);
    pipeline
}

#[test]
fn calls_that_free_a_slot_together_all_fit_the_bound_on_growth() {
    const CALLS: usize = 60;
    // A third of the callee is accesses, and all its copies are far past the plain bound.
    let steps = String::from_iter((1..=12).map(|step| {
        format!(
            "v{step}0 = load.i64 v0
            v{step}1 = imul v{step}0, v{step}0
            v{step}2 = iadd v{step}1, v{step}0
            v{step}3 = imul v{step}2, v{step}1
            v{step}4 = isub v{step}3, v{step}0
            store v{step}4, v0\n"
        )
    }));
    let callee = format!("function u0:0(i64) {{\nblock0(v0: i64):\n{steps}return\n}}");
    let caller = SQUARE.replace("call fn0(v1)", &"call fn0(v1)\n".repeat(CALLS));

    let mut module = jit();
    define_text(&mut module, &callee);
    let id = define_text(&mut module, &caller);
    assert_eq!(last_decisions(&module), [Inlined; CALLS]);
    let step = |x: i64, _| {
        let square = x.wrapping_mul(x);
        square.wrapping_add(x).wrapping_mul(square).wrapping_sub(x)
    };
    assert_eq!(call(&mut module, id, 3), (0..12 * CALLS).fold(3, step));
}
