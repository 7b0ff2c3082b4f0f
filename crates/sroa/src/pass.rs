//! The names of the passes. `schedule.rs` says when each runs.

use crate::named::named_enum;
use core::fmt;

named_enum! {
    /// A pass, in the order in which each first runs. Any of them may be turned off.
    ///
    /// Those that are said to be across calls run only with an inliner.
    Pass {
        PromoteScalars = "promote-scalars": "does what `promote` does, with no plan, for the slots that hold only scalars",
        Sweep = "sweep": "removes dead code, and additions that a load or store can do by itself",
        ShortCompares = "short-compares": "turns a `memcmp` of a few words that is tested for zero into loads",
        SplitLongBlocks = "split-long-blocks": "cuts a block with thousands of accesses, which would be slow to rewrite",
        SplitCallEdges = "split-call-edges": "gives the edges of a `try_call` that borrows a slot blocks of their own",
        Realign = "realign": "takes a private slot that is aligned at run time to be aligned already",
        UnfoldChoices = "unfold-choices": "repeats an access through a chosen address for each candidate",
        JoinLanes = "join-lanes": "keeps fields that all get the same operation in a vector",
        CloseGaps = "close-gaps": "moves the few used bytes of a huge slot together",
        ShiftLookups = "shift-lookups": "looks up a small table of constants with a shift",
        Promote = "promote": "cuts slots into partitions, turns those into SSA values, and removes dead code",
        SettleColdness = "settle-coldness": "makes the `cold` marks agree with the graph (across calls)",
        ReadConstants = "read-constants": "turns a load of read-only data into what that holds (across calls)",
        Fold = "fold": "folds constants, repeated values and loads, and branches whose way is known, after inlining or unrolling",
        MergeBlocks = "merge-blocks": "appends a block to the only one that jumps to it",
        Inline = "inline": "replaces calls with the bodies of their callees (across calls)",
        DeadLoops = "dead-loops": "removes a loop that does nothing but count (across calls)",
        Unroll = "unroll": "replaces a small counted loop with a copy of its body for each trip",
        Thread = "thread": "sends an edge that brings a constant straight to where that leads (across calls)",
        TrimCopies = "trim-copies": "makes a long copy move only the bytes that are written and read",
        SwapInPlace = "swap-in-place": "swaps two ranges through registers, not through a slot",
        ElideCopies = "elide-copies": "lets a slot live in what it is copied to or from",
        Summarise = "summarise": "tells callers what a function does with its pointers (across calls)",
        PackFrame = "pack-frame": "shrinks the slots that remain, and lets them share space",
        ShortCopies = "short-copies": "turns a call that copies or fills a few words into loads and stores",
        SmallTables = "small-tables": "turns a `br_table` of a few entries into comparisons",
        WidenArguments = "widen-arguments": "stores a narrow argument on the stack as the word that the callee loads",
        DropUnreachable = "drop-unreachable": "drops the local functions of a module that nothing reaches",
    }
}

/// A set of passes.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct PassSet(u64);

const _: () = assert!(Pass::ALL.len() <= u64::BITS as usize);

impl PassSet {
    /// Whether `pass` is in the set.
    pub fn contains(self, pass: Pass) -> bool {
        self.0 & 1 << pass as u32 != 0
    }

    /// Adds `pass`, and tells whether it is new.
    pub fn insert(&mut self, pass: Pass) -> bool {
        let is_new = !self.contains(pass);
        self.0 |= 1 << pass as u32;
        is_new
    }

    /// Takes `pass` out.
    pub fn remove(&mut self, pass: Pass) {
        self.0 &= !(1 << pass as u32);
    }

    /// The passes of the set, in the order of [`Pass::ALL`].
    pub fn iter(self) -> impl Iterator<Item = Pass> {
        Pass::ALL
            .iter()
            .copied()
            .filter(move |&pass| self.contains(pass))
    }
}

impl FromIterator<Pass> for PassSet {
    fn from_iter<I: IntoIterator<Item = Pass>>(passes: I) -> Self {
        Self(
            passes
                .into_iter()
                .fold(0, |bits, pass| bits | 1 << pass as u32),
        )
    }
}

impl fmt::Debug for PassSet {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_set().entries(self.iter()).finish()
    }
}
