//! Gives read-only data a place, in a form that the model and every way to run code understand.
//!
//! Each function builds the data that it names in its own frame, when it is entered. This happens
//! after the passes, which see only symbols and [`ModuleFacts`].

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::{
    Endianness, ExtFuncData, ExternalName, Function, GlobalValueData, InstBuilder, InstructionData,
    MemFlagsData, Signature, StackSlot, StackSlotData, StackSlotKind, Type, UserFuncName, types,
};
use cranelift_codegen::isa::TargetIsa;
use cranelift_sroa_check::reduce::instructions;
use cranelift_sroa_pipeline::ModuleFacts;
use rustc_hash::FxHashMap;

/// `functions` with no symbol of data. Their instructions keep their numbers.
pub(crate) fn place_data(
    functions: &[Function],
    facts: &ModuleFacts,
    isa: &dyn TargetIsa,
) -> Vec<Function> {
    let signatures = (functions.iter()).map(|func| (&func.name, &func.signature));
    let mut placer = Placer {
        facts,
        signatures: signatures.collect(),
        pointer: isa.pointer_type(),
        order: isa.endianness(),
        slots: FxHashMap::default(),
    };
    let mut placed = functions.to_vec();
    placed
        .iter_mut()
        .for_each(|func| placer.replace_symbols(func));
    placed
}

struct Placer<'a> {
    facts: &'a ModuleFacts,
    signatures: FxHashMap<&'a UserFuncName, &'a Signature>,
    pointer: Type,
    order: Endianness,
    /// The data that the current function has built.
    slots: FxHashMap<UserFuncName, StackSlot>,
}

impl Placer<'_> {
    fn replace_symbols(&mut self, func: &mut Function) {
        self.slots.clear();
        for inst in Vec::from_iter(instructions(func)) {
            if let InstructionData::UnaryGlobalValue { global_value, .. } = func.dfg.insts[inst]
                && let GlobalValueData::Symbol {
                    name: ExternalName::TestCase(name),
                    offset,
                    ..
                } = func.global_values[global_value].clone()
            {
                let slot = self.slot(func, &UserFuncName::Testcase(name));
                (func.replace(inst)).stack_addr(self.pointer, slot, offset.bits() as i32);
            }
        }
    }

    /// The slot that holds the data of this name. Pointers among data form no cycle.
    fn slot(&mut self, func: &mut Function, name: &UserFuncName) -> StackSlot {
        if let Some(&slot) = self.slots.get(name) {
            return slot;
        }
        let (data, flags) = (&self.facts.constants[name], MemFlagsData::trusted());
        let size = data.bytes.len() as u32;
        let slot =
            func.create_sized_stack_slot(StackSlotData::new(StackSlotKind::ExplicitSlot, size, 4));
        self.slots.insert(name.clone(), slot);
        let entry = func.layout.entry_block().expect("it has a body");
        let mut pos = FuncCursor::new(func).at_first_inst(entry);
        let start = pos.ins().stack_addr(self.pointer, slot, 0);
        for (offset, &word) in (0..).step_by(8).zip(data.bytes.as_chunks().0) {
            let bits = match self.order {
                Endianness::Little => i64::from_le_bytes(word),
                Endianness::Big => i64::from_be_bytes(word),
            };
            let word = pos.ins().iconst(types::I64, bits);
            pos.ins().store(flags, word, start, offset);
        }
        for pointer in &data.pointers {
            let address = match (self.signatures.get(&pointer.symbol), &pointer.symbol) {
                (Some(&signature), UserFuncName::Testcase(name)) => {
                    let signature = pos.func.import_signature(signature.clone());
                    let callee = pos.func.import_function(ExtFuncData {
                        name: ExternalName::TestCase(name.clone()),
                        signature,
                        colocated: true,
                        patchable: false,
                    });
                    pos.ins().func_addr(self.pointer, callee)
                }
                // The reducer has removed this function.
                _ if !self.facts.constants.contains_key(&pointer.symbol) => continue,
                _ => {
                    let other = self.slot(pos.func, &pointer.symbol);
                    (pos.ins()).stack_addr(self.pointer, other, pointer.addend as i32)
                }
            };
            (pos.ins()).store(flags, address, start, pointer.offset as i32);
        }
        slot
    }
}
