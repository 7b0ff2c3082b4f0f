//! Parsing, running the pass, compiling, and looking at the result.

use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::ir::{Block, Function, Inst, Opcode, StackSlot, Value};
use cranelift_codegen::isa::{self, OwnedTargetIsa};
use cranelift_codegen::settings::{self, Configurable};
use cranelift_codegen::{CompiledCode, Context, verify_function};
use cranelift_sroa::{Callees, Options, Reason, Report, Sroa};

/// Each level treats value labels in its own way.
pub const OPT_LEVELS: [&str; 2] = ["none", "speed"];

pub fn x86_64(opt_level: &str) -> OwnedTargetIsa {
    let mut flags = settings::builder();
    flags.set("opt_level", opt_level).unwrap();
    let builder = isa::lookup_by_name("x86_64").unwrap();
    builder.finish(settings::Flags::new(flags)).unwrap()
}

pub fn parse(text: &str) -> Function {
    cranelift_reader::parse_functions(text).unwrap().remove(0)
}

/// The default options, and remarks.
pub fn with_remarks() -> Options {
    let mut options = Options::default();
    options.remarks = true;
    options
}

pub fn run(func: &mut Function, options: Options) -> Report {
    run_with(func, options, &())
}

/// Runs the pass on a function that must verify before and after.
pub fn run_with(func: &mut Function, options: Options, callees: &dyn Callees) -> Report {
    let isa = x86_64("speed");
    verify_function(func, &*isa).unwrap();
    let mut sroa = Sroa::new();
    sroa.options = options;
    let report = sroa.run_with(func, &*isa, callees);
    verify_function(func, &*isa).unwrap_or_else(|errors| panic!("{errors}\n{func}"));
    report
}

pub fn compile(func: &Function, opt_level: &str) -> CompiledCode {
    let mut ctx = Context::for_function(func.clone());
    ctx.compile(&*x86_64(opt_level), &mut ControlPlane::default())
        .unwrap();
    ctx.take_compiled_code().unwrap()
}

pub fn slot(number: u32) -> StackSlot {
    StackSlot::from_u32(number)
}

pub fn value(number: u32) -> Value {
    Value::from_u32(number)
}

pub fn block(number: u32) -> Block {
    Block::from_u32(number)
}

pub fn sizes(func: &Function) -> Vec<u32> {
    let slots = func.sized_stack_slots.values();
    slots.map(|data| data.size).collect()
}

/// Why each slot stays, from a report with remarks.
pub fn reasons(report: &Report) -> Vec<Option<Reason>> {
    let slots = report.slots.iter();
    slots.map(|slot| Some(slot.remark?.reason)).collect()
}

/// The instructions with this opcode, in the order of the layout.
pub fn find(func: &Function, opcode: Opcode) -> Vec<Inst> {
    let blocks = func.layout.blocks();
    let insts = blocks.flat_map(|block| func.layout.block_insts(block));
    insts
        .filter(|&inst| func.dfg.insts[inst].opcode() == opcode)
        .collect()
}

/// The loads, stores and calls of one block, in order.
pub fn effects(func: &Function, block: Block) -> Vec<Opcode> {
    let insts = func.layout.block_insts(block);
    insts
        .map(|inst| func.dfg.insts[inst].opcode())
        .filter(|opcode| opcode.can_load() || opcode.can_store() || opcode.is_call())
        .collect()
}

/// The operands of the last `return`.
pub fn returned(func: &Function) -> Vec<Value> {
    let inst = *find(func, Opcode::Return).last().unwrap();
    let args = func.dfg.inst_args(inst).iter();
    args.map(|&arg| func.dfg.resolve_aliases(arg)).collect()
}

pub fn is_loaded(func: &Function, value: Value) -> bool {
    let inst = func.dfg.value_def(value).inst();
    inst.is_some_and(|inst| func.dfg.insts[inst].opcode().can_load())
}
