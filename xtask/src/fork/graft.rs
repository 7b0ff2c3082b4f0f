//! All that differs between Cranelift and the fork.

use super::tree::Tree;
use anyhow::{Context, Result, ensure};
use std::path::Path;

/// Lines that go into a file of Cranelift's, before text that it has exactly once.
struct Insertion {
    file: &'static str,
    before: &'static str,
    lines: &'static str,
}

const INSERTIONS: &[Insertion] = &[
    Insertion {
        file: "src/lib.rs",
        before: "pub mod timing;\n",
        lines: "pub mod sroa;\n",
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

",
    },
    Insertion {
        file: "src/context.rs",
        before: "            regalloc_ctx: regalloc2::Ctx::default(),\n",
        lines: "            sroa: crate::sroa::Sroa::new(),\n",
    },
    Insertion {
        file: "src/context.rs",
        before: "        if isa.flags().enable_nan_canonicalization() {\n",
        lines: "        if opt_level != OptLevel::None {
            self.replace_aggregates(isa)?;
        }

",
    },
    Insertion {
        file: "src/context.rs",
        before: "    /// Perform constant-phi removal on the function.\n",
        lines: "    /// Perform scalar replacement of aggregates on the function.
    pub fn replace_aggregates(&mut self, isa: &dyn TargetIsa) -> CodegenResult<()> {
        if self.func.sized_stack_slots.is_empty() {
            return Ok(());
        }
        let _tt = timing::sroa();
        self.verify_if(isa)?;
        self.sroa.run(&mut self.func, isa);
        self.cfg.clear();
        self.domtree.clear();
        self.loop_analysis.clear();
        self.verify_if(isa)
    }

",
    },
];

/// What only the root of a crate can say, and the root of `cranelift-codegen` says already.
const CRATE_ROOT_LINES: [&str; 2] = ["#![no_std]", "extern crate alloc;"];

/// Makes the sources of `pass` the module `sroa` of `codegen`, and registers it.
pub fn graft(codegen: &mut Tree, pass: Tree) -> Result<()> {
    let module = Path::new("src/sroa");
    let is_forked = codegen.files.keys().any(|path| path.starts_with(module));
    ensure!(!is_forked, "it has a module `sroa` already");

    for (path, bytes) in pass.files {
        let name = match path == Path::new("lib.rs") {
            true => Path::new("mod.rs"),
            false => &path,
        };
        let text = as_module(&String::from_utf8(bytes)?);
        codegen.files.insert(module.join(name), text.into());
    }
    for insertion in INSERTIONS {
        (insertion.apply(codegen)).with_context(|| format!("in {}", insertion.file))?;
    }
    Ok(())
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
    let lines = text.lines().filter(|line| !CRATE_ROOT_LINES.contains(line));
    lines.map(adapt).collect()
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
