//! Statements that read, write and compare objects.

use super::Generator;
use super::places::{Base, Place};
use super::shape::Field;
use super::style::{Route, Statement};
use crate::dialect::Access;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::*;
use cranelift_codegen::ir::{
    AtomicRmwOp, DebugTag, InstBuilder, LibCall, Opcode, StackSlotData, StackSlotKind, TrapCode,
    UserStackMapEntry, Value,
};
use std::ops::Range;

const MAX_NESTING: u32 = 3;

impl Generator<'_> {
    /// Runs `body`, whose objects and values go out of scope afterwards.
    pub(super) fn scoped(&mut self, body: impl FnOnce(&mut Self)) {
        let (places, held) = (self.places.len(), self.held.len());
        self.nesting += 1;
        body(self);
        self.nesting -= 1;
        self.places.truncate(places);
        self.held.truncate(held);
    }

    /// A few statements in a scope of their own.
    pub(super) fn statements(&mut self, count: Range<u32>) {
        if self.nesting < MAX_NESTING {
            let count = self.rng.u32(count);
            self.scoped(|this| (0..count).for_each(|_| this.statement()));
        }
    }

    pub(super) fn statement(&mut self) {
        if self.program.target.dialect.traps && self.program.style.trapping > 0 && self.chance(1) {
            self.trap_sometimes();
        }
        match self.pick(&self.program.style.statements) {
            Statement::Store => {
                let place = self.place(None, true);
                let field = self.field(place);
                self.store_field(place, field);
            }
            Statement::Observe => {
                let place = self.place(None, false);
                self.observe_place(place);
            }
            Statement::Hold => {
                let place = self.place(None, false);
                let field = self.field(place);
                let value = self.load_field(place, field);
                self.held.push(value);
            }
            Statement::Move => {
                let to = self.place(None, true);
                self.move_into(to, false);
            }
            Statement::Copy => {
                let to = self.place(None, true);
                self.copy_into(to, false);
            }
            Statement::Fill => {
                let place = self.place(None, true);
                self.fill(place, false);
            }
            Statement::Repoint => self.repoint(),
            Statement::Nullable => self.nullable(),
            Statement::CompareAddresses => self.compare_addresses(),
            Statement::Walk => self.walk(),
            Statement::Atomic => self.atomic(),
            Statement::Annotate => self.annotate(),
            Statement::Scope => self.temporary(),
            Statement::Snapshot => self.snapshot(),
            Statement::Relay => self.relay(),
            Statement::Bulk => self.bulk(),
            Statement::Memcmp => self.compare_bytes(),
            Statement::Lanes => self.lanes(),
            Statement::Reload => self.repeat_loads(),
            Statement::Constant => self.read_constant(),
            Statement::Count => self.counted_loop(),
            Statement::Retest => self.repeat_tests(),
            Statement::Capture => self.capture(),
            Statement::If => self.if_else(),
            Statement::Match => self.match_variant(),
            Statement::Retry => self.retry(),
            Statement::Never => self.never(),
            Statement::Helper => self.call_helper(),
            Statement::Call => self.call_any(),
        }
    }

    pub(super) fn store_field(&mut self, place: Place, field: Field) {
        let (offset, access) = self.access(place, field, Opcode::Store);
        let value = match field.pointee {
            Some(shape) if access.register == self.pointer => {
                let pointee = self.place(Some(shape), true);
                self.address(pointee, 0)
            }
            _ => self.value(access.register),
        };
        self.store(place, offset, access, value);
    }

    fn load_field(&mut self, place: Place, field: Field) -> Value {
        let (offset, access) = self.access(place, field, Opcode::Load);
        self.load(place, offset, access)
    }

    /// Observes a field of `place`, or of an object that it points to.
    pub(super) fn observe_place(&mut self, place: Place) {
        let field = self.field(place);
        if let Some(shape) = field.pointee {
            let address = self.load(
                place,
                field.offset,
                Access::plain(Opcode::Load, self.pointer),
            );
            return self.observe_place(Place::new(Base::Value(address), shape));
        }
        let value = self.load_field(place, field);
        self.observe(value);
    }

    /// Gives most fields of a new object a value.
    pub(super) fn initialize(&mut self, place: Place) {
        match self.pick(&self.program.style.statements) {
            Statement::Copy => _ = self.copy_into(place, true),
            Statement::Move => _ = self.move_into(place, true),
            Statement::Fill => self.fill(place, true),
            _ => self.initialize_fields(place),
        }
    }

    fn initialize_fields(&mut self, place: Place) {
        // Other views than those of the fields would often meet padding.
        if self.chance(self.program.style.punning) {
            self.fill(place, true);
        }
        for &field in &self.shape(place).fields {
            if field.pointee.is_some() || self.chance(10) {
                self.store_field(place, field);
            } else if self.chance(97) {
                let value = self.value(field.ty);
                self.store(
                    place,
                    field.offset,
                    Access::plain(Opcode::Store, field.ty),
                    value,
                );
            }
        }
    }

    /// An object with a short life, whose space others can share.
    pub(super) fn temporary(&mut self) {
        self.scoped(|this| {
            let mut place = this.new_object();
            this.initialize(place);
            place.is_indexed = this.program.style.buffers;
            this.places.extend([place; 2]);
            this.statements(0..4);
            this.observe_place(place);
            if matches!(place.base, Base::Slot(_, 0)) && this.chance(25) {
                this.end_life(place);
            }
        });
    }

    /// A copy that is only read, and can be read from its source unless that changes meanwhile.
    fn snapshot(&mut self) {
        self.scoped(|this| {
            let shape = this.any_shape();
            let mut place = this.new_slot(shape);
            let source = match this.chance(75) {
                true => this.copy_into(place, true),
                false => this.move_into(place, true),
            };
            (place.is_constant, place.is_indexed) = (true, true);
            this.places.push(place);
            for _ in 0..2 {
                this.statements(0..2);
                let field = this.field(place);
                if !source.is_constant && this.chance(30) {
                    let alias = if this.rng.bool() {
                        source
                    } else {
                        this.place(Some(shape), true)
                    };
                    this.store_field(alias, field);
                }
                let value = this.load_field(place, field);
                this.observe(value);
            }
        });
    }

    fn compare_bytes(&mut self) {
        let first = self.place(None, false);
        let (second, field) = (self.place(Some(first.shape), false), self.field(first));
        let [a, b] = [first, second].map(|place| self.address(place, field.offset.into()));
        let len = self.constant(self.pointer, field.ty.bytes());
        if let Some(order) = self.call_libcall(LibCall::Memcmp, [a, b, len]) {
            let [x, y] = [self.number(), self.number()];
            let chosen = self.builder.ins().select(order, x, y);
            self.observe(chosen);
        }
    }

    /// Some bytes of `place`, which often start and end with fields.
    fn byte_range(&mut self, place: Place, whole: bool) -> Range<u32> {
        let size = self.shape(place).size;
        if whole || self.rng.bool() {
            return 0..size;
        }
        let [a, b] = match self.chance(self.program.style.punning + 10) {
            true => [self.rng.u32(..=size), self.rng.u32(..=size)],
            false => {
                let [first, last] = [self.field(place), self.field(place)];
                [first.offset, last.offset + last.ty.bytes()]
            }
        };
        a.min(b)..a.max(b)
    }

    /// The source of a copy to `bytes` of `to`, which are cut to fit, and its offset.
    fn source(&mut self, to: Place, bytes: &mut Range<u32>, whole: bool) -> (Place, u32) {
        if whole || self.chance(65) {
            return (self.place(Some(to.shape), false), bytes.start);
        }
        let from = self.place(None, false);
        let start = self.byte_range(from, false).start;
        bytes.end = bytes.end.min(bytes.start + self.shape(from).size - start);
        (from, start)
    }

    /// Copies with loads and stores, as frontends move small structs. Returns the source.
    fn move_into(&mut self, to: Place, whole: bool) -> Place {
        let mut bytes = self.byte_range(to, whole);
        let (from, start) = self.source(to, &mut bytes, whole);
        let widest = self.pick(&[I64, I64, I64, I64, I32, I128, I8X16, F64]);
        let types = &self.program.target.dialect.types;
        let mut pieces = Vec::new();
        let mut done = 0;
        while pieces.len() < 8 {
            let fits = |ty: &Type| ty.bytes() <= bytes.len() as u32 - done && types.contains(ty);
            let Some(ty) = [widest, I64, I32, I16, I8].into_iter().find(fits) else {
                break;
            };
            pieces.push((
                done,
                ty,
                self.load(from, start + done, Access::plain(Opcode::Load, ty)),
            ));
            done += ty.bytes();
        }
        if self.chance(15) {
            self.statements(1..2);
        }
        for (offset, ty, value) in pieces {
            self.store(
                to,
                bytes.start + offset,
                Access::plain(Opcode::Store, ty),
                value,
            );
        }
        from
    }

    /// Copies with a call. Returns the source.
    fn copy_into(&mut self, to: Place, whole: bool) -> Place {
        let mut bytes = self.byte_range(to, whole);
        let (from, start) = self.source(to, &mut bytes, whole);
        let source = self.address(from, start.into());
        let len = bytes.len() as u32;
        let source = self.maybe_index(
            from,
            source,
            len.max(1),
            self.shape(from).size - start - len,
        );
        let libcall = self.pick(&[LibCall::Memcpy, LibCall::Memmove]);
        self.write_bytes(libcall, to, bytes, source, whole);
        from
    }

    fn fill(&mut self, place: Place, whole: bool) {
        let bytes = self.byte_range(place, whole);
        let ty = self.pick(&[I32, I32, I32, I8, I64]);
        let byte = if self.chance(40) {
            self.constant(ty, 0)
        } else {
            self.value(ty)
        };
        self.write_bytes(LibCall::Memset, place, bytes, byte, whole);
    }

    fn write_bytes(
        &mut self,
        libcall: LibCall,
        to: Place,
        bytes: Range<u32>,
        source: Value,
        whole: bool,
    ) {
        let len = bytes.len() as u32;
        let address = self.address(to, bytes.start.into());
        let address = self.maybe_index(to, address, len.max(1), self.shape(to).size - bytes.end);
        let len = match !whole && self.chance(self.program.style.run_time_lengths) {
            true => self.index(len + 1),
            false => self.constant(self.pointer, len),
        };
        let result = self.call_libcall(libcall, [address, source, len]);
        if let Some(result) = result.filter(|_| bytes.start == 0 && self.chance(15)) {
            self.places.push(Place::new(Base::Value(result), to.shape));
        }
    }

    /// Assigns to a pointer variable, which becomes a block parameter where paths meet.
    fn repoint(&mut self) {
        let variables = self.places.iter().filter_map(|place| match place.base {
            Base::Variable(variable) => Some((variable, place.shape)),
            _ => None,
        });
        if let Some((variable, shape)) = self.rng.choice(variables.collect::<Vec<_>>()) {
            let place = self.place(Some(shape), true);
            let address = self.address(place, 0);
            self.builder.def_var(variable, address);
        }
    }

    /// Uses a pointer that may be null, after a test. A speculated load would crash.
    fn nullable(&mut self) {
        let place = self.place(None, true);
        let (address, null) = (self.address(place, 0), self.constant(self.pointer, 0));
        let condition = self.condition();
        let route = self.pick(&[Route::Select, Route::Branch]);
        let pointer = self.choose(route, condition, [address, null]);
        let compared = self.builder.ins().icmp(IntCC::NotEqual, pointer, null);
        let guard = self.pick(&[condition, pointer, compared]);
        self.when(guard, |this| {
            let place = Place::new(Base::Value(pointer), place.shape);
            this.places.extend([place; 3]);
            this.statements(0..3);
            this.observe_place(place);
        });
    }

    fn compare_addresses(&mut self) {
        let first = self.place(None, false);
        let is_one_object = self.rng.bool();
        let second = if is_one_object {
            first
        } else {
            self.place(None, false)
        };
        let [x, y] = [first, second].map(|place| {
            let offset = self.field(place).offset;
            self.address(place, offset.into())
        });
        let (any, equality) = (
            self.pick(IntCC::all()),
            self.pick(&[IntCC::Equal, IntCC::NotEqual]),
        );
        let outcome = match self.rng.u8(..8) {
            0 | 7 => self.misalignment(first, x),
            1 => self.builder.ins().icmp_imm_u(equality, x, 0),
            2..5 if is_one_object => self.builder.ins().isub(x, y),
            _ => self
                .builder
                .ins()
                .icmp(if is_one_object { any } else { equality }, x, y),
        };
        self.observe(outcome);
        if self.chance(15) {
            self.builder
                .ins()
                .trapz(x, TrapCode::BAD_CONVERSION_TO_INTEGER);
        }
    }

    /// The low bits of `address`, which is in `place`, or of the address of a slot with no bytes.
    fn misalignment(&mut self, place: Place, mut address: Value) -> Value {
        let mut align = self.shape(place).align;
        if self.chance(25) {
            let data = StackSlotData::new(StackSlotKind::ExplicitSlot, 0, 4);
            let slot = self.builder.create_sized_stack_slot(data);
            (address, align) = (self.builder.ins().stack_addr(self.pointer, slot, 0), 16);
        } else if let Base::Slot(slot, _) = place.base {
            align = 1 << self.builder.func.sized_stack_slots[slot].align_shift;
        }
        let mask = align.min(self.program.target.dialect.stack_align) - 1;
        self.builder.ins().band_imm_u(address, i64::from(mask))
    }

    /// A loop in which a pointer runs over the start of an object.
    fn walk(&mut self) {
        let place = self.place(None, true);
        let ty = self.shape(place).fields[0].ty;
        let count = (self.shape(place).size / ty.bytes()).min(6);
        let (start, end) = (
            self.address(place, 0),
            self.address(place, (count * ty.bytes()).into()),
        );
        let (body, after) = (self.builder.create_block(), self.builder.create_block());
        let cursor = self.builder.append_block_param(body, self.pointer);
        self.builder.ins().jump(body, &[start.into()]);

        self.builder.switch_to_block(body);
        let flags = self.region_flags(place);
        let (old, new) = (
            self.builder.ins().load(ty, flags, cursor, 0),
            self.value(ty),
        );
        self.builder.ins().store(flags, new, cursor, 0);
        self.observe(old);
        let next = self.builder.ins().iadd_imm_u(cursor, i64::from(ty.bytes()));
        let cond = self.pick(&[IntCC::NotEqual, IntCC::UnsignedLessThan]);
        let more = self.builder.ins().icmp(cond, next, end);
        self.builder
            .ins()
            .brif(more, body, &[next.into()], after, &[]);
        self.builder.switch_to_block(after);
    }

    fn atomic(&mut self) {
        let place = self.place(None, true);
        let field = self.field(place);
        let ty = Type::int_with_byte_size(field.ty.bytes().min(8) as u16).expect("a power of two");
        let (flags, address) = (
            self.region_flags(place),
            self.address(place, field.offset.into()),
        );
        let value = self.value(ty);
        let old = match self.rng.u8(..3) {
            0 => self.builder.ins().atomic_load(ty, flags, address),
            1 => self
                .builder
                .ins()
                .atomic_rmw(ty, flags, AtomicRmwOp::Xchg, address, value),
            _ => {
                self.builder.ins().atomic_store(flags, value, address);
                value
            }
        };
        self.observe(old);
    }

    /// Shows a slot to a debugger or to a garbage collector.
    fn annotate(&mut self) {
        let place = self.place(None, true);
        let Base::Slot(slot, offset) = place.base else {
            return;
        };
        if self.shape(place).size < self.pointer.bytes() || self.rng.bool() {
            let point = self.builder.ins().sequence_point();
            self.builder
                .func
                .debug_tags
                .set(point, [DebugTag::StackSlot(slot), DebugTag::User(offset)]);
        } else {
            let idle = self.import_helper("idle");
            let args = [self.memory, self.memory, self.memory, self.number()];
            let safepoint = self.builder.ins().call(idle, &args);
            let entry = UserStackMapEntry {
                ty: self.pointer,
                slot,
                offset,
            };
            self.builder
                .func
                .dfg
                .append_user_stack_map_entry(safepoint, entry);
        }
    }

    /// What would be undefined, on a path that never runs.
    fn never(&mut self) {
        let never = self.falsehood();
        self.when(never, |this| {
            let place = this.place(None, true);
            let size = i64::from(this.shape(place).size);
            let offset = this.pick(&[-1, size - 1, size + 64, -4096, 0x7fff_fff0, -0x7fff_fff0]);
            let (address, flags) = (this.address(place, offset), this.region_flags(place));
            match this.rng.u8(..6) {
                0 => this.call_setjmp(address),
                1 => {
                    let (source, len) =
                        (this.address(place, 0), this.constant(this.pointer, offset));
                    this.call_libcall(LibCall::Memmove, [source, address, len]);
                }
                2 => {
                    let value = this.number();
                    this.builder.ins().store(flags, value, address, 0);
                }
                3 => {
                    let value = this.builder.ins().load(I64, flags, address, 0);
                    this.observe(value);
                }
                4 => {
                    let caller = this.builder.ins().get_return_address(this.pointer);
                    this.observe(caller);
                }
                _ => {
                    this.statements(1..3);
                    this.trap();
                }
            }
        });
    }
}
