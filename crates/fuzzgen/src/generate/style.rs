//! The features that one program uses.
//!
//! With all features at once, every slot would escape and little would be promoted. So each
//! program gets a few, and uses those often.

use crate::case::Unit;
use crate::dialect::Dialect;
use cranelift_codegen::ir::types::*;
use fastrand::Rng;

#[derive(Clone, Copy)]
pub(super) enum Statement {
    Store,
    Observe,
    Hold,
    Move,
    Copy,
    Fill,
    Repoint,
    Nullable,
    CompareAddresses,
    Walk,
    Atomic,
    Annotate,
    Scope,
    Snapshot,
    Relay,
    Bulk,
    Memcmp,
    Lanes,
    Reload,
    Constant,

    If,
    Match,
    Retry,
    Count,
    Retest,
    Never,
    Helper,
    Capture,
    Call,
}

/// A way to come by the address of an object.
#[derive(Clone, Copy)]
pub(super) enum Route {
    Direct,
    Select,
    Branch,
    Stored,
    Spilled,
    Disguised,
}

pub(super) struct Style {
    /// Each appears as many times as it is likely.
    pub statements: Vec<Statement>,
    pub routes: Vec<Route>,
    /// The types of fields.
    pub types: Vec<Type>,
    pub pointer_fields: bool,
    pub alias_regions: bool,
    /// The module has read-only data.
    pub constants: bool,
    pub exceptions: bool,
    /// Temporaries and some locals are indexed, so that they stay in memory.
    pub buffers: bool,
    /// The percentage of accesses that ignore the fields of their shape.
    pub punning: u32,
    /// The percentage of accesses with an explicit byte order.
    pub byte_orders: u32,
    /// The percentage of offsets that are known only at run time.
    pub indexing: u32,
    /// The same for lengths.
    pub run_time_lengths: u32,
    /// The percentage of accesses that may trap.
    pub trapping: u32,
    /// The percentage of objects whose address is rounded up at run time.
    pub realigning: u32,
    /// The percentage of numbers that are expressions, which may be constant.
    pub expressions: u32,
}

impl Style {
    pub fn random(rng: &mut Rng, unit: Unit, dialect: &Dialect) -> Self {
        use Statement::*;
        let is_module = unit == Unit::Module;
        let alias_regions = rng.u8(..if is_module { 16 } else { 6 }) == 0;
        let constants = is_module && !alias_regions && rng.u8(..4) == 0;
        let statements = bag(
            rng,
            &[
                (Store, 100, 6),
                (Observe, 100, 5),
                (Hold, 50, 2),
                (Move, 60, 4),
                (Copy, 60, 4),
                (Fill, 35, 2),
                (Repoint, 20, 3),
                (Nullable, 10, 2),
                (CompareAddresses, 12, 2),
                (Walk, 6, 1),
                (Atomic, if dialect.atomics { 4 } else { 0 }, 1),
                (Annotate, 4, 1),
                (Scope, 40, 6),
                (Snapshot, 15, 6),
                (Relay, 25, 6),
                (Bulk, 10, 3),
                (Memcmp, 6, 2),
                (Lanes, 10, 2),
                (Reload, if is_module { 25 } else { 4 }, 3),
                (Constant, if constants { 100 } else { 0 }, 4),
                (Count, 20, 3),
                (Retest, if is_module { 25 } else { 0 }, 3),
                (If, 60, 3),
                (Match, if is_module { 40 } else { 15 }, 2),
                (Retry, 10, 3),
                (Never, 10, 1),
                (Helper, 45, 4),
                (Capture, 12, 3),
                (Call, if is_module { 100 } else { 0 }, 6),
            ],
        );
        let routes = bag(
            rng,
            &[
                (Route::Direct, 100, 8),
                (Route::Direct, 100, 8),
                (Route::Select, 25, 2),
                (Route::Branch, 20, 2),
                (Route::Stored, 100, 4),
                (Route::Spilled, 20, 3),
                (Route::Disguised, 4, 1),
            ],
        );
        let mut types = Vec::new();
        for _ in 0..rng.u8(1..=5) {
            let common = [I8, I16, I32, I32, I64, I64, F32, F32, F64];
            let choices = if rng.u8(..3) == 0 {
                &dialect.types[..]
            } else {
                &common
            };
            types.extend(rng.choice(choices));
        }
        Self {
            statements,
            routes,
            types,
            pointer_fields: rng.u8(..4) == 0,
            alias_regions,
            constants,
            exceptions: rng.u8(..3) == 0,
            buffers: rng.u8(..4) == 0,
            punning: sometimes(rng, 60, 70),
            byte_orders: sometimes(rng, 40, 80),
            indexing: sometimes(rng, 18, 25),
            run_time_lengths: sometimes(rng, 12, 60),
            trapping: sometimes(rng, 50, 100),
            realigning: sometimes(rng, 8, 60),
            expressions: sometimes(rng, if is_module { 40 } else { 20 }, 40),
        }
    }
}

/// Takes each `(item, percent, most)` with that chance, and then up to `most` times.
fn bag<T: Copy>(rng: &mut Rng, entries: &[(T, u32, u32)]) -> Vec<T> {
    let mut bag = Vec::new();
    for &(item, percent, most) in entries {
        bag.extend((0..sometimes(rng, percent, most)).map(|_| item));
    }
    bag
}

/// Up to `most` in `percent` of all programs, and zero in the others.
fn sometimes(rng: &mut Rng, percent: u32, most: u32) -> u32 {
    if rng.u32(..100) < percent {
        rng.u32(1..=most)
    } else {
        0
    }
}
