//! Who answers a call, and the functions of the C library that the executor has.

use super::code::{CallOp, Callee};
use super::state::Machine;
use super::value::{Cell, Val, mask};
use super::world::{Call, Exit, Fault, Stop, Values, World};
use cranelift_codegen::ir::{AbiParam, Signature};

/// A call that has found its callee.
pub(super) enum Dispatch {
    /// The function with this index is yet to run.
    Enter(usize),
    Done(Exit),
}

impl Machine<'_> {
    /// Makes a call, unless its callee is to be executed.
    pub(super) fn dispatch(
        &mut self,
        world: &mut impl World,
        call: &CallOp,
        args: &[Val],
    ) -> Result<Dispatch, Stop> {
        let program = self.program;
        let signature = &program.functions[self.site.function].dfg.signatures[call.signature];
        let callee = match call.callee {
            Callee::Direct(address) | Callee::Libcall(address) => address,
            Callee::Indirect(value) => {
                let value = self.get(value);
                let address = value.as_address(self.stack.layout.pointer_bits);
                let symbol = address.filter(|&address| !self.stack.is_in_region(address));
                let number = value.number().map(|number| number as u64);
                number.or(symbol).ok_or(Fault::Unknown(0))?
            }
        };
        let is_libcall = matches!(call.callee, Callee::Libcall(_));
        match program.function_at(callee).filter(|_| !is_libcall) {
            Some(index) if world.executes_callees() => {
                let own = &program.functions[index].signature;
                let alike = |a: &[AbiParam], b: &[AbiParam]| {
                    let ty = |param: &AbiParam| param.value_type;
                    a.iter().map(ty).eq(b.iter().map(ty))
                };
                let fits = alike(&own.params, &signature.params)
                    && alike(&own.returns, &signature.returns);
                return fits
                    .then_some(Dispatch::Enter(index))
                    .ok_or(Fault::BadCall.into());
            }
            Some(_) => {}
            None => {
                let name = program.symbols.name(callee).unwrap_or_default();
                if let Some(result) = self.call_libc(world, name, signature, args)? {
                    let results = signature.returns.iter().map(|_| result);
                    return Ok(Dispatch::Done(Exit::Return(results.collect())));
                }
            }
        }
        let mut args = Values::from_slice(args);
        let structs = self.read_struct_arguments(world, signature, &args)?;
        if call.is_tail {
            self.free_slots();
        }
        let (positions, structs): (Vec<_>, Vec<_>) = structs.into_iter().unzip();
        for position in positions {
            args[position] = Val::default();
        }
        let call = Call {
            site: self.site,
            callee,
            is_indirect: matches!(call.callee, Callee::Indirect(_)),
            signature,
            args: &args,
            structs: &structs,
            tags: self.tags,
        };
        world.call(&mut self.stack, &call).map(Dispatch::Done)
    }

    pub(super) fn free_slots(&mut self) {
        for &address in self.slots[self.frame.slots..].iter().filter(|&&a| a != 0) {
            self.stack.free(address);
        }
    }

    /// Copies the struct arguments of the function at `index`, which then owns the copies.
    pub(super) fn copy_struct_arguments(
        &mut self,
        world: &mut impl World,
        index: usize,
        args: &mut Values,
    ) -> Result<Vec<u64>, Stop> {
        let mut copies = Vec::new();
        let signature = &self.program.functions[index].signature;
        for (position, cells) in self.read_struct_arguments(world, signature, args)? {
            args[position] = self.stack.allocate_copy(&cells).ok_or(Stop::Limit)?;
            copies.push(args[position].bits as u64);
        }
        Ok(copies)
    }

    /// The position and the bytes of each argument that a call copies.
    fn read_struct_arguments(
        &mut self,
        world: &mut impl World,
        signature: &Signature,
        args: &[Val],
    ) -> Result<Vec<(usize, Vec<Cell>)>, Stop> {
        let mut structs = Vec::new();
        for (position, (arg, param)) in args.iter().zip(&signature.params).enumerate() {
            if let Some(size) = self.stack.layout.copied_size(param) {
                structs.push((
                    position,
                    self.read_range(world, arg, position, size.into())?,
                ));
            }
        }
        Ok(structs)
    }

    /// The result, or `None` if the callee is not one that the executor has.
    fn call_libc(
        &mut self,
        world: &mut impl World,
        name: &str,
        signature: &Signature,
        args: &[Val],
    ) -> Result<Option<Val>, Stop> {
        let is_known = matches!(name, "memcpy" | "memmove" | "memset" | "memcmp" | "bcmp");
        let ([first, second, length], true) = (args, is_known && signature.returns.len() <= 1)
        else {
            return Ok(None);
        };
        let len = length.number().ok_or(Fault::Unknown(2))? as u64;
        let result = match name {
            "memcmp" | "bcmp" => self.compare_ranges(world, [first, second], len, signature),
            _ if len == 0 => Ok(*first),
            _ => self.fill_or_copy(world, name, [first, second], len),
        };
        if let Err(Stop::Limit | Stop::Fault(Fault::OutOfBounds { .. } | Fault::Overlap)) = result {
            self.culprit = length.origin.or(self.culprit);
        }
        result.map(Some)
    }

    fn fill_or_copy(
        &mut self,
        world: &mut impl World,
        name: &str,
        [to, source]: [&Val; 2],
        len: u64,
    ) -> Result<Val, Stop> {
        let access = self.locate(to, 0, 0, len as usize)?;
        let cells = if name == "memset" {
            self.spend(len / 8)?;
            let mut cell = [Cell::UNKNOWN];
            source.scatter(&mut cell);
            vec![cell[0]; access.len]
        } else {
            let distance = (source.bits as u64).abs_diff(access.address);
            if name == "memcpy" && (1..len).contains(&distance) {
                return Err(Fault::Overlap.into());
            }
            self.read_range(world, source, 1, len)?
        };
        self.write(world, access, &cells)?;
        Ok(*to)
    }

    fn compare_ranges(
        &mut self,
        world: &mut impl World,
        [a, b]: [&Val; 2],
        len: u64,
        signature: &Signature,
    ) -> Result<Val, Stop> {
        let bits = signature
            .returns
            .first()
            .map_or(32, |r| r.value_type.bits());
        let a = self.read_range(world, a, 0, len)?;
        let b = self.read_range(world, b, 1, len)?;
        if self.stack.tracks && a.iter().chain(&b).any(|cell| cell.unknown != 0) {
            return Ok(Val::unknown(bits));
        }
        let differs = |(a, b): &(&Cell, &Cell)| a.number() != b.number();
        let Some((x, y)) = a.iter().zip(&b).find(differs) else {
            return Ok(Val::known(0));
        };
        let [x, y] = [x, y].map(|&cell| Val::gather(&[cell]));
        Ok(match self.stack.tracks {
            true => Val::order(x.bits < y.bits, bits).with_origin(world.compare([&x, &y], 8)),
            false => Val::known((x.bits.wrapping_sub(y.bits) << 1 | 1) & mask(bits)),
        })
    }

    fn read_range(
        &mut self,
        world: &mut impl World,
        pointer: &Val,
        index: usize,
        len: u64,
    ) -> Result<Vec<Cell>, Stop> {
        if len == 0 {
            return Ok(Vec::new());
        }
        let access = self.locate(pointer, index, 0, len as usize)?;
        self.spend(len / 8)?;
        let mut cells = vec![Cell::UNKNOWN; access.len];
        self.read(world, &access, &mut cells)?;
        Ok(cells)
    }
}
