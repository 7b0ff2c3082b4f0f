//! What a call does besides what its [`Summary`](crate::Summary) says.

/// What a function does to memory that it does not reach through a borrowed parameter, and how it
/// treats those parameters. The default is what an unknown function is taken to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Effects {
    /// It may read other memory.
    pub reads: bool,
    /// It may write or free other memory, or wait for a thread that does, and then return.
    pub writes: bool,
    /// It may trap, throw, exit, or run for ever.
    pub fails: bool,
    /// It may count on a borrowed pointer being aligned.
    pub trusts_alignment: bool,
    /// The bytes of its widest load or store through a borrowed pointer.
    pub widest_access: u8,
    /// It is known to run a `fence`, after which a caller that has wiped a slot counts on that.
    pub has_fence: bool,
}

impl Effects {
    /// Those of a function that touches no memory and always returns.
    pub const NONE: Self = Self {
        reads: false,
        writes: false,
        fails: false,
        trusts_alignment: false,
        widest_access: 1,
        has_fence: false,
    };
}

impl Default for Effects {
    fn default() -> Self {
        Self {
            reads: true,
            writes: true,
            fails: true,
            trusts_alignment: true,
            widest_access: 16,
            has_fence: false,
        }
    }
}
