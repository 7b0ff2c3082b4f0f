//! Writes the text of a program.

use crate::target::Target;
use cranelift_codegen::ir::{Type, types};
use cranelift_sroa::cranelift_line;
use fastrand::Rng;
use std::fmt::{self, Display, Write};

/// The bytes that `%body` is given.
pub(super) const BUFFER: u32 = 640;

/// What must hold of a program besides its results.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Demand {
    Nothing,
    /// `%body` makes the accesses that somebody may watch as it does on stock Cranelift.
    SameTraffic,
    /// A run of `%body` makes just the accesses to its buffer that it does on stock Cranelift.
    SameAccesses,
    /// `%body` has no slot left.
    Promoted,
    /// It names symbols that nobody defines, which are not its functions. It cannot run.
    SameSymbols,
}

#[derive(Clone, Copy)]
pub(super) struct Value {
    number: u32,
    pub ty: Type,
}

impl Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "v{}", self.number)
    }
}

/// The function `%body(buffer, i64) -> i64`, and those that it calls.
pub(super) struct Text<'a> {
    pub rng: Rng,
    pub target: &'a Target,
    pub pointer: Type,
    pub buffer: Value,
    pub input: Value,
    /// Whole functions.
    pub callees: String,
    declarations: String,
    lines: String,
    /// The next number of an entity of any kind.
    next: u32,
}

impl<'a> Text<'a> {
    pub fn new(rng: Rng, target: &'a Target) -> Self {
        let pointer = target.dialect.pointer;
        Self {
            rng,
            target,
            pointer,
            buffer: Value {
                number: 0,
                ty: pointer,
            },
            input: Value {
                number: 1,
                ty: types::I64,
            },
            callees: String::new(),
            declarations: String::new(),
            lines: String::new(),
            next: 2,
        }
    }

    pub fn pick<T: Copy>(&mut self, items: &[T]) -> T {
        items[self.rng.usize(..items.len())]
    }

    pub fn line(&mut self, line: impl Display) {
        writeln!(self.lines, "    {line}").expect("strings grow");
    }

    /// The result of `instruction`.
    pub fn def(&mut self, ty: Type, instruction: impl Display) -> Value {
        let value = Value {
            number: self.number(),
            ty,
        };
        self.line(format_args!("{value} = {instruction}"));
        value
    }

    pub fn int(&mut self, ty: Type, number: impl Into<i64>) -> Value {
        let spare = 64 - ty.bits();
        self.def(
            ty,
            format_args!("iconst.{ty} {}", number.into() << spare >> spare),
        )
    }

    /// The name of a block that is yet to start.
    pub fn block(&mut self) -> String {
        format!("block{}", self.number())
    }

    pub fn start(&mut self, block: &str) {
        writeln!(self.lines, "\n{block}:").expect("strings grow");
    }

    /// Declares the entity that is `prefix` and a number, and gives that name.
    pub fn declare(&mut self, prefix: &str, definition: impl Display) -> String {
        let declared = |line: &&str| line.trim_start().starts_with(prefix);
        let name = format!(
            "{prefix}{}",
            self.declarations.lines().filter(declared).count()
        );
        writeln!(self.declarations, "    {name} = {definition}").expect("strings grow");
        name
    }

    /// What [`Text::declare`] was given for `name`.
    pub fn declaration(&self, name: &str) -> &str {
        let mut lines = self.declarations.lines();
        let found =
            lines.find_map(|line| line.trim_start().strip_prefix(name)?.strip_prefix(" = "));
        found.expect("it is declared")
    }

    /// Defines a small function, and gives its reference.
    pub fn callee(&mut self, params: &[Type], result: Type, body: &str) -> String {
        let name = format!("%callee{}", self.number());
        let types: Vec<_> = params.iter().map(Type::to_string).collect();
        let values: Vec<_> = (params.iter().enumerate())
            .map(|(index, ty)| format!("v{index}: {ty}"))
            .collect();
        let signature = format!("{name}({}) -> {result}", types.join(", "));
        self.callees += &format!(
            "\nfunction {signature} {{\nblock0({}):\n    {body}\n}}\n",
            values.join(", ")
        );
        self.declare("fn", format_args!("colocated {signature}"))
    }

    /// The address of a new slot.
    pub fn slot(&mut self, size: u32, align: u32) -> Value {
        let slot = self.declare("ss", format_args!("explicit_slot {size}, align = {align}"));
        let pointer = self.pointer;
        self.def(pointer, format_args!("stack_addr.{pointer} {slot}"))
    }

    pub fn load(&mut self, ty: Type, address: Value, offset: u32) -> Value {
        self.def(ty, format_args!("load.{ty} notrap {address}+{offset}"))
    }

    pub fn store(&mut self, value: Value, address: Value, offset: u32) {
        self.line(format_args!("store notrap {value}, {address}+{offset}"));
    }

    pub fn offset(&mut self, address: Value, offset: u32) -> Value {
        let offset = self.int(self.pointer, offset);
        self.def(self.pointer, format_args!("iadd {address}, {offset}"))
    }

    /// The bits of the input under `mask`, as wide as a pointer.
    pub fn index(&mut self, mask: i64) -> Value {
        let (pointer, mut index) = (self.pointer, self.input);
        if pointer != index.ty {
            index = self.def(pointer, format_args!("ireduce.{pointer} {index}"));
        }
        let mask = self.int(pointer, mask);
        self.def(pointer, format_args!("band {index}, {mask}"))
    }

    pub fn copy(&mut self, to: Value, from: Value, len: u32) {
        let pointer = self.pointer;
        let memcpy = self.declare(
            "fn",
            format_args!("%Memcpy({pointer}, {pointer}, {pointer}) -> {pointer}"),
        );
        let len = self.int(pointer, len);
        self.def(pointer, format_args!("call {memcpy}({to}, {from}, {len})"));
    }

    /// `value`, after a trip that Cranelift does not follow and the passes do.
    pub fn disguise(&mut self, value: Value) -> Value {
        let slot = self.slot(32, 16);
        self.store(value, slot, 0);
        self.store(self.input, slot, 16);
        self.load(value.ty, slot, 0)
    }

    /// Something that is a fence to Cranelift, and that the passes remove.
    pub fn spacer(&mut self) {
        // From 0.139 on, a store is no fence to accesses that have a region.
        match self.rng.u8(..if cranelift_line() < 139 { 4 } else { 2 }) {
            0 => {
                let callee = self.callee(&[types::I64], types::I64, "return v0");
                let input = self.input;
                self.def(types::I64, format_args!("call {callee}({input})"));
            }
            1 => {
                let [to, from] = [self.slot(8, 8), self.slot(8, 8)];
                self.copy(to, from, 8);
            }
            _ => {
                let slot = self.slot(8, 8);
                self.store(self.input, slot, 0);
            }
        }
    }

    /// `hash`, changed by an integer of at most 64 bits.
    pub fn mix(&mut self, hash: Value, mut value: Value) -> Value {
        if value.ty != types::I64 {
            value = self.def(types::I64, format_args!("uextend.i64 {value}"));
        }
        let factor = self.int(types::I64, 0x0100_0193);
        let product = self.def(types::I64, format_args!("imul {hash}, {factor}"));
        self.def(types::I64, format_args!("iadd {product}, {value}"))
    }

    /// The whole file. `%main` fills the buffer, calls `%body`, and adds the buffer to its result.
    pub fn finish(mut self, result: Value) -> String {
        self.line(format_args!("return {result}"));
        let Self {
            pointer,
            declarations,
            lines,
            callees,
            mut rng,
            ..
        } = self;
        let inputs = [0, 1, rng.i64(..), rng.i64(..)];
        let prints = inputs
            .map(|input| format!("; print: %main({input})\n"))
            .concat();
        format!(
            "function %body({pointer}, i64) -> i64 {{
{declarations}
block0(v0: {pointer}, v1: i64):
{lines}}}
{callees}
function %main(i64) -> i64 {{
    ss0 = explicit_slot {BUFFER}, align = 16, key = 1
    fn0 = colocated %body({pointer}, i64) -> i64

block0(v0: i64):
    v1 = stack_addr.{pointer} ss0
    v2 = iconst.{pointer} 8
    v3 = iconst.{pointer} {BUFFER}
    v4 = iadd v1, v3
    v5 = iconst.i64 0x2545_f491_4f6c_dd1d
    jump block1(v1, v0)

block1(v6: {pointer}, v7: i64):
    store notrap v7, v6
    v8 = imul v7, v5
    v9 = iadd v6, v2
    v10 = icmp ne v9, v4
    brif v10, block1(v9, v8), block2

block2:
    v11 = call fn0(v1, v0)
    jump block3(v1, v11)

block3(v12: {pointer}, v13: i64):
    v14 = load.i64 notrap v12
    v15 = imul v13, v5
    v16 = iadd v15, v14
    v17 = iadd v12, v2
    v18 = icmp ne v17, v4
    brif v18, block3(v17, v16), block4

block4:
    return v16
}}
{prints}"
        )
    }

    fn number(&mut self) -> u32 {
        self.next += 1;
        self.next - 1
    }
}
