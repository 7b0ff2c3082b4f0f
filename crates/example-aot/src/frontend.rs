//! What a frontend would know of `program.c`.

use anyhow::Result;
use cranelift_codegen::ir::{AbiParam, Function, Signature, SourceLoc, Type, types};
use cranelift_codegen::isa::CallConv;

pub const SOURCE: &str = "program.c";

/// The fields of `struct point`, each of 8 bytes.
pub const FIELDS: [&str; 2] = ["x", "y"];

pub struct Item {
    pub name: &'static str,
    /// The unit that defines it, and whether others can call it.
    pub unit: Option<&'static str>,
    pub is_public: bool,
    params: &'static [Type],
    result: Type,
    pub first_line: u32,
    /// The name of the `struct point` in each of its slots.
    pub points: &'static [&'static str],
}

/// Each unit declares all of these in order, so an index is a `FuncId`.
pub const FUNCTIONS: [Item; 4] = [
    Item {
        name: "leaf",
        unit: Some("leaf"),
        is_public: true,
        params: &[types::I64; 2],
        result: types::I64,
        first_line: 6,
        points: &[],
    },
    Item {
        name: "middle",
        unit: Some("main"),
        is_public: false,
        params: &[types::I64],
        result: types::I64,
        first_line: 12,
        points: &["p"],
    },
    Item {
        name: "main",
        unit: Some("main"),
        is_public: true,
        params: &[types::I32],
        result: types::I32,
        first_line: 19,
        points: &[],
    },
    Item {
        name: "putchar",
        unit: None,
        is_public: true,
        params: &[types::I32],
        result: types::I32,
        first_line: 2,
        points: &[],
    },
];

impl Item {
    pub fn signature(&self, call_conv: CallConv) -> Signature {
        Signature {
            params: self.params.iter().copied().map(AbiParam::new).collect(),
            returns: vec![AbiParam::new(self.result)],
            call_conv,
        }
    }

    pub fn line(&self, srcloc: SourceLoc) -> u64 {
        u64::from(
            self.first_line
                + if srcloc.is_default() {
                    0
                } else {
                    srcloc.bits()
                },
        )
    }
}

/// The body of the function at `index`, if the program has one.
pub fn translate(index: usize, call_conv: CallConv) -> Result<Option<Function>> {
    let all = cranelift_reader::parse_functions(include_str!("../program.clif"))?;
    Ok(all.into_iter().nth(index).map(|mut func| {
        func.signature.call_conv = call_conv;
        for signature in func.dfg.signatures.values_mut() {
            signature.call_conv = call_conv;
        }
        func
    }))
}
