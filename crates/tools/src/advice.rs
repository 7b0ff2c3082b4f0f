//! Warnings about input that is accepted, and will not get what its author expects.

use crate::console;
use anyhow::Result;
use cranelift_codegen::FxHashSet;
use cranelift_codegen::isa::TargetIsa;
use cranelift_sroa_filetests::{ClifFile, PassOptions, link};

/// Warns of functions that the inliner cannot tell apart, and of exports that nothing defines.
pub fn check_names(files: &[ClifFile], isa: &dyn TargetIsa, passes: &PassOptions) -> Result<()> {
    for file in files.iter().filter(|_| passes.settings.inline) {
        let (mut seen, mut told) = (FxHashSet::default(), FxHashSet::default());
        for (index, func) in file.functions.iter().enumerate() {
            if !seen.insert(&func.name) && told.insert(&func.name) {
                console::warning(&format!(
                    "{}:{}: several functions are named {}, so none of them is inlined; give each \
                     the name that its callers use",
                    file.source.name(),
                    file.function_line(index),
                    func.name
                ));
            }
        }
    }
    if let Some(path) = passes.module.as_ref()
        && let Some(mut exports) = passes.module_file(isa)?.facts.exports
    {
        for func in files.iter().flat_map(|file| &file.functions) {
            exports.remove(&func.name);
        }
        if let Some(first) = exports.iter().map(link::symbol).min() {
            let (path, count) = (path.display(), exports.len());
            console::warning(&format!(
                "{path}: {count} of the exports, such as `{first}`, are not defined"
            ));
        }
    }
    Ok(())
}
