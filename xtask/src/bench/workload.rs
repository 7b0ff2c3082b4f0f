//! What is measured: workloads, the ways to compile them, and the figures of one function.

use anyhow::Result;
use cranelift_codegen::Context;
use cranelift_codegen::entity::EntitySet;
use cranelift_codegen::ir::{InstructionData, Opcode};
use cranelift_sroa_pipeline::Pipeline;
use std::time::Duration;

/// A way to compile a workload.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Variant {
    Stock,
    Sroa,
    Inline,
    /// Stock Cranelift, after a frontend that puts every field in a `Variable`.
    Variables,
}

impl Variant {
    pub const ALL: [Self; 4] = [Self::Stock, Self::Sroa, Self::Inline, Self::Variables];

    pub fn name(self) -> &'static str {
        match self {
            Self::Stock => "stock",
            Self::Sroa => "SROA",
            Self::Inline => "SROA + inliner",
            Self::Variables => "Variables",
        }
    }

    pub fn pipeline(self) -> Pipeline {
        let mut pipeline = Pipeline::new();
        pipeline.sroa = matches!(self, Self::Sroa | Self::Inline);
        pipeline.inline = self == Self::Inline;
        pipeline
    }
}

/// Runs a compiled workload once, and gives what it computed.
pub type Runner = Box<dyn Fn() -> Result<Vec<u8>>>;

pub trait Workload {
    /// Whether there is a [`Variant::Variables`] of it.
    const HAS_VARIABLES: bool;

    fn name(&self) -> &str;

    /// Compiles every function, in the same order each time.
    fn compile(&self, variant: Variant) -> Result<Vec<Compilation>>;

    /// The time that a `Module` takes for all functions, unless `compile` goes through one.
    fn time_as_module(&self, _: Variant) -> Result<Option<Duration>> {
        Ok(None)
    }

    /// Builds the workload, if it can be run.
    fn runner(&self, variant: Variant) -> Result<Option<Runner>>;
}

/// The figures of one function.
#[derive(Clone)]
pub struct Compilation {
    pub name: String,
    /// The size of the input.
    pub instructions: usize,
    /// The time in our passes.
    pub pass: Duration,
    /// The time in our passes and in Cranelift.
    pub latency: Duration,
    pub output: Output,
}

/// The size of compiled code.
#[derive(Clone, Copy, Default)]
pub struct Output {
    /// Loads and stores of slots that are left after Cranelift's optimiser.
    pub stack_accesses: usize,
    /// With spills.
    pub frame_bytes: usize,
    pub code_bytes: usize,
}

impl Output {
    /// Of the function that `ctx` has just compiled.
    pub fn of(ctx: &Context) -> Self {
        let code = ctx.compiled_code().expect("the function was compiled");
        let frame = code.buffer.frame_layout();
        Self {
            stack_accesses: stack_accesses(ctx),
            frame_bytes: frame.map_or(0, |frame| frame.frame_to_fp_offset as usize),
            code_bytes: code.code_buffer().len(),
        }
    }
}

/// Counts the loads and stores through `stack_addr` and through sums with it.
fn stack_accesses(ctx: &Context) -> usize {
    let func = &ctx.func;
    let mut addresses = EntitySet::new();
    let mut accesses = 0;
    let blocks = ctx.domtree.cfg_rpo();
    for inst in blocks.flat_map(|&block| func.layout.block_insts(block)) {
        let is_address = |value| addresses.contains(func.dfg.resolve_aliases(value));
        let makes_address = match func.dfg.insts[inst] {
            InstructionData::StackAddr { .. } => true,
            InstructionData::Binary {
                opcode: Opcode::Iadd,
                args,
            } => args.into_iter().any(is_address),
            InstructionData::Load { arg: address, .. }
            | InstructionData::Store {
                args: [_, address], ..
            } => {
                accesses += usize::from(is_address(address));
                false
            }
            _ => false,
        };
        if makes_address {
            addresses.insert(func.dfg.first_result(inst));
        }
    }
    accesses
}
