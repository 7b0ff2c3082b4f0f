//! Each layer uses only those before it, and no two files import each other.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;
use walkdir::WalkDir;

type Module = Vec<String>;

/// The modules that each file of a crate imports from, by its `use` lines.
fn imports(root: &Path) -> BTreeMap<Module, BTreeSet<Module>> {
    let mut texts = BTreeMap::new();
    for entry in WalkDir::new(root).into_iter().map(Result::unwrap) {
        if entry.file_type().is_file() {
            let path = entry.path().strip_prefix(root).unwrap().with_extension("");
            let names = path.iter().map(|name| name.to_str().unwrap().to_owned());
            let module: Module = names
                .filter(|name| name != "mod" && name != "lib")
                .collect();
            texts.insert(module, fs::read_to_string(entry.path()).unwrap());
        }
    }
    let resolve = |from: &Module, line: &str| {
        let mut names = line
            .trim_start_matches("pub ")
            .strip_prefix("use ")?
            .split("::")
            .peekable();
        let mut path = match *names.peek()? {
            "crate" => Module::new(),
            "super" => from[..from.len() - 1].to_vec(),
            _ => from.clone(),
        };
        names.next_if(|&name| name == "crate" || name == "super");
        for name in names {
            path.push(name.trim_end_matches(';').to_owned());
            if !texts.contains_key(&path) {
                path.pop();
                break;
            }
        }
        (path != *from).then_some(path)
    };
    let of_file = |(module, text): (&Module, &String)| {
        (
            module.clone(),
            text.lines()
                .filter_map(|line| resolve(module, line))
                .collect(),
        )
    };
    texts.iter().map(of_file).collect()
}

fn check(folder: &str, layers: &[&str]) {
    let all = imports(&Path::new(env!("CARGO_MANIFEST_DIR")).join(folder));
    assert!(all.values().map(BTreeSet::len).sum::<usize>() > all.len());
    let layer = |module: &Module| {
        layers
            .iter()
            .position(|&name| module.first().is_some_and(|first| first == name))
    };
    for (module, used) in &all {
        for other in used {
            if let (Some(own), Some(theirs)) = (layer(module), layer(other)) {
                assert!(
                    theirs <= own,
                    "{module:?} uses {other:?}, which is below it"
                );
            }
        }
        let (mut reached, mut stack) = (BTreeSet::new(), Vec::from_iter(used));
        while let Some(next) = stack.pop() {
            assert!(
                next != module,
                "{module:?} is in a ring of imports: {reached:?}"
            );
            if reached.insert(next) {
                stack.extend(&all[next]);
            }
        }
    }
}

#[test]
fn the_pass_has_layers() {
    check(
        "../crates/sroa/src",
        &[
            "ir",
            "analysis",
            "slots",
            "simplify",
            "workarounds",
            "manager",
            "schedule",
            "sroa",
        ],
    );
}

#[test]
fn the_pipeline_has_layers() {
    check("../crates/pipeline/src", &["calls", "driver", "module"]);
}
