//! The checks can fail, and the model and the shrinker do what the oracle counts on.

use crate::case::{Case, Unit};
use crate::finding::Symptom;
use crate::isolate::isolated;
use crate::oracle::{self, Version};
use crate::target::Target;
use crate::{filetest, model, shrink};
use cranelift_reader::parse_functions;
use cranelift_sroa::Options;
use cranelift_sroa_check::reduce::instructions;
use cranelift_sroa_filetests::{Executable, Source};

fn native() -> Target {
    Target::new("native").unwrap()
}

/// `v0` is the outside memory, `v1` and `v2` are 5 and 7, and `v3` is the address of `ss0`.
fn draft(body: &str) -> Case {
    let text = format!(
        "function %f0(i64, i64, i64) -> i64 system_v {{
             ss0 = explicit_slot 16, align = 8, key = 1
         block0(v0: i64, v1: i64, v2: i64):
             v3 = stack_addr.i64 ss0
             {body}
         }}"
    );
    Case {
        functions: parse_functions(&text).unwrap(),
        facts: Default::default(),
        inputs: vec![[5, 7]],
        expected: Vec::new(),
        options: Options::default(),
        inline: false,
        summaries: false,
        optimize: false,
    }
}

#[test]
fn the_model_removes_what_is_undefined() {
    let target = native();
    let result = |body: &str| {
        let case = draft(&format!(
            "store v1, v3\n {body}\n v9 = iadd v4, v2\n return v9"
        ));
        model::settle(case, &target).unwrap().expected[0]
            .result
            .unwrap()
    };
    assert_eq!(result("v4 = load.i64 aligned v3"), 5 + 7);
    for undefined in [
        "v4 = load.i64 v3+8",
        "v4 = load.i64 v3+16",
        "v4 = uload32 aligned v3+1",
        "v4 = load.i64 readonly v3",
        "v4 = isub v3, v0",
        "store v3, v3+8\n v4 = uload32 v3+8",
    ] {
        assert_eq!(result(undefined), 7, "{undefined}");
    }
}

#[test]
fn the_oracle_sees_a_wrong_rewrite() {
    let target = native();
    let right = "v4 = load.i64 user7 v0+32\n store v1, v0+16\n return v2";
    let case = model::settle(draft(right), &target).unwrap();
    let symptom = |body: &str, slot_size| {
        let mut functions = draft(body).functions;
        functions[0]
            .sized_stack_slots
            .values_mut()
            .for_each(|slot| slot.size = slot_size);
        let version = Version {
            case: &case,
            functions,
            optimize: false,
        };
        let verdict = oracle::inspect(&case, &version.functions, &target)
            .and_then(|()| oracle::run(vec![version], &target).unwrap().remove(0));
        verdict.err().map(|finding| finding.symptom)
    };
    assert_eq!(symptom(right, 16), None);
    assert_eq!(symptom(right, 8), Some(Symptom::TouchedSlot));
    for (from, to, expected) in [
        ("return v2", "return v1", Symptom::WrongOutcome),
        ("store v1", "istore32 v1", Symptom::WrongOutcome),
        ("user7", "notrap", Symptom::LostTrap),
        ("return v2", "return", Symptom::InvalidOutput),
    ] {
        assert_eq!(
            symptom(&right.replace(from, to), 16),
            Some(expected),
            "{to}"
        );
    }
}

#[test]
fn the_oracle_compares_memory_at_a_trap() {
    let target = native();
    let (store, trap) = ("store v1, v0+16\n", "trapnz v1, user201\n");
    let case = model::settle(draft(&format!("{store}{trap} return v2")), &target).unwrap();
    assert_eq!(case.expected[0].result, None);
    let is_right = |body: &str| {
        let version = Version {
            case: &case,
            functions: draft(&format!("{body} return v2")).functions,
            optimize: false,
        };
        oracle::run(vec![version], &target).unwrap()[0].is_ok()
    };
    assert!(is_right(&format!("{store}{trap}")));
    assert!(!is_right(&format!("{trap}{store}")) && !is_right(store));
}

#[test]
fn a_crash_or_a_hang_ends_only_the_child() {
    let crash = isolated::<()>(10, || std::process::abort()).unwrap();
    assert!(crash.unwrap_err().contains("SIGABRT"));
    let hang = isolated::<()>(1, || {
        loop {
            std::thread::park()
        }
    })
    .unwrap();
    assert_eq!(hang.unwrap_err(), "it ran out of time");
}

#[test]
fn the_shrinker_keeps_only_what_matters() {
    let target = native();
    let text = |case: &Case| case.functions[0].to_string();
    let fails = |case: &Case| text(case).contains("uload16");
    let is_large = |case: &Case| fails(case) && text(case).lines().count() > 100;
    let case = (0..)
        .map(|seed| Case::generate(seed, Unit::Function, &target))
        .find(is_large);
    let shrunk = shrink::shrink(case.unwrap(), &target, fails);
    oracle::verify(&shrunk.functions, &target).unwrap();
    let count = instructions(&shrunk.functions[0]).count();
    assert!(fails(&shrunk) && count < 16, "{}", text(&shrunk));
}

#[test]
fn a_filetest_holds_its_own_run_lines() {
    let target = native();
    for seed in 0..20 {
        let case = Case::generate(seed, Unit::Module, &target);
        let source = Source::new("case", &filetest::print(&case, &target, "A comment."));
        let file = source.parse().unwrap();
        file.verify().unwrap();
        // Such a case is for the checker alone.
        if !case.facts.constants.is_empty() {
            continue;
        }
        let executable = Executable::new(file.functions.clone(), &*file.targets[0], &[]);
        let (mut executable, lines) = (executable.unwrap(), file.run_lines().unwrap());
        let returning = case.expected.iter().filter(|run| run.result.is_some());
        assert_eq!(lines.len(), returning.count());
        for line in lines {
            // SAFETY: the model has run these inputs within bounds.
            let ran = line
                .command
                .run(|_, args| Ok(unsafe { executable.call(line.function, args) }.unwrap()));
            ran.unwrap();
        }
    }
}
