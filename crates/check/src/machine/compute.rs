//! The operations that neither branch nor call.

use super::arithmetic::{self, binary, is_comparable, tracked_binary, truth};
use super::code::Op;
use super::interpreted::Interpreted;
use super::state::Machine;
use super::value::{Val, mask, mix};
use super::world::{Fault, Stop, World};
use cranelift_codegen::entity::EntityRef;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{Opcode, StackSlot, Value};
use smallvec::SmallVec;

impl Machine<'_> {
    pub(super) fn condition(&self, world: &mut impl World, value: Value) -> Result<bool, Stop> {
        match truth(&self.stack, self.get(value)) {
            Some(truth) => Ok(truth),
            None => self.raise(world, Fault::Unknown(0)).map(|()| false),
        }
    }

    #[inline]
    pub(super) fn compute<W: World>(&mut self, world: &mut W, op: &Op) -> Result<(), Stop> {
        let (result, value) = match *op {
            Op::Constant(result, [low, high]) => {
                (result, Val::known(u128::from(high) << 64 | u128::from(low)))
            }
            Op::Symbol(result, address) if W::IS_STRICT => (result, self.stack.pointer(address)),
            Op::Symbol(result, address) => (result, Val::known(address.into())),
            Op::Unknown(result, bits) if self.stack.tracks => (result, Val::unknown(bits)),
            Op::Unknown(result, bits) => {
                (result, Val::known(u128::from(mix(self.noise)) & mask(bits)))
            }
            Op::Slot(result, slot, offset) => (result, self.slot_address(slot, offset)?),
            Op::Binary(result, opcode, [a, b], bits) => {
                let (a, b) = (self.get(a), self.get(b));
                let value = match a.unknown | b.unknown {
                    0 => Val::known(binary(opcode, a.bits, b.bits, bits).map_err(Stop::Trap)?)
                        .with_origin(a.origin.or(b.origin)),
                    _ => self.binary_of_unknown(world, opcode, [*a, *b], bits)?,
                };
                (result, value)
            }
            Op::Not(result, value, bits) => {
                let mut value = *self.get(value);
                value.bits ^= mask(bits);
                (result, value)
            }
            Op::SignExtend(result, value, from, to) => {
                (result, self.get(value).sign_extend(from, to))
            }
            Op::Compare(result, cond, [a, b], bits) => {
                (result, self.compare(world, cond, [a, b], bits)?)
            }
            Op::Float(result, opcode, [a, b], bits) => {
                let (a, b) = (self.get(a), self.get(b));
                let value = match a.unknown | b.unknown {
                    0 => Val::known(arithmetic::float(opcode, a.bits, b.bits, bits)),
                    _ => Val::unknown(bits),
                };
                (result, value.with_origin(a.origin.or(b.origin)))
            }
            Op::FloatCompare(result, cond, [a, b], bits) => {
                let (a, b) = (self.get(a), self.get(b));
                let value = Val {
                    unknown: u128::from(a.unknown | b.unknown != 0),
                    origin: world.compare([a, b], bits),
                    ..Val::known(arithmetic::float_compare(cond, a.bits, b.bits, bits).into())
                };
                (result, value)
            }
            Op::Select(result, [condition, a, b], bits) => {
                let origin = self.get(condition).origin;
                let value = match truth(&self.stack, self.get(condition)) {
                    None if !W::IS_STRICT => Val::unknown(bits),
                    _ => *self.get(if self.condition(world, condition)? {
                        a
                    } else {
                        b
                    }),
                };
                (result, value.with_origin(value.origin.or(origin)))
            }
            Op::Extract(result, value, shift, bits) => {
                (result, self.get(value).extract(shift, bits))
            }
            Op::Insert(result, [whole, part], shift, bits) => {
                (result, self.get(whole).insert(self.get(part), shift, bits))
            }
            Op::Splat(result, lane, from, to) => {
                let ones = mask(to) / mask(from);
                (result, self.get(lane).move_bytes(|plane| plane * ones))
            }
            Op::Swap(result, value, [first, second]) => {
                let swapped = self.get(value).swap_bytes(first.into());
                (result, swapped.swap_bytes(second.into()))
            }
            Op::Load(result, ref memory) => (result, self.load(world, memory)?),
            Op::Rmw(result, op, operand, ref memory) => {
                (result, self.modify(world, memory, op, *self.get(operand))?)
            }
            Op::Cas(result, operands, ref memory) => {
                let operands = operands.map(|operand| *self.get(operand));
                (result, self.compare_and_swap(world, memory, operands)?)
            }
            Op::GetPinned(result) => (result, self.pinned),
            Op::SetPinned(value) => {
                self.pinned = *self.get(value);
                return Ok(());
            }
            Op::Store(value, ref memory) => return self.store(world, memory, *self.get(value)),
            Op::EndLife(slot) => {
                let start = std::mem::take(&mut self.slots[self.frame.slots + slot.index()]);
                self.stack.free(start);
                return Ok(());
            }
            Op::Speculate(ref memory) => return self.speculate(world, memory),
            Op::SequencePoint => {
                self.forget_regions();
                return Ok(());
            }
            Op::Fence => return world.synchronize(&mut self.stack, self.site),
            Op::Interpreted(ref inst) => return self.interpret(world, inst),
            Op::TrapIf(value, when, code) => {
                self.culprit = self.get(value).origin;
                return match self.condition(world, value)? == when {
                    true => Err(Stop::Trap(code)),
                    false => Ok(()),
                };
            }
            _ => unreachable!("`execute` handles control flow"),
        };
        self.set(result, value);
        Ok(())
    }

    fn slot_address(&mut self, slot: StackSlot, offset: i32) -> Result<Val, Stop> {
        let placement = &self.program.code(self.site.function).slots[slot];
        let slot = placement
            .shared
            .filter(|_| !self.stack.tracks)
            .unwrap_or(slot);
        let start = &mut self.slots[self.frame.slots + slot.index()];
        if *start == 0 {
            let data = &self.program.functions[self.site.function].sized_stack_slots[slot];
            let align = 1 << data.align_shift.min(31);
            *start = (self
                .stack
                .allocate(data.size, align, Some((self.site.function, slot))))
            .ok_or(Stop::Limit)?;
        }
        let layout = self.stack.layout;
        let address = layout.wrap(start.wrapping_add_signed(offset.into()));
        let is_lost = self.stack.tracks && self.stack.owner(address) != self.stack.owner(*start);
        Ok(match is_lost {
            true => Val::unknown(layout.pointer_bits),
            false => self.stack.pointer(address),
        })
    }

    fn binary_of_unknown<W: World>(
        &self,
        world: &mut W,
        opcode: Opcode,
        mut operands: [Val; 2],
        bits: u32,
    ) -> Result<Val, Stop> {
        let is_exact = |value: &Val| value.unknown == 0 || self.stack.pointee(value).is_some();
        let is_unary = matches!(opcode, Opcode::Ineg | Opcode::Bmask);
        // Each turn makes an operand known.
        while operands.iter().any(|operand| operand.unknown != 0) {
            match tracked_binary(&self.stack, opcode, &operands[0], &operands[1], bits) {
                Some(value) if !W::IS_STRICT || is_exact(&value) => return Ok(value),
                _ => {}
            }
            let worst = (operands.iter().position(|operand| !is_exact(operand)))
                .unwrap_or(usize::from(operands[0].unknown == 0));
            self.raise(world, Fault::Unknown(worst))?;
            operands[worst] = Val::default();
            operands[1] = operands[usize::from(!is_unary)];
        }
        let result = binary(opcode, operands[0].bits, operands[1].bits, bits);
        result.map(Val::known).map_err(Stop::Trap)
    }

    #[inline]
    fn compare<W: World>(
        &self,
        world: &mut W,
        cond: IntCC,
        [a, b]: [Value; 2],
        bits: u32,
    ) -> Result<Val, Stop> {
        let (a, b) = (self.get(a), self.get(b));
        let (mut x, mut y, mut unknown) = (a.bits, b.bits, 0);
        if a.unknown | b.unknown != 0 && !is_comparable(&self.stack, cond, a, b, bits) {
            match W::IS_STRICT {
                true => (x, y) = (self.number(world, a, 0)?, self.number(world, b, 1)?),
                false => unknown = 1,
            }
        }
        Ok(Val {
            bits: arithmetic::compare(cond, x, y, bits).into(),
            unknown,
            marks: 0,
            origin: world.compare([a, b], bits),
        })
    }

    fn interpret<W: World>(&mut self, world: &mut W, inst: &Interpreted) -> Result<(), Stop> {
        let args = inst.args.iter().map(|&arg| self.get(arg));
        if !W::IS_STRICT && !inst.can_trap && args.clone().any(|arg| arg.unknown != 0) {
            for &(result, ty) in &inst.results {
                self.set(result, Val::unknown(ty.bits()));
            }
            return Ok(());
        }
        let origin = (args.clone().map(|arg| arg.origin).find(|o| o.is_some())).unwrap_or_default();
        let numbers = args.enumerate().map(|(i, arg)| self.number(world, arg, i));
        let numbers = numbers.collect::<Result<SmallVec<[u128; 3]>, _>>()?;
        let results = inst.evaluate(&numbers).map_err(Stop::Trap)?;
        for (&(result, _), bits) in inst.results.iter().zip(results) {
            self.set(result, Val::known(bits).with_origin(origin));
        }
        Ok(())
    }
}
