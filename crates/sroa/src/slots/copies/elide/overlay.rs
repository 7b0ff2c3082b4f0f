//! Whether a slot can live in another object: the function is run, on all paths at once, as if it
//! did.
//!
//! The run starts at a point that dominates all the guest's events, and follows a path until the
//! guest can no longer matter. States only grow and have finitely many bits, so it ends. It has a
//! budget besides.

use super::events::{Event, Events, Object, predates_frame};
use super::state::{ALL, Mask, Segments, Side, State, Step, Traffic};
use crate::analysis::budget::Budget;
use crate::analysis::components::Components;
use crate::analysis::dominators::Dominators;

use crate::analysis::graph::{Graph, Node};
use crate::analysis::termination::endless_loops;
use crate::analysis::touches::Action;
use crate::analysis::uses::table::Uses;
use crate::report::CopyReason;
use alloc::collections::BinaryHeap;
use alloc::vec::Vec;
use core::cmp::Reverse;
use cranelift_codegen::entity::{EntitySet, SecondaryMap};
use cranelift_codegen::ir::{Function, Inst, StackSlot, Value, ValueDef};

/// Byte `n` of the guest is to be byte `n + delta` of the host.
#[derive(Clone, Copy)]
pub struct Pair {
    pub guest: StackSlot,
    pub host: Object,
    pub delta: i64,
}

/// Why a copy stays, and the instruction that shows it.
#[derive(Clone, Copy)]
pub struct Refusal(pub CopyReason, pub Option<Inst>);

impl From<CopyReason> for Refusal {
    fn from(reason: CopyReason) -> Self {
        Self(reason, None)
    }
}

#[derive(Clone, Copy)]
pub struct Input<'a> {
    pub func: &'a Function,
    pub graph: &'a Graph,
    pub dominators: &'a Dominators,
    pub uses: &'a Uses,
    pub events: &'a Events,
}

/// Just before an event, or at the end of a block.
#[derive(Clone, Copy)]
struct Point(Node, usize);

#[derive(Clone, Copy, Default)]
struct Entry {
    /// The run to which the rest belongs.
    run: u32,
    is_queued: bool,
    state: State,
}

#[derive(Default)]
pub struct Overlay {
    components: Components<Node>,
    /// The heads of the loops that may never end.
    endless: EntitySet<Node>,
    segments: Segments,
    /// The writes that move bytes of one of the two objects to their place in the other, in order.
    pub links: Vec<u32>,
    entries: SecondaryMap<Node, Entry>,
    queue: BinaryHeap<Reverse<Node>>,
    run: u32,
}

/// What is fixed during one run.
struct Run<'a> {
    input: Input<'a>,
    pair: Pair,
    start: Point,
    initial: State,
    /// The block that computes the host's address.
    definition: Option<Node>,
    /// The last event of the guest or of a link.
    last: usize,
    /// Each life of the guest lies within one block, so a loop around that needs no following.
    is_brief: bool,
    host: Host,
    /// The bytes of the host that a store may change, or a call free.
    mutable: Mask,
}

/// Who else can reach the host.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Host {
    /// Anybody, once it has escaped.
    Slot,
    /// Nobody until the function returns.
    Result,
    /// Nobody until it returns or fails.
    Private,
    /// Anybody, but it is no slot.
    Older,
    Unknown,
}

impl Overlay {
    pub fn begin(&mut self, func: &Function, graph: &Graph, dominators: &Dominators) {
        let predecessors = |node| graph.predecessors(node).iter().map(|edge| edge.node);
        self.components.compute(graph.nodes(), predecessors);
        self.endless.clear();
        self.endless.extend(endless_loops(func, graph, dominators));
        self.entries.clear();
        self.run = 0;
    }

    pub fn check(&mut self, input: Input, pair: Pair, budget: &mut Budget) -> Result<(), Refusal> {
        let spend = |budget: &mut Budget, steps| budget.spend(steps).ok_or(CopyReason::OverBudget);
        spend(budget, input.events.slots[pair.guest].events.len())?;
        self.find_links(input, pair);
        let run = self.prepare(input, pair, budget)?;
        self.run += 1;
        self.queue.clear();
        let (mut point, mut state) = (run.start, run.initial);
        loop {
            let edges = input.graph.successors(point.0);
            spend(budget, edges.len())?;
            if self.walk(&run, point, &mut state, budget)? {
                for edge in edges {
                    self.follow(&run, point.0, edge.node, state)?;
                }
            }
            let Some(Reverse(node)) = self.queue.pop() else {
                break;
            };
            self.entries[node].is_queued = false;
            (point, state) = (
                Point(node, input.events.in_node(node).start),
                self.entries[node].state,
            );
        }
        Ok(())
    }

    fn find_links(&mut self, Input { events, .. }: Input, pair: Pair) {
        let (guest, tenants) = (Object::Slot(pair.guest), &events.slots[pair.guest]);
        // The guest's side of a link.
        let linked = |write: &Event| {
            let read = events.all.get(write.source as usize)?;
            let (own, other) = if write.object == guest {
                (*write, *read)
            } else {
                (*read, *write)
            };
            let is_link = write.action == Action::Write
                && (own.object, other.object, other.start)
                    == (guest, pair.host, own.start + pair.delta);
            is_link.then_some(own.start..own.end)
        };
        let ranges = tenants.events.iter().filter_map(|&index| {
            let event = &events.all[index as usize];
            let is_access = event.object == guest && event.start < event.end;
            (linked(event).map(|bytes| (bytes, true)))
                .or(is_access.then_some((event.start..event.end, false)))
        });
        self.segments.cut(tenants.bytes.clone(), ranges);
        self.links.clear();
        let is_link = |&&index: &&u32| linked(&events.all[index as usize]).is_some();
        self.links.extend(tenants.events.iter().filter(is_link));
        self.links.sort_unstable();
        self.links.dedup();
    }

    fn prepare<'a>(
        &self,
        input: Input<'a>,
        pair: Pair,
        budget: &mut Budget,
    ) -> Result<Run<'a>, Refusal> {
        let Input { func, events, .. } = input;
        let guest = Object::Slot(pair.guest);
        let is_own = |index: &u32| {
            let event = &events.all[*index as usize];
            event.object == guest && event.action != Action::Nothing
        };
        let own = events.slots[pair.guest]
            .events
            .iter()
            .copied()
            .filter(is_own);
        let ends = |&link: &u32| [events.all[link as usize].source, link];
        let involved = own.clone().chain(self.links.iter().flat_map(ends));
        let (host, escapes, first_of_host) = match pair.host {
            Object::Slot(slot) => {
                let tenants = &events.slots[slot];
                (Host::Slot, &tenants.escapes[..], tenants.span.start)
            }
            Object::Pointer(base) => match events.private(base) {
                Some(private) if private.is_result => (Host::Result, &[][..], private.first_event),
                Some(_) => (Host::Private, &[][..], 0),
                None if predates_frame(func, base) => (Host::Older, &[][..], 0),
                None => (Host::Unknown, &[][..], 0),
            },
            Object::Shared => return Err(CopyReason::Kept.into()),
        };
        let start = dominating_point(
            input,
            involved.clone().chain(escapes.iter().copied()),
            budget,
        )
        .ok_or(CopyReason::OverBudget)?;
        let definition = match pair.host {
            Object::Pointer(base) => {
                Some(definition(input, base, start).ok_or(CopyReason::AddressComesLate)?)
            }
            _ => None,
        };

        let is_frame_like = matches!(host, Host::Slot | Host::Result);
        let is_untouched =
            is_frame_like && first_of_host as usize >= start.1 && !self.is_cyclic(input, start.0);
        // The result has at least the bytes that are copied to it.
        let copied = self
            .links
            .iter()
            .flat_map(ends)
            .filter(is_own)
            .fold(0, |all, index| {
                let event = &events.all[index as usize];
                all | self.segments.masks(event.start..event.end).0
            });
        let whole = self
            .segments
            .masks(events.slots[pair.guest].bytes.clone())
            .0;
        if host == Host::Result && copied != whole {
            return Err(CopyReason::PartOfSlot.into());
        }
        let mutable = match pair.host {
            Object::Pointer(base) if events.constants.contains(base) => 0,
            _ => ALL,
        };
        let initial = State {
            guest: Side::default(),
            host: Side {
                defined: if is_untouched { 0 } else { ALL },
                ..Side::default()
            },
            unbacked: if is_frame_like { 0 } else { ALL },
        };
        let tenants = &events.slots[pair.guest];
        let overwrites = |event: &Event| {
            event.action == Action::Write && (event.start..event.end) == tenants.bytes
        };
        let is_brief = escapes.is_empty()
            && tenants.escapes.is_empty()
            && (involved.clone()).all(|index| events.all[index as usize].node == start.0)
            && own
                .min()
                .is_some_and(|first| overwrites(&events.all[first as usize]));
        Ok(Run {
            input,
            pair,
            start,
            initial,
            definition,
            last: involved.max().unwrap_or(0) as usize,
            is_brief,
            host,
            mutable,
        })
    }

    fn is_cyclic(&self, input: Input, node: Node) -> bool {
        let leader = self.components.leader(node);
        input.graph.is_header(leader)
    }

    /// Whether nothing from the event `next` on can tell the two objects from one.
    fn is_over(run: &Run, state: &State, next: usize) -> bool {
        let is_host_dead = || match run.pair.host {
            Object::Slot(slot) => {
                !state.host.has_escaped && next >= run.input.events.slots[slot].span.end as usize
            }
            _ => false,
        };
        next > run.last && !state.guest.has_escaped && (state.host.stale == 0 || is_host_dead())
    }

    /// The first event that can follow the start of `node`.
    fn floor(&self, input: Input, node: Node) -> usize {
        input.events.in_node(self.components.leader(node)).start
    }

    fn follow(&mut self, run: &Run, from: Node, to: Node, mut state: State) -> Result<(), Refusal> {
        let input = run.input;
        if Self::is_over(run, &state, self.floor(input, to)) {
            return Ok(());
        }
        let is_redefined = run.definition == Some(to);
        // While a loop goes on for ever, another thread may look at all that it can reach.
        let is_host_shared = match run.host {
            Host::Slot => state.host.has_escaped,
            host => host != Host::Result,
        };
        let shows = is_host_shared && state.host.stale != 0
            || state.guest.has_escaped && state.guest.stale != 0;
        if is_redefined && state.host.stale != 0 || shows && to <= from && self.endless.contains(to)
        {
            return Err(Refusal(
                CopyReason::NotOnEveryPath,
                Some(input.graph.terminator(from)),
            ));
        }
        if is_redefined {
            state.guest.stale |= state.guest.defined;
            state = state.join(run.initial);
        }
        // Such a path comes to the guest again only by way of the start.
        let is_outside = to == run.start.0 || !input.dominators.dominates(run.start.0, to);
        if is_outside && state.join(run.initial) == run.initial {
            return Ok(());
        }
        let entry = &mut self.entries[to];
        if entry.run == self.run {
            state = state.join(entry.state);
            if state == entry.state {
                return Ok(());
            }
        }
        if entry.run != self.run || !entry.is_queued {
            self.queue.push(Reverse(to));
        }
        (entry.run, entry.is_queued, entry.state) = (self.run, true, state);
        Ok(())
    }

    /// Takes `state` to the end of the block, and tells whether anything after that matters.
    fn walk(
        &mut self,
        run: &Run,
        Point(node, first): Point,
        state: &mut State,
        budget: &mut Budget,
    ) -> Result<bool, Refusal> {
        let input = run.input;
        let is_cyclic = self.is_cyclic(input, node);
        let mut step = Step::default();
        for index in first..input.events.in_node(node).end {
            budget.spend(1).ok_or(CopyReason::OverBudget)?;
            let event = &input.events.all[index];
            let refuse = |reason| Refusal(reason, Some(event.inst));
            self.add(run, index, state, &mut step).map_err(refuse)?;
            if !event.ends_step {
                continue;
            }
            let step = core::mem::take(&mut step);
            state.take(&step).map_err(refuse)?;
            let has_ended = run.is_brief && index == run.last && state.host.stale == 0;
            if has_ended || !is_cyclic && Self::is_over(run, state, index + 1) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Adds an event to its step.
    #[inline]
    fn add(
        &mut self,
        run: &Run,
        index: usize,
        state: &mut State,
        step: &mut Step,
    ) -> Result<(), CopyReason> {
        let event = &run.input.events.all[index];
        let is_guest = event.object == Object::Slot(run.pair.guest);
        if event.action == Action::Nothing {
            return Ok(());
        }
        if !is_guest && event.object != run.pair.host {
            run.add_foreign(event, state, step);
            return Ok(());
        }
        let delta = if is_guest { 0 } else { run.pair.delta };
        let (around, inside) = (self.segments)
            .masks(event.start.saturating_sub(delta)..event.end.saturating_sub(delta));
        let is_watched = run.is_watched(is_guest, state);
        let is_link = |index: usize| self.links.binary_search(&(index as u32)).is_ok();
        let (own, other, traffic) = match is_guest {
            true => (&mut state.guest, &mut state.host, &mut step.guest),
            false => (&mut state.host, &mut state.guest, &mut step.host),
        };
        match event.action {
            Action::Read | Action::ReadFirst => traffic.read |= around,
            Action::Write if is_link(index) => traffic.copied = (around, inside),
            Action::Write => {
                traffic.written |= around;
                traffic.overwritten |= inside;
            }
            Action::Escape if other.has_escaped => return Err(CopyReason::BothEscape),
            Action::Escape => (own.has_escaped, own.defined) = (true, ALL),
            Action::End if is_guest => *own = Side::default(),
            // The mark stays, and will end the guest's life too.
            Action::End if other.has_escaped => return Err(CopyReason::BothEscape),
            Action::End => (*own, other.stale) = (Side::default(), other.defined),
            _ => traffic.written |= around,
        }
        // Nobody can count on the accesses of a copy, whose read comes just before its write.
        let is_copy = is_link(index) || is_link(index + 1);
        if is_watched && !matches!(event.action, Action::Escape | Action::End) && !is_copy {
            traffic.order(if is_guest { ALL } else { run.mutable });
        }
        Ok(())
    }
}

impl Run<'_> {
    /// Whether another thread or a device may see the accesses to one of the two objects.
    fn is_watched(&self, is_guest: bool, state: &State) -> bool {
        match (is_guest, self.host) {
            (true, _) => state.guest.has_escaped,
            (false, Host::Slot) => state.host.has_escaped,
            (false, host) => matches!(host, Host::Older | Host::Unknown),
        }
    }

    /// Adds an event of neither object, which may reach them under another name.
    #[inline]
    fn add_foreign(&self, event: &Event, state: &State, step: &mut Step) {
        let Input { events, uses, .. } = self.input;
        let is_in_frame = self.host == Host::Slot;
        if is_in_frame && !state.guest.has_escaped && !state.host.has_escaped {
            return;
        }
        let reaches_host = match (event.object, event.action, self.host) {
            (_, Action::Escape, _) | (Object::Slot(_), Action::End, Host::Slot | Host::Older) => {
                false
            }
            (_, Action::Return, _) => !is_in_frame,
            (_, Action::Fail, host) => host != Host::Result,
            (_, _, Host::Result | Host::Private) => false,
            // It may be the same memory, or a flag that tells another thread about that.
            (Object::Slot(slot), ..) => {
                !events.slots[slot].escapes.is_empty() || uses.slots[slot].kept.is_some()
            }
            (Object::Pointer(base), ..) => {
                events.private(base).is_none() && !events.constants.contains(base)
            }
            (Object::Shared, ..) => true,
        };
        if !reaches_host {
            return;
        }
        let (traffic, reach): (&mut Traffic, _) = match event.action {
            // At most one of the two has escaped on any path, but paths have met.
            _ if state.guest.has_escaped && state.host.has_escaped => {
                step.guest.read = ALL;
                (&mut step.host, ALL)
            }
            _ if state.guest.has_escaped => (&mut step.guest, ALL),

            _ => (&mut step.host, self.mutable),
        };
        match event.action {
            Action::Read | Action::ReadFirst | Action::Fail | Action::Return => {
                traffic.read = ALL;
                if matches!(event.action, Action::Read | Action::ReadFirst) {
                    traffic.order(reach);
                }
                step.host_reader = Some(match event.action {
                    Action::Fail => CopyReason::SeenOnFailure,
                    Action::Return => CopyReason::NotOnEveryPath,
                    _ => CopyReason::SeenEarly,
                });
            }
            action => {
                traffic.order(reach);
                if matches!(action, Action::Clobber | Action::End) && !is_in_frame {
                    step.freed = reach;
                }
            }
        }
    }
}

/// The last point that comes before each of these events on all paths.
fn dominating_point(
    input: Input,
    mut events: impl Iterator<Item = u32>,
    budget: &mut Budget,
) -> Option<Point> {
    let point = |index: u32| Point(input.events.all[index as usize].node, index as usize);
    let mut top = point(events.next()?);
    for Point(node, index) in events.map(point) {
        budget.spend(1)?;
        while !input.dominators.dominates(top.0, node) {
            budget.spend(1)?;
            let parent = input.dominators.parent(top.0);
            top = Point(parent, input.events.in_node(parent).end);
        }
        if node == top.0 {
            top.1 = top.1.min(index);
        }
    }
    let first = input.events.in_node(top.0).start;
    while top.1 > first && !input.events.all[top.1 - 1].ends_step {
        top.1 -= 1;
    }
    Some(top)
}

/// The block that defines `base`, if that happens before `start` on all paths.
fn definition(input: Input, base: Value, start: Point) -> Option<Node> {
    let layout = &input.func.layout;
    let (block, inst) = match input.func.dfg.value_def(base) {
        ValueDef::Result(inst, _) => (layout.inst_block(inst)?, Some(inst)),
        ValueDef::Param(block, _) => (block, None),
        ValueDef::Union(..) => return None,
    };
    let node = input.graph.node(block)?;
    let is_before = match inst {
        Some(inst) if node == start.0 && input.events.in_node(node).contains(&start.1) => {
            layout.pp_cmp(inst, input.events.all[start.1].inst).is_lt()
        }
        _ => input.dominators.dominates(node, start.0),
    };
    is_before.then_some(node)
}
