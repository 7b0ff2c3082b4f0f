//! Blocks, branches and loops.

use super::frame::Place;
use super::{Operand, Translator};
use crate::items::fail;
use crate::types::{BOOL, Kind, Part, TAG, TypeData, WORD};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{Block, InstBuilder, TrapCode, Value};
use cranelift_frontend::Switch;
use syn::spanned::Spanned;
use syn::{Expr, ExprForLoop, ExprIf, ExprMatch, Pat, RangeLimits, Result, Stmt};

const UNREACHABLE: TrapCode = TrapCode::unwrap_user(1);

/// Where the arms of an `if` or a `match` meet, and the place that they leave their value in.
struct Join {
    block: Block,
    place: Option<Place>,
}

impl<'a> Translator<'a, '_> {
    pub(super) fn block(&mut self, block: &'a syn::Block) -> Result<Operand> {
        let outer = self.scope.len();
        let mut value = None;
        for statement in &block.stmts {
            value = None;
            match statement {
                Stmt::Expr(expr, semicolon) => {
                    value = Some(self.expr(expr)?).filter(|_| semicolon.is_none());
                }
                Stmt::Local(syn::Local {
                    pat,
                    init: Some(init),
                    ..
                }) if init.diverge.is_none() => {
                    let operand = self.expr(&init.expr)?;
                    self.bind(pat, operand)?;
                }
                _ => return fail(statement, "the language has no such statement"),
            }
        }
        self.scope.truncate(outer);
        Ok(value.unwrap_or_else(|| self.unit()))
    }

    pub(super) fn if_else(&mut self, expr: &'a ExprIf) -> Result<Operand> {
        let condition = self.typed_expr(&expr.cond, BOOL)?;
        let otherwise = self.frame.builder.create_block();
        self.go_on_if(condition, otherwise);
        let mut join = self.new_join();
        let operand = self.block(&expr.then_branch)?;
        self.jump_to_join(expr, &mut join, operand)?;

        self.enter(otherwise);
        let operand = match &expr.else_branch {
            Some((_, branch)) => self.expr(branch)?,
            None => self.unit(),
        };
        self.jump_to_join(expr, &mut join, operand)?;
        Ok(self.enter_join(join))
    }

    /// Each arm names one variant, and the last may be `_`.
    pub(super) fn match_variant(&mut self, expr: &'a ExprMatch) -> Result<Operand> {
        let subject = self.place(&expr.expr)?;
        let Kind::Enum(variants) = &subject.ty.kind else {
            return fail(&expr.expr, "expected an enum");
        };
        let mut switch = Switch::new();
        let mut default = None;
        let mut arms = Vec::new();
        for arm in &expr.arms {
            let block = self.frame.builder.create_block();
            let (path, patterns) = match &arm.pat {
                _ if arm.guard.is_some() => return fail(arm, "the language has no guards"),
                _ if default.is_some() => return fail(arm, "this arm is never reached"),
                Pat::Path(unit) => (&unit.path, Vec::new()),
                Pat::TupleStruct(tuple) => (&tuple.path, tuple.elems.iter().collect()),
                Pat::Wild(_) => {
                    default = Some(block);
                    arms.push((arm, block, None));
                    continue;
                }
                other => return fail(other, "expected a variant or `_`"),
            };
            let (ty, tag) = self.variant(path)?;
            super::check_type(path, &ty, &subject.ty)?;
            if switch.entries().contains_key(&(tag as u128)) {
                return fail(arm, "this arm is never reached");
            }
            switch.set_entry(tag as u128, block);
            arms.push((arm, block, Some((patterns, subject.member(&variants[tag])))));
        }
        if default.is_none() && arms.len() < variants.len() {
            return fail(expr, "some variant has no arm");
        }

        let tag = self.frame.load(&subject, Part { offset: 0, ty: TAG });
        let builder = &mut self.frame.builder;
        let otherwise = default.unwrap_or_else(|| builder.create_block());
        switch.emit(builder, tag, otherwise);
        if default.is_none() {
            self.enter(otherwise);
            self.frame.builder.ins().trap(UNREACHABLE);
        }

        let mut join = self.new_join();
        for (arm, block, payload) in arms {
            self.enter(block);
            let outer = self.scope.len();
            if let Some((patterns, payload)) = payload {
                self.bind_fields(&arm.pat, patterns.into_iter(), &payload)?;
            }
            let operand = self.expr(&arm.body)?;
            self.scope.truncate(outer);
            self.jump_to_join(&arm.body, &mut join, operand)?;
        }
        Ok(self.enter_join(join))
    }

    /// Repeats `body`, which is given the block that ends the loop.
    pub(super) fn repeat(
        &mut self,
        body: impl FnOnce(&mut Self, Block) -> Result<()>,
    ) -> Result<()> {
        let builder = &mut self.frame.builder;
        let (head, exit) = (builder.create_block(), builder.create_block());
        builder.ins().jump(head, &[]);
        builder.switch_to_block(head);
        self.loop_exits.push(exit);
        body(self, exit)?;
        self.loop_exits.pop();
        self.frame.builder.ins().jump(head, &[]);
        self.frame.builder.seal_block(head);
        self.enter(exit);
        Ok(())
    }

    /// Runs `body` for each number from `start` up to `end`.
    pub(super) fn count(
        &mut self,
        start: Value,
        end: Value,
        body: impl FnOnce(&mut Self, Value) -> Result<()>,
    ) -> Result<()> {
        let counter = self.frame.allocate(&TypeData::scalar(WORD));
        self.frame.store(&counter, 0, start);
        self.repeat(|this, exit| {
            let index = this.frame.load_parts(&counter)[0];
            let builder = &mut this.frame.builder;
            let more = builder.ins().icmp(IntCC::SignedLessThan, index, end);
            this.go_on_if(more, exit);
            body(this, index)?;
            let next = this.frame.builder.ins().iadd_imm_s(index, 1);
            this.frame.store(&counter, 0, next);
            Ok(())
        })
    }

    pub(super) fn for_range(&mut self, expr: &'a ExprForLoop) -> Result<()> {
        let Expr::Range(syn::ExprRange {
            start: Some(start),
            limits: RangeLimits::HalfOpen(_),
            end: Some(end),
            ..
        }) = &*expr.expr
        else {
            return fail(&expr.expr, "expected `start..end`");
        };
        let (start, end) = (self.typed_expr(start, WORD)?, self.typed_expr(end, WORD)?);
        self.count(start, end, |this, index| {
            let outer = this.scope.len();
            this.bind(&expr.pat, this.scalar(index))?;
            this.block(&expr.body)?;
            this.scope.truncate(outer);
            Ok(())
        })
    }

    /// Goes on in `block`, whose predecessors are all known.
    pub(super) fn enter(&mut self, block: Block) {
        self.frame.builder.switch_to_block(block);
        self.frame.builder.seal_block(block);
    }

    /// Goes on after a `return` or a `break`, in a block that nothing jumps to.
    pub(super) fn enter_dead_code(&mut self) {
        let block = self.frame.builder.create_block();
        self.enter(block);
    }

    /// Whether anything jumps to the current block. If not, this ends it.
    pub(super) fn is_reached(&mut self) -> bool {
        let is_dead = self.frame.builder.is_unreachable();
        if is_dead {
            self.frame.builder.ins().trap(UNREACHABLE);
        }
        !is_dead
    }

    fn go_on_if(&mut self, condition: Value, otherwise: Block) {
        let builder = &mut self.frame.builder;
        let next = builder.create_block();
        builder.ins().brif(condition, next, &[], otherwise, &[]);
        self.enter(next);
    }

    fn new_join(&mut self) -> Join {
        Join {
            block: self.frame.builder.create_block(),
            place: None,
        }
    }

    fn jump_to_join(&mut self, at: &impl Spanned, join: &mut Join, operand: Operand) -> Result<()> {
        if self.is_reached() {
            let place = (join.place).get_or_insert_with(|| self.frame.allocate(operand.ty()));
            self.write(at, place, &operand)?;
            self.frame.builder.ins().jump(join.block, &[]);
        }
        Ok(())
    }

    fn enter_join(&mut self, join: Join) -> Operand {
        self.enter(join.block);
        match join.place {
            Some(place) if place.ty.is_single() => self.read(&place),
            Some(place) => Operand::Aggregate(place),
            None => self.unit(),
        }
    }
}
