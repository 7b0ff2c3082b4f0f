//! What the passes' output may not need more of than its input: library functions, and stack.

use crate::case::Case;
use crate::finding::{Finding, Symptom};
use crate::target::Target;
use cranelift_codegen::ir::{
    ArgumentPurpose, ExternalName, Function, InstructionData, LibCall, Opcode,
};
use cranelift_codegen::verify_function;
use cranelift_sroa_filetests::{Compiled, catch_panic, compile};
use std::collections::BTreeSet;

/// Frames are compared only where a case is optimised anyway, since that takes two compilations.
pub(crate) fn check(case: &Case, output: &[Function], target: &Target) -> Result<(), Finding> {
    check_symbols(&case.functions, output)?;
    match case.optimize {
        true => check_frames(&case.functions, output, target, case.inline),
        false => Ok(()),
    }
}

/// The output names no function that the input does not.
pub(crate) fn check_symbols(input: &[Function], output: &[Function]) -> Result<(), Finding> {
    let names = |functions: &[Function]| -> BTreeSet<String> {
        let of = |func: &Function| -> Vec<String> {
            let name = |name: &ExternalName| name.display(Some(&func.params)).to_string();
            let callees = func.dfg.ext_funcs.values().map(|callee| name(&callee.name));
            // Cranelift copies a struct argument with a call of its own.
            let mut params = func.dfg.signatures.values().flat_map(|it| &it.params);
            let copies = params.any(|it| matches!(it.purpose, ArgumentPurpose::StructArgument(_)));
            let memcpy = copies.then(|| name(&ExternalName::LibCall(LibCall::Memcpy)));
            callees.chain(memcpy).collect()
        };
        let defined = functions.iter().map(|func| func.name.to_string());
        functions.iter().flat_map(of).chain(defined).collect()
    };
    match names(output).difference(&names(input)).next() {
        Some(name) => Err(Symptom::NewSymbol.with(name)),
        None => Ok(()),
    }
}

/// No frame is larger than a quarter and 64 bytes more than it was. Inlining may exceed that in
/// a function that cannot recur.
pub(crate) fn check_frames(
    input: &[Function],
    output: &[Function],
    target: &Target,
    is_inlined: bool,
) -> Result<(), Finding> {
    let frame = |func| -> Result<u32, Finding> {
        let code = compiled(func, target)?.code;
        Ok(code
            .buffer
            .frame_layout()
            .map_or(0, |layout| layout.frame_to_fp_offset))
    };
    for (before, after) in input
        .iter()
        .zip(output)
        .filter(|(before, after)| before != after && (!is_inlined || may_recur(after)))
    {
        let (stock, ours) = (frame(before).map_err(Finding::in_stock)?, frame(after)?);
        if ours > stock + stock / 4 + 64 {
            return Err(
                Symptom::LargerFrame.with(format!("{}: {ours} bytes for {stock}", before.name))
            );
        }
    }
    Ok(())
}

/// Whether `func` calls itself, or through a pointer.
fn may_recur(func: &Function) -> bool {
    let mut all = func
        .layout
        .blocks()
        .flat_map(|it| func.layout.block_insts(it));
    all.any(|inst| match func.dfg.insts[inst] {
        InstructionData::Call {
            func_ref,
            opcode: Opcode::Call,
            ..
        }
        | InstructionData::TryCall { func_ref, .. } => {
            let name = func.dfg.ext_funcs[func_ref]
                .name
                .display(Some(&func.params));
            name.to_string() == func.name.to_string()
        }
        data => matches!(
            data.opcode(),
            Opcode::CallIndirect | Opcode::TryCallIndirect
        ),
    })
}

/// `func` as Cranelift compiles it for speed.
pub(crate) fn compiled(func: &Function, target: &Target) -> Result<Compiled, Finding> {
    let compiled = catch_panic(|| compile(func.clone(), target.isa(true))).flatten();
    let compiled = compiled.map_err(|error| Symptom::DoesNotCompile.with(error))?;
    // By default Cranelift verifies what its optimiser has made, and these targets do not.
    verify_function(&compiled.func, target.isa(true))
        .map_err(|errors| Symptom::DoesNotCompile.with(errors))?;
    Ok(compiled)
}
