//! Both sides of a call. The convention is the same wherever locals live.

use super::frame::Place;
use super::{Operand, Translator, check_type};
use crate::items::{FunctionItem, fail, register_parts};
use crate::types::Type;
use cranelift_codegen::ir::{InstBuilder, Value};
use syn::spanned::Spanned;
use syn::{ExprCall, Ident, Result};

impl<'a> Translator<'a, '_> {
    /// Receives the arguments of `item`, evaluates its block and returns the value.
    pub(super) fn body(&mut self, item: &'a FunctionItem<'a>) -> Result<()> {
        let builder = &mut self.frame.builder;
        let entry = builder.create_block();
        builder.append_block_params_for_function_params(entry);
        let params = builder.block_params(entry).to_vec();
        self.enter(entry);

        let mut params = &params[..];
        let mut take = |count| params.split_off(..count).expect("in the signature");
        if register_parts(&item.result).is_none() {
            self.result_place = Some(Place::behind(take(1)[0], item.result.clone()));
        }
        for (pattern, ty) in &item.params {
            let operand = match register_parts(ty) {
                Some(parts) => self.put_together(ty, take(parts.len())),
                None => self.read(&Place::behind(take(1)[0], ty.clone())),
            };
            self.bind(pattern, operand)?;
        }

        let operand = self.block(&item.syntax.block)?;
        if self.is_reached() {
            self.leave(&item.syntax.sig, operand)?;
        }
        Ok(())
    }

    /// Ends the current block by returning `operand`.
    pub(super) fn leave(&mut self, at: &impl Spanned, operand: Operand) -> Result<()> {
        check_type(at, operand.ty(), self.result)?;
        let values = match self.result_place.clone() {
            Some(place) => {
                self.write(at, &place, &operand)?;
                Vec::new()
            }
            None => self.take_apart(operand),
        };
        self.frame.builder.ins().return_(&values);
        Ok(())
    }

    pub(super) fn call(&mut self, call: &'a ExprCall, name: &Ident) -> Result<Operand> {
        let mut functions = self.items.functions.iter().zip(self.ids);
        let Some((item, &id)) = functions.find(|(item, _)| item.syntax.sig.ident == *name) else {
            return fail(name, "unknown function");
        };
        if call.args.len() != item.params.len() {
            return fail(call, "wrong number of arguments");
        }

        let mut args = Vec::new();
        let result_place = register_parts(&item.result)
            .is_none()
            .then(|| self.frame.allocate_in_memory(&item.result));
        args.extend((result_place.as_ref()).and_then(|place| self.frame.address(place)));
        for (arg, (_, ty)) in call.args.iter().zip(&item.params) {
            let operand = self.expr(arg)?;
            check_type(arg, operand.ty(), ty)?;
            if register_parts(ty).is_some() {
                args.extend(self.take_apart(operand));
            } else {
                let place = self.settle(operand, true);
                args.extend(self.frame.address(&place));
            }
        }

        let builder = &mut self.frame.builder;
        let callee = *(self.callees.entry(id))
            .or_insert_with(|| self.module.declare_func_in_func(id, builder.func));
        let inst = builder.ins().call(callee, &args);
        let results = builder.inst_results(inst).to_vec();
        Ok(match result_place {
            Some(place) => self.read(&place),
            None => self.put_together(&item.result, &results),
        })
    }

    fn put_together(&mut self, ty: &Type, values: &[Value]) -> Operand {
        if ty.is_single() {
            return Operand::Single(ty.clone(), values[0]);
        }
        let place = self.frame.allocate(ty);
        self.frame.store_parts(&place, values);
        Operand::Aggregate(place)
    }
}
