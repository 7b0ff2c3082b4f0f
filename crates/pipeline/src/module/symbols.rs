//! What the declarations and the data of a module say, in the terms of the pipeline.

use crate::calls::facts::{ConstantData, DataPointer};
use cranelift_codegen::binemit::Reloc;
use cranelift_codegen::ir::LibCall;
use cranelift_codegen::ir::{UserExternalName, UserFuncName};
use cranelift_module::default_libcall_names;
use cranelift_module::{
    DataDeclaration, DataDescription, DataId, FuncId, Init, ModuleDeclarations, ModuleReloc,
    ModuleRelocTarget,
};
use std::sync::LazyLock;

/// Larger data is not copied to be read at compile time.
const LARGEST_CONSTANT: usize = 1 << 20;

pub fn function_name(id: FuncId) -> UserFuncName {
    UserFuncName::user(0, id.as_u32())
}

pub fn data_name(id: DataId) -> UserFuncName {
    UserFuncName::user(1, id.as_u32())
}

/// The symbol of a function, or `u0:7` if it has none.
pub fn symbol(declarations: &ModuleDeclarations, id: FuncId) -> String {
    let name = declarations.get_function_decl(id).name.clone();
    name.unwrap_or_else(|| function_name(id).to_string())
}

/// The symbol of a function or of data, if it is declared and has one.
pub fn declared_name<'a>(
    declarations: &'a ModuleDeclarations,
    name: &UserExternalName,
) -> Option<&'a str> {
    let index = name.index as usize;
    match name.namespace {
        0 if index < declarations.get_functions().size_hint().0 => (declarations
            .get_function_decl(FuncId::from_u32(name.index))
            .name)
            .as_deref(),
        1 if index < declarations.get_data_objects().size_hint().0 => (declarations
            .get_data_decl(DataId::from_u32(name.index))
            .name)
            .as_deref(),
        _ => None,
    }
}

pub fn functions_in(relocs: &[ModuleReloc]) -> impl Iterator<Item = FuncId> {
    relocs.iter().filter_map(|reloc| match reloc.name {
        ModuleRelocTarget::User {
            namespace: 0,
            index,
        } => Some(FuncId::from_u32(index)),
        ModuleRelocTarget::FunctionOffset(id, _) => Some(id),
        _ => None,
    })
}

pub fn pointers_in(description: &DataDescription) -> Vec<ModuleReloc> {
    description.all_relocs(Reloc::Abs8).collect()
}

/// Whether Cranelift may call the function `symbol` of its own accord.
pub fn is_libcall(symbol: &str) -> bool {
    static NAMES: LazyLock<Vec<String>> = LazyLock::new(|| {
        LibCall::all_libcalls()
            .iter()
            .copied()
            .map(default_libcall_names())
            .collect()
    });
    NAMES.iter().any(|name| name == symbol)
}

/// Whether neither the program nor the linker can change the data, as far as its declaration goes.
pub fn is_fixed(declaration: &DataDeclaration) -> bool {
    !declaration.writable && !declaration.tls && declaration.linkage.is_final()
}

/// The contents of data that never changes.
pub fn constant(
    declaration: &DataDeclaration,
    description: &DataDescription,
) -> Option<ConstantData> {
    // Whatever the declaration says, zeros go to a writable section, and one's own may be that too.
    let (Init::Bytes { contents }, None) = (&description.init, &description.custom_section) else {
        return None;
    };
    if !is_fixed(declaration) || contents.len() > LARGEST_CONSTANT {
        return None;
    }
    let pointer = |reloc: ModuleReloc| match reloc.name {
        ModuleRelocTarget::User { namespace, index } => Some(DataPointer {
            offset: reloc.offset,
            symbol: UserFuncName::user(namespace, index),
            addend: reloc.addend,
        }),
        _ => None,
    };
    let pointers = pointers_in(description).into_iter().map(pointer);
    Some(ConstantData {
        bytes: contents.to_vec(),
        pointers: pointers.collect::<Option<_>>()?,
    })
}
