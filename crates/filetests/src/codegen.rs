//! Cranelift's own passes on one function, and the listing of what they give.

use anyhow::{Context as _, Result, anyhow};
use cranelift_codegen::ir::Function;
use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::{CompiledCode, Context};
use cranelift_sroa_pipeline::Pipeline;
use pulley_interpreter::decode::Decoder;
use pulley_interpreter::disas::Disassembler;

/// A function as Cranelift's passes left it, and its machine code.
pub struct Compiled {
    /// The function that was lowered.
    pub func: Function,
    /// The code.
    pub code: CompiledCode,
}

/// Compiles `func` with stock Cranelift: [`prepare`](crate::prepare) runs the passes before it.
pub fn compile(func: Function, isa: &dyn TargetIsa) -> Result<Compiled> {
    compile_context(Context::for_function(func), isa)
}

pub(crate) fn compile_context(mut ctx: Context, isa: &dyn TargetIsa) -> Result<Compiled> {
    Pipeline::stock().compile(&mut ctx, isa)?;
    let code = ctx.take_compiled_code().context("no code was compiled")?;
    let func = ctx.func;
    Ok(Compiled { func, code })
}

impl Compiled {
    /// Capstone's listing of the code, or Pulley's own.
    pub fn disassemble(&self, isa: &dyn TargetIsa) -> Result<String> {
        if crate::target::is_pulley(isa) {
            let bytes = self.code.code_buffer();
            let mut listing = Disassembler::new(bytes);
            listing.offsets(false).hexdump(false);
            Decoder::decode_all(&mut listing)?;
            return Ok(listing.disas().to_owned());
        }
        let capstone = isa.to_capstone().map_err(|error| anyhow!("{error}"))?;
        self.code.disassemble(Some(&self.func.params), &capstone)
    }
}
