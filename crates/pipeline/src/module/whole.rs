//! The mode that holds definitions, and compiles them together on all cores.

use super::errors::{FinalizeError, FunctionError};
use super::imports::{Imports, is_import};
use super::symbols::{function_name, functions_in, symbol};
use super::wrapper::{Mode, SroaModule};
use crate::calls::declared::Declared;
use crate::calls::declared::DeclaredCallees;
use crate::calls::library::Library;
use crate::calls::names::{declared_names, full_name, referred_function};
use crate::driver::compile::{Compilation, unknown_name};
use crate::driver::function::Outcome;
use crate::driver::own_options::OwnOptions;
use crate::driver::pipeline::Pipeline;
use crate::version::{alignment, keeps_constants_apart};
use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::{Function, UserFuncName};
use cranelift_codegen::ir::{InstBuilder, TrapCode};
use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::{CodegenError, CompiledCode, Context, FxHashSet, verify_function};
use cranelift_module::{FuncId, Module, ModuleError, ModuleReloc, ModuleResult};
use cranelift_sroa::calls::insts;
use rayon::prelude::*;
use std::collections::BTreeMap;
use std::{io, mem, thread};

/// A [`SroaModule`] that holds each definition until the module is finalized, and then optimises
/// and compiles them all on all cores. The order of definitions does not matter, and the inliner is
/// on. [`SroaModule::whole`] makes one.
///
/// `define_function` copies the function and gives the errors that need no compilation. It leaves
/// no `ctx.compiled_code()`: [`finalize`](WholeModule::finalize) gives back each function's.
///
/// ```
/// use cranelift_jit::{JITBuilder, JITModule};
/// use cranelift_module::default_libcall_names;
/// use cranelift_sroa_pipeline::SroaModule;
///
/// let mut module = SroaModule::whole(JITModule::new(JITBuilder::new(default_libcall_names())?));
/// // Declare and define as with any module, then:
/// module.finalize(JITModule::finalize_definitions)?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// It has no `DerefMut`, so nothing can finalize the wrapped module without the held functions, or
/// define one behind the pipeline's back:
///
/// ```compile_fail,E0596
/// # use cranelift_jit::JITModule;
/// # fn finalize(module: &mut cranelift_sroa_pipeline::WholeModule<JITModule>) {
/// module.finalize_definitions();
/// # }
/// ```
pub type WholeModule<M> = SroaModule<M, Whole>;

/// The mode of a [`WholeModule`].
#[derive(Default)]
pub struct Whole {
    /// In the order of their ids, so that the order of definition cannot show.
    held: BTreeMap<FuncId, Box<Held>>,
    imports: Imports<Box<Held>>,
    /// What has been compiled and not yet given back.
    done: Vec<Definition>,
    /// Local functions that `finalize_only` was not told to keep.
    sealed: FxHashSet<FuncId>,
    /// Those that have no code.
    dropped: Vec<FuncId>,
    /// The wrapped module is to have the tables of every function, since an unwinder may ask about any.
    needs_tables: bool,
    /// The embedder writes them from each [`Definition`].
    has_own_tables: bool,
    /// It lacks those of some function.
    lacks_tables: bool,
}

struct Held {
    func: Function,
    want_disasm: bool,
    options: OwnOptions,
}

impl AsRef<Function> for Box<Held> {
    fn as_ref(&self) -> &Function {
        &self.func
    }
}

impl Drop for Whole {
    fn drop(&mut self) {
        if !self.held.is_empty() && !thread::panicking() {
            let count = self.held.len();
            log::warn!("a `WholeModule` was dropped with {count} functions that it never compiled");
        }
    }
}

/// A function that a [`WholeModule`] has compiled or dropped. A body for inlining only that was needed
/// counts as dropped.
#[derive(Debug)]
#[non_exhaustive]
pub struct Definition {
    /// The function.
    pub id: FuncId,
    /// What the pipeline did.
    pub outcome: Outcome,
    /// Its IR as `define_function` would have left it in the context; empty if it was dropped.
    pub func: Function,
    /// What `ctx.compiled_code()` would have given, with stack maps and unwind information; `None`
    /// if it was dropped.
    pub code: Option<CompiledCode>,
}

/// Whether an `ObjectModule` was built with `ObjectBuilder::unwind_info`, which it does not tell.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UnwindTables {
    /// It writes none, which is its default.
    Off,
    /// It does. It takes them only from what it compiles itself, so each function is compiled once
    /// more, on one core.
    On,
}

/// What the embedder may still do with the functions of a batch.
#[derive(Clone, Copy)]
enum Sequel<'a> {
    /// It may ask for any.
    Any,
    /// Of the local ones, it asks only for these.
    Only(&'a [FuncId]),
    /// It writes an object, to which it may add relocations.
    Object(UnwindTables),
}

/// A function that was compiled away from the wrapped module.
struct Compiled {
    func: Function,
    code: CompiledCode,
    /// The IR to hand to the wrapped module, if that needs more than bytes and relocations.
    again: Option<Function>,
}

impl<M: Module> WholeModule<M> {
    /// Wraps `inner` so that it holds definitions, with the default pipeline and the inliner.
    pub fn whole(inner: M) -> Self {
        let mut pipeline = Pipeline::new();
        pipeline.inline = true;
        Self::wrap(inner, pipeline, Whole::default())
    }

    /// Compiles and defines the held functions, and then calls `finalize`, which is
    /// `JITModule::finalize_definitions`. Any function may then be asked for, and later definitions
    /// may call or inline it.
    ///
    /// If some functions fail, `finalize` is not called. Define those again and repeat the call.
    pub fn finalize(
        &mut self,
        finalize: impl FnOnce(&mut M) -> ModuleResult<()>,
    ) -> Result<Vec<Definition>, FinalizeError> {
        self.compile_held(Sequel::Any)?;
        self.hand_back(finalize)
    }

    /// As [`WholeModule::finalize`], with a promise: of the held functions that are anonymous or
    /// `Linkage::Local`, only those in `keep` will be asked for or referred to by a later
    /// definition. The others may be dropped.
    pub fn finalize_only(
        &mut self,
        keep: &[FuncId],
        finalize: impl FnOnce(&mut M) -> ModuleResult<()>,
    ) -> Result<Vec<Definition>, FinalizeError> {
        self.compile_held(Sequel::Only(keep))?;
        self.hand_back(finalize)
    }

    /// Compiles and defines the held functions, and gives the wrapped module, on which to call
    /// `ObjectModule::finish`. A local function that the others call, and that they no
    /// longer need, is defined as a trap.
    pub fn into_inner(
        mut self,
        unwind: UnwindTables,
    ) -> Result<(M, Vec<Definition>), FinalizeError> {
        if unwind == UnwindTables::On && self.mode.lacks_tables {
            let message = "an earlier batch has no unwind tables: call `keep_tables` before it";
            return Err(FinalizeError::Module(ModuleError::Backend(
                io::Error::other(message).into(),
            )));
        }
        self.pipeline.is_last_batch = true;
        self.compile_held(Sequel::Object(unwind))?;
        let trap =
            trap_code(self.inner.isa()).map_err(|error| FinalizeError::Module(error.into()))?;
        for &id in &self.mode.dropped {
            (self.inner.define_function_bytes(id, 1, &trap, &[])).map_err(FinalizeError::Module)?;
        }
        Ok((self.inner, mem::take(&mut self.mode.done)))
    }

    /// Gives the body of the import `id`, to be inlined and summarised but never compiled. It must do
    /// what the import does, and may name only what this module can link to.
    ///
    /// A body that only cold code calls, or none, is not looked at. A definition of `id` replaces it.
    pub fn define_inline_only(&mut self, id: FuncId, func: Function) -> ModuleResult<()> {
        let declarations = self.inner.declarations();
        if !is_import(declarations, id) {
            return Err(ModuleError::DuplicateDefinition(symbol(declarations, id)));
        }
        let isa = self.inner.isa();
        if isa.flags().enable_verifier() {
            verify_function(&func, isa).map_err(CodegenError::from)?;
        }
        self.check_references(&func)?;
        let options = OwnOptions::of(&self.pipeline.options);
        self.mode.imports.add_body(
            id,
            Box::new(Held {
                func,
                want_disasm: false,
                options,
            }),
        );
        Ok(())
    }

    /// The imports that have no body, and that the held functions call outside cold code, directly or
    /// through the bodies that you have given. Each is named once, so ask until none is left, and give
    /// [`WholeModule::define_inline_only`] those that you can.
    pub fn wanted_bodies(&mut self) -> Vec<FuncId> {
        let Whole { held, imports, .. } = &mut self.mode;
        imports.wanted(self.inner.declarations(), |id| Some(&held.get(&id)?.func))
    }

    /// Keeps the local function `id` even if no other needs it, for a relocation that you add to the
    /// finished object.
    pub fn keep(&mut self, id: FuncId) {
        self.known.referred_to.insert(id);
    }

    /// Gives the wrapped module the unwind and exception tables of all that `finalize` compiles from now
    /// on. Without it, that starts at the first batch with a `try_call`.
    pub fn keep_tables(&mut self) {
        (self.mode.needs_tables, self.mode.has_own_tables) = (true, false);
    }

    /// Says that you take unwind and exception tables from each [`Definition::code`], and none from the
    /// wrapped module. Then `finalize` compiles no function twice.
    pub fn skip_tables(&mut self) {
        self.mode.has_own_tables = true;
    }

    /// The wrapped module, without the functions that are still held: to call
    /// `JITModule::free_memory`, say.
    pub fn abandon(mut self) -> M {
        self.mode.held.clear();
        self.inner
    }

    fn check_references(&self, func: &Function) -> ModuleResult<()> {
        if self.mode.sealed.is_empty() {
            return Ok(());
        }
        let declared = Declared(self.inner.declarations());
        let ids = declared_names(func).filter_map(|name| declared.func_id(&full_name(func, name)?));
        Whole::may_refer_to(self, ids)
    }

    fn hand_back(
        &mut self,
        finalize: impl FnOnce(&mut M) -> ModuleResult<()>,
    ) -> Result<Vec<Definition>, FinalizeError> {
        self.note_linking();
        finalize(&mut self.inner).map_err(FinalizeError::Module)?;
        Ok(mem::take(&mut self.mode.done))
    }

    fn compile_held(&mut self, sequel: Sequel) -> Result<(), FinalizeError> {
        let declarations = self.inner.declarations();
        let Whole { held, imports, .. } = &mut self.mode;
        let bodies = imports.take_needed(declarations, |id| Some(&held.get(&id)?.func));
        (self.pipeline.module.inline_only).extend(bodies.iter().map(|it| function_name(it.0)));
        held.extend(bodies);
        let mut held = Vec::from_iter(mem::take(held));
        // A cycle of calls is entered at its first function. By symbol, that is the same one in
        // whatever order the functions were declared.
        held.sort_by_key(|(id, _)| &declarations.get_function_decl(*id).name);
        let (mut ids, mut funcs, mut own_names, mut want_disasm) = (vec![], vec![], vec![], vec![]);
        for (id, mut held) in held {
            let name = self.link(id, &held.func);
            self.pipeline.as_defined.insert(name.clone(), held.options);
            own_names.push(mem::replace(&mut held.func.name, name));
            ids.push(id);
            funcs.push(held.func);
            want_disasm.push(held.want_disasm);
        }
        let (locals, is_closed) = (
            self.locals(&ids, &funcs, sequel),
            !matches!(sequel, Sequel::Any),
        );
        self.mode.needs_tables |= funcs.iter().any(|it| !it.dfg.exception_tables.is_empty());
        let all_have_tables = match sequel {
            Sequel::Object(unwind) => unwind == UnwindTables::On,
            _ => self.mode.needs_tables && !self.mode.has_own_tables,
        };
        self.mode.lacks_tables |= !all_have_tables && !funcs.is_empty();
        self.pipeline.module.exports = is_closed.then(|| {
            let exports = ids
                .iter()
                .zip(&funcs)
                .filter(|(id, _)| !locals.contains(id));
            exports.map(|(_, func)| func.name.clone()).collect()
        });
        self.dump_facts(|id| locals.contains(&id) || self.mode.sealed.contains(&id));
        // What is remembered is forgotten below if there are locals.
        self.pipeline.is_last_batch |= !locals.is_empty();
        let all = self.compile_in_parallel(&funcs, sequel, all_have_tables, &want_disasm);
        (self.pipeline.module.exports, self.pipeline.is_last_batch) = (None, false);
        self.pipeline.module.bound.clear();
        // Freeing the inputs would be the longest stretch on one thread.
        match self.pipeline.uses_threads() {
            true => funcs.into_par_iter().for_each(drop),
            false => drop(funcs),
        }

        let mut all = Vec::from_iter(ids.into_iter().zip(own_names).zip(all));
        all.sort_by_cached_key(|&((id, _), _)| id);
        self.tell_imports(all.iter().map(|it| &it.1.outcome));
        let mut errors = Vec::new();
        self.mode.done.reserve(all.len());
        for ((id, name), Compilation { outcome, result }) in all {
            let defined = result.map(|compiled| self.define_compiled(id, *compiled?));
            let (mut func, code) = match defined.transpose() {
                Ok(Some((func, code))) => (func, Some(code)),
                Ok(None) => {
                    if !is_import(self.inner.declarations(), id) {
                        self.mode.dropped.push(id);
                    }
                    (Function::new(), None)
                }
                Err(error) => {
                    self.known.defined.remove(&id);
                    let name = symbol(self.inner.declarations(), id);
                    errors.push(FunctionError { id, name, error });
                    continue;
                }
            };
            func.name = name;
            self.known.unlinked.push(function_name(id));
            self.conclude(id, &outcome);
            self.mode.done.push(Definition {
                id,
                outcome,
                func,
                code,
            });
        }
        if !errors.is_empty() || !locals.is_empty() {
            // What is remembered may call functions that are not there.
            self.pipeline.forget_earlier_batches();
        }
        if !errors.is_empty() {
            return Err(FinalizeError::Functions(errors));
        }
        self.mode.sealed.extend(locals);
        Ok(())
    }

    /// Gives the name that a function has in the batch.
    fn link(&mut self, id: FuncId, func: &Function) -> UserFuncName {
        let declarations = self.inner.declarations();
        // A reference to an import is not `colocated`, whatever the import has become since.
        if self.known.were_imports.contains(&id) {
            self.pipeline.module.bound.insert(function_name(id));
        }
        // Callers must learn nothing of a function that the linker may replace.
        let is_final = declarations.get_function_decl(id).linkage.is_final();
        let name = match is_final || is_import(declarations, id) {
            true => function_name(id),
            false => unknown_name(u32::MAX - id.as_u32()),
        };
        self.dump_function(id, func);
        self.introduce(id, &name);
        name
    }

    /// The functions among `ids` that only the others can reach.
    fn locals(&self, ids: &[FuncId], funcs: &[Function], sequel: Sequel) -> FxHashSet<FuncId> {
        let mut locals = FxHashSet::from_iter(ids.iter().copied().filter(|&id| self.is_local(id)));
        match sequel {
            Sequel::Any => locals.clear(),
            Sequel::Only(keep) => keep.iter().for_each(|id| _ = locals.remove(id)),
            // One that no other names is there for a relocation that we cannot see, as a constructor is.
            Sequel::Object(_) => {
                let declared = Declared(self.inner.declarations());
                let named = funcs.iter().flat_map(|func| {
                    let all = func.layout.blocks().flat_map(|block| insts(func, block));
                    let names = all.filter_map(|inst| referred_function(func, inst));
                    names.filter(|name| *name != func.name)
                });
                let named = FxHashSet::from_iter(named.filter_map(|name| declared.func_id(&name)));
                locals.retain(|id| named.contains(id));
            }
        }
        locals
    }

    fn compile_in_parallel(
        &mut self,
        funcs: &[Function],
        sequel: Sequel,
        all_have_tables: bool,
        want_disasm: &[bool],
    ) -> Vec<Compilation<Box<Compiled>, CodegenError>> {
        let (known, isa) = (&self.known, self.inner.isa());
        let (is_closed, is_last) = (
            !matches!(sequel, Sequel::Any),
            matches!(sequel, Sequel::Object(_)),
        );
        // What is defined later may take any address.
        let is_open = !is_closed && !self.pipeline.options.indirect_calls_return_once;
        let is_exposed = |id| is_open || known.referred_to.contains(&id);
        // In an object, a later batch may still define what this one imports.
        let declared = DeclaredCallees {
            declarations: self.inner.declarations(),
            is_open: !is_last,
        };
        let mut callees = known.callees(declared, is_exposed);
        if is_open {
            callees.expose(None);
        } else if !known.returns_twice.is_empty() {
            funcs
                .iter()
                .for_each(|func| callees.expose_addresses_in(func));
        }
        self.pipeline.earlier.get_or_insert_with(Library::default);
        let all = self
            .pipeline
            .compile_module(funcs, isa, &callees, |index, ctx| {
                // A module takes tables only from what it compiles itself.
                let again =
                    (all_have_tables || keeps_constants_apart(isa)).then(|| ctx.func.clone());
                ctx.set_disasm(want_disasm[index]);
                ctx.compile(isa, &mut ControlPlane::default())
                    .map_err(|error| error.inner)?;
                Ok(Box::new(Compiled {
                    code: ctx.take_compiled_code().expect("it has just been compiled"),
                    func: mem::replace(&mut ctx.func, Function::new()),
                    again,
                }))
            });
        self.pipeline.as_defined.clear();
        all
    }

    fn define_compiled(
        &mut self,
        id: FuncId,
        Compiled { func, code, again }: Compiled,
    ) -> ModuleResult<(Function, CompiledCode)> {
        let buffer = &code.buffer;
        let relocs = buffer.relocs().iter();
        let relocs = Vec::from_iter(relocs.map(|it| ModuleReloc::from_mach_reloc(it, &func, id)));
        match again {
            Some(func) => self
                .inner
                .define_function(id, &mut Context::for_function(func))?,
            None => {
                (self.inner).define_function_bytes(id, alignment(&code), buffer.data(), &relocs)?
            }
        }
        self.known.referred_to.extend(functions_in(&relocs));
        Ok((func, code))
    }
}

impl Mode for Whole {
    fn library<M>(module: &mut WholeModule<M>) -> &mut Library {
        module.pipeline.earlier.get_or_insert_default()
    }

    fn define<M: Module>(
        module: &mut WholeModule<M>,
        id: FuncId,
        ctx: &mut Context,
        _: impl FnMut(&mut M, &mut Context) -> ModuleResult<()>,
    ) -> ModuleResult<()> {
        module.refusal(id)?;
        ctx.verify_if(module.inner.isa())?;
        module.check_references(&ctx.func)?;
        // An earlier function's code must not pass for this one's.
        ctx.take_compiled_code();
        let held = Held {
            func: ctx.func.clone(),
            want_disasm: ctx.want_disasm,
            options: OwnOptions::of(&module.pipeline.options),
        };
        module.mode.held.insert(id, Box::new(held));
        module.mode.imports.note_definition(id);
        module
            .pipeline
            .module
            .inline_only
            .remove(&function_name(id));
        module.known.defined.insert(id);
        Ok(())
    }

    fn may_refer_to<M: Module>(
        module: &WholeModule<M>,
        mut ids: impl Iterator<Item = FuncId>,
    ) -> ModuleResult<()> {
        let Some(id) = ids.find(|id| module.mode.sealed.contains(id)) else {
            return Ok(());
        };
        let name = symbol(module.inner.declarations(), id);
        let message = format!("{name} is local, and `finalize_only` was not told to keep it");
        Err(ModuleError::Backend(io::Error::other(message).into()))
    }
}

/// The machine code of a function that only traps.
fn trap_code(isa: &dyn TargetIsa) -> Result<Vec<u8>, CodegenError> {
    let mut ctx = Context::new();
    ctx.func.signature.call_conv = isa.default_call_conv();
    let block = ctx.func.dfg.make_block();
    let mut pos = FuncCursor::new(&mut ctx.func);
    pos.insert_block(block);
    pos.ins().trap(TrapCode::unwrap_user(1));
    let code = ctx.compile(isa, &mut ControlPlane::default());
    Ok(code.map_err(|error| error.inner)?.code_buffer().to_vec())
}
