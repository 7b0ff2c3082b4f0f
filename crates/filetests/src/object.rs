//! Object files, and the programs that a C compiler links from them.

use anyhow::{Context, Result, ensure};
use cranelift_codegen::isa::OwnedTargetIsa;
use cranelift_module::default_libcall_names;
use cranelift_object::{ObjectBuilder, ObjectModule};
use std::ffi::OsStr;
use std::path::Path;
use std::process::Command;

/// An object with nothing in it, to be filled through [`link`](crate::link).
pub fn new(isa: OwnedTargetIsa, name: &str) -> Result<ObjectModule> {
    let builder = ObjectBuilder::new(isa, name, default_libcall_names())?;
    Ok(ObjectModule::new(builder))
}

/// Has the C compiler `linker` make `program` of `module`, the math library and `arguments`. The
/// object is left beside it.
pub fn link(
    module: ObjectModule,
    linker: &str,
    arguments: &[impl AsRef<OsStr>],
    program: &Path,
) -> Result<()> {
    let object = program.with_extension("o");
    std::fs::write(&object, module.finish().emit()?)?;
    let mut command = Command::new(linker);
    command
        .arg(object)
        .args(arguments)
        .args(["-lm", "-o"])
        .arg(program);
    let output = command
        .output()
        .with_context(|| format!("cannot run `{linker}`"))?;
    let errors = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{linker}: {errors}");
    Ok(())
}
