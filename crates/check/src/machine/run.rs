//! The loop over a function's operations.

use super::calls::Dispatch;
use super::code::{CallOp, Code, Op};
use super::state::{Frame, Machine};
use super::value::Val;
use super::world::{Branch, Exit, Fault, Stop, Values, World};
use cranelift_codegen::ir::{BlockArg, Value};
use smallvec::{SmallVec, smallvec};
use std::mem;
use std::ops::Range;

/// No call is made once the frames so far have this many values.
const MAX_REGISTERS: usize = 1 << 20;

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
        if self.depth >= self.limits.depth
            || self.stack.tracks && self.frame.registers_end > MAX_REGISTERS
        {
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
            self.free_slots();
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
}
