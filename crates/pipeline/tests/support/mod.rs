//! What the tests of modules share.

use cranelift_codegen::Context;
use cranelift_jit::JITModule;
use cranelift_module::{FuncId, Module, ModuleError};

/// Parses a function, in the calling convention of `module` throughout.
pub fn parse(module: &impl Module, text: &str) -> Context {
    let mut func = cranelift_reader::parse_functions(text).unwrap().remove(0);
    func.signature.call_conv = module.isa().default_call_conv();
    for signature in func.dfg.signatures.values_mut() {
        signature.call_conv = module.isa().default_call_conv();
    }
    Context::for_function(func)
}

pub fn define(module: &mut impl Module, ctx: &mut Context) -> Result<FuncId, Box<ModuleError>> {
    let id = module.declare_anonymous_function(&ctx.func.signature)?;
    module.define_function(id, ctx)?;
    Ok(id)
}

pub fn call(module: &mut JITModule, id: FuncId, argument: i64) -> i64 {
    module.finalize_definitions().unwrap();
    let code = module.get_finalized_function(id);
    // SAFETY: every function that the tests call has this signature.
    let code: extern "C" fn(i64) -> i64 = unsafe { std::mem::transmute(code) };
    code(argument)
}

pub fn slot_bytes(ctx: &Context) -> u32 {
    let slots = ctx.func.sized_stack_slots.values();
    slots.map(|slot| slot.size).sum()
}
