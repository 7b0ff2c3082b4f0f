//! The example JIT computes what rustc computes, wherever its locals live.

use cranelift_sroa_example_jit::{Jit, Locals, PROGRAMS};
use cranelift_sroa_pipeline::Pipeline;
use quote::ToTokens;
use std::collections::BTreeMap;

fn check(name: &str, source: &str, native: fn(i64) -> i64) {
    for locals in [Locals::Slots, Locals::Variables] {
        for (sroa, inline) in [(false, false), (true, false), (true, true)] {
            let mut pipeline = Pipeline::new();
            (pipeline.sroa, pipeline.inline) = (sroa, inline);
            pipeline.fall_back = false;
            let jit = Jit::compile(source, locals, pipeline, |_| {}).unwrap();
            for argument in [0, 1, 2, 1000] {
                assert_eq!(
                    // SAFETY: rustc accepts the same text.
                    unsafe { jit.run(argument) },
                    native(argument),
                    "{name}({argument}) with {locals:?}, sroa: {sroa}, inline: {inline}"
                );
            }
        }
        let (jit, functions) = Jit::compile_whole(source, locals).unwrap();
        assert!(
            functions
                .iter()
                .all(|(_, it)| it.outcome.fallback.is_none())
        );
        // SAFETY: as above.
        assert_eq!(unsafe { jit.run(1000) }, native(1000), "{name} as a whole");
    }
}

#[test]
fn the_order_of_definitions_does_not_change_the_machine_code() {
    let recursive = "
fn even(n: i64) -> i64 { if n == 0 { 1 } else { odd(n - 1) } }

fn odd(n: i64) -> i64 { if n == 0 { 0 } else { even(n - 1) + 2 } }

fn main(n: i64) -> i64 { even(n) + odd(n) }
";
    let machine_code = |source: &str| {
        let (_, functions) = Jit::compile_whole(source, Locals::Slots).unwrap();
        let code = functions
            .into_iter()
            .map(|(name, function)| (name, function.code.map(|code| code.code_buffer().to_vec())));
        BTreeMap::from_iter(code)
    };
    for source in PROGRAMS
        .iter()
        .map(|program| program.source)
        .chain([recursive])
    {
        let mut file = syn::parse_file(source).unwrap();
        // A type must come before its uses.
        let (functions, types): (Vec<_>, _) = file
            .items
            .drain(..)
            .partition(|item| matches!(item, syn::Item::Fn(_)));
        file.items = types
            .into_iter()
            .chain(functions.into_iter().rev())
            .collect();
        let forwards = machine_code(source);
        assert!(forwards.len() > 2);
        assert_eq!(
            forwards,
            machine_code(&file.into_token_stream().to_string())
        );
        if source != recursive {
            assert!(
                forwards.values().any(Option::is_none),
                "nothing was inlined"
            );
        }
    }
}

/// Compiles the same items with rustc and with the JIT.
macro_rules! agrees {
    ($($item:item)*) => {{
        $($item)*
        check("main", stringify!($($item)*), main);
    }};
}

#[test]
fn the_programs_agree_with_rust() {
    for program in PROGRAMS {
        check(program.name, program.source, program.native);
    }
}

#[test]
fn the_pass_leaves_no_more_in_slots_than_variables_do() {
    for program in PROGRAMS {
        let slot_bytes = |locals, pipeline| {
            let mut bytes = 0;
            Jit::compile(program.source, locals, pipeline, |definition| {
                let slots = definition.ctx.func.sized_stack_slots.values();
                bytes += slots.map(|slot| slot.size).sum::<u32>();
            })
            .unwrap();
            bytes
        };
        let by_hand = slot_bytes(Locals::Variables, Pipeline::stock());
        assert!(slot_bytes(Locals::Slots, Pipeline::stock()) > by_hand);
        let promoted = slot_bytes(Locals::Slots, Pipeline::new());
        assert!(promoted <= by_hand, "{}: {promoted} bytes", program.name);
    }
}

#[test]
fn a_value_is_copied_before_a_later_operand_changes_it() {
    agrees! {
        fn bump(pair: &mut (i64, i64)) -> i64 {
            pair.0 += 10;
            pair.0
        }
        fn main(n: i64) -> i64 {
            let mut pair = (n, 1);
            let both = (pair, bump(&mut pair));
            pair = (pair.1, pair.0);
            both.0.0 * 1000 + both.1 * 10 + pair.0 - pair.1
        }
    }
}

#[test]
fn variants_of_different_shapes_share_an_enum() {
    agrees! {
        enum Shape {
            Flags(bool, bool),
            Point(f32, f32),
            Wide(f64, i64, i64, i64),
        }
        fn make(n: i64) -> Shape {
            if n == 0 {
                Shape::Flags(true, false)
            } else if n == 1 {
                Shape::Point(1.5f32, -4.0f32)
            } else {
                Shape::Wide(n as f64, 2, 3, 4)
            }
        }
        fn main(n: i64) -> i64 {
            match make(n) {
                Shape::Flags(a, b) => (a & !b) as i64,
                Shape::Point(x, y) => (x * y) as i64,
                Shape::Wide(a, b, c, d) => a as i64 + b * c - d,
            }
        }
    }
}

#[test]
fn a_bad_program_is_refused_with_its_line() {
    for (body, message) in [
        ("n +", "line 3: unexpected end of input"),
        ("m", "line 2: unknown local"),
        ("n + 1.0", "line 2: mismatched types"),
        ("(n, n).2", "line 2: unknown field"),
        ("main(n, n)", "line 2: wrong number of arguments"),
        ("[n; 1000000000][0]", "line 2: the array is too large"),
        ("|| n", "line 2: the language has no such expression"),
    ] {
        let source = format!("fn main(n: i64) -> i64 {{\n{body}\n}}");
        let error = Jit::compile(&source, Locals::Slots, Pipeline::new(), |_| {}).err();
        let error = error.expect(body).to_string();
        assert!(error.starts_with(message), "{body}: {error}");
    }
}
