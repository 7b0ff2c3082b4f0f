//! What surrounds a generated program: its outside memory, and helper functions that the pass
//! knows by their summaries at most.

use crate::dialect::Dialect;
use cranelift_codegen::ir::{ExternalName, FuncRef, Function, TrapCode, UserFuncName};
use cranelift_reader::parse_functions;
use cranelift_sroa::{Callee, Callees, PointerUse, Summary};
use std::ops::Range;

/// The layout of the outside memory, whose address every function takes as its first parameter.
pub(crate) mod outside {
    /// A hash of the calls so far, in their order.
    pub const LOG: u32 = 0;
    /// The pointer that `%keep` was last given.
    pub const KEPT: u32 = 8;
    /// Room for values that a program shows by storing them.
    pub const SHOWN: u32 = 16;
    /// The size of each area that follows, and the most that a shape takes.
    pub const AREA: u32 = 256;
    /// One area for each shape.
    pub const OBJECTS: u32 = AREA;
    pub const SHAPES: u32 = 4;
    /// An area that nobody writes. Its objects lie at the very end, where a widened load faults.
    pub const CONSTANT: u32 = OBJECTS + SHAPES * AREA;
    pub const SIZE: u32 = CONSTANT + AREA;

    pub const PATTERN: u32 = 0x9e37_79b9;

    /// The byte at `offset` when a run starts.
    pub fn initial(offset: u32) -> u8 {
        if offset < SHOWN {
            0
        } else {
            (offset.wrapping_mul(PATTERN) >> 24) as u8
        }
    }
}

/// Throws its argument, and is the one helper that the model does not execute.
pub(crate) const THROW: &str = "throw";

/// The tag of every exception.
pub(crate) const TAG: u32 = 1;

/// The code of the traps that programs are meant to reach. The model removes any other that fires.
pub(crate) const DELIBERATE_TRAP: TrapCode = TrapCode::unwrap_user(201);

/// The bytes that `%by_value` takes.
pub(crate) const BY_VALUE_SIZE: u32 = 16;

/// A helper is `fn(memory, v1: pointer, v2: pointer, v3: i64) -> i64`. It logs the call, then
/// runs its body.
struct Definition {
    name: &'static str,
    body: &'static str,
    uses: [PointerUse; 2],
}

const fn borrows(reads: Range<i64>, writes: Range<i64>) -> PointerUse {
    PointerUse::Borrowed { reads, writes }
}

const NONE: Range<i64> = PointerUse::NONE;
const UNUSED: PointerUse = borrows(NONE, NONE);

const DEFINITIONS: [Definition; 11] = [
    Definition {
        name: "idle",
        body: "return v3",
        uses: [UNUSED, UNUSED],
    },
    Definition {
        name: "peek",
        body: "v10 = uload32 v1
               return v10",
        uses: [borrows(0..4, NONE), UNUSED],
    },
    Definition {
        name: "poke_if_odd",
        body: "v10 = iconst.i64 1
               v11 = band v3, v10
               brif v11, block1, block2
           block1:
               istore32 v3, v1
               jump block2
           block2:
               return v3",
        uses: [borrows(NONE, 0..4), UNUSED],
    },
    Definition {
        name: "swap_previous",
        body: "v10 = uload16.i64 v1-2
               istore16 v3, v1-2
               return v10",
        uses: [borrows(-2..0, -2..0), UNUSED],
    },
    Definition {
        name: "poke_somewhere",
        body: "v10 = iconst.i64 7
               v11 = band v3, v10
               v12 = ireduce.i8 v11
               v13 = uextend.PTR v12
               v14 = iadd v1, v13
               istore8 v3, v14
               v15 = uload8.i64 v2
               return v15",
        uses: [
            borrows(NONE, PointerUse::ANY),
            borrows(PointerUse::ANY, NONE),
        ],
    },
    Definition {
        name: "exchange",
        body: "v10 = load.i64 v1
               v11 = load.i64 v2
               store v11, v1
               store v10, v2
               return v3",
        uses: [borrows(0..8, 0..8), borrows(0..8, 0..8)],
    },
    Definition {
        name: "follow",
        body: "v10 = load.PTR v1
               v11 = uload8.i64 v10
               istore8 v3, v10
               return v11",
        uses: [borrows(0..8, NONE), UNUSED],
    },
    Definition {
        name: "keep",
        body: "store v1, v0+8
               return v3",
        uses: [PointerUse::Captured, UNUSED],
    },
    Definition {
        name: "use_kept",
        body: "v10 = load.PTR v0+8
               brif v10, block1, block2(v3)
           block1:
               v11 = uload8.i64 v10
               istore8 v3, v10
               jump block2(v11)
           block2(v12: i64):
               return v12",
        uses: [UNUSED, UNUSED],
    },
    Definition {
        name: "by_value",
        body: "v10 = uload8.i64 v1
               v11 = uload8.i64 v1+8
               istore32 v3, v1
               v12 = iadd v10, v11
               return v12",
        uses: [borrows(0..BY_VALUE_SIZE as i64, NONE), UNUSED],
    },
    Definition {
        name: "poke_and_throw_if_odd",
        body: "istore8 v3, v1
               v10 = iconst.i64 1
               v11 = band v3, v10
               brif v11, block1, block2
           block1:
               call fn0(v3)
               jump block2
           block2:
               return v3",
        uses: [borrows(NONE, 0..1), UNUSED],
    },
];

/// The model has made sure that a handler exists, so the walk needs no outermost frame.
const THROW_TEXT: &str = "
function %throw(i64) tail {
    fn0 = %__cranelift_throw(PTR, PTR, PTR, i32, i64, i64) system_v
block0(v0: i64):
    v1 = iconst.PTR -16
    v2 = get_frame_pointer.PTR
    v3 = load.PTR v2
    v4 = get_return_address.PTR
    v5 = iconst.i32 1
    call fn0(v1, v3, v4, v5, v0, v0)
    return
}";

impl Definition {
    fn text(&self, number: usize) -> String {
        let Self { name, body, .. } = self;
        let purpose = if *name == "by_value" {
            format!("sarg({BY_VALUE_SIZE})")
        } else {
            String::new()
        };
        let (call_conv, import) = match body.contains("fn0") {
            true => ("tail", "fn0 = colocated %throw(i64) tail"),
            false => ("system_v", ""),
        };
        format!(
            "function %{name}(PTR, PTR {purpose}, PTR, i64) -> i64 {call_conv} {{
                 {import}
             block0(v0: PTR, v1: PTR, v2: PTR, v3: i64):
                 v4 = load.i64 v0
                 v5 = iconst.i64 {factor}
                 v6 = iadd v4, v3
                 v7 = imul v6, v5
                 v8 = iadd v7, v5
                 store v8, v0
                 {body}
             }}",
            factor = 2 * number + 33,
        )
    }
}

/// The helpers for one target. As [`Callees`], it gives their summaries.
pub(crate) struct Runtime {
    /// [`THROW`] is last, after the helper that calls it.
    helpers: Vec<Function>,
    summaries: Vec<Summary>,
}

impl Runtime {
    pub fn new(dialect: &Dialect) -> Self {
        let texts = DEFINITIONS
            .iter()
            .enumerate()
            .map(|(number, helper)| helper.text(number));
        let text = texts.collect::<String>() + THROW_TEXT;
        let text = text.replace("PTR", &dialect.pointer.to_string());
        let summaries = DEFINITIONS.map(
            |Definition {
                 uses: [first, second],
                 ..
             }| Summary {
                params: vec![PointerUse::Captured, first, second],
            },
        );
        Self {
            helpers: parse_functions(&text).expect("the helpers parse"),
            summaries: summaries.into(),
        }
    }

    pub fn helpers(&self) -> &[Function] {
        &self.helpers
    }

    pub fn helper(&self, name: &[u8]) -> Option<&Function> {
        self.helpers
            .iter()
            .find(|helper| defined_name(helper) == name)
    }

    /// `functions`, followed by the helpers that they refer to.
    pub fn link(&self, mut functions: Vec<Function>) -> Vec<Function> {
        for helper in &self.helpers {
            let mut imports = functions
                .iter()
                .flat_map(|func| func.dfg.ext_funcs.values());
            if imports.any(|import| imported_name(&import.name) == defined_name(helper)) {
                functions.push(helper.clone());
            }
        }
        functions
    }
}

impl Callees for Runtime {
    fn describe(&self, func: &Function, callee: FuncRef) -> Callee<'_> {
        let name = imported_name(&func.dfg.ext_funcs[callee].name);
        let index = self
            .helpers
            .iter()
            .position(|helper| defined_name(helper) == name);
        Callee {
            summary: index.and_then(|index| self.summaries.get(index)),
            ..Callee::default()
        }
    }
}

/// The `%name` of a function, or nothing.
pub(crate) fn defined_name(func: &Function) -> &[u8] {
    match &func.name {
        UserFuncName::Testcase(name) => name.raw(),
        UserFuncName::User(_) => b"",
    }
}

/// The `%name` of a callee, or nothing.
pub(crate) fn imported_name(name: &ExternalName) -> &[u8] {
    match name {
        ExternalName::TestCase(name) => name.raw(),
        _ => b"",
    }
}
