//! Makes the program of a seed, and holds the passes' output against stock Cranelift's.

use super::text::BUFFER;
use super::text::{Demand, Text, Value};
use super::{algebra, calls, memory};
use super::{provenance, volatile};
use crate::finding::{Finding, Symptom};
use crate::never_worse::compiled;
use crate::portability::{Versions, compare_filetests, versions};
use crate::target::Target;
use crate::traffic::Optimized;
use anyhow::Result;
use cranelift_codegen::ir::{ExternalName, Function, GlobalValueData, InstructionData, TrapCode};
use cranelift_sroa_filetests::{ClifFile, Source};
use fastrand::Rng;
use std::ops::Range;

type Kind = fn(&mut Text) -> (Value, Demand);

/// Seeds take these in turn, and every other seed is for the algebra, which has the most variety.
const KINDS: [Kind; 17] = [
    volatile::accesses,
    provenance::index_as_pointer,
    provenance::clamped_load,
    memory::vanished_fence,
    memory::polling,
    memory::device,
    memory::write_probe,
    memory::endless_loop,
    memory::unaligned_vector,
    memory::padded_words,
    memory::far_offset,
    calls::own_memmove,
    calls::setjmp_by_address,
    calls::alignment_by_size,
    calls::fields_across_a_call,
    calls::results_of_calls,
    calls::dumped_symbols,
];

fn generate(seed: u64, target: &Target) -> (String, Demand) {
    let kind = match seed % 2 {
        0 => KINDS[(seed / 2 % KINDS.len() as u64) as usize],
        _ => algebra::equal_operands,
    };
    let mut text = Text::new(Rng::with_seed(seed).fork(), target);
    let (result, demand) = kind(&mut text);
    (text.finish(result), demand)
}

/// The verdict on each seed.
pub(crate) fn check_seeds(target: &Target, seeds: Range<u64>) -> Result<Vec<Result<(), Finding>>> {
    let (texts, demands): (Vec<_>, Vec<_>) = seeds.map(|seed| generate(seed, target)).unzip();
    let sources: Vec<Source> = texts
        .iter()
        .map(|text| Source::new("generated", text))
        .collect();
    let files: Vec<ClifFile> = sources.iter().map(Source::parse).collect::<Result<_>>()?;
    let inspect =
        |index: usize, versions: &Versions| check_demand(demands[index], versions, target);
    let mut verdicts = compare_filetests(target, &files, inspect)?;
    for (index, file) in files.iter().enumerate() {
        if demands[index] == Demand::SameSymbols {
            verdicts[index] = versions(&file.functions, target).and_then(|it| inspect(index, &it));
        }
    }
    Ok(verdicts)
}

/// The program of `seed` as a filetest, or `None` if it passes. It is small as it is.
pub(crate) fn reproduce(target: &Target, seed: u64) -> Result<Option<String>> {
    let finding = check_seeds(target, seed..seed + 1)?.remove(0).err();
    Ok(finding.map(|finding| {
        let name = target.name();
        format!(
            ";; {}\n;; From `cargo xtask fuzz --faults --target '{name}' --seed {seed} --count 1`.\n\n\
             test run\nset opt_level=speed\ntarget {}\n\n{}",
            finding.to_string().replace('\n', "\n;; "),
            if name == "native" { target.stock.triple().architecture.to_string() } else { name.to_owned() },
            generate(seed, target).0,
        )
    }))
}

fn check_demand(demand: Demand, versions: &Versions, target: &Target) -> Result<(), Finding> {
    // What Cranelift's optimiser leaves of `%body`.
    let lowered = |functions: &[Function]| Ok(compiled(&functions[0], target)?.func);
    for output in [&versions.rewritten, &versions.inlined] {
        let failure = match demand {
            Demand::Nothing => None,
            Demand::SameTraffic => {
                let stock = traffic(&lowered(&versions.stock).map_err(Finding::in_stock)?);
                let ours = traffic(&lowered(output)?);
                (ours != stock)
                    .then(|| Symptom::LostAccess.with(format!("{ours:?} and not {stock:?}")))
            }
            Demand::SameAccesses => {
                let stock = Optimized::new(&versions.stock, target).map_err(Finding::in_stock)?;
                let ours = Optimized::new(output, target)?;
                [0, 1, 6].into_iter().find_map(|input| {
                    let [stock, ours] = [&stock, &ours]
                        .map(|it| it.run(target, BUFFER, &[input]).map(|run| run.all));
                    (stock.is_none() || ours != stock)
                        .then(|| Symptom::LostAccess.with(format!("{ours:?} and not {stock:?}")))
                })
            }
            Demand::Promoted => (output[0]
                .sized_stack_slots
                .values()
                .any(|slot| slot.size > 0))
            .then(|| Symptom::LeftSlot.with("its accesses are in bounds")),
            Demand::SameSymbols => takes_data_for_a_function(output)
                .then(|| Symptom::NewSymbol.with("a name that the text lacks is now a function's")),
        };
        failure.map_or(Ok(()), Err)?;
    }
    Ok(())
}

/// The accesses with a user trap code and the stores with any, in order.
fn traffic(func: &Function) -> Vec<String> {
    let dfg = &func.dfg;
    let insts = func
        .layout
        .blocks()
        .flat_map(|block| func.layout.block_insts(block));
    let describe = |inst| {
        let data: &InstructionData = &dfg.insts[inst];
        let (opcode, offset) = (data.opcode(), data.load_store_offset()?);
        let code = data.memflags_trap_code(dfg)?;
        (opcode.can_store() || code != TrapCode::HEAP_OUT_OF_BOUNDS)
            .then(|| format!("{opcode}.{} {code} {offset}", dfg.ctrl_typevar(inst)))
    };
    insts.filter_map(describe).collect()
}

fn takes_data_for_a_function(functions: &[Function]) -> bool {
    functions.iter().any(|func| {
        func.global_values.values().any(|data| {
            let GlobalValueData::Symbol {
                name: ExternalName::User(name),
                ..
            } = data
            else {
                return false;
            };
            let name = func.params.user_named_funcs().get(*name);
            name.is_some() && functions.iter().any(|other| other.name.get_user() == name)
        })
    })
}
