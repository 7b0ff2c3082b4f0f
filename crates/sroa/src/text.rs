//! CLIF text that Cranelift's reader takes back, for dumps of a live compiler and for `clif-util`.

use crate::report::Report;
use alloc::format;
use alloc::string::{String, ToString};
use alloc::vec::Vec;
use core::fmt::{self, Display, Write};
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::entities::AnyEntity;
use cranelift_codegen::ir::{
    Block, ExternalName, Function, GlobalValueData, Inst, InstructionData, UserExternalName, Value,
};
use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::settings::{self, Flags, SettingKind};
use cranelift_codegen::write::{FuncWriter, PlainWriter, decorate_function};

/// The `set` and `target` lines that make the reader choose `isa`.
pub fn header(isa: &dyn TargetIsa) -> String {
    // Quotes are the syntax of `Display`, and not of the reader.
    let word = |value: &settings::Value| match value.kind() {
        SettingKind::Enum => format!("{}={}", value.name, value.value_string()),
        _ => value.to_string(),
    };
    let mut text = String::new();
    let defaults = Flags::new(settings::builder());
    for (value, default) in isa.flags().iter().zip(defaults.iter()) {
        // The reader has a default of its own for this one.
        if word(&value) != word(&default) || value.name == "unwind_info" {
            text += &format!("set {}\n", word(&value));
        }
    }
    text += &format!("target {}", isa.triple());
    for value in isa.isa_flags() {
        text += &format!(" {}", word(&value));
    }
    text + "\n"
}

/// How text refers to what a module calls `symbol` and numbers `name`: as `%symbol` where the
/// reader takes that for the same symbol, or else with the number to tell it from its likes.
pub fn spell(name: &UserExternalName, symbol: Option<&str>) -> String {
    let Some(symbol) = symbol else {
        return name.to_string();
    };
    let is_plain = |c: char| c.is_ascii_alphanumeric() || c == '_';
    let is_ordinary = matches!(symbol.parse(), Ok(ExternalName::TestCase(_)));
    if is_ordinary && !symbol.is_empty() && symbol.chars().all(is_plain) {
        return format!("%{symbol}");
    }
    let stem = symbol.replace(|c| !is_plain(c), "_");
    format!("%{stem}_u{}_{}", name.namespace, name.index)
}

/// The text of `func`, with what `spell` gives for each `uN:M` that it refers to. Unlike its
/// `Display`, it parses to the same function.
pub fn function(func: &Function, spell: &dyn Fn(&UserExternalName) -> String) -> String {
    let mut text = String::new();
    decorate_function(&mut ExactWriter { spell }, &mut text, func)
        .expect("a string takes any text");
    text
}

/// A line for each slot of a report with remarks, such as `ss1: memory (passed-to-call)`, and
/// then one for each copy that remains.
pub fn remarks(report: &Report) -> impl Iterator<Item = String> {
    let slots = report.slots.iter().map(|report| {
        let (slot, fate) = (report.slot, report.fate.name());
        match report.remark {
            Some(remark) => format!("{slot}: {fate} ({})", remark.reason.name()),
            None => format!("{slot}: {fate}"),
        }
    });
    slots.chain(report.copies.iter().map(|copy| {
        let [from, to] =
            [copy.from, copy.to].map(|side| side.map_or("memory".into(), |slot| slot.to_string()));
        format!(
            "copy of {} bytes from {from} to {to} ({})",
            copy.bytes,
            copy.reason.name()
        )
    }))
}

/// The function as [`Options::print_after`](crate::Options::print_after) asked for it.
pub fn listings(report: &Report) -> String {
    let listings = report.listings.iter();
    listings
        .map(|(pass, text)| format!("; after {}\n{text}\n", pass.name()))
        .collect()
}

/// Adds what Cranelift's writer leaves out: the flags of `atomic_rmw` and `atomic_cas`, the names
/// of symbols, and dynamic vector types.
struct ExactWriter<'a> {
    spell: &'a dyn Fn(&UserExternalName) -> String,
}

impl FuncWriter for ExactWriter<'_> {
    fn write_preamble(&mut self, w: &mut dyn Write, func: &Function) -> Result<bool, fmt::Error> {
        for (name, ty) in &func.dfg.dynamic_types {
            writeln!(w, "    {name} = {}*{}", ty.base_vector_ty, ty.dynamic_scale)?;
        }
        self.super_preamble(w, func)
    }

    fn write_entity_definition(
        &mut self,
        w: &mut dyn Write,
        func: &Function,
        entity: AnyEntity,
        value: &dyn Display,
    ) -> fmt::Result {
        let names = func.params.user_named_funcs();
        let (name, params) = match entity {
            AnyEntity::GlobalValue(global) => match &func.global_values[global] {
                GlobalValueData::Symbol { name, .. } => (Some(name), None),
                _ => (None, None),
            },
            AnyEntity::FuncRef(callee) => {
                (Some(&func.dfg.ext_funcs[callee].name), Some(&func.params))
            }
            _ => (None, None),
        };
        let Some(name @ &ExternalName::User(index)) = name else {
            return self.super_entity_definition(w, func, entity, value);
        };
        let text = match (names.get(index), entity) {
            (Some(full), _) => {
                let printed = name.display(params).to_string();
                value.to_string().replacen(&printed, &(self.spell)(full), 1)
            }
            (None, AnyEntity::FuncRef(callee)) => {
                func.dfg.ext_funcs[callee].display(None).to_string()
            }
            (None, _) => value.to_string(),
        };
        self.super_entity_definition(w, func, entity, &text)
    }

    fn write_block_header(
        &mut self,
        w: &mut dyn Write,
        func: &Function,
        block: Block,
        indent: usize,
    ) -> fmt::Result {
        PlainWriter.write_block_header(w, func, block, indent)
    }

    fn write_instruction(
        &mut self,
        w: &mut dyn Write,
        func: &Function,
        aliases: &SecondaryMap<Value, Vec<Value>>,
        inst: Inst,
        indent: usize,
    ) -> fmt::Result {
        let mut text = String::new();
        PlainWriter.write_instruction(&mut text, func, aliases, inst, indent)?;
        if let InstructionData::AtomicRmw { flags, .. } | InstructionData::AtomicCas { flags, .. } =
            func.dfg.insts[inst]
            && let Some(opcode) = text.find("atomic_")
            && let Some(length) = text[opcode..].find(' ')
        {
            text.insert_str(opcode + length, &func.dfg.mem_flags[flags].to_string());
        }
        for (name, ty) in &func.dfg.dynamic_types {
            if let Some(ty) = ty.concrete() {
                text = text.replace(&format!(".{ty}"), &format!(".{name}"));
            }
        }
        w.write_str(&text)
    }
}
