//! A copy of a function that is fit to be inlined.
//!
//! Cranelift's inliner copies every entity of a callee, used or not, so along a chain of calls the
//! dead ones would multiply. A body holds only what is live, with its blocks in reverse postorder.

use super::spills::spill_bytes;
use crate::calls::names::declared_names;
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::entity::{EntityRef, SecondaryMap};
use cranelift_codegen::ir::instructions::InstructionMapper;
use cranelift_codegen::ir::{self, *};
use cranelift_codegen::isa::{CallConv, TargetIsa};
use cranelift_codegen::packed_option::{PackedOption, ReservedValue};
use cranelift_codegen::traversals::Dfs;
use cranelift_sroa::calls::{copies_struct_arguments, has_stack_limit, without_promises};
use cranelift_sroa::{InlineHint, Options};

pub struct Body {
    pub func: Function,
    /// See [`bulk`](super::size::bulk).
    pub bulk: u32,
    pub frame_bytes: u64,
    /// See [`spill_bytes`].
    pub spill_bytes: u64,
    /// It has a tail call, so it can replace only a tail call.
    pub has_tail_call: bool,
    /// It has a call that is no tail call.
    pub has_returning_call: bool,
    /// Its calls can all be turned into `try_call`s with the caller's handlers.
    pub fits_try_call: bool,
    pub is_always_inlined: bool,
}

impl Body {
    /// `None` if the function means something else in the frame of another.
    pub fn new(
        source: &Function,
        isa: &dyn TargetIsa,
        options: &Options,
        bulk: u32,
    ) -> Option<Self> {
        let is_watched = |(slot, data): (_, &StackSlotData)| {
            data.key.is_some() || options.pinned.contains(&slot)
        };
        if has_stack_limit(source)
            || has_undefined_name(source)
            || !source.dfg.dynamic_types.is_empty()
            || !source.debug_tags.is_empty()
            || source.sized_stack_slots.iter().any(is_watched)
            || source.layout.entry_block().is_none()
        {
            return None;
        }
        let mut func = Function::with_name_signature(source.name.clone(), source.signature.clone());
        // From another base, the location just before it would be lost.
        if !source.params.base_srcloc().is_default() {
            func.params.ensure_base_srcloc(source.params.base_srcloc());
        }
        let mut copier = Copier {
            source,
            func,
            maps: Maps::default(),
        };
        let postorder: Vec<_> = Dfs::new().post_order_iter(source).collect();
        for &block in postorder.iter().rev() {
            copier.declare_block(block);
        }
        if copies_struct_arguments(isa) {
            let libcall_conv = CallConv::for_libcall(isa.flags(), isa.default_call_conv());
            copier.copy_struct_arguments(libcall_conv);
        }
        let (mut has_tail_call, mut fits_try_call) = (false, copier.func.dfg.ext_funcs.is_empty());
        let mut has_returning_call = false;
        for &block in postorder.iter().rev() {
            for inst in source.layout.block_insts(block) {
                let data = &source.dfg.insts[inst];
                if needs_own_frame(source, data) {
                    return None;
                }
                if let Some(signature) = source.dfg.call_signature(inst) {
                    let is_patchable = matches!(*data, InstructionData::Call { func_ref, .. } if source.dfg.ext_funcs[func_ref].patchable);
                    has_tail_call |= data.opcode().is_return();
                    has_returning_call |= !data.opcode().is_return();
                    fits_try_call &= !data.opcode().is_terminator()
                        && !is_patchable
                        && source.dfg.signatures[signature].call_conv == source.signature.call_conv;
                }
                copier.copy_inst(inst, block);
            }
        }
        let func = copier.func;
        Some(Self {
            bulk,
            frame_bytes: frame_bytes(&func),
            spill_bytes: spill_bytes(&func),
            func,
            has_tail_call,
            has_returning_call,
            fits_try_call,
            is_always_inlined: options.inline_hint == InlineHint::Always,
        })
    }
}

/// A slot that asks for more than the usual alignment may be put after as much padding.
pub fn frame_bytes(func: &Function) -> u64 {
    let padded = |slot: &StackSlotData| {
        let align = 1u64 << slot.align_shift.min(32);
        u64::from(slot.size) + align.saturating_sub(16)
    };
    func.sized_stack_slots.values().map(padded).sum()
}

/// Text can refer to an entry that the function's table of names lacks.
fn has_undefined_name(func: &Function) -> bool {
    let table = func.params.user_named_funcs();
    declared_names(func)
        .any(|name| matches!(*name, ExternalName::User(name) if !table.is_valid(name)))
}

fn needs_own_frame(func: &Function, data: &InstructionData) -> bool {
    use Opcode::*;
    match *data {
        InstructionData::UnaryGlobalValue { global_value, .. } => !matches!(
            func.global_values[global_value],
            GlobalValueData::Symbol { .. }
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

type Map<E> = SecondaryMap<E, PackedOption<E>>;

#[derive(Default)]
struct Maps {
    values: Map<Value>,
    blocks: Map<Block>,
    slots: Map<StackSlot>,
    signatures: Map<SigRef>,
    callees: Map<FuncRef>,
    globals: Map<GlobalValue>,
}

struct Copier<'a> {
    source: &'a Function,
    func: Function,
    maps: Maps,
}

impl Copier<'_> {
    fn declare_block(&mut self, block: Block) {
        let copy = self.func.dfg.make_block();
        self.func.layout.append_block(copy);
        if self.source.layout.is_cold(block) {
            self.func.layout.set_cold(copy);
        }
        self.maps.blocks[block] = copy.into();
        for &param in self.source.dfg.block_params(block) {
            let ty = self.source.dfg.value_type(param);
            self.maps.values[param] = self.func.dfg.append_block_param(copy, ty).into();
        }
    }

    /// A struct argument is the callee's own copy, which the call no longer makes.
    fn copy_struct_arguments(&mut self, libcall_conv: CallConv) {
        let (source, entry) = (self.source, Block::new(0));
        let params = source
            .layout
            .entry_block()
            .map_or(&[][..], |block| source.dfg.block_params(block));
        for (&param, abi) in params.iter().zip(&source.signature.params) {
            let ArgumentPurpose::StructArgument(size) = abi.purpose else {
                continue;
            };
            let pointer = abi.value_type;
            let mut signature = Signature::new(libcall_conv);
            signature.params = vec![AbiParam::new(pointer); 3];
            signature.returns.push(AbiParam::new(pointer));
            let (name, signature) = (
                ExternalName::LibCall(LibCall::Memcpy),
                self.func.import_signature(signature),
            );
            let memcpy = self.func.import_function(ExtFuncData {
                name,
                signature,
                colocated: false,
                patchable: false,
            });
            let slot = self.func.create_sized_stack_slot(StackSlotData::new(
                StackSlotKind::ExplicitSlot,
                size,
                4,
            ));
            let original = self.map_value(param);
            let mut pos = FuncCursor::new(&mut self.func).at_bottom(entry);
            let copy = pos.ins().stack_addr(pointer, slot, 0);
            let len = pos.ins().iconst(pointer, i64::from(size));
            pos.ins().call(memcpy, &[copy, original, len]);
            self.maps.values[param] = copy.into();
        }
    }

    fn copy_inst(&mut self, inst: Inst, block: Block) {
        let dfg = &self.source.dfg;
        let data = dfg.insts[inst].map(&mut *self);
        let (copy, block) = (self.func.dfg.make_inst(data), self.map_block(block));
        self.func.layout.append_inst(copy, block);
        self.func
            .dfg
            .make_inst_results(copy, dfg.ctrl_typevar(inst));
        for (&old, &new) in dfg
            .inst_results(inst)
            .iter()
            .zip(self.func.dfg.inst_results(copy))
        {
            self.maps.values[old] = new.into();
        }
        for entry in dfg.user_stack_map_entries(inst).unwrap_or_default() {
            let slot = self.map_stack_slot(entry.slot);
            self.func.dfg.append_user_stack_map_entry(
                copy,
                UserStackMapEntry {
                    slot,
                    ..entry.clone()
                },
            );
        }
        if !self.source.srcloc(inst).is_default() {
            self.func.set_srcloc(copy, self.source.srcloc(inst));
        }
    }

    fn map_name(&mut self, name: &mut ExternalName) {
        if let ExternalName::User(user) = name {
            let full = self.source.params.user_named_funcs()[*user].clone();
            *user = self.func.declare_imported_user_function(full);
        }
    }

    /// The copy of `entity`, which `make` makes the first time.
    fn once<E: EntityRef + ReservedValue>(
        &mut self,
        map: fn(&mut Maps) -> &mut Map<E>,
        entity: E,
        make: impl FnOnce(&mut Self) -> E,
    ) -> E {
        map(&mut self.maps)[entity].expand().unwrap_or_else(|| {
            let copy = make(self);
            map(&mut self.maps)[entity] = copy.into();
            copy
        })
    }
}

impl InstructionMapper for Copier<'_> {
    fn map_value(&mut self, value: Value) -> Value {
        self.maps.values[self.source.dfg.resolve_aliases(value)]
            .expect("definitions come before uses")
    }

    fn map_value_list(&mut self, list: ValueList) -> ValueList {
        let mut copy = ValueList::new();
        for &value in list.as_slice(&self.source.dfg.value_lists) {
            copy.push(self.map_value(value), &mut self.func.dfg.value_lists);
        }
        copy
    }

    fn map_block(&mut self, block: Block) -> Block {
        self.maps.blocks[block].expect("the targets of reachable branches are reachable")
    }

    fn map_block_call(&mut self, call: BlockCall) -> BlockCall {
        let pool = &self.source.dfg.value_lists;
        let args: Vec<_> = call
            .args(pool)
            .map(|arg| arg.map_value(|v| self.map_value(v)))
            .collect();
        BlockCall::new(
            self.map_block(call.block(pool)),
            args,
            &mut self.func.dfg.value_lists,
        )
    }

    fn map_jump_table(&mut self, table: JumpTable) -> JumpTable {
        let calls = self.source.dfg.jump_tables[table].all_branches().iter();
        let calls: Vec<_> = calls.map(|&call| self.map_block_call(call)).collect();
        self.func
            .create_jump_table(JumpTableData::new(calls[0], &calls[1..]))
    }

    fn map_exception_table(&mut self, table: ExceptionTable) -> ExceptionTable {
        use ExceptionTableItem::*;
        let table = &self.source.dfg.exception_tables[table];
        let items = table.items().map(|item| match item {
            Tag(tag, call) => Tag(tag, self.map_block_call(call)),
            Default(call) => Default(self.map_block_call(call)),
            Context(value) => Context(self.map_value(value)),
        });
        let items: Vec<_> = items.collect();
        let (signature, normal) = (
            self.map_sig_ref(table.signature()),
            self.map_block_call(*table.normal_return()),
        );
        self.func
            .dfg
            .exception_tables
            .push(ExceptionTableData::new(signature, normal, items))
    }

    fn map_global_value(&mut self, global: GlobalValue) -> GlobalValue {
        self.once(
            |maps| &mut maps.globals,
            global,
            |this| {
                let mut data = this.source.global_values[global].clone();
                if let GlobalValueData::Symbol { name, .. } = &mut data {
                    this.map_name(name);
                }
                this.func.create_global_value(data)
            },
        )
    }

    fn map_func_ref(&mut self, callee: FuncRef) -> FuncRef {
        self.once(
            |maps| &mut maps.callees,
            callee,
            |this| {
                let mut data = this.source.dfg.ext_funcs[callee].clone();
                data.signature = this.map_sig_ref(data.signature);
                this.map_name(&mut data.name);
                this.func.import_function(data)
            },
        )
    }

    fn map_sig_ref(&mut self, signature: SigRef) -> SigRef {
        self.once(
            |maps| &mut maps.signatures,
            signature,
            |this| {
                this.func
                    .import_signature(this.source.dfg.signatures[signature].clone())
            },
        )
    }

    fn map_stack_slot(&mut self, slot: StackSlot) -> StackSlot {
        self.once(
            |maps| &mut maps.slots,
            slot,
            |this| {
                this.func
                    .create_sized_stack_slot(this.source.sized_stack_slots[slot].clone())
            },
        )
    }

    fn map_dynamic_stack_slot(&mut self, _: DynamicStackSlot) -> DynamicStackSlot {
        unreachable!("a function that addresses a dynamic slot has no body")
    }

    fn map_constant(&mut self, constant: Constant) -> Constant {
        self.func
            .dfg
            .constants
            .insert(self.source.dfg.constants.get(constant).clone())
    }

    fn map_immediate(&mut self, immediate: Immediate) -> Immediate {
        self.func
            .dfg
            .immediates
            .push(self.source.dfg.immediates[immediate].clone())
    }

    /// `readonly` and `can_move` hold for the callee's run but not for the caller's.
    fn map_mem_flags(&mut self, flags: ir::MemFlags) -> ir::MemFlags {
        let flags = without_promises(self.source.dfg.mem_flags[flags]);
        let region = flags.alias_region().map(|region| {
            let data = self.source.dfg.alias_regions[region].clone();
            self.func.dfg.alias_regions.insert(data)
        });
        self.func
            .dfg
            .mem_flags
            .insert_unchecked(flags.with_alias_region(region))
    }
}
