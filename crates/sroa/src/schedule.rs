//! The order of the passes on one function. Every loop here has a fixed bound.

use crate::manager::Manager;
use crate::pass::Pass::{self, *};

/// Each round follows one more level of addresses that slots hold.
const PROMOTION_ROUNDS: usize = 12;
/// Each may unroll one more level of loops, or find a jump or a copy that the last revealed.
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
    replace_aggregates(m);
    copy_blocks(m, &[Unroll]);
    remove_copies(m);
    finish(m);
}

/// For a function whose callees are finished.
pub fn across_calls(m: &mut Manager) {
    m.passes.promoter.awaits_inlining = true;
    replace_aggregates(m);
    m.passes.promoter.awaits_inlining = false;
    if m.passes.promoter.has_waited {
        m.done.remove(Promote);
    }
    m.run(SettleColdness);
    for round in 0..INLINING_ROUNDS {
        if m.rerun(Inline) {
            m.run(MergeBlocks);
            replace_aggregates(m);
        } else if round > 0 {
            break;
        } else if m.passes.promoter.has_waited {
            replace_aggregates(m);
        }
        simplify(m);
        copy_blocks(m, &[Unroll, Thread]);
        m.run(SettleColdness);
    }
    replace_aggregates(m);
    remove_copies(m);
    m.remember();
    m.run(FormSelects);
    finish(m);
}

fn replace_aggregates(m: &mut Manager) {
    for round in 1..=PROMOTION_ROUNDS {
        m.note_uses();
        if round < PROMOTION_ROUNDS && EXPOSE.iter().any(|&pass| m.rerun(pass)) {
            continue;
        }
        m.passes.promoter.always_sweeps = m.is_changed || m.inliner.is_some();
        if !(m.run(Promote) && (m.passes.promoter.has_revealed || m.passes.choices.is_held)) {
            break;
        }
        m.done.remove(Promote);
    }
}

fn remove_copies(m: &mut Manager) {
    for _ in 0..COPYING_ROUNDS {
        if !COPIES.iter().any(|&pass| m.rerun(pass)) {
            break;
        }
        replace_aggregates(m);
    }
}

fn simplify(m: &mut Manager) {
    m.run(ReadConstants);
    m.run(Fold);
    m.run(MergeBlocks);
}

/// These passes leave slots of their own behind.
fn copy_blocks(m: &mut Manager, passes: &[Pass]) {
    for _ in 0..COPYING_ROUNDS {
        if passes.iter().filter(|&&pass| m.rerun(pass)).count() == 0 {
            break;
        }
        replace_aggregates(m);
        simplify(m);
    }
}

fn finish(m: &mut Manager) {
    m.run(PackFrame);
    if m.is_changed {
        m.run(ShortCopies);
        m.run(SmallTables);
    }
}
