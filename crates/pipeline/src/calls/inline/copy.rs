//! Instructions of a callee, in the terms of its caller.
//!
//! Each entity is copied when it is first used, since along a chain of calls the dead ones would
//! multiply. No callee or symbol is declared twice.

use cranelift_codegen::FxHashMap;
use cranelift_codegen::entity::{EntityRef, SecondaryMap};
use cranelift_codegen::ir::instructions::InstructionMapper;
use cranelift_codegen::ir::{self, *};
use cranelift_codegen::packed_option::{PackedOption, ReservedValue};
use cranelift_sroa::calls::without_promises;
use std::hash::{BuildHasher, Hash};

type Map<E> = FxHashMap<E, E>;

/// A dense map that is emptied in constant time, since a callee may have any number of dead entities.
pub struct Renaming<E: EntityRef + ReservedValue> {
    copies: SecondaryMap<E, (u64, PackedOption<E>)>,
    generation: u64,
}

impl<E: EntityRef + ReservedValue> Default for Renaming<E> {
    fn default() -> Self {
        Self {
            copies: SecondaryMap::new(),
            generation: 0,
        }
    }
}

impl<E: EntityRef + ReservedValue> Renaming<E> {
    fn clear(&mut self) {
        self.generation += 1;
    }

    #[inline]
    pub fn insert(&mut self, old: E, new: E) {
        self.copies[old] = (self.generation, new.into());
    }

    #[inline]
    pub fn get(&self, old: E) -> Option<E> {
        let (generation, copy) = self.copies[old];
        copy.expand().filter(|_| generation == self.generation)
    }
}

/// The copies of one callee's entities.
#[derive(Default)]
pub struct Maps {
    pub values: Renaming<Value>,
    pub blocks: Renaming<Block>,
    pub slots: Map<StackSlot>,
    signatures: Map<SigRef>,
    callees: Map<FuncRef>,
    globals: Map<GlobalValue>,
    flags: Map<MemFlags>,
    /// The callees of the caller, by the hash of their names, and how many of them that has.
    declared: FxHashMap<u64, FuncRef>,
    hashed: usize,
    /// The same for its global values.
    symbols: FxHashMap<u64, GlobalValue>,
    symbols_listed: usize,
}

impl Maps {
    /// Forgets the last caller.
    pub fn begin(&mut self) {
        (
            self.declared,
            self.hashed,
            self.symbols,
            self.symbols_listed,
        ) = Default::default();
    }
}

pub struct Copier<'a> {
    pub source: &'a Function,
    pub func: &'a mut Function,
    pub maps: &'a mut Maps,
}

impl<'a> Copier<'a> {
    /// `maps` may have served for another source, but for no other `func` since [`Maps::begin`].
    pub fn new(source: &'a Function, func: &'a mut Function, maps: &'a mut Maps) -> Self {
        maps.values.clear();
        maps.blocks.clear();
        maps.slots.clear();
        maps.signatures.clear();
        maps.callees.clear();
        maps.globals.clear();
        maps.flags.clear();
        Self { source, func, maps }
    }

    fn map_name(&mut self, name: &ExternalName) -> ExternalName {
        match *name {
            ExternalName::User(user) => {
                let full = self.source.params.user_named_funcs()[user].clone();
                ExternalName::User(self.func.declare_imported_user_function(full))
            }
            _ => name.clone(),
        }
    }

    fn declare(&mut self, callee: FuncRef) -> FuncRef {
        let (source, data) = (self.source, &self.source.dfg.ext_funcs[callee]);
        let name = self.map_name(&data.name);
        let (dfg, maps) = (&self.func.dfg, &mut *self.maps);
        let hasher = *maps.declared.hasher();
        for own in (maps.hashed..dfg.ext_funcs.len()).map(FuncRef::new) {
            maps.declared
                .insert(hasher.hash_one(&dfg.ext_funcs[own].name), own);
        }
        maps.hashed = dfg.ext_funcs.len();
        if let Some(&own) = maps.declared.get(&hasher.hash_one(&name))
            && let other = &dfg.ext_funcs[own]
            && (&other.name, other.colocated, other.patchable)
                == (&name, data.colocated, data.patchable)
            && dfg.signatures.get(other.signature) == source.dfg.signatures.get(data.signature)
        {
            return own;
        }
        let signature = self.map_sig_ref(data.signature);
        self.func.import_function(ExtFuncData {
            name,
            signature,
            ..*data
        })
    }

    /// The copy of `entity`, which `make` makes the first time.
    #[inline]
    fn once<E: Copy + Eq + Hash>(
        &mut self,
        map: fn(&mut Maps) -> &mut Map<E>,
        entity: E,
        make: impl FnOnce(&mut Self) -> E,
    ) -> E {
        map(self.maps).get(&entity).copied().unwrap_or_else(|| {
            let copy = make(self);
            map(self.maps).insert(entity, copy);
            copy
        })
    }
}

#[inline]
fn copy_of(values: &Renaming<Value>, source: &Function, value: Value) -> Value {
    let copy = values
        .get(value)
        .or_else(|| values.get(source.dfg.resolve_aliases(value)));
    copy.expect("definitions come before uses")
}

impl InstructionMapper for Copier<'_> {
    #[inline]
    fn map_value(&mut self, value: Value) -> Value {
        copy_of(&self.maps.values, self.source, value)
    }

    fn map_value_list(&mut self, list: ValueList) -> ValueList {
        let mut copy = ValueList::new();
        for &value in list.as_slice(&self.source.dfg.value_lists) {
            copy.push(self.map_value(value), &mut self.func.dfg.value_lists);
        }
        copy
    }

    fn map_block(&mut self, block: Block) -> Block {
        self.maps
            .blocks
            .get(block)
            .expect("the block can be reached")
    }

    fn map_block_call(&mut self, call: BlockCall) -> BlockCall {
        let pool = &self.source.dfg.value_lists;
        let block = self.map_block(call.block(pool));
        let (values, source) = (&self.maps.values, self.source);
        let args = call
            .args(pool)
            .map(|arg| arg.map_value(|it| copy_of(values, source, it)));
        BlockCall::new(block, args, &mut self.func.dfg.value_lists)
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
                    *name = this.map_name(name);
                }
                // Cranelift would hoist and spill each declaration of one symbol by itself.
                let (all, maps) = (&this.func.global_values, &mut *this.maps);
                let hasher = *maps.symbols.hasher();
                for own in (maps.symbols_listed..all.len()).map(GlobalValue::new) {
                    maps.symbols
                        .entry(hasher.hash_one(&all[own]))
                        .or_insert(own);
                }
                maps.symbols_listed = all.len();
                let known = maps
                    .symbols
                    .get(&hasher.hash_one(&data))
                    .copied()
                    .filter(|&own| all[own] == data);
                known.unwrap_or_else(|| this.func.create_global_value(data))
            },
        )
    }

    fn map_func_ref(&mut self, callee: FuncRef) -> FuncRef {
        self.once(
            |maps| &mut maps.callees,
            callee,
            |this| this.declare(callee),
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
        let copy = |this: &mut Self| {
            let flags = without_promises(this.source.dfg.mem_flags[flags]);
            let region = flags.alias_region().map(|region| {
                let data = this.source.dfg.alias_regions[region].clone();
                this.func.dfg.alias_regions.insert(data)
            });
            (this.func.dfg.mem_flags).insert_unchecked(flags.with_alias_region(region))
        };
        self.once(|maps| &mut maps.flags, flags, copy)
    }
}
