//! The copies that remain, and why.

use crate::facts::{Facts, FunctionFacts, KeptCopy};
use codespan_reporting::diagnostic::{Diagnostic, Label};
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

/// `place` is where the copy is in the file, and `cause` what is in its way.
pub fn explain(
    func: &FunctionFacts,
    copy: &KeptCopy,
    place: Range<usize>,
    cause: Option<Range<usize>>,
) -> Diagnostic<()> {
    let [from, to] = [&copy.from, &copy.to].map(|side| side.as_deref().unwrap_or("other memory"));
    let reason = copy.reason.value.to_string();
    let labels = match cause.filter(|cause| *cause != place) {
        Some(cause) => vec![
            Label::secondary((), place),
            Label::primary((), cause).with_message(reason),
        ],
        None => vec![Label::primary((), place).with_message(reason)],
    };
    Diagnostic::warning()
        .with_code(copy.reason.name)
        .with_message(format!(
            "{} bytes are still copied from {from} to {to} in {}",
            copy.bytes, func.name
        ))
        .with_labels(labels)
}

/// A line with the bytes that are copied for each reason, if any are.
pub fn summary(facts: &Facts) -> String {
    let mut bytes = BTreeMap::<_, u64>::new();
    for copy in facts.functions.iter().flat_map(|func| &func.copies) {
        *bytes.entry(copy.reason.name).or_default() += copy.bytes;
    }
    let total: u64 = bytes.values().sum();
    let mut bytes = Vec::from_iter(bytes);
    bytes.sort_by_key(|&(_, bytes)| Reverse(bytes));
    let reasons = Vec::from_iter(bytes.iter().map(|(name, bytes)| format!("{bytes} {name}")));
    match total {
        0 => String::new(),
        _ => format!(
            "Copies to and from slots move {total} bytes: {}.\n",
            reasons.join(", ")
        ),
    }
}
