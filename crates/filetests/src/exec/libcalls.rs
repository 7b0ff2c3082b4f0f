//! Cranelift's libcalls written in CLIF, for Pulley and the interpreter, which have no C library.

use crate::in_function;
use crate::link::{Names, symbol};
use anyhow::{Result, anyhow, bail};
use cranelift_codegen::ir::{ExternalName, Function, InstructionData, LibCall, Signature};
use cranelift_module::default_libcall_names;
use cranelift_reader::parse_functions;
use cranelift_sroa::calls::full_name;

// In these templates, `FIRST` and `SECOND` stand for the types of those parameters.

/// Copies in the direction that is right when the two ranges overlap.
const MOVE: &str = "
block0(v0: FIRST, v1: FIRST, v2: FIRST):
    v3 = iconst.FIRST 0
    v4 = iconst.FIRST 1
    v5 = icmp ult v0, v1
    jump block1(v3)
block1(v6: FIRST):
    v7 = icmp ult v6, v2
    brif v7, block2, block3
block2:
    v8 = iadd v6, v4
    v9 = isub v2, v8
    v10 = select v5, v6, v9
    v11 = iadd v1, v10
    v12 = load.i8 v11
    v13 = iadd v0, v10
    store v12, v13
    jump block1(v8)
block3:
    return RESULT
";

const FILL: &str = "
block0(v0: FIRST, v1: SECOND, v2: FIRST):
    v3 = iconst.FIRST 1
    brif v2, block1(v2), block2
block1(v4: FIRST):
    v5 = isub v4, v3
    v6 = iadd v0, v5
    STORE_BYTE v1, v6
    brif v5, block1(v5), block2
block2:
    return RESULT
";

const COMPARE: &str = "
block0(v0: FIRST, v1: FIRST, v2: FIRST):
    v3 = iconst.FIRST 1
    v4 = iconst.i32 0
    brif v2, block1(v0, v1, v2), block3(v4)
block1(v5: FIRST, v6: FIRST, v7: FIRST):
    v8 = uload8.i32 v5
    v9 = uload8.i32 v6
    v10 = isub v8, v9
    brif v10, block3(v10), block2
block2:
    v11 = iadd v5, v3
    v12 = iadd v6, v3
    v13 = isub v7, v3
    brif v13, block1(v11, v12, v13), block3(v4)
block3(v14: i32):
    return v14
";

/// Pulley has `fma` for vectors only.
const FMA: &str = "
block0(v0: FIRST, v1: FIRST, v2: FIRST):
    v3 = splat.VECTOR v0
    v4 = splat.VECTOR v1
    v5 = splat.VECTOR v2
    v6 = fma v3, v4, v5
    v7 = extractlane v6, 0
    return v7
";

/// Adds a definition for each libcall that `functions` refer to, as `%Memcpy` or as `%memcpy`.
///
/// Each signature gets a definition of its own, since frontends differ in the calling convention
/// and in whether they declare the result.
pub(super) fn supply(functions: &mut Vec<Function>) -> Result<()> {
    let names = Names::of(&*functions);
    let mut wanted: Vec<(LibCall, Signature)> = Vec::new();
    for func in functions.iter_mut() {
        for callee in func.dfg.ext_funcs.keys() {
            let ext = &func.dfg.ext_funcs[callee];
            let Some(libcall) = libcall(func, &ext.name, &names) else {
                continue;
            };
            let key = (libcall, func.dfg.signatures[ext.signature].clone());
            if body(libcall, &key.1).is_none() {
                continue;
            }
            let index = wanted.iter().position(|known| *known == key);
            let index = index.unwrap_or_else(|| {
                wanted.push(key);
                wanted.len() - 1
            });
            func.dfg.ext_funcs[callee].name = ExternalName::testcase(format!("__libcall{index}"));
        }
    }
    for (index, (libcall, signature)) in wanted.iter().enumerate() {
        let body = body(*libcall, signature).unwrap_or_default();
        let text = format!("function %__libcall{index}{signature} {{ {body} }}");
        let parsed = parse_functions(&text)
            .map_err(|_| anyhow!("%{libcall} cannot have the signature {signature}"))?;
        functions.extend(parsed);
    }
    Ok(())
}

fn libcall(func: &Function, name: &ExternalName, names: &Names) -> Option<LibCall> {
    match name {
        ExternalName::LibCall(libcall) => Some(*libcall),
        _ if names.contains(func, name) => None,
        _ => {
            let (symbol, c_name) = (symbol(&full_name(func, name)?), default_libcall_names());
            let mut libcalls = LibCall::all_libcalls().iter().copied();
            libcalls.find(|&libcall| c_name(libcall) == symbol)
        }
    }
}

fn body(libcall: LibCall, signature: &Signature) -> Option<String> {
    let first = signature.params.first()?.value_type;
    let unary = |opcode| format!("block0(v0: {first}): v1 = {opcode} v0 return v1");
    let template = match libcall {
        LibCall::Memcpy | LibCall::Memmove => MOVE.to_owned(),
        LibCall::Memset => {
            let byte = signature.params.get(1)?.value_type;
            let store = if byte.bits() == 8 { "store" } else { "istore8" };
            (FILL.replace("SECOND", &byte.to_string())).replace("STORE_BYTE", store)
        }
        LibCall::Memcmp => COMPARE.to_owned(),
        LibCall::CeilF32 | LibCall::CeilF64 => unary("ceil"),
        LibCall::FloorF32 | LibCall::FloorF64 => unary("floor"),
        LibCall::TruncF32 | LibCall::TruncF64 => unary("trunc"),
        LibCall::NearestF32 | LibCall::NearestF64 => unary("nearest"),
        LibCall::FmaF32 | LibCall::FmaF64 => {
            let vector = first.by(128 / first.bits())?;
            FMA.replace("VECTOR", &vector.to_string())
        }
        _ => return None,
    };
    let result = if signature.returns.is_empty() {
        ""
    } else {
        "v0"
    };
    Some((template.replace("FIRST", &first.to_string())).replace("RESULT", result))
}

/// Fails if one of `functions` calls a function that is none of them, which `engine` cannot do.
pub(super) fn refuse_imports(functions: &[Function], engine: &str) -> Result<()> {
    let names = Names::of(functions);
    for (index, func) in functions.iter().enumerate() {
        for inst in func
            .layout
            .blocks()
            .flat_map(|b| func.layout.block_insts(b))
        {
            if let InstructionData::Call { func_ref, .. }
            | InstructionData::TryCall { func_ref, .. }
            | InstructionData::FuncAddr { func_ref, .. } = func.dfg.insts[inst]
                && let name = &func.dfg.ext_funcs[func_ref].name
                && !names.contains(func, name)
            {
                let name = name.display(Some(&func.params));
                return in_function(index, &func.name, || {
                    bail!("{engine} cannot call {name}, which the file does not define")
                });
            }
        }
    }
    Ok(())
}
