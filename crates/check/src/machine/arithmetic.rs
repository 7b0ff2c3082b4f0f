//! Operations on numbers, and what can be said of those on addresses and unknown bits.

use super::stack::Stack;
use super::symbols::NULL_PAGE;
use super::value::{Val, mask, signed};
use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::{Opcode, TrapCode};
use std::cmp::Ordering;

/// An operation on integers of `bits`. One with a single operand gets it twice.
#[inline]
pub fn binary(opcode: Opcode, x: u128, y: u128, bits: u32) -> Result<u128, TrapCode> {
    use Opcode::*;
    let amount = y as u32 & (bits - 1);
    let rest = (bits - amount) & (bits - 1);
    let (sx, sy) = (|| signed(x, bits), || signed(y, bits));
    let result = match opcode {
        Iadd => x.wrapping_add(y),
        Isub => x.wrapping_sub(y),
        Imul => x.wrapping_mul(y),
        Udiv | Urem | Sdiv | Srem if y == 0 => return Err(TrapCode::INTEGER_DIVISION_BY_ZERO),
        Sdiv if y == mask(bits) && x == 1 << (bits - 1) => return Err(TrapCode::INTEGER_OVERFLOW),
        Udiv => x / y,
        Urem => x % y,
        Sdiv => (sx() / sy()) as u128,
        Srem => sx().wrapping_rem(sy()) as u128,
        Umin => x.min(y),
        Umax => x.max(y),
        Smin => sx().min(sy()) as u128,
        Smax => sx().max(sy()) as u128,
        Band => x & y,
        Bor => x | y,
        Bxor => x ^ y,
        Ishl => x << amount,
        Ushr => x >> amount,
        Sshr => (sx() >> amount) as u128,
        Rotl => x << amount | x >> rest,
        Rotr => x >> amount | x << rest,
        Ineg => x.wrapping_neg(),
        Bmask => u128::from(x != 0).wrapping_neg(),
        _ => unreachable!("`{opcode}` is not decoded as a binary operation"),
    };
    Ok(result & mask(bits))
}

/// As [`binary`], where an operand is not all known. `None` if that decides whether it traps.
pub fn tracked_binary(stack: &Stack, opcode: Opcode, a: &Val, b: &Val, bits: u32) -> Option<Val> {
    use Opcode::*;
    if let Some(result) = on_address(stack, opcode, a, b, bits) {
        return Some(result);
    }
    let either = a.unknown | b.unknown;
    let on_planes = |x, y| binary(opcode, x, y, bits).ok();
    // The marks of bytes that the other operand leaves as they are.
    let marks_through = |neutral: u8| {
        let kept = |from: &Val, other: &Val| {
            let (bits, unknown) = (other.bits.to_le_bytes(), other.unknown.to_le_bytes());
            let keeps = |i: usize| u8::MAX * u8::from(bits[i] == neutral && unknown[i] == 0);
            from.marks & u128::from_le_bytes(std::array::from_fn(keeps))
        };
        kept(a, b) | kept(b, a)
    };
    let (unknown, marks) = match opcode {
        Udiv | Urem | Sdiv | Srem => match b.number()? {
            0 => return None,
            y if y == mask(bits) && opcode == Sdiv => return None,
            _ => return Some(Val::unknown(bits)),
        },
        Band => {
            let may_be_set = (a.bits | a.unknown) & (b.bits | b.unknown);
            (either & may_be_set, marks_through(u8::MAX))
        }
        Bor => {
            let is_set = a.bits & !a.unknown | b.bits & !b.unknown;
            (either & !is_set, marks_through(0))
        }
        Bxor => (either, marks_through(0)),
        Ishl | Ushr | Sshr | Rotl | Rotr if b.unknown == 0 => {
            let moves_bytes = b.bits.is_multiple_of(8) && opcode != Sshr;
            let marks = if moves_bytes { a.marks } else { 0 };
            (on_planes(a.unknown, b.bits)?, on_planes(marks, b.bits)?)
        }
        // A carry goes only upwards.
        Iadd | Isub | Imul | Ineg => ((either | either.wrapping_neg()) & mask(bits), 0),
        Bmask => return Some(truth(stack, a).map_or(Val::unknown(bits), |is| bmask(is, bits))),
        _ => return Some(Val::unknown(bits)),
    };
    Some(Val {
        bits: on_planes(a.bits, b.bits)?,
        unknown,
        marks,
        origin: a.origin.or(b.origin),
    })
}

fn bmask(is_set: bool, bits: u32) -> Val {
    Val::known(if is_set { mask(bits) } else { 0 })
}

/// The operations on the address of an object whose result does not depend on where it lies.
fn on_address(stack: &Stack, opcode: Opcode, a: &Val, b: &Val, bits: u32) -> Option<Val> {
    use Opcode::*;
    let is_swapped = a.unknown == 0 && matches!(opcode, Iadd | Band | Bor | Bxor);
    let (a, b) = if is_swapped { (b, a) } else { (a, b) };
    let (object, _) = stack.pointee(a)?;
    if bits != stack.layout.pointer_bits {
        return None;
    }
    let result = binary(opcode, a.bits, b.bits, bits).ok()?;
    let align = u128::from(stack.objects[object].align);
    let is_number = match (opcode, b.number()) {
        (Isub, None) if stack.pointee(b)?.0 == object => true,
        (Isub, None) if is_comparable(stack, IntCC::Equal, a, b, bits) => {
            return Some(Val::nonzero(bits));
        }
        (Band, Some(low)) if low < align => true,
        (Urem, Some(divisor)) if align.is_multiple_of(divisor) => true,
        (Iadd | Isub, Some(_)) => false,
        (Band, Some(high)) if !high & mask(bits) < align => false,
        (Bor | Bxor, Some(low)) if low < align => false,
        _ => return None,
    };
    let value = match is_number {
        true => Val::known(result),
        false if stack.owner(result as u64) == Some(object) => stack.pointer(result as u64),
        false => Val::unknown(bits),
    };
    Some(value.with_origin(b.origin.or(a.origin)))
}

/// Whether a value is not zero, if that is known.
#[inline]
pub fn truth(stack: &Stack, value: &Val) -> Option<bool> {
    if value.unknown == 0 || value.bits & !value.unknown != 0 {
        return Some(value.bits != 0);
    }
    let is_inside = |(object, address): (usize, u64)| stack.objects[object].contains(address, 0);
    (value.is_nonzero(stack.layout.pointer_bits) || stack.pointee(value).is_some_and(is_inside))
        .then_some(true)
}

#[inline]
pub fn compare(cond: IntCC, x: u128, y: u128, bits: u32) -> bool {
    use IntCC::*;
    match cond {
        Equal => x == y,
        NotEqual => x != y,
        UnsignedLessThan => x < y,
        UnsignedLessThanOrEqual => x <= y,
        UnsignedGreaterThan => x > y,
        UnsignedGreaterThanOrEqual => x >= y,
        SignedLessThan => signed(x, bits) < signed(y, bits),
        SignedLessThanOrEqual => signed(x, bits) <= signed(y, bits),
        SignedGreaterThan => signed(x, bits) > signed(y, bits),
        SignedGreaterThanOrEqual => signed(x, bits) >= signed(y, bits),
    }
}

/// Whether comparing the bits of `a` and `b` gives what every compilation would.
pub fn is_comparable(stack: &Stack, cond: IntCC, a: &Val, b: &Val, bits: u32) -> bool {
    let is_equality = matches!(cond, IntCC::Equal | IntCC::NotEqual);
    let has_room =
        |(object, address): (usize, u64), len| stack.objects[object].contains(address, len);
    let against_number = |pointer, number: &Val| {
        let is_low = |number| number < u128::from(NULL_PAGE) && cond.unsigned() == cond;
        let is_apart = |number| is_equality && !stack.is_in_region(number as u64);
        has_room(pointer, 0) && number.number().is_some_and(|n| is_low(n) || is_apart(n))
    };
    match (stack.pointee(a), stack.pointee(b)) {
        (Some(x), Some(y)) if x.0 == y.0 => is_equality || has_room(x, 0) && has_room(y, 0),
        // The end of one object may be the start of the next.
        (Some(x), Some(y)) => is_equality && has_room(x, 1) && has_room(y, 1),
        (Some(pointer), None) => against_number(pointer, b),
        (None, Some(pointer)) => against_number(pointer, a),
        (None, None) => {
            let is_sign =
                |order: &Val, zero: &Val| order.is_order(bits) && zero.number() == Some(0);
            let differs = (a.bits ^ b.bits) & !(a.unknown | b.unknown) != 0;
            let is_apart = |a: &Val, zero: &Val| {
                zero.number() == Some(0) && a.is_nonzero(stack.layout.pointer_bits)
            };
            is_sign(a, b)
                || is_sign(b, a)
                || is_equality && (differs || is_apart(a, b) || is_apart(b, a))
        }
    }
}

pub fn float(opcode: Opcode, x: u128, y: u128, bits: u32) -> u128 {
    macro_rules! apply {
        ($ty:ident) => {{
            let (x, y) = ($ty::from_bits(x as _), $ty::from_bits(y as _));
            let result = match opcode {
                Opcode::Fadd => x + y,
                Opcode::Fsub => x - y,
                Opcode::Fmul => x * y,
                _ => x / y,
            };
            // Which NaN comes out is not specified, and may depend on the order of the operands.
            if result.is_nan() { $ty::NAN } else { result }
                .to_bits()
                .into()
        }};
    }
    if bits == 32 { apply!(f32) } else { apply!(f64) }
}

pub fn float_compare(cond: FloatCC, x: u128, y: u128, bits: u32) -> bool {
    use FloatCC::*;
    let order = match bits {
        32 => f32::from_bits(x as u32).partial_cmp(&f32::from_bits(y as u32)),
        _ => f64::from_bits(x as u64).partial_cmp(&f64::from_bits(y as u64)),
    };
    match cond {
        Ordered => order.is_some(),
        Unordered => order.is_none(),
        Equal => order.is_some_and(Ordering::is_eq),
        NotEqual => order.is_none_or(Ordering::is_ne),
        OrderedNotEqual => order.is_some_and(Ordering::is_ne),
        UnorderedOrEqual => order.is_none_or(Ordering::is_eq),
        LessThan => order.is_some_and(Ordering::is_lt),
        LessThanOrEqual => order.is_some_and(Ordering::is_le),
        GreaterThan => order.is_some_and(Ordering::is_gt),
        GreaterThanOrEqual => order.is_some_and(Ordering::is_ge),
        UnorderedOrLessThan => order.is_none_or(Ordering::is_lt),
        UnorderedOrLessThanOrEqual => order.is_none_or(Ordering::is_le),
        UnorderedOrGreaterThan => order.is_none_or(Ordering::is_gt),
        UnorderedOrGreaterThanOrEqual => order.is_none_or(Ordering::is_ge),
    }
}
