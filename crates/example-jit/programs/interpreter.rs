//! An interpreter loop over tagged values, with an accumulator and a few registers.

#[derive(Clone, Copy)]
enum Value {
    Nil,
    Bool(bool),
    Int(i64),
    Float(f64),
}

#[derive(Clone, Copy)]
enum Op {
    Constant(Value),
    Load(usize),
    Store(usize),
    Add(usize),
    Multiply(usize),
    Less(usize),
    JumpIf(usize),
    Return,
}

#[derive(Clone, Copy)]
struct State {
    next: usize,
    accumulator: Value,
}

fn to_float(value: Value) -> f64 {
    match value {
        Value::Int(int) => int as f64,
        Value::Float(float) => float,
        _ => 0.0,
    }
}

fn add(left: Value, right: Value) -> Value {
    match left {
        Value::Int(a) => match right {
            Value::Int(b) => Value::Int(a + b),
            _ => Value::Float(a as f64 + to_float(right)),
        },
        Value::Float(a) => Value::Float(a + to_float(right)),
        _ => Value::Nil,
    }
}

fn execute(code: &[Op; 18], registers: &mut [Value; 5]) -> Value {
    let mut state = State {
        next: 0,
        accumulator: Value::Nil,
    };
    loop {
        let op = code[state.next];
        state.next += 1;
        match op {
            Op::Constant(value) => state.accumulator = value,
            Op::Load(register) => state.accumulator = registers[register],
            Op::Store(register) => registers[register] = state.accumulator,
            Op::Add(register) => state.accumulator = add(state.accumulator, registers[register]),
            Op::Multiply(register) => {
                let product = to_float(state.accumulator) * to_float(registers[register]);
                state.accumulator = Value::Float(product);
            }
            Op::Less(register) => {
                let operands = (state.accumulator, registers[register]);
                state.accumulator = match operands.0 {
                    Value::Int(a) => match operands.1 {
                        Value::Int(b) => Value::Bool(a < b),
                        _ => Value::Nil,
                    },
                    _ => Value::Nil,
                };
            }
            Op::JumpIf(target) => {
                let taken = match state.accumulator {
                    Value::Bool(truth) => truth,
                    Value::Nil => false,
                    _ => true,
                };
                if taken {
                    state.next = target;
                }
            }
            Op::Return => return state.accumulator,
        }
    }
}

pub fn main(iterations: i64) -> i64 {
    // do { total = total * decay + i; i += 1 } while (i < iterations); return total
    let (limit, i, total, one, decay) = (0, 1, 2, 3, 4);
    let code = [
        Op::Constant(Value::Int(0)),
        Op::Store(i),
        Op::Store(total),
        Op::Constant(Value::Int(1)),
        Op::Store(one),
        Op::Constant(Value::Float(0.75)),
        Op::Store(decay),
        Op::Load(total),
        Op::Multiply(decay),
        Op::Add(i),
        Op::Store(total),
        Op::Load(i),
        Op::Add(one),
        Op::Store(i),
        Op::Less(limit),
        Op::JumpIf(7),
        Op::Load(total),
        Op::Return,
    ];
    let mut registers = [Value::Nil; 5];
    registers[limit] = Value::Int(iterations);
    to_float(execute(&code, &mut registers)) as i64
}
