//! The body of a function: its locals, its blocks and the branches between them.

use super::calls::Param;
use super::places::{Base, Place};
use super::style::Statement;
use super::{Generator, Program};
use crate::runtime::DELIBERATE_TRAP;
use crate::runtime::outside;
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::*;
use cranelift_codegen::ir::{
    ArgumentPurpose, Block, Function, InstBuilder, InstructionData, JumpTableData, MemFlagsData,
    SourceLoc, UserFuncName, Value,
};
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};
use fastrand::Rng;

pub(super) fn function(rng: &mut Rng, program: &Program, index: usize) -> Function {
    let prototype = &program.prototypes[index];
    let name = UserFuncName::testcase(&prototype.name);
    let mut func = Function::with_name_signature(name, prototype.signature.clone());
    let mut context = FunctionBuilderContext::new();
    let mut builder = FunctionBuilder::new(&mut func, &mut context);
    let entry = builder.create_block();
    builder.append_block_params_for_function_params(entry);
    builder.switch_to_block(entry);
    builder.seal_block(entry);
    let params = builder.block_params(entry).to_vec();

    let mut generator = Generator {
        rng,
        program,
        index,
        pointer: program.target.dialect.pointer,
        memory: params[0],
        inputs: [params[1], params[2]],
        depth: params
            .get(3)
            .copied()
            .unwrap_or_else(|| builder.ins().iconst(I64, 2)),
        hash: builder.declare_var(I64),
        fuel: builder.declare_var(I64),
        builder,
        places: Vec::new(),
        held: Vec::new(),
        exits: Vec::new(),
        nesting: 0,
    };
    generator.take_params(params.get(4..).unwrap_or_default());
    if index > 0 && generator.chance(35) {
        // As small as an accessor, so that it is inlined.
        generator.statements(1..3);
        generator.epilogue();
    } else {
        generator.declare_locals();
        generator.body();
    }
    generator.builder.seal_all_blocks();
    generator
        .builder
        .finalize(program.target.stock.frontend_config());

    if rng.bool() {
        share_jump_table(&mut func);
    }
    if rng.u8(..3) == 0 {
        shuffle_blocks(rng, &mut func);
    }
    if rng.bool() {
        func.dfg.resolve_all_aliases();
    }
    func
}

impl Generator<'_> {
    fn take_params(&mut self, params: &[Value]) {
        let fuel = self.rng.u8(1..6);
        let fuel = self.constant(I64, fuel);
        self.builder.def_var(self.fuel, fuel);
        self.builder.def_var(self.hash, self.inputs[1]);
        if self.index > 0 && self.rng.bool() {
            self.log_call();
        }

        for (&param, &value) in self.program.prototypes[self.index]
            .params
            .iter()
            .zip(params)
        {
            let place = match param {
                Param::Scalar(_) => {
                    self.held.push(value);
                    continue;
                }
                Param::Shared(shape) => Place {
                    is_constant: true,
                    ..Place::new(Base::Value(value), shape)
                },
                Param::Pointer(shape, _) => Place::new(Base::Value(value), shape),
            };
            if let Param::Pointer(_, ArgumentPurpose::StructReturn) = param {
                self.initialize(place);
            }
            self.places.push(place);
        }
    }

    fn declare_locals(&mut self) {
        let slots = match self.rng.u16(..1000) {
            0 => self.rng.u8(60..140),
            _ if self.index == 0 => self.rng.u8(1..=3),
            _ => self.rng.u8(..=2),
        };
        for _ in 0..slots {
            let mut place = self.new_object();
            if self.chance(25) {
                place.base = Base::Value(self.address(place, 0));
            }
            self.initialize(place);
            place.is_indexed = self.program.style.buffers && self.chance(30);
            self.places.push(place);
        }

        let repoints = |statement: &Statement| matches!(statement, Statement::Repoint);
        if self.program.style.statements.iter().any(repoints) {
            for _ in 0..self.rng.u8(1..=2) {
                let place = self.place(None, true);
                let (variable, address) = (
                    self.builder.declare_var(self.pointer),
                    self.address(place, 0),
                );
                self.builder.def_var(variable, address);
                self.places
                    .push(Place::new(Base::Variable(variable), place.shape));
            }
        }
    }

    /// Adds this call to the log, as the helpers do.
    fn log_call(&mut self) {
        let (flags, offset) = (MemFlagsData::trusted(), outside::LOG as i32);
        let log = self.builder.ins().load(I64, flags, self.memory, offset);
        let log = self
            .builder
            .ins()
            .imul_imm_u(log, 2 * self.index as i64 + 1);
        let log = self.builder.ins().iadd(log, self.inputs[0]);
        self.builder.ins().store(flags, log, self.memory, offset);
    }

    /// Blocks that branch anywhere, which gives irreducible loops and unreachable blocks too.
    fn body(&mut self) {
        let count = match self.rng.u8(..200) {
            0 => self.rng.usize(12..40),
            1..12 => self.rng.usize(6..12),
            12..120 if self.index == 0 => self.rng.usize(3..6),
            _ => self.rng.usize(1..3),
        };
        let blocks: Vec<Block> = (0..count).map(|_| self.builder.create_block()).collect();
        self.builder.ins().jump(blocks[0], &[]);
        for (position, &block) in blocks.iter().enumerate() {
            self.builder.switch_to_block(block);
            if self.chance(10) {
                self.builder.set_srcloc(SourceLoc::new(position as u32));
            }
            let (earlier, later) = blocks.split_at(position + 1);
            self.exits = later.to_vec();
            self.scoped(|this| {
                if position == 0
                    && this.index + 1 < this.program.prototypes.len()
                    && this.chance(80)
                {
                    match this.index == 0 && this.chance(2) {
                        true => this.call_often(1),
                        false => this.call_generated(this.index + 1),
                    }
                }
                for _ in 0..this.rng.u8(1..=3) {
                    this.statement();
                }
                if later.is_empty() && this.chance(30) {
                    let (last, condition) = (this.builder.create_block(), this.condition());
                    let back = this.pick(earlier);
                    this.branch_back(condition, back, last);
                    this.builder.switch_to_block(last);
                }
                match later.is_empty() || (position > 0 && this.chance(6)) {
                    true => this.epilogue(),
                    false => this.branch(earlier, later),
                }
            });
        }
    }

    fn branch(&mut self, earlier: &[Block], later: &[Block]) {
        let next = if self.chance(90) {
            later[0]
        } else {
            self.pick(later)
        };
        match self.rng.u8(..10) {
            0..2 => {
                self.builder.ins().jump(next, &[]);
            }
            2..6 => {
                let (condition, other) = (self.condition(), self.pick(later));
                self.builder.ins().brif(condition, other, &[], next, &[]);
            }
            6..9 => {
                let (condition, back) = (self.condition(), self.pick(earlier));
                self.branch_back(condition, back, next);
            }
            _ => {
                let cases: Vec<Block> = (0..self.rng.u8(..5)).map(|_| self.pick(later)).collect();
                let index = self.index(cases.len() as u32 + 2);
                let index = self.resize(index, I32);
                let dfg = &mut self.builder.func.dfg;
                let cases: Vec<_> = cases
                    .iter()
                    .map(|&case| dfg.block_call(case, &[]))
                    .collect();
                let table = JumpTableData::new(dfg.block_call(next, &[]), &cases);
                let table = self.builder.create_jump_table(table);
                self.builder.ins().br_table(index, table);
            }
        }
    }

    /// Every edge that goes back burns fuel, so that the function ends.
    fn branch_back(&mut self, condition: Value, back: Block, next: Block) {
        let fuel = self.builder.use_var(self.fuel);
        let less = self.builder.ins().iadd_imm_s(fuel, -1);
        self.builder.def_var(self.fuel, less);
        let mut again = self
            .builder
            .ins()
            .icmp_imm_s(IntCC::SignedGreaterThan, fuel, 0);
        if self.rng.bool() {
            let holds = self.builder.ins().icmp_imm_u(IntCC::NotEqual, condition, 0);
            again = self.builder.ins().band(again, holds);
        }
        self.builder.ins().brif(again, back, &[], next, &[]);
    }

    fn epilogue(&mut self) {
        self.exits.clear();
        for index in 0..self.places.len().min(6) {
            for _ in 0..self.rng.u8(..=2) {
                self.observe_place(self.places[index]);
            }
        }
        if let Some(&held) = self.rng.choice(&self.held) {
            self.observe(held);
        }
        if self.tail_call() {
            return;
        }
        let prototype = &self.program.prototypes[self.index];
        let mut results = vec![self.builder.use_var(self.hash)];
        if let Some(shape) = prototype.returned_shape {
            // The first object in scope is the first parameter, which outlives this call.
            let place = if self.chance(80) {
                self.places[0]
            } else {
                Place::outside(shape)
            };
            results.push(self.address(place, 0));
        }
        self.builder
            .ins()
            .return_(&results[..prototype.signature.returns.len()]);
    }

    /// Runs `body` in a scope of its own if `condition` holds.
    pub(super) fn when(&mut self, condition: Value, body: impl FnOnce(&mut Self)) {
        let (arm, join) = (self.builder.create_block(), self.builder.create_block());
        self.builder.ins().brif(condition, arm, &[], join, &[]);
        if self.chance(25) {
            self.builder.set_cold_block(arm);
        }
        self.builder.switch_to_block(arm);
        self.scoped(body);
        self.builder.ins().jump(join, &[]);
        self.builder.switch_to_block(join);
    }

    pub(super) fn if_else(&mut self) {
        let condition = self.condition();
        if self.rng.bool() {
            return self.when(condition, |this| this.statements(1..3));
        }
        let [first, second, join] = [(); 3].map(|()| self.builder.create_block());
        self.builder.ins().brif(condition, first, &[], second, &[]);
        for arm in [first, second] {
            self.builder.switch_to_block(arm);
            self.statements(1..3);
            let exit = self
                .rng
                .choice(&self.exits)
                .copied()
                .filter(|_| self.chance(10));
            self.builder.ins().jump(exit.unwrap_or(join), &[]);
        }
        self.builder.switch_to_block(join);
    }

    /// A loop whose store is overwritten after it, and is seen only on the way round.
    pub(super) fn retry(&mut self) {
        let place = Place::outside(self.any_shape());
        let (field, address) = (self.field(place), self.address(place, 0));
        let flags = self.region_flags(place).with_notrap();
        let store = |this: &mut Self, value| {
            let offset = field.offset as i32;
            this.builder.ins().store(flags, value, address, offset);
        };
        let [first, last] = [(); 2].map(|()| self.value(field.ty));
        let condition = self.condition();
        let [head, again, done] = [(); 3].map(|()| self.builder.create_block());
        self.builder.ins().jump(head, &[]);

        self.builder.switch_to_block(head);
        store(self, first);
        self.spill(address);
        self.branch_back(condition, again, done);

        self.builder.switch_to_block(again);
        self.scoped(|this| {
            this.call_helper();
            this.statements(0..2);
            this.observe_place(place);
        });
        self.builder.ins().jump(head, &[]);

        self.builder.switch_to_block(done);
        store(self, last);
    }

    /// Traps on some inputs, which shows the outside memory as it is at this point.
    pub(super) fn trap_sometimes(&mut self) {
        let condition = self.condition();
        if self.rng.bool() {
            self.builder.ins().trapnz(condition, DELIBERATE_TRAP);
        } else {
            self.when(condition, Self::trap);
        }
    }

    /// Traps, and goes on in a block that nothing reaches.
    pub(super) fn trap(&mut self) {
        self.builder.ins().trap(DELIBERATE_TRAP);
        let unreachable = self.builder.create_block();
        self.builder.switch_to_block(unreachable);
    }
}

/// Gives a `br_table` a twin that uses the same table, and a store's effect on one side only.
///
/// The table must have no arguments yet: Cranelift's own passes would remove those twice.
fn share_jump_table(func: &mut Function) {
    let found = func.layout.blocks().find_map(|block| {
        let branch = func.layout.last_inst(block)?;
        let InstructionData::BranchTable { arg, table, .. } = func.dfg.insts[branch] else {
            return None;
        };
        let store = func
            .layout
            .block_insts(block)
            .rfind(|&inst| func.dfg.insts[inst].opcode().can_store());
        let edges = func.dfg.jump_tables[table].all_branches();
        let is_bare = edges
            .iter()
            .all(|edge| edge.len(&func.dfg.value_lists) == 0);
        is_bare.then_some((branch, arg, table, store))
    });
    let Some((branch, index, table, store)) = found else {
        return;
    };
    let condition = func
        .dfg
        .block_params(func.layout.entry_block().expect("it has a body"))[1];
    let mut pos = FuncCursor::new(func).at_inst(branch);
    let twins = [(); 2].map(|()| pos.func.dfg.make_block());
    let condition = pos.ins().band_imm_u(condition, 4);
    pos.func
        .replace(branch)
        .brif(condition, twins[0], &[], twins[1], &[]);
    for twin in twins {
        pos.func.layout.append_block(twin);
        pos.goto_bottom(twin);
        if let Some(store) =
            store.filter(|&store| twin == twins[0] && !pos.func.dfg.has_results(store))
        {
            pos.func.layout.remove_inst(store);
            pos.insert_inst(store);
        }
        pos.ins().br_table(index, table);
    }
}

fn shuffle_blocks(rng: &mut Rng, func: &mut Function) {
    let mut blocks: Vec<Block> = func.layout.blocks().skip(1).collect();
    rng.shuffle(&mut blocks);
    for block in blocks {
        let is_cold = func.layout.is_cold(block);
        let insts: Vec<_> = func.layout.block_insts(block).collect();
        insts.iter().for_each(|&inst| func.layout.remove_inst(inst));
        func.layout.remove_block(block);
        func.layout.append_block(block);
        insts
            .iter()
            .for_each(|&inst| func.layout.append_inst(inst, block));
        if is_cold {
            func.layout.set_cold(block);
        }
    }
}
