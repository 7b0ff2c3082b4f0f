//! What differs between the versions of Cranelift, beyond what `cranelift-sroa` covers.

use cranelift_codegen::CompiledCode;
use cranelift_codegen::ir::SourceLoc;
use cranelift_codegen::isa::TargetIsa;
use std::ops::Range;

/// The alignment that the code needs. The field has a new name from 0.137 on.
pub fn alignment(code: &CompiledCode) -> u64 {
    cfg_select! {
        any(feature = "cranelift-137", feature = "cranelift-138", feature = "cranelift-139") => {
            code.buffer.min_alignment.into()
        }
        _ => { code.buffer.alignment.into() }
    }
}

/// From 0.139 on, a setting keeps constants apart from the bytes of the code.
pub fn keeps_constants_apart(isa: &dyn TargetIsa) -> bool {
    let mut flags = isa.flags().iter();
    flags.any(|flag| flag.name == "separate_constant_pool" && flag.as_bool() == Some(true))
}

/// The ranges of the code with their source locations, in order. From 0.137 on, those have another type.
pub fn spans(code: &CompiledCode) -> impl Iterator<Item = (Range<u32>, SourceLoc)> {
    code.buffer.get_srclocs_sorted().iter().map(|span| {
        let srcloc = cfg_select! {
            any(feature = "cranelift-137", feature = "cranelift-138", feature = "cranelift-139") => {
                span.loc.as_abs()
            }
            _ => { span.loc }
        };
        (span.start..span.end, srcloc)
    })
}
