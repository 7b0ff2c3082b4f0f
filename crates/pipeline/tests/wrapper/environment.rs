//! The words of the environment variable, and the dump that one of them asks for.

use crate::support::*;
use cranelift_codegen::ir::UserFuncName;
use cranelift_jit::JITModule;
use cranelift_module::{DataDescription, Linkage, Module};
use cranelift_sroa_pipeline::sroa::InlineHint;
use cranelift_sroa_pipeline::{ModuleFile, SroaModule, UnwindTables, name_of};
use std::fs;

fn fill(module: &mut impl Module) {
    for (name, linkage, text) in [
        ("in.place", Linkage::Local, SQUARE_IN_PLACE),
        ("square", Linkage::Export, LENDER),
    ] {
        let id = declare_as(module, name, linkage, text);
        define_as(module, id, text);
    }
}

#[test]
fn words_change_what_the_embedder_has_set() {
    for (words, bytes) in [
        ("", 0),
        ("no-inline", 8),
        ("never-inline=in.place", 8),
        ("--pin square:ss0", 8),
        ("pin=other:ss0", 0),
        ("returns-twice=in.place", 8),
        ("max-slot-size=4", 8),
        ("off on", 0),
    ] {
        let mut module = strict(SroaModule::whole(host_jit()));
        module.configure(words).unwrap();
        fill(&mut module);
        module.finalize(JITModule::finalize_definitions).unwrap();
        assert_eq!(module.stats().bytes_after, bytes, "{words}");
    }
    let mut module = SroaModule::new(host_jit());
    let error = module.configure("of").unwrap_err();
    assert_eq!(error.to_string(), "there is no setting `of`");
    module.configure("off").unwrap();
    fill(&mut module);
    assert!(!module.last_outcome().unwrap().report.is_changed);
}

#[test]
fn a_dump_has_the_input_with_its_names_and_what_the_module_knows() {
    let folder = tempfile::tempdir().unwrap();
    let words = format!("dump=\"{}\"", folder.path().join("a b.clif").display());
    let read = |name: &str| fs::read_to_string(folder.path().join(name)).unwrap();

    let mut module = SroaModule::whole(object());
    module.configure(&words).unwrap();
    fill(&mut module);
    let square = declare_as(&mut module, "square", Linkage::Export, LENDER);
    module.set_inline_hint(square, InlineHint::Never);
    let table = module
        .declare_data("table", Linkage::Local, false, false)
        .unwrap();
    let mut description = DataDescription::new();
    description.define(Box::new([7; 12]));
    let pointer = module.declare_func_in_data(square, &mut description);
    description.write_function_addr(4, pointer);
    module.define_data(table, &description).unwrap();
    let (module, _) = module.into_inner(UnwindTables::Off).unwrap();

    let text = read("a b.clif");
    let file = cranelift_reader::parse_test(&text, Default::default()).unwrap();
    let isa = file.isa_spec.unique_isa().unwrap();
    assert_eq!(isa.isa_flags().len(), module.isa().isa_flags().len());
    assert_eq!(isa.flags().to_string(), module.isa().flags().to_string());
    let names = Vec::from_iter(file.functions.iter().map(|(func, _)| func.name.to_string()));
    assert_eq!(names, ["%in_place_u0_0", "%square"]);
    assert!(text.contains("fn0 = colocated %in_place_u0_0") && text.contains("explicit_slot 8"));

    let facts = ModuleFile::from_json(&read("a b.clif.json"), 8).unwrap();
    let square = UserFuncName::testcase("square");
    assert_eq!(
        facts.facts.exports,
        Some([square.clone()].into_iter().collect())
    );
    let table = &facts.facts.constants[&name_of("table")];
    assert_eq!(
        (
            &*table.bytes,
            table.pointers[0].offset,
            &table.pointers[0].symbol
        ),
        (&[7; 12][..], 4, &square)
    );
    assert_eq!(facts.promises.functions[&square].inline, InlineHint::Never);

    // A second module does not overwrite the first, and a JIT may be asked for anything.
    let mut module = SroaModule::new(host_jit());
    module.configure(&words).unwrap();
    fill(&mut module);
    module.finalize_definitions().unwrap();
    assert_eq!(read("a b.clif"), text);
    assert!(read("a b-2.clif").contains("function %square"));
    let facts = ModuleFile::from_json(&read("a b-2.clif.json"), 8).unwrap();
    assert_eq!(facts.facts.exports.unwrap().len(), 2);

    let mut module = SroaModule::new(object());
    module.configure(&words).unwrap();
    fill(&mut module);
    module.into_inner();
    let facts = ModuleFile::from_json(&read("a b-3.clif.json"), 8).unwrap();
    assert_eq!(Vec::from_iter(facts.facts.exports.unwrap()), [square]);
}
