//! What the tests of modules share.

use cranelift_codegen::Context;
use cranelift_codegen::settings::{self, Flags};
use cranelift_jit::{JITBuilder, JITModule};
use cranelift_module::{FuncId, Linkage, Module, ModuleError, default_libcall_names};
use cranelift_object::{ObjectBuilder, ObjectModule};
use cranelift_sroa_pipeline::SroaModule;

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
    run(module, id, argument)
}

pub fn run(module: &JITModule, id: FuncId, argument: i64) -> i64 {
    let code = module.get_finalized_function(id);
    // SAFETY: every function that the tests call has this signature.
    let code: extern "C" fn(i64) -> i64 = unsafe { std::mem::transmute(code) };
    code(argument)
}

pub fn slot_bytes(ctx: &Context) -> u32 {
    let slots = ctx.func.sized_stack_slots.values();
    slots.map(|slot| slot.size).sum()
}

pub fn host_jit() -> JITModule {
    let flags = [("opt_level", "speed")];
    JITModule::new(JITBuilder::with_flags(&flags, default_libcall_names()).unwrap())
}

pub fn object() -> ObjectModule {
    let flags = Flags::new(settings::builder());
    let isa = cranelift_native::builder().unwrap().finish(flags).unwrap();
    ObjectModule::new(ObjectBuilder::new(isa, "test", default_libcall_names()).unwrap())
}

/// `module`, with remarks and no way back to the input.
pub fn strict<M: Module, When>(mut module: SroaModule<M, When>) -> SroaModule<M, When> {
    module.pipeline_mut().options.remarks = true;
    module.pipeline_mut().fall_back = false;
    module
}

/// Declares a function with the signature that `text` has.
pub fn declare_as(module: &mut impl Module, name: &str, linkage: Linkage, text: &str) -> FuncId {
    let signature = parse(module, text).func.signature.clone();
    module.declare_function(name, linkage, &signature).unwrap()
}

pub fn define_as(module: &mut impl Module, id: FuncId, text: &str) {
    let mut ctx = parse(module, text);
    module.define_function(id, &mut ctx).unwrap();
}

/// `(i64)`, which stores the square of what its argument points to.
pub const SQUARE_IN_PLACE: &str = "
    function u0:0(i64) {
    block0(v0: i64):
        v1 = load.i64 v0
        v2 = imul v1, v1
        store v2, v0
        return
    }";

/// `(i64) -> i64`, which passes its argument through a slot that it lends to `u0:0`.
pub const LENDER: &str = "
    function u0:0(i64) -> i64 {
        ss0 = explicit_slot 8
        fn0 = colocated u0:0(i64)
    block0(v0: i64):
        v1 = stack_addr.i64 ss0
        store v0, v1
        call fn0(v1)
        v2 = load.i64 v1
        return v2
    }";
