//! What only the fork has.

use crate::programs::{across_a_call, double, function, jit, plain, run};
use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::incremental_cache::CacheKvStore;
use cranelift_codegen::ir::InstBuilder;
use cranelift_codegen::ir::types::I8X2;
use cranelift_codegen::{CodegenError, Context, timing};
use cranelift_module::Module;
use std::borrow::Cow;
use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::Command;

#[test]
fn slots_disappear_unless_nothing_is_optimised() {
    for (opt_level, sizes) in [("speed_and_size", [0, 0]), ("none", [16, 8])] {
        let mut module = jit(opt_level);
        let mut ctx = double(&mut module);
        assert_eq!(run(module, &mut ctx, 21), (42, sizes.into()), "{opt_level}");
    }
}

#[test]
fn the_options_are_in_the_context() {
    let mut module = jit("speed");
    let mut ctx = double(&mut module);
    ctx.sroa.options.slot_limit = Some(1);
    assert_eq!(run(module, &mut ctx, 21), (42, vec![0, 8]));
}

#[derive(Default)]
struct Cache(HashMap<Vec<u8>, Vec<u8>>);

impl CacheKvStore for Cache {
    fn get(&self, key: &[u8]) -> Option<Cow<'_, [u8]>> {
        self.0.get(key).map(Cow::from)
    }

    fn insert(&mut self, key: &[u8], value: Vec<u8>) {
        self.0.insert(key.into(), value);
    }
}

#[test]
fn the_cache_tells_options_and_names_apart() {
    let (mut module, mut cache) = (jit("speed"), Cache::default());
    let mut is_found = |name, max_slot_size| {
        let mut ctx = across_a_call(&mut module, name);
        ctx.sroa.options.max_slot_size = max_slot_size;
        let compiled =
            ctx.compile_with_cache(module.isa(), &mut cache, &mut ControlPlane::default());
        compiled.unwrap().1
    };
    assert!(!is_found("getpid", 64));
    assert!(is_found("getpid", 64));
    assert!(!is_found("getpid", 0));
    assert!(!is_found("vfork", 64));
}

#[test]
fn the_pass_has_its_own_line_in_the_timings() {
    let mut module = jit("speed");
    let mut ctx = function(&mut module, [8], |_, pos, argument, [local]| {
        (0..5000).for_each(|_| _ = pos.ins().store(plain(), argument, local, 0));
        argument
    });
    run(module, &mut ctx, 0);
    let report = timing::take_current().to_string();
    assert!(report.contains("Scalar replacement"), "{report}");
}

#[test]
fn an_invalid_function_gets_the_error_of_the_verifier() {
    let mut module = jit("speed");
    let mut ctx = double(&mut module);
    let layout = &mut ctx.func.layout;
    layout.remove_inst(layout.last_inst(layout.entry_block().unwrap()).unwrap());
    let result = ctx.optimize(module.isa(), &mut ControlPlane::default());
    assert!(matches!(result, Err(CodegenError::Verifier(_))));
}

#[test]
fn a_context_still_crosses_threads() {
    fn is_send<T: Send>() {}
    is_send::<Context>();
}

/// The variable is read once, so each value of it needs a process of its own.
fn with_variable(words: &str, test: &str) -> (bool, String) {
    let mut command = Command::new(std::env::current_exe().unwrap());
    let output = command
        .args([test, "--exact", "--nocapture"])
        .env("CRANELIFT_SROA", words);
    let output = output.output().unwrap();
    (
        output.status.success(),
        String::from_utf8(output.stderr).unwrap(),
    )
}

#[test]
fn the_variable_turns_the_pass_off_and_on_and_sets_options() {
    let errors = |words| with_variable(words, "either::slots_disappear").1;
    assert!(errors("off").contains("left: (42, [16, 8])"));
    assert!(errors("slot-limit=1").contains("left: (42, [0, 8])"));
    assert!(errors("pin=ss0").contains("left: (42, [16, 0])"));
    assert!(errors("remarks").contains(": ss1: promoted"));
    assert!(errors("dump=/").contains("CRANELIFT_SROA: cannot write /"));
    assert!(errors("of").contains("CRANELIFT_SROA: there is no setting `of`"));
    let (_, errors) = with_variable("on", "fork::slots_disappear_unless_nothing_is_optimised");
    assert!(errors.contains("left: (42, [0, 0])"), "{errors}");
}

#[test]
fn the_variable_dumps_the_input_with_its_names() {
    let path = std::env::current_exe().unwrap().with_extension("clif");
    let words = format!("dump=\"{}\"", path.display());
    assert!(with_variable(&words, "either::an_imported_memcpy_is_a_copy").0);
    let dump = std::fs::read_to_string(path).unwrap();
    assert!(
        dump.contains("set opt_level=speed\n") && dump.contains("fn0 = %memcpy sig0"),
        "{dump}"
    );
    assert!(dump.contains("ss0 = explicit_slot 8"), "{dump}");
}

/// x86-64 has this `popcnt` only by accident, for an operand in memory.
#[test]
#[cfg(target_arch = "x86_64")]
fn the_input_is_compiled_if_the_output_is_not() {
    let sizes = |slot_limit, verify_each| {
        let mut module = jit("speed");
        let mut ctx = function(&mut module, [8], |_, pos, argument, [local]| {
            pos.ins().store(plain(), argument, local, 0);
            let vector = pos.ins().load(I8X2, plain(), local, 0);
            let counts = pos.ins().popcnt(vector);
            pos.ins().store(plain(), counts, argument, 0);
            argument
        });
        (ctx.sroa.options.slot_limit, ctx.sroa.options.verify_each) = (slot_limit, verify_each);
        let compile = || {
            ctx.compile(module.isa(), &mut ControlPlane::default())
                .is_ok()
        };
        let compiles = catch_unwind(AssertUnwindSafe(compile)).unwrap_or(false);
        compiles.then(|| Vec::from_iter(ctx.func.sized_stack_slots.values().map(|it| it.size)))
    };
    assert_eq!(sizes(Some(0), true), Some(vec![8]));
    assert_eq!(sizes(None, true), None);
    assert_eq!(sizes(None, false), Some(vec![8]));
}
