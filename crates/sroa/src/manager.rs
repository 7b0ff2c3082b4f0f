//! Runs a pass by its name, and does all that comes with the name: turning it off, counting its
//! changes, timing it, printing and verifying after it, and dropping the analyses that it outdates.

use crate::analysis::cache::Changed;
use crate::analysis::survey::{CallSites, Profile};
use crate::inliner::Inliner;
use crate::pass::{Pass, PassSet};
use crate::report::{Reason, Remark};
use crate::simplify::blocks::merge_blocks;
use crate::simplify::coldness::settle_coldness;
use crate::simplify::constants::read_constants;
use crate::simplify::dead_loops::remove_dead_loops;
use crate::simplify::fold::Folder;
use crate::simplify::stack_arguments::widen_stack_arguments;
use crate::simplify::tables::expand_small_tables;
use crate::simplify::thread::Threader;
use crate::simplify::unroll::Unroller;
use crate::slots::context::Context;
use crate::slots::copies::elide::Elider;
use crate::slots::copies::short::{expand_short_compares, expand_short_copies};
use crate::slots::copies::swap::swap_in_place;
use crate::slots::copies::trim::Trimmer;
use crate::slots::dead_code::Dce;
use crate::slots::expose::call_edges::split_call_edges;
use crate::slots::expose::choices::choice::Choices;
use crate::slots::expose::gaps::close_gaps;
use crate::slots::expose::lanes::join_lanes;
use crate::slots::expose::long_blocks::split_long_blocks;
use crate::slots::expose::lookups::shift_lookups;
use crate::slots::expose::realign::realign;
use crate::slots::frame::Frame;
use crate::slots::promote::Promoter;
use crate::slots::scalars::Scalars;
use crate::workarounds::{Notes, Workarounds};
use alloc::string::ToString;
use core::time::Duration;
use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::verify_function;

/// The working memory of the passes, which outlasts a function.
#[derive(Default)]
pub struct Passes {
    scalars: Scalars,
    dce: Dce,
    choices: Choices,
    trimmer: Trimmer,
    elider: Elider,
    promoter: Promoter,
    folder: Folder,
    threader: Threader,
    unroller: Unroller,
    frame: Frame,
}

/// What is known of one function, from its first pass to its last.
#[derive(Default)]
pub struct Progress {
    pub notes: Notes,
    /// Why the whole function is left alone, if it is.
    pub refusal: Option<Remark>,
    pub is_across_calls: bool,
    /// What the loops that were unrolled have left, in instructions.
    unrolled: u32,
    /// See [`CallSites::most_slot_bytes`].
    pub most_slot_bytes: Option<u64>,
    /// It may have marks that end the lives of slots.
    pub may_have_marks: bool,
    /// Some pass has changed it.
    pub is_changed: bool,
    /// The passes after which it was printed.
    printed: PassSet,
}

impl Progress {
    pub fn returns_twice(&self) -> bool {
        (self.refusal).is_some_and(|remark| remark.reason == Reason::ReturnsTwice)
    }
}

/// All that the schedule learns of a pass.
#[derive(Clone, Copy, Default)]
pub struct Ran {
    pub is_changed: bool,
    /// Another round of promotion may find more.
    pub has_lead: bool,
}

pub struct Manager<'a> {
    pub cx: Context<'a>,
    pub passes: &'a mut Passes,
    pub workarounds: &'a mut Workarounds,
    pub isa: &'a dyn TargetIsa,
    pub clock: Option<fn() -> Duration>,
    pub inliner: Option<&'a mut dyn Inliner>,
    /// What `summarise` has found.
    pub profile: Option<Profile>,
    pub progress: Progress,
    /// The passes that have run since the last change, and would find nothing new.
    pub done: PassSet,
}

impl Manager<'_> {
    /// The table of passes. It also gives [`Ran::has_lead`].
    fn dispatch(&mut self, pass: Pass) -> (Changed, bool) {
        let (cx, passes) = (&mut self.cx, &mut *self.passes);
        let changed = match pass {
            Pass::PromoteScalars => passes.scalars.run(cx),
            Pass::Sweep => passes.dce.run(cx, &[]),
            Pass::ShortCompares => expand_short_compares(cx, self.progress.is_across_calls),
            Pass::SplitLongBlocks => split_long_blocks(cx),
            Pass::SplitCallEdges => split_call_edges(cx),
            Pass::JoinLanes => join_lanes(cx),
            Pass::Realign => realign(cx),
            Pass::UnfoldChoices => return passes.choices.run(cx),
            Pass::CloseGaps => close_gaps(cx),
            Pass::ShiftLookups => shift_lookups(cx),
            Pass::Promote => return passes.promoter.run(cx),
            Pass::Inline => self.inline(),
            Pass::ReadConstants => match &self.inliner {
                Some(module) => read_constants(cx, &|func, symbol, bytes| {
                    module.read_constant(func, symbol, bytes)
                }),
                None => Changed::Nothing,
            },
            // It works on a whole module, and is the pipeline's to run.
            Pass::DropUnreachable => Changed::Nothing,
            Pass::SettleColdness => settle_coldness(cx),
            Pass::DeadLoops => remove_dead_loops(cx),
            Pass::Unroll => passes.unroller.run(
                cx,
                self.progress.is_across_calls,
                &mut self.progress.unrolled,
            ),
            Pass::Fold => passes.folder.run(cx),
            Pass::MergeBlocks => merge_blocks(cx),
            Pass::Thread => passes.threader.run(cx),
            Pass::TrimCopies => passes.trimmer.run(cx),
            Pass::SwapInPlace => swap_in_place(cx),
            Pass::ElideCopies => passes.elider.run(cx),
            Pass::PackFrame => passes.frame.run(cx),
            Pass::ShortCopies => expand_short_copies(cx),
            Pass::SmallTables => expand_small_tables(cx),
            Pass::WidenArguments => widen_stack_arguments(cx),
            Pass::Summarise => {
                self.profile = Some(Profile::of(
                    cx.func,
                    cx.cache,
                    cx.setting,
                    self.progress.returns_twice(),
                ));
                Changed::Nothing
            }
        };
        (changed, false)
    }

    fn inline(&mut self) -> Changed {
        let (cx, Some(inliner)) = (&mut self.cx, &mut self.inliner) else {
            return Changed::Nothing;
        };
        cx.remarks.note_inlining(cx.func);
        // Every call has a signature.
        let mut sites = match cx.func.dfg.signatures.is_empty() {
            true => CallSites::default(),
            false => CallSites::of(cx.func, cx.cache, cx.setting),
        };
        sites.most_slot_bytes = self.progress.most_slot_bytes;
        Changed::Graph
            .when(inliner.inline(cx.func, &mut cx.epochs, &sites, &mut || cx.limit.take()))
    }

    /// Runs `pass` unless something forbids it, and tells whether it changed the function.
    pub fn run(&mut self, pass: Pass) -> bool {
        self.step(pass).is_changed
    }

    /// The same, with all that the pass tells.
    pub fn step(&mut self, pass: Pass) -> Ran {
        let options = self.cx.setting.options;
        if options.disabled.contains(pass)
            || !self.done.insert(pass)
            || self.cx.limit.is_reached()
            || self.cx.report.broken_by.is_some()
        {
            return Ran::default();
        }
        self.cx.limit.pass = pass;
        let (counted, start) = (self.cx.limit.changes.len(), self.clock.map(|clock| clock()));
        let (changed, has_lead) = self.dispatch(pass);
        let cx = &mut self.cx;
        if let (Some(clock), Some(start)) = (self.clock, start) {
            cx.report.times.push((pass, clock().saturating_sub(start)));
        }
        cx.cache.invalidate(cx.func, changed);

        let is_changed = changed != Changed::Nothing;
        if is_changed {
            log::trace!(
                "{} changed {changed:?}:\n{}",
                pass.name(),
                cx.func.display()
            );
            self.progress.is_changed = true;
            self.done = match pass {
                Pass::PromoteScalars | Pass::Promote => PassSet::from_iter([pass, Pass::Sweep]),
                _ => PassSet::from_iter([pass]),
            };
            if cx.limit.changes.len() == counted {
                cx.limit.take();
            }
            if options.verify_each {
                cx.report.broken_by = verify_function(cx.func, self.isa)
                    .err()
                    .map(|errors| (pass, errors));
            }
        }
        if options.print_after.contains(pass) && (self.progress.printed.insert(pass) || is_changed)
        {
            cx.report
                .listings
                .push((pass, cx.func.display().to_string()));
        }
        Ran {
            is_changed,
            has_lead,
        }
    }

    /// As [`Manager::step`], for a pass that may find more in its own output.
    pub fn rerun(&mut self, pass: Pass) -> Ran {
        let ran = self.step(pass);
        if ran.is_changed {
            self.done = PassSet::default();
        }
        ran
    }

    /// Looks at the slots that the scalars have left, while all are where the input had them.
    pub fn note_layout(&mut self, has_promoted_scalars: bool) {
        let cx = &mut self.cx;
        let is_done = cx.savings.is_in_bounds || cx.func.sized_stack_slots.is_empty();
        if !is_done && cx.report.broken_by.is_none() {
            self.progress.notes.before_slots_move(cx);
            let uses = cx.cache.scan(cx.func, cx.setting).uses;
            self.progress.may_have_marks |= !uses.life_ends.is_empty();
            cx.savings.is_in_bounds = uses.overrun.is_none();
            if has_promoted_scalars && cx.savings.is_in_bounds {
                self.passes.scalars.release(cx);
            }
        }
    }

    /// Summarises the function and shows it to the inliner, as its callers are to get it.
    pub fn remember(&mut self) {
        if !self
            .inliner
            .as_ref()
            .is_some_and(|inliner| inliner.has_callers())
        {
            return;
        }
        self.run(Pass::Summarise);
        let cx = &mut self.cx;
        if let Some(inliner) = self
            .inliner
            .as_mut()
            .filter(|_| cx.report.broken_by.is_none())
        {
            let mut profile = self.profile.take().unwrap_or_else(|| {
                Profile::without_summary(
                    cx.func,
                    cx.cache,
                    cx.setting,
                    self.progress.returns_twice(),
                )
            });
            profile.stays_a_call |= self.progress.notes.forbid_inlining(cx);
            inliner.remember(cx.func, &cx.epochs, profile);
        }
    }

    /// Lists the uses of each slot for the remarks, before a pass removes them.
    pub fn note_uses(&mut self) {
        let cx = &mut self.cx;
        if cx.setting.options.remarks && cx.report.broken_by.is_none() {
            cx.remarks.note_slots(cx.func, &mut cx.report.slots);
            let uses = cx.cache.peek(cx.func, cx.setting);
            cx.remarks.note_uses(uses, &mut cx.report.slots);
            cx.remarks
                .note_imports(cx.func, uses, cx.setting, &mut cx.report.slots);
        }
    }
}
