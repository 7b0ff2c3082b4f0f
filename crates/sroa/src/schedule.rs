//! The order of the passes on one function. Every loop here has a fixed bound.

use crate::manager::Manager;
use crate::pass::Pass::{self, *};

/// Each round follows one more level of addresses that slots hold.
const PROMOTION_ROUNDS: usize = 12;
/// Each may unroll one more level of loops, or find a copy that the last revealed.
const COPYING_ROUNDS: usize = 3;
/// The second looks at the calls that inlining has brought in or made direct.
const INLINING_ROUNDS: usize = 2;
/// After any of these, a new scan sees more.
const EXPOSE: &[Pass] = &[
    SplitLongBlocks,
    SplitCallEdges,
    Realign,
    UnfoldChoices,
    JoinLanes,
    CloseGaps,
    ShiftLookups,
];
/// After any of these, more may be promoted, and another may find work.
const COPIES: &[Pass] = &[TrimCopies, SwapInPlace, ElideCopies];

/// For a function by itself. If no slot of it changes, it stays as it came.
pub fn alone(m: &mut Manager) {
    begin(m);
    if replace_aggregates(m) {
        simplify(m);
    }
    unroll(m);
    remove_copies(m);
}

/// For a function whose callees are finished.
pub fn across_calls(m: &mut Manager) {
    begin(m);
    for round in 0..INLINING_ROUNDS {
        m.run(SettleColdness);
        if !m.rerun(Inline) && round > 0 {
            break;
        }
        replace_aggregates(m);
        simplify(m);
        unroll(m);
        if m.run(Thread) {
            promote_scalars(m);
            m.run(Sweep);
            m.run(MergeBlocks);
        }
    }
    m.run(SettleColdness);
    replace_aggregates(m);
    remove_copies(m);
    m.remember();
}

fn begin(m: &mut Manager) {
    let has_promoted = promote_scalars(m);
    if has_promoted || m.progress.is_across_calls {
        m.run(Sweep);
        m.run(MergeBlocks);
    }
    m.guard_slots(has_promoted);
}

fn promote_scalars(m: &mut Manager) -> bool {
    m.note_uses();
    !m.cx.setting.options.disabled.contains(Promote) && m.run(PromoteScalars)
}

/// Tells whether it had to expose addresses, which leaves much to fold.
fn replace_aggregates(m: &mut Manager) -> bool {
    let mut has_exposed = false;
    for round in 1..=PROMOTION_ROUNDS {
        m.note_uses();
        if round < PROMOTION_ROUNDS
            && m.cx.has_slots()
            && let Some(pass) = EXPOSE.iter().find(|&&pass| m.rerun(pass))
        {
            has_exposed |= ![SplitLongBlocks, SplitCallEdges].contains(pass);
            m.run(Sweep);
            continue;
        }
        if !(m.run(Promote) && (m.passes.promoter.has_revealed || m.passes.choices.is_held)) {
            break;
        }
        m.done.remove(Promote);
    }
    has_exposed
}

fn remove_copies(m: &mut Manager) {
    for _ in 0..COPYING_ROUNDS {
        if !COPIES.iter().any(|&pass| m.rerun(pass)) {
            break;
        }
        m.run(Sweep);
        replace_aggregates(m);
    }
}

fn simplify(m: &mut Manager) {
    m.run(ReadConstants);
    m.run(Fold);
    m.run(Sweep);
    m.run(MergeBlocks);
}

fn unroll(m: &mut Manager) {
    for _ in 0..COPYING_ROUNDS {
        if !m.rerun(Unroll) {
            break;
        }
        replace_aggregates(m);
        simplify(m);
    }
}

/// After either of the two.
pub fn finish(m: &mut Manager) {
    m.run(PackFrame);
    if m.progress.is_changed {
        m.run(ShortCopies);
        m.run(SmallTables);
        m.run(MergeBlocks);
    }
}
