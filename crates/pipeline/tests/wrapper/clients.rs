//! Clients that change a module late. Each must end through the wrapper as on the plain module.
//!
//! In the texts, `u0:N` is the N-th function that is declared, and `u1:N` the N-th data object.

use crate::support::*;
use cranelift_codegen::ir::{Function, UserFuncName};
use cranelift_jit::{
    ArenaMemoryProvider, BranchProtection, JITBuilder, JITMemoryKind, JITMemoryProvider, JITModule,
};
use cranelift_module::Linkage::{self, Export, Import, Local};
use cranelift_module::{DataDescription, FuncId, Module, ModuleResult, default_libcall_names};
use cranelift_sroa_pipeline::sroa::Reason;
use cranelift_sroa_pipeline::{CallDecision, ModuleFile, Outcome, SroaModule, name_of};
use std::io;

const SEVEN: &str = "
    function %f(i64) -> i64 {
    block0(v0: i64):
        v1 = iconst.i64 7
        return v1
    }";

/// Gives 7, and is never inlined.
const SEVEN_IN_OWN_FRAME: &str = "
    function %f(i64) -> i64 {
    block0(v0: i64):
        v1 = get_stack_pointer.i64
        v2 = iconst.i64 7
        v3 = select v1, v2, v0
        return v3
    }";

const CALLS_TABLE: &str = "
    function %f(i64) -> i64 {
        gv0 = symbol colocated u1:0
        sig0 = (i64) -> i64
    block0(v0: i64):
        v1 = symbol_value.i64 gv0
        v2 = load.i64 notrap v1
        v3 = call_indirect sig0, v2(v0)
        return v3
    }";

fn calls(callee: &str) -> String {
    format!(
        "function %f(i64) -> i64 {{
            fn0 = {callee}(i64) -> i64
        block0(v0: i64):
            v1 = call fn0(v0)
            return v1
        }}"
    )
}

fn declare(mut module: &mut dyn Module, name: &str, linkage: Linkage) -> FuncId {
    declare_as(&mut module, name, linkage, SEVEN)
}

fn add(mut module: &mut dyn Module, name: &str, linkage: Linkage, text: &str) -> FuncId {
    let id = declare_as(&mut module, name, linkage, text);
    define_as(&mut module, id, text);
    id
}

/// Defines read-only data that points to `func`.
fn add_table(module: &mut dyn Module, func: FuncId) {
    let mut table = DataDescription::new();
    table.define(Box::new([0; 8]));
    table.set_align(8);
    let func = module.declare_func_in_data(func, &mut table);
    table.write_function_addr(0, func);
    let id = module.declare_anonymous_data(false, false).unwrap();
    module.define_data(id, &table).unwrap();
}

fn one_by_one<M: Module>(plain: M, inline: bool) -> SroaModule<M> {
    let mut module = strict(SroaModule::new(plain));
    module.pipeline_mut().inline = inline;
    module
}

/// Its host has a `helper` that gives 1.
fn jit_builder() -> JITBuilder {
    extern "C" fn helper(_: i64) -> i64 {
        1
    }
    let mut builder = JITBuilder::new(default_libcall_names()).unwrap();
    builder.symbol("helper", helper as *const u8);
    builder
}

fn near_jit() -> JITModule {
    JITModule::new(jit_builder())
}

/// What it defines after a finalization is 4 GiB from the rest, as if the process had mapped that
/// much. To do so would put the JITs of other tests out of their own reach.
fn far_jit() -> JITModule {
    struct Arenas(Vec<ArenaMemoryProvider>);

    impl JITMemoryProvider for Arenas {
        fn allocate(&mut self, size: usize, to: u64, kind: JITMemoryKind) -> io::Result<*mut u8> {
            self.0.last_mut().unwrap().allocate(size, to, kind)
        }

        unsafe fn free_memory(&mut self) {}

        fn finalize(&mut self, protection: BranchProtection) -> ModuleResult<()> {
            self.0.last_mut().unwrap().finalize(protection)?;
            self.0.push(arena());
            Ok(())
        }
    }

    fn arena() -> ArenaMemoryProvider {
        ArenaMemoryProvider::new_with_size(4 << 30).unwrap()
    }

    let mut builder = jit_builder();
    builder.memory_provider(Box::new(Arenas(vec![arena()])));
    JITModule::new(builder)
}

type Step = fn(&mut dyn Module) -> FuncId;

/// Finalizes after each step, and then calls the function of the last: on the plain module and
/// through each kind of wrapper.
#[track_caller]
fn assert_jit_gives(expected: i64, new: fn() -> JITModule, steps: &[Step]) {
    fn take<M: Module>(module: &mut M, steps: &[Step], finalize: fn(&mut M)) -> FuncId {
        let mut last = None;
        for step in steps {
            last = Some(step(module));
            finalize(module);
        }
        last.unwrap()
    }
    let mut plain = new();
    let id = take(&mut plain, steps, |it| it.finalize_definitions().unwrap());
    assert_eq!(run(&plain, id, 0), expected, "plain");
    for inline in [false, true] {
        let mut module = one_by_one(new(), inline);
        let id = take(&mut module, steps, |it| it.finalize_definitions().unwrap());
        assert_eq!(run(&module, id, 0), expected, "inline: {inline}");
    }
    let mut whole = strict(SroaModule::whole(new()));
    let id = take(&mut whole, steps, |it| {
        it.finalize(JITModule::finalize_definitions).unwrap();
    });
    assert_eq!(run(&whole, id, 0), expected, "whole");
}

fn call_the_host(module: &mut dyn Module) -> FuncId {
    declare(module, "helper", Import);
    add(module, "f", Export, &calls("u0:0"))
}

#[test]
fn a_function_stays_bound_to_the_import_that_it_was_linked_to() {
    let helper: Step = |module| add(module, "helper", Export, SEVEN);
    let g: Step = |module| add(module, "g", Export, &calls("colocated u0:1"));
    assert_jit_gives(1, near_jit, &[call_the_host, helper, g]);

    // `g` is compiled before it is known that `helper` will be defined.
    let g_and_helper: Step = |module| {
        let g = add(module, "g", Export, &calls("colocated u0:1"));
        add(module, "helper", Export, SEVEN);
        g
    };
    assert_jit_gives(1, near_jit, &[call_the_host, g_and_helper]);
}

#[test]
fn a_function_stays_bound_to_the_host_for_what_was_only_declared() {
    let declared: Step = |module| {
        declare(module, "helper", Linkage::Preemptible);
        add(module, "f", Export, &calls("u0:0"))
    };
    let defined: Step = |module| add(module, "helper", Linkage::Preemptible, SEVEN);
    let g: Step = |module| add(module, "g", Export, &calls("colocated u0:1"));
    assert_jit_gives(1, near_jit, &[declared, defined, g]);
}

#[test]
fn a_table_stays_bound_to_the_import_that_it_was_linked_to() {
    let table: Step = |module| {
        let helper = declare(module, "helper", Import);
        add_table(module, helper);
        helper
    };
    let helper_and_g: Step = |module| {
        add(module, "helper", Export, SEVEN);
        add(module, "g", Export, CALLS_TABLE)
    };
    assert_jit_gives(1, near_jit, &[table, helper_and_g]);
}

#[test]
fn one_by_one_a_caller_of_an_import_is_inlined_until_it_is_linked() {
    let mut module = one_by_one(near_jit(), true);
    call_the_host(&mut module);
    for (name, expected) in [
        ("before", CallDecision::Inlined),
        ("after", CallDecision::Replaceable),
    ] {
        let id = add(&mut module, name, Export, &calls("colocated u0:1"));
        assert_eq!(module.last_outcome().unwrap().calls[0].decision, expected);
        assert_eq!(call(&mut module, id, 0), 1);
    }
}

#[test]
fn an_imported_strlen_may_turn_out_to_be_the_modules_own() {
    const STRLEN: &str = "
        function %f(i64) -> i64 {
        block0(v0: i64):
            v1 = iconst.i64 7
            store v1, v0+8
            return v1
        }";
    const MAIN: &str = "
        function %f(i64) -> i64 {
            ss0 = explicit_slot 16
            fn0 = u0:0(i64) -> i64
        block0(v0: i64):
            v1 = stack_addr.i64 ss0
            store v0, v1+8
            v2 = call fn0(v1)
            v3 = load.i64 v1+8
            return v3
        }";
    let all: Step = |module| {
        declare(module, "strlen", Import);
        let main = add(module, "main", Export, MAIN);
        add(module, "strlen", Export, STRLEN);
        main
    };
    assert_jit_gives(7, near_jit, &[all]);
}

#[test]
fn a_table_reaches_a_function_that_is_far_away() {
    let old: Step = |module| add(module, "old", Export, SEVEN_IN_OWN_FRAME);
    let new: Step = |module| {
        add_table(module, FuncId::from_u32(0));
        add(module, "new", Export, CALLS_TABLE)
    };
    assert_jit_gives(7, far_jit, &[old, new]);
}

#[test]
fn a_call_that_is_not_colocated_reaches_a_former_import_far_away() {
    let old: Step = |module| {
        let id = declare(module, "old", Import);
        module.declare_func_in_func(id, &mut Function::new());
        add(module, "old", Export, SEVEN_IN_OWN_FRAME)
    };
    let new: Step = |module| add(module, "new", Export, &calls("u0:0"));
    assert_jit_gives(7, far_jit, &[old, new]);
}

#[test]
fn an_unwinder_may_ask_about_a_function_with_no_handlers() {
    let catches = "
        function %f(i64) {
            sig0 = (i64)
        block0(v0: i64):
            try_call_indirect v0(v0), sig0, block1, [ default: block1 ]
        block1:
            return
        }";
    let fill = |module: &mut dyn Module| {
        [("bare", SEVEN), ("catches", catches)].map(|(name, text)| add(module, name, Export, text))
    };
    let is_known = |module: &JITModule, id| {
        let start = module.get_finalized_function(id).addr();
        let found = module.lookup_wasmtime_exception_data(start);
        found.is_some_and(|(base, _)| base == start)
    };
    let (mut plain, mut whole) = (host_jit(), strict(SroaModule::whole(host_jit())));
    let ids = fill(&mut plain);
    plain.finalize_definitions().unwrap();
    assert!(ids.iter().all(|&id| is_known(&plain, id)));

    let [bare, catches] = fill(&mut whole);
    whole.finalize(JITModule::finalize_definitions).unwrap();
    let later = add(&mut whole, "later", Export, SEVEN);
    whole.finalize(JITModule::finalize_definitions).unwrap();
    assert_eq!(
        [bare, catches, later].map(|id| is_known(&whole, id)),
        [true; 3]
    );

    let mut whole = strict(SroaModule::whole(host_jit()));
    whole.keep_tables();
    let bare = add(&mut whole, "bare", Export, SEVEN);
    whole.finalize(JITModule::finalize_definitions).unwrap();
    assert!(is_known(&whole, bare));
}

const DIVIDES_IN_A_SLOT: &str = "
    function %f(f64) -> f64 {
        ss0 = explicit_slot 8
    block0(v0: f64):
        v1 = stack_addr.i64 ss0
        v2 = fdiv v0, v0
        store v2, v1
        v3 = load.f64 v1
        return v3
    }";

#[test]
fn floats_are_left_alone_in_a_module_that_declares_fesetround() {
    let is_left_alone = |outcome: &Outcome| {
        let remark = outcome.report.slots[0].remark;
        remark.is_some_and(|it| it.reason == Reason::FloatEnvironment) && !outcome.report.is_changed
    };
    for (import, expected) in [("fesetround", true), ("labs", false)] {
        let mut module = one_by_one(host_jit(), false);
        declare(&mut module, import, Import);
        add(&mut module, "f", Export, DIVIDES_IN_A_SLOT);
        assert_eq!(is_left_alone(module.last_outcome().unwrap()), expected);

        let mut module = strict(SroaModule::whole(host_jit()));
        add(&mut module, "f", Export, DIVIDES_IN_A_SLOT);
        declare(&mut module, import, Import);
        let done = module.finalize(|_| Ok(())).unwrap();
        assert_eq!(is_left_alone(&done[0].outcome), expected);
    }
}

#[test]
fn a_module_file_keeps_bindings_and_distances() {
    let text = r#"{
        "bound": ["near"],
        "distant": ["u1:2"],
        "functions": {  "near": {} }
    }"#;
    let file = ModuleFile::from_json(text, 8).unwrap();
    assert_eq!(Vec::from_iter(&file.facts.bound), [&name_of("near")]);
    assert_eq!(
        Vec::from_iter(&file.facts.distant),
        [&UserFuncName::user(1, 2)]
    );
    assert_eq!(
        ModuleFile::from_json(&file.to_json(Clone::clone), 8),
        Ok(file)
    );
}

/// These link an ELF object with `cc`, and run it.
#[cfg(target_os = "linux")]
mod objects {
    use super::*;
    use cranelift_codegen::settings::{self, Configurable, Flags};
    use cranelift_object::object::write::Relocation;
    use cranelift_object::object::{self, RelocationEncoding, RelocationFlags, RelocationKind};
    use cranelift_object::{ObjectBuilder, ObjectModule, ObjectProduct};
    use cranelift_sroa_pipeline::{UnwindTables, WholeModule};
    use std::fs;
    use std::process::Command;

    /// Stores 7 in `u1:0`, and gives what is then there.
    const STORES: &str = "
        function %f(i64) -> i64 {
            gv0 = symbol colocated u1:0
        block0(v0: i64):
            v1 = symbol_value.i64 gv0
            v2 = iconst.i64 7
            store v2, v1
            v3 = load.i64 v1
            return v3
        }";

    fn add_zeros(module: &mut dyn Module, linkage: Linkage, writable: bool) {
        let mut zeros = DataDescription::new();
        zeros.define_zeroinit(8);
        let id = module.declare_data("d", linkage, writable, false).unwrap();
        module.define_data(id, &zeros).unwrap();
    }

    fn pic_object() -> ObjectModule {
        let mut flags = settings::builder();
        flags.enable("is_pic").unwrap();
        let isa = cranelift_native::builder().unwrap();
        let isa = isa.finish(Flags::new(flags)).unwrap();
        ObjectModule::new(ObjectBuilder::new(isa, "test", default_libcall_names()).unwrap())
    }

    fn finish(module: WholeModule<ObjectModule>) -> ObjectProduct {
        module.into_inner(UnwindTables::Off).unwrap().0.finish()
    }

    /// `None` if a signal ends the program.
    fn exit_code(product: ObjectProduct) -> Option<i32> {
        let folder = tempfile::tempdir().unwrap();
        let [object, program] = ["p.o", "p"].map(|name| folder.path().join(name));
        fs::write(&object, product.emit().unwrap()).unwrap();
        let mut cc = Command::new("cc");
        assert!(
            cc.arg(object)
                .arg("-o")
                .arg(&program)
                .status()
                .unwrap()
                .success()
        );
        let mut program = Command::new(program);
        program.current_dir(&folder).status().unwrap().code()
    }

    /// Has `fill` go on with what `new` gives: as it is, and through each kind of wrapper.
    fn products(new: fn() -> ObjectModule, fill: fn(&mut dyn Module)) -> [ObjectProduct; 3] {
        let (mut plain, mut single) = (new(), one_by_one(new(), true));
        let mut whole = strict(SroaModule::whole(new()));
        fill(&mut plain);
        fill(&mut single);
        fill(&mut whole);
        [plain.finish(), single.into_inner().finish(), finish(whole)]
    }

    #[test]
    fn a_local_memcpy_stays_for_the_libcall() {
        const MEMCPY: &str = "
            function %f(i64, i64, i64) -> i64 {
            block0(v0: i64, v1: i64, v2: i64):
                v3 = iconst.i64 1
                jump block1(v2)
            block1(v4: i64):
                brif v4, block2, block3
            block2:
                v5 = isub v4, v3
                v6 = iadd v1, v5
                v7 = load.i8 v6
                v8 = iadd v0, v5
                store v7, v8
                jump block1(v5)
            block3:
                return v0
            }";
        // It names `memcpy` too, or that would stay for being named by nothing.
        const MAIN: &str = "
            function %f(i64) -> i64 {
                gv0 = symbol colocated u1:0
                fn0 = %Memcpy(i64, i64, i64) -> i64
                fn1 = colocated u0:0(i64, i64, i64) -> i64
            block0(v0: i64):
                v1 = symbol_value.i64 gv0
                v2 = iconst.i64 128
                v3 = iadd v1, v2
                v4 = call fn0(v1, v3, v2)
                v5 = uload8.i64 v1
                return v5
            }";
        let all = products(pic_object, |module| {
            add(module, "memcpy", Local, MEMCPY);
            let mut bytes = DataDescription::new();
            bytes.define([[0; 128], [7; 128]].concat().into());
            let id = module.declare_anonymous_data(true, false).unwrap();
            module.define_data(id, &bytes).unwrap();
            add(module, "main", Export, MAIN);
        });
        assert_eq!(all.map(exit_code), [Some(7); 3]);
    }

    #[test]
    fn a_table_from_before_the_wrapping_keeps_its_function() {
        let with_table = || {
            let mut module = pic_object();
            let method = declare(&mut module, "method", Local);
            add_table(&mut module, method);
            module
        };
        let all = products(with_table, |module| {
            add(module, "method", Local, SEVEN);
            add(module, "inlines", Export, &calls("colocated u0:0"));
            add(module, "main", Export, CALLS_TABLE);
        });
        assert_eq!(all.map(exit_code), [Some(7); 3]);
    }

    #[test]
    fn data_may_be_declared_writable_after_its_definition() {
        let all = products(pic_object, |module| {
            add_zeros(module, Export, false);
            module.declare_data("d", Import, true, false).unwrap();
            add(module, "main", Export, STORES);
        });
        assert_eq!(all.map(exit_code), [Some(7); 3]);
    }

    #[test]
    fn zeros_can_be_written_even_if_they_are_declared_read_only() {
        let all = products(pic_object, |module| {
            add_zeros(module, Local, false);
            add(module, "main", Export, STORES);
        });
        assert_eq!(all.map(exit_code), [Some(7); 3]);
    }

    /// Defines a local `u0:0` that sets what `main` gives.
    fn add_setter(module: &mut dyn Module) {
        add_zeros(module, Local, true);
        add(module, "setter", Local, STORES);
        add(module, "main", Export, &STORES.replace("store v2, v1", ""));
    }

    /// Has `u0:0` run before `main`, by a relocation that the module never sees.
    fn with_constructor(mut product: ObjectProduct) -> ObjectProduct {
        let symbol = product.function_symbol(FuncId::from_u32(0));
        let file = &mut product.object;
        let section = file.add_section(vec![], b".init_array".into(), object::SectionKind::Data);
        let relocation = Relocation {
            offset: file.append_section_data(section, &[0; 8], 8),
            symbol,
            addend: 0,
            flags: RelocationFlags::Generic {
                kind: RelocationKind::Absolute,
                encoding: RelocationEncoding::Generic,
                size: 64,
            },
        };
        file.add_relocation(section, relocation).unwrap();
        product
    }

    #[test]
    fn a_local_function_that_nothing_names_stays_for_a_relocation() {
        let all = products(pic_object, add_setter).map(with_constructor);
        assert_eq!(all.map(exit_code), [Some(7); 3]);
    }

    #[test]
    fn a_local_function_that_is_inlined_everywhere_is_a_trap_unless_it_is_kept() {
        let fill = |module: &mut dyn Module| {
            add_setter(module);
            add(module, "inlines", Export, &calls("colocated u0:0"));
        };
        let all = products(pic_object, fill).map(with_constructor);
        assert_eq!(all.map(exit_code), [Some(7), Some(7), None]);

        let mut module = strict(SroaModule::whole(pic_object()));
        fill(&mut module);
        module.keep(FuncId::from_u32(0));
        assert_eq!(exit_code(with_constructor(finish(module))), Some(7));
    }

    #[test]
    fn a_reference_that_no_instruction_uses_does_not_get_a_function_dropped() {
        let fill = |module: &mut dyn Module| {
            add_setter(module);
            let text = calls("colocated u0:0").replace("call fn0(v0)", "iconst.i64 0");
            add(module, "other", Export, &text);
        };
        let all = products(pic_object, fill).map(with_constructor);
        assert_eq!(all.map(exit_code), [Some(7); 3]);
    }

    #[test]
    fn an_object_gets_unwind_tables_for_all_its_batches_or_an_error() {
        for keeps in [false, true] {
            let mut module = strict(SroaModule::whole(pic_object()));
            if keeps {
                module.keep_tables();
            }
            add(&mut module, "main", Export, SEVEN);
            module.finalize(|_| Ok(())).unwrap();
            assert_eq!(module.into_inner(UnwindTables::On).is_ok(), keeps);
        }
    }

    #[test]
    fn an_object_can_be_finished_after_a_batch_has_dropped_a_function() {
        let mut module = strict(SroaModule::whole(pic_object()));
        add(&mut module, "seven", Local, SEVEN);
        add(&mut module, "first", Export, &calls("colocated u0:0"));
        let done = module.finalize_only(&[], |_| Ok(())).unwrap();
        assert!(done[0].outcome.is_dropped);
        add(&mut module, "main", Export, &calls("colocated u0:1"));
        assert_eq!(exit_code(finish(module)), Some(7));
    }
}
