//! Cranelift's own passes on one function, and the listing of what they give.

use anyhow::{Context as _, Result, anyhow, bail};
use cranelift_codegen::ir::{Function, StackSlotData};
use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::{CodegenError, CompiledCode, Context};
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
    compile_context(&mut Context::for_function(func), isa)
}

/// As [`compile`], for the function in `ctx`, which it takes.
pub fn compile_context(ctx: &mut Context, isa: &dyn TargetIsa) -> Result<Compiled> {
    check_frame(&ctx.func)?;
    match Pipeline::stock().compile(ctx, isa) {
        Err(error @ CodegenError::ImplLimitExceeded) => bail!(
            "{error}: Cranelift allows 1 GiB for a stack frame, spills included, 128 MiB for the \
             arguments or results of a call, and about two million values"
        ),
        result => result?,
    };
    let code = ctx.take_compiled_code().context("no code was compiled")?;
    let func = std::mem::replace(&mut ctx.func, Function::new());
    Ok(Compiled { func, code })
}

/// Cranelift says only that some limit is exceeded, or overflows before it finds out.
pub(crate) fn check_frame(func: &Function) -> Result<()> {
    const LARGEST_FRAME: u64 = 1 << 30;
    let place = |end: u64, slot: &StackSlotData| {
        end.next_multiple_of(1 << slot.align_shift.min(32)) + u64::from(slot.size)
    };
    let bytes = func.sized_stack_slots.values().fold(0, place);
    let largest = func
        .sized_stack_slots
        .iter()
        .max_by_key(|(_, data)| data.size);
    match largest.filter(|_| bytes >= LARGEST_FRAME) {
        Some((slot, data)) => bail!(
            "the stack frame is too large: its slots take {bytes} bytes, {} of them for {slot}, and \
             Cranelift allows {LARGEST_FRAME} (1 GiB) for a whole frame",
            data.size
        ),
        None => Ok(()),
    }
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
