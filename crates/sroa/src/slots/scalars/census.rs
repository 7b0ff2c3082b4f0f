//! One walk that finds the slots of scalars, and lists their loads and stores.
//!
//! It follows no address: one that is used in any other way leaves its slot to the scan. So the
//! blocks can be taken in the order of the layout, which is about their order in memory.

use crate::analysis::uses::table::Setting;
use crate::ir::memory::is_volatile;
use crate::ir::range::indices;
use crate::ir::walk::insts;
use crate::report::SlotReport;
use crate::slots::phis::Part;
use crate::slots::plan::parts::Parts;
use crate::slots::remarks::note_fields;
use alloc::vec::Vec;
use core::ops::Range;
use cranelift_codegen::entity::{EntityRef, PrimaryMap, SecondaryMap};
use cranelift_codegen::ir::{
    Block, BlockCall, Function, Inst, InstructionData, MemFlags, Opcode, StackSlot, StackSlotKind,
    Type, Value, types,
};

pub const WORD: u32 = 8;
const LARGEST_SLOT: u32 = 8 * WORD;

/// A load or store of a word's scalar.
#[derive(Clone, Copy)]
pub struct Access {
    pub inst: Inst,
    /// What it gives or takes.
    pub value: Value,
    pub word: Part,
    pub is_store: bool,
}

#[derive(Clone, Copy)]
pub struct Word {
    pub slot: StackSlot,
    /// That of each of its accesses.
    pub ty: Type,
    pub is_read: bool,
}

#[derive(Clone, Copy)]
pub struct Slot {
    pub words: Parts,
    /// Each access is of the scalar at the start of a word.
    pub is_simple: bool,
}

/// What a value has to do with slots.
#[derive(Clone, Copy, Default)]
enum Origin {
    #[default]
    None,
    Address(StackSlot, u8),
    /// Some other address in the slot.
    Inside(StackSlot),
    Loaded(StackSlot),
}

#[derive(Default)]
pub struct Census {
    pub slots: PrimaryMap<StackSlot, Slot>,
    pub words: PrimaryMap<Part, Word>,
    /// In the order of the layout. Some are to slots that turned out not to be simple.
    pub accesses: Vec<Access>,
    pub by_block: SecondaryMap<Block, Range<u32>>,
    /// Each `stack_addr`.
    pub addresses: Vec<(Inst, Value, StackSlot)>,
    /// The source and destination of each store of what was loaded from a slot to a slot.
    pub moves: Vec<(StackSlot, StackSlot)>,
    origins: SecondaryMap<Value, Origin>,
    /// The values with a use that is no access to a slot.
    is_exposed: SecondaryMap<Value, bool>,
}

impl Census {
    /// Tells whether any slot is simple and has a size.
    pub fn compute(&mut self, func: &Function, setting: Setting) -> bool {
        let has_any =
            |this: &Self| (this.slots.values()).any(|it| it.is_simple && !it.words.is_empty());
        self.list_words(func, setting);
        if !has_any(self) {
            return false;
        }
        self.accesses.clear();
        self.addresses.clear();
        self.moves.clear();
        self.by_block.resize(func.dfg.num_blocks());
        self.origins.clear();
        self.origins.resize(func.dfg.num_values());
        self.is_exposed.clear();
        self.is_exposed.resize(func.dfg.num_values());
        let mut next_block = func.layout.entry_block();
        while let Some(block) = next_block {
            next_block = func.layout.next_block(block);
            let start = self.accesses.len() as u32;
            for inst in insts(func, block) {
                self.visit(func, setting, inst);
            }
            self.by_block[block] = start..self.accesses.len() as u32;
        }
        for value in (0..func.dfg.num_values()).map(Value::new) {
            if func.dfg.value_is_alias(value) && self.is_exposed[value] {
                self.is_exposed[func.dfg.resolve_aliases(value)] = true;
            }
        }
        for &(_, value, slot) in &self.addresses {
            self.slots[slot].is_simple &= !self.is_exposed[value];
        }
        has_any(self)
    }

    #[inline]
    pub fn in_block(&self, block: Block) -> &[Access] {
        &self.accesses[indices(&self.by_block[block])]
    }

    #[inline]
    pub fn is_simple(&self, word: Part) -> bool {
        self.slots[self.words[word].slot].is_simple
    }

    /// Reports the simple slots as gone.
    pub fn describe(&self, reports: &mut [SlotReport]) {
        for report in reports.iter_mut() {
            let Slot { words, is_simple } = self.slots[report.slot];
            if is_simple && !words.is_empty() {
                let fields = (0..).step_by(WORD as usize).zip(words.iter());
                let fields = fields.filter(|&(_, word)| self.words[word].is_read);
                note_fields(
                    report,
                    fields.map(|(start, word)| (start, self.words[word].ty)),
                );
            }
        }
    }

    fn list_words(&mut self, func: &Function, Setting { options, .. }: Setting) {
        self.slots.clear();
        self.words.clear();
        let largest = (LARGEST_SLOT.min(options.max_slot_size / WORD * WORD))
            .min(options.max_partitions.saturating_mul(WORD));
        for (slot, data) in &func.sized_stack_slots {
            // The words of a slot that is aligned further may be the lanes of a vector.
            let is_simple = data.size <= largest
                && (data.size <= WORD || data.align_shift < 4)
                && data.key.is_none()
                && data.kind == StackSlotKind::ExplicitSlot
                && options.pins(slot).is_none();
            let start = self.words.len() as u32;
            for _ in 0..if is_simple {
                data.size.div_ceil(WORD)
            } else {
                0
            } {
                let (ty, is_read) = (types::INVALID, false);
                self.words.push(Word { slot, ty, is_read });
            }
            let end = self.words.len() as u32;
            let words = Parts { start, end };
            self.slots.push(Slot { words, is_simple });
        }
    }

    #[inline(always)]
    fn visit(&mut self, func: &Function, setting: Setting, inst: Inst) {
        use InstructionData as Data;
        let dfg = &func.dfg;
        match dfg.insts[inst] {
            Data::StackAddr {
                stack_slot, offset, ..
            } => {
                let result = dfg.first_result(inst);
                self.addresses.push((inst, result, stack_slot));
                let offset = u8::try_from(i32::from(offset)).ok();
                self.origins[result] = match offset {
                    Some(offset) if dfg.value_type(result) == setting.target.pointer => {
                        Origin::Address(stack_slot, offset)
                    }
                    _ => Origin::Inside(stack_slot),
                };
            }
            Data::Load {
                opcode,
                arg,
                flags,
                offset,
            } => {
                let place = (arg, offset.into(), flags);
                if let Some(slot) = self.slot_of(arg) {
                    let result = dfg.first_result(inst);
                    self.origins[result] = Origin::Loaded(slot);
                    self.access(func, setting, inst, opcode, result, place);
                }
            }
            Data::Store {
                opcode,
                args: [value, address],
                flags,
                offset,
            } => {
                self.is_exposed[value] = true;
                if let Some(slot) = self.slot_of(address) {
                    if let Origin::Loaded(source) = self.origins[value] {
                        self.moves.push((source, slot));
                    }
                    let place = (address, offset.into(), flags);
                    self.access(func, setting, inst, opcode, value, place);
                }
            }
            Data::UnaryImm { .. }
            | Data::NullAry {
                opcode: Opcode::Nop,
            } => {}
            Data::Unary { arg, .. } => self.is_exposed[arg] = true,
            Data::IntCompare { args, .. } => self.expose(&args),
            Data::Binary { opcode, args } => {
                self.expose(&args);
                if let Origin::Address(slot, _) | Origin::Inside(slot) = self.origins[args[0]]
                    && opcode == Opcode::Iadd
                {
                    self.origins[dfg.first_result(inst)] = Origin::Inside(slot);
                }
            }
            Data::Jump { destination, .. } => self.expose_edge(func, destination),
            Data::Brif { arg, blocks, .. } => {
                self.is_exposed[arg] = true;
                self.expose_edge(func, blocks[0]);
                self.expose_edge(func, blocks[1]);
            }
            ref data => {
                if data.opcode().is_branch() {
                    dfg.inst_values(inst)
                        .for_each(|value| self.is_exposed[value] = true);
                } else {
                    self.expose(data.arguments(&dfg.value_lists));
                }
                for entry in dfg.user_stack_map_entries(inst).unwrap_or_default() {
                    self.slots[entry.slot].is_simple = false;
                }
            }
        }
    }

    #[inline(always)]
    fn expose(&mut self, values: &[Value]) {
        for &value in values {
            self.is_exposed[value] = true;
        }
    }

    #[inline(always)]
    fn expose_edge(&mut self, func: &Function, edge: BlockCall) {
        for value in edge
            .args(&func.dfg.value_lists)
            .filter_map(|arg| arg.as_value())
        {
            self.is_exposed[value] = true;
        }
    }

    /// The slot that an access is to. Its address may also be one that the walk has yet to meet.
    #[inline(always)]
    fn slot_of(&mut self, address: Value) -> Option<StackSlot> {
        match self.origins[address] {
            Origin::Address(slot, _) | Origin::Inside(slot) => Some(slot),
            Origin::None | Origin::Loaded(_) => {
                self.is_exposed[address] = true;
                None
            }
        }
    }

    #[inline(always)]
    fn access(
        &mut self,
        func: &Function,
        setting: Setting,
        inst: Inst,
        opcode: Opcode,
        value: Value,
        (address, offset, flags): (Value, i64, MemFlags),
    ) {
        let (slot, byte) = match self.origins[address] {
            Origin::Address(slot, start) => (slot, i64::from(start) + offset),
            _ => return self.is_exposed[address] = true,
        };
        let (own, flags) = (&mut self.slots[slot], func.dfg.mem_flags[flags]);
        let index = u64::from(own.words.start).wrapping_add(byte as u64 / u64::from(WORD));
        own.is_simple = own.is_simple
            && byte % i64::from(WORD) == 0
            && index < own.words.end.into()
            && matches!(opcode, Opcode::Load | Opcode::Store)
            && !is_volatile(flags)
            && flags.endianness(setting.target.order) == setting.target.order;
        if !own.is_simple {
            return;
        }
        let (word, ty) = (Part::new(index as usize), func.dfg.value_type(value));
        let data = &mut self.words[word];
        if data.ty != ty {
            use types::*;
            own.is_simple = data.ty == INVALID
                && matches!(ty, I8 | I16 | I32 | I64 | F32 | F64)
                && byte as u32 + ty.bytes() <= func.sized_stack_slots[slot].size;
            data.ty = ty;
        }
        let is_store = opcode == Opcode::Store;
        data.is_read |= !is_store;
        self.accesses.push(Access {
            inst,
            value,
            word,
            is_store,
        });
    }
}
