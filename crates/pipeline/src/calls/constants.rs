//! What a load of read-only data gives, in the terms of the function that loads it.

use super::facts::{DataPointer, ModuleFacts};
use super::library::Library;
use super::names::full_name;
use cranelift_codegen::ir::{
    ExtFuncData, ExternalName, Function, GlobalValue, GlobalValueData, UserFuncName,
};
use cranelift_sroa::calls::Constant;
use std::ops::Range;

/// Each load searches the pointers of its data, so data with more is not read.
const MAX_POINTERS: usize = 1024;

/// The `bytes` from `symbol` on, if they are known. A pointer takes `pointer_bytes`.
pub fn read_constant(
    facts: &ModuleFacts,
    library: &Library,
    func: &mut Function,
    symbol: GlobalValue,
    bytes: Range<i64>,
    pointer_bytes: u32,
) -> Option<Constant> {
    let GlobalValueData::Symbol {
        ref name,
        offset,
        colocated,
        tls: false,
    } = func.global_values[symbol]
    else {
        return None;
    };
    let name = full_name(func, name)?;
    let data = facts.constants.get(&name)?;
    (data.pointers.len() <= MAX_POINTERS).then_some(())?;
    let place = |byte: i64| usize::try_from(byte.checked_add(offset.bits())?).ok();
    let bytes = place(bytes.start)?..place(bytes.end)?;
    let plain = data.bytes.get(bytes.clone())?;
    let span = |pointer: &DataPointer| {
        pointer.offset as usize..pointer.offset as usize + pointer_bytes as usize
    };
    let overlaps =
        |pointer: &&DataPointer| span(pointer).start < bytes.end && bytes.start < span(pointer).end;
    let Some(pointer) = data.pointers.iter().find(overlaps) else {
        let mut padded = [0; 16];
        padded.get_mut(..plain.len())?.copy_from_slice(plain);
        return Some(Constant::Bytes(padded));
    };
    // Data that was linked earlier is bound to what its symbols were then.
    if span(pointer) != bytes
        || facts.distant.contains(&name)
        || [&facts.replaceable, &facts.distant]
            .iter()
            .any(|it| it.contains(&pointer.symbol))
    {
        return None;
    }
    // What is defined beside the data is as near as the data is. An import may be of any kind.
    if facts.constants.contains_key(&pointer.symbol) {
        let name = declare_name(func, &pointer.symbol);
        let symbol = func.create_global_value(GlobalValueData::Symbol {
            name,
            offset: 0.into(),
            colocated,
            tls: false,
        });
        return Some(Constant::Data(symbol, pointer.addend));
    }
    let signature = library
        .signature(&pointer.symbol)
        .filter(|_| pointer.addend == 0)?;
    let (name, signature) = (
        declare_name(func, &pointer.symbol),
        func.import_signature(signature.clone()),
    );
    Some(Constant::Function(func.import_function(ExtFuncData {
        name,
        signature,
        colocated: colocated && !facts.inline_only.contains(&pointer.symbol),
        patchable: false,
    })))
}

fn declare_name(func: &mut Function, name: &UserFuncName) -> ExternalName {
    match name {
        UserFuncName::Testcase(name) => ExternalName::TestCase(name.clone()),
        UserFuncName::User(name) => {
            ExternalName::User(func.declare_imported_user_function(name.clone()))
        }
    }
}
