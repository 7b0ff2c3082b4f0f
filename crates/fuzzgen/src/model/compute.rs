//! Arithmetic, loads and stores. Here `None` means that an instruction is undefined.

use super::memory::Memory;
use super::value::{Address, Byte, Val, signed, truncate};
use super::{Frame, Machine, Owner};
use crate::dialect::memory_type;
use crate::runtime::outside;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{Endianness, InstructionData, MemFlagsData, Opcode, Type};

impl Machine<'_> {
    /// The results of an instruction that neither branches nor calls. Spare ones are ignored.
    pub(super) fn compute(&mut self, frame: &mut Frame) -> Option<[Val; 2]> {
        let dfg = &frame.func.dfg;
        let opcode = dfg.insts[frame.inst].opcode();
        let result = match opcode {
            Opcode::SequencePoint => Val::default(),
            Opcode::Trapz => self.condition(frame, 0).then(Val::default)?,
            Opcode::AtomicRmw => {
                let ty = dfg.value_type(dfg.first_result(frame.inst));
                let old = self.load(frame, ty)?;
                self.store(frame, 0, 1)?;
                old
            }
            _ if opcode.can_store() => {
                self.store(frame, 1, 0)?;
                Val::default()
            }
            Opcode::Isplit => {
                let bytes = frame.arg(0).bytes();
                return Some([self.value(&bytes[..8]), self.value(&bytes[8..])]);
            }
            _ => {
                let ty = dfg.value_type(*dfg.inst_results(frame.inst).first()?);
                match self.compute_one(frame, ty)? {
                    Val::Number(number) => Val::Number(truncate(number, ty.bits())),
                    other => other,
                }
            }
        };
        Some([result, Val::default()])
    }

    fn compute_one(&mut self, frame: &mut Frame, ty: Type) -> Option<Val> {
        let dfg = &frame.func.dfg;
        let data = dfg.insts[frame.inst];
        let arg_type = |index: usize| dfg.value_type(dfg.inst_args(frame.inst)[index]);
        let (width, lane) = (ty.bytes() as usize, ty.lane_type().bytes() as usize);
        Some(match data {
            InstructionData::UnaryImm { imm, .. } => Val::Number(imm.bits() as u128),
            InstructionData::UnaryIeee16 { imm, .. } => Val::Number(imm.bits().into()),
            InstructionData::UnaryIeee32 { imm, .. } => Val::Number(imm.bits().into()),
            InstructionData::UnaryIeee64 { imm, .. } => Val::Number(imm.bits().into()),
            InstructionData::UnaryConst {
                constant_handle, ..
            } => {
                let bytes = dfg.constants.get(constant_handle).iter();
                self.value(&bytes.copied().map(Byte::Known).collect::<Vec<_>>())
            }
            InstructionData::StackAddr {
                stack_slot, offset, ..
            } => Val::Address(Address {
                object: frame.first_slot + stack_slot.as_u32(),
                offset: offset.into(),
                inverted: false,
            }),
            InstructionData::IntCompare { cond, .. } => {
                Val::Number(self.compare(frame, cond, arg_type(0).bits())?.into())
            }
            InstructionData::BinaryImm8 { imm: index, .. } => {
                self.value(&frame.arg(0).bytes()[usize::from(index) * width..][..width])
            }
            InstructionData::TernaryImm8 { imm: index, .. } => {
                let mut bytes = frame.arg(0).bytes();
                bytes[usize::from(index) * lane..][..lane]
                    .copy_from_slice(&frame.arg(1).bytes()[..lane]);
                self.value(&bytes[..width])
            }
            _ => match data.opcode() {
                Opcode::FuncAddr | Opcode::GetReturnAddress => self.value(&[Byte::Unknown]),
                Opcode::Bitcast | Opcode::Ireduce => self.value(&frame.arg(0).bytes()[..width]),
                Opcode::Splat => self.value(&frame.arg(0).bytes()[..lane].repeat(width / lane)),
                Opcode::Iconcat => {
                    self.value(&[&frame.arg(0).bytes()[..8], &frame.arg(1).bytes()[..8]].concat())
                }
                Opcode::Ineg => Val::Number(self.number(frame, 0).wrapping_neg()),
                Opcode::Uextend => Val::Number(self.number(frame, 0)),
                Opcode::Sextend => {
                    Val::Number(signed(self.number(frame, 0), arg_type(0).bits()) as u128)
                }
                Opcode::Select | Opcode::SelectSpectreGuard => {
                    frame.arg(if self.condition(frame, 0) { 1 } else { 2 })
                }
                Opcode::Bnot => match frame.arg(0) {
                    Val::Address(address) => Val::Address(Address {
                        inverted: !address.inverted,
                        ..address
                    }),
                    _ => Val::Number(!self.number(frame, 0)),
                },
                opcode if opcode.can_load() => self.load(frame, ty)?,
                opcode => self.binary(frame, opcode, ty.bits())?,
            },
        })
    }

    fn value(&self, bytes: &[Byte]) -> Val {
        Val::from_bytes(bytes, self.target.dialect.pointer.bytes() as usize)
    }

    fn binary(&mut self, frame: &Frame, opcode: Opcode, bits: u32) -> Option<Val> {
        use Opcode::*;
        match (opcode, frame.arg(0), frame.arg(1)) {
            (Iadd, Val::Address(address), Val::Number(n))
            | (Iadd, Val::Number(n), Val::Address(address)) => {
                return advance(address, signed(n, bits)).map(Val::Address);
            }
            (Isub, Val::Address(address), Val::Number(n)) => {
                return advance(address, -signed(n, bits)).map(Val::Address);
            }
            (Isub, Val::Address(a), Val::Address(b)) if self.are_in_one_object(a, b) => {
                return Some(Val::Number((a.offset - b.offset) as u128));
            }
            (Band, Val::Address(address), Val::Number(mask))
                if self.memory.contains(address, 0)
                    && mask < self.memory.alignment(address).into() =>
            {
                return Some(Val::Number(address.offset as u128 & mask));
            }
            _ => {}
        }
        let (x, y) = (self.number(frame, 0), self.number(frame, 1));
        let (signed_x, signed_y) = (signed(x, bits), signed(y, bits));
        Some(Val::Number(match opcode {
            Iadd => x.wrapping_add(y),
            Isub => x.wrapping_sub(y),
            Imul => x.wrapping_mul(y),
            Udiv => x.checked_div(y)?,
            Urem => x.checked_rem(y)?,
            Sdiv if signed_y == -1 && signed_x == -1 << (bits - 1) => return None,
            Sdiv => signed_x.checked_div(signed_y)?.cast_unsigned(),
            Srem => signed_x.checked_rem(signed_y)?.cast_unsigned(),
            Umin => x.min(y),
            Umax => x.max(y),
            Smin => signed_x.min(signed_y).cast_unsigned(),
            Smax => signed_x.max(signed_y).cast_unsigned(),
            Sshr => (signed_x >> (y % u128::from(bits))).cast_unsigned(),
            Bor => x | y,
            Band => x & y,
            Bxor => x ^ y,
            Ishl => x << (y % u128::from(bits)),
            Ushr => x >> (y % u128::from(bits)),
            _ => unreachable!("the generator does not use `{opcode}`"),
        }))
    }

    fn are_in_one_object(&self, a: Address, b: Address) -> bool {
        a.object == b.object && self.memory.contains(a, 0) && self.memory.contains(b, 0)
    }

    fn compare(&mut self, frame: &Frame, cond: IntCC, bits: u32) -> Option<bool> {
        let is_equality = matches!(cond, IntCC::Equal | IntCC::NotEqual);
        // The end of one object may be the start of the next.
        let is_inside = |address| self.memory.contains(address, 1);
        let (x, y) = match (frame.arg(0), frame.arg(1)) {
            (Val::Address(a), Val::Address(b)) if self.are_in_one_object(a, b) => {
                (a.offset as u128, b.offset as u128)
            }
            (Val::Address(a), Val::Address(b)) if is_equality && is_inside(a) && is_inside(b) => {
                (0, 1)
            }
            (Val::Address(a), Val::Number(0)) | (Val::Number(0), Val::Address(a))
                if is_equality && is_inside(a) =>
            {
                (0, 1)
            }
            (Val::Number(x), Val::Number(y)) => (x, y),
            _ => return None,
        };
        let (signed_x, signed_y) = (signed(x, bits), signed(y, bits));
        Some(match cond {
            IntCC::Equal => x == y,
            IntCC::NotEqual => x != y,
            IntCC::UnsignedLessThan => x < y,
            IntCC::UnsignedLessThanOrEqual => x <= y,
            IntCC::UnsignedGreaterThan => x > y,
            IntCC::UnsignedGreaterThanOrEqual => x >= y,
            IntCC::SignedLessThan => signed_x < signed_y,
            IntCC::SignedLessThanOrEqual => signed_x <= signed_y,
            IntCC::SignedGreaterThan => signed_x > signed_y,
            IntCC::SignedGreaterThanOrEqual => signed_x >= signed_y,
        })
    }

    /// Where the current instruction accesses `len` bytes, if it keeps the promises of its flags.
    fn locate(
        &mut self,
        frame: &mut Frame,
        pointer: usize,
        len: u32,
    ) -> Option<(Address, MemFlagsData)> {
        let dfg = &frame.func.dfg;
        let data = &dfg.insts[frame.inst];
        let flags = data.memflags_data(dfg)?;
        let Val::Address(base) = frame.arg(pointer) else {
            return None;
        };
        let address = advance(base, data.load_store_offset().unwrap_or(0).into())?;
        let is_atomic = data.load_store_offset().is_none();
        if (flags.aligned() || is_atomic) && !self.memory.is_aligned(address, len) {
            return None;
        }
        if let Owner::Helper(..) = frame.owner {
            return Some((address, flags));
        }

        let is_outside = address.object == Memory::OUTSIDE.object;
        let is_constant = is_outside && address.offset >= outside::CONSTANT as i32;
        if !is_constant || data.opcode().can_store() {
            let region = flags
                .alias_region()
                .map(|region| dfg.alias_regions[region].user_id);
            self.memory.claim(address, len, region)?;
        }
        if flags.readonly() {
            frame.frozen.push((frame.inst, address, len));
        }
        if is_outside {
            self.trap_codes.extend(flags.trap_code());
        }
        Some((address, flags))
    }

    /// Turns the bytes of a register into those of memory, or back. Lane 0 always comes first.
    fn reorder(&self, bytes: &mut [Byte], ty: Type, flags: MemFlagsData) {
        if flags.endianness(self.target.dialect.order) == Endianness::Big {
            bytes
                .chunks_mut(ty.lane_type().bytes() as usize)
                .for_each(<[Byte]>::reverse);
        }
    }

    fn load(&mut self, frame: &mut Frame, register: Type) -> Option<Val> {
        use Opcode::*;
        let opcode = frame.func.dfg.insts[frame.inst].opcode();
        let ty = memory_type(opcode, register);
        let (address, flags) = self.locate(frame, 0, ty.bytes())?;
        let mut bytes = self.memory.read(address, ty.bytes())?;
        self.reorder(&mut bytes, ty, flags);
        if ty == register {
            return Some(self.value(&bytes));
        }

        let is_signed = matches!(
            opcode,
            Sload8 | Sload16 | Sload32 | Sload8x8 | Sload16x4 | Sload32x2
        );
        let mut extended = Vec::new();
        for lane in bytes.chunks(ty.lane_type().bytes() as usize) {
            let fill = match lane[lane.len() - 1] {
                _ if !is_signed => Byte::Known(0),
                Byte::Known(top) => Byte::Known((top.cast_signed() >> 7).cast_unsigned()),
                _ => Byte::Unknown,
            };
            let end = extended.len() + register.lane_type().bytes() as usize;
            extended.extend(lane);
            extended.resize(end, fill);
        }
        Some(self.value(&extended))
    }

    /// Stores the argument at index `value` through the one at index `pointer`.
    fn store(&mut self, frame: &mut Frame, pointer: usize, value: usize) -> Option<()> {
        let dfg = &frame.func.dfg;
        let register = dfg.value_type(dfg.inst_args(frame.inst)[value]);
        let ty = memory_type(dfg.insts[frame.inst].opcode(), register);
        let (address, flags) = self.locate(frame, pointer, ty.bytes())?;
        let bytes = &mut frame.arg(value).bytes()[..ty.bytes() as usize];
        self.reorder(bytes, ty, flags);
        self.memory.write(address, bytes, self.time)
    }
}

fn advance(address: Address, by: i128) -> Option<Address> {
    let offset = address.offset.checked_add(by.try_into().ok()?)?;
    (!address.inverted).then_some(Address { offset, ..address })
}
