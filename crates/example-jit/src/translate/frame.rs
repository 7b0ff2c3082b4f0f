//! Where values live. This is the only file that tells stack slots from `Variable`s.

use crate::Locals;
use crate::types::{Member, Part, Type, WORD};
use cranelift_codegen::ir::{
    self, InstBuilder, MemFlagsData, StackSlot, StackSlotData, StackSlotKind, Value, types,
};
use cranelift_codegen::isa::TargetFrontendConfig;
use cranelift_frontend::{FunctionBuilder, Variable};
use std::rc::Rc;

/// Something that holds a value: a local, a temporary, or a field or element of one.
#[derive(Clone)]
pub struct Place {
    pub ty: Type,
    storage: Storage,
    offset: u32,
}

#[derive(Clone)]
enum Storage {
    Slot(StackSlot),
    Pointer(Value),
    /// One `Variable` for each part of the outermost value.
    Variables(Rc<[(Part, Variable)]>),
}

impl Place {
    pub fn behind(pointer: Value, ty: Type) -> Self {
        Self {
            ty,
            storage: Storage::Pointer(pointer),
            offset: 0,
        }
    }

    pub fn at(&self, offset: u32, ty: Type) -> Self {
        Self {
            ty,
            storage: self.storage.clone(),
            offset: self.offset + offset,
        }
    }

    pub fn member(&self, member: &Member) -> Self {
        self.at(member.offset, member.ty.clone())
    }

    pub fn is_in_memory(&self) -> bool {
        !matches!(self.storage, Storage::Variables(_))
    }

    fn parts(&self) -> &[Part] {
        let parts = self.ty.parts.as_deref();
        parts.expect("arrays are only copied from memory to memory")
    }
}

/// A function under construction, with the ways to make, read and write its places.
pub struct Frame<'f> {
    pub builder: FunctionBuilder<'f>,
    pub config: TargetFrontendConfig,
    pub locals: Locals,
}

impl Frame<'_> {
    /// A new place whose address is not needed.
    pub fn allocate(&mut self, ty: &Type) -> Place {
        match &ty.parts {
            Some(parts) if self.locals == Locals::Variables || parts.is_empty() => {
                let declare = |&part: &Part| (part, self.builder.declare_var(part.ty));
                Place {
                    ty: ty.clone(),
                    storage: Storage::Variables(parts.iter().map(declare).collect()),
                    offset: 0,
                }
            }
            _ => self.allocate_in_memory(ty),
        }
    }

    pub fn allocate_in_memory(&mut self, ty: &Type) -> Place {
        let slot = StackSlotData::new(StackSlotKind::ExplicitSlot, ty.size, ty.align.ilog2() as u8);
        Place {
            ty: ty.clone(),
            storage: Storage::Slot(self.builder.create_sized_stack_slot(slot)),
            offset: 0,
        }
    }

    /// The address of `place`, unless it is in `Variable`s.
    pub fn address(&mut self, place: &Place) -> Option<Value> {
        let ins = self.builder.ins();
        match place.storage {
            Storage::Slot(slot) => Some(ins.stack_addr(WORD, slot, place.offset as i32)),
            Storage::Pointer(pointer) => Some(ins.iadd_imm_u(pointer, i64::from(place.offset))),
            Storage::Variables(_) => None,
        }
    }

    pub fn load(&mut self, place: &Place, part: Part) -> Value {
        let offset = place.offset + part.offset;
        let ins = self.builder.ins();
        match &place.storage {
            Storage::Slot(slot) => ins.stack_load(WORD, part.ty, *slot, offset as i32),
            Storage::Pointer(pointer) => {
                ins.load(part.ty, MemFlagsData::trusted(), *pointer, offset as i32)
            }
            Storage::Variables(variables) => {
                let value = self.builder.use_var(variable_at(variables, offset).1);
                self.reinterpret(value, part.ty)
            }
        }
    }

    pub fn store(&mut self, place: &Place, offset: u32, value: Value) {
        let offset = place.offset + offset;
        let ins = self.builder.ins();
        match &place.storage {
            Storage::Slot(slot) => {
                ins.stack_store(WORD, value, *slot, offset as i32);
            }
            Storage::Pointer(pointer) => {
                ins.store(MemFlagsData::trusted(), value, *pointer, offset as i32);
            }
            Storage::Variables(variables) => {
                let (part, variable) = variable_at(variables, offset);
                let value = self.reinterpret(value, part.ty);
                self.builder.def_var(variable, value);
            }
        }
    }

    pub fn load_parts(&mut self, place: &Place) -> Vec<Value> {
        let parts = place.parts().iter();
        parts.map(|&part| self.load(place, part)).collect()
    }

    pub fn store_parts(&mut self, place: &Place, values: &[Value]) {
        for (part, &value) in place.parts().iter().zip(values) {
            self.store(place, part.offset, value);
        }
    }

    /// Copies between places that do not overlap.
    pub fn copy(&mut self, to: &Place, from: &Place) {
        if to.is_in_memory()
            && let Some(source) = self.address(from)
            && let Some(destination) = self.address(to)
        {
            let (size, align) = (u64::from(to.ty.size), to.ty.align as u8);
            self.builder.emit_small_memory_copy(
                self.config,
                destination,
                source,
                size,
                align,
                align,
                true,
                MemFlagsData::trusted(),
            );
        } else {
            let values = self.load_parts(from);
            self.store_parts(to, &values);
        }
    }

    /// Says that what `place` held is dead, so that a loop does not carry its `Variable`s round.
    /// CLIF has no way to say that of memory.
    pub fn forget(&mut self, place: &Place) {
        if !place.is_in_memory() {
            for part in place.parts() {
                let zero = match part.ty {
                    types::F32 => self.builder.ins().f32const(0.0),
                    types::F64 => self.builder.ins().f64const(0.0),
                    ty => self.builder.ins().iconst(ty, 0),
                };
                self.store(place, part.offset, zero);
            }
        }
    }

    /// Variants of an enum may see one part as an integer and as a float.
    fn reinterpret(&mut self, value: Value, ty: ir::Type) -> Value {
        if self.builder.func.dfg.value_type(value) == ty {
            value
        } else {
            self.builder.ins().bitcast(ty, MemFlagsData::new(), value)
        }
    }
}

fn variable_at(variables: &[(Part, Variable)], offset: u32) -> (Part, Variable) {
    let found = variables.iter().find(|(part, _)| part.offset == offset);
    *found.expect("every part of a member is a part of the whole")
}
