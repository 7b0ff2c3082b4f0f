//! Literals and operations on numbers and truth values.

use super::{Operand, Translator, check_type};
use crate::items::fail;
use crate::types::{BOOL, Kind, WORD};
use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::types::{F32, F64};
use cranelift_codegen::ir::{InstBuilder, Value};
use syn::{BinOp, ExprBinary, ExprCast, ExprMethodCall, ExprUnary, Lit, Result, UnOp};

impl<'a> Translator<'a, '_> {
    /// An integer is an `i64`, and a float is an `f64` unless it ends in `f32`.
    pub(super) fn literal(&mut self, literal: &Lit) -> Result<Operand> {
        let ins = self.frame.builder.ins();
        let value = match literal {
            Lit::Bool(truth) => ins.iconst(BOOL, i64::from(truth.value)),
            Lit::Int(int) if int.suffix().is_empty() => {
                ins.iconst(WORD, int.base10_parse::<i64>()?)
            }
            Lit::Float(float) if float.suffix() == "f32" => {
                ins.f32const(float.base10_parse::<f32>()?)
            }
            Lit::Float(float) => ins.f64const(float.base10_parse::<f64>()?),
            _ => return fail(literal, "the language has no such literal"),
        };
        Ok(self.scalar(value))
    }

    pub(super) fn unary(&mut self, expr: &'a ExprUnary) -> Result<Operand> {
        let (x, ty) = self.scalar_expr(&expr.expr)?;
        let ins = self.frame.builder.ins();
        let value = match (&expr.op, ty) {
            (UnOp::Neg(_), WORD) => ins.ineg(x),
            (UnOp::Neg(_), F32 | F64) => ins.fneg(x),
            (UnOp::Not(_), BOOL) => ins.bxor_imm_u(x, 1),
            _ => return fail(expr, "the type has no such operator"),
        };
        Ok(self.scalar(value))
    }

    pub(super) fn binary(&mut self, expr: &'a ExprBinary) -> Result<Operand> {
        if let BinOp::AddAssign(_) | BinOp::SubAssign(_) | BinOp::MulAssign(_) = expr.op {
            let (y, ty) = self.scalar_expr(&expr.right)?;
            let place = self.target(&expr.left)?;
            check_type(expr, &place.ty.kind, &Kind::Scalar(ty))?;
            let x = self.frame.load_parts(&place)[0];
            let value = self.apply(&expr.op, x, y)?;
            self.frame.store(&place, 0, value);
            return Ok(self.unit());
        }
        let (x, ty) = self.scalar_expr(&expr.left)?;
        let y = self.typed_expr(&expr.right, ty)?;
        let value = self.apply(&expr.op, x, y)?;
        Ok(self.scalar(value))
    }

    pub(super) fn cast(&mut self, expr: &'a ExprCast) -> Result<Operand> {
        let (x, from) = self.scalar_expr(&expr.expr)?;
        let ins = self.frame.builder.ins();
        let value = match (from, &self.items.resolve(&expr.ty)?.kind) {
            (_, &Kind::Scalar(to)) if from == to => x,
            (BOOL, Kind::Scalar(WORD)) => ins.uextend(WORD, x),
            (WORD, &Kind::Scalar(to @ (F32 | F64))) => ins.fcvt_from_sint(to, x),
            (F32 | F64, Kind::Scalar(WORD)) => ins.fcvt_to_sint_sat(WORD, x),
            _ => return fail(expr, "the language has no such cast"),
        };
        Ok(self.scalar(value))
    }

    pub(super) fn method(&mut self, expr: &'a ExprMethodCall) -> Result<Operand> {
        let (x, ty) = self.scalar_expr(&expr.receiver)?;
        if expr.method != "sqrt" || !expr.args.is_empty() || !ty.is_float() {
            return fail(&expr.method, "the only method is `sqrt()` of a float");
        }
        let value = self.frame.builder.ins().sqrt(x);
        Ok(self.scalar(value))
    }

    fn apply(&mut self, op: &BinOp, x: Value, y: Value) -> Result<Value> {
        let ty = self.frame.builder.func.dfg.value_type(x);
        let ins = self.frame.builder.ins();
        Ok(match (op, ty) {
            (BinOp::Add(_) | BinOp::AddAssign(_), WORD) => ins.iadd(x, y),
            (BinOp::Sub(_) | BinOp::SubAssign(_), WORD) => ins.isub(x, y),
            (BinOp::Mul(_) | BinOp::MulAssign(_), WORD) => ins.imul(x, y),
            (BinOp::Div(_), WORD) => ins.sdiv(x, y),
            (BinOp::Rem(_), WORD) => ins.srem(x, y),
            (BinOp::Shl(_), WORD) => ins.ishl(x, y),
            (BinOp::Shr(_), WORD) => ins.sshr(x, y),
            (BinOp::BitAnd(_), WORD | BOOL) => ins.band(x, y),
            (BinOp::BitOr(_), WORD | BOOL) => ins.bor(x, y),
            (BinOp::BitXor(_), WORD | BOOL) => ins.bxor(x, y),
            (BinOp::Add(_) | BinOp::AddAssign(_), F32 | F64) => ins.fadd(x, y),
            (BinOp::Sub(_) | BinOp::SubAssign(_), F32 | F64) => ins.fsub(x, y),
            (BinOp::Mul(_) | BinOp::MulAssign(_), F32 | F64) => ins.fmul(x, y),
            (BinOp::Div(_), F32 | F64) => ins.fdiv(x, y),
            _ => match comparison(op) {
                Some((_, condition)) if ty.is_float() => ins.fcmp(condition, x, y),
                Some((condition, _)) => ins.icmp(condition, x, y),
                None => return fail(op, "the type has no such operator"),
            },
        })
    }
}

fn comparison(op: &BinOp) -> Option<(IntCC, FloatCC)> {
    Some(match op {
        BinOp::Eq(_) => (IntCC::Equal, FloatCC::Equal),
        BinOp::Ne(_) => (IntCC::NotEqual, FloatCC::NotEqual),
        BinOp::Lt(_) => (IntCC::SignedLessThan, FloatCC::LessThan),
        BinOp::Le(_) => (IntCC::SignedLessThanOrEqual, FloatCC::LessThanOrEqual),
        BinOp::Gt(_) => (IntCC::SignedGreaterThan, FloatCC::GreaterThan),
        BinOp::Ge(_) => (IntCC::SignedGreaterThanOrEqual, FloatCC::GreaterThanOrEqual),
        _ => return None,
    })
}
