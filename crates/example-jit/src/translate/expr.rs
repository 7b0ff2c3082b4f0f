//! Expressions that name places and that build aggregates.

use super::frame::Place;
use super::{Operand, Translator};
use crate::items::{array_type, fail, field_name};
use crate::types::{Kind, TAG, Type, TypeData, WORD};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{InstBuilder, TrapCode, Value};
use syn::spanned::Spanned;
use syn::{Expr, ExprArray, ExprRepeat, ExprStruct, ExprTuple, Path, Result, UnOp};

impl<'a> Translator<'a, '_> {
    pub(super) fn expr(&mut self, expr: &'a Expr) -> Result<Operand> {
        if let Some(literal) = self.items.constant(expr) {
            return self.literal(literal);
        }
        if is_place(expr) {
            let place = self.place(expr)?;
            return Ok(self.read(&place));
        }
        match expr {
            Expr::Paren(inner) => self.expr(&inner.expr),
            Expr::Block(block) => self.block(&block.block),
            Expr::If(branch) => self.if_else(branch),
            Expr::Match(arms) => self.match_variant(arms),
            Expr::Unary(unary) => self.unary(unary),
            Expr::Binary(binary) => self.binary(binary),
            Expr::Cast(cast) => self.cast(cast),
            Expr::MethodCall(call) => self.method(call),
            Expr::Tuple(tuple) => self.tuple(tuple),
            Expr::Struct(fields) => self.record(fields),
            Expr::Array(elements) => self.array(elements),
            Expr::Repeat(repeat) => self.filled_array(repeat),
            Expr::Path(unit) => self.tagged(&unit.path, [].into_iter()),
            Expr::Call(call) => match &*call.func {
                Expr::Path(callee) => match callee.path.get_ident() {
                    Some(name) => self.call(call, name),
                    None => self.tagged(&callee.path, call.args.iter()),
                },
                other => fail(other, "expected a function or a variant"),
            },
            Expr::Reference(reference) => {
                let place = self.place(&reference.expr)?;
                match self.frame.address(&place) {
                    Some(address) => Ok(Operand::Single(TypeData::reference(place.ty), address)),
                    None => fail(expr, "only a local or a part of one can be borrowed"),
                }
            }
            _ => {
                self.effect(expr)?;
                Ok(self.unit())
            }
        }
    }

    /// Evaluates an expression that has no value.
    fn effect(&mut self, expr: &'a Expr) -> Result<()> {
        match expr {
            Expr::Assign(assign) => {
                let operand = self.expr(&assign.right)?;
                let place = self.target(&assign.left)?;
                self.write(expr, &place, &operand)
            }
            Expr::Loop(forever) => self.repeat(|this, _| this.block(&forever.body).map(drop)),
            Expr::ForLoop(range) => self.for_range(range),
            Expr::Break(jump) if jump.label.is_none() && jump.expr.is_none() => {
                let Some(&exit) = self.loop_exits.last() else {
                    return fail(expr, "there is no loop to break");
                };
                self.frame.builder.ins().jump(exit, &[]);
                self.enter_dead_code();
                Ok(())
            }
            Expr::Return(jump) => {
                let operand = match &jump.expr {
                    Some(value) => self.expr(value)?,
                    None => self.unit(),
                };
                self.leave(expr, operand)?;
                self.enter_dead_code();
                Ok(())
            }
            _ => fail(expr, "the language has no such expression"),
        }
    }

    /// The place that an assignment writes.
    pub(super) fn target(&mut self, expr: &'a Expr) -> Result<Place> {
        if !is_place(expr) {
            return fail(expr, "this cannot be assigned to");
        }
        self.place(expr)
    }

    /// The place that `expr` names, or else a temporary with its value.
    pub(super) fn place(&mut self, expr: &'a Expr) -> Result<Place> {
        match expr {
            _ if !is_place(expr) => {
                let operand = self.expr(expr)?;
                Ok(self.settle(operand, false))
            }
            Expr::Path(path) => {
                let mut locals = self.scope.iter().rev();
                match locals.find(|(name, _)| path.path.is_ident(*name)) {
                    Some((_, place)) => Ok(place.clone()),
                    None => fail(expr, "unknown local"),
                }
            }
            Expr::Field(field) => {
                let record = self.referent(&field.base)?;
                field_of(&record, &field.member)
            }
            Expr::Index(element) => {
                let array = self.referent(&element.expr)?;
                let index = self.typed_expr(&element.index, WORD)?;
                self.element(expr, &array, index)
            }
            Expr::Unary(dereference) => self.referent(&dereference.expr),
            _ => unreachable!("`is_place` accepts nothing else"),
        }
    }

    /// As `place`, but follows a reference.
    fn referent(&mut self, expr: &'a Expr) -> Result<Place> {
        let place = self.place(expr)?;
        Ok(match &place.ty.kind {
            Kind::Reference(ty) => Place::behind(self.frame.load_parts(&place)[0], ty.clone()),
            _ => place,
        })
    }

    fn element(&mut self, at: &impl Spanned, array: &Place, index: Value) -> Result<Place> {
        let (Kind::Array(ty, length), Some(base)) = (&array.ty.kind, self.frame.address(array))
        else {
            return fail(at, "expected an array");
        };
        let builder = &mut self.frame.builder;
        let length = i64::from(*length);
        let is_inside = (builder.ins()).icmp_imm_u(IntCC::UnsignedLessThan, index, length);
        builder.ins().trapz(is_inside, TrapCode::HEAP_OUT_OF_BOUNDS);
        let offset = builder.ins().imul_imm_u(index, i64::from(ty.size));
        Ok(Place::behind(builder.ins().iadd(base, offset), ty.clone()))
    }

    /// The enum and the tag that `Enum::Variant` stands for.
    pub(super) fn variant(&self, path: &Path) -> Result<(Type, usize)> {
        if let [ty, name] = path.segments.iter().collect::<Vec<_>>()[..]
            && let ty = self.items.named_type(&ty.ident)?
            && let Kind::Enum(variants) = &ty.kind
            && let Some(tag) = variants.iter().position(|it| name.ident == it.name)
        {
            return Ok((ty, tag));
        }
        fail(path, "unknown variant")
    }

    fn tagged(
        &mut self,
        path: &Path,
        args: impl ExactSizeIterator<Item = &'a Expr>,
    ) -> Result<Operand> {
        let (ty, tag) = self.variant(path)?;
        let place = self.frame.allocate(&ty);
        self.frame.forget(&place);
        let payload = place.member(&ty.members()[tag]);
        if args.len() != payload.ty.members().len() {
            return fail(path, "wrong number of fields");
        }
        for (arg, field) in args.zip(payload.ty.members()) {
            self.initialize(&payload.member(field), arg)?;
        }
        let tag = self.frame.builder.ins().iconst(TAG, tag as i64);
        self.frame.store(&place, 0, tag);
        Ok(Operand::Aggregate(place))
    }

    fn record(&mut self, expr: &'a ExprStruct) -> Result<Operand> {
        let ty = self.items.named_type(expr.path.require_ident()?)?;
        let is_given = |name: &str| expr.fields.iter().any(|it| field_name(&it.member) == name);
        if !ty.members().iter().all(|field| is_given(&field.name)) {
            return fail(expr, "some field has no value");
        }
        let place = self.frame.allocate(&ty);
        for field in &expr.fields {
            self.initialize(&field_of(&place, &field.member)?, &field.expr)?;
        }
        Ok(Operand::Aggregate(place))
    }

    fn tuple(&mut self, expr: &'a ExprTuple) -> Result<Operand> {
        let elements = expr.elems.iter().map(|element| self.expr(element));
        let elements = elements.collect::<Result<Vec<_>>>()?;
        let ty = TypeData::tuple(elements.iter().map(|element| element.ty().clone()));
        let place = self.frame.allocate(&ty);
        for (element, field) in elements.iter().zip(ty.members()) {
            self.write(expr, &place.member(field), element)?;
        }
        Ok(Operand::Aggregate(place))
    }

    fn array(&mut self, expr: &'a ExprArray) -> Result<Operand> {
        let Some(first) = expr.elems.first() else {
            return fail(expr, "an empty array has no type");
        };
        let first = self.expr(first)?;
        let element = first.ty();
        let ty = array_type(expr, element.clone(), expr.elems.len() as u32)?;
        let place = self.frame.allocate(&ty);
        self.write(expr, &place.at(0, element.clone()), &first)?;
        for (index, value) in (0..).zip(&expr.elems).skip(1) {
            self.initialize(&place.at(index * element.size, element.clone()), value)?;
        }
        Ok(Operand::Aggregate(place))
    }

    fn filled_array(&mut self, expr: &'a ExprRepeat) -> Result<Operand> {
        let value = self.expr(&expr.expr)?;
        let length = self.items.length(&expr.len)?;
        let ty = array_type(expr, value.ty().clone(), length)?;
        let place = self.frame.allocate(&ty);
        let start = self.frame.builder.ins().iconst(WORD, 0);
        let end = self.frame.builder.ins().iconst(WORD, i64::from(length));
        self.count(start, end, |this, index| {
            let element = this.element(expr, &place, index)?;
            this.write(expr, &element, &value)
        })?;
        Ok(Operand::Aggregate(place))
    }

    fn initialize(&mut self, place: &Place, expr: &'a Expr) -> Result<()> {
        let operand = self.expr(expr)?;
        self.write(expr, place, &operand)
    }
}

fn is_place(expr: &Expr) -> bool {
    match expr {
        Expr::Path(path) => path.path.get_ident().is_some(),
        Expr::Unary(unary) => matches!(unary.op, UnOp::Deref(_)),
        Expr::Field(_) | Expr::Index(_) => true,
        _ => false,
    }
}

fn field_of(record: &Place, member: &syn::Member) -> Result<Place> {
    let name = field_name(member);
    match &record.ty.kind {
        Kind::Record(fields) if let Some(field) = fields.iter().find(|it| it.name == name) => {
            Ok(record.member(field))
        }
        _ => fail(member, "unknown field"),
    }
}
