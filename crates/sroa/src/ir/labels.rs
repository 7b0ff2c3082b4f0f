//! Value labels, which must follow a value that becomes an alias.

use alloc::vec::Vec;
use cranelift_codegen::ir::{Function, Value, ValueLabel, ValueLabelAssignments, ValueLabelStart};

/// How many label aliases Cranelift follows.
const ALIAS_DEPTH: usize = 10;

/// Gives the labels of `alias` to the value that it stands for. Cranelift would drop them.
pub fn transfer_labels(func: &mut Function, alias: Value) {
    let starts = labels_of(func, alias);
    add_labels(func, alias, starts);
}

/// Every label that some value of `func` has.
pub fn own_labels(func: &Function) -> impl Iterator<Item = ValueLabel> {
    let values = func.dfg.values_labels.iter().flat_map(|all| all.keys());
    values
        .flat_map(|&value| labels_of(func, value))
        .map(|start| start.label)
}

/// The labels that Cranelift finds for `value`.
pub fn labels_of(func: &Function, mut value: Value) -> Vec<ValueLabelStart> {
    for _ in 0..ALIAS_DEPTH {
        match func
            .dfg
            .values_labels
            .as_ref()
            .and_then(|labels| labels.get(&value))
        {
            Some(ValueLabelAssignments::Starts(starts)) => return starts.clone(),
            Some(ValueLabelAssignments::Alias { value: other, .. }) => value = *other,
            None => break,
        }
    }
    Vec::new()
}

/// Puts more labels on `value`.
pub fn add_labels(func: &mut Function, value: Value, mut new: Vec<ValueLabelStart>) {
    let value = func.dfg.resolve_aliases(value);
    match func
        .dfg
        .values_labels
        .as_mut()
        .and_then(|labels| labels.get_mut(&value))
    {
        _ if new.is_empty() => {}
        Some(ValueLabelAssignments::Starts(starts)) => starts.append(&mut new),
        _ => {
            new.append(&mut labels_of(func, value));
            let labels = func.dfg.values_labels.get_or_insert_default();
            labels.insert(value, ValueLabelAssignments::Starts(new));
        }
    }
}
