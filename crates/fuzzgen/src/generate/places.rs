//! Objects, the ways to their addresses, and loads and stores.

use super::Generator;
use super::shape::{Field, Shape};
use super::style::Route;
use crate::dialect::{Access, names_result_type};
use crate::runtime::outside;
use cranelift_codegen::ir::{
    AliasRegionData, BlockArg, InstBuilder, JumpTableData, MemFlagsData, Opcode, StackSlot,
    StackSlotData, StackSlotKey, StackSlotKind, TrapCode, Value, types,
};
use cranelift_frontend::Variable;

#[derive(Clone, Copy)]
pub(super) enum Base {
    Slot(StackSlot, u32),
    Outside(u32),
    Value(Value),
    Variable(Variable),
}

/// An object.
#[derive(Clone, Copy)]
pub(super) struct Place {
    pub base: Base,
    /// The index of its shape, which is its alias region too.
    pub shape: usize,
    /// This function does not write it.
    pub is_constant: bool,
    /// Many of its accesses have run-time offsets.
    pub is_indexed: bool,
}

impl Place {
    pub fn new(base: Base, shape: usize) -> Self {
        Self {
            base,
            shape,
            is_constant: false,
            is_indexed: false,
        }
    }

    pub fn outside(shape: usize) -> Self {
        Self::new(
            Base::Outside(outside::OBJECTS + shape as u32 * outside::AREA),
            shape,
        )
    }
}

impl<'a> Generator<'a> {
    pub(super) fn shape(&self, place: Place) -> &'a Shape {
        &self.program.shapes[place.shape]
    }

    pub(super) fn field(&mut self, place: Place) -> Field {
        self.pick(&self.shape(place).fields)
    }

    pub(super) fn any_shape(&mut self) -> usize {
        self.rng.usize(..self.program.shapes.len())
    }

    /// An object in a new slot, which may have unused bytes around it.
    pub(super) fn new_slot(&mut self, shape: usize) -> Place {
        let Shape { size, align, .. } = self.program.shapes[shape];
        let (before, after) = match self.rng.u8(..200) {
            0 => (0, self.rng.u32(4_000..40_000)),
            1..25 => (self.rng.u32(..4) * align, self.rng.u32(..24)),
            _ => (0, 0),
        };
        let align_shift = align.ilog2().max(self.pick(&[0, 0, 3, 4])) as u8;
        let mut data = StackSlotData::new(
            StackSlotKind::ExplicitSlot,
            before + size + after,
            align_shift,
        );
        if self.rng.u8(..) == 0 {
            data.key = Some(StackSlotKey::new(self.rng.u64(..100)));
        }
        Place::new(
            Base::Slot(self.builder.create_sized_stack_slot(data), before),
            shape,
        )
    }

    /// An object whose address is rounded up at run time, from anywhere in its slot's first bytes.
    ///
    /// The slot has that alignment already, or the model could not tell where the object is.
    fn new_realigned(&mut self, shape: usize) -> Place {
        let align = self.program.target.dialect.stack_align;
        let size = self.program.shapes[shape].size + align;
        let data = StackSlotData::new(StackSlotKind::ExplicitSlot, size, align.ilog2() as u8);
        let (slot, start) = (
            self.builder.create_sized_stack_slot(data),
            self.rng.u32(..align),
        );
        let mask = i64::from(align - 1);
        let address = self.address(Place::new(Base::Slot(slot, start), shape), 0);
        let excess = self.builder.ins().band_imm_u(address, mask);
        let negated = self.builder.ins().ineg(excess);
        let padding = self.builder.ins().band_imm_u(negated, mask);
        Place::new(
            Base::Value(self.builder.ins().iadd(address, padding)),
            shape,
        )
    }

    /// An object in a new slot, or now and then at the end of the slot of the last object.
    pub(super) fn new_object(&mut self) -> Place {
        let shape = self.any_shape();
        if self.chance(self.program.style.realigning) {
            return self.new_realigned(shape);
        }
        let Shape { size, align, .. } = self.program.shapes[shape];
        match self.places.last().copied() {
            Some(Place {
                base: Base::Slot(slot, _),
                is_constant: false,
                ..
            }) if self.chance(15) => {
                let data = &mut self.builder.func.sized_stack_slots[slot];
                let start = data.size.next_multiple_of(align);
                data.size = start + size;
                data.align_shift = data.align_shift.max(align.ilog2() as u8);
                Place::new(Base::Slot(slot, start), shape)
            }
            _ => self.new_slot(shape),
        }
    }

    /// An object in scope, most often a recent one.
    fn in_scope(&mut self, shape: Option<usize>, writable: bool) -> Place {
        let fits = |place: &&Place| {
            shape.is_none_or(|shape| shape == place.shape) && !(writable && place.is_constant)
        };
        let count = self.places.iter().filter(fits).count();
        if count > 0 && self.chance(88) {
            let back = self.rng.usize(..count).min(self.rng.usize(..2 * count));
            return *self
                .places
                .iter()
                .rev()
                .filter(fits)
                .nth(back)
                .expect("it was counted");
        }
        let shape = shape.unwrap_or_else(|| self.any_shape());
        if writable || self.rng.bool() {
            return Place::outside(shape);
        }
        let start = outside::SIZE - self.program.shapes[shape].size;
        Place {
            is_constant: true,
            ..Place::new(Base::Outside(start), shape)
        }
    }

    /// An object, of `shape` if that is given, reached by one of the program's routes.
    pub(super) fn place(&mut self, shape: Option<usize>, writable: bool) -> Place {
        let mut place = self.in_scope(shape, writable);
        let mut may_be_constant = place.is_constant;
        for _ in 0..3 {
            let address = match self.pick(&self.program.style.routes) {
                Route::Direct => break,
                Route::Stored => {
                    let holder = self.in_scope(None, false);
                    let field = self.field(holder);
                    if field.pointee.is_none()
                        || shape.is_some_and(|shape| field.pointee != Some(shape))
                    {
                        break;
                    }
                    place.shape = field.pointee.unwrap_or(place.shape);
                    self.load(
                        holder,
                        field.offset,
                        Access::plain(Opcode::Load, self.pointer),
                    )
                }
                Route::Spilled => {
                    let address = self.address(place, 0);
                    self.spill(address)
                }
                Route::Disguised => {
                    let address = self.address(place, 0);
                    let inverted = self.builder.ins().bnot(address);
                    self.builder.ins().bnot(inverted)
                }
                route @ (Route::Select | Route::Branch) => {
                    let other = self.in_scope(Some(place.shape), writable);
                    may_be_constant |= other.is_constant;
                    let choices = [place, other].map(|place| self.address(place, 0));
                    let condition = self.condition();
                    self.choose(route, condition, choices)
                }
            };
            place = Place::new(Base::Value(address), place.shape);
            // A later statement would take it to be writable.
            if self.chance(30) && !may_be_constant {
                self.places.push(place);
            }
        }
        place
    }

    /// The first of `choices` if `condition` holds, and else the second.
    pub(super) fn choose(&mut self, route: Route, condition: Value, choices: [Value; 2]) -> Value {
        if let Route::Select = route {
            return match self.chance(90) || !self.program.target.dialect.spectre_guards {
                true => self.builder.ins().select(condition, choices[0], choices[1]),
                false => self
                    .builder
                    .ins()
                    .select_spectre_guard(condition, choices[0], choices[1]),
            };
        }
        let join = self.builder.create_block();
        let chosen = self.builder.append_block_param(join, self.pointer);
        let [first, second] = choices.map(|choice| [BlockArg::from(choice)]);
        match self.rng.u8(..4) {
            0 => {
                self.builder
                    .ins()
                    .brif(condition, join, &first, join, &second);
            }
            1 => {
                let index = self.resize(condition, types::I32);
                let [first, second] =
                    [first, second].map(|args| self.builder.func.dfg.block_call(join, &args));
                let table = self
                    .builder
                    .create_jump_table(JumpTableData::new(first, &[second]));
                self.builder.ins().br_table(index, table);
            }
            _ => {
                let arm = self.builder.create_block();
                self.builder.ins().brif(condition, arm, &[], join, &second);
                self.builder.switch_to_block(arm);
                self.statements(0..2);
                self.builder.ins().jump(join, &first);
            }
        }
        self.builder.switch_to_block(join);
        chosen
    }

    /// The address of the byte at `offset`, in one of the forms that frontends write.
    pub(super) fn address(&mut self, place: Place, offset: i64) -> Value {
        let (base, offset) = match place.base {
            Base::Slot(slot, start) => {
                let offset = offset + i64::from(start);
                let size = self.builder.func.sized_stack_slots[slot].size;
                let folded = if (0..size.into()).contains(&offset) && self.chance(60) {
                    offset
                } else {
                    0
                };
                (
                    self.builder
                        .ins()
                        .stack_addr(self.pointer, slot, folded as i32),
                    offset - folded,
                )
            }
            Base::Outside(start) => (self.memory, offset + i64::from(start)),
            Base::Value(value) => (value, offset),
            Base::Variable(variable) => (self.builder.use_var(variable), offset),
        };
        match self.rng.u8(..20) {
            0 => {
                let negated = self.constant(self.pointer, -offset);
                self.builder.ins().isub(base, negated)
            }
            1 => {
                let [count, stride] =
                    [offset / 2, 2].map(|number| self.constant(self.pointer, number));
                let product = self.builder.ins().imul(count, stride);
                let address = self.builder.ins().iadd(product, base);
                self.builder.ins().iadd_imm_s(address, offset % 2)
            }
            _ if offset == 0 => base,
            _ => self.builder.ins().iadd_imm_s(base, offset),
        }
    }

    /// Some of the time, moves `address` by a run-time multiple of `stride`, within `room` bytes.
    pub(super) fn maybe_index(
        &mut self,
        place: Place,
        address: Value,
        stride: u32,
        room: u32,
    ) -> Value {
        let percent = if place.is_indexed {
            60
        } else {
            self.program.style.indexing
        };
        if room < stride || !self.chance(percent) {
            return address;
        }
        let index = self.index(room / stride + 1);
        let offset = match stride.is_power_of_two() && self.rng.bool() {
            true => self
                .builder
                .ins()
                .ishl_imm_u(index, i64::from(stride.ilog2())),
            false => self.builder.ins().imul_imm_u(index, i64::from(stride)),
        };
        if self.chance(85) {
            return self.builder.ins().iadd(address, offset);
        }
        let last = self
            .builder
            .ins()
            .iadd_imm_u(address, i64::from(room - room % stride));
        self.builder.ins().isub(last, offset)
    }

    /// A load or store of a field, or of any bytes as any type.
    pub(super) fn access(&mut self, place: Place, field: Field, opcode: Opcode) -> (u32, Access) {
        let style = &self.program.style;
        let dialect = &self.program.target.dialect;
        let all = if opcode == Opcode::Load {
            &dialect.loads
        } else {
            &dialect.stores
        };
        let (mut offset, mut ty) = (field.offset, field.ty);
        if self.chance(style.punning) {
            let size = self.shape(place).size;
            let view = match self.rng.u8(..3) {
                0 => self.pick(all).memory,
                1 => self.pick(&style.types),
                _ => self.pick(&[types::I8, types::I16, types::I32, types::I64]),
            };
            if view.bytes() <= size {
                ty = view;
                offset = (offset + self.rng.u32(..field.ty.bytes())).min(size - ty.bytes());
                if self.chance(75) {
                    offset -= offset % ty.bytes();
                }
            }
        }

        let (has_order, resizes) = (self.chance(style.byte_orders), self.chance(25));
        let fits = |access: &&Access| {
            access.memory == ty
                && access.order.is_some() == has_order
                && (resizes || access.register == ty)
        };
        let candidates: Vec<&Access> = all.iter().filter(fits).collect();
        match self.rng.choice(candidates) {
            Some(&access) => (offset, access),
            None => (field.offset, Access::plain(opcode, field.ty)),
        }
    }

    /// The flags of an access to `place` that promises nothing.
    pub(super) fn region_flags(&mut self, place: Place) -> MemFlagsData {
        let region = (self.program.style.alias_regions && place.shape > 0).then(|| {
            self.builder.func.dfg.alias_regions.insert(AliasRegionData {
                user_id: place.shape as u32,
                description: format!("shape {}", place.shape).into(),
            })
        });
        MemFlagsData::new().with_alias_region(region)
    }

    /// The flags, the address and the immediate offset of an access.
    fn operands(
        &mut self,
        place: Place,
        offset: u32,
        access: Access,
    ) -> (MemFlagsData, Value, i32) {
        let (shape, width) = (self.shape(place), access.memory.bytes());
        let mut flags = self.region_flags(place);
        if let Some(order) = access.order {
            flags.set_endianness(order);
        }
        // Pulley has the other byte order only for accesses that do not trap.
        if access.order.is_some() || !self.chance(self.program.style.trapping) {
            flags.set_notrap();
        } else if self.chance(if matches!(place.base, Base::Outside(_)) {
            70
        } else {
            4
        }) {
            // This keeps a slot in memory.
            flags = flags.with_trap_code(Some(TrapCode::unwrap_user(self.rng.u8(1..200))));
        }
        if shape.align >= width && offset.is_multiple_of(width) && self.rng.bool() {
            flags.set_aligned();
        }
        if place.is_constant && !matches!(place.base, Base::Slot(..)) && self.chance(60) {
            flags.set_readonly();
            if matches!(place.base, Base::Outside(_)) && self.rng.bool() {
                flags.set_can_move();
            }
        }

        let offset = offset as i32;
        let detour = self.rng.i32(-40..40);
        let immediate = self.pick(&[offset, offset, offset, offset, 0, 0, 0, detour]);
        let address = self.address(place, (offset - immediate).into());
        let room = shape.size.saturating_sub(offset as u32 + width);
        (
            flags,
            self.maybe_index(place, address, width, room),
            immediate,
        )
    }

    pub(super) fn load(&mut self, place: Place, offset: u32, access: Access) -> Value {
        let (flags, address, offset) = self.operands(place, offset, access);
        let flags = self.builder.func.dfg.mem_flags.insert_unchecked(flags);
        let ty = if names_result_type(access.opcode) {
            access.register
        } else {
            self.pointer
        };
        let (inst, dfg) = self
            .builder
            .ins()
            .Load(access.opcode, ty, flags, offset.into(), address);
        dfg.first_result(inst)
    }

    pub(super) fn store(&mut self, place: Place, offset: u32, access: Access, value: Value) {
        let (flags, address, offset) = self.operands(place, offset, access);
        let flags = self.builder.func.dfg.mem_flags.insert_unchecked(flags);
        self.builder.ins().Store(
            access.opcode,
            access.register,
            flags,
            offset.into(),
            value,
            address,
        );
    }
}
