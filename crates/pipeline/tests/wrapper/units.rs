//! What a compiler with several units and debug information needs.

use crate::support::*;
use cranelift_codegen::ir::{SourceLoc, UserFuncName};
use cranelift_module::{FuncId, Linkage, Module, ModuleError};
use cranelift_object::object::{self, Object, ObjectSymbol};
use cranelift_sroa_pipeline::{SroaModule, UnwindTables, rank_imports};

/// `(i64)`, which hands its argument to `u0:{callee}`, and to `u0:3` before a trap.
fn forwarder(callee: u32) -> String {
    format!(
        "function u0:0(i64) {{
            fn0 = u0:{callee}(i64)
            fn1 = u0:3(i64)
        block0(v0: i64):
        @0  brif v0, block1, block2
        block1:
        @1  call fn0(v0)
        @2  return
        block2:
        @3  call fn1(v0)
        @3  trap user1
        }}"
    )
}

/// The export `u0:1` calls the import `u0:0`. `u0:2` and `u0:3` are imports too.
fn declare_unit(module: &mut impl Module) -> [FuncId; 3] {
    let outer = declare_as(module, "outer", Linkage::Import, SQUARE_IN_PLACE);
    let square = declare_as(module, "square", Linkage::Export, LENDER);
    let inner = declare_as(module, "inner", Linkage::Import, SQUARE_IN_PLACE);
    declare_as(module, "fail", Linkage::Import, SQUARE_IN_PLACE);
    define_as(
        module,
        square,
        &LENDER.replace("colocated", "").replace("call ", "@1 call "),
    );
    [outer, square, inner]
}

#[test]
fn bodies_are_asked_for_once_and_get_no_code() {
    let mut module = strict(SroaModule::whole(object()));
    let [outer, square, inner] = declare_unit(&mut module);
    for (id, text) in [(outer, &*forwarder(2)), (inner, SQUARE_IN_PLACE)] {
        assert_eq!(module.wanted_bodies(), [id]);
        let body = parse(&module, text).func;
        module.define_inline_only(id, body).unwrap();
    }
    assert_eq!(module.wanted_bodies(), []);
    let own = module.define_inline_only(square, parse(&module, LENDER).func);
    assert!(matches!(own, Err(ModuleError::DuplicateDefinition(_))));

    let (module, done) = module.into_inner(UnwindTables::Off).unwrap();
    assert_eq!(done[1].outcome.report.stats.bytes_after, 0);
    let bytes = module.finish().emit().unwrap();
    let file = object::File::parse(&*bytes).unwrap();
    let defined = file.symbols().filter(|it| it.is_definition());
    assert_eq!(
        Vec::from_iter(defined.map(|it| it.name().unwrap())),
        ["square"]
    );
}

#[test]
fn a_body_that_nothing_needs_is_not_looked_at_and_the_missing_one_is_named() {
    let mut module = strict(SroaModule::whole(object()));
    let [_, square, inner] = declare_unit(&mut module);
    let body = parse(&module, SQUARE_IN_PLACE).func;
    module.define_inline_only(inner, body).unwrap();
    let (_, done) = module.into_inner(UnwindTables::Off).unwrap();
    assert_eq!(Vec::from_iter(done.iter().map(|it| it.id)), [square]);
    assert_eq!(
        rank_imports([&done[0].outcome]),
        [(&UserFuncName::user(0, 0), 1)]
    );
}

#[test]
fn a_definition_replaces_a_body() {
    let mut module = strict(SroaModule::whole(host_jit()));
    let [outer, square, _] = declare_unit(&mut module);
    let body = parse(&module, &forwarder(2)).func;
    module.define_inline_only(outer, body).unwrap();
    declare_as(&mut module, "outer", Linkage::Export, SQUARE_IN_PLACE);
    define_as(&mut module, outer, SQUARE_IN_PLACE);
    module
        .finalize(cranelift_jit::JITModule::finalize_definitions)
        .unwrap();
    assert_eq!(run(&module, square, 7), 49);
}

#[test]
fn a_dump_lists_the_bodies() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("unit.clif");
    let mut module = SroaModule::whole(object());
    module
        .configure(&format!("dump={}", path.display()))
        .unwrap();
    let [outer, ..] = declare_unit(&mut module);
    let body = parse(&module, SQUARE_IN_PLACE).func;
    module.define_inline_only(outer, body).unwrap();
    module.into_inner(UnwindTables::Off).unwrap();
    assert!(
        std::fs::read_to_string(&path)
            .unwrap()
            .contains("function %outer")
    );
    let json = std::fs::read(path.with_added_extension("json")).unwrap();
    let json: serde_json::Value = serde_json::from_slice(&json).unwrap();
    assert_eq!(json["inline_only"], serde_json::json!(["outer"]));
}

#[test]
fn each_range_of_code_has_its_chain_of_calls() {
    let mut module = strict(SroaModule::whole(object()));
    module.pipeline_mut().track_inlining = true;
    let [outer, _, inner] = declare_unit(&mut module);
    let leaf = "function u0:0(i64) { block0(v0: i64): @0 fence \n @1 return }";
    for (id, text) in [(outer, &*forwarder(2)), (inner, leaf)] {
        let body = parse(&module, text).func;
        module.define_inline_only(id, body).unwrap();
    }
    let (_, done) = module.into_inner(UnwindTables::Off).unwrap();
    let (inlining, code) = (&done[1].outcome.inlining, done[1].code.as_ref().unwrap());
    let ranges = inlining.ranges(code);
    assert!(ranges[1].len() == 1 && ranges[0].iter().any(|it| it.contains(&ranges[1][0].start)));
    let mut spans = code.buffer.get_srclocs_sorted().iter();
    let span = spans.find(|it| it.start == ranges[1][0].start).unwrap();
    let name = |call: usize| inlining.calls[call].callee.to_string();
    let frames = inlining
        .backtrace(span.loc)
        .map(|(call, srcloc)| (call.map(name), srcloc));
    let expected = [(Some("u0:2"), 0), (Some("u0:0"), 1), (None, 1)];
    assert_eq!(
        Vec::from_iter(frames),
        expected.map(|(name, bits)| (name.map(String::from), SourceLoc::new(bits)))
    );
}

#[test]
fn a_dropped_function_has_no_symbol_at_the_address_of_another() {
    let mut module = SroaModule::whole(object());
    let callee = declare_as(&mut module, "in_place", Linkage::Local, SQUARE_IN_PLACE);
    let caller = declare_as(&mut module, "square", Linkage::Export, LENDER);
    define_as(&mut module, callee, SQUARE_IN_PLACE);
    define_as(&mut module, caller, LENDER);
    let (module, done) = module.into_inner(UnwindTables::Off).unwrap();
    assert!(done[0].outcome.is_dropped);
    let bytes = module.finish().emit().unwrap();
    let file = object::File::parse(&*bytes).unwrap();
    let [dropped, kept] = ["in_place", "square"].map(|it| file.symbol_by_name(it).unwrap());
    assert!(!(kept.address()..kept.address() + kept.size()).contains(&dropped.address()));
}
