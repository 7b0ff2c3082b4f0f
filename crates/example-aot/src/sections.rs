//! DWARF as sections of an ELF object.

use anyhow::Result;
use cranelift_codegen::entity::EntityRef;
use cranelift_module::FuncId;
use cranelift_object::ObjectProduct;
use cranelift_object::object::{
    self, RelocationEncoding, RelocationFlags, RelocationKind, SectionKind,
};
use gimli::write::{
    DwarfUnit, EndianVec, FrameTable, RelocateWriter, Relocation, RelocationTarget, Sections,
    Writer,
};
use gimli::{RunTimeEndian, SectionId};
use std::collections::HashMap;

#[derive(Clone)]
struct Section {
    bytes: EndianVec<RunTimeEndian>,
    relocations: Vec<Relocation>,
}

impl RelocateWriter for Section {
    type Writer = EndianVec<RunTimeEndian>;

    fn writer(&self) -> &Self::Writer {
        &self.bytes
    }

    fn writer_mut(&mut self) -> &mut Self::Writer {
        &mut self.bytes
    }

    fn relocate(&mut self, relocation: Relocation) {
        self.relocations.push(relocation);
    }
}

pub fn write(mut dwarf: DwarfUnit, frames: &FrameTable, product: &mut ObjectProduct) -> Result<()> {
    let bytes = EndianVec::new(RunTimeEndian::default());
    let mut sections = Sections::new(Section {
        bytes,
        relocations: Vec::new(),
    });
    dwarf.write(&mut sections)?;
    frames.write_eh_frame(&mut sections.eh_frame)?;

    let mut ids = HashMap::new();
    sections.for_each(|id, section| {
        if section.bytes.len() > 0 {
            let (kind, align) = match id {
                SectionId::EhFrame => (SectionKind::ReadOnlyData, 8),
                _ => (SectionKind::Debug, 1),
            };
            let own = product
                .object
                .add_section(Vec::new(), id.name().into(), kind);
            product
                .object
                .set_section_data(own, section.bytes.slice().to_vec(), align);
            ids.insert(id, own);
        }
        anyhow::Ok(())
    })?;
    sections.for_each(|id, section| {
        for relocation in &section.relocations {
            let symbol = match relocation.target {
                RelocationTarget::Symbol(index) => product.function_symbol(FuncId::new(index)),
                RelocationTarget::Section(target) => product.object.section_symbol(ids[&target]),
            };
            let flags = RelocationFlags::Generic {
                kind: match relocation.eh_pe {
                    Some(_) => RelocationKind::Relative,
                    None => RelocationKind::Absolute,
                },
                encoding: RelocationEncoding::Generic,
                size: 8 * relocation.size,
            };
            let (offset, addend) = (relocation.offset as u64, relocation.addend);
            product.object.add_relocation(
                ids[&id],
                object::write::Relocation {
                    offset,
                    symbol,
                    addend,
                    flags,
                },
            )?;
        }
        Ok(())
    })
}
