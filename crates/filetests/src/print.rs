//! Printing CLIF that the reader takes back.

use crate::input::is_run_line;
use crate::link::referent;
use crate::{ClifFile, in_function};
use anyhow::Result;
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::entities::AnyEntity;
use cranelift_codegen::ir::{
    Block, ExternalName, Function, GlobalValueData, Inst, InstructionData, Value,
};
use cranelift_codegen::write::{FuncWriter, PlainWriter, decorate_function};
use rayon::prelude::*;
use std::fmt::{self, Display, Write};

/// The text of `func`. Unlike its `Display`, it parses to the same function.
pub fn print_function(func: &Function) -> String {
    let mut text = String::new();
    decorate_function(&mut ExactWriter, &mut text, func).expect("a string takes any text");
    text
}

/// Adds what Cranelift's writer leaves out: the flags of `atomic_rmw` and `atomic_cas`, the `uN:M`
/// names of symbols, and dynamic vector types.
struct ExactWriter;

impl FuncWriter for ExactWriter {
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
        let mut text = value.to_string();
        if let AnyEntity::GlobalValue(global) = entity
            && let GlobalValueData::Symbol { name, .. } = &func.global_values[global]
            && let ExternalName::User(index) = name
            && let Some(full_name) = referent(func, name)
        {
            text = text.replace(&index.to_string(), &full_name.to_string());
        }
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

/// The text of `file` with `functions` in place of its own: its header, and each function with
/// its run lines.
///
/// `keep_target` says for the index of each `target` line whether the functions are right for that
/// target. The other lines become comments.
pub fn print_file(
    file: &ClifFile,
    functions: &[Function],
    keep_target: impl Fn(usize) -> bool,
) -> Result<String> {
    let bodies: Vec<Result<String>> = (functions.par_iter().zip(&file.details).enumerate())
        .map(|(index, (func, details))| {
            let mut text = in_function(index, &func.name, || Ok(print_function(func)))?;
            for comment in details.comments.iter().filter(|c| is_run_line(c.text)) {
                text.extend([comment.text.trim_end(), "\n"]);
            }
            Ok(text)
        })
        .collect();
    let bodies: Result<Vec<_>> = bodies.into_iter().collect();
    let bodies = bodies.map_err(|error| file.locate(error))?;
    Ok(header(file, keep_target) + &bodies.join("\n"))
}

fn header(file: &ClifFile, keep_target: impl Fn(usize) -> bool) -> String {
    let mut targets_seen = 0;
    let mut header = String::new();
    for number in 1..file.function_line(0) {
        let line = file.source.line(number);
        let keep = match line.split_whitespace().next() {
            Some("target") => {
                targets_seen += 1;
                keep_target(targets_seen - 1)
            }
            // The reader refuses a `set` line that comes after the last `target` line.
            Some("set") => {
                file.targets.is_empty() || (targets_seen..file.targets.len()).any(&keep_target)
            }
            _ => true,
        };
        if !keep {
            header += ";; The functions were not rewritten for: ";
        }
        header.extend([line, "\n"]);
    }
    header
}
