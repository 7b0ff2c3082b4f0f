//! The handlers of a `try_call` that is inlined at another.
//!
//! ```text
//! outer: [tag1: block1, tag2: block2]
//! inner: [tag2: block7]                   =>   [tag2: block7, tag1: block1]
//! ```
//!
//! The first handler that matches is taken, so the outer ones follow the inner, as their frames did.

use cranelift_codegen::FxHashSet;
use cranelift_codegen::ir::{ExceptionTableData, ExceptionTableItem as Item};

/// The items of `outer` that an exception can reach past `inner`. `None` if they would come to be
/// looked up in a context of the callee's.
pub fn reached_past(inner: &ExceptionTableData, outer: &ExceptionTableData) -> Option<Vec<Item>> {
    let is_context = |item: Item| matches!(item, Item::Context(_));
    if inner.items().any(|item| matches!(item, Item::Default(_))) {
        return Some(Vec::new());
    }
    if inner.items().any(is_context) {
        return outer
            .items()
            .next()
            .is_none_or(is_context)
            .then(|| outer.items().collect());
    }
    let tag = |item: &Item| match *item {
        Item::Tag(tag, _) => Some(tag),
        _ => None,
    };
    let caught = FxHashSet::from_iter(inner.items().filter_map(|item| tag(&item)));
    // In a context, a tag stands for another.
    let has_context = outer.items().any(is_context);
    let is_reached = |item: &Item| has_context || tag(item).is_none_or(|it| !caught.contains(&it));
    Some(outer.items().filter(is_reached).collect())
}
