//! Where inlined code came from, for debuggers and backtraces.
//!
//! Two functions may use one number for different source locations or value labels. So each copy of
//! a callee gets numbers that its caller does not use, and a table says what they stand for.

use crate::version::spans;
use cranelift_codegen::entity::EntityRef;
use cranelift_codegen::ir::{Function, Inst, SourceLoc, UserFuncName, ValueLabel};
use cranelift_codegen::{CompiledCode, FxHashMap, FxHashSet};
use cranelift_sroa::calls::own_labels;
use std::iter::successors;
use std::ops::Range;

/// The labels of promoted fields count up from a small number, so ours start far from those.
const FIRST_LABEL: u32 = 1 << 31;

/// The calls that were inlined into one function, if [`Pipeline::track_inlining`](crate::Pipeline::track_inlining)
/// is set. A call is known by its index in [`Inlining::calls`].
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Inlining {
    /// Each comes after its parent. Some may have no code left.
    pub calls: Vec<InlinedCall>,
    locations: FxHashMap<SourceLoc, (usize, SourceLoc)>,
    labels: FxHashMap<ValueLabel, (usize, ValueLabel)>,
}

/// A call whose callee's code took its place.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct InlinedCall {
    /// The function that it called. In a `Module`, `u0:7` is the `FuncId` 7.
    pub callee: UserFuncName,
    /// The inlined call in whose callee it stood; `None` if it stood in the function itself.
    pub parent: Option<usize>,
    /// Its source location, as the function that it stood in numbers them.
    pub srcloc: SourceLoc,
    /// Each value label of the callee, with its key in the compiled code's `value_labels_ranges`.
    pub labels: Vec<(ValueLabel, ValueLabel)>,
}

impl Inlining {
    /// What a source location of the compiled code stands for: the innermost inlined call that it is
    /// in, if any, and the location as the callee of that call numbers it.
    pub fn location(&self, srcloc: SourceLoc) -> (Option<usize>, SourceLoc) {
        (self.locations.get(&srcloc)).map_or((None, srcloc), |&(call, own)| (Some(call), own))
    }

    /// The frames at a source location of the compiled code, as [`Inlining::location`] gives them. The
    /// innermost comes first, and the function itself last.
    pub fn backtrace(&self, srcloc: SourceLoc) -> impl Iterator<Item = (Option<usize>, SourceLoc)> {
        successors(Some(self.location(srcloc)), |&(call, _)| {
            let call = &self.calls[call?];
            Some((call.parent, call.srcloc))
        })
    }

    /// For each call, the offsets in `code` that belong to it or to the calls in it, in order.
    pub fn ranges(&self, code: &CompiledCode) -> Vec<Vec<Range<u32>>> {
        let mut all = vec![Vec::<Range<u32>>::new(); self.calls.len()];
        for (span, srcloc) in spans(code) {
            for call in self.backtrace(srcloc).filter_map(|frame| frame.0) {
                match all[call].last_mut() {
                    Some(last) if last.end == span.start => last.end = span.end,
                    _ => all[call].push(span.clone()),
                }
            }
        }
        all
    }
}

/// Cranelift counts from a function's first location, and takes the one before for none.
pub fn lost_srcloc(func: &Function) -> SourceLoc {
    SourceLoc::new(func.params.base_srcloc().bits().wrapping_sub(1) & SourceLoc::default().bits())
}

/// Numbers that a function does not use.
struct Unused {
    used: FxHashSet<u32>,
    next: u32,
    /// The number that stands for none. All its bits are set, and no other has more.
    none: u32,
}

impl Unused {
    fn take(&mut self) -> u32 {
        loop {
            let number = self.next & self.none;
            self.next = number.wrapping_add(1);
            if number != self.none && !self.used.contains(&number) {
                return number;
            }
        }
    }
}

/// Fills the [`Inlining`] of one caller.
pub struct Tracker {
    pub inlining: Inlining,
    srclocs: Unused,
    labels: Unused,
    /// The call that is being inlined, and the copies of what its callee has numbered.
    current: usize,
    copied_calls: FxHashMap<usize, usize>,
    copied_srclocs: FxHashMap<SourceLoc, SourceLoc>,
    copied_labels: FxHashMap<ValueLabel, ValueLabel>,
}

impl Tracker {
    /// Looks at `func` before any pass has, since remarks may name locations that go.
    pub fn new(func: &Function) -> Self {
        let own = (0..func.dfg.num_insts()).map(|index| func.srcloc(Inst::new(index)));
        let mut used = FxHashSet::from_iter(own.filter(|it| !it.is_default()).map(SourceLoc::bits));
        let next = used.iter().max().map_or(0, |last| last + 1);
        used.insert(lost_srcloc(func).bits());
        Self {
            inlining: Inlining::default(),
            srclocs: Unused {
                used,
                next,
                none: SourceLoc::default().bits(),
            },
            labels: Unused {
                used: own_labels(func).map(ValueLabel::as_u32).collect(),
                next: FIRST_LABEL,
                none: u32::MAX,
            },
            current: 0,
            copied_calls: FxHashMap::default(),
            copied_srclocs: FxHashMap::default(),
            copied_labels: FxHashMap::default(),
        }
    }

    /// Starts on the call at `srcloc`.
    pub fn begin(&mut self, callee: &UserFuncName, srcloc: SourceLoc) {
        let (parent, srcloc) = self.inlining.location(srcloc);
        self.current = self.push(callee, parent, srcloc);
        (self.copied_calls, self.copied_srclocs, self.copied_labels) = Default::default();
    }

    /// The caller's number for a location of the callee, into which `inner` were inlined.
    pub fn srcloc(&mut self, inner: &Inlining, srcloc: SourceLoc) -> SourceLoc {
        if let Some(&copy) = self.copied_srclocs.get(&srcloc) {
            return copy;
        }
        let (call, own) = inner.location(srcloc);
        let (call, copy) = (self.call(inner, call), SourceLoc::new(self.srclocs.take()));
        self.inlining.locations.insert(copy, (call, own));
        self.copied_srclocs.insert(srcloc, copy);
        copy
    }

    /// The same for a value label.
    pub fn label(&mut self, inner: &Inlining, label: ValueLabel) -> ValueLabel {
        if let Some(&copy) = self.copied_labels.get(&label) {
            return copy;
        }
        let (call, own) = (inner.labels.get(&label)).map_or((None, label), |it| (Some(it.0), it.1));
        let (call, copy) = (
            self.call(inner, call),
            ValueLabel::from_u32(self.labels.take()),
        );
        self.inlining.labels.insert(copy, (call, own));
        self.inlining.calls[call].labels.push((own, copy));
        self.copied_labels.insert(label, copy);
        copy
    }

    /// Calls are copied when they are first needed, since those with no code would multiply.
    fn call(&mut self, inner: &Inlining, call: Option<usize>) -> usize {
        let chain = successors(call, |&it| inner.calls[it].parent);
        let missing = Vec::from_iter(chain.take_while(|it| !self.copied_calls.contains_key(it)));
        for index in missing.into_iter().rev() {
            let call = &inner.calls[index];
            let copy = self.push(&call.callee, Some(self.copy_of(call.parent)), call.srcloc);
            self.copied_calls.insert(index, copy);
        }
        self.copy_of(call)
    }

    fn copy_of(&self, call: Option<usize>) -> usize {
        call.map_or(self.current, |it| self.copied_calls[&it])
    }

    fn push(&mut self, callee: &UserFuncName, parent: Option<usize>, srcloc: SourceLoc) -> usize {
        let (callee, labels) = (callee.clone(), Vec::new());
        self.inlining.calls.push(InlinedCall {
            callee,
            parent,
            srcloc,
            labels,
        });
        self.inlining.calls.len() - 1
    }
}
