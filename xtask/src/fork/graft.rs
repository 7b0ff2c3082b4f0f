//! All that differs between Cranelift and the fork.

use crate::tree::Tree;
use anyhow::{Context, Result, ensure};
use std::path::Path;

/// Lines that go into a file of Cranelift's, before text that it has exactly once.
struct Insertion {
    file: &'static str,
    before: &'static str,
    lines: &'static str,
}

const CODEGEN: &[Insertion] = &[
    Insertion {
        file: "src/lib.rs",
        before: "pub mod timing;\n",
        lines: "pub mod sroa;\n#[cfg(feature = \"std\")]\nmod sroa_environment;\nmod sroa_glue;\n",
    },
    Insertion {
        file: "src/timing.rs",
        before: "    egraph: \"",
        lines: "    sroa: \"Scalar replacement of aggregates\",\n",
    },
    Insertion {
        file: "src/context.rs",
        before: "    /// Reused register allocator context.\n",
        lines: "    /// Options and reused memory for scalar replacement of aggregates.
    pub sroa: crate::sroa::Sroa,
    pub(crate) sroa_attempt: crate::sroa_glue::Attempt,

",
    },
    Insertion {
        file: "src/context.rs",
        before: "            regalloc_ctx: regalloc2::Ctx::default(),\n",
        lines: "            sroa: crate::sroa::Sroa::new(),\n            sroa_attempt: Default::default(),\n",
    },
    Insertion {
        file: "src/context.rs",
        before: "        if isa.flags().enable_nan_canonicalization() {\n",
        lines: "        self.replace_aggregates_if_enabled(isa)?;\n\n",
    },
    Insertion {
        file: "src/context.rs",
        before: "        let result;\n",
        lines: "        if let Some(result) = self.compile_with_fallback(isa, ctrl_plane) {
            return result;
        }
",
    },
    Insertion {
        file: "src/ir/function.rs",
        before: "}\n\nimpl FunctionParameters {\n",
        lines: "\n    pub(crate) symbols: crate::sroa_glue::Symbols,\n",
    },
    Insertion {
        file: "src/ir/function.rs",
        before: "            user_ext_name_to_ref: Default::default(),\n",
        lines: "            symbols: Default::default(),\n",
    },
    Insertion {
        file: "src/ir/function.rs",
        before: "        self.user_ext_name_to_ref.clear();\n",
        lines: "        self.symbols = Default::default();\n",
    },
    Insertion {
        file: "src/incremental_cache.rs",
        before: "            if let Some(blob) = cache_store.get(&cache_key_hash.0) {\n",
        lines: "            let cache_key_hash = CacheKeyHash(self.extend_cache_key(cache_key_hash.0));\n",
    },
];

/// A callee is named when it is imported, for those who compile on their own, and again when its
/// caller is defined, for those who import on their own.
const MODULE: &[Insertion] = &[
    Insertion {
        file: "src/module.rs",
        before: "        let colocated = decl.linkage.is_final();\n        func.import_function(",
        lines: "        self.declarations().name_symbol(&ir::UserExternalName::new(0, func_id.as_u32()), func);\n",
    },
    Insertion {
        file: "src/module.rs",
        before: "        self.define_function_with_control_plane(func, ctx, &mut ControlPlane::default())\n",
        lines: "        self.declarations().name_symbols(func, &mut ctx.func);\n",
    },
    Insertion {
        file: "src/module.rs",
        before: "/// A module relocation.\n",
        lines: include_str!("../../fork/module_glue.rs"),
    },
];

/// Makes the sources of `pass` the module `sroa` of `codegen`, and registers it.
pub fn graft_codegen(codegen: &mut Tree, pass: Tree) -> Result<()> {
    let module = Path::new("src/sroa");
    let is_forked = codegen.files.keys().any(|path| path.starts_with(module));
    ensure!(!is_forked, "it has a module `sroa` already");

    // Code that another version of the pass made must not be found in the incremental cache.
    let mut checksum = crc32fast::Hasher::new();
    for (path, bytes) in pass.files {
        let name = match path == Path::new("lib.rs") {
            true => Path::new("mod.rs"),
            false => &path,
        };
        checksum.update(&bytes);
        let text = as_module(&String::from_utf8(bytes)?);
        codegen.files.insert(module.join(name), text.into());
    }
    let checksum = checksum.finalize().to_string();
    codegen
        .files
        .insert(module.join("checksum"), checksum.into());
    let glue = include_str!("../../fork/sroa_glue.rs");
    codegen.files.insert("src/sroa_glue.rs".into(), glue.into());
    let environment = include_str!("../../fork/sroa_environment.rs");
    codegen
        .files
        .insert("src/sroa_environment.rs".into(), environment.into());
    apply(CODEGEN, codegen)
}

/// Makes `cranelift-module` tell the pass the names of callees.
pub fn graft_module(module: &mut Tree) -> Result<()> {
    apply(MODULE, module)
}

fn apply(insertions: &[Insertion], tree: &mut Tree) -> Result<()> {
    let apply = |it: &Insertion| it.apply(tree).with_context(|| format!("in {}", it.file));
    insertions.iter().try_for_each(apply)
}

/// Adapts a file of the pass to its place inside `cranelift-codegen`.
fn as_module(text: &str) -> String {
    let adapt = |line: &str| {
        let is_comment = line.trim_start().starts_with("//");
        // The examples in comments see the crate from outside.
        let line = line.replace("crate::", "crate::sroa::") + "\n";
        match is_comment {
            true => line.replace("cranelift_sroa::", "cranelift_codegen::sroa::"),
            false => line.replace("cranelift_codegen::", "crate::"),
        }
    };
    // Only the root of a crate can say these, and that of `cranelift-codegen` has its own.
    let roots = [
        "#![no_std]",
        "extern crate ",
        "#[cfg(feature = \"cranelift-",
    ];
    let is_kept = |line: &&str| !roots.iter().any(|root| line.starts_with(root));
    text.lines().filter(is_kept).map(adapt).collect()
}

impl Insertion {
    fn apply(&self, codegen: &mut Tree) -> Result<()> {
        let bytes = codegen.files.get_mut(Path::new(self.file));
        let bytes = bytes.context("there is no such file")?;
        let text = str::from_utf8(bytes)?.replace("\r\n", "\n");
        let count = text.matches(self.before).count();
        ensure!(
            count == 1,
            "expected `{}` once, and found it {count} times",
            self.before.trim()
        );
        *bytes = (text.replace(self.before, &[self.lines, self.before].concat())).into();
        Ok(())
    }
}
