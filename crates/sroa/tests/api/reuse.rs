//! The working memory of the pass carries nothing from one function to the next.

use crate::support::*;
use cranelift_codegen::ir::{Function, ValueLabel};
use cranelift_codegen::verify_function;
use cranelift_sroa::{Options, Sroa};
use std::fs;
use std::path::Path;

/// The functions of the filetests of the pass that verify for x86-64.
fn corpus() -> Vec<Function> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../filetests");
    let mut paths: Vec<_> = (["promote", "hazard", "sroa"].iter())
        .flat_map(|folder| fs::read_dir(root.join(folder)).unwrap())
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.is_file())
        .collect();
    paths.sort();
    let mut functions = Vec::new();
    for path in paths {
        // The header may name targets that this build lacks.
        let text = fs::read_to_string(path).unwrap();
        let body = &text[text.find("\nfunction ").unwrap()..];
        functions.extend(cranelift_reader::parse_functions(body).unwrap());
    }
    let isa = x86_64("speed");
    functions.retain(|func| verify_function(func, &*isa).is_ok());
    assert!(functions.len() > 100);
    functions
}

fn modes() -> [Options; 5] {
    let mut modes = [(); 5].map(|()| with_remarks());
    modes[1].remarks = false;
    modes[2].promote_only = true;
    modes[3].pack_frame = false;
    modes[4].first_debug_label = Some(ValueLabel::from_u32(0));
    modes
}

/// Runs `jobs` on one context, and each on a fresh one too.
fn check<'a>(jobs: impl Iterator<Item = (&'a Function, &'a Options)>) {
    let isa = x86_64("speed");
    let mut sroa = Sroa::new();
    for (func, options) in jobs {
        let (mut fresh, mut reused) = (func.clone(), func.clone());
        let expected = run(&mut fresh, options.clone());
        sroa.options = options.clone();
        let report = sroa.run(&mut reused, &*isa);
        assert_eq!(reused.to_string(), fresh.to_string(), "{options:?}");
        assert_eq!(report, expected, "{func}");
    }
}

#[test]
fn one_context_gives_what_fresh_ones_do() {
    let corpus = corpus();
    for options in &modes() {
        let there_and_back = corpus.iter().chain(corpus.iter().rev());
        check(there_and_back.map(|func| (func, options)));
    }
}

#[test]
fn the_options_may_change_between_runs() {
    let (corpus, modes) = (corpus(), modes());
    for first in 0..modes.len() {
        check(corpus.iter().zip(modes.iter().cycle().skip(first)));
    }
}

#[test]
fn remarks_do_not_change_the_code() {
    for func in corpus() {
        let (mut plain, mut remarked) = (func.clone(), func);
        let stats = run(&mut plain, Options::default()).stats;
        assert_eq!(run(&mut remarked, with_remarks()).stats, stats);
        assert_eq!(remarked.to_string(), plain.to_string());
    }
}
