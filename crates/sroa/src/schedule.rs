//! The order of the passes on one function, and its reasons. Every loop here has a fixed bound.

use crate::manager::Manager;
use crate::pass::Pass::{self, *};

/// Each round follows one more level of addresses that slots hold.
const PROMOTION_ROUNDS: usize = 12;
/// Each may unroll one more level of loops, or find a copy that the last revealed.
const COPYING_ROUNDS: usize = 3;
/// The second looks at the calls that inlining has brought in or made direct.
const INLINING_ROUNDS: usize = 2;
/// After any of these, a new scan sees more. They come before `promote`, which would keep their slots
/// in memory. The first two only make room, for those after them too.
const EXPOSE: &[Pass] = &[
    SplitLongBlocks,
    SplitCallEdges,
    Realign,
    UnfoldChoices,
    JoinLanes,
    CloseGaps,
    ShiftLookups,
];
/// After any of these, more may be promoted, and another may find work. Elision is last, since it
/// would take the temporary of a swap, and the copy that trimming can shorten.
const COPIES: &[Pass] = &[TrimCopies, SwapInPlace, ElideCopies];

/// For a function by itself. If no slot of it changes, it stays as it came.
pub fn alone(m: &mut Manager) {
    begin(m);
    m.run(ShortCompares);
    // Otherwise Cranelift folds as much, and no decision of ours waits for that.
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
        // The inliner goes by the marks, and would spread a wrong one.
        m.run(SettleColdness);
        if !m.rerun(Inline).is_changed && round > 0 {
            break;
        }
        // Constants and enum tags travel through slots, so these come first.
        replace_aggregates(m);
        simplify(m);
        if m.run(DeadLoops) {
            m.run(Sweep);
            m.run(MergeBlocks);
        }
        unroll(m);
        // It needs folded tags, and passes the values of the blocks that it copies through new slots.
        if m.run(Thread) {
            promote_scalars(m);
            m.run(Sweep);
            m.run(MergeBlocks);
        }
    }
    m.run(SettleColdness);
    // Its lengths are constants by now, and its loads may be promoted.
    m.run(ShortCompares);
    replace_aggregates(m);
    remove_copies(m);
    // Callers do better with the slots and the copies than with what `finish` makes of them.
    m.remember();
}

/// Most slots are scalars, and without them every later walk is shorter.
fn begin(m: &mut Manager) {
    let has_promoted = promote_scalars(m);
    if has_promoted || m.progress.is_across_calls {
        m.run(Sweep);
        m.run(MergeBlocks);
    }
    m.note_layout(has_promoted);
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
        let mut has_lead = false;
        let may_expose = round < PROMOTION_ROUNDS && m.cx.has_slots();
        let exposes = |&&pass: &&Pass| {
            let ran = m.rerun(pass);
            has_lead |= ran.has_lead;
            ran.is_changed
        };
        if may_expose && let Some(pass) = EXPOSE.iter().find(exposes) {
            has_exposed |= !EXPOSE[..2].contains(pass);
            m.run(Sweep);
            continue;
        }
        let ran = m.step(Promote);
        if !(ran.is_changed && (ran.has_lead || has_lead)) {
            break;
        }
        m.done.remove(Promote);
    }
    has_exposed
}

/// It follows promotion, which removes most copies at less cost.
fn remove_copies(m: &mut Manager) {
    for _ in 0..COPYING_ROUNDS {
        if !COPIES.iter().any(|&pass| m.rerun(pass).is_changed) {
            break;
        }
        m.run(Sweep);
        replace_aggregates(m);
    }
}

/// Each of these leaves work for the next.
fn simplify(m: &mut Manager) {
    m.run(ReadConstants);
    m.run(Fold);
    m.run(Sweep);
    m.run(MergeBlocks);
}

/// Trips can be counted once the counter is promoted, and the indices are then constants.
fn unroll(m: &mut Manager) {
    for _ in 0..COPYING_ROUNDS {
        if !m.rerun(Unroll).is_changed {
            break;
        }
        replace_aggregates(m);
        simplify(m);
    }
}

/// After either of the two. These hide slots, copies and tables from all other passes, so they are last.
pub fn finish(m: &mut Manager) {
    m.run(PackFrame);
    if m.progress.is_changed || m.progress.is_across_calls {
        m.run(ShortCopies);
        m.run(SmallTables);
        m.run(MergeBlocks);
        m.run(WidenArguments);
    }
}
