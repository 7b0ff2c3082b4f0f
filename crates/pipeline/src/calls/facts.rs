//! What a module knows and its functions do not say.

use cranelift_codegen::ir::UserFuncName;
use cranelift_codegen::{FxHashMap, FxHashSet};

/// Facts about a whole module. Nothing checks them, and a false one gives wrong code.
///
/// Functions and data go by the names under which functions refer to them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ModuleFacts {
    /// The functions that can be reached other than from the functions of the batch: from outside,
    /// or through data. All others are local, and may be dropped. `None`
    /// means that anybody may call anything.
    pub exports: Option<FxHashSet<UserFuncName>>,
    /// Functions whose code is elsewhere. Their bodies in the batch do what that code does, and are
    /// inlined and summarised, but never compiled.
    pub inline_only: FxHashSet<UserFuncName>,
    /// The data that never changes.
    pub constants: FxHashMap<UserFuncName, ConstantData>,
    /// Functions that the linker may replace. A pointer to one is not followed.
    pub replaceable: FxHashSet<UserFuncName>,
    /// Functions that a reference reaches for certain, even if it is not `colocated`.
    pub bound: FxHashSet<UserFuncName>,
    /// Functions and data that were linked earlier, and so may be out of a `colocated` reference's
    /// reach. A pointer to one, or in one, is not followed.
    pub distant: FxHashSet<UserFuncName>,
}

/// Read-only data.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ConstantData {
    /// Its bytes.
    pub bytes: Vec<u8>,
    /// The addresses that the linker writes over them.
    pub pointers: Vec<DataPointer>,
}

/// An address in read-only data.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DataPointer {
    /// Where in the data it is.
    pub offset: u32,
    /// The function or data that it points to.
    pub symbol: UserFuncName,
    /// How many bytes into that.
    pub addend: i64,
}
