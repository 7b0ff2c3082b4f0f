//! Parsed functions in a [`Module`]: `%name` is the symbol `name`, and `uN:M` the symbol `uN:M`.

use crate::{Compiled, in_function};
use anyhow::{Result, bail, ensure};
use cranelift_codegen::ir::{
    ExternalName, FuncRef, Function, GlobalValueData, UserExternalName, UserFuncName,
};
use cranelift_codegen::{Context, FinalizedRelocTarget};
use cranelift_module::{FuncId, Linkage, Module, ModuleError, ModuleReloc, ModuleRelocTarget};
use cranelift_sroa::{Callee, Callees};
use cranelift_sroa_pipeline::declared_names;
use rustc_hash::FxHashSet;

use cranelift_sroa::calls::full_name;
pub use cranelift_sroa_check::machine::symbol;

/// The names of the functions that a file defines. As [`Callees`], it tells the pass that those
/// are not the C library's.
#[derive(Default)]
pub struct Names {
    testcase: FxHashSet<Box<[u8]>>,
    user: FxHashSet<UserExternalName>,
}

impl Names {
    /// The names of `functions`.
    pub fn of<'a>(functions: impl IntoIterator<Item = &'a Function>) -> Self {
        let mut names = Self::default();
        for func in functions {
            match &func.name {
                UserFuncName::Testcase(name) => names.testcase.insert(name.raw().into()),
                UserFuncName::User(name) => names.user.insert(name.clone()),
            };
        }
        names
    }

    /// Whether `func` means one of these functions by `name`.
    pub(crate) fn contains(&self, func: &Function, name: &ExternalName) -> bool {
        match name {
            ExternalName::TestCase(name) => self.testcase.contains(name.raw()),
            ExternalName::User(name) => (func.params.user_named_funcs().get(*name))
                .is_some_and(|name| self.user.contains(name)),
            ExternalName::LibCall(_) | ExternalName::KnownSymbol(_) => false,
        }
    }
}

impl Callees for Names {
    fn describe(&self, func: &Function, callee: FuncRef) -> Callee<'_> {
        Callee {
            defined: self.contains(func, &func.dfg.ext_funcs[callee].name),
            ..Callee::default()
        }
    }
}

/// Declares `functions` as exports of `module`.
pub fn declare(module: &mut impl Module, functions: &[Function]) -> Result<Vec<FuncId>> {
    let all = functions.iter().enumerate();
    all.map(|(index, func)| declare_one(module, index, func))
        .collect()
}

/// Declares `func`, which is at `index` of its file, as an export of `module`.
pub fn declare_one(module: &mut impl Module, index: usize, func: &Function) -> Result<FuncId> {
    in_function(index, &func.name, || {
        let symbol = symbol(&func.name);
        let is_new = module.get_name(&symbol).is_none();
        ensure!(is_new, "another function has the same name");
        Ok(module.declare_function(&symbol, Linkage::Export, &func.signature)?)
    })
}

/// The functions and data that `func` refers to.
pub fn referents(func: &Function) -> impl Iterator<Item = UserFuncName> {
    declared_names(func).filter_map(|name| full_name(func, name))
}

/// Declares, compiles and defines `functions`. Symbols that they do not define become imports.
pub fn define(module: &mut impl Module, functions: Vec<Function>) -> Result<Vec<FuncId>> {
    let ids = declare(module, &functions)?;
    let mut ctx = Context::new();
    for (index, (mut func, &id)) in functions.into_iter().zip(&ids).enumerate() {
        in_function(index, &func.name.clone(), || {
            crate::codegen::check_frame(&func)?;
            resolve(module, &mut func)?;
            ctx.clear();
            ctx.func = func;
            match module.define_function(id, &mut ctx) {
                Err(ModuleError::Compilation(error)) => bail!(error),
                result => Ok(result?),
            }
        })?;
    }
    Ok(ids)
}

/// Rewrites the names in `func` to the ids of `module`, which imports those that it lacks.
pub fn resolve(module: &mut impl Module, func: &mut Function) -> Result<()> {
    let mut resolved = |func: &mut Function, name: ExternalName| {
        anyhow::Ok(match import(module, func, &name)? {
            ModuleRelocTarget::User { namespace, index } => {
                let id = UserExternalName::new(namespace, index);
                ExternalName::User(func.declare_imported_user_function(id))
            }
            _ => name,
        })
    };
    for callee in func.dfg.ext_funcs.keys() {
        let name = func.dfg.ext_funcs[callee].name.clone();
        func.dfg.ext_funcs[callee].name = resolved(func, name)?;
    }
    for global in func.global_values.keys() {
        let mut data = func.global_values[global].clone();
        if let GlobalValueData::Symbol { name, .. } = &mut data {
            *name = resolved(func, name.clone())?;
        }
        func.global_values[global] = data;
    }
    Ok(())
}

/// Defines a function that was compiled with its names as the file has them.
pub fn define_compiled(module: &mut impl Module, id: FuncId, compiled: &Compiled) -> Result<()> {
    let buffer = &compiled.code.buffer;
    let mut relocs = Vec::new();
    for reloc in buffer.relocs() {
        let name = match &reloc.target {
            FinalizedRelocTarget::ExternalName(name) => import(module, &compiled.func, name)?,
            FinalizedRelocTarget::Func(offset) => ModuleRelocTarget::FunctionOffset(id, *offset),
        };
        relocs.push(ModuleReloc {
            offset: reloc.offset,
            kind: reloc.kind,
            name,
            addend: reloc.addend,
        });
    }
    Ok(module.define_function_bytes(id, buffer.alignment.into(), buffer.data(), &relocs)?)
}

/// What `func` means by `name`, declared as a function or as data according to its use.
fn import(
    module: &mut impl Module,
    func: &Function,
    name: &ExternalName,
) -> Result<ModuleRelocTarget> {
    let symbol = match (name, full_name(func, name)) {
        (_, Some(referent)) => symbol(&referent),
        (ExternalName::LibCall(libcall), _) => return Ok(ModuleRelocTarget::LibCall(*libcall)),
        (ExternalName::KnownSymbol(known), _) => return Ok(ModuleRelocTarget::KnownSymbol(*known)),
        _ => bail!("`{}` names nothing", name.display(None)),
    };
    if let Some(id) = module.get_name(&symbol) {
        return Ok(id.into());
    }
    let callee = func.dfg.ext_funcs.values().find(|ext| ext.name == *name);
    if let Some(signature) = callee.and_then(|ext| func.dfg.signatures.get(ext.signature)) {
        let id = module.declare_function(&symbol, Linkage::Import, signature)?;
        return Ok(id.into());
    }
    let is_tls = func.global_values.values().any(
        |global| matches!(global, GlobalValueData::Symbol { name: n, tls: true, .. } if n == name),
    );
    let id = module.declare_data(&symbol, Linkage::Import, true, is_tls)?;
    Ok(id.into())
}
