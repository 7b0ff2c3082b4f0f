//! What differs between the versions of Cranelift, beyond what `cranelift-sroa` covers.

use cranelift_codegen::CompiledCode;
use cranelift_codegen::isa::TargetIsa;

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
