//! Random programs that are aimed at the pass.
//!
//! A program first draws a [`Style`], which turns most features off, and a few [`Shape`]s, which
//! play the part of a frontend's types. Its functions are then random control flow around
//! statements that mostly respect those shapes. The model removes what turns out undefined.

mod bulk;
mod calls;
mod constants;
mod flow;
mod lanes;
mod loops;
mod moves;
mod places;
mod repeats;
mod shape;
mod statements;
mod style;
mod values;
mod variants;

use crate::case::{Case, Unit};
use crate::runtime::outside;
use crate::target::Target;
use calls::Prototype;
use cranelift_codegen::ir::{Block, Function, StackSlot, Type, Value, ValueLabel};
use cranelift_frontend::{FunctionBuilder, Variable};
use cranelift_sroa::{Options, Pass};
use cranelift_sroa_pipeline::ModuleFacts;
use fastrand::Rng;
use places::Place;
use shape::Shape;
use style::Style;

const INPUTS: usize = 4;

/// What the functions of one program share.
struct Program<'a> {
    target: &'a Target,
    style: Style,
    shapes: Vec<Shape>,
    prototypes: Vec<Prototype>,
    facts: ModuleFacts,
}

/// Builds one function.
struct Generator<'a> {
    rng: &'a mut Rng,
    program: &'a Program<'a>,
    /// This function's position in the program.
    index: usize,
    builder: FunctionBuilder<'a>,
    pointer: Type,
    /// The address of the outside memory.
    memory: Value,
    inputs: [Value; 2],
    /// How many more recursive calls may follow.
    depth: Value,
    /// Everything that the function has observed, and in the end its result.
    hash: Variable,
    /// How many more times the function may branch backwards.
    fuel: Variable,
    /// The objects in scope.
    places: Vec<Place>,
    /// Loaded values that dominate the current position.
    held: Vec<Value>,
    /// The blocks that a statement may leave for.
    exits: Vec<Block>,
    /// How many statements enclose the current one.
    nesting: u32,
}

impl Generator<'_> {
    fn chance(&mut self, percent: u32) -> bool {
        self.rng.u32(..100) < percent
    }

    fn pick<T: Copy>(&mut self, items: &[T]) -> T {
        items[self.rng.usize(..items.len())]
    }
}

/// A program that is valid, but not yet known to be defined.
pub(crate) fn draft(rng: &mut Rng, unit: Unit, target: &Target) -> Case {
    let style = Style::random(rng, unit, &target.dialect);
    let mut shapes = Vec::new();
    for _ in 0..rng.u32(1..=outside::SHAPES) {
        shapes.push(Shape::random(rng, &style, &shapes, target.dialect.pointer));
    }
    let count = match unit {
        Unit::Function | Unit::Fault => 1,
        Unit::Module => rng.usize(2..=5),
    };
    let prototypes =
        (0..count).map(|index| Prototype::random(rng, index, &style, &shapes, &target.dialect));
    let prototypes: Vec<_> = prototypes.collect();
    let facts = match unit {
        Unit::Module => constants::facts(
            rng,
            style.constants,
            &shapes,
            &prototypes,
            target.dialect.pointer,
        ),
        _ => ModuleFacts::default(),
    };
    let program = Program {
        target,
        prototypes,
        facts,
        style,
        shapes,
    };
    let functions: Vec<Function> = (0..count)
        .map(|index| flow::function(rng, &program, index))
        .collect();
    Case {
        options: options(rng, unit, functions[0].sized_stack_slots.len() as u32),
        functions,
        facts: program.facts,
        inputs: (0..INPUTS).map(|_| [rng.u64(..), rng.u64(..)]).collect(),
        expected: Vec::new(),
        inline: unit == Unit::Module,
        summaries: rng.u8(..3) > 0,
        optimize: rng.u8(..4) == 0,
    }
}

fn options(rng: &mut Rng, unit: Unit, slots: u32) -> Options {
    let mut options = Options::default();
    options.remarks = rng.bool();
    // A function by itself reaches the outside memory only through its first parameter.
    if unit == Unit::Function && rng.u8(..4) == 0 {
        options.unaliased_params.push(0);
    }
    // Calls that stay are known by their summaries.
    if unit == Unit::Module && rng.u8(..4) == 0 {
        options.inline_threshold = Some(0);
    }
    while rng.u8(..3) == 0 {
        match rng.u8(..11) {
            0 => options.max_slot_size = rng.u32(..64),
            1 => options.max_partitions = rng.u32(..5),
            2 => options.promote_only = true,
            3 => options.partial_escape = false,
            4 => options.pack_frame = false,
            5 => options
                .pinned
                .extend(rng.choice(0..slots).map(StackSlot::from_u32)),
            6 => options.slot_limit = Some(rng.u32(..=slots)),
            7 => options.change_limit = Some(rng.u32(..20).into()),
            8 => {
                _ = options
                    .disabled
                    .insert(Pass::ALL[rng.usize(..Pass::ALL.len())])
            }
            _ => options.first_debug_label = Some(ValueLabel::from_u32(rng.u32(..100))),
        }
    }
    options
}
