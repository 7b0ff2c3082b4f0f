//! Equal and constant operands of every type, which meet only once their slots are gone.

use super::text::{Demand, Text, Value};
use cranelift_codegen::ir::condcodes::{CondCode, IntCC};
use cranelift_codegen::ir::types::*;

/// Shapes that the optimiser or a backend has a rule for, in prefix notation. `?` is any binary
/// operation and `~` any unary one. A shift's amount is `k`, or `r` for the rest of the width.
const IDIOMS: [&str; 24] = [
    "? x x",
    "? x 0",
    "? x -1",
    "? c c",
    "? 0 c",
    "~ ~ x",
    "? ~ x x",
    "? x ? x y",
    "? ? x y x",
    "? ? x y ? y x",
    "? ? x c ? y c",
    "? compare x y compare x y",
    "compare x x",
    "compare ? x y x",
    "choose x y",
    "bor ishl x k ushr x r",
    "sshr ishl x k k",
    "ushr ishl x k k",
    "ishl ushr x k k",
    "band x iadd ishl 1 k -1",
    "rotl rotr x k r",
    "extend ~ x",
    "mask x",
    "divide x",
];

const INTEGERS: [Type; 5] = [I8, I16, I32, I64, I128];
const LOGIC: [&str; 3] = ["band", "bor", "bxor"];
const ARITHMETIC: [&str; 12] = [
    "iadd", "isub", "isub", "imul", "band", "bor", "bxor", "smin", "umin", "smax", "umax", "umulhi",
];
const UNARY: [&str; 9] = [
    "ineg", "ineg", "bnot", "bnot", "iabs", "popcnt", "clz", "ctz", "bswap",
];

struct Algebra<'a, 'b> {
    text: &'a mut Text<'b>,
    ty: Type,
    /// Floats are numbers, and not bits. Then none may be a NaN, whose bits are not defined.
    is_numeric: bool,
    /// `x` and `y`.
    variables: [Value; 2],
    amount: (Type, i64),
}

pub(super) fn equal_operands(text: &mut Text) -> (Value, Demand) {
    let target = text.target;
    let any = text.pick(&target.dialect.types);
    let ty = text.pick(&[any, any, any, any, any, I8, I16, I64]);
    let is_numeric = ty.is_float() && text.rng.bool();
    let variables = [0, 16].map(|offset| text.load(ty, text.buffer, offset));
    let mut algebra = Algebra {
        text,
        ty,
        is_numeric,
        variables,
        amount: (I8, 0),
    };
    if is_numeric {
        algebra.variables = [algebra.constant(1), algebra.constant(3)];
    }
    for index in 0..4 {
        let width = i64::from(ty.lane_bits());
        let amount = algebra.text.rng.i64(0..width);
        let amount = algebra
            .text
            .pick(&[amount, amount, width / 2, width, -8, -16, -24]);
        algebra.amount = (algebra.text.pick(&[I8, I32, I64, I64, I64, I128]), amount);
        let idiom = algebra.text.pick(&IDIOMS);
        let result = algebra.term(&mut idiom.split(' '));
        algebra
            .text
            .store(result, algebra.text.buffer, 32 + 16 * index);
        if algebra.text.rng.u8(..3) == 0 {
            algebra.variables[algebra.text.rng.usize(..2)] = result;
        }
    }
    (text.input, Demand::Nothing)
}

impl Algebra<'_, '_> {
    fn term<'a>(&mut self, words: &mut impl Iterator<Item = &'a str>) -> Value {
        let (ty, word) = (self.ty, words.next().expect("idioms are whole"));
        let value = match word {
            "x" => self.variables[0],
            "y" => self.variables[1],
            "c" => {
                let number = self.text.rng.i64(..);
                let number = self.text.pick(&[1, 2, -1, 8, number]);
                self.constant(number)
            }
            "0" | "1" | "-1" => self.constant(word.parse().expect("a number")),
            "k" | "r" => self.amount(word == "r"),
            "~" | "extend" | "mask" | "divide" => {
                let x = self.term(words);
                self.unary(word, x).unwrap_or(x)
            }
            _ => {
                let (x, y) = (self.term(words), self.term(words));
                let opcode = match word {
                    "?" if self.is_numeric => self.text.pick(&["fmin", "fmax", "fcopysign"]),
                    "?" if ty.lane_type().is_float() => self.text.pick(&LOGIC),
                    "?" => self.text.pick(&ARITHMETIC),
                    _ => word,
                };
                self.binary(opcode, x, y).unwrap_or(x)
            }
        };
        self.text.disguise(value)
    }

    fn unary(&mut self, word: &str, x: Value) -> Option<Value> {
        let ty = self.ty;
        let narrow = self.text.pick(&INTEGERS);
        match word {
            "~" if self.is_numeric => {
                let opcode = self.text.pick(&["fneg", "fabs"]);
                self.apply(ty, opcode, &[x])
            }
            "~" => {
                let opcode = self.text.pick(&UNARY);
                self.apply(ty, opcode, &[x])
            }
            _ if !ty.is_int() => None,
            "divide" => {
                let divisor = self.text.pick(&[1, 2, 3, 7, 64, -2, -7]);
                let divisor = self.constant(divisor);
                let operands = [x, self.text.disguise(divisor)];
                let opcode = self.text.pick(&["udiv", "sdiv", "urem", "srem"]);
                self.apply(ty, opcode, &operands)
            }
            _ if narrow.bits() >= ty.bits() => None,
            _ => {
                let (first, second) = match word {
                    "mask" => ("bmask", "sextend"),
                    _ => ("ireduce", self.text.pick(&["uextend", "sextend"])),
                };
                let part = self.apply(narrow, &format!("{first}.{narrow}"), &[x])?;
                let part = self.text.disguise(part);
                self.apply(ty, &format!("{second}.{ty}"), &[part])
            }
        }
    }

    fn binary(&mut self, opcode: &str, x: Value, y: Value) -> Option<Value> {
        let ty = self.ty;
        if !matches!(opcode, "compare" | "choose") {
            return (!self.is_numeric || opcode.starts_with('f'))
                .then(|| self.apply(ty, opcode, &[x, y]))?;
        }
        let cond = self.text.pick(IntCC::all());
        let cond = self.text.pick(&[cond, cond.complement()]);
        let truth = self.apply(ty.as_truthy(), &format!("icmp {cond}"), &[x, y])?;
        let truth = self.text.disguise(truth);
        match (opcode, ty.is_vector()) {
            ("compare", true) => Some(truth),
            ("compare", false) => self.apply(ty, &format!("bmask.{ty}"), &[truth]),
            (_, true) => self.apply(ty, "bitselect", &[truth, x, y]),
            (_, false) => self.apply(ty, "select", &[truth, x, y]),
        }
    }

    /// The result of the operation, if the target has it.
    fn apply(&mut self, result: Type, operation: &str, operands: &[Value]) -> Option<Value> {
        let types: Vec<Type> = operands.iter().map(|operand| operand.ty).collect();
        let names: Vec<String> = operands.iter().map(Value::to_string).collect();
        let target = self.text.target;
        (target
            .dialect
            .has_operation(&*target.stock, operation, &types))
        .then(|| {
            self.text
                .def(result, format_args!("{operation} {}", names.join(", ")))
        })
    }

    fn amount(&mut self, is_rest: bool) -> Value {
        let (ty, amount) = self.amount;
        let amount = if is_rest {
            i64::from(self.ty.lane_bits()) - amount
        } else {
            amount
        };
        if ty != I128 {
            return self.text.int(ty, amount);
        }
        match self.text.rng.bool() {
            true => self.text.load(I128, self.text.buffer, 0),
            false => self.scalar(I128, amount),
        }
    }

    fn constant(&mut self, number: i64) -> Value {
        let ty = self.ty;
        if !self.text.target.dialect.types.contains(&ty.lane_type()) {
            return self.variables[0];
        }
        let lane = self.scalar(ty.lane_type(), number);
        if !ty.is_vector() {
            return lane;
        }
        let splat = self
            .text
            .rng
            .bool()
            .then(|| self.apply(ty, &format!("splat.{ty}"), &[lane]));
        splat.flatten().unwrap_or_else(|| {
            let slot = self.text.slot(16, 16);
            (0..ty.lane_count())
                .for_each(|index| self.text.store(lane, slot, index * lane.ty.bytes()));
            self.text.load(ty, slot, 0)
        })
    }

    fn scalar(&mut self, ty: Type, number: i64) -> Value {
        if ty.is_float() {
            let sign = if number < 0 { "-" } else { "" };
            let digits = if number == 0 {
                "0.0".to_owned()
            } else {
                format!("0x1.0p{}", number & 7)
            };
            return self.text.def(ty, format_args!("{ty}const {sign}{digits}"));
        }
        if ty != I128 {
            return self.text.int(ty, number);
        }
        let low = self.text.int(I64, number);
        self.text.def(I128, format_args!("sextend.i128 {low}"))
    }
}
