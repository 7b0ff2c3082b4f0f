//! What each load of a scalar gives, and the edits that follow from that.

use super::census::Census;
use crate::analysis::graph::Graph;
use crate::ir::edit::alias;
use crate::ir::range::indices;
use crate::report::{Stats, Transform};
use crate::slots::edges::EdgeEditor;
use crate::slots::phis::{Blocks, PhiId, Phis};
use crate::slots::scopes::Scopes;
use alloc::vec::Vec;
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::entity::{EntitySet, SecondaryMap};
use cranelift_codegen::ir::{Function, InstBuilder, Type, Value, types};
use cranelift_codegen::packed_option::PackedOption;

#[derive(Clone, Copy, Default)]
enum Content {
    /// It was never written, and reads as zero.
    #[default]
    Undefined,
    Value(Value),
    Phi(PhiId),
}

#[derive(Default)]
pub struct Rewrite {
    /// The phis that some load may read.
    pub live: Vec<PhiId>,
    /// What the stores took that are gone.
    pub stored: Vec<Value>,
    is_live: EntitySet<PhiId>,
    contents: Scopes<Content>,
    /// What each access finds in its word, and what each edge brings to each phi.
    found: Vec<Content>,
    incoming: Vec<Content>,
    params: SecondaryMap<PhiId, PackedOption<Value>>,
    zeros: Vec<(Type, Value)>,
}

impl Rewrite {
    /// Follows the content of each word down the dominator tree. It changes nothing.
    pub fn rename(&mut self, census: &Census, phis: &Phis, blocks: Blocks) {
        let Blocks {
            graph, dominators, ..
        } = blocks;
        self.contents.reset(census.words.len());
        self.found.resize(census.accesses.len(), Content::Undefined);
        self.incoming
            .resize(phis.edges as usize, Content::Undefined);
        self.live.clear();
        self.is_live.clear();
        for &node in dominators.preorder() {
            self.contents.enter(node, dominators.parent(node));
            for phi in phis.in_node(node) {
                self.contents.set(phis.all[phi].part, Content::Phi(phi));
            }
            for index in indices(&census.by_block[graph.block(node)]) {
                let access = census.accesses[index];
                if access.is_store {
                    self.contents.set(access.word, Content::Value(access.value));
                } else {
                    self.found[index] = self.contents.get(access.word);
                    self.demand(self.found[index]);
                }
            }
            self.contents.leave(graph, phis, &mut self.incoming);
        }
        // Each phi is listed once.
        let mut next = 0;
        while let Some(phi) = self.live.get(next).map(|&phi| &phis.all[phi]) {
            next += 1;
            for edge in 0..graph.predecessors(phi.node).len() {
                self.demand(self.incoming[phi.first_edge as usize + edge]);
            }
        }
    }

    #[inline]
    fn demand(&mut self, content: Content) {
        if let Content::Phi(phi) = content
            && self.is_live.insert(phi)
        {
            self.live.push(phi);
        }
    }

    /// Takes every mention of the simple slots out of `func`, which has no unreachable block.
    pub fn apply(
        &mut self,
        func: &mut Function,
        graph: &Graph,
        edges: &mut EdgeEditor,
        census: &Census,
        phis: &Phis,
        stats: &mut Stats,
    ) {
        self.zeros.clear();
        self.stored.clear();
        self.live
            .retain(|&phi| census.is_simple(phis.all[phi].part));
        self.live.sort_unstable_by_key(|phi| phi.as_u32());
        for &phi in &self.live {
            stats.record(Transform::BlockParam);
            let (block, word) = (graph.block(phis.all[phi].node), phis.all[phi].part);
            self.params[phi] = func
                .dfg
                .append_block_param(block, census.words[word].ty)
                .into();
        }
        for index in 0..self.live.len() {
            let phi = &phis.all[self.live[index]];
            for (place, &edge) in (phi.first_edge as usize..).zip(graph.predecessors(phi.node)) {
                let value = self.value(func, self.incoming[place], census.words[phi.part].ty);
                edges.edit(func, graph, edge, |call, pool| {
                    call.append_argument(value, pool)
                });
            }
        }
        // In this order a load's value is final when another takes it, so aliases form no chains.
        for index in graph
            .nodes()
            .flat_map(|node| indices(&census.by_block[graph.block(node)]))
        {
            let access = &census.accesses[index];
            let word = census.words[access.word];
            if !census.slots[word.slot].is_simple {
                continue;
            }
            func.layout.remove_inst(access.inst);
            if access.is_store {
                self.stored.push(access.value);
                stats.record(if word.is_read {
                    Transform::Store
                } else {
                    Transform::DeadStore
                });
            } else {
                let value = self.value(func, self.found[index], word.ty);
                func.dfg.detach_inst_results(access.inst);
                alias(func, access.value, value);
                stats.record(Transform::Load);
            }
        }
        for &(inst, _, slot) in &census.addresses {
            if census.slots[slot].is_simple && func.layout.inst_block(inst).is_some() {
                func.layout.remove_inst(inst);
            }
        }
    }

    #[inline]
    fn value(&mut self, func: &mut Function, content: Content, ty: Type) -> Value {
        match content {
            Content::Value(value) => value,
            Content::Phi(phi) => self.params[phi].unwrap(),
            Content::Undefined => self.zero(func, ty),
        }
    }

    /// One zero for all edges lets Cranelift see that a parameter is constant.
    fn zero(&mut self, func: &mut Function, ty: Type) -> Value {
        if let Some(&(_, zero)) = self.zeros.iter().find(|zero| zero.0 == ty) {
            return zero;
        }
        let entry = func.layout.entry_block().expect("there is an access");
        let mut pos = FuncCursor::new(func).at_first_inst(entry);
        let zero = match ty {
            types::F32 => pos.ins().f32const(0.0),
            types::F64 => pos.ins().f64const(0.0),
            _ => pos.ins().iconst(ty, 0),
        };
        self.zeros.push((ty, zero));
        zero
    }
}
