//! A case as a filetest that needs nothing else, but for a module file that it quotes.

use crate::case::Case;
use crate::runtime::{defined_name, outside};
use crate::target::Target;
use cranelift_codegen::ir::Function;
use cranelift_reader::parse_functions;
use cranelift_sroa::Options;
use cranelift_sroa_filetests::print_compactly;
use cranelift_sroa_pipeline::{ModuleFacts, ModuleFile};

/// Odd, so that a difference in any one byte changes the hash.
const HASH_FACTOR: u64 = 0x0100_0000_01b3;

/// Whether the byte at `offset` of the outside memory is defined after every run.
fn is_compared(case: &Case, offset: usize) -> bool {
    case.expected.iter().all(|run| run.memory[offset].is_some())
}

/// `%check(i64, i64) -> i64, i64` sets up the outside memory and calls the entry. It returns the
/// result and a hash of the defined bytes.
pub(crate) fn driver(case: &Case, target: &Target) -> Function {
    let undefined = (0..outside::SIZE as usize).filter(|&offset| !is_compared(case, offset));
    let clear: String = undefined
        .map(|offset| format!("istore8 v3, v2+{offset}\n"))
        .collect();
    let text = format!(
        "function %check(i64, i64) -> i64, i64 system_v {{
             ss0 = explicit_slot {size}, align = 16, key = 0
             fn0 = %f0{signature}
         block0(v0: i64, v1: i64):
             v2 = stack_addr.{pointer} ss0
             v3 = iconst.i64 0
             v4 = iconst.{pointer} 1
             v5 = iconst.{pointer} {size}
             jump block1(v5)
         block1(v6: {pointer}):
             v7 = isub v6, v4
             v8 = iconst.{pointer} {pattern}
             v9 = imul v7, v8
             v10 = iconst.i32 24
             v11 = ushr v9, v10
             v12 = iadd v2, v7
             istore8 v11, v12
             brif v7, block1(v7), block2
         block2:
             store v3, v2+{log}
             store v3, v2+{kept}
             v13 = call fn0(v2, v0, v1)
             {clear}
             jump block3(v5, v3)
         block3(v14: {pointer}, v15: i64):
             v16 = isub v14, v4
             v17 = iadd v2, v16
             v18 = uload8.i64 v17
             v19 = iconst.i64 {HASH_FACTOR}
             v20 = imul v15, v19
             v21 = iadd v20, v18
             brif v16, block3(v16, v21), block4
         block4:
             return v13, v21
         }}",
        signature = case.functions[0].signature,
        pointer = target.dialect.pointer,
        size = outside::SIZE,
        pattern = outside::PATTERN,
        log = outside::LOG,
        kept = outside::KEPT,
    );
    parse_functions(&text).expect("the driver parses").remove(0)
}

/// What the [`driver`] returns for each input on which it does not trap.
pub(crate) fn driver_results(case: &Case) -> impl Iterator<Item = Option<[u64; 2]>> {
    case.expected.iter().map(|run| {
        let hash = run
            .memory
            .iter()
            .enumerate()
            .rev()
            .fold(0u64, |hash, (offset, byte)| {
                let byte = byte.filter(|_| is_compared(case, offset)).unwrap_or(0);
                hash.wrapping_mul(HASH_FACTOR).wrapping_add(byte.into())
            });
        Some([run.result?, hash])
    })
}

/// The filetest, which opens with `comment`.
pub(crate) fn print(case: &Case, target: &Target, comment: &str) -> String {
    let mut text: String = comment.lines().map(|line| format!(";; {line}\n")).collect();
    if case.summaries {
        text += ";; The pass had summaries of the helpers, which only `inline` can stand in for.\n";
    }
    if case.options.first_debug_label.is_some() {
        text += ";; `Options::first_debug_label` was set, which no `test` line can ask for.\n";
    }
    let mut words = option_words(case);
    if case.facts != ModuleFacts::default() {
        let mut module = ModuleFile::default();
        module.facts = case.facts.clone();
        let json = module.to_json(Clone::clone).replace('\n', " ");
        text += &format!(";; Save this as `module.json`: {json}\n");
        words += " module=module.json";
    }
    // Only the checker takes data from that file.
    let run = match case.facts.constants.is_empty() {
        true => format!("\ntest run{words}"),
        false => String::new(),
    };
    let isa = target.isa(case.optimize);
    let features = isa
        .isa_flags()
        .into_iter()
        .filter(|flag| flag.as_bool() == Some(true));
    let features: String = features.map(|flag| format!(" {}", flag.name)).collect();
    // The checker sees what a run line cannot, such as a trap.
    text += &format!(
        "{run}\ntest check{words}\nset opt_level={}\nset preserve_frame_pointers\ntarget {}{features}\n",
        isa.flags().opt_level(),
        isa.triple().architecture,
    );

    let functions = target.runtime.link(case.functions.clone());
    for (index, func) in functions.iter().enumerate() {
        let name = format!("%{} ", String::from_utf8_lossy(defined_name(func)));
        if index < case.functions.len() || text.contains(&name) {
            text += &format!("\n{}", print_compactly(func, &words));
        }
    }
    text += &format!("\n{}", driver(case, target));
    let runs = case.inputs.iter().zip(driver_results(case));
    for ([a, b], [result, hash]) in runs.filter_map(|(input, results)| Some((input, results?))) {
        text += &format!("; run: %check({a:#x}, {b:#x}) == [{result:#x}, {hash:#x}]\n");
    }
    text
}

fn option_words(case: &Case) -> String {
    let (options, defaults) = (&case.options, Options::default());
    let changed =
        |name: &str, value, default| (value != default).then(|| format!("{name}={value}"));
    let words = [
        case.inline.then(|| "inline".to_owned()),
        (options.unaliased_params.first()).map(|index| format!("unaliased-param={index}")),
        (options.inline_threshold).map(|threshold| format!("inline-threshold={threshold}")),
        options.promote_only.then(|| "promote-only".to_owned()),
        (!options.partial_escape).then(|| "no-partial-escape".to_owned()),
        (!options.pack_frame).then(|| "no-pack-frame".to_owned()),
        changed(
            "max-slot-size",
            options.max_slot_size,
            defaults.max_slot_size,
        ),
        changed(
            "max-partitions",
            options.max_partitions,
            defaults.max_partitions,
        ),
        options
            .slot_limit
            .map(|limit| format!("slot-limit={limit}")),
        (options.change_limit).map(|limit| format!("limit={limit}")),
    ];
    let pins = options.pinned.iter().map(|slot| format!("pin={slot}"));
    words
        .into_iter()
        .flatten()
        .chain(pins)
        .chain((options.disabled.iter()).map(|pass| format!("disable={}", pass.name())))
        .map(|word| format!(" {word}"))
        .collect()
}
