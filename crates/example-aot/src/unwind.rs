//! Unwind tables from the compiled code, so that the module need not compile each function again.

use anyhow::{Context, Result};
use cranelift_codegen::entity::EntityRef;
use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::isa::unwind::UnwindInfo;
use cranelift_sroa_pipeline::Definition;
use gimli::write::{Address, FrameTable};

pub fn frames(definitions: &[Definition], isa: &dyn TargetIsa) -> Result<FrameTable> {
    let mut cie = isa
        .create_systemv_cie()
        .context("the target has no DWARF unwinding")?;
    cie.fde_address_encoding = gimli::DW_EH_PE_pcrel | gimli::DW_EH_PE_sdata4;
    let mut table = FrameTable::default();
    let cie = table.add_cie(cie);
    for Definition { id, code, .. } in definitions {
        if let Some(code) = code
            && let Some(UnwindInfo::SystemV(info)) = code.create_unwind_info(isa)?
        {
            table.add_fde(
                cie,
                info.to_fde(Address::Symbol {
                    symbol: id.index(),
                    addend: 0,
                }),
            );
        }
    }
    Ok(table)
}
