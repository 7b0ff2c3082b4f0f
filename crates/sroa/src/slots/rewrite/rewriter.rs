//! The state of a rewrite, and its cursor.

use super::content::{Contents, Point, Run};
use crate::analysis::epochs::Epochs;
use crate::analysis::graph::Graph;
use crate::analysis::uses::table::Setting;
use crate::analysis::uses::table::Uses;
use crate::ir::edit::replace_result;
use crate::ir::target::Target;

use crate::report::{Report, Transform};
use crate::slots::edges::EdgeEditor;
use crate::slots::phis::{Part, PhiId, Phis};
use crate::slots::plan::parts::Plan;
use crate::slots::scopes::Scopes;
use alloc::vec::Vec;
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{Function, Inst, SourceLoc, Type, Value, ValueLabel};
use cranelift_codegen::packed_option::PackedOption;

/// The working memory of the rewrite.
#[derive(Default)]
pub struct Scratch {
    pub(super) contents: Contents,
    /// That of the cursor, which does not tell.
    pub(super) srcloc: SourceLoc,
    pub(super) current: Scopes<Run>,
    /// What each edge brings to each phi.
    pub(super) incoming: Vec<Run>,
    pub(super) params: SecondaryMap<PhiId, PackedOption<Value>>,
    /// Phis that have a parameter, in the order in which they got it.
    pub(super) made: Vec<PhiId>,
    /// The bytes of each promoted load that is not built yet.
    pub(super) pending: SecondaryMap<Value, Run>,
    /// Instructions that only stay until the end to mark the points at which things are built.
    pub(super) retired: SecondaryMap<Inst, bool>,
    pub(super) zeros: Vec<(Type, Value)>,
    pub(super) labels: SecondaryMap<Part, PackedOption<ValueLabel>>,
    pub(super) live: SecondaryMap<Value, bool>,
    /// The instruction of each value in `Uses::pure`.
    pub(super) definitions: SecondaryMap<Value, PackedOption<Inst>>,
    /// The instructions from this number on were made by the rewrite.
    pub(super) first_new: usize,
    pub(super) worklist: Vec<Value>,
    pub(super) removable: Vec<(Inst, Value)>,
}

pub struct Rewriter<'a> {
    pub pos: FuncCursor<'a>,
    pub target: Target,
    pub setting: Setting<'a>,
    pub graph: &'a Graph,
    pub uses: &'a Uses,
    pub plan: &'a Plan,
    pub phis: &'a Phis,
    pub edges: &'a mut EdgeEditor,
    pub epochs: &'a mut Epochs,
    pub scratch: &'a mut Scratch,
    pub report: &'a mut Report,
}

impl Rewriter<'_> {
    /// Has a store, copy or fill removed at the end. The latter two return their destination.
    pub(super) fn retire(&mut self, inst: Inst) {
        let dfg = &mut self.pos.func.dfg;
        if dfg.has_results(inst) {
            let destination = dfg.inst_args(inst)[0];
            replace_result(self.pos.func, inst, destination);
        }
        self.scratch.retired[inst] = true;
    }

    pub(super) fn goto(&mut self, point: Point) {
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
    pub(super) fn at<T>(&mut self, point: Point, build: impl FnOnce(&mut Self) -> T) -> T {
        let (position, srcloc) = (self.pos.position(), self.scratch.srcloc);
        self.goto(point);
        let result = build(self);
        self.pos.set_position(position);
        self.set_srcloc(srcloc);
        result
    }

    pub(super) fn set_srcloc(&mut self, srcloc: SourceLoc) {
        self.scratch.srcloc = srcloc;
        self.pos.set_srcloc(srcloc);
    }

    pub(super) fn func(&self) -> &Function {
        self.pos.func
    }

    pub(super) fn record(&mut self, transform: Transform) {
        self.report.stats.record(transform);
    }
}
