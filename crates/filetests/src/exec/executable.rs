//! Compiled functions that run in this process.

use super::trampoline::{self, Cell};
use super::{host, libcalls};
use crate::link::{self, Names};
use crate::{catch_panic, target};
use anyhow::{Result, anyhow, bail, ensure};
use cranelift_codegen::Context;
use cranelift_codegen::data_value::DataValue;
use cranelift_codegen::ir::{Function, GlobalValueData, Signature};
use cranelift_codegen::isa::TargetIsa;
use cranelift_jit::{ArenaMemoryProvider, JITBuilder, JITModule};
use cranelift_module::{FuncId, Module, default_libcall_names};
use pulley_interpreter::interp::{DoneReason, Val, Vm};
use std::collections::HashMap;
use std::mem::{self, ManuallyDrop};
use std::ptr::NonNull;

/// Address space for the code, in one piece so that `colocated` calls reach.
const ARENA_BYTES: usize = 256 << 20;

/// As much as the main thread of a process usually has.
const PULLEY_STACK_BYTES: usize = 8 << 20;

/// The functions of a file, compiled by stock Cranelift for the host or for Pulley.
///
/// Native code can call the C library and `%__cranelift_throw`. Pulley has Cranelift's libcalls.
pub struct Executable {
    module: ManuallyDrop<JITModule>,
    ids: Vec<FuncId>,
    trampolines: HashMap<Signature, FuncId>,
}

impl Executable {
    /// Compiles `functions` for the [runnable](target::runnable) form of `isa`. Native code can
    /// also refer to `symbols`.
    pub fn new(
        mut functions: Vec<Function>,
        isa: &dyn TargetIsa,
        symbols: &[(&str, *const u8)],
    ) -> Result<Self> {
        let is_pulley = target::is_pulley(isa);
        if is_pulley {
            libcalls::supply(&mut functions)?;
            libcalls::refuse_imports(&functions, "Pulley")?;
        }
        let names = Names::of(&functions);
        for func in &mut functions {
            set_distances(func, &names, is_pulley);
        }

        let mut builder = JITBuilder::with_isa(target::runnable(isa)?, default_libcall_names());
        builder.memory_provider(Box::new(ArenaMemoryProvider::new_with_size(ARENA_BYTES)?));
        builder.symbols(host::symbols());
        builder.symbols(symbols.iter().copied());
        let mut this = Self {
            module: ManuallyDrop::new(JITModule::new(builder)),
            ids: Vec::new(),
            trampolines: HashMap::new(),
        };
        this.ids = link::define(&mut *this.module, functions)?;
        catch_panic(|| this.module.finalize_definitions().map_err(Box::new))
            .map_err(|panic| anyhow!("cannot link the functions: {panic}"))??;
        Ok(this)
    }

    /// Calls the function at `index`. A trap is an error on Pulley, and ends the process natively.
    ///
    /// # Safety
    ///
    /// The function can do anything to this process, on Pulley too.
    pub unsafe fn call(&mut self, index: usize, args: &[DataValue]) -> Result<Vec<DataValue>> {
        let id = self.ids[index];
        let declaration = self.module.declarations().get_function_decl(id);
        let signature = declaration.signature.clone();
        let (given, wanted) = (args.len(), signature.params.len());
        ensure!(given == wanted, "{given} arguments given, {wanted} wanted");

        let entry = self.trampoline(&signature)?;
        let callee = self.module.get_finalized_function(id);
        let mut cells = trampoline::pack(args, &signature);
        if target::is_pulley(self.module.isa()) {
            // SAFETY: `entry` is the trampoline's bytecode, and the caller answers for the callee.
            unsafe { call_on_pulley(entry, callee, cells.as_mut_ptr())? };
        } else {
            // SAFETY: the trampoline has this signature, in the host's calling convention.
            let entry: extern "C" fn(*const u8, *mut Cell) = unsafe { mem::transmute(entry) };
            host::with_handlers_of(&self.module, || entry(callee, cells.as_mut_ptr()));
        }
        Ok(trampoline::unpack(&cells, &signature))
    }

    /// Trampolines are made on demand, since a signature that is never called may have none.
    fn trampoline(&mut self, signature: &Signature) -> Result<*const u8> {
        if !self.trampolines.contains_key(signature) {
            let func = trampoline::build(signature, self.module.isa());
            let id = self.module.declare_anonymous_function(&func.signature)?;
            (self.module).define_function(id, &mut Context::for_function(func))?;
            self.module.finalize_definitions()?;
            self.trampolines.insert(signature.clone(), id);
        }
        let id = self.trampolines[signature];
        Ok(self.module.get_finalized_function(id))
    }
}

impl Drop for Executable {
    fn drop(&mut self) {
        // SAFETY: no call is under way, and the module is not used again.
        unsafe { ManuallyDrop::take(&mut self.module).free_memory() }
    }
}

/// The host's symbols are far away, whatever the file says. On Pulley, a far call leaves the VM.
fn set_distances(func: &mut Function, names: &Names, is_pulley: bool) {
    for callee in func.dfg.ext_funcs.keys() {
        let is_defined = names.contains(func, &func.dfg.ext_funcs[callee].name);
        let colocated = &mut func.dfg.ext_funcs[callee].colocated;
        *colocated = is_defined && (*colocated || is_pulley);
    }
    for global in func.global_values.values_mut() {
        if let GlobalValueData::Symbol { colocated, .. } = global {
            *colocated = false;
        }
    }
}

unsafe fn call_on_pulley(entry: *const u8, callee: *const u8, cells: *mut Cell) -> Result<()> {
    let entry = NonNull::new(entry.cast_mut()).expect("code has an address");
    let args = [Val::from(callee.cast_mut()), Val::from(cells)];
    let mut vm = Vm::with_stack(PULLEY_STACK_BYTES)?;
    // SAFETY: the caller answers for the bytecode.
    match unsafe { vm.call(entry, &args, []) } {
        DoneReason::ReturnToHost(_) => Ok(()),
        DoneReason::Trap { .. } => bail!("the code trapped"),
        DoneReason::CallIndirectHost { .. } => bail!("the code called the host"),
    }
}
