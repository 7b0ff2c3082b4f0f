//! Today's spelling of what older Cranelift accepted.

use super::words::words;
use cranelift_codegen::ir::Opcode;

/// Advice for a line that does not parse, if it has a word that Cranelift has dropped.
pub(super) fn advice(line: &str) -> Option<String> {
    words(line).find_map(|word| {
        let today = replacement(word)?;
        Some(format!("`{word}` is from an older Cranelift; use {today}"))
    })
}

fn replacement(word: &str) -> Option<String> {
    let today = match word {
        "stack_load" => "`stack_addr` and then `load`",
        "stack_store" => "`stack_addr` and then `store`",
        "dynamic_stack_load" => "`dynamic_stack_addr` and then `load`",
        "dynamic_stack_store" => "`dynamic_stack_addr` and then `store`",
        "global_value" => "`symbol_value` for a symbol, and otherwise `load` and `iadd`",
        "heap_addr" | "table_addr" => "a bounds check and `iadd`",
        "irsub_imm" => "`iconst` and then `isub`",
        "band_not" => "`bnot` and then `band`",
        "bor_not" => "`bnot` and then `bor`",
        "bxor_not" => "`bnot` and then `bxor`",
        "brz" | "brnz" => "`brif`, which names both destinations",
        "br_icmp" => "`icmp` and then `brif`",
        "fallthrough" => "`jump`",
        "bconst" => "`iconst.i8`",
        "bint" => "`uextend`",
        "raw_bitcast" => "`bitcast`",
        "vselect" => "`bitselect`",
        "b1" | "b8" | "b16" | "b32" | "b64" | "b128" => "`i8` for a truth value",
        "r32" | "r64" => "`i32` or `i64` for a reference",
        _ => {
            let opcode: Opcode = word.strip_suffix("_imm")?.parse().ok()?;
            return Some(format!("`iconst` and then `{opcode}`"));
        }
    };
    Some(today.to_owned())
}
