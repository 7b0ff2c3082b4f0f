//! Today's spelling of what older Cranelift accepted.

use super::words::{split_comment, words};
use cranelift_codegen::ir::Opcode;
use cranelift_codegen::ir::condcodes::IntCC;
use rustc_hash::FxHashSet;
use std::iter;

/// How many further kinds of old form one error lists.
const MOST_LISTED: usize = 20;

/// Advice for a line that does not parse, if it has a form that Cranelift has dropped. An old file
/// has many, so the first of each kind in the `later` lines is listed too.
pub(super) fn advice<'a>(
    line: &'a str,
    later: impl Iterator<Item = (usize, &'a str)>,
) -> Option<String> {
    let explain = |(old, today): (&str, String)| {
        let verb = if today.starts_with("remove") {
            ""
        } else {
            "use "
        };
        format!("`{old}` is from an older Cranelift; {verb}{today}")
    };
    let stem = |old: &'a str| old.trim_end_matches(|c: char| c.is_ascii_digit());
    let first = old_form(line)?;
    let mut seen = FxHashSet::from_iter([stem(first.0)]);
    let later = later.filter_map(|(number, line)| Some((number, old_form(line)?)));
    let later = later
        .filter(|(_, (old, _))| seen.insert(stem(old)))
        .take(MOST_LISTED);
    let later = later.map(|(number, form)| format!("\n  line {number}: {}", explain(form)));
    Some(iter::once(explain(first)).chain(later).collect())
}

/// The old form, and what takes its place.
fn old_form(line: &str) -> Option<(&str, String)> {
    let words = Vec::from_iter(words(line));
    // A global value may still be an `iadd_imm`.
    let is_global = is_numbered(words.first()?, "gv");
    let mut candidates = words
        .iter()
        .filter(|&&word| !(is_global && word == "iadd_imm"));
    match words[0] {
        "test" | "feature" => None,
        "set" | "target" | "isa" => {
            candidates.find_map(|&word| Some((word, setting(word)?.into())))
        }
        _ => (candidates.find_map(|&word| Some((word, replacement(word)?))))
            .or_else(|| operand(&words))
            .or_else(|| shape(&words, split_comment(line).0)),
    }
}

/// A word of a `set` or `target` line.
fn setting(word: &str) -> Option<&'static str> {
    Some(match word {
        "isa" => "`target`",
        "best" => "`opt_level=speed_and_size`",
        "fastest" => "`opt_level=none`",
        "arm64" => "`aarch64`",
        "riscv" => "`riscv64`",
        "probestack_func_adjusts_sp" => "`probestack_strategy`",
        "regalloc" => "`regalloc_algorithm`",
        "enable_simd"
        | "enable_float"
        | "enable_atomics"
        | "enable_jump_tables"
        | "jump_tables_enabled"
        | "enable_safepoints"
        | "use_egraphs"
        | "has_sse2"
        | "enable_avx" => "remove it: what it turned on is always there",
        "avoid_div_traps"
        | "use_pinned_reg_as_heap_base"
        | "emit_all_ones_funcaddrs"
        | "allones_funcaddrs"
        | "baldrdash_prologue_words"
        | "enable_pcc"
        | "is_64bit"
        | "is_compressed"
        | "legacy"
        | "machinst"
        | "use_new_backend" => "remove it: nothing has taken its place",
        _ => return None,
    })
}

/// Words that are old only among the operands of certain instructions.
fn operand<'a>(words: &[&'a str]) -> Option<(&'a str, String)> {
    let is_access = |word: &&str| {
        word.contains("load") || word.contains("store") || word.starts_with("atomic_")
    };
    let accesses_memory = words.iter().any(is_access);
    let may_trap = accesses_memory || words.iter().any(|word| word.contains("trap"));
    words.iter().find_map(|&word| {
        let today = match word {
            "heap" | "table" | "vmctx" if accesses_memory => format!(
                "an alias region: declare `region0 = 0 \"{word}\"`, and write `region0` as the flag"
            ),
            "checked" if accesses_memory => "remove it: proof-carrying code is gone".into(),
            "user0"
            | "unreachable"
            | "interrupt"
            | "table_oob"
            | "icall_null"
            | "bad_sig"
            | "heap_misaligned"
            | "null_reference"
            | "null_i31_ref"
            | "array_oob"
            | "alloc_too_large"
            | "cast_failure"
            | "always_trap_adapter"
            | "oob"
                if may_trap =>
            {
                "a trap code of your own, `user1` to `user250`".into()
            }
            _ => return None,
        };
        Some((word, today))
    })
}

/// Instructions and declarations that have kept their names, and changed their operands.
fn shape<'a>(words: &[&'a str], code: &str) -> Option<(&'a str, String)> {
    let has = |word| words.contains(&word);
    let (old, today) = if has("function") && has("cold") {
        ("cold", "`fast` or `system_v` as the calling convention")
    } else if has("brif") && words.get(1)?.parse::<IntCC>().is_ok() {
        (
            "brif COND FLAGS",
            "`icmp` and then `brif v0, block1, block2`",
        )
    } else if is_numbered(words[0], "fn") && has("function") {
        ("= function", "the name alone: `fn0 = %name(i64)`")
    } else if has("offset") && has("explicit_slot") {
        ("offset", "remove it: Cranelift places each slot")
    } else if code.contains(" ! ") {
        ("!", "remove the fact: proof-carrying code is gone")
    } else if code.trim_start().starts_with('[') || code.contains("[%") {
        ("[...]", "remove the encodings and locations in brackets")
    } else {
        return None;
    };
    Some((old, today.into()))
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
        "jump_table" => JUMP_TABLE,
        "ifcmp" | "ifcmp_imm" | "trueif" | "iflags" => "`icmp`, which gives an `i8`",
        "ffcmp" | "trueff" | "fflags" | "brff" => "`fcmp`, which gives an `i8`",
        "selectif" => "`icmp` and then `select`",
        "selectif_spectre_guard" => "`icmp` and then `select_spectre_guard`",
        "trapif" | "trapff" => "a comparison and then `trapnz`",
        "resumable_trap" => "`trap`",
        "resumable_trapnz" => "`trapnz`",
        "fallthrough_return" => "`return`",
        "iadd_cout" | "iadd_ifcout" => "`uadd_overflow` or `sadd_overflow`",
        "isub_bout" | "isub_ifbout" => "`usub_overflow` or `ssub_overflow`",
        "iadd_cin" | "iadd_carry" => "`uadd_overflow_cin`",
        "isub_bin" | "isub_borrow" => "`usub_overflow_bin`",
        "breduce" => "`ireduce`",
        "bextend" => "`sextend`",
        "copy" | "spill" | "fill" => "an alias, such as `v1 -> v0`",
        "null" => "`iconst.i64 0`",
        "is_null" | "is_invalid" => "`iconst` and then `icmp eq`",
        "load_complex" => "`iadd` and then `load`",
        "store_complex" => "`iadd` and then `store`",
        "heap_load" | "heap_store" => "a bounds check, `iadd`, and `load` or `store`",
        "const_addr" => "`symbol_value` for data of the module",
        "fcvt_low_from_sint" => "`swiden_low` and then `fcvt_from_sint`",
        "widening_pairwise_dot_product_s" => {
            "`swiden_low`, `swiden_high`, `imul` and `iadd_pairwise`"
        }
        "imin" => "`smin`",
        "imax" => "`smax`",
        "fmin_pseudo" | "fmax_pseudo" => "`fcmp` and then `bitselect`",
        "spill_slot" | "incoming_arg" | "outgoing_arg" | "emergency_slot" | "sret_slot" => {
            "`explicit_slot`, or remove the slot: Cranelift makes these itself"
        }
        "wasmtime_system_v" | "baldrdash_system_v" | "baldrdash_2020" | "native" => "`system_v`",
        "wasmtime_fastcall" | "baldrdash_windows" => "`windows_fastcall`",
        "wasmtime_apple_aarch64" => "`apple_aarch64`",
        _ if is_numbered(word, "jt") => JUMP_TABLE,
        _ if is_numbered(word, "ebb") => {
            let block = word.replace("ebb", "block");
            return Some(format!("`{block}`, and end each block at its first branch"));
        }
        _ if is_numbered(word, "heap") || is_numbered(word, "table") => {
            "a base and a bound that you `load`, with a bounds check before each access"
        }
        _ if is_numbered(word, "mt") => "remove it: proof-carrying code is gone",
        _ if word
            .split_once('x')
            .is_some_and(|(lane, lanes)| is_numbered(lane, "b") && is_numbered(lanes, "")) =>
        {
            "a vector of integers for a mask"
        }
        _ => {
            let opcode: Opcode = word.strip_suffix("_imm")?.parse().ok()?;
            return Some(format!("`iconst` and then `{opcode}`"));
        }
    };
    Some(today.to_owned())
}

const JUMP_TABLE: &str = "the table in the instruction: `br_table v0, block9, [block1, block2]`";

fn is_numbered(word: &str, prefix: &str) -> bool {
    (word.strip_prefix(prefix)).is_some_and(|number| number.parse::<u32>().is_ok())
}
