//! What each load of a scalar gives, and the edits that follow from that.

use super::census::Census;
use crate::analysis::graph::Graph;
use crate::ir::edit::alias;
use crate::ir::range::indices;
use crate::report::{Stats, Transform};
use crate::slots::edges::EdgeEditor;
use crate::slots::merges::{Blocks, MergeId, Merges};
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
    Merge(MergeId),
}

#[derive(Default)]
pub struct Rewrite {
    /// The merges that some load may read.
    pub live: Vec<MergeId>,
    /// What the stores took that are gone.
    pub stored: Vec<Value>,
    is_live: EntitySet<MergeId>,
    contents: Scopes<Content>,
    /// What each access finds in its word, and what each edge brings to each merge.
    found: Vec<Content>,
    incoming: Vec<Content>,
    params: SecondaryMap<MergeId, PackedOption<Value>>,
    zeros: Vec<(Type, Value)>,
}

impl Rewrite {
    /// Follows the content of each word down the dominator tree. It changes nothing.
    pub fn rename(&mut self, census: &Census, merges: &Merges, blocks: Blocks) {
        let Blocks {
            graph, dominators, ..
        } = blocks;
        self.contents.reset(census.words.len());
        self.found.resize(census.accesses.len(), Content::Undefined);
        self.incoming
            .resize(merges.edges as usize, Content::Undefined);
        self.live.clear();
        self.is_live.clear();
        for &node in dominators.preorder() {
            self.contents.enter(node, dominators.parent(node));
            for merge in merges.in_node(node) {
                self.contents
                    .set(merges.all[merge].part, Content::Merge(merge));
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
            self.contents.leave(graph, merges, &mut self.incoming);
        }
        // Each merge is listed once.
        let mut next = 0;
        while let Some(merge) = self.live.get(next).map(|&merge| &merges.all[merge]) {
            next += 1;
            for edge in 0..graph.predecessors(merge.node).len() {
                self.demand(self.incoming[merge.first_edge as usize + edge]);
            }
        }
    }

    #[inline]
    fn demand(&mut self, content: Content) {
        if let Content::Merge(merge) = content
            && self.is_live.insert(merge)
        {
            self.live.push(merge);
        }
    }

    /// Takes every mention of the simple slots out of `func`, which has no unreachable block.
    pub fn apply(
        &mut self,
        func: &mut Function,
        graph: &Graph,
        edges: &mut EdgeEditor,
        census: &Census,
        merges: &Merges,
        stats: &mut Stats,
    ) {
        self.zeros.clear();
        self.stored.clear();
        self.live
            .retain(|&merge| census.is_simple(merges.all[merge].part));
        self.live.sort_unstable_by_key(|merge| merge.as_u32());
        for &merge in &self.live {
            stats.record(Transform::BlockParam);
            let (block, word) = (graph.block(merges.all[merge].node), merges.all[merge].part);
            self.params[merge] = func
                .dfg
                .append_block_param(block, census.words[word].ty)
                .into();
        }
        for index in 0..self.live.len() {
            let merge = &merges.all[self.live[index]];
            for (place, &edge) in (merge.first_edge as usize..).zip(graph.predecessors(merge.node))
            {
                let value = self.value(func, self.incoming[place], census.words[merge.part].ty);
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
            Content::Merge(merge) => self.params[merge].unwrap(),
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
