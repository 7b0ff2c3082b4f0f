//! The JIT and its functions. They are built by hand, since not every line has a parser.

use cranelift_codegen::Context;
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::types::{I32, I64};
use cranelift_codegen::ir::{
    AbiParam, FuncRef, Function, InstBuilder, MemFlagsData, StackSlotData, StackSlotKind, TrapCode,
    Type, Value,
};
use cranelift_jit::{JITBuilder, JITModule};
use cranelift_module::{Linkage, Module, default_libcall_names};

#[cfg(feature = "fork")]
pub type Jit = JITModule;
#[cfg(not(feature = "fork"))]
pub type Jit = cranelift_sroa_pipeline::SroaModule<JITModule>;

pub fn jit(opt_level: &str) -> Jit {
    let flags = [("opt_level", opt_level)];
    let module = JITModule::new(JITBuilder::with_flags(&flags, default_libcall_names()).unwrap());
    #[cfg(not(feature = "fork"))]
    let module = Jit::new(module);
    module
}

/// Compiles and calls the function, and gives its result and the sizes of its slots.
pub fn run(mut module: Jit, ctx: &mut Context, argument: i64) -> (i64, Vec<u32>) {
    let id = module
        .declare_anonymous_function(&ctx.func.signature)
        .unwrap();
    module.define_function(id, ctx).unwrap();
    module.finalize_definitions().unwrap();
    let code = module.get_finalized_function(id);
    // SAFETY: every function here has this signature.
    let code: extern "C" fn(i64) -> i64 = unsafe { std::mem::transmute(code) };
    let slots = ctx.func.sized_stack_slots.values();
    (code(argument), slots.map(|slot| slot.size).collect())
}

/// A function from `i64` to `i64`. `body` gets the argument and the addresses of the slots.
pub fn function<const N: usize>(
    module: &mut Jit,
    sizes: [u32; N],
    body: impl FnOnce(&mut Jit, &mut FuncCursor, Value, [Value; N]) -> Value,
) -> Context {
    let mut ctx = module.make_context();
    ctx.func.signature.params.push(AbiParam::new(I64));
    ctx.func.signature.returns.push(AbiParam::new(I64));
    let entry = ctx.func.dfg.make_block();
    let argument = ctx.func.dfg.append_block_param(entry, I64);
    let mut pos = FuncCursor::new(&mut ctx.func);
    pos.insert_block(entry);
    let addresses = sizes.map(|size| {
        let data = StackSlotData::new(StackSlotKind::ExplicitSlot, size, 3);
        let slot = pos.func.create_sized_stack_slot(data);
        pos.ins().stack_addr(I64, slot, 0)
    });
    let result = body(module, &mut pos, argument, addresses);
    pos.ins().return_(&[result]);
    ctx
}

pub fn import(
    module: &mut Jit,
    func: &mut Function,
    name: &str,
    params: &[Type],
    results: &[Type],
) -> FuncRef {
    let mut signature = module.make_signature();
    signature
        .params
        .extend(params.iter().copied().map(AbiParam::new));
    signature
        .returns
        .extend(results.iter().copied().map(AbiParam::new));
    let id = module.declare_function(name, Linkage::Import, &signature);
    module.declare_func_in_func(id.unwrap(), func)
}

pub fn plain() -> MemFlagsData {
    MemFlagsData::trusted()
}

/// Doubles its argument, by way of two slots.
pub fn double(module: &mut Jit) -> Context {
    function(module, [16, 8], |_, pos, argument, [first, second]| {
        pos.ins().store(plain(), argument, first, 8);
        pos.ins().store(plain(), argument, second, 0);
        let x = pos.ins().load(I64, plain(), first, 8);
        let y = pos.ins().load(I64, plain(), second, 0);
        pos.ins().iadd(x, y)
    })
}

/// Keeps its argument in a slot while it calls `name`, which has the signature of `vfork`.
pub fn across_a_call(module: &mut Jit, name: &str) -> Context {
    function(module, [8], |module, pos, argument, [local]| {
        let callee = import(module, pos.func, name, &[], &[I32]);
        pos.ins().store(plain(), argument, local, 0);
        pos.ins().call(callee, &[]);
        pos.ins().load(I64, plain(), local, 0)
    })
}

/// Stores its argument between the two returns of a `setjmp` that is declared to give an `i64`.
pub fn jump_back(module: &mut Jit) -> Context {
    function(
        module,
        [8, 1024],
        |module, pos, argument, [local, state]| {
            let setjmp = import(module, pos.func, "_setjmp", &[I64], &[I64]);
            let longjmp = import(module, pos.func, "_longjmp", &[I64, I32], &[]);
            let [first, second] = [(); 2].map(|()| pos.func.dfg.make_block());
            let one = pos.ins().iconst(I64, 1);
            pos.ins().store(plain(), one, local, 0);
            let call = pos.ins().call(setjmp, &[state]);
            let code = pos.func.dfg.first_result(call);
            let code = pos.ins().ireduce(I32, code);
            pos.ins().brif(code, second, &[], first, &[]);

            pos.insert_block(first);
            pos.ins().store(plain(), argument, local, 0);
            let code = pos.ins().iconst(I32, 1);
            pos.ins().call(longjmp, &[state, code]);
            pos.ins().trap(TrapCode::unwrap_user(1));

            pos.insert_block(second);
            pos.ins().load(I64, plain(), local, 0)
        },
    )
}
