//! The mode that holds definitions. Every function here has the default name, `u0:0`.

use crate::support::*;
use cranelift_codegen::ir::{StackSlot, UserStackMapEntry, types};
use cranelift_codegen::settings::{self, Configurable, Flags};
use cranelift_jit::JITModule;
use cranelift_module::{DataDescription, FuncId, Linkage, Module, ModuleError};
use cranelift_object::object::{self, Object, ObjectSymbol};
use cranelift_object::{ObjectBuilder, ObjectModule};
use cranelift_sroa_pipeline::sroa::{InlineHint, Reason};
use cranelift_sroa_pipeline::{
    CallDecision, Definition, FinalizeError, Pipeline, SroaModule, UnwindTables, WholeModule,
};

fn jit() -> WholeModule<JITModule> {
    strict(SroaModule::whole(host_jit()))
}

fn finalize(module: &mut WholeModule<JITModule>) -> Vec<Definition> {
    module.finalize(JITModule::finalize_definitions).unwrap()
}

/// Defines the caller first.
fn square(module: &mut impl Module, linkage: Linkage) -> [FuncId; 2] {
    let callee = declare_as(module, "in_place", linkage, SQUARE_IN_PLACE);
    let caller = declare_as(module, "square", Linkage::Export, LENDER);
    define_as(module, caller, LENDER);
    define_as(module, callee, SQUARE_IN_PLACE);
    [callee, caller]
}

fn decisions(definition: &Definition) -> Vec<CallDecision> {
    Vec::from_iter(definition.outcome.calls.iter().map(|call| call.decision))
}

#[test]
fn a_callee_that_comes_last_is_inlined_and_can_still_be_asked_for() {
    let mut module = jit();
    let [callee, caller] = square(&mut module, Linkage::Local);
    let done = finalize(&mut module);
    assert_eq!(decisions(&done[1]), [CallDecision::Inlined]);
    assert_eq!(
        (module.stats().bytes_before, module.stats().bytes_after),
        (8, 0)
    );
    assert_eq!(run(&module, caller, 7), 49);
    let mut value = 3i64;
    // SAFETY: that is its signature.
    let in_place: extern "C" fn(&mut i64) =
        unsafe { std::mem::transmute(module.get_finalized_function(callee)) };
    in_place(&mut value);
    assert_eq!(value, 9);
}

#[test]
fn later_finalizations_call_and_inline_earlier_functions() {
    let mut module = jit();
    let [_, first] = square(&mut module, Linkage::Local);
    finalize(&mut module);
    assert!(finalize(&mut module).is_empty());
    for (name, argument) in [("second", 4), ("third", 5)] {
        let id = declare_as(&mut module, name, Linkage::Local, LENDER);
        define_as(&mut module, id, LENDER);
        let done = finalize(&mut module);
        assert_eq!((done.len(), done[0].id), (1, id));
        assert_eq!(decisions(&done[0]), [CallDecision::Inlined]);
        assert_eq!(run(&module, id, argument), run(&module, first, argument));
    }
}

#[test]
fn a_callee_that_was_an_import_at_first_is_inlined() {
    let mut module = jit();
    let callee = declare_as(&mut module, "in_place", Linkage::Import, SQUARE_IN_PLACE);
    let mut ctx = parse(&module, &LENDER.replace("colocated", ""));
    module.declare_func_in_func(callee, &mut ctx.func);
    define(&mut module, &mut ctx).unwrap();
    declare_as(&mut module, "in_place", Linkage::Export, SQUARE_IN_PLACE);
    define_as(&mut module, callee, SQUARE_IN_PLACE);
    assert_eq!(
        decisions(&finalize(&mut module)[1]),
        [CallDecision::Inlined]
    );
}

#[test]
fn what_the_linker_may_replace_or_is_never_to_be_inlined_stays_a_call() {
    let mut module = jit();
    let [_, caller] = square(&mut module, Linkage::Preemptible);
    let done = finalize(&mut module);
    assert_eq!(
        done[1].outcome.report.slots[0].remark.unwrap().reason,
        Reason::PassedToCall
    );
    assert_eq!(run(&module, caller, 7), 49);

    let mut module = jit();
    let [callee, caller] = square(&mut module, Linkage::Local);
    module.set_inline_hint(callee, InlineHint::Never);
    assert_eq!(decisions(&finalize(&mut module)[1]), [CallDecision::Never]);
    assert_eq!(run(&module, caller, 7), 49);
}

#[test]
fn a_pin_holds_for_the_functions_that_were_defined_under_it() {
    let mut module = jit();
    square(&mut module, Linkage::Local);
    module
        .pipeline_mut()
        .options
        .pinned
        .push(StackSlot::from_u32(0));
    let pinned = declare_as(&mut module, "pinned", Linkage::Export, LENDER);
    define_as(&mut module, pinned, LENDER);
    let done = finalize(&mut module);
    let bytes = done.iter().map(|it| it.outcome.report.stats.bytes_after);
    assert_eq!(Vec::from_iter(bytes), [0, 0, 8]);
}

#[test]
fn only_a_promise_lets_a_jit_drop_functions_and_breaking_it_is_an_error() {
    let mut module = jit();
    let [callee, caller] = square(&mut module, Linkage::Local);
    let done = module
        .finalize_only(&[], JITModule::finalize_definitions)
        .unwrap();
    assert!(done[0].outcome.is_dropped && done[0].code.is_none());
    assert_eq!(run(&module, caller, 7), 49);

    let mut ctx = parse(&module, LENDER);
    let error = define(&mut module, &mut ctx).unwrap_err().to_string();
    assert!(error.contains("in_place is local"), "{error}");
    let error = define_table(&mut module, callee, false)
        .unwrap_err()
        .to_string();
    assert!(error.contains("in_place is local"), "{error}");

    let mut module = jit();
    let [callee, _] = square(&mut module, Linkage::Local);
    let done = module
        .finalize_only(&[callee], JITModule::finalize_definitions)
        .unwrap();
    assert!(done[0].code.is_some());
}

/// Defines `u1:0`, which holds the address of `func` and the number 1.
fn define_table(
    module: &mut impl Module,
    func: FuncId,
    writable: bool,
) -> Result<(), Box<ModuleError>> {
    let table = module.declare_anonymous_data(writable, false)?;
    let mut description = DataDescription::new();
    description.define([0, 1i64].map(i64::to_ne_bytes).concat().into());
    description.set_align(8);
    let func = module.declare_func_in_data(func, &mut description);
    description.write_function_addr(0, func);
    Ok(module.define_data(table, &description)?)
}

#[test]
fn data_keeps_a_function_and_read_only_data_is_seen_through() {
    let through_table = LENDER
        .replace(
            "fn0 = colocated u0:0(i64)",
            "sig0 = (i64)\n gv0 = symbol colocated u1:0",
        )
        .replace(
            "call fn0(v1)",
            "v8 = symbol_value.i64 gv0\n v9 = load.i64 notrap v8\n call_indirect sig0, v9(v1)
             v7 = load.i64 notrap v8+8\n trapz v7, user1",
        );
    for writable in [true, false] {
        let mut module = jit();
        let callee = declare_as(&mut module, "in_place", Linkage::Local, SQUARE_IN_PLACE);
        let caller = declare_as(&mut module, "square", Linkage::Export, LENDER);
        define_as(&mut module, caller, &through_table);
        define_as(&mut module, callee, SQUARE_IN_PLACE);
        define_table(&mut module, callee, writable).unwrap();
        let done = module
            .finalize_only(&[], JITModule::finalize_definitions)
            .unwrap();
        assert!(done[0].code.is_some() || !writable);
        assert_eq!(done[1].func.to_string().contains("trapz"), writable);
        assert_eq!(run(&module, caller, 7), 49);
    }
}

#[test]
fn errors_that_need_no_compilation_come_at_once() {
    let (mut ours, mut theirs) = (jit(), host_jit());
    fn errors(module: &mut impl Module) -> Vec<String> {
        let [callee, _] = square(module, Linkage::Local);
        let import = declare_as(module, "import", Linkage::Import, LENDER);
        let fresh = declare_as(module, "fresh", Linkage::Export, LENDER);
        let invalid = LENDER.replace("return v2", "");
        let cases = [
            (callee, SQUARE_IN_PLACE),
            (import, LENDER),
            (fresh, &invalid),
        ];
        let mut errors = vec![module.define_function_bytes(callee, 1, &[0], &[])];
        for (id, text) in cases {
            errors.push(module.define_function(id, &mut parse(module, text)));
        }
        Vec::from_iter(
            errors
                .into_iter()
                .map(|it| format!("{:?}", it.unwrap_err())),
        )
    }
    assert_eq!(errors(&mut ours), errors(&mut theirs));
}

#[test]
fn a_function_that_fails_is_named_and_can_be_defined_again() {
    // Its frame is too large for Cranelift. It writes nothing, which its successor does.
    let huge = "
        function u0:0(i64) {
            ss0 = explicit_slot 0x7000_0000, key = 1
        block0(v0: i64):
            v1 = stack_addr.i64 ss0
            store v1, v1
            return
        }";
    let mut module = jit();
    let callee = declare_as(&mut module, "in_place", Linkage::Local, huge);
    let caller = declare_as(&mut module, "square", Linkage::Export, LENDER);
    define_as(&mut module, caller, LENDER);
    define_as(&mut module, callee, huge);
    let error = module.finalize(|_| unreachable!()).unwrap_err();
    assert!(
        error.to_string().starts_with("in_place: Compilation error"),
        "{error}"
    );
    assert!(
        matches!(&error, FinalizeError::Functions(all) if all.len() == 1 && all[0].id == callee)
    );

    define_as(&mut module, callee, SQUARE_IN_PLACE);
    let ids = Vec::from_iter(finalize(&mut module).iter().map(|it| it.id));
    assert_eq!(ids, [caller, callee]);
    assert_eq!(run(&module, caller, 7), 49);
}

#[test]
fn stack_maps_and_unwind_information_are_given_back() {
    let mut module = jit();
    let callee = declare_as(&mut module, "collect", Linkage::Local, SQUARE_IN_PLACE);
    define_as(&mut module, callee, SQUARE_IN_PLACE);
    let mut ctx = parse(&module, LENDER);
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
    ctx.set_disasm(true);
    define(&mut module, &mut ctx).unwrap();
    assert!(ctx.compiled_code().is_none());

    let code = finalize(&mut module).remove(1).code.unwrap();
    assert_eq!(code.buffer.user_stack_maps().len(), 1);
    assert!(code.create_unwind_info(module.isa()).unwrap().is_some());
    assert!(code.vcode.is_some());
}

#[test]
fn a_jit_knows_the_exception_handlers_of_held_functions() {
    let catches = "
        function u0:0(i64) -> i64 {
            sig0 = (i64)
        block0(v0: i64):
            try_call_indirect v0(v0), sig0, block1, [ default: block2 ]
        block1:
            return v0
        block2:
            v1 = iconst.i64 0
            return v1
        }";
    let mut module = jit();
    let id = declare_as(&mut module, "catches", Linkage::Export, catches);
    define_as(&mut module, id, catches);
    finalize(&mut module);
    let start = module.get_finalized_function(id).addr();
    assert!(module.lookup_wasmtime_exception_data(start).is_some());
}

#[test]
fn an_object_has_only_a_trap_for_a_dropped_function() {
    let mut module = strict(SroaModule::whole(object()));
    square(&mut module, Linkage::Local);
    let (module, done) = module.into_inner(UnwindTables::Off).unwrap();
    assert!(done[0].outcome.is_dropped);
    let mut trap = parse(&module, "function %f() {\nblock0:\n trap user1\n}");
    let trap = trap.compile(module.isa(), &mut Default::default()).unwrap();
    let trap = trap.code_buffer().len() as u64;
    let bytes = module.finish().emit().unwrap();
    let file = object::File::parse(&*bytes).unwrap();
    let symbol = |name| {
        file.symbols()
            .find(|it| it.name().unwrap().ends_with(name))
            .unwrap()
    };
    assert_eq!(symbol("in_place").size(), trap);
    assert!(symbol("square").size() > trap);
}

#[test]
fn with_the_passes_off_an_object_is_the_same_byte_for_byte() {
    let new = |unwind| {
        let mut flags = settings::builder();
        flags.set("opt_level", "speed").unwrap();
        let isa = cranelift_native::builder()
            .unwrap()
            .finish(Flags::new(flags))
            .unwrap();
        let names = cranelift_module::default_libcall_names();
        let mut builder = ObjectBuilder::new(isa, "test", names).unwrap();
        builder.unwind_info(unwind == UnwindTables::On);
        ObjectModule::new(builder)
    };
    fn fill(module: &mut impl Module) {
        for (name, text) in [("in_place", SQUARE_IN_PLACE), ("square", LENDER)] {
            let id = declare_as(module, name, Linkage::Export, text);
            define_as(module, id, text);
        }
    }
    for unwind in [UnwindTables::Off, UnwindTables::On] {
        let (mut plain, mut wrapped) = (new(unwind), SroaModule::whole(new(unwind)));
        *wrapped.pipeline_mut() = Pipeline::stock();
        fill(&mut plain);
        fill(&mut wrapped);
        let wrapped = wrapped.into_inner(unwind).unwrap().0.finish();
        assert_eq!(wrapped.emit().unwrap(), plain.finish().emit().unwrap());
    }
}

#[test]
fn a_batch_tells_that_default_names_hide_its_callees() {
    let module = host_jit();
    let mut funcs = [SQUARE_IN_PLACE, LENDER].map(|text| parse(&module, text).func);
    let mut pipeline = Pipeline::new();
    pipeline.inline = true;
    let outcomes = pipeline.prepare_module(&mut funcs, module.isa(), &());
    assert!(outcomes.iter().all(|outcome| outcome.is_ambiguous));
}
