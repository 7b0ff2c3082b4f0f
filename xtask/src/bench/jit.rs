//! The programs of the example JIT as workloads.

use super::workload::{Compilation, Output, Runner, Variant, Workload};
use anyhow::{Result, ensure};
use cranelift_sroa_example_jit::{Definition, Jit, Locals, Program};

fn jit(program: &Program, variant: Variant, observe: impl FnMut(Definition)) -> Result<Jit> {
    let locals = match variant {
        Variant::Variables => Locals::Variables,
        _ => Locals::Slots,
    };
    Jit::compile(program.source, locals, variant.pipeline(), observe)
}

impl Workload for Program {
    const HAS_VARIABLES: bool = true;

    fn name(&self) -> &str {
        self.name
    }

    fn compile(&self, variant: Variant) -> Result<Vec<Compilation>> {
        let mut functions = Vec::new();
        jit(self, variant, |definition| {
            functions.push(Compilation {
                name: definition.name.to_owned(),
                instructions: definition.instructions,
                pass: definition.outcome.time,
                latency: definition.latency,
                output: Output::of(definition.ctx),
            });
        })?;
        Ok(functions)
    }

    fn runner(&self, variant: Variant) -> Result<Option<Runner>> {
        let jit = jit(self, variant, |_| {})?;
        let size = self.bench_size;
        let expected = (self.native)(size);
        Ok(Some(Box::new(move || {
            // SAFETY: rustc accepts the same text.
            let result = unsafe { jit.run(size) };
            ensure!(result == expected, "it gives {result}, and Rust {expected}");
            Ok(result.to_le_bytes().into())
        })))
    }
}
