//! Signatures, and calls to helpers, to the C library and between generated functions.

use super::Generator;
use super::places::{Base, Place};
use super::shape::Shape;
use super::style::Style;
use crate::dialect::Dialect;
use crate::runtime::{BY_VALUE_SIZE, TAG, THROW};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::*;
use cranelift_codegen::ir::{
    AbiParam, ArgumentPurpose, BlockArg, ExceptionTableData, ExceptionTableItem, ExceptionTag,
    ExtFuncData, ExternalName, FuncRef, InstBuilder, LibCall, Signature, Value,
};
use cranelift_codegen::isa::CallConv;
use fastrand::Rng;

/// A parameter after the fixed ones: the outside memory, two inputs, and except in the first
/// function the depth of recursion.
#[derive(Clone, Copy)]
pub(super) enum Param {
    Scalar(Type),
    /// A pointer to an object of this shape.
    Pointer(usize, ArgumentPurpose),
    /// The same, which the callee only reads.
    Shared(usize),
}

pub(super) struct Prototype {
    pub name: String,
    pub signature: Signature,
    pub params: Vec<Param>,
    /// The shape of the object that a second result points to.
    pub returned_shape: Option<usize>,
}

impl Prototype {
    pub fn random(
        rng: &mut Rng,
        index: usize,
        style: &Style,
        shapes: &[Shape],
        dialect: &Dialect,
    ) -> Self {
        let is_entry = index == 0;
        let tail_eighths = if style.exceptions { 7 } else { 2 };
        let call_conv = if rng.u8(..8) < tail_eighths {
            CallConv::Tail
        } else {
            CallConv::SystemV
        };
        let mut signature = Signature::new(call_conv);
        signature.params = [dialect.pointer, I64, I64, I64].map(AbiParam::new).into();
        signature.params.truncate(if is_entry { 3 } else { 4 });

        let mut params = Vec::new();
        for _ in 0..if is_entry { 0 } else { rng.u8(1..=3) } {
            let shape = rng.usize(..shapes.len());
            let Shape {
                size, ref fields, ..
            } = shapes[shape];
            let is_c = call_conv == CallConv::SystemV;
            let param = match rng.u8(..10) {
                0 if [I32, I64, F32, F64].contains(&fields[0].ty) => Param::Scalar(fields[0].ty),
                1 | 2 if is_c && !signature.uses_struct_return_param() => {
                    Param::Pointer(shape, ArgumentPurpose::StructReturn)
                }
                3 | 4 if is_c && dialect.struct_arguments && size.is_multiple_of(8) => {
                    Param::Pointer(shape, ArgumentPurpose::StructArgument(size))
                }
                5 | 6 => Param::Shared(shape),
                _ => Param::Pointer(shape, ArgumentPurpose::Normal),
            };
            signature.params.push(match param {
                Param::Scalar(ty) => AbiParam::new(ty),
                Param::Pointer(_, purpose) => AbiParam::special(dialect.pointer, purpose),
                Param::Shared(_) => AbiParam::new(dialect.pointer),
            });
            params.push(param);
        }

        let mut returned_shape = None;
        if !signature.uses_struct_return_param() {
            signature.returns.push(AbiParam::new(I64));
            if let [Param::Pointer(shape, ArgumentPurpose::Normal), ..] = params[..]
                && rng.u8(..4) == 0
            {
                returned_shape = Some(shape);
                signature.returns.push(AbiParam::new(dialect.pointer));
            }
        }
        Self {
            name: format!("f{index}"),
            signature,
            params,
            returned_shape,
        }
    }
}

impl Generator<'_> {
    fn import(&mut self, name: ExternalName, signature: &Signature, colocated: bool) -> FuncRef {
        let dfg = &self.builder.func.dfg;
        let known = (dfg.ext_funcs.iter()).find(|(_, import)| {
            import.name == name && dfg.signatures[import.signature] == *signature
        });
        if let Some((callee, _)) = known {
            return callee;
        }
        let signature = self.builder.import_signature(signature.clone());
        self.builder.import_function(ExtFuncData {
            name,
            signature,
            colocated,
            patchable: false,
        })
    }

    pub(super) fn import_helper(&mut self, name: &str) -> FuncRef {
        let helper = self.program.target.runtime.helper(name.as_bytes());
        self.import(
            ExternalName::testcase(name),
            &helper.expect("it exists").signature,
            true,
        )
    }

    fn import_generated(&mut self, index: usize) -> FuncRef {
        let prototype = &self.program.prototypes[index];
        let colocated = !self.program.target.dialect.far_calls || self.chance(92);
        self.import(
            ExternalName::testcase(&prototype.name),
            &prototype.signature,
            colocated,
        )
    }

    /// Returns the result, if the declaration has one.
    pub(super) fn call_libcall(&mut self, libcall: LibCall, args: [Value; 3]) -> Option<Value> {
        let mut signature = Signature::new(CallConv::SystemV);
        signature.params = args.map(|arg| AbiParam::new(self.type_of(arg))).into();
        if libcall == LibCall::Memset {
            signature.params[1] = signature.params[1].sext();
        }
        let mut name = ExternalName::LibCall(libcall);
        let is_compare = libcall == LibCall::Memcmp;
        if self.program.target.dialect.far_calls && !is_compare && self.chance(20) {
            name = ExternalName::testcase(libcall.to_string().to_lowercase());
        }
        if is_compare {
            signature.returns.push(AbiParam::new(I32));
        } else if self.chance(90) {
            signature.returns.push(AbiParam::new(self.pointer));
        }
        let callee = self.import(name, &signature, false);
        if self.chance(3) {
            return self.call(callee, &args).pop();
        }
        let call = self.builder.ins().call(callee, &args);
        self.builder.inst_results(call).first().copied()
    }

    pub(super) fn call_setjmp(&mut self, buffer: Value) {
        if self.program.target.dialect.far_calls {
            let mut signature = Signature::new(CallConv::SystemV);
            signature.params.push(AbiParam::new(self.pointer));
            let callee = self.import(ExternalName::testcase("_setjmp"), &signature, false);
            self.builder.ins().call(callee, &[buffer]);
        }
    }

    pub(super) fn call_helper(&mut self) {
        let dialect = &self.program.target.dialect;
        let place = self.place(None, true);
        let (field, size) = (self.field(place), self.shape(place).size);
        let (name, reach) = match self.rng.u8(..14) {
            _ if field.pointee.is_some() && self.rng.bool() => ("follow", 0),
            0..4 if dialect.throws && self.program.style.exceptions => ("poke_and_throw_if_odd", 1),
            0 | 4 => ("keep", 1),
            1 | 5 | 6 => ("use_kept", 0),
            7 if dialect.struct_arguments && size >= BY_VALUE_SIZE => ("by_value", BY_VALUE_SIZE),
            8 if size >= 8 => ("exchange", 8),
            9 if size >= 8 => ("poke_somewhere", 8),
            10 if field.offset >= 2 => ("swap_previous", 0),
            2 | 11 | 12 if size >= 4 => ("poke_if_odd", 4),
            _ if size >= 4 => ("peek", 4),
            _ => ("idle", 0),
        };
        let offset = field.offset.min(size - reach).into();
        let first = match name {
            "use_kept" => self.memory,
            _ => self.address(place, offset),
        };
        let second = match name {
            "exchange" | "poke_somewhere" => {
                let other = self.place(Some(place.shape), true);
                self.address(other, offset)
            }
            _ => self.memory,
        };
        let (callee, number) = (self.import_helper(name), self.number());
        let results = self.call(callee, &[self.memory, first, second, number]);
        self.observe(results[0]);
        if self.chance(40) {
            self.observe_place(place);
        }
    }

    /// A helper keeps an address, and uses it after the function has last mentioned the object.
    pub(super) fn capture(&mut self) {
        let call = |this: &mut Self, name, address| {
            let (callee, number) = (this.import_helper(name), this.number());
            let results = this.call(callee, &[this.memory, address, this.memory, number]);
            this.observe(results[0]);
        };
        self.scoped(|this| {
            let place = this.new_object();
            this.initialize(place);
            let offset = this.field(place).offset;
            let address = this.address(place, offset.into());
            if this.rng.bool() {
                call(this, "keep", address);
            } else {
                let condition = this.condition();
                this.when(condition, |this| call(this, "keep", address));
            }
            if this.rng.bool() {
                this.places.extend([place; 2]);
            }
            this.statements(0..3);
            this.temporary();
            call(this, "use_kept", this.memory);
            if this.rng.bool() {
                this.observe_place(place);
            }
        });
    }

    /// Calls a later function, or recurses while the depth lasts, or throws.
    pub(super) fn call_any(&mut self) {
        let count = self.program.prototypes.len();
        if self.index + 1 < count && (self.index == 0 || self.chance(85)) {
            let callee = self.rng.usize(self.index + 1..count);
            self.call_generated(callee);
        } else if self.program.target.dialect.throws
            && self.program.style.exceptions
            && self.rng.bool()
        {
            let condition = self.condition();
            self.when(condition, |this| {
                let (throw, payload) = (this.import_helper(THROW), this.number());
                this.call(throw, &[payload]);
            });
        } else if self.chance(25) {
            let callee = self.rng.usize(1..=self.index);
            let may_recurse =
                self.builder
                    .ins()
                    .icmp_imm_s(IntCC::SignedGreaterThan, self.depth, 0);
            self.when(may_recurse, |this| this.call_generated(callee));
        }
    }

    pub(super) fn call_generated(&mut self, index: usize) {
        let (callee, (args, lent)) = (self.import_generated(index), self.arguments(index, false));
        let results = self.call(callee, &args);
        if let Some(&result) = results.first() {
            self.observe(result);
        }
        if let Some(shape) = self.program.prototypes[index].returned_shape {
            self.places.push(Place::new(Base::Value(results[1]), shape));
        }
        if let Some(place) = self.rng.choice(lent) {
            self.observe_place(place);
        }
    }

    /// Enough calls to use up the inliner's allowance, in a loop that looks hot but runs once.
    pub(super) fn call_often(&mut self, index: usize) {
        let (callee, (args, _)) = (self.import_generated(index), self.arguments(index, false));
        let (body, after) = (self.builder.create_block(), self.builder.create_block());
        self.builder.ins().jump(body, &[]);
        self.builder.switch_to_block(body);
        for _ in 0..self.rng.u8(30..80) {
            self.builder.ins().call(callee, &args);
        }
        let again = self.falsehood();
        self.builder.ins().brif(again, body, &[], after, &[]);
        self.builder.switch_to_block(after);
    }

    /// Ends the block with a tail call, if some function fits.
    pub(super) fn tail_call(&mut self) -> bool {
        let prototypes = &self.program.prototypes;
        let own = &prototypes[self.index].signature;
        let index = self.rng.usize(..prototypes.len());
        let other = &prototypes[index].signature;
        if [own.call_conv, other.call_conv] != [CallConv::Tail; 2]
            || own.returns != other.returns
            || index == 0
        {
            return false;
        }
        let emit = |this: &mut Self| {
            let (callee, (args, _)) = (this.import_generated(index), this.arguments(index, true));
            this.builder.ins().return_call(callee, &args);
        };
        if index > self.index {
            emit(self);
            return true;
        }
        let (recurse, stop) = (self.builder.create_block(), self.builder.create_block());
        let may_recurse = self
            .builder
            .ins()
            .icmp_imm_s(IntCC::SignedGreaterThan, self.depth, 0);
        self.builder
            .ins()
            .brif(may_recurse, recurse, &[], stop, &[]);
        self.builder.switch_to_block(recurse);
        self.scoped(emit);
        self.builder.switch_to_block(stop);
        false
    }

    /// The arguments for a generated function, and the objects among them.
    fn arguments(&mut self, index: usize, is_tail_call: bool) -> (Vec<Value>, Vec<Place>) {
        let hash = self.builder.use_var(self.hash);
        let mut depth = self.depth;
        if index <= self.index {
            depth = self.builder.ins().iadd_imm_s(depth, -1);
        }
        let mut args = vec![self.memory, self.value(I64), hash, depth];
        let mut lent = Vec::new();
        for &param in &self.program.prototypes[index].params {
            let mut place = match param {
                Param::Scalar(ty) => {
                    args.push(self.value(ty));
                    continue;
                }
                Param::Pointer(shape, _) => self.place(Some(shape), true),
                Param::Shared(shape) => self.place(Some(shape), false),
            };
            if is_tail_call && matches!(place.base, Base::Slot(..)) {
                place = Place::outside(place.shape);
            }
            args.push(self.address(place, 0));
            lent.push(place);
        }
        (args, lent)
    }

    /// A direct call, an indirect one or a `try_call`. Returns its results.
    fn call(&mut self, callee: FuncRef, args: &[Value]) -> Vec<Value> {
        let sig_ref = self.builder.func.dfg.ext_funcs[callee].signature;
        let is_far = !self.builder.func.dfg.ext_funcs[callee].colocated;
        let address = match self.rng.u8(..100) {
            _ if is_far => None,
            0..6 => Some(self.builder.ins().func_addr(self.pointer, callee)),
            6..70 => self.address_from_table(callee),
            _ => None,
        };
        if !self.program.style.exceptions || self.chance(if self.index == 0 { 25 } else { 60 }) {
            let call = match address {
                Some(address) => self.builder.ins().call_indirect(sig_ref, address, args),
                None => self.builder.ins().call(callee, args),
            };
            return self.builder.inst_results(call).to_vec();
        }

        let (normal, mut handler) = (self.builder.create_block(), self.builder.create_block());
        let returns = self.builder.func.dfg.signatures[sig_ref].returns.clone();
        let results: Vec<Value> = (returns.iter())
            .map(|result| self.builder.append_block_param(normal, result.value_type))
            .collect();
        let normal_args: Vec<_> = (0..results.len() as u32)
            .map(BlockArg::TryCallRet)
            .collect();
        let fallbacks: Vec<BlockArg> = (returns.iter())
            .map(|result| self.constant(result.value_type, 0).into())
            .collect();

        // The handler is a block of its own, or the one of the normal edge, or a later one.
        let mut handler_args = Vec::new();
        let mut payload = None;
        match (self.rng.u8(..4), self.rng.choice(&self.exits)) {
            (0, Some(&exit)) => handler = exit,
            (1, _) => (handler, handler_args) = (normal, fallbacks.clone()),
            _ => {
                payload = Some(self.builder.append_block_param(handler, self.pointer));
                handler_args.push(BlockArg::TryCallExn(0));
            }
        }
        let mut items = Vec::new();
        for _ in 0..self.rng.u8(1..=2) {
            let edge = self.builder.func.dfg.block_call(handler, &handler_args);
            items.push(ExceptionTableItem::Tag(
                ExceptionTag::from_u32(TAG + self.rng.u32(..2)),
                edge,
            ));
        }
        if self.chance(70) {
            let edge = self.builder.func.dfg.block_call(handler, &handler_args);
            items.truncate(self.rng.usize(..2));
            items.push(ExceptionTableItem::Default(edge));
        }
        let normal_edge = self.builder.func.dfg.block_call(normal, &normal_args);
        let table = ExceptionTableData::new(sig_ref, normal_edge, items);
        let table = self.builder.func.dfg.exception_tables.push(table);
        match address {
            Some(address) => self.builder.ins().try_call_indirect(address, args, table),
            None => self.builder.ins().try_call(callee, args, table),
        };

        if let Some(payload) = payload {
            self.builder.switch_to_block(handler);
            self.observe(payload);
            self.statements(0..3);
            self.builder.ins().jump(normal, &fallbacks);
        }
        self.builder.switch_to_block(normal);
        results
    }
}
