//! The rewrite, which follows the plan and cannot fail.
//!
//! 1. `rename` walks the dominator tree and tracks the content of each partition.
//! 2. `sweep` marks what is live, has `assemble` build each promoted load and block parameter
//!    that it meets, and removes the rest.

mod assemble;
mod content;
mod integer;
mod labels;
mod memory;
mod rename;
pub mod rewriter;
mod sweep;
mod vector;

use crate::analysis::dominators::Dominators;
use crate::analysis::uses::table::Fold;
use crate::ir::life::ended_slot;
use crate::ir::pool::number_constants_densely;
use crate::report::Transform;
use content::{Point, Run};
use cranelift_codegen::ir::{InstBuilder, types};
use rewriter::Rewriter;

impl Rewriter<'_> {
    pub fn run(mut self, dominators: &Dominators) {
        let scratch = &mut *self.scratch;
        scratch.contents.clear();
        scratch.current.reset(self.plan.parts.len());
        scratch.incoming.clear();
        scratch
            .incoming
            .resize(self.phis.edges as usize, Run::default());
        scratch.params.clear();
        scratch.made.clear();
        scratch.pending.clear();
        scratch.pending.resize(self.pos.func.dfg.num_values());
        scratch.retired.clear();
        scratch.first_new = self.pos.func.dfg.num_insts();
        scratch.retired.resize(scratch.first_new);
        scratch.zeros.clear();

        self.edges.begin(self.pos.func, self.graph);
        number_constants_densely(self.pos.func);
        self.choose_labels();
        self.fold_addresses();
        self.rename(dominators);
        self.sweep();
    }

    fn fold_addresses(&mut self) {
        for &fold in &self.uses.leads.folds {
            match fold {
                Fold::Result(inst, bits) => {
                    let dfg = &self.pos.func.dfg;
                    let ty = dfg.value_type(dfg.first_result(inst));
                    self.pos.func.replace(inst).iconst(ty, bits);
                }
                Fold::Condition(inst) => {
                    self.goto(Point::Before(inst));
                    let one = self.pos.ins().iconst(types::I8, 1);
                    self.pos.func.dfg.inst_args_mut(inst)[0] = one;
                }
                Fold::Nothing(inst) => self.retire(inst),
            }
            self.record(Transform::FoldAddress);
        }
        // Slots that were said to differ must not come to share an address that others have seen.
        for &mark in &self.uses.life_ends {
            let slot = ended_slot(&self.pos.func.dfg.insts[mark]);
            self.scratch.retired[mark] =
                slot.is_some_and(|it| self.uses.leads.distinct.contains(it));
        }
    }
}
