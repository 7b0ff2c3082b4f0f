//! What narrow fields cost where they travel together.
//!
//! In memory, a copy moves 16 bytes with one load and one store. In registers, each field takes a
//! load of its own on the way in, and an extension, a shift and an `or` on the way out. A struct
//! of many bytes that is mostly copied or lent, and rarely touched, is better left alone.
//!
//! Slots that are copied to each other stand or fall together: with only one of them in memory,
//! the packing would remain, and a copy besides.

use super::cost::CODE_SIZE_WEIGHT;
use super::parts::{Home, Input, Parts, Plan};
use crate::analysis::uses::access::{Access, Kind};
use crate::analysis::uses::fact::{Fact, Role};
use crate::analysis::uses::table::Uses;
use crate::report::Reason;
use crate::slots::phis::Part;
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::StackSlot;
use cranelift_codegen::packed_option::PackedOption;

/// The instructions that put one more field into a word.
const JOIN: f32 = 3.0;
/// Those that put a narrow one into a vector, without the instructions of later processors.
const INSERT: f32 = 5.0;
/// What a wide load loses by waiting for narrow stores to reach the cache.
const STALL: f32 = 12.0;
/// Promotion gains more than is counted here, so it must lose by this factor and this much.
const MARGIN: f32 = 1.25;
const SLACK: f32 = 8.0;
/// With no more partitions than this beyond its words, no slot can lose that much.
const FEW_FIELDS: usize = 4;

/// Instructions, weighted by how often they run.
#[derive(Clone, Copy, Default)]
struct Account {
    /// The slot that keeps the account of this one's group, or one nearer to it.
    parent: PackedOption<StackSlot>,
    in_memory: f32,
    in_registers: f32,
    /// The weights of the most frequent narrow store, and of the most frequent wide read.
    narrow_store: f32,
    wide_read: f32,
    is_crowded: bool,
}

#[derive(Default)]
pub struct Packing {
    accounts: SecondaryMap<StackSlot, Account>,
    /// The loads and stores of single fields in each group.
    computed: SecondaryMap<StackSlot, u32>,
    /// For each scalar partition, a bit for each byte at which a narrower store starts.
    inserts: SecondaryMap<Part, u16>,
}

impl Packing {
    pub fn refuse_losses(&mut self, plan: &mut Plan, input: Input) {
        let uses = input.uses;
        self.find_inserts(plan, input);
        if !(uses.slots.keys())
            .any(|slot| plan.slots[slot].open && self.is_crowded(plan, uses, slot))
        {
            return;
        }
        self.accounts.clear();
        self.computed.clear();
        for index in 0..uses.accesses.len() {
            if let Some((from, to)) = ends_in_registers(plan, uses, index) {
                let (from, to) = (self.group(from), self.group(to));
                if from != to {
                    self.accounts[from.max(to)].parent = from.min(to).into();
                }
            }
        }
        for (index, access) in uses.accesses.iter().enumerate() {
            if let Some(slot) = plan.tracked_slot(index, access)
                && matches!(access.kind, Kind::Load | Kind::Store)
                && is_apart(plan, input, index)
            {
                let group = self.group(slot);
                self.computed[group] += 1;
            }
        }
        for (index, access) in uses.accesses.iter().enumerate() {
            let weight = input.frequencies.of(access.node) + CODE_SIZE_WEIGHT;
            self.charge(plan, uses, index, weight);
        }
        for slot in uses.slots.keys() {
            let group = self.group(slot);
            self.accounts[group].is_crowded |= self.is_crowded(plan, uses, slot);
        }
        for slot in uses.slots.keys() {
            let group = self.group(slot);
            let account = self.accounts[group];
            let in_memory = account.in_memory + STALL * account.narrow_store.min(account.wide_read);
            if plan.slots[slot].open
                && account.is_crowded
                && account.in_registers > MARGIN * in_memory + SLACK
            {
                plan.refuse(
                    slot,
                    plan.slots[slot]
                        .remark
                        .unwrap_or(Reason::CheaperInMemory.into()),
                );
            }
        }
    }

    fn find_inserts(&mut self, plan: &Plan, input: Input) {
        self.inserts.clear();
        for (index, access) in input.uses.accesses.iter().enumerate() {
            if access.kind == Kind::Store
                && access.len < 4
                && let Some(part) = plan.accesses[index].parts.iter().next()
                && let data = &plan.parts[part]
                && !data.carrier.is_vector()
                && data.bytes.contains(&access.bytes().start)
                && is_apart(plan, input, index)
            {
                self.inserts[part] |= 1 << ((access.bytes().start - data.bytes.start) % u16::BITS);
            }
        }
    }

    /// The rewrite keeps what was stored into a partition apart, and joins it for each wide read.
    fn fields(&self, part: Part) -> u32 {
        self.inserts[part].count_ones().max(1)
    }

    fn is_crowded(&self, plan: &Plan, uses: &Uses, slot: StackSlot) -> bool {
        let words = uses.slots[slot].size.div_ceil(8) as usize;
        let parts = plan.slots[slot].parts;
        let fields: u32 = parts.iter().map(|part| self.fields(part)).sum();
        fields as usize > words + FEW_FIELDS
            || uses.slots[slot].writes as usize > FEW_FIELDS && has_vector(plan, parts)
    }

    /// Halves the path as it goes, so chains of copies stay cheap.
    fn group(&mut self, mut slot: StackSlot) -> StackSlot {
        while let Some(parent) = self.accounts[slot].parent.expand() {
            let next = self.accounts[parent].parent.expand().unwrap_or(parent);
            self.accounts[slot].parent = next.into();
            slot = next;
        }
        slot
    }

    fn charge(&mut self, plan: &Plan, uses: &Uses, index: usize, weight: f32) {
        let access = &uses.accesses[index];
        let is_inside = ends_in_registers(plan, uses, index).is_some();
        // A write to memory pays for packing what it moves.
        if access.kind != Kind::Escape
            && !is_inside
            && let Some(source) = uses.accesses.get(access.link as usize)
            && let Some(slot) = plan.tracked_slot(access.link as usize, source)
        {
            let group = self.group(slot);
            let joins = self.extra_fields(plan, group, access.link as usize, source);
            self.accounts[group].in_registers += weight * JOIN * joins;
        }
        let Some(slot) = plan.tracked_slot(index, access) else {
            return;
        };
        let group = self.group(slot);
        let extra = self.extra_fields(plan, group, index, access);
        let is_mirrored = plan.all(plan.accesses[index].parts, Home::has_memory);
        let moves = access.len.div_ceil(16) as f32;
        let (in_memory, in_registers) = match access.kind {
            Kind::Load if uses.role(access.value) == Some(Role::Moved) => (1.0, 0.0),
            Kind::Load => (1.0, JOIN * extra),
            Kind::CopyFrom | Kind::Fill => (moves, 0.0),
            Kind::Store if access.len < 4 && has_vector(plan, plan.accesses[index].parts) => {
                (1.0, INSERT)
            }
            Kind::Store | Kind::CopyTo if is_inside => (moves, 0.0),
            Kind::Store | Kind::CopyTo => (moves, extra + if is_mirrored { moves } else { 0.0 }),
            Kind::ReadBack => (0.0, extra),
            // A callee that reads and writes has both kinds of nocapture use, and one write-back.
            Kind::NocaptureRead | Kind::Escape if !is_mirrored => (0.0, JOIN * extra),
            _ => (0.0, 0.0),
        };
        let account = &mut self.accounts[group];
        account.in_memory += weight * in_memory;
        account.in_registers += weight * in_registers;
        match access.kind {
            Kind::Store if access.len < 8 => {
                account.narrow_store = account.narrow_store.max(weight)
            }
            Kind::Load | Kind::CopyFrom if extra > 0.0 => {
                account.wide_read = account.wide_read.max(weight)
            }
            _ => {}
        }
    }

    /// How many more values than words an access handles. Fields that nothing computes with stay
    /// together.
    fn extra_fields(&self, plan: &Plan, group: StackSlot, index: usize, access: &Access) -> f32 {
        let parts = plan.accesses[index].parts.iter();
        let fields: u32 = parts
            .filter(|&part| plan.has_values(part))
            .map(|part| self.fields(part))
            .sum();
        let extra = fields
            .min(access.len)
            .saturating_sub(access.len.div_ceil(8));
        extra.min(self.computed[group]) as f32
    }
}

/// Whether the load or store at `index` handles a field that has a value of its own.
fn is_apart(plan: &Plan, input: Input, index: usize) -> bool {
    let access = &input.uses.accesses[index];
    match input.uses.fact(input.func, access.value) {
        Fact::Const(_) => false,
        // What comes from memory in narrow loads is not joined to its neighbours again.
        Fact::Loaded {
            role: Role::Moved, ..
        } => {
            access.kind == Kind::Store
                && access.len < 4
                && ends_in_registers(plan, input.uses, index).is_none()
        }
        _ => true,
    }
}

/// The source and the destination of the write at `index`, if it moves bytes from registers to
/// registers.
fn ends_in_registers(plan: &Plan, uses: &Uses, index: usize) -> Option<(StackSlot, StackSlot)> {
    let write = Some(&uses.accesses[index]).filter(|access| access.kind != Kind::Escape)?;
    let read = uses.accesses.get(write.link as usize)?;
    Some((
        plan.tracked_slot(write.link as usize, read)?,
        plan.tracked_slot(index, write)?,
    ))
}

fn has_vector(plan: &Plan, parts: Parts) -> bool {
    parts
        .iter()
        .any(|part| plan.parts[part].carrier.is_vector())
}
