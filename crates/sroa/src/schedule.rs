//! The order of the passes on one function. Every loop here has a fixed bound.

use crate::manager::Manager;
use crate::pass::Pass::{self, *};

/// Each round follows one more level of addresses that slots hold.
const MAX_ROUNDS: usize = 12;
/// Threading a jump may reveal another.
const THREADING_ROUNDS: usize = 3;
/// After any of these, a new scan sees more.
const EXPOSE: [Pass; 5] = [
    SplitCallEdges,
    Realign,
    UnfoldChoices,
    CloseGaps,
    ShiftLookups,
];
/// After any of these, more may be promoted, and another may find work.
const COPIES: [Pass; 3] = [TrimCopies, SwapInPlace, ElideCopies];
const COPY_ROUNDS: usize = 4;

/// For a function by itself. If no slot of it changes, it stays as it came.
pub fn alone(m: &mut Manager) {
    replace_aggregates(m);
    remove_copies(m);
    m.run(PackFrame);
    if m.is_changed {
        m.run(ShortCopies);
        m.run(SmallTables);
    }
}

/// For a function whose callees are finished.
pub fn across_calls(m: &mut Manager) {
    m.passes.promoter.awaits_inlining = true;
    replace_aggregates(m);
    m.passes.promoter.awaits_inlining = false;
    if m.run(Inline) {
        simplify(m);
        replace_aggregates(m);
    }
    simplify(m);
    for _ in 0..THREADING_ROUNDS {
        if !m.run(Thread) {
            break;
        }
        replace_aggregates(m);
        simplify(m);
    }
    replace_aggregates(m);
    remove_copies(m);
    m.run(Summarise);
    // A caller can do more with slots that are still apart, and with copies that are still whole.
    m.remember();
    m.run(PackFrame);
    m.run(ShortCopies);
    m.run(SmallTables);
}

fn replace_aggregates(m: &mut Manager) {
    m.run(SplitLongBlocks);
    for round in 1..=MAX_ROUNDS {
        m.note_uses();
        if round < MAX_ROUNDS && EXPOSE.iter().any(|&pass| m.run(pass)) {
            continue;
        }
        m.passes.promoter.always_sweeps = m.is_changed || m.inliner.is_some();
        if !(m.run(Promote) && (m.passes.promoter.has_revealed || m.passes.choices.is_held)) {
            break;
        }
    }
}

fn remove_copies(m: &mut Manager) {
    for _ in 0..COPY_ROUNDS {
        if !COPIES.iter().any(|&pass| m.run(pass)) {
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
