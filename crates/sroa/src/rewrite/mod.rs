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
mod sweep;
mod vector;

pub use memory::plain_flags;
pub use sweep::has_effects;

use crate::graph::{Dominators, EdgeEditor, Graph};
use crate::plan::{MergeId, Part, Plan};
use crate::target::Target;
use crate::uses::{Fold, Uses};
use crate::{Options, Report, Transform};
use alloc::vec::Vec;
use content::{Contents, Point, Run};
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::entity::{EntityRef, SecondaryMap};
use cranelift_codegen::ir::function::FunctionStencil;
use cranelift_codegen::ir::{ConstantPool, InstructionData};
use cranelift_codegen::ir::{
    Function, Inst, InstBuilder, SourceLoc, Type, Value, ValueLabel, types,
};
use cranelift_codegen::packed_option::PackedOption;

/// The working memory of the rewrite.
#[derive(Default)]
pub struct Scratch {
    contents: Contents,
    /// That of the cursor, which does not tell.
    srcloc: SourceLoc,
    current: SecondaryMap<Part, Run>,
    /// Earlier contents, to restore on leaving a subtree of the dominator tree.
    undo: Vec<(Part, Run)>,
    scopes: Vec<(crate::graph::Node, usize)>,
    /// What each edge brings to each merge.
    incoming: Vec<Run>,
    params: SecondaryMap<MergeId, PackedOption<Value>>,
    /// Merges that have a parameter, in the order in which they got it.
    made: Vec<MergeId>,
    /// The bytes of each promoted load that is not built yet.
    pending: SecondaryMap<Value, Run>,
    /// Instructions that only stay until the end to mark the points at which things are built.
    retired: SecondaryMap<Inst, bool>,
    zeros: Vec<(Type, Value)>,
    labels: SecondaryMap<Part, PackedOption<ValueLabel>>,
    live: SecondaryMap<Value, bool>,
    /// The instruction of each value in `Uses::pure`.
    definitions: SecondaryMap<Value, PackedOption<Inst>>,
    /// The instructions from this number on were made by the rewrite.
    first_new: usize,
    worklist: Vec<Value>,
    removable: Vec<(Inst, Value)>,
}

pub struct Rewriter<'a> {
    pub pos: FuncCursor<'a>,
    pub target: Target,
    pub options: &'a Options,
    pub graph: &'a Graph,
    pub dominators: &'a Dominators,
    pub uses: &'a Uses,
    pub plan: &'a Plan,
    pub edges: &'a mut EdgeEditor,
    pub scratch: &'a mut Scratch,
    pub report: &'a mut Report,
}

/// Makes the one result of `inst` stand for `value`.
pub fn replace_result(func: &mut Function, inst: Inst, value: Value) {
    let result = func.dfg.first_result(inst);
    func.dfg.detach_inst_results(inst);
    alias(func, result, value);
}

/// Makes `detached` stand for `value`, which takes over its labels.
pub fn alias(func: &mut Function, detached: Value, value: Value) {
    func.dfg.change_to_alias(detached, value);
    if func.dfg.values_labels.is_some() {
        labels::transfer(func, detached);
    }
}

/// A cursor that inserts before `inst`, with its source location.
pub fn before(func: &mut Function, inst: Inst) -> FuncCursor<'_> {
    let mut pos = FuncCursor::new(func).at_inst(inst);
    pos.use_srcloc(inst);
    pos
}

pub fn copy_srcloc(func: &mut Function, from: Inst, to: Inst) {
    // Setting even the default would make the function print with a column for locations.
    if !func.srclocs[from].is_default() {
        func.srclocs[to] = func.srclocs[from];
    }
}

/// The pool gives a new constant its own length for a number, which a parsed function may use.
fn number_constants_densely(func: &mut Function) {
    let pool = &func.dfg.constants;
    if pool.iter().all(|(handle, _)| handle.index() < pool.len()) {
        return;
    }
    let old = core::mem::replace(&mut func.dfg.constants, ConstantPool::new());
    let FunctionStencil { dfg, layout, .. } = &mut func.stencil;
    for inst in layout.blocks().flat_map(|block| layout.block_insts(block)) {
        if let InstructionData::UnaryConst {
            constant_handle, ..
        } = &mut dfg.insts[inst]
        {
            *constant_handle = dfg.constants.insert(old.get(*constant_handle).clone());
        }
    }
}

impl Rewriter<'_> {
    pub fn run(mut self) {
        let scratch = &mut *self.scratch;
        scratch.contents.clear();
        scratch.current.clear();
        scratch.current.resize(self.plan.parts.len());
        scratch.incoming.clear();
        scratch
            .incoming
            .resize(self.plan.merges.edges as usize, Run::default());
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
        self.rename();
        self.sweep();
    }

    fn fold_addresses(&mut self) {
        for &fold in &self.uses.folds {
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
    }

    /// Has a store, copy or fill removed at the end. The latter two return their destination.
    fn retire(&mut self, inst: Inst) {
        let dfg = &mut self.pos.func.dfg;
        if dfg.has_results(inst) {
            let destination = dfg.inst_args(inst)[0];
            replace_result(self.pos.func, inst, destination);
        }
        self.scratch.retired[inst] = true;
    }

    fn goto(&mut self, point: Point) {
        let origin = match point {
            Point::Before(inst) => {
                self.pos.goto_inst(inst);
                inst
            }
            Point::After(inst) => {
                self.pos.goto_after_inst(inst);
                inst
            }
            Point::Top(block) => {
                self.pos.goto_first_inst(block);
                self.pos.current_inst().expect("blocks are not empty")
            }
        };
        self.set_srcloc(self.pos.func.srcloc(origin));
    }

    /// Builds something at another point, and comes back.
    fn at<T>(&mut self, point: Point, build: impl FnOnce(&mut Self) -> T) -> T {
        let (position, srcloc) = (self.pos.position(), self.scratch.srcloc);
        self.goto(point);
        let result = build(self);
        self.pos.set_position(position);
        self.set_srcloc(srcloc);
        result
    }

    fn set_srcloc(&mut self, srcloc: SourceLoc) {
        self.scratch.srcloc = srcloc;
        self.pos.set_srcloc(srcloc);
    }

    fn func(&self) -> &Function {
        self.pos.func
    }

    fn record(&mut self, transform: Transform) {
        self.report.stats.record(transform);
    }
}
