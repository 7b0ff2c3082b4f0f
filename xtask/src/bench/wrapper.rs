//! Compile time as a user of the library has it: from the first definition in an `ObjectModule`
//! until all are compiled.

use super::workload::Variant;
use anyhow::Result;
use cranelift_codegen::Context;
use cranelift_codegen::ir::{Function, UserFuncName};
use cranelift_codegen::isa::OwnedTargetIsa;
use cranelift_module::{DataDescription, FuncOrDataId, Linkage, Module};
use cranelift_object::ObjectModule;
use cranelift_sroa_filetests::{link, object};
use cranelift_sroa_pipeline::{ConstantData, ModuleFacts, SroaModule, UnwindTables};
use std::time::{Duration, Instant};

/// The object, and the time that it took.
pub fn build(
    functions: &[Function],
    facts: &ModuleFacts,
    isa: &OwnedTargetIsa,
    variant: Variant,
    parallel: bool,
) -> Result<(ObjectModule, Duration)> {
    let mut module = object::new(isa.clone(), "program")?;
    let start;
    match variant {
        Variant::Stock | Variant::Variables => start = define(&mut module, functions, facts)?,
        Variant::Sroa => {
            let mut wrapper = SroaModule::new(module).with_environment()?;
            start = define(&mut wrapper, functions, facts)?;
            module = wrapper.into_inner();
        }
        Variant::Inline => {
            let mut wrapper = SroaModule::whole(module).with_environment()?;
            wrapper.pipeline_mut().parallel = parallel;
            start = define(&mut wrapper, functions, facts)?;
            module = wrapper.into_inner(UnwindTables::Off)?.0;
        }
    }
    Ok((module, start.elapsed()))
}

/// Gives the moment at which the frontend's share was done.
fn define(
    module: &mut impl Module,
    functions: &[Function],
    facts: &ModuleFacts,
) -> Result<Instant> {
    let mut ids = Vec::new();
    for func in functions {
        let is_local = (facts.exports.as_ref()).is_some_and(|all| !all.contains(&func.name));
        let linkage = if is_local {
            Linkage::Local
        } else {
            Linkage::Export
        };
        ids.push(module.declare_function(&link::symbol(&func.name), linkage, &func.signature)?);
    }
    let declare =
        |name| Ok(module.declare_data(&link::symbol(name), Linkage::Local, false, false)?);
    let data_ids: Vec<_> = facts.constants.keys().map(declare).collect::<Result<_>>()?;
    let mut functions = functions.to_vec();
    for func in &mut functions {
        link::resolve(module, func)?;
    }
    for (id, constant) in data_ids.into_iter().zip(facts.constants.values()) {
        let data = describe(module, constant)?;
        module.define_data(id, &data)?;
    }

    let (mut ctx, start) = (Context::new(), Instant::now());
    for (id, func) in ids.into_iter().zip(functions) {
        ctx.clear();
        ctx.func = func;
        module.define_function(id, &mut ctx)?;
    }
    Ok(start)
}

fn describe(module: &mut impl Module, constant: &ConstantData) -> Result<DataDescription> {
    let mut data = DataDescription::new();
    data.define(constant.bytes.clone().into());
    for pointer in &constant.pointers {
        match find_or_import(module, &pointer.symbol)? {
            FuncOrDataId::Func(id) => {
                let target = module.declare_func_in_data(id, &mut data);
                data.write_function_addr(pointer.offset, target);
            }
            FuncOrDataId::Data(id) => {
                let target = module.declare_data_in_data(id, &mut data);
                data.write_data_addr(pointer.offset, target, pointer.addend);
            }
        }
    }
    Ok(data)
}

fn find_or_import(module: &mut impl Module, name: &UserFuncName) -> Result<FuncOrDataId> {
    let symbol = link::symbol(name);
    Ok(match module.get_name(&symbol) {
        Some(id) => id,
        None => FuncOrDataId::Data(module.declare_data(&symbol, Linkage::Import, true, false)?),
    })
}
