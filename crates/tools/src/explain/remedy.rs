//! What the author of a frontend can do about a slot that stays in memory.

use cranelift_sroa::Reason::{self, *};

/// `inlines` tells whether the inliner is on already.
pub fn of(reason: Reason, inlines: bool) -> &'static str {
    match reason {
        PassedToCall | LentToCall | AddressStored if !inlines => {
            "turn on the inliner (`--inline`), or declare a summary for a callee that it cannot see"
        }
        PassedToCall => {
            "declare a summary for the callee, have it always inlined, or pass the fields as values"
        }
        LentToCall => {
            "have the callee always inlined (`--always-inline`), or pass the fields as values"
        }
        AddressStored => {
            "store a copy of the value, or take the address only on the path that needs it"
        }
        AddressChosen => "choose between the values, and not between their addresses",
        AddressUsed => "only add to the address, compare it, and access memory through it",
        RunTimeOffset => {
            "use constant indices, or give the array a slot apart from the other fields"
        }
        RunTimeLength => "copy a constant number of bytes where the size is known",
        Pinned => "remove the pin, unless the slot is volatile",
        Keyed => "give a key only to slots that a debugger must find",
        DebugTag => "leave debug tags out of optimised builds",
        StackMap => "keep references that the collector traces in slots apart from other fields",
        Atomic => "use plain loads and stores if no other thread sees the slot",
        Volatile => "give the volatile field a slot of its own",
        OutOfBounds | NeighbourOverruns => {
            "fix this access, or make its slot as large as what it holds"
        }
        ReturnsTwice => {
            "move the call into a small function of its own; if it is an indirect one that cannot \
             be `setjmp`, pass `--indirect-calls-return-once`"
        }
        FloatEnvironment => {
            "move the code that does not depend on the environment into a function of its own"
        }
        ThreadLocal => "read the variable in a small function of its own",
        StackProbe => "set `probestack_strategy=inline`, which needs no symbol",
        Fence => "split the function, which has very many fences and lent slots",
        UnsupportedType => "access these bytes as one type throughout",
        TooLarge => "split the slot, or raise `--max-slot-size`",
        TooManyPartitions => "split the slot, or raise `--max-partitions`",
        NotScalar => "leave out `--promote-only`",
        OverBudget => "split the function",
        SlotLimit => "raise `--limit` or `--slot-limit`",
        TooManyValues => {
            "keep fewer fields live at once, above all across calls; registers would spill"
        }
        _ => "nothing is needed: registers would cost more than they save",
    }
}
