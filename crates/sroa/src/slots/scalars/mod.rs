//! Most slots hold a scalar or a few, each in a word of its own, and are only loaded and stored.
//! They need no scan, no cut and no costs.
//!
//! ```text
//! v2 = stack_addr.i64 ss0
//! store v0, v2
//! store v1, v2+8              =>      v4 = ineg v1
//! v3 = load.i32 v2+8
//! v4 = ineg v3
//! ```
//!
//! Nothing else has the address of such a slot, so a load gives what the latest store on the path
//! to it wrote. Where that is in doubt for its cost, the slot is left to `promote`, which can do all
//! that this does. Each step is one walk, besides the search for phis, which has a budget.

mod census;
mod lives;
mod rewrite;

use super::context::Context;
use super::dead_code::Dce;
use super::phis::{Blocks, Effect, Part, Phis};
use super::plan::pressure::MAX_EDGES;
use crate::analysis::budget::Budget;
use crate::analysis::cache::Changed;
use crate::analysis::graph::Node;
use crate::ir::target::Target;
use census::Census;
use cranelift_codegen::entity::{EntitySet, SecondaryMap};
use lives::Lives;
use rewrite::Rewrite;

#[derive(Default)]
pub struct Scalars {
    census: Census,
    phis: Phis,
    lives: Lives,
    rewrite: Rewrite,
    dce: Dce,
    /// How many live phis each block has, and how many edges those of each word.
    params: SecondaryMap<Node, u32>,
    edges: SecondaryMap<Part, u32>,
}

impl Scalars {
    pub fn run(&mut self, cx: &mut Context) -> Changed {
        let (options, target) = (cx.setting.options, cx.setting.target);
        if options.promote_only
            || options.first_debug_label.is_some()
            || !cx.func.debug_tags.is_empty()
            || !self.census.compute(cx.func, cx.setting)
        {
            return Changed::Nothing;
        }
        let (graph, dominators) = cx.cache.dominators(cx.func);
        let blocks = Blocks {
            func: cx.func,
            graph,
            dominators,
        };
        let Some(spills) = self.lives.limit(&mut self.census, blocks, target) else {
            return Changed::Nothing;
        };
        self.place_phis(blocks);
        self.rewrite.rename(&self.census, &self.phis, blocks);
        if !self.rewrite.live.is_empty() {
            self.refuse_costly_phis(blocks, target);
        }
        let mut has_any = false;
        for slot in self
            .census
            .slots
            .values_mut()
            .filter(|it| !it.words.is_empty())
        {
            slot.is_simple = slot.is_simple && cx.limit.take();
            has_any |= slot.is_simple;
        }
        if !has_any {
            return Changed::Nothing;
        }

        cx.savings.spent = cx.savings.spent.max(spills);
        cx.edges.begin(cx.func, graph);
        let stats = &mut cx.report.stats;
        (self.rewrite).apply(cx.func, graph, cx.edges, &self.census, &self.phis, stats);
        self.census.describe(&mut cx.report.slots);
        cx.savings.is_in_bounds |= self.census.slots.values().all(|slot| slot.is_simple);
        if cx.savings.is_in_bounds {
            self.release(cx);
        }
        cx.cache.invalidate(cx.func, Changed::Instructions);
        self.dce
            .run(cx, &self.rewrite.stored)
            .max(Changed::Instructions)
    }

    /// Gives no space to the slots of the last run. While others are left, that must wait for the
    /// scan, since an access past one of those may land in that space.
    pub fn release(&self, cx: &mut Context) {
        for (slot, data) in &mut cx.func.sized_stack_slots {
            if self.census.slots[slot].is_simple {
                cx.savings.release(data);
            }
        }
        cx.cache.invalidate(cx.func, Changed::Space);
    }

    fn place_phis(&mut self, blocks: Blocks) {
        let (census, phis) = (&mut self.census, &mut self.phis);
        if !phis.begin(blocks.graph, census.words.len()) {
            return;
        }
        for node in blocks.graph.nodes() {
            for access in census.in_block(blocks.graph.block(node)) {
                let effect = match access.is_store {
                    true => Effect::Overwrite,
                    false => Effect::Read,
                };
                phis.record(blocks, node, access.word, effect);
            }
        }
        let mut budget = Budget::new(blocks.func);
        for slot in census.slots.values_mut().filter(|slot| slot.is_simple) {
            slot.is_simple = (phis.place(blocks, slot.words.iter(), &mut budget)).is_some();
        }
    }

    /// Parameters may cost more than they save if there are many, or if a word that only travels
    /// between other slots would have their fields packed for them.
    fn refuse_costly_phis(&mut self, Blocks { graph, .. }: Blocks, target: Target) {
        let (census, phis) = (&mut self.census, &self.phis);
        let mut may_be_cut = EntitySet::new();
        for &(from, to) in census.moves.iter().chain(census.moves.iter().rev()) {
            if [from, to]
                .iter()
                .any(|&it| !census.slots[it].is_simple || may_be_cut.contains(it))
            {
                may_be_cut.extend([from, to]);
            }
        }
        self.params.clear();
        self.edges.clear();
        let live = self.rewrite.live.iter().map(|&phi| &phis.all[phi]);
        for phi in live.clone() {
            self.params[phi.node] += 1;
            self.edges[phi.part] += graph.predecessors(phi.node).len() as u32;
        }
        for phi in live {
            let slot = census.words[phi.part].slot;
            census.slots[slot].is_simple &= self.params[phi.node] <= target.banks[0].registers
                && self.edges[phi.part] <= MAX_EDGES
                && !may_be_cut.contains(slot);
        }
    }
}
