//! The loop over a function's operations.

use super::arithmetic::{self, binary, is_comparable, tracked_binary, truth};
use super::calls::Dispatch;
use super::code::{CallOp, Code, Op};
use super::interpreted::Interpreted;
use super::state::{Frame, Machine};
use super::value::{Val, mask, mix};
use super::world::{Branch, Exit, Fault, Stop, Values, World};
use cranelift_codegen::entity::EntityRef;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{BlockArg, Opcode, StackSlot, Value};
use smallvec::{SmallVec, smallvec};
use std::mem;
use std::ops::Range;

/// How the operations of a function end.
enum Leave {
    Exit(Exit),
    /// With a call of the function at this index, which owns these struct arguments.
    Tail(usize, Values, Vec<u64>),
}

/// What follows a call.
enum Next {
    Continue,
    /// The edge with this index, and the results or payloads that it may pass on.
    Edge(u32, Values),
    Leave(Leave),
}

impl<'a> Machine<'a> {
    /// Calls the function at `index`. Its struct arguments are its own already.
    pub fn run(
        &mut self,
        world: &mut impl World,
        index: usize,
        args: Values,
    ) -> Result<Exit, Stop> {
        let params = self.program.functions[index].signature.params.iter();
        let structs = params
            .zip(&args)
            .filter(|(param, _)| self.stack.layout.copied_size(param).is_some());
        let copies = structs.map(|(_, arg)| arg.bits as u64).collect();
        self.activate(world, index, args, copies)
    }

    fn activate(
        &mut self,
        world: &mut impl World,
        mut index: usize,
        mut args: Values,
        mut copies: Vec<u64>,
    ) -> Result<Exit, Stop> {
        if self.depth >= self.limits.depth {
            return Err(Stop::Limit);
        }
        let outer = self.frame;
        loop {
            let func = self.program.functions[index];
            let entry = func.layout.entry_block().ok_or(Fault::Unsupported)?;
            self.frame = Frame {
                registers: outer.registers_end,
                registers_end: outer.registers_end + func.dfg.num_values(),
                slots: self.slots.len(),
                copies: self.copies.len(),
                readonly: self.readonly.len(),
                writes: self.stack.writes.len(),
            };
            // A value is written before it is read, so what earlier calls have left can stay.
            if self.registers.len() < self.frame.registers_end {
                (self.registers).resize(self.frame.registers_end, Val::default());
            }
            (self.slots).resize(self.frame.slots + func.sized_stack_slots.len(), 0);
            for (&param, arg) in func.dfg.block_params(entry).iter().zip(args) {
                self.set(param, arg);
            }
            self.copies.append(&mut copies);
            self.forget_regions();
            world.enter(index, self.site);
            self.site.function = index;

            self.site.inst = func.layout.first_inst(entry).ok_or(Fault::Unsupported)?;
            let leave = (self.check_stack_limit(world, func))
                .and_then(|()| self.execute(world, self.program.code(index)));
            let leave = self.check_readonly(world).and(leave);
            let leave = leave.inspect_err(|_| self.frame = outer)?;
            // The world may look at those of the first call, as they were at its end.
            if self.depth > 0 || matches!(leave, Leave::Tail(..)) {
                self.free_slots();
            }
            self.slots.truncate(self.frame.slots);
            for copy in self.copies.drain(self.frame.copies..) {
                self.stack.free(copy);
            }
            self.frame = outer;
            match leave {
                Leave::Exit(exit) => return Ok(exit),
                Leave::Tail(callee, passed, own) => (index, args, copies) = (callee, passed, own),
            }
        }
    }

    fn execute(&mut self, world: &mut impl World, code: &'a Code) -> Result<Leave, Stop> {
        let mut position = 0;
        loop {
            let (op, inst) = &code.ops[position];
            position += 1;
            self.steps += 1;
            self.site.inst = *inst;
            let edge = match *op {
                Op::Jump(edge) => self.choose(world, edge..edge + 1, edge, None, false),
                Op::Brif(value, edge) => {
                    let taken = edge + u32::from(!self.condition(world, value)?);
                    self.choose(world, edge..edge + 2, taken, Some(value), false)
                }
                Op::Table(value, ref edges) => {
                    let case = self.number(world, self.get(value), 0)? + 1;
                    let case = if case < edges.len() as u128 { case } else { 0 };
                    let taken = edges.start + case as u32;
                    self.choose(world, edges.clone(), taken, Some(value), true)
                }
                Op::Return(ref values) => {
                    let results = values.iter().map(|&value| *self.get(value));
                    return Ok(Leave::Exit(Exit::Return(results.collect())));
                }
                Op::Trap(code) => return Err(Stop::Trap(code)),
                Op::Unsupported => return Err(Fault::Unsupported.into()),
                Op::Call(ref call) => match self.call(world, call)? {
                    Next::Continue => continue,
                    Next::Leave(leave) => return Ok(leave),
                    Next::Edge(edge, extra) => {
                        position = self.follow(code, edge, &extra)?;
                        continue;
                    }
                },
                _ => {
                    if let Err(stop) = self.compute(world, op) {
                        self.raise(world, stop)?;
                        let dfg = &self.program.functions[self.site.function].dfg;
                        for &result in dfg.inst_results(*inst) {
                            self.set(result, Val::default());
                        }
                    }
                    continue;
                }
            };
            position = self.follow(code, edge, &[])?;
        }
    }

    /// Tells the world of a branch.
    #[inline]
    fn choose(
        &self,
        world: &mut impl World,
        edges: Range<u32>,
        taken: u32,
        value: Option<Value>,
        is_table: bool,
    ) -> u32 {
        let value = value.map(|value| self.get(value));
        world.branch(Branch {
            function: self.site.function,
            edges,
            taken,
            is_table,
            value: value.map_or(0, |value| value.bits as u64),
            origin: value.map(|value| value.origin).unwrap_or_default(),
        });
        taken
    }

    /// Passes the arguments of an edge, and gives the position of its target.
    fn follow(&mut self, code: &Code, edge: u32, extra: &[Val]) -> Result<usize, Stop> {
        let edge = &code.edges[edge as usize];
        if !edge.moves.is_empty() {
            let values: SmallVec<[Val; 8]> = (edge.moves.iter())
                .map(|&(_, arg)| match arg {
                    BlockArg::Value(value) => *self.get(value),
                    BlockArg::TryCallRet(index) | BlockArg::TryCallExn(index) => {
                        extra.get(index as usize).copied().unwrap_or_default()
                    }
                })
                .collect();
            for (&(param, _), &value) in edge.moves.iter().zip(&values) {
                self.set(param, value);
            }
        }
        self.spend(0)?;
        Ok(edge.target)
    }

    fn condition(&self, world: &mut impl World, value: Value) -> Result<bool, Stop> {
        match truth(&self.stack, self.get(value)) {
            Some(truth) => Ok(truth),
            None => self.raise(world, Fault::Unknown(0)).map(|()| false),
        }
    }

    fn call(&mut self, world: &mut impl World, call: &'a CallOp) -> Result<Next, Stop> {
        self.spend(0)?;
        let (site, outer_tags) = (self.site, self.tags);
        let signature = &self.program.functions[site.function].dfg.signatures[call.signature];
        let mut args: Values = call.args.iter().map(|&arg| *self.get(arg)).collect();
        if let Some(handlers) = &call.handlers {
            self.tags = Some(&handlers.tags);
        }
        // A tail call writes its arguments over the function's own.
        for copy in self.copies[self.frame.copies..]
            .iter()
            .filter(|_| call.is_tail)
        {
            self.stack.free(*copy);
        }
        let begun = self.dispatch(world, call, &args).and_then(|dispatch| {
            let copies = match dispatch {
                Dispatch::Enter(index) => self.copy_struct_arguments(world, index, &mut args)?,
                Dispatch::Done(_) => Vec::new(),
            };
            Ok((dispatch, copies))
        });
        let zeros = || Exit::Return(smallvec![Val::default(); signature.returns.len()]);
        let mut exit = match begun {
            Ok((Dispatch::Done(exit), _)) => exit,
            Ok((Dispatch::Enter(index), copies)) if call.is_tail => {
                return Ok(Next::Leave(Leave::Tail(index, args, copies)));
            }
            Ok((Dispatch::Enter(index), copies)) => {
                self.depth += 1;
                let exit = self.activate(world, index, args, copies)?;
                self.depth -= 1;
                self.site = site;
                exit
            }
            Err(stop) => self.raise(world, stop).map(|()| zeros())?,
        };
        self.tags = outer_tags;
        self.forget_regions();
        let catcher = |tag| call.handlers.as_ref()?.catcher(tag);
        if let Exit::Throw(tag, _) = exit
            && !world.may_unwind(signature, self.depth == 0 && catcher(tag).is_none())
        {
            exit = self.raise(world, Fault::BadCall).map(|()| zeros())?;
        }

        let Some(handlers) = &call.handlers else {
            return Ok(match exit {
                Exit::Return(results) if !call.is_tail => {
                    (call.results.iter().zip(results)).for_each(|(&to, value)| self.set(to, value));
                    Next::Continue
                }
                exit => Next::Leave(Leave::Exit(exit)),
            });
        };
        let (case, values) = match &mut exit {
            Exit::Return(results) => (Some(handlers.edges.len() - 1), results),
            Exit::Throw(tag, payloads) => (catcher(*tag), payloads),
        };
        let Some(case) = case else {
            return Ok(Next::Leave(Leave::Exit(exit)));
        };
        let taken = handlers.edges.start + case as u32;
        self.choose(world, handlers.edges.clone(), taken, None, false);
        Ok(Next::Edge(taken, mem::take(values)))
    }

    /// An operation that neither branches nor calls.
    #[inline]
    fn compute<W: World>(&mut self, world: &mut W, op: &Op) -> Result<(), Stop> {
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
