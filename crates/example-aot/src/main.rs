//! Compiles the two units of `program.c` to ELF objects in the current folder, with DWARF. An argument
//! gives Cranelift's `opt_level`.
//!
//! ```sh
//! cargo run -p cranelift-sroa-example-aot && cc main.o leaf.o && gdb -ex 'break leaf' -ex run a.out
//! ```

mod dwarf;
mod frontend;
mod sections;
mod unwind;

use anyhow::{Error, Result};
use cranelift_codegen::Context;
use cranelift_codegen::ir::ValueLabel;
use cranelift_codegen::isa::OwnedTargetIsa;
use cranelift_codegen::settings::{self, Configurable, Flags};
use cranelift_module::{Linkage, Module, default_libcall_names};
use cranelift_object::{ObjectBuilder, ObjectModule};
use cranelift_sroa_pipeline::{SroaModule, UnwindTables};
use frontend::{FUNCTIONS, translate};

fn main() -> Result<()> {
    let mut flags = settings::builder();
    let level = std::env::args().nth(1);
    flags.set("opt_level", level.as_deref().unwrap_or("none"))?;
    flags.enable("is_pic")?;
    let isa = cranelift_native::builder().map_err(Error::msg)?;
    let isa = isa.finish(Flags::new(flags))?;
    for unit in ["main", "leaf"] {
        std::fs::write(format!("{unit}.o"), compile(unit, &isa)?)?;
    }
    Ok(())
}

fn compile(unit: &str, isa: &OwnedTargetIsa) -> Result<Vec<u8>> {
    let builder = ObjectBuilder::new(isa.clone(), unit, default_libcall_names())?;

    let mut module = SroaModule::whole(ObjectModule::new(builder)).with_environment()?;
    let pipeline = module.pipeline_mut();
    pipeline.parallel = false;
    pipeline.track_inlining = true;
    pipeline.options.first_debug_label = Some(ValueLabel::from_u32(0));

    let call_conv = isa.default_call_conv();
    for (index, item) in FUNCTIONS.iter().enumerate() {
        let linkage = match (item.unit == Some(unit), item.is_public) {
            (false, _) => Linkage::Import,
            (true, true) => Linkage::Export,
            (true, false) => Linkage::Local,
        };
        let id = module.declare_function(item.name, linkage, &item.signature(call_conv))?;
        if linkage != Linkage::Import
            && let Some(func) = translate(index, call_conv)?
        {
            module.define_function(id, &mut Context::for_function(func))?;
        }
    }

    // Of the other unit, only what this one calls is translated.
    while let wanted = module.wanted_bodies()
        && !wanted.is_empty()
    {
        for id in wanted {
            if let Some(func) = translate(id.as_u32() as usize, call_conv)? {
                module.define_inline_only(id, func)?;
            }
        }
    }

    let (module, definitions) = module.into_inner(UnwindTables::Off)?;
    let mut product = module.finish();
    let frames = unwind::frames(&definitions, &**isa)?;
    sections::write(
        dwarf::describe(&definitions, &**isa)?,
        &frames,
        &mut product,
    )?;
    Ok(product.emit()?)
}
