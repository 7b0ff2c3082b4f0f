#![doc = include_str!("../README.md")]
#![deny(missing_docs)]

mod items;
mod programs;
mod translate;
mod types;

pub use programs::{PROGRAMS, Program};

use anyhow::{Context as _, Result, anyhow};
use cranelift_codegen::Context;
use cranelift_codegen::ir::UserFuncName;
use cranelift_codegen::isa::CallConv;
use cranelift_frontend::FunctionBuilderContext;
use cranelift_jit::{JITBuilder, JITModule};
use cranelift_module::{FuncId, Linkage, Module, default_libcall_names};
use cranelift_sroa_pipeline::{Definition as Compiled, Outcome, Pipeline, SroaModule};
use items::Items;
use std::time::{Duration, Instant};
use types::{TypeData, WORD};

/// Where the frontend puts locals and temporaries.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Locals {
    /// Each in a stack slot, which is the least work for the frontend.
    Slots,
    /// Each field in a `Variable`, which is the best that a frontend can do. Only arrays, locals
    /// that are borrowed, and values that cross a call by address are in stack slots.
    Variables,
}

/// A function that has just been compiled.
pub struct Definition<'a> {
    /// Its name in the program.
    pub name: &'a str,
    /// The instructions that the frontend wrote.
    pub instructions: usize,
    /// Its optimised IR and its machine code.
    pub ctx: &'a Context,
    /// What the pipeline did.
    pub outcome: &'a Outcome,
    /// The time from IR to machine code, with that of the pipeline.
    pub latency: Duration,
}

/// A compiled program. As with any `JITModule`, its code stays mapped until the process ends.
pub struct Jit {
    main: unsafe extern "C" fn(i64) -> i64,
}

impl Jit {
    /// Compiles the functions of `source` together, in whatever order they come, and gives each
    /// one's name and code too. This is the way to the fastest program.
    pub fn compile_whole(source: &str, locals: Locals) -> Result<(Self, Vec<(String, Compiled)>)> {
        let mut module = SroaModule::whole(host_module()?).with_environment()?;
        let main = translate_each(source, locals, &mut module, |module, id, ctx| {
            Ok(module.define_function(id, ctx)?)
        })?;
        let compiled = module.finalize_only(&[main], JITModule::finalize_definitions)?;
        let named = compiled
            .into_iter()
            .map(|function| (name(&module, function.id), function));
        Ok((Self::new(&module, main), named.collect()))
    }

    /// Compiles the functions of `source` one by one, and shows each to `observe`.
    pub fn compile(
        source: &str,
        locals: Locals,
        pipeline: Pipeline,
        mut observe: impl FnMut(Definition),
    ) -> Result<Self> {
        let mut module = SroaModule::with_pipeline(host_module()?, pipeline);
        let main = translate_each(source, locals, &mut module, |module, id, ctx| {
            let instructions = ctx.func.dfg.num_insts();
            let start = Instant::now();
            module.define_function(id, ctx)?;
            observe(Definition {
                latency: start.elapsed(),
                name: &name(module, id),
                instructions,
                ctx,
                outcome: module.last_outcome().expect("just defined"),
            });
            Ok(())
        })?;
        module.finalize_definitions()?;
        Ok(Self::new(&module, main))
    }

    /// Calls the program's `main`.
    ///
    /// # Safety
    ///
    /// The program must keep to Rust's rules for references, which the JIT does not check.
    pub unsafe fn run(&self, argument: i64) -> i64 {
        // SAFETY: the caller vouches for the program.
        unsafe { (self.main)(argument) }
    }

    fn new(module: &JITModule, main: FuncId) -> Self {
        let code = module.get_finalized_function(main);
        // SAFETY: `declare` checked the signature of `main`.
        let main =
            unsafe { std::mem::transmute::<*const u8, unsafe extern "C" fn(i64) -> i64>(code) };
        Self { main }
    }
}

/// Has `define` define each function of `source`, and says which is `main`.
fn translate_each<M: Module>(
    source: &str,
    locals: Locals,
    module: &mut M,
    mut define: impl FnMut(&mut M, FuncId, &mut Context) -> Result<()>,
) -> Result<FuncId> {
    let file = syn::parse_file(source).map_err(locate)?;
    let items = Items::collect(&file).map_err(locate)?;
    let (ids, main) = declare(&items, module)?;
    let (mut ctx, mut scratch) = (module.make_context(), FunctionBuilderContext::new());
    for (item, &id) in items.functions.iter().zip(&ids) {
        let func = &mut ctx.func;
        func.name = UserFuncName::user(0, id.as_u32());
        func.signature = (module.declarations().get_function_decl(id).signature).clone();
        translate::function(&items, &ids, item, locals, module, func, &mut scratch)
            .map_err(locate)?;
        define(module, id, &mut ctx)?;
        module.clear_context(&mut ctx);
    }
    Ok(main)
}

fn name(module: &impl Module, id: FuncId) -> String {
    let declaration = module.declarations().get_function_decl(id);
    declaration.linkage_name(id).into_owned()
}

fn host_module() -> Result<JITModule> {
    let verify = cfg!(debug_assertions).to_string();
    let flags = [
        ("opt_level", "speed"),
        ("enable_verifier", &verify),
        ("enable_multi_ret_implicit_sret", "true"),
    ];
    let builder = JITBuilder::with_flags(&flags, default_libcall_names())?;
    Ok(JITModule::new(builder))
}

/// Declares every function, and says which is `main`.
fn declare(items: &Items, module: &mut impl Module) -> Result<(Vec<FuncId>, FuncId)> {
    let word = TypeData::scalar(WORD);
    let (mut ids, mut main) = (Vec::new(), None);
    for item in &items.functions {
        let name = item.syntax.sig.ident.to_string();
        let params = item.params.iter().map(|(_, ty)| ty);
        let is_main = name == "main" && params.eq([&word]) && item.result == word;
        // Only `main` is called from outside. `tail` has more registers for results.
        let signature = item.signature(match is_main {
            true => module.isa().default_call_conv(),
            false => CallConv::Tail,
        });
        let id = module.declare_function(&name, Linkage::Local, &signature)?;
        main = main.or(is_main.then_some(id));
        ids.push(id);
    }
    let main = main.context("the program has no `fn main(i64) -> i64`")?;
    Ok((ids, main))
}

fn locate(error: syn::Error) -> anyhow::Error {
    anyhow!("line {}: {error}", error.span().start().line)
}
