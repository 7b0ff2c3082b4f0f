//! From the syntax of one function to CLIF, in one walk that also checks the types.

mod call;
mod control;
mod expr;
mod frame;
mod operator;

use crate::Locals;
use crate::items::{FunctionItem, Items, fail};
use crate::types::{Kind, Type, TypeData};
use cranelift_codegen::ir::{self, Block, FuncRef, Function, Value};
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};
use cranelift_module::{FuncId, Module};
use frame::{Frame, Place};
use std::collections::{HashMap, HashSet};
use syn::spanned::Spanned;
use syn::visit::{self, Visit};
use syn::{Expr, ExprReference, Ident, Pat, Result};

/// The value of an expression. Nothing else refers to the place of an aggregate.
enum Operand {
    Single(Type, Value),
    Aggregate(Place),
}

impl Operand {
    fn ty(&self) -> &Type {
        match self {
            Self::Single(ty, _) => ty,
            Self::Aggregate(place) => &place.ty,
        }
    }
}

struct Translator<'a, 'f> {
    items: &'a Items<'a>,
    /// The module's name for each of `items.functions`.
    ids: &'a [FuncId],
    module: &'f mut dyn Module,
    callees: HashMap<FuncId, FuncRef>,
    frame: Frame<'f>,
    result: &'a Type,
    /// Where to write a result that is not returned in registers.
    result_place: Option<Place>,
    /// The locals in scope, the innermost last.
    scope: Vec<(&'a Ident, Place)>,
    borrowed: Borrowed<'a>,
    /// The block after each enclosing loop.
    loop_exits: Vec<Block>,
}

/// Fills `func`, which has its signature, with the body of `item`.
pub fn function<'a>(
    items: &'a Items<'a>,
    ids: &'a [FuncId],
    item: &'a FunctionItem<'a>,
    locals: Locals,
    module: &mut dyn Module,
    func: &mut Function,
    scratch: &mut FunctionBuilderContext,
) -> Result<()> {
    let config = module.target_config();
    let mut borrowed = Borrowed::default();
    borrowed.visit_block(&item.syntax.block);
    let mut translator = Translator {
        items,
        ids,
        module,
        callees: HashMap::new(),
        frame: Frame {
            builder: FunctionBuilder::new(func, scratch),
            config,
            locals,
        },
        result: &item.result,
        result_place: None,
        scope: Vec::new(),
        borrowed,
        loop_exits: Vec::new(),
    };
    translator.body(item)?;
    translator.frame.builder.finalize(config);
    Ok(())
}

impl<'a> Translator<'a, '_> {
    fn unit(&mut self) -> Operand {
        Operand::Aggregate(self.frame.allocate(&TypeData::unit()))
    }

    /// The operand that a number or a truth value makes.
    fn scalar(&self, value: Value) -> Operand {
        let ty = self.frame.builder.func.dfg.value_type(value);
        Operand::Single(TypeData::scalar(ty), value)
    }

    /// Evaluates a number or a truth value, and gives its machine type.
    fn scalar_expr(&mut self, expr: &'a Expr) -> Result<(Value, ir::Type)> {
        if let Operand::Single(ty, value) = self.expr(expr)?
            && let Kind::Scalar(ty) = ty.kind
        {
            return Ok((value, ty));
        }
        fail(expr, "expected a number or a bool")
    }

    fn typed_expr(&mut self, expr: &'a Expr, expected: ir::Type) -> Result<Value> {
        let (value, ty) = self.scalar_expr(expr)?;
        check_type(expr, &ty, &expected)?;
        Ok(value)
    }

    fn read(&mut self, place: &Place) -> Operand {
        if place.ty.is_single() {
            return Operand::Single(place.ty.clone(), self.frame.load_parts(place)[0]);
        }
        let copy = self.frame.allocate(&place.ty);
        self.frame.copy(&copy, place);
        Operand::Aggregate(copy)
    }

    fn write(&mut self, at: &impl Spanned, place: &Place, operand: &Operand) -> Result<()> {
        check_type(at, operand.ty(), &place.ty)?;
        match operand {
            Operand::Single(_, value) => self.frame.store(place, 0, *value),
            Operand::Aggregate(source) => self.frame.copy(place, source),
        }
        Ok(())
    }

    /// A place that holds `operand`, in memory if it must be.
    fn settle(&mut self, operand: Operand, in_memory: bool) -> Place {
        if let Operand::Aggregate(place) = &operand
            && (place.is_in_memory() || !in_memory)
        {
            return place.clone();
        }
        let place = if in_memory {
            self.frame.allocate_in_memory(operand.ty())
        } else {
            self.frame.allocate(operand.ty())
        };
        let values = self.take_apart(operand);
        self.frame.store_parts(&place, &values);
        place
    }

    fn take_apart(&mut self, operand: Operand) -> Vec<Value> {
        match operand {
            Operand::Single(_, value) => vec![value],
            Operand::Aggregate(place) => self.frame.load_parts(&place),
        }
    }

    /// Brings the names of `pattern` into scope, each as a local of its own.
    fn bind(&mut self, pattern: &'a Pat, operand: Operand) -> Result<()> {
        match (pattern, operand) {
            (Pat::Wild(_), _) => Ok(()),
            (Pat::Ident(name), operand) if name.by_ref.is_none() && name.subpat.is_none() => {
                let place = self.settle(operand, self.borrowed.0.contains(&name.ident));
                self.scope.push((&name.ident, place));
                Ok(())
            }
            (Pat::Tuple(tuple), Operand::Aggregate(place)) => {
                self.bind_fields(pattern, tuple.elems.iter(), &place)
            }
            _ => fail(pattern, "this pattern does not fit the value"),
        }
    }

    fn bind_fields(
        &mut self,
        at: &impl Spanned,
        patterns: impl ExactSizeIterator<Item = &'a Pat>,
        place: &Place,
    ) -> Result<()> {
        match &place.ty.kind {
            Kind::Record(fields) if fields.len() == patterns.len() => {
                patterns.zip(fields).try_for_each(|(pattern, field)| {
                    let operand = self.read(&place.member(field));
                    self.bind(pattern, operand)
                })
            }
            _ => fail(at, "this pattern does not fit the value"),
        }
    }
}

fn check_type<T: PartialEq>(at: &impl Spanned, found: &T, expected: &T) -> Result<()> {
    if found == expected {
        Ok(())
    } else {
        fail(at, "mismatched types")
    }
}

/// The names of the locals whose address a function takes.
#[derive(Default)]
struct Borrowed<'a>(HashSet<&'a Ident>);

impl<'a> Visit<'a> for Borrowed<'a> {
    fn visit_expr_reference(&mut self, reference: &'a ExprReference) {
        let mut root = &*reference.expr;
        while let Expr::Field(field) = root {
            root = &field.base;
        }
        if let Expr::Path(path) = root {
            self.0.extend(path.path.get_ident());
        }
        visit::visit_expr_reference(self, reference);
    }
}
