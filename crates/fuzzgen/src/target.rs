//! A target, and the way in which its code is run here.

use crate::dialect::Dialect;
use crate::runtime::Runtime;
use anyhow::Result;
use cranelift_codegen::isa::{OwnedTargetIsa, TargetIsa};
use cranelift_codegen::settings::{self, Configurable, Flags};
use cranelift_sroa_filetests::Emulator;
use cranelift_sroa_filetests::target::{Builder, native, runnable};

pub(crate) enum Execution {
    InProcess,
    Emulated(Emulator),
    CompileOnly,
}

/// An architecture with a set of features.
pub struct Target {
    name: String,
    /// With `opt_level=none`, which is quick and has few bugs of its own.
    pub(crate) stock: OwnedTargetIsa,
    optimizing: OwnedTargetIsa,
    pub(crate) execution: Execution,
    pub(crate) dialect: Dialect,
    pub(crate) runtime: Runtime,
}

impl Target {
    /// `native`, or what a `target` line says: a triple, then features.
    pub fn new(name: &str) -> Result<Self> {
        let mut flags = settings::builder();
        // The oracle verifies once, and not after each of Cranelift's passes.
        flags.set("enable_verifier", "false")?;
        flags.enable("preserve_frame_pointers")?;
        flags.enable("enable_llvm_abi_extensions")?;
        flags.enable("enable_multi_ret_implicit_sret")?;
        let flags = Flags::new(flags);
        let mut stock = match name {
            "native" => native(&flags)?,
            _ => Builder::named(name, &flags)?.finish()?,
        };

        let execution = if runnable(&*stock).is_ok() {
            Execution::InProcess
        } else if let Some(emulator) = Emulator::for_isa(&*stock) {
            stock = Builder::for_object(&*stock)?.finish()?;
            emulator.check_installed()?;
            Execution::Emulated(emulator)
        } else {
            Execution::CompileOnly
        };
        let dialect = Dialect::of(&*stock, matches!(execution, Execution::InProcess));
        Ok(Self {
            name: name.to_owned(),
            optimizing: Builder::like(&*stock)?.set("opt_level=speed")?.finish()?,
            stock,
            execution,
            runtime: Runtime::new(&dialect),
            dialect,
        })
    }

    /// The name that it was made from.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// How its code is checked on this host, in a word or two.
    pub fn method(&self) -> &'static str {
        match self.execution {
            Execution::InProcess => "in process",
            Execution::Emulated(_) => "qemu-user",
            Execution::CompileOnly => "compile only",
        }
    }

    pub(crate) fn isa(&self, optimize: bool) -> &dyn TargetIsa {
        if optimize {
            &*self.optimizing
        } else {
            &*self.stock
        }
    }
}
