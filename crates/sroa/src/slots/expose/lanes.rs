//! Fields that all get the same operation are the lanes of a vector. That is how rustc's backend
//! spells SIMD, and promoting them one by one would leave a shift and a mask for each.
//!
//! ```text
//! v3 = load.i8 v0                       v3 = load.i8x16 v0
//! v4 = iadd v3, v1                      v5 = splat.i8x16 v1
//! store v4, v2   ; v2 is ss0     =>     v4 = iadd v3, v5
//! ; and so on, up to v0+15              store v4, v2
//! ```
//!
//! The new instructions go where the last store was. That delays the loads and the other stores, so
//! nothing between may write memory, and no load between may read what those stores wrote. Each
//! group of stores is tried once, and only a bounded stretch before it is looked at.

use crate::analysis::cache::Changed;
use crate::analysis::uses::access::{Access, Kind};
use crate::analysis::uses::table::Scanned;
use crate::analysis::uses::table::Setting;
use crate::ir::constant::{is_small_int, literal};
use crate::ir::edit::before;

use crate::ir::life::has_place;
use crate::ir::memory::{is_removable, plain_flags};
use crate::ir::number::Number;
use crate::ir::range::overlap;
use crate::ir::target::{is_full_vector, vector_of};
use crate::report::Transform;
use crate::slots::context::Context;
use alloc::vec::Vec;
use core::ops::Range;
use cranelift_codegen::cursor::FuncCursor;
use cranelift_codegen::entity::{EntitySet, SecondaryMap};
use cranelift_codegen::ir::{
    Function, Inst, InstBuilder, InstructionData, Opcode, StackSlot, Type, Value, types,
};
use smallvec::SmallVec;

const VECTOR_BYTES: u32 = 16;
/// The most vector instructions for one store.
const MAX_STEPS: usize = 8;
/// How many instructions before the last store are looked at, and how many for an address.
const WINDOW: usize = 512;
const DEPTH: u32 = 3;

type Lanes = SmallVec<[Value; 16]>;

/// One vector instruction. Its operands are later steps.
enum Step {
    /// The load of the first lane.
    Load(Inst),
    Splat(Value),
    /// Loads of memory that others may watch, which stay as they are.
    Gather(Lanes),
    /// The instruction of the first lane, and the first of the two steps that give its operands.
    Operation(Inst, usize),
}

/// How to compute what a group of stores writes.
#[derive(Default)]
struct Recipe {
    steps: SmallVec<[Step; MAX_STEPS]>,
    loads: SmallVec<[Inst; 32]>,
}

pub fn join_lanes(cx: &mut Context) -> Changed {
    let input = cx.cache.scan(cx.func, cx.setting);
    let (
        func,
        Scanned {
            uses,
            options,
            target,
            ..
        },
    ) = (&mut *cx.func, input);
    // Frontends align the slots of their vectors.
    let is_candidate = |slot: StackSlot| {
        let slot_use = &uses.slots[slot];
        slot_use.size >= VECTOR_BYTES
            && slot_use.writes >= 2
            && slot_use.escape.is_none()
            && func.sized_stack_slots[slot].align_shift >= 4
            && options.keeps(slot, slot_use).is_none()
    };
    if !target.has_lanes || options.promote_only || options.first_debug_label.is_some() {
        return Changed::Nothing;
    }
    let (mut candidates, mut has_vectors) = (EntitySet::new(), EntitySet::new());
    candidates.extend(uses.slots.keys().filter(|&slot| is_candidate(slot)));
    if candidates.is_empty() {
        return Changed::Nothing;
    }
    let mut scalar_stores = SecondaryMap::<StackSlot, usize>::new();
    let mut groups = Vec::new();
    let mut group = SmallVec::<[&Access; 16]>::new();
    for access in &uses.accesses {
        let Some(slot) = access
            .slot
            .expand()
            .filter(|&slot| candidates.contains(slot))
        else {
            continue;
        };
        has_vectors.extend(is_full_vector(access.ty).then_some(slot));
        scalar_stores[slot] +=
            usize::from(access.kind == Kind::Store && !is_full_vector(access.ty));
        if access.kind != Kind::Store
            || !access.is_plain
            || access.order != target.order
            || !is_lane_type(access.ty)
        {
            continue;
        }
        if group.last().is_some_and(|last| {
            (last.slot, last.ty, last.bytes().end) != (access.slot, access.ty, access.start)
        }) {
            group.clear();
        }
        group.extend(
            (!group.is_empty() || access.start.is_multiple_of(VECTOR_BYTES)).then_some(access),
        );
        if group.len() as u32 * access.len == VECTOR_BYTES {
            groups.push(core::mem::take(&mut group));
        }
    }

    let mut recipes = Vec::new();
    for stores in &groups {
        let slot = stores[0].slot.unwrap();
        // Two lanes are not worth the moves in and out of a vector, unless it is one already.
        if (stores.len() > 2 || has_vectors.contains(slot))
            && let Some(recipe) = Recipe::of(
                func,
                input,
                cx.setting,
                stores.iter().map(|store| store.value).collect(),
            )
            && (has_vectors.contains(slot) || recipe.has_gain(func, stores.len()))
            && may_delay(func, input, stores, &recipe.loads)
        {
            scalar_stores[slot] -= stores.len();
            recipes.push((slot, stores, recipe));
        }
    }
    let mut changed = false;
    // A store that is left would have to put its field into a vector, which is slow.
    for (_, stores, recipe) in recipes.iter().filter(|it| scalar_stores[it.0] == 0) {
        if cx.limit.take() {
            cx.report.stats.record(Transform::JoinLanes);
            rewrite(func, stores, recipe);
            changed = true;
        }
    }
    Changed::Instructions.when(changed)
}

fn is_lane_type(ty: Type) -> bool {
    is_small_int(ty) || matches!(ty, types::F32 | types::F64)
}

/// The address that a load reads.
fn address(func: &Function, input: Scanned, load: Inst) -> Option<Number> {
    let InstructionData::Load { arg, offset, .. } = func.dfg.insts[load] else {
        return None;
    };
    let start = Number::trace(func, input.target.pointer, arg, DEPTH);
    Some(Number {
        offset: start.offset.checked_add(offset.into())?,
        ..start
    })
}

impl Recipe {
    fn of(func: &Function, input: Scanned, setting: Setting, stored: Lanes) -> Option<Self> {
        let (dfg, ty) = (&func.dfg, func.dfg.value_type(stored[0]));
        let mut recipe = Self::default();
        let mut wanted = SmallVec::<[Lanes; MAX_STEPS]>::from_iter([stored]);
        while let Some(lanes) = wanted.get(recipe.steps.len()) {
            (wanted.len() <= MAX_STEPS && dfg.value_type(lanes[0]) == ty).then_some(())?;
            let is_same = |&lane: &Value| {
                lane == lanes[0]
                    || literal(dfg, lane).is_some_and(|bits| literal(dfg, lanes[0]) == Some(bits))
            };
            if lanes.iter().all(is_same) {
                recipe.steps.push(Step::Splat(lanes[0]));
                continue;
            }
            let insts: SmallVec<[Inst; 16]> = lanes
                .iter()
                .map(|&lane| lane_inst(func, lane))
                .collect::<Option<_>>()?;
            let first = dfg.insts[insts[0]];
            let is_alike = |&inst: &Inst| {
                let data = dfg.insts[inst];
                (data.opcode(), data.cond_code()) == (first.opcode(), first.cond_code())
                    && (first.opcode() == Opcode::Load
                        || dfg.value_type(dfg.inst_args(inst)[0]) == ty)
            };
            (has_vector_form(first.opcode(), ty) && insts.iter().all(is_alike)).then_some(())?;
            let is_watched = |&load: &Inst| {
                !input
                    .uses
                    .is_unwatched(func, setting, dfg.inst_args(load)[0])
            };
            if first.opcode() == Opcode::Load && insts.iter().any(is_watched) {
                recipe.steps.push(Step::Gather(lanes.clone()));
            } else if first.opcode() == Opcode::Load {
                are_adjacent(func, input, &insts, ty).then_some(())?;
                recipe.steps.push(Step::Load(insts[0]));
                recipe.loads.extend(insts);
            } else {
                recipe.steps.push(Step::Operation(insts[0], wanted.len()));
                wanted.extend([0, 1].map(|index| {
                    insts
                        .iter()
                        .map(|&inst| dfg.resolve_aliases(dfg.inst_args(inst)[index]))
                        .collect()
                }));
            }
        }
        // Moving lanes in one by one pays only to keep another operand of many lanes whole.
        let gathers = recipe
            .steps
            .iter()
            .any(|step| matches!(step, Step::Gather(_)));
        (!gathers || !recipe.loads.is_empty() && ty.bytes() <= 2).then_some(recipe)
    }

    /// Whether there is more to it than constants or a copy, which promotion handles as well.
    fn has_gain(&self, func: &Function, lanes: usize) -> bool {
        match self.steps[0] {
            Step::Operation(..) => true,
            Step::Splat(value) => lanes >= 8 && literal(&func.dfg, value).is_none(),
            Step::Load(_) | Step::Gather(_) => false,
        }
    }
}

/// The instruction that gives a lane. A comparison of vectors gives masks, so one that is made a
/// mask counts as itself, and no other does.
fn lane_inst(func: &Function, lane: Value) -> Option<Inst> {
    let is_comparison = |&inst: &Inst| func.dfg.insts[inst].opcode() == Opcode::Icmp;
    let inst = func.dfg.value_def(lane).inst()?;
    match func.dfg.insts[inst] {
        InstructionData::Unary {
            opcode: Opcode::Bmask,
            arg,
        } => func.dfg.value_def(arg).inst().filter(is_comparison),
        _ => Some(inst).filter(|inst| !is_comparison(inst)),
    }
}

/// Whether both backends that have lanes do this in an instruction or a few, with any features.
fn has_vector_form(opcode: Opcode, lane: Type) -> bool {
    use Opcode::*;
    match opcode {
        Load | Iadd | Isub | Fadd | Fsub | Fmul | Fdiv => true,
        Band | Bor | Bxor => lane.is_int(),
        Icmp => lane.is_int() && lane.bits() < 64,
        Imul => lane == types::I16,
        _ => false,
    }
}

/// Whether `loads` read one lane after another, and one load may take their place.
fn are_adjacent(func: &Function, input: Scanned, loads: &[Inst], lane: Type) -> bool {
    let Some(start) = address(func, input, loads[0]) else {
        return false;
    };
    (0..)
        .step_by(lane.bytes() as usize)
        .zip(loads)
        .all(|(distance, &load)| {
            let flags = func.dfg.insts[load].memflags_data(&func.dfg);
            address(func, input, load)
                == Some(Number {
                    offset: start.offset.wrapping_add(distance),
                    ..start
                })
                && flags.is_some_and(|flags| {
                    is_removable(flags)
                        && flags.endianness(input.target.order) == input.target.order
                })
        })
}

/// Whether all of `stores` and `loads` may happen at the last store.
fn may_delay(func: &Function, input: Scanned, stores: &[&Access], loads: &[Inst]) -> bool {
    let (slot, lane) = (stores[0].slot.unwrap(), stores[0].len);
    let mut loads = SmallVec::<[Inst; 32]>::from_slice(loads);
    // The stores before the instruction that is looked at.
    let mut earlier = stores.len();
    let backwards = core::iter::successors(Some(stores[earlier - 1].inst), |&inst| {
        func.layout.prev_inst(inst)
    });
    for inst in backwards.take(WINDOW) {
        if earlier > 0 && inst == stores[earlier - 1].inst {
            earlier -= 1;
        } else if let InstructionData::Load { flags, .. } = func.dfg.insts[inst] {
            loads.retain(|&mut load| load != inst);
            let written = stores[0].start..stores[0].start + earlier as u32 * lane;
            if !is_removable(func.dfg.mem_flags[flags])
                || !written.is_empty() && may_read(func, input, inst, slot, written)
            {
                return false;
            }
        } else if has_place(&func.dfg.insts[inst]) {
            return false;
        }
        if earlier == 0 && loads.is_empty() {
            return true;
        }
    }
    false
}

fn may_read(
    func: &Function,
    input: Scanned,
    load: Inst,
    slot: StackSlot,
    bytes: Range<u32>,
) -> bool {
    if let Some(access) = input.uses.load_of(func.dfg.first_result(load)) {
        return access.slot == slot.into() && !overlap(&access.bytes(), &bytes).is_empty();
    }
    input.uses.fact(func, func.dfg.inst_args(load)[0]).slot() == Some(slot)
}

fn rewrite(func: &mut Function, stores: &[&Access], recipe: &Recipe) {
    let (ty, last) = (vector_of(stores[0].ty), stores[stores.len() - 1].inst);
    let mut pos = before(func, last);
    let mut vectors = [stores[0].value; MAX_STEPS];
    for (index, step) in recipe.steps.iter().enumerate().rev() {
        vectors[index] = match *step {
            Step::Splat(value) => pos.ins().splat(ty, value),
            Step::Gather(ref lanes) => {
                let first = pos.ins().splat(ty, lanes[0]);
                (1..).zip(&lanes[1..]).fold(first, |all, (index, &lane)| {
                    pos.ins().insertlane(all, lane, index)
                })
            }
            Step::Load(inst) => {
                let (base, offset) = place(&pos, inst);
                pos.ins().load(ty, plain_flags(), base, offset)
            }
            Step::Operation(inst, first) => {
                let (data, x, y) = (pos.func.dfg.insts[inst], vectors[first], vectors[first + 1]);
                match data.cond_code() {
                    Some(cond) => pos.ins().icmp(cond, x, y),
                    None => {
                        let (inst, dfg) = pos.ins().Binary(data.opcode(), ty, x, y);
                        dfg.first_result(inst)
                    }
                }
            }
        };
    }
    let (base, offset) = place(&pos, stores[0].inst);
    pos.ins().store(plain_flags(), vectors[0], base, offset);
    for store in stores {
        func.layout.remove_inst(store.inst);
    }
}

/// The address and the offset of a load or store.
fn place(pos: &FuncCursor, inst: Inst) -> (Value, i32) {
    let dfg = &pos.func.dfg;
    let address = dfg.inst_args(inst).last().copied();
    address
        .zip(dfg.insts[inst].load_store_offset())
        .expect("it is a load or a store")
}
