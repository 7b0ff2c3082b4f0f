//! A function that is fit to be inlined, and what the policy asks of it.

use super::handlers::reached_past;
use super::origins::Inlining;
use super::size::Size;
use crate::calls::names::declared_names;
use cranelift_codegen::entity::EntitySet;
use cranelift_codegen::ir::ExceptionTableData;
use cranelift_codegen::ir::StackSlot;
use cranelift_codegen::ir::{
    AbiParam, ArgumentPurpose, Block, ExternalName, Function, GlobalValueData, Inst,
    InstructionData, Opcode, StackSlotData,
};
use cranelift_codegen::isa::TargetIsa;
use cranelift_sroa::calls::Epochs;
use cranelift_sroa::calls::Frames;
use cranelift_sroa::calls::Profile;
use cranelift_sroa::calls::{copies_struct_arguments, has_stack_limit, insts};
use cranelift_sroa::{InlineHint, Options};
use std::sync::OnceLock;

/// A struct argument is copied to a slot that is aligned so.
pub const STRUCT_ALIGN_SHIFT: u8 = 4;

/// So many instructions with no call among them are taken to find registers.
const NEVER_SPILLS: u32 = 24;

pub struct Body {
    pub func: Function,
    pub epochs: Epochs,
    pub inlining: Inlining,
    /// Those that can be reached, in reverse postorder.
    pub blocks: Vec<Block>,
    /// See [`Profile::outliving`].
    pub outliving: EntitySet<StackSlot>,
    /// See [`Size::bulk`].
    pub bulk: u32,
    /// How many of its blocks and calls are not cold.
    pub warm_blocks: u32,
    pub warm_calls: u32,
    pub frame_bytes: u64,
    pub outgoing_bytes: u64,
    /// The block that returns, if there is just one.
    pub only_exit: Option<Block>,
    /// It has a tail call, so it can replace only a tail call.
    pub has_tail_call: bool,
    /// It has a call that is no tail call.
    pub has_returning_call: bool,
    pub try_calls: Vec<Inst>,
    /// See [`Profile::unwinding_calls`] and [`Profile::resumes_unwinding`].
    pub unwinding_calls: EntitySet<Inst>,
    resumes_unwinding: bool,
    /// Those calls can all be turned into `try_call`s.
    fits_try_call: bool,
    /// Some access of it has an alias region.
    pub has_regions: bool,
    pub is_always_inlined: bool,

    spill_bytes: OnceLock<u64>,
    may_trap: OnceLock<bool>,
}

impl Body {
    /// `None` if `source` means something else in the frame of another function. The body gets its
    /// function later, which is then `source` or a copy of it.
    pub fn new(
        source: &Function,
        profile: &mut Profile,
        size: &Size,
        isa: &dyn TargetIsa,
        options: &Options,
    ) -> Option<Self> {
        let blocks = std::mem::take(&mut profile.blocks);
        let is_watched = |(slot, data): (_, &StackSlotData)| {
            data.key.is_some() || options.pinned.contains(&slot)
        };
        let is_odd_struct = |param: &AbiParam| {
            matches!(param.purpose, ArgumentPurpose::StructArgument(_))
                && param.value_type != isa.pointer_type()
        };
        if has_stack_limit(source)
            || source.signature.params.iter().any(is_odd_struct)
            || has_undefined_name(source)
            || !source.dfg.dynamic_types.is_empty()
            || !source.debug_tags.is_empty()
            || source.sized_stack_slots.iter().any(is_watched)
            || blocks.is_empty()
            || size
                .unusual
                .iter()
                .any(|&inst| needs_own_frame(source, inst))
        {
            return None;
        }
        let (dfg, frames) = (&source.dfg, Frames::new(isa));
        let params = source.signature.params.iter();
        let struct_bytes = (params.filter(|_| copies_struct_arguments(isa))).filter_map(|param| {
            match param.purpose {
                ArgumentPurpose::StructArgument(size) => Some(u64::from(size)),
                _ => None,
            }
        });
        let opcode = |inst: Inst| dfg.insts[inst].opcode();
        let mut calls = size
            .unusual
            .iter()
            .copied()
            .filter(|&inst| opcode(inst).is_call());
        let unwinding_calls = std::mem::take(&mut profile.unwinding_calls);
        let fits_try_call = |call: Inst| {
            let is_patchable = matches!(dfg.insts[call], InstructionData::Call { func_ref, .. } if dfg.ext_funcs[func_ref].patchable);
            let call_conv = dfg
                .call_signature(call)
                .map(|it| dfg.signatures[it].call_conv);
            !opcode(call).is_return()
                && (!unwinding_calls.contains(call)
                    || !is_patchable && call_conv == Some(source.signature.call_conv))
        };
        let mut exits = size
            .unusual
            .iter()
            .filter(|&&inst| opcode(inst) == Opcode::Return);
        let only_exit = exits.next().filter(|_| exits.next().is_none());
        let mut all = blocks.iter().flat_map(|&block| insts(source, block));
        let has_regions = dfg.alias_regions.len() > 0
            && all.any(|inst| {
                dfg.insts[inst]
                    .memflags_data(dfg)
                    .is_some_and(|it| it.alias_region().is_some())
            });
        let is_warm = |block| !source.is_effectively_cold(block);
        Some(Self {
            func: Function::new(),
            epochs: Epochs::default(),
            inlining: Inlining::default(),
            has_regions,
            warm_blocks: blocks.iter().filter(|&&block| is_warm(block)).count() as u32,
            warm_calls: calls
                .clone()
                .filter(|&call| is_warm(source.layout.pp_block(call.into())))
                .count() as u32,
            blocks,
            outliving: std::mem::take(&mut profile.outliving),
            bulk: size.bulk,
            outgoing_bytes: frames.outgoing(source, calls.clone()),
            frame_bytes: frames.slots(source) + struct_bytes.clone().sum::<u64>(),
            only_exit: only_exit.and_then(|&inst| source.layout.inst_block(inst)),
            has_tail_call: calls.clone().any(|call| opcode(call).is_return()),
            has_returning_call: calls.clone().any(|call| !opcode(call).is_return()),
            try_calls: calls
                .clone()
                .filter(|&call| opcode(call).is_branch())
                .collect(),
            resumes_unwinding: profile.resumes_unwinding,
            fits_try_call: struct_bytes.count() == 0 && calls.all(fits_try_call),
            unwinding_calls,
            is_always_inlined: options.inline_hint == InlineHint::Always,

            spill_bytes: OnceLock::new(),
            may_trap: OnceLock::new(),
        })
    }

    /// Whether its calls can take on the handlers of `outer`.
    pub fn fits_under(&self, outer: &ExceptionTableData) -> bool {
        let dfg = &self.func.dfg;
        let calls = self
            .try_calls
            .iter()
            .filter(|&&it| self.unwinding_calls.contains(it));
        let mut tables = calls.filter_map(|&call| dfg.insts[call].exception_table());
        self.fits_try_call
            && tables.all(|table| {
                let inner = &dfg.exception_tables[table];
                let takes_more = !self.resumes_unwinding || inner.items().next().is_none();
                reached_past(inner, outer).is_some_and(|more| takes_more || more.is_empty())
            })
    }

    /// Whether it has a trap, other than one after a call that does not come back.
    pub fn may_trap(&self) -> bool {
        let (func, dfg) = (&self.func, &self.func.dfg);
        let follows_call = |inst| {
            func.layout
                .prev_inst(inst)
                .is_some_and(|it| dfg.insts[it].opcode().is_call())
        };
        let traps = |inst: Inst| match dfg.insts[inst].opcode() {
            Opcode::Trap => !follows_call(inst),
            opcode => {
                opcode.can_trap()
                    || (opcode.can_load() || opcode.can_store())
                        && dfg.insts[inst].memflags_trap_code(dfg).is_some()
            }
        };
        *self.may_trap.get_or_init(|| {
            self.blocks
                .iter()
                .flat_map(|&it| insts(func, it))
                .any(traps)
        })
    }

    /// The bytes that its values take in a frame.
    pub fn spills(&self, frames: Frames) -> u64 {
        if self.warm_calls == 0 && self.bulk <= NEVER_SPILLS {
            return 0;
        }
        *(self.spill_bytes).get_or_init(|| frames.spills(&self.func, &self.blocks))
    }
}

/// Text can refer to an entry that the function's table of names lacks.
fn has_undefined_name(func: &Function) -> bool {
    let table = func.params.user_named_funcs();
    declared_names(func)
        .any(|name| matches!(*name, ExternalName::User(name) if !table.is_valid(name)))
}

fn needs_own_frame(func: &Function, inst: Inst) -> bool {
    use Opcode::*;
    let data = func.dfg.insts[inst];
    match data {
        // Cranelift would move the address of a thread's variable across the caller's other calls.
        InstructionData::UnaryGlobalValue { global_value, .. } => !matches!(
            func.global_values[global_value],
            GlobalValueData::Symbol { tls: false, .. }
        ),
        _ => matches!(
            data.opcode(),
            GetFramePointer
                | GetStackPointer
                | GetReturnAddress
                | GetExceptionHandlerAddress
                | StackSwitch
                | DynamicStackAddr
        ),
    }
}
