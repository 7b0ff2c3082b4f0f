//! Lines, inlined calls and promoted structs, in the terms of DWARF.

use crate::frontend::{FIELDS, FUNCTIONS, SOURCE};
use anyhow::{Context, Result, anyhow};
use cranelift_codegen::entity::EntityRef;
use cranelift_codegen::ir::ValueLabel;
use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::{CompiledCode, LabelValueLoc, ValueLocRange};
use cranelift_sroa_pipeline::Definition;
use gimli::write::{
    Address, AttributeValue as Attr, DwarfUnit, Expression, FileId, LineProgram, LineString,
    Location, LocationList, Range, RangeList, UnitEntryId,
};
use gimli::*;

struct Builder<'a> {
    dwarf: DwarfUnit,
    isa: &'a dyn TargetIsa,
    definitions: &'a [Definition],
    file: FileId,
    point: UnitEntryId,
    /// For each function, the entry that its own code and its inlined copies refer to.
    origins: Vec<UnitEntryId>,
}

/// Symbol N of an address is the function whose `FuncId` is N.
pub fn describe(definitions: &[Definition], isa: &dyn TargetIsa) -> Result<DwarfUnit> {
    let encoding = Encoding {
        format: Format::Dwarf32,
        version: 4,
        address_size: isa.pointer_bytes(),
    };
    let mut dwarf = DwarfUnit::new(encoding);
    let text = |text: &str| LineString::String(text.into());
    let folder = env!("CARGO_MANIFEST_DIR");
    let mut lines = LineProgram::new(
        encoding,
        LineEncoding::default(),
        text(folder),
        None,
        text(SOURCE),
        None,
    );
    let file = lines.add_file(text(SOURCE), lines.default_directory(), None);
    dwarf.unit.line_program = lines;

    let root = dwarf.unit.root();
    let entry = dwarf.unit.get_mut(root);
    entry.set(DW_AT_name, Attr::String(SOURCE.into()));
    entry.set(DW_AT_comp_dir, Attr::String(folder.into()));
    entry.set(DW_AT_language, Attr::Language(DW_LANG_C99));
    entry.set(DW_AT_low_pc, Attr::Address(Address::Constant(0)));

    let mut builder = Builder {
        dwarf,
        isa,
        definitions,
        file,
        point: root,
        origins: Vec::new(),
    };
    builder.declare();
    let mut extents = Vec::new();
    for definition in definitions {
        if let Some(code) = &definition.code {
            builder.lines(definition, code)?;
            builder.scopes(definition, code)?;
            extents.push(range(definition, 0..code.code_buffer().len() as u32));
        }
    }
    let unit = &mut builder.dwarf.unit;
    let extents = unit.ranges.add(RangeList(extents));
    unit.get_mut(root)
        .set(DW_AT_ranges, Attr::RangeListRef(extents));
    Ok(builder.dwarf)
}

fn address(definition: &Definition, offset: u32) -> Address {
    Address::Symbol {
        symbol: definition.id.index(),
        addend: offset.into(),
    }
}

fn range(definition: &Definition, offsets: std::ops::Range<u32>) -> Range {
    Range::StartEnd {
        begin: address(definition, offsets.start),
        end: address(definition, offsets.end),
    }
}

/// The function whose code stands in an inlined `call` of `definition`, or outside all of them.
fn function_of(definition: &Definition, call: Option<usize>) -> Result<usize> {
    let Some(call) = call else {
        return Ok(definition.id.index());
    };
    let name = definition.outcome.inlining.calls[call].callee.get_user();
    Ok(name.context("a module numbers its functions")?.index as usize)
}

impl Builder<'_> {
    fn add(
        &mut self,
        parent: UnitEntryId,
        tag: DwTag,
        attributes: impl IntoIterator<Item = (DwAt, Attr)>,
    ) -> UnitEntryId {
        let id = self.dwarf.unit.add(parent, tag);
        for (name, value) in attributes {
            self.dwarf.unit.get_mut(id).set(name, value);
        }
        id
    }

    /// The types, and the functions apart from any code.
    fn declare(&mut self) {
        let root = self.dwarf.unit.root();
        let name = |name: &str| (DW_AT_name, Attr::String(name.into()));
        let size = |bytes| (DW_AT_byte_size, Attr::Udata(bytes));
        let long = self.add(
            root,
            DW_TAG_base_type,
            [
                name("long"),
                size(8),
                (DW_AT_encoding, Attr::Encoding(DW_ATE_signed)),
            ],
        );
        self.point = self.add(root, DW_TAG_structure_type, [name("point"), size(16)]);
        for (offset, field) in (0..).step_by(8).zip(FIELDS) {
            let place = (DW_AT_data_member_location, Attr::Udata(offset));
            self.add(
                self.point,
                DW_TAG_member,
                [name(field), (DW_AT_type, Attr::UnitRef(long)), place],
            );
        }
        for item in &FUNCTIONS {
            let origin = self.add(
                root,
                DW_TAG_subprogram,
                [
                    name(item.name),
                    (DW_AT_decl_file, Attr::FileIndex(Some(self.file))),
                    (DW_AT_decl_line, Attr::Udata(item.first_line.into())),
                    (DW_AT_inline, Attr::Inline(DW_INL_inlined)),
                ],
            );
            self.origins.push(origin);
        }
    }

    fn lines(&mut self, definition: &Definition, code: &CompiledCode) -> Result<()> {
        let lines = &mut self.dwarf.unit.line_program;
        lines.begin_sequence(Some(address(definition, 0)));
        lines.row().file = self.file;
        lines.row().line = FUNCTIONS[definition.id.index()].first_line.into();
        lines.generate_row();
        for span in code.buffer.get_srclocs_sorted() {
            let (call, srcloc) = definition.outcome.inlining.location(span.loc);
            if call.is_none() && srcloc.is_default() {
                continue;
            }
            lines.row().address_offset = span.start.into();
            lines.row().line = FUNCTIONS[function_of(definition, call)?].line(srcloc);
            lines.generate_row();
        }
        lines.end_sequence(code.code_buffer().len() as u64);
        Ok(())
    }

    /// The function, and a scope in it for each inlined call that has code.
    fn scopes(&mut self, definition: &Definition, code: &CompiledCode) -> Result<()> {
        let inlining = &definition.outcome.inlining;
        let mut frame_base = Expression::new();
        frame_base.op(DW_OP_call_frame_cfa);
        let function = self.add(
            self.dwarf.unit.root(),
            DW_TAG_subprogram,
            [
                (
                    DW_AT_abstract_origin,
                    Attr::UnitRef(self.origins[definition.id.index()]),
                ),
                (DW_AT_low_pc, Attr::Address(address(definition, 0))),
                (DW_AT_high_pc, Attr::Udata(code.code_buffer().len() as u64)),
                (DW_AT_frame_base, Attr::Exprloc(frame_base)),
            ],
        );
        self.variables(function, definition, code, None)?;

        let mut scopes = vec![function; inlining.calls.len()];
        let all = inlining.ranges(code).into_iter().enumerate();
        for (index, offsets) in all.filter(|it| !it.1.is_empty()) {
            let call = &inlining.calls[index];
            let ranges = RangeList(
                offsets
                    .into_iter()
                    .map(|it| range(definition, it))
                    .collect(),
            );
            let ranges = self.dwarf.unit.ranges.add(ranges);
            let line = FUNCTIONS[function_of(definition, call.parent)?].line(call.srcloc);
            scopes[index] = self.add(
                call.parent.map_or(function, |it| scopes[it]),
                DW_TAG_inlined_subroutine,
                [
                    (
                        DW_AT_abstract_origin,
                        Attr::UnitRef(self.origins[function_of(definition, Some(index))?]),
                    ),
                    (DW_AT_ranges, Attr::RangeListRef(ranges)),
                    (DW_AT_call_file, Attr::FileIndex(Some(self.file))),
                    (DW_AT_call_line, Attr::Udata(line)),
                ],
            );
            self.variables(scopes[index], definition, code, Some(index))?;
        }
        Ok(())
    }

    /// The promoted structs of one scope. A function's own report says which label each field has.
    fn variables(
        &mut self,
        scope: UnitEntryId,
        definition: &Definition,
        code: &CompiledCode,
        call: Option<usize>,
    ) -> Result<()> {
        let function = function_of(definition, call)?;
        let own = self.definitions.iter().find(|it| it.id.index() == function);
        let pieces = &own
            .context("what is inlined has a definition")?
            .outcome
            .report
            .pieces;
        let key = |label: ValueLabel| match call {
            Some(call) => definition.outcome.inlining.calls[call]
                .labels
                .iter()
                .find(|it| it.0 == label)
                .map(|it| it.1),
            None => Some(label),
        };
        for (slot, &name) in FUNCTIONS[function].points.iter().enumerate() {
            let fields = [0..8, 8..16].map(|bytes| {
                let piece = pieces
                    .iter()
                    .find(|it| it.slot.index() == slot && it.bytes == bytes);
                let ranges = piece.and_then(|it| code.value_labels_ranges.get(&key(it.label)?));
                ranges.map_or(&[][..], Vec::as_slice)
            });
            let locations = self.locations(definition, &fields)?;
            let locations = self.dwarf.unit.locations.add(locations);
            self.add(
                scope,
                DW_TAG_variable,
                [
                    (DW_AT_name, Attr::String(name.into())),
                    (DW_AT_type, Attr::UnitRef(self.point)),
                    (DW_AT_location, Attr::LocationListRef(locations)),
                ],
            );
        }
        Ok(())
    }

    /// One entry for each stretch of code in which no field moves.
    fn locations(
        &self,
        definition: &Definition,
        fields: &[&[ValueLocRange]],
    ) -> Result<LocationList> {
        let mut cuts = Vec::from_iter(
            fields
                .iter()
                .copied()
                .flatten()
                .flat_map(|it| [it.start, it.end]),
        );
        cuts.sort_unstable();
        cuts.dedup();
        let mut list = Vec::new();
        for &[start, end] in cuts.array_windows() {
            let mut data = Expression::new();
            for ranges in fields {
                match ranges
                    .iter()
                    .find(|it| (it.start..it.end).contains(&start))
                    .map(|it| it.loc)
                {
                    Some(LabelValueLoc::Reg(reg)) => {
                        let number = self.isa.map_regalloc_reg_to_dwarf(reg);
                        data.op_reg(Register(number.map_err(|error| anyhow!("{error}"))?));
                    }
                    Some(LabelValueLoc::CFAOffset(offset)) => data.op_fbreg(offset),
                    None => {}
                }
                data.op_piece(8);
            }
            list.push(Location::StartEnd {
                begin: address(definition, start),
                end: address(definition, end),
                data,
            });
        }
        Ok(LocationList(list))
    }
}
